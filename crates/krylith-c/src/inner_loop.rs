//! Bad arguments in the calls of an inner loop, which cannot afford a collective to agree on them.

use crate::agreement::agreed;
use krylith::{Communicator, Result, Scalar};
use std::sync::LazyLock;

pub const VARIABLE: &str = "KRYLITH_CHECK_RANKS";

/// Whether the user has asked for that collective all the same.
pub fn is_checking() -> bool {
    static IS_SET: LazyLock<bool> =
        LazyLock::new(|| std::env::var_os(VARIABLE).is_some_and(|value| !value.is_empty() && value != "0"));
    *IS_SET
}

/// As [`agreed`] if the user has asked for it. Otherwise it sends nothing.
pub fn checked<R>(ranks: &Communicator, shared: &[(&str, i64)], outcome: Result<R>) -> Result<R> {
    if is_checking() { agreed(ranks, shared, outcome) } else { outcome }
}

/// The arguments that were opened. Failing that, others may be waiting for this rank's messages, so it gets stand-ins
/// to send those with, and the fault to return afterwards.
pub fn or_stand_in<R>(
    ranks: &Communicator,
    shared: &[(&str, i64)],
    opened: Result<R>,
    stand_in: impl FnOnce() -> Result<R>,
) -> Result<(R, Result<()>)> {
    match checked(ranks, shared, opened) {
        Ok(arguments) => Ok((arguments, Ok(()))),
        Err(fault) if ranks.size() == 1 || is_checking() => Err(fault),
        Err(fault) => match stand_in() {
            Ok(arguments) => Ok((arguments, Err(fault))),
            Err(_) => Err(fault),
        },
    }
}

/// A stand-in makes a reduction NaN on all ranks, which then ask each other for a fault.
pub fn explain_nan<T: Scalar>(ranks: &Communicator, results: &[T], fault: Result<()>) -> Result<()> {
    if results.iter().any(|result| result.real().is_nan()) { ranks.agree(fault) } else { fault }
}
