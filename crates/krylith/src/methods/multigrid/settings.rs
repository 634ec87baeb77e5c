//! What a multigrid is built with.

use crate::base::error::{Result, ensure};
use crate::methods::hints::Factory;

const MOST_INVERTED_ROWS: usize = 2000;
const MOST_SWEEPS: usize = 8;

/// How much a matrix is like its adjoint.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Symmetry {
    /// The cycle is then Hermitian and definite too.
    Hermitian,
    /// Complex symmetric, or symmetric apart from fixed rows.
    Nearly,
    General,
}

#[derive(Clone)]
pub(crate) struct Settings<T> {
    /// The share of a row's largest coupling from which one is strong. `None` chooses by level.
    pub strength: Option<f64>,
    /// Before and after each coarse correction. `None` is 2 for the built-in smoother, and 1 for a given one.
    pub sweeps: Option<usize>,
    /// A level of at most this many rows is the last.
    pub coarse_rows: usize,
    /// Whether to store the hierarchy in single precision where that does no harm. With a given smoother
    /// or coarse solver it is stored in `T`.
    pub single_precision: bool,
    pub symmetry: Symmetry,
    /// `None` is the built-in Chebyshev smoother.
    pub smoother: Option<Factory<T>>,
    /// `None` is the dense inverse.
    pub coarse: Option<Factory<T>>,
}

impl<T> Settings<T> {
    pub(super) fn check(&self) -> Result<()> {
        if let Some(strength) = self.strength {
            ensure!((0.0..=1.0).contains(&strength), "amg.strength must be from 0 to 1, not {strength}");
        }
        if let Some(sweeps) = self.sweeps {
            ensure!((1..=MOST_SWEEPS).contains(&sweeps), "amg.sweeps must be from 1 to {MOST_SWEEPS}, not {sweeps}");
        }
        let rows = self.coarse_rows;
        if self.coarse.is_some() {
            ensure!(rows > 0, "amg.coarse_rows must be at least 1");
        } else {
            ensure!(
                (1..=MOST_INVERTED_ROWS).contains(&rows),
                "amg.coarse_rows must be from 1 to {MOST_INVERTED_ROWS}, not {rows}; with amg.coarse it may be larger"
            );
        }
        Ok(())
    }
}
