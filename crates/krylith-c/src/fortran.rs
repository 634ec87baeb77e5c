//! What the Fortran module calls before it passes an array on without its type. None of it is in the header.

use crate::arguments::{invalid, text};
use crate::handles::find_any;
use crate::inner_loop::checked;
use crate::scalar::{KRYLITH_FLOAT, KrylithElement};
use crate::status::{KrylithStatus, guarded};
use std::ffi::{c_char, c_int, c_void};

/// The module's kinds of call, besides the collective one.
const LOCAL: c_int = 0;
const INNER_LOOP: c_int = 1;

/// From `KRYLITH_FLOAT` on.
const TYPES: [&str; 8] = [
    "real(c_float)",
    "real(c_double)",
    "complex(c_float_complex)",
    "complex(c_double_complex)",
    "integer(c_int8_t)",
    "integer(c_int16_t)",
    "integer(c_int32_t)",
    "integer(c_int64_t)",
];

fn type_name(element: KrylithElement) -> &'static str {
    (KRYLITH_FLOAT..).zip(TYPES).find(|known| known.0 == element).map_or("no type of Fortran's", |known| known.1)
}

/// Fails unless the arrays, of the type `given`, have the type that is `stated`, or else that of the handle `name`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn krylith_fortran_check(
    handle: *const c_void,
    name: *const c_char,
    stated: Option<&KrylithElement>,
    given: KrylithElement,
    is_contiguous: c_int,
    reach: c_int,
) -> KrylithStatus {
    guarded(|| {
        // SAFETY: the module passes a string.
        let name = unsafe { text(name, "name") }?.unwrap_or_default();
        let object = find_any(handle.addr(), name)?;
        let mismatch = |owner: &str, needed| {
            Err(invalid(format!("an array of {} was given, but {owner} {}", type_name(given), type_name(needed))))
        };
        let outcome = match (stated.copied(), object.scalar()) {
            (Some(stated), _) if stated != given => mismatch("the stated type is", stated),
            (None, Some(own)) if own != given => mismatch(&format!("`{name}` has"), own),
            _ if is_contiguous == 0 => {
                Err(invalid("`memory` is kept after the call, and so must be contiguous".into()))
            }
            _ => Ok(()),
        };
        Ok(match reach {
            LOCAL => outcome.inspect_err(|fault| object.remember(fault)),
            INNER_LOOP => checked(object.ranks(), &[], outcome),
            _ => object.ranks().agree(outcome),
        }?)
    })
}
