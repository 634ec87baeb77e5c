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

/// What `change` makes of the options with the variable's text, if it has any. Collective.
fn with_variable(
    ranks: &Communicator,
    options: &Options,
    name: &str,
    change: impl FnOnce(&str) -> Result<Options>,
) -> Result<Options> {
    let toml = variable(name);
    let shared = digest(toml.as_ref().ok());
    let changed = toml.and_then(|toml| match toml {
        Some(toml) => change(&toml).map_err(|error| in_variable(name, error)),
        None => Ok(options.clone()),
    });
    agreed(ranks, &[(name, shared)], changed)
}

/// The options, but for what the variable sets. Collective.
pub fn overridden(ranks: &Communicator, options: &Options, name: &str) -> Result<Options> {
    with_variable(ranks, options, name, |changes| options.overridden(changes))
}

/// The caller's TOML, and its options. Collective.
///
/// # Safety
/// `options` is null, or a string that ends in a zero byte and outlives the result.
pub unsafe fn own<'a>(ranks: &Communicator, options: *const c_char) -> Result<(&'a str, Options)> {
    // SAFETY: the caller's promise.
    let toml = unsafe { text(options, "options") }.map(Option::unwrap_or_default);
    ranks.agree(
        toml.and_then(|toml| Ok((toml, if toml.is_empty() { Options::default() } else { Options::from_toml(toml)? }))),
    )
}

/// The caller's options, with those of `KRYLITH_OPTIONS` for the keys that they leave out. Collective.
///
/// # Safety
/// As for [`own`].
pub unsafe fn given(ranks: &Communicator, options: *const c_char) -> Result<Options> {
    // SAFETY: the caller's promise.
    let (toml, own) = unsafe { own(ranks, options) }?;
    with_variable(ranks, &own, "KRYLITH_OPTIONS", |defaults| Options::default().overridden(defaults)?.overridden(toml))
}
