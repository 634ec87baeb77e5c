//! Matrices from COO, CSC and block arrays, which all go through an assembly.

use super::KrylithMatrix;
use crate::agreement::agreed;
use crate::arguments::{Array, invalid, size};
use crate::context::KrylithContext;
use crate::conventions::{
    KRYLITH_COLUMN_MAJOR, KrylithFlags, by_rows, check_base, check_flags, checked_block_size, positions,
};
use crate::handles::{Handle, create_from};
use crate::scalar::{KrylithScalar, for_scalar};
use crate::status::KrylithStatus;
use crate::vector::layout_for;
use krylith::memory::collected;
use krylith::{Assembly, Layout, Matrix, Result, Scalar};
use std::ffi::{c_int, c_void};
use std::iter::repeat_n;
use std::ops::Range;

/// Where the caller's values belong, in the caller's order: a row and a column of nodes for each dense block.
#[derive(Clone)]
pub struct Triplets {
    rows: Vec<usize>,
    columns: Vec<usize>,
    block_size: usize,
    flags: KrylithFlags,
    /// Whether two ranks may give the same position, so that the order of the sums matters.
    may_overlap: bool,
}

impl Triplets {
    /// Collective.
    fn assemble<T: Scalar>(&self, mut assembly: Assembly<T>, values: Array, owner: &impl Handle) -> Result<Matrix<T>> {
        if !self.may_overlap {
            assembly = assembly.own_entries_first();
        }
        let mut add_all = || {
            let values = values.read::<T>()?;
            let area = self.block_size * self.block_size;
            let needed = self.rows.len().saturating_mul(area);
            if values.len() != needed {
                return Err(invalid(format!("{} values were given, but the pattern has {needed}", values.len())));
            }
            let mut room = Vec::new();
            for ((&row, &column), block) in self.rows.iter().zip(&self.columns).zip(values.chunks(area)) {
                match *block {
                    [value] => assembly.add(row, column, value),
                    _ => assembly.add_node_block(
                        &[row],
                        &[column],
                        by_rows(block, self.block_size, self.flags, &mut room)?,
                    ),
                }
            }
            Ok(())
        };
        owner.ranks().agree(add_all())?;
        assembly.into_matrix()
    }

    /// The matrix with other values. Collective.
    pub fn refilled<T: Scalar>(&self, handle: &KrylithMatrix, a: &Matrix<T>, values: Array) -> Result<Matrix<T>> {
        // The matrix may have been given another block size since.
        let assembly = match self.block_size {
            1 => Assembly::on_pattern_of(a),
            size => Assembly::on_pattern_of(a).with_block_size(size),
        };
        self.assemble(assembly, values, handle)?.with_block_size(a.block_size())
    }

    /// Collective.
    fn matrix(
        self,
        context: &KrylithContext,
        scalar: KrylithScalar,
        [rows, columns]: [&Layout; 2],
        values: Array,
    ) -> Result<KrylithMatrix> {
        let matrix = for_scalar!(scalar, T => {
            let assembly = Assembly::<T>::new(&context.0, rows).with_columns(columns).with_block_size(self.block_size);
            KrylithMatrix::new(self.assemble(assembly, values, context)?)
        });
        Ok(KrylithMatrix { triplets: Some(self), ..matrix })
    }
}

/// For each of `entries` items of a compressed format, which of the `lines` it lies in.
fn expanded<I: Copy + Into<i64>>(starts: &[I], base: c_int, lines: Range<usize>, entries: usize) -> Result<Vec<usize>> {
    check_base(base)?;
    let offset = |line: usize| starts[line].into().saturating_sub(base.into());
    if offset(0) != 0 || offset(lines.len()) != entries as i64 {
        let [first, last] = [starts[0], starts[lines.len()]].map(Into::<i64>::into);
        let end = entries as i64 + i64::from(base);
        return Err(invalid(format!("`starts` runs from {first} to {last}, but must run from {base} to {end}")));
    }
    if let Some(line) = (0..lines.len()).find(|&line| offset(line + 1) < offset(line)) {
        return Err(invalid(format!("item {} of `starts` is less than the one before it", line + 2)));
    }
    let mut found = collected(repeat_n(0, entries))?;
    for (own, line) in lines.enumerate() {
        found[offset(own) as usize..offset(own + 1) as usize].fill(line);
    }
    Ok(found)
}

/// The layouts of a matrix of which this rank owns so many rows and columns. Collective.
pub fn layouts(context: &KrylithContext, scalar: KrylithScalar, [rows, columns]: [i64; 2]) -> Result<[Layout; 2]> {
    let rows = layout_for(context, scalar, rows)?;
    let columns = context.ranks().agree(size(columns, "columns"))?;
    Ok([rows, Layout::from_local_len(context.ranks(), columns)?])
}

fn coo<I: Copy + Into<i64>>(
    context: &KrylithContext,
    scalar: KrylithScalar,
    base: c_int,
    shape: [i64; 2],
    [row_indices, column_indices, values]: [Array; 3],
) -> Result<KrylithMatrix> {
    let [rows, columns] = layouts(context, scalar, shape)?;
    let triplets = || {
        let rows = positions::<I>(row_indices.read()?, base, rows.global_len(), "row_indices")?;
        let columns = positions::<I>(column_indices.read()?, base, columns.global_len(), "column_indices")?;
        Ok(Triplets { rows, columns, block_size: 1, flags: 0, may_overlap: true })
    };
    context.ranks().agree(triplets())?.matrix(context, scalar, [&rows, &columns], values)
}

fn csc<I: Copy + Into<i64>>(
    context: &KrylithContext,
    scalar: KrylithScalar,
    base: c_int,
    shape: [i64; 2],
    [starts, row_indices, values]: [Array; 3],
) -> Result<KrylithMatrix> {
    let [rows, columns] = layouts(context, scalar, shape)?;
    let triplets = || {
        let rows = positions::<I>(row_indices.read()?, base, rows.global_len(), "row_indices")?;
        let columns = expanded::<I>(starts.read()?, base, columns.owned(), rows.len())?;
        Ok(Triplets { rows, columns, block_size: 1, flags: 0, may_overlap: false })
    };
    context.ranks().agree(triplets())?.matrix(context, scalar, [&rows, &columns], values)
}

/// What the caller says of block arrays, besides their type.
struct Blocks {
    base: c_int,
    size: c_int,
    flags: KrylithFlags,
    rows: i64,
    /// The starts, the columns and the values.
    arrays: [Array; 3],
}

impl Blocks {
    /// # Safety
    /// The arrays have the lengths that `krylith_matrix_create_bsr32` states, for as long as the result exists.
    unsafe fn new<I>(
        [base, size, flags]: [c_int; 3],
        [rows, blocks]: [i64; 2],
        (starts, columns, values): (*const I, *const I, *const c_void),
    ) -> Self {
        // SAFETY: the caller's promise.
        let arrays = unsafe {
            [
                Array::new("starts", starts, rows.saturating_add(1), 1),
                Array::new("columns", columns, blocks, 1),
                Array::new("values", values, i64::from(size).pow(2), blocks),
            ]
        };
        Blocks { base, size, flags, rows, arrays }
    }

    fn matrix<I: Copy + Into<i64>>(self, context: &KrylithContext, scalar: KrylithScalar) -> Result<KrylithMatrix> {
        let Blocks { base, flags, arrays: [starts, columns, values], .. } = self;
        let check = || {
            check_flags(flags, KRYLITH_COLUMN_MAJOR)?;
            size(self.rows, "block_rows")?;
            checked_block_size(self.size)
        };
        let block_size = agreed(context.ranks(), &[("block_size", self.size.into())], check())?;
        let layout = layout_for(context, scalar, self.rows.saturating_mul(self.size.into()))?;
        let nodes = layout.owned().start / block_size..layout.owned().end / block_size;
        let triplets = || {
            let columns = positions::<I>(columns.read()?, base, layout.global_len() / block_size, "columns")?;
            let rows = expanded::<I>(starts.read()?, base, nodes, columns.len())?;
            Ok(Triplets { rows, columns, block_size, flags, may_overlap: false })
        };
        context.ranks().agree(triplets())?.matrix(context, scalar, [&layout, &layout], values)
    }
}

/// # Safety
/// Each array is null or has `entries` items, for as long as the result exists.
unsafe fn coo_arrays<I>(entries: i64, [rows, columns]: [*const I; 2], values: *const c_void) -> [Array; 3] {
    // SAFETY: the caller's promise.
    unsafe {
        [
            Array::new("row_indices", rows, entries, 1),
            Array::new("column_indices", columns, entries, 1),
            Array::new("values", values, entries, 1),
        ]
    }
}

/// # Safety
/// The same, but `starts` has `columns` + 1 items.
unsafe fn csc_arrays<I>(
    [columns, entries]: [i64; 2],
    [starts, rows]: [*const I; 2],
    values: *const c_void,
) -> [Array; 3] {
    // SAFETY: the caller's promise.
    unsafe {
        [
            Array::new("starts", starts, columns.saturating_add(1), 1),
            Array::new("row_indices", rows, entries, 1),
            Array::new("values", values, entries, 1),
        ]
    }
}

/// Copies a matrix from `entries` triplets, whose global indices count from `base`. Any rank may give any entry, and
/// duplicates are summed. This rank will own `rows` rows, and `columns` entries of the vectors that the matrix
/// multiplies. A matrix for a solver has as many of each, on every rank.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn krylith_matrix_create_coo32(
    context: *const KrylithContext,
    scalar: KrylithScalar,
    base: c_int,
    rows: i64,
    columns: i64,
    entries: i64,
    row_indices: *const i32,
    column_indices: *const i32,
    values: *const c_void,
    out: *mut *mut KrylithMatrix,
) -> KrylithStatus {
    // SAFETY: the header's contract.
    unsafe {
        let arrays = coo_arrays(entries, [row_indices, column_indices], values);
        create_from(context, "context", out, |context| coo::<i32>(context, scalar, base, [rows, columns], arrays))
    }
}

/// The same with 64-bit indices.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn krylith_matrix_create_coo64(
    context: *const KrylithContext,
    scalar: KrylithScalar,
    base: c_int,
    rows: i64,
    columns: i64,
    entries: i64,
    row_indices: *const i64,
    column_indices: *const i64,
    values: *const c_void,
    out: *mut *mut KrylithMatrix,
) -> KrylithStatus {
    // SAFETY: the header's contract.
    unsafe {
        let arrays = coo_arrays(entries, [row_indices, column_indices], values);
        create_from(context, "context", out, |context| coo::<i64>(context, scalar, base, [rows, columns], arrays))
    }
}

/// The same from CSC arrays of this rank's `columns` columns, which follow those of the ranks before it. `starts` has
/// `columns` + 1 items, from `base` to `entries` + `base`. Row indices are global, and may be in any order.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn krylith_matrix_create_csc32(
    context: *const KrylithContext,
    scalar: KrylithScalar,
    base: c_int,
    rows: i64,
    columns: i64,
    entries: i64,
    starts: *const i32,
    row_indices: *const i32,
    values: *const c_void,
    out: *mut *mut KrylithMatrix,
) -> KrylithStatus {
    // SAFETY: the header's contract.
    unsafe {
        let arrays = csc_arrays([columns, entries], [starts, row_indices], values);
        create_from(context, "context", out, |context| csc::<i32>(context, scalar, base, [rows, columns], arrays))
    }
}

/// The same with 64-bit indices.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn krylith_matrix_create_csc64(
    context: *const KrylithContext,
    scalar: KrylithScalar,
    base: c_int,
    rows: i64,
    columns: i64,
    entries: i64,
    starts: *const i64,
    row_indices: *const i64,
    values: *const c_void,
    out: *mut *mut KrylithMatrix,
) -> KrylithStatus {
    // SAFETY: the header's contract.
    unsafe {
        let arrays = csc_arrays([columns, entries], [starts, row_indices], values);
        create_from(context, "context", out, |context| csc::<i64>(context, scalar, base, [rows, columns], arrays))
    }
}

/// Copies a square matrix from block CSR arrays, and gives it their block size. This rank has `block_rows` rows of
/// blocks. `starts` has one more item, and `columns` a global column of blocks for each of the `blocks`. `values` holds
/// them one after another, each row by row unless `flags` is KRYLITH_COLUMN_MAJOR.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn krylith_matrix_create_bsr32(
    context: *const KrylithContext,
    scalar: KrylithScalar,
    base: c_int,
    block_size: c_int,
    flags: KrylithFlags,
    block_rows: i64,
    blocks: i64,
    starts: *const i32,
    columns: *const i32,
    values: *const c_void,
    out: *mut *mut KrylithMatrix,
) -> KrylithStatus {
    // SAFETY: the header's contract.
    unsafe {
        let given = Blocks::new([base, block_size, flags], [block_rows, blocks], (starts, columns, values));
        create_from(context, "context", out, |context| given.matrix::<i32>(context, scalar))
    }
}

/// The same with 64-bit indices.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn krylith_matrix_create_bsr64(
    context: *const KrylithContext,
    scalar: KrylithScalar,
    base: c_int,
    block_size: c_int,
    flags: KrylithFlags,
    block_rows: i64,
    blocks: i64,
    starts: *const i64,
    columns: *const i64,
    values: *const c_void,
    out: *mut *mut KrylithMatrix,
) -> KrylithStatus {
    // SAFETY: the header's contract.
    unsafe {
        let given = Blocks::new([base, block_size, flags], [block_rows, blocks], (starts, columns, values));
        create_from(context, "context", out, |context| given.matrix::<i64>(context, scalar))
    }
}
