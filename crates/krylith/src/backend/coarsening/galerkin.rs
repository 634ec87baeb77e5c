//! A rank's part of the coarse matrix R A P.

use crate::backend::algebra::ExtendedColumns;
use crate::backend::array::Array;
use crate::backend::block_entries::BlockEntries::{self, Device, Host};
use crate::backend::cpu::coarsening::galerkin as cpu;
use crate::backend::cpu::sparse::bsr::Bsr;
use crate::backend::cpu::team::Team;
use crate::backend::gpu::coarsening::galerkin as gpu;
use crate::base::csr::Pattern;
use crate::base::error::Result;
use crate::base::scalar::Scalar;
use std::sync::{Arc, OnceLock};

const ONE_SIDE: &str = "a level and its transfers lie on one side";

/// What carries a level's matrix to the next, for any values on one pattern.
pub(crate) struct Galerkin<T: Scalar> {
    pub prolongator: BlockEntries<'static, T>,
    /// This rank's columns of R, with a row for each column of the prolongator.
    pub restriction: BlockEntries<'static, T>,
    /// The prolongator's rows for the ghosts of A.
    ghost_rows: Bsr<'static, T>,
    /// The columns of those rows, and of the owned ones.
    pub columns: ExtendedColumns,
    /// About how many blocks the product has.
    pub blocks: usize,
    /// The pattern of a scalar product on the host, once it has been formed.
    known: OnceLock<Arc<Pattern>>,
    on_device: Option<gpu::TripleProduct>,
}

impl<T: Scalar> Galerkin<T> {
    pub fn new(
        restriction: BlockEntries<'static, T>,
        a: &BlockEntries<T>,
        prolongator: BlockEntries<'static, T>,
        (ghost_rows, columns): (Bsr<'static, T>, ExtendedColumns),
    ) -> Result<Self> {
        let mut galerkin = Galerkin {
            prolongator,
            restriction,
            ghost_rows,
            columns,
            blocks: 0,
            known: OnceLock::new(),
            on_device: None,
        };
        galerkin.blocks = match (&galerkin.restriction, a, &galerkin.prolongator) {
            (Host(r), Host(a), Host(p)) => galerkin.factors(r, p).estimate(a),
            (Device(r), Device(a), Device(p)) => {
                let product = gpu::TripleProduct::new([r, a, p], &galerkin.ghost_rows, &galerkin.columns)?;
                galerkin.on_device.insert(product).blocks()
            }
            _ => unreachable!("{ONE_SIDE}"),
        };
        Ok(galerkin)
    }

    fn factors<'a>(&'a self, restriction: &'a Bsr<T>, prolongator: &'a Bsr<T>) -> cpu::Factors<'a, T> {
        cpu::Factors {
            restriction,
            prolongator,
            ghost_rows: &self.ghost_rows,
            columns: &self.columns,
            known: &self.known,
        }
    }

    /// Its rows are those of the restriction, and its columns the sorted ones. The host orders a row by their local
    /// numbers, and a device by their global ones.
    pub fn product(&self, team: &Team, a: &BlockEntries<T>) -> Result<BlockEntries<'static, T>> {
        Ok(match (&self.restriction, a, &self.prolongator, &self.on_device) {
            (Host(r), Host(a), Host(p), _) => Host(self.factors(r, p).product(team, a, self.blocks)?),
            (Device(r), Device(a), _, Some(product)) => Device(product.values(r, a, &self.columns)?),
            _ => unreachable!("{ONE_SIDE}"),
        })
    }

    /// For each scalar row of the restriction, `factor` times the sum of its squares, each times its column's item.
    pub fn restrict_magnitudes(&self, factor: f64, fine: &Array<f64>) -> Result<Array<f64>> {
        match &self.restriction {
            Host(r) => cpu::restrict_magnitudes(r, factor, fine),
            Device(r) => gpu::restrict_magnitudes(r, factor, fine),
        }
    }
}
