//! Options of threshold ILU.

use crate::base::error::{Result, ensure};
use serde::{Deserialize, Serialize};

/// Options of threshold ILU.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct IlutOptions {
    /// Entries of the scaled factors below this share of their pivot are dropped. From 0, which
    /// drops none, to below 1. Default 1e-4.
    pub drop_tolerance: f64,
    /// The factors hold at most this many times the matrix's entries. At least 1. Default 10.
    pub fill_limit: f64,
    /// Whether the columns are ordered by minimum degree. If not, they move only for a small pivot. Default true.
    pub reorder: bool,
}

impl Default for IlutOptions {
    fn default() -> Self {
        IlutOptions { drop_tolerance: 1e-4, fill_limit: 10.0, reorder: true }
    }
}

impl IlutOptions {
    pub(super) fn check(&self) -> Result<()> {
        let IlutOptions { drop_tolerance, fill_limit, .. } = *self;
        ensure!(
            (0.0..1.0).contains(&drop_tolerance),
            "ilut: drop_tolerance must be from 0 to below 1, not {drop_tolerance}"
        );
        ensure!(
            fill_limit >= 1.0 && fill_limit.is_finite(),
            "ilut: fill_limit must be finite and at least 1, not {fill_limit}"
        );
        Ok(())
    }
}
