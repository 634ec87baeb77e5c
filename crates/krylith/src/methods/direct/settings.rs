//! What a caller settles about the direct solver.

use super::limits::Limits;
use crate::base::error::{Error, Result};
use crate::base::report::Reason;
use std::sync::Arc;

/// Is told the share of a factorisation that is done, by any thread, and says whether to stop.
pub(crate) type Watcher = Arc<dyn Fn(f64) -> bool + Send + Sync>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Precision {
    Auto,
    Single,
    Double,
}

#[derive(Clone)]
pub(crate) struct Settings {
    pub most_bytes: f64,
    /// Real operations.
    pub most_flops: f64,
    /// Of supernodal factors.
    pub precision: Precision,
    /// Whether a pivot as small as rounding errors is used as it is, and not replaced.
    pub keeps_tiny_pivots: bool,
    pub watcher: Option<Watcher>,
}

pub(super) fn stopped() -> Error {
    Error::not_solved(Reason::Stopped, "the factorisation was stopped by the caller")
}

impl Settings {
    pub(super) fn is_stopped(&self, share: f64) -> bool {
        self.watcher.as_ref().is_some_and(|watcher| watcher(share))
    }

    /// For the analysis, which counts as no progress.
    pub(super) fn check(&self) -> Result<()> {
        if self.is_stopped(0.0) { Err(stopped()) } else { Ok(()) }
    }

    pub(super) fn limits(&self) -> Limits {
        Limits {
            bytes: self.most_bytes,
            flops: self.most_flops,
            allows_single: self.precision != Precision::Double,
            allows_double: self.precision != Precision::Single,
        }
    }
}
