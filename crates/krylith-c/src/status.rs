//! Status codes and messages. No panic gets past here.

use krylith::{Error, ErrorKind};
use std::cell::RefCell;
use std::ffi::{CString, c_char, c_int};
use std::panic::{AssertUnwindSafe, catch_unwind};

/// How a call ended. Later versions may add values.
pub type KrylithStatus = c_int;

/// Success. After a solve: the recomputed residual meets the tolerance, and the estimated error is small.
pub const KRYLITH_OK: KrylithStatus = 0;
/// The input is valid, but a factorisation or an iteration failed on it.
pub const KRYLITH_NOT_SOLVED: KrylithStatus = 1;
/// A null pointer, a wrong handle or size, an index out of range, NaN, an unknown option, a callback that failed.
pub const KRYLITH_INVALID_INPUT: KrylithStatus = 2;
/// The solution is delivered, but rounding keeps its residual above the tolerance, or its error above 1%.
pub const KRYLITH_PRECISION_LIMIT: KrylithStatus = 3;
/// The host or the device has too little memory, or a stated size limit is passed.
pub const KRYLITH_OUT_OF_MEMORY: KrylithStatus = 4;
/// The operation does not exist in this build.
pub const KRYLITH_UNSUPPORTED: KrylithStatus = 5;
/// A GPU, its driver or its compiler is missing or failed.
pub const KRYLITH_DEVICE_ERROR: KrylithStatus = 6;
/// MPI is unusable or failed.
pub const KRYLITH_COMMUNICATION_ERROR: KrylithStatus = 7;
/// A fault in Krylith itself. The handles of the call can only be destroyed.
pub const KRYLITH_INTERNAL_ERROR: KrylithStatus = 8;
/// A file could not be opened, read or written.
pub const KRYLITH_FILE_ERROR: KrylithStatus = 9;

thread_local! {
    static MESSAGE: RefCell<CString> = RefCell::default();
}

/// A status other than success, with its message.
pub struct Outcome(pub KrylithStatus, pub String);

impl From<Error> for Outcome {
    fn from(error: Error) -> Self {
        let status = match error.kind() {
            ErrorKind::NotSolved(_) => KRYLITH_NOT_SOLVED,
            ErrorKind::InvalidInput => KRYLITH_INVALID_INPUT,
            ErrorKind::OutOfMemory => KRYLITH_OUT_OF_MEMORY,
            ErrorKind::Unsupported => KRYLITH_UNSUPPORTED,
            ErrorKind::Device => KRYLITH_DEVICE_ERROR,
            ErrorKind::Communication => KRYLITH_COMMUNICATION_ERROR,
            ErrorKind::Io => KRYLITH_FILE_ERROR,
            _ => KRYLITH_INTERNAL_ERROR,
        };
        Outcome(status, error.to_string())
    }
}

pub fn c_string(text: &str) -> CString {
    CString::new(text.replace('\0', " ")).unwrap_or_default()
}

pub fn guarded(body: impl FnOnce() -> Result<(), Outcome>) -> KrylithStatus {
    let Outcome(status, message) = match catch_unwind(AssertUnwindSafe(body)) {
        Ok(Ok(())) => return KRYLITH_OK,
        Ok(Err(outcome)) => outcome,
        Err(panic) => {
            let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied());
            Outcome(KRYLITH_INTERNAL_ERROR, format!("internal error: {}", text.unwrap_or("a panic")))
        }
    };
    // The slot is gone if the call comes from an exit handler.
    MESSAGE.try_with(|slot| slot.replace(c_string(&message))).ok();
    status
}

/// The message of this thread's last call that did not return KRYLITH_OK, valid until the next such call.
/// Messages count rows and columns from 1.
#[unsafe(no_mangle)]
pub extern "C" fn krylith_message() -> *const c_char {
    MESSAGE.try_with(|slot| slot.borrow().as_ptr()).unwrap_or(c"".as_ptr())
}
