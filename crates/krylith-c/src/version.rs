//! The version, for the preprocessor and at run time.

use std::ffi::{c_char, c_int};

/// The version of this header.
pub const KRYLITH_VERSION_MAJOR: c_int = 0;
pub const KRYLITH_VERSION_MINOR: c_int = 1;
pub const KRYLITH_VERSION_PATCH: c_int = 0;

const fn is(number: c_int, text: &str) -> bool {
    matches!(c_int::from_str_radix(text, 10), Ok(parsed) if parsed == number)
}

// The header's generator reads only literals.
const _: () = assert!(
    is(KRYLITH_VERSION_MAJOR, env!("CARGO_PKG_VERSION_MAJOR"))
        && is(KRYLITH_VERSION_MINOR, env!("CARGO_PKG_VERSION_MINOR"))
        && is(KRYLITH_VERSION_PATCH, env!("CARGO_PKG_VERSION_PATCH")),
    "these constants must have the package's version"
);

/// The version of the library that is running, such as "0.1.0".
#[unsafe(no_mangle)]
pub extern "C" fn krylith_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}
