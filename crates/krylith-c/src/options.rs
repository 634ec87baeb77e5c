//! Options from the program's text, and from the environment.

use crate::agreement::{agreed, digest};
use crate::arguments::{invalid, text};
use krylith::{Communicator, Error, Options, Result};
use std::env::VarError;
use std::ffi::c_char;

/// The value of an environment variable, unless it is unset or empty.
pub fn variable(name: &str) -> Result<Option<String>> {
    match std::env::var(name) {
        Ok(value) => Ok(Some(value).filter(|value| !value.trim().is_empty())),
        Err(VarError::NotPresent) => Ok(None),
        Err(VarError::NotUnicode(_)) => Err(invalid(format!("{name} is not UTF-8 text"))),
    }
}

pub fn in_variable(name: &str, error: Error) -> Error {
    Error::new(error.kind(), format!("{name}: {error}"))
}

/// The options, but for what the variable sets. Collective.
pub fn overridden(ranks: &Communicator, options: &Options, name: &str) -> Result<Options> {
    let changes = variable(name);
    let shared = digest(changes.as_ref().ok());
    let changed = changes.and_then(|changes| match changes {
        Some(changes) => options.overridden(&changes).map_err(|error| in_variable(name, error)),
        None => Ok(options.clone()),
    });
    agreed(ranks, &[(name, shared)], changed)
}

/// The caller's TOML, under that of `KRYLITH_OPTIONS`. Collective.
///
/// # Safety
/// `options` is null, or a string that ends in a zero byte.
pub unsafe fn given(ranks: &Communicator, options: *const c_char) -> Result<Options> {
    // SAFETY: the caller's promise.
    let toml = unsafe { text(options, "options") };
    let own = ranks.agree(toml.and_then(|toml| toml.map_or(Ok(Options::default()), Options::from_toml)))?;
    overridden(ranks, &own, "KRYLITH_OPTIONS")
}
