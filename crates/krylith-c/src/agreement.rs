//! One collective that tells all ranks of bad arguments, and of arguments that should be the same everywhere.

use crate::arguments::invalid;
use krylith::{Communicator, Reduce, Result};
use std::hash::{DefaultHasher, Hash, Hasher};

/// Fails on every rank if `outcome` is an error on any, or if the ranks differ in one of the named `shared` values.
pub fn agreed<R>(ranks: &Communicator, shared: &[(&str, i64)], outcome: Result<R>) -> Result<R> {
    if ranks.size() == 1 {
        return outcome;
    }
    // The greatest complement is the complement of the least value.
    let extremes = shared.iter().flat_map(|&(_, value)| [value, !value]);
    let mut words: Vec<i64> = [outcome.is_err().into()].into_iter().chain(extremes).collect();
    ranks.all_reduce_slice(Reduce::Maximum, &mut words)?;
    if words[0] != 0 {
        return ranks.agree(outcome);
    }
    match shared.iter().zip(words[1..].chunks(2)).find(|(_, pair)| pair[0] != !pair[1]) {
        Some(((name, _), _)) => Err(invalid(format!("the ranks disagree on `{name}`"))),
        None => outcome,
    }
}

/// Stands for a list or a text among the shared values.
pub fn digest(value: impl Hash) -> i64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish() as i64
}
