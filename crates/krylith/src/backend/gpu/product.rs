//! The sparse product, in the format of `kernels/slices.h`, which is built on the device.

use super::csr::DevicePattern;
use super::indexed::finish_arguments;
use super::launch::{ABSENT, Kind, Source, arguments, source};
use super::memory::Buffer;
use super::{Gpu, LANES};
use crate::backend::array::Array;
use crate::backend::entries::Entries;
use crate::backend::product::{Extent, Finish, Product};
use crate::base::error::Result;
use crate::base::lock;
use crate::base::scalar::Scalar;
use std::sync::{Arc, Mutex};

pub(super) const SLICING: Source = source!("slices.h", "lanes.h", "slicing.c");
pub(super) const PRODUCT: Source = source!("slices.h", "columns.h", "finish.h", "product.c");
const LONG_ROWS: Source = source!("slices.h", "columns.h", "long_rows.c");

/// The size of `slice_step`, and of `row_piece`.
type Record = [u32; 4];

/// What depends on the pattern alone. Each list has `u64` offsets by slice.
struct SlicePattern {
    gpu: Arc<Gpu>,
    pattern: Arc<DevicePattern>,
    width: usize,
    step_starts: Buffer,
    steps: Buffer,
    index_starts: Buffer,
    indices: Buffer,
    piece_starts: Buffer,
    pieces: Buffer,
}

impl SlicePattern {
    fn new(gpu: &Arc<Gpu>, pattern: &Arc<DevicePattern>, extent: Extent) -> Result<Self> {
        let slices = pattern.rows.div_ceil(LANES);
        let skipped = (!extent.skipped.is_empty()).then(|| {
            let mut bits = vec![0u32; slices];
            extent.skipped.iter().for_each(|&row| bits[row as usize / LANES] |= 1 << (row as usize % LANES));
            gpu.uploaded(&bits)
        });
        let (skipped, counts) = (skipped.transpose()?, || gpu.zeroed::<u64>(slices + 1));
        let (step_starts, index_starts, piece_starts) = (counts()?, counts()?, counts()?);
        let cut = |[steps, indices, pieces]: [Option<&Buffer>; 3]| {
            let given = arguments![pattern.rows, pattern.starts, pattern.columns, skipped.as_ref()];
            let made = arguments![step_starts, index_starts, piece_starts, steps, indices, pieces];
            // SAFETY: the pattern is sound, and the second call writes what the first counted.
            unsafe { gpu.launch(SLICING, "plan_slices", pattern.rows, &[&given[..], &made].concat()) }
        };
        cut([ABSENT; 3])?;
        let steps = gpu.zeroed::<Record>(gpu.offsets_from_counts(&step_starts)?)?;
        let indices = gpu.allocate::<u16>(gpu.offsets_from_counts(&index_starts)?)?;
        let pieces = gpu.allocate::<Record>(gpu.offsets_from_counts(&piece_starts)?)?;
        cut([&steps, &indices, &pieces].map(Some))?;
        Ok(SlicePattern {
            gpu: gpu.clone(),
            pattern: pattern.clone(),
            width: extent.width,
            step_starts,
            steps,
            index_starts,
            indices,
            piece_starts,
            pieces,
        })
    }

    fn piece_count(&self) -> usize {
        self.pieces.bytes() / size_of::<Record>()
    }
}

struct Sliced {
    slices: Arc<SlicePattern>,
    kind: Kind,
    values: Buffer,
    /// The pattern's steps, mirrored where these values allow it, and how many values that leaves unread.
    steps: Buffer,
    unread: usize,
    /// If there are long rows: the values in CSR, and room for the sums of their pieces.
    long_rows: Option<(Arc<Buffer>, Mutex<Option<Buffer>>)>,
}

impl Sliced {
    fn new(slices: Arc<SlicePattern>, kind: Kind, given: &Arc<Buffer>) -> Result<Self> {
        let SlicePattern { gpu, pattern, step_starts, steps, index_starts, .. } = &*slices;
        let (values, words) = (gpu.allocate::<u8>(pattern.entries() * kind.bytes())?, kind.bytes() / 4);
        let arguments =
            arguments![pattern.rows, words, pattern.starts, step_starts, steps, pattern.fitting(kind, given), values];
        // SAFETY: a slice's steps hold no more values than its rows.
        unsafe { gpu.launch(SLICING, "fill_slices", pattern.rows, &arguments) }?;
        let (mirrored, saved) = (gpu.allocate::<u8>(steps.bytes())?, gpu.zeroed::<u64>(1)?);
        let arguments =
            arguments![pattern.rows, words, pattern.starts, step_starts, steps, index_starts, values, mirrored, saved];
        // SAFETY: it reads the values of steps only, and writes a step for each.
        unsafe { gpu.launch(SLICING, "mirror_steps", pattern.rows, &arguments) }?;
        let unread = gpu.item(&saved, 0)?;
        let sums =
            (slices.piece_count() > 0).then(|| gpu.allocate::<u8>(slices.piece_count() * kind.bytes())).transpose()?;
        Ok(Sliced {
            long_rows: sums.map(|sums| (given.clone(), Mutex::new(Some(sums)))),
            slices,
            kind,
            values,
            steps: mirrored,
            unread,
        })
    }

    fn multiply(&self, columns: usize, x: &Buffer, finish: Finish<&Buffer>, y: &Buffer) -> Result<()> {
        let SlicePattern { gpu, pattern, width, step_starts, index_starts, indices, piece_starts, pieces, .. } =
            &*self.slices;
        let rows = pattern.rows;
        let row_bytes = columns * self.kind.bytes();
        let x_rows = if matches!(finish, Finish::Relax { .. }) { rows.max(*width) } else { *width };
        let x = x.holding::<u8>(x_rows * row_bytes);
        let y = y.holding::<u8>(rows * row_bytes);
        if let Finish::Residual { b } | Finish::Relax { b, .. } = finish {
            b.holding::<u8>(rows * row_bytes);
        }
        if let Finish::Relax { weights, .. } = finish {
            weights.holding::<u8>(rows * self.kind.bytes());
        }
        // The lock keeps another thread's launches from coming between these two.
        let mut long_rows = self.long_rows.as_ref().map(|(values, room)| (values, lock(room)));
        let mut sums = None;
        if let Some((values, room)) = &mut long_rows {
            let count = self.slices.piece_count();
            sums = Some(gpu.room_in(room, count * row_bytes)?);
            let arguments = arguments![count, columns, pieces, pattern.columns, values, x, sums];
            // SAFETY: the pieces lie in rows that are not skipped, whose columns x covers.
            unsafe { gpu.launch(LONG_ROWS.of(self.kind), "multiply_pieces", count * columns * LANES, &arguments) }?;
        }
        let steps = arguments![rows, columns, pattern.starts, step_starts, self.steps, index_starts, indices];
        let rest = arguments![self.values, piece_starts, sums.and(Some(pieces)), sums];
        let arguments = [&steps[..], &rest, &finish_arguments(finish, x, y)].concat();
        let kernel = if columns == 1 { "multiply_slices" } else { "multiply_columns" };
        // SAFETY: the vectors were checked, and the rest was made for this pattern.
        unsafe { gpu.launch(PRODUCT.of(self.kind), kernel, rows * columns, &arguments) }
    }
}

pub(crate) fn build<T: Scalar>(gpu: &Arc<Gpu>, entries: &Entries<T>, extent: Extent) -> Result<Box<dyn Product<T>>> {
    let slices = Arc::new(SlicePattern::new(gpu, entries.device_pattern(gpu)?, extent)?);
    Ok(Box::new(Sliced::new(slices, Kind::of::<T>(), entries.device_values(gpu)?)?))
}

impl<T: Scalar> Product<T> for Sliced {
    fn apply(&self, x: &Array<T>, finish: Finish<&Array<T>>, y: &mut Array<T>) -> Result<()> {
        let SlicePattern { gpu, pattern, width, steps, indices, .. } = &*self.slices;
        let columns = finish.columns(x, y)?;
        let scalars = pattern.entries() - self.unread + (width + finish.streams() * pattern.rows) * columns;
        gpu.tally.kernel::<T>(pattern.entries() * columns, scalars * size_of::<T>() + steps.bytes() + indices.bytes());
        let y = y.device_output(gpu, if matches!(finish, Finish::Add) { 0 } else { pattern.rows * columns })?;
        self.multiply(columns, x.device(gpu)?, finish.try_map(|array| array.device(gpu))?, y)
    }

    fn with_values(&self, entries: &Entries<T>) -> Result<Box<dyn Product<T>>> {
        Ok(Box::new(Sliced::new(self.slices.clone(), self.kind, entries.device_values(&self.slices.gpu)?)?))
    }
}
