//! The inverses of a matrix's diagonal blocks, applied as one batched product.

use super::array::Array;
use super::columns::same_columns;
use super::cpu;
use super::entries::Entries;
use super::gpu::blocks::DeviceBlocking;
use super::gpu::launch::Kind;
use crate::base::error::Result;
use crate::base::scalar::{Op, Scalar};
use std::ops::Range;

/// How a rank's rows are cut into blocks, and where each block's square of values lies.
#[derive(Clone, Debug)]
pub(crate) enum Blocking {
    Fixed {
        size: usize,
        count: usize,
    },
    /// The first row and the first value of each block, and one more of each for the end.
    Variable {
        rows: Vec<usize>,
        values: Vec<usize>,
    },
}

impl Blocking {
    /// The sizes are positive.
    pub fn from_sizes(sizes: &[usize]) -> Self {
        if sizes.iter().all(|&size| size == sizes[0]) {
            return Blocking::Fixed { size: sizes.first().copied().unwrap_or(1), count: sizes.len() };
        }
        let (mut rows, mut values) = (vec![0], vec![0]);
        for (block, size) in sizes.iter().enumerate() {
            rows.push(rows[block] + size);
            values.push(values[block] + size * size);
        }
        Blocking::Variable { rows, values }
    }

    pub fn count(&self) -> usize {
        match self {
            Blocking::Fixed { count, .. } => *count,
            Blocking::Variable { rows, .. } => rows.len() - 1,
        }
    }

    /// The rows of a run of blocks.
    #[inline(always)]
    pub fn rows(&self, blocks: Range<usize>) -> Range<usize> {
        match self {
            Blocking::Fixed { size, .. } => blocks.start * size..blocks.end * size,
            Blocking::Variable { rows, .. } => rows[blocks.start]..rows[blocks.end],
        }
    }

    /// The values of a run of blocks.
    #[inline(always)]
    pub fn values(&self, blocks: Range<usize>) -> Range<usize> {
        match self {
            Blocking::Fixed { size, .. } => blocks.start * size * size..blocks.end * size * size,
            Blocking::Variable { values, .. } => values[blocks.start]..values[blocks.end],
        }
    }
}

pub(crate) struct InverseBlocks<T> {
    blocking: Blocking,
    on_device: Option<DeviceBlocking>,
    /// Block after block, each column by column.
    values: Array<T>,
}

impl<T: Scalar> InverseBlocks<T> {
    /// Makes room for the blocks of `entries`, which [`invert`](Self::invert) fills.
    pub fn new(entries: &Entries<T>, blocking: Blocking) -> Result<Self> {
        let values = Array::zeroed(entries.executor(), blocking.values(0..blocking.count()).end)?;
        let on_device = entries.executor().gpu.as_ref().map(|gpu| DeviceBlocking::new(gpu, &blocking)).transpose()?;
        Ok(InverseBlocks { blocking, on_device, values })
    }

    pub fn blocking(&self) -> &Blocking {
        &self.blocking
    }

    /// For a kernel that forms the inverses itself.
    pub(super) fn values_mut(&mut self) -> &mut Array<T> {
        &mut self.values
    }

    /// Inverts each block as [`Inverter`](crate::base::dense::Inverter) does; an entry that is not
    /// stored is zero. Returns the first singular block, if there is one.
    pub fn invert(&mut self, entries: &Entries<T>) -> Result<Option<usize>> {
        let (executor, len) = (entries.executor(), self.values.len());
        let mean_size = len / self.blocking.rows(0..self.blocking.count()).end.max(1);
        executor.tally.kernel::<T>(len * mean_size, 2 * len * size_of::<T>());
        if let Some(blocks @ DeviceBlocking { gpu, .. }) = &self.on_device {
            let (pattern, values) = (entries.device_pattern(gpu)?, entries.device_values(gpu)?);
            return blocks.invert(Kind::of::<T>(), pattern, values, self.values.device_output(gpu, len)?);
        }
        Ok(cpu::blocks::invert(&executor.team, entries.host()?, &self.blocking, self.values.host_mut()?))
    }

    /// y = op(inverse) x in each column, each row summed by rising column. The rest of `y` stays.
    pub fn apply(&self, op: Op, x: &Array<T>, y: &mut Array<T>) -> Result<()> {
        let executor = self.values.executor();
        let len = self.values.len();
        let columns = same_columns(x, y)?;
        let rows = self.blocking.rows(0..self.blocking.count()).end;
        executor.tally.kernel::<T>(len * columns, (len + 2 * rows * columns) * size_of::<T>());
        if let Some(blocks @ DeviceBlocking { gpu, .. }) = &self.on_device {
            return blocks.apply(
                Kind::of::<T>(),
                self.values.device(gpu)?,
                op,
                columns,
                x.device(gpu)?,
                y.device_output(gpu, rows * columns)?,
            );
        }
        cpu::blocks::apply(&executor.team, &self.blocking, self.values.host()?, op, columns, x.host()?, y.host_mut()?);
        Ok(())
    }
}
