//! A rank's rows of a block matrix, on the host or on the device. Results stay on the side of their operands.

use super::array::Array;
use super::cpu::memory;
use super::cpu::sparse::bsr::{Bsr, Tile};
use super::cpu::sparse::{ghosts, nodes, sum, values};
use super::cpu::team::Team;
use super::entries::Entries;
use super::executor::Executor;
use super::gpu::bsr::DeviceBsr;
use super::gpu::csr::DevicePattern;
use super::gpu::launch::Kind;
use super::renumbering::Renumbering;
use crate::base::csr::{Csr, Pattern};
use crate::base::error::Result;
use crate::base::scalar::Scalar;
use crate::comm::numbering::Numbering;
use std::sync::Arc;

#[derive(Clone)]
pub(crate) enum BlockEntries<'a, T: Scalar> {
    Host(Bsr<'a, T>),
    Device(DeviceBsr),
}

use BlockEntries::{Device, Host};

/// Rows that are added to a matrix, in the global order of their columns.
pub(crate) struct AddedRows<T: Scalar> {
    pub rows: Bsr<'static, T>,
    /// The row that each is added to, rising.
    pub targets: Vec<u32>,
}

impl<T: Scalar> BlockEntries<'static, T> {
    /// Square blocks of size `n` on the diagonal, each row by row. They stay on their side.
    pub fn diagonal(blocks: Array<T>, n: usize) -> Result<Self> {
        let nodes = blocks.len() / (n * n);
        let executor = blocks.executor().clone();
        let tile = Tile::square(n);
        if let Some(gpu) = executor.gpu.as_ref().filter(|_| !blocks.is_on_host()) {
            let pattern = DevicePattern::runs(gpu, nodes, 1)?.into();
            let values = blocks.into_device(gpu)?.into();
            return Ok(Device(DeviceBsr { executor, kind: Kind::of::<T>(), pattern, tile, values }));
        }
        let pattern = Pattern::new(nodes, memory::collected(0..nodes + 1)?, memory::collected(0..nodes as u32)?);
        Ok(Host(Bsr { pattern: pattern.into(), tile, values: blocks.into_vec()?.into() }))
    }
}

impl<'a, T: Scalar> BlockEntries<'a, T> {
    pub fn tile(&self) -> Tile {
        match self {
            Host(host) => host.tile,
            Device(device) => device.tile,
        }
    }

    /// The number of nodes.
    pub fn rows(&self) -> usize {
        match self {
            Host(host) => host.rows(),
            Device(device) => device.pattern.rows,
        }
    }

    pub fn blocks(&self) -> usize {
        match self {
            Host(host) => host.entries(),
            Device(device) => device.pattern.entries(),
        }
    }

    pub fn borrowed(&self) -> BlockEntries<'_, T> {
        match self {
            Host(host) => Host(host.borrowed()),
            Device(device) => Device(device.clone()),
        }
    }

    /// In any scalar, without a copy if it has that already.
    pub fn cast<D: Scalar>(self) -> Result<BlockEntries<'a, D>> {
        Ok(match self {
            Host(Bsr { pattern, tile, values }) => Host(Bsr { pattern, tile, values: values::cast(values)? }),
            Device(device) => Device(device.converted(Kind::of::<D>(), 1.0)?),
        })
    }

    /// Scalar rows by nodes of `size`, whose columns are the `target`. `ghosts` are the global indices of the scalar
    /// ghost columns. Blocks are padded with zeros.
    pub fn by_nodes(self, team: &Team, size: usize, ghosts: &[usize], target: &Numbering) -> Result<Self> {
        if size == 1 {
            return Ok(self);
        }
        let positions = Renumbering::to_positions(target, size, ghosts.iter().copied());
        Ok(match self {
            Host(host) => Host(nodes::by_nodes(team, host, size, &positions, target)?),
            Device(device) => {
                Device(device.renumbered(&positions)?.by_nodes(size)?.renumbered(&Renumbering::from_positions(target))?)
            }
        })
    }

    /// By scalar rows, without a copy of the values if it owns them.
    pub fn into_entries(self, executor: &Arc<Executor>) -> Result<Entries<T>> {
        Ok(match self {
            Host(host) => {
                Entries::new(executor, Csr::on(host.scalar_pattern(&executor.team)?, host.values.into_owned()))
            }
            Device(device) => Entries::from_rows_on_device(device.spelled_out()?),
        })
    }

    /// By scalar rows, times a factor and in any scalar. Its products may sum a row in any order that is the same on
    /// every run.
    pub fn scaled_entries<S: Scalar>(&self, executor: &Arc<Executor>, factor: f64) -> Result<Entries<S>> {
        let scaled = match self {
            Host(host) => {
                let values = values::times::<T, S>(&executor.team, &host.values, factor)?.into();
                Host(Bsr { pattern: host.pattern.clone(), tile: host.tile, values })
            }
            Device(device) => Device(device.converted(Kind::of::<S>(), factor)?),
        };
        scaled.into_entries(executor).map(Entries::in_any_order)
    }

    pub fn adjoint(&self, team: &Team) -> Result<BlockEntries<'static, T>> {
        Ok(match self {
            Host(host) => Host(host.adjoint(team)?),
            Device(device) => Device(device.adjoint()?),
        })
    }

    /// For each ghost column, whether any of the first `rows` has it.
    pub fn used_ghosts(&self, rows: usize, columns: &Numbering) -> Result<Vec<bool>> {
        match self {
            Host(host) => ghosts::used(host, rows, columns),
            Device(device) => device.pattern.used_columns(device.gpu(), rows, columns.owned),
        }
    }

    /// Its first `rows` plus the `added` ones, in that order, with the columns of `target`. `positions` takes its own
    /// columns to their places in global order, where the added ones are already.
    pub fn with_rows_added(
        &self,
        team: &Team,
        rows: usize,
        positions: &Renumbering,
        added: &AddedRows<T>,
        target: &Numbering,
    ) -> Result<BlockEntries<'static, T>> {
        Ok(match self {
            Host(host) => Host(sum::add_rows(team, host, rows, positions, added, target)?),
            Device(device) => {
                let more = DeviceBsr::upload(&device.executor, &added.rows)?;
                let sum = device.renumbered(positions)?.with_rows_added(rows, &more, Some(&added.targets))?;
                Device(sum.renumbered(&Renumbering::from_positions(target))?)
            }
        })
    }
}
