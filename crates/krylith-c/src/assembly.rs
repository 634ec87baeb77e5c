//! Entries that any rank gives to any row of a matrix or a vector.

use crate::agreement::agreed;
use crate::arguments::{Array, invalid, lock};
use crate::context::KrylithContext;
use crate::conventions::{
    KRYLITH_COLUMN_MAJOR, KRYLITH_DROP_OFF_RANK, KRYLITH_OWN_ENTRIES_FIRST, KRYLITH_SKIP_MARKED, KrylithFlags, by_rows,
    check_base, check_flags, checked_block_size, position,
};
use crate::handles::{Handle, create_from, destroy, with};
use crate::matrix::KrylithMatrix;
use crate::matrix::triplets::layouts;
use crate::scalar::{KrylithScalar, for_scalar, scalar_of};
use crate::status::KrylithStatus;
use crate::vector::{KrylithVector, Writing};
use krylith::memory::collected;
use krylith::{Assembly, Context, Error, Layout, Matrix, Result, Scalar};
use std::any::Any;
use std::ffi::{c_int, c_void};
use std::iter::repeat_n;
use std::sync::Mutex;

/// Collects entries for one matrix and one vector. Nothing needs to be preallocated. Contributions to an entry take
/// effect by rising rank, and on each rank in the order of its calls, whatever the timing.
pub struct KrylithAssembly {
    context: Context,
    scalar: KrylithScalar,
    /// The layouts of the rows and the columns.
    layouts: [Layout; 2],
    base: c_int,
    block_size: usize,
    flags: KrylithFlags,
    /// A `Sums`.
    sums: Mutex<Box<dyn Any + Send>>,
    /// The first call on this rank that was refused since the last finish.
    fault: Mutex<Option<Error>>,
}

#[derive(Default)]
struct Sums<T> {
    pattern: Option<Matrix<T>>,
    matrix: Option<Assembly<T>>,
    vector: Option<Assembly<T>>,
    /// The current call's unknowns, and its block if that is rearranged.
    rows: Vec<usize>,
    columns: Vec<usize>,
    block: Vec<T>,
}

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Add,
    Insert,
}

impl Handle for KrylithAssembly {
    fn context(&self) -> &Context {
        &self.context
    }

    fn scalar(&self) -> Option<KrylithScalar> {
        Some(self.scalar)
    }

    fn remember(&self, fault: &Error) {
        lock(&self.fault).get_or_insert_with(|| fault.clone());
    }
}

impl KrylithAssembly {
    /// Collective.
    fn new<T: Scalar>(
        context: &Context,
        layouts: [Layout; 2],
        pattern: Option<Matrix<T>>,
        [base, block_size, flags]: [c_int; 3],
    ) -> Result<Self> {
        let check = || {
            check_base(base)?;
            check_flags(
                flags,
                KRYLITH_COLUMN_MAJOR | KRYLITH_SKIP_MARKED | KRYLITH_DROP_OFF_RANK | KRYLITH_OWN_ENTRIES_FIRST,
            )?;
            let size = checked_block_size(block_size)?;
            match layouts.iter().map(Layout::local_len).find(|len| len % size != 0) {
                Some(len) => Err(invalid(format!("`block_size` is {size}, but a rank owns {len} rows or columns"))),
                None => Ok(size),
            }
        };
        Ok(KrylithAssembly {
            block_size: agreed(context.communicator(), &[("block_size", block_size.into())], check())?,
            context: context.clone(),
            scalar: scalar_of::<T>(),
            layouts,
            base,
            flags,
            sums: Mutex::new(Box::new(Sums { pattern, ..Sums::default() })),
            fault: Mutex::default(),
        })
    }

    fn in_turn<T: Scalar, R>(&self, body: impl FnOnce(&mut Sums<T>) -> Result<R>) -> Result<R> {
        body(lock(&self.sums).downcast_mut().expect("it is used in its own type"))
    }

    fn empty<T: Scalar>(&self, pattern: Option<&Matrix<T>>) -> Assembly<T> {
        let [rows, columns] = &self.layouts;
        let mut assembly = match pattern {
            Some(matrix) => Assembly::on_pattern_of(matrix),
            None => Assembly::new(&self.context, rows).with_columns(columns).with_block_size(self.block_size),
        };
        if self.flags & KRYLITH_OWN_ENTRIES_FIRST != 0 {
            assembly = assembly.own_entries_first();
        }
        if self.flags & KRYLITH_DROP_OFF_RANK != 0 {
            assembly = assembly.drop_off_rank();
        }
        // Only `list` marks indices.
        assembly.skip_negative_indices()
    }

    /// Lists the unknowns of the caller's nodes, from 0, with `usize::MAX` for those that are skipped.
    fn list(&self, nodes: Array, name: &str, layout: &Layout, unknowns: &mut Vec<usize>) -> Result<()> {
        let size = self.block_size;
        let nodes = nodes.read::<i64>()?;
        let len = nodes.len().saturating_mul(size);
        if unknowns.capacity() < len {
            *unknowns = collected(repeat_n(0, len))?;
        }
        unknowns.clear();
        for (at, &node) in nodes.iter().enumerate() {
            if node < self.base.into() && self.flags & KRYLITH_SKIP_MARKED != 0 {
                unknowns.extend(repeat_n(usize::MAX, size));
            } else {
                let first = size * position(node, self.base, layout.global_len() / size, name, at)?;
                unknowns.extend(first..first + size);
            }
        }
        Ok(())
    }

    fn take_block<T: Scalar>(&self, mode: Mode, [rows, columns, values]: [Array; 3]) -> Result<()> {
        self.in_turn(|sums: &mut Sums<T>| {
            self.list(rows, "row_indices", &self.layouts[0], &mut sums.rows)?;
            self.list(columns, "column_indices", &self.layouts[1], &mut sums.columns)?;
            let block = by_rows(values.read()?, sums.rows.len(), self.flags, &mut sums.block)?;
            let assembly = sums.matrix.get_or_insert_with(|| self.empty(sums.pattern.as_ref()));
            match mode {
                Mode::Add => assembly.add_block(&sums.rows, &sums.columns, block),
                Mode::Insert => assembly.insert_block(&sums.rows, &sums.columns, block),
            }
            Ok(())
        })
    }

    fn take_entries<T: Scalar>(&self, mode: Mode, [rows, values]: [Array; 2]) -> Result<()> {
        self.in_turn(|sums: &mut Sums<T>| {
            self.list(rows, "indices", &self.layouts[0], &mut sums.rows)?;
            let values = values.read()?;
            let assembly = sums.vector.get_or_insert_with(|| self.empty(None));
            match mode {
                Mode::Add => assembly.add_entries(&sums.rows, values),
                Mode::Insert => {
                    sums.rows.iter().zip(values).for_each(|(&row, &value)| assembly.insert_entry(row, value))
                }
            }
            Ok(())
        })
    }

    /// What has been collected, which is empty afterwards. If any rank was refused a call, all is dropped. Collective.
    fn finish<T: Scalar>(&self, take: impl FnOnce(&mut Sums<T>) -> Assembly<T>) -> Result<Assembly<T>> {
        let fault = self.ranks().agree(lock(&self.fault).take().map_or(Ok(()), Err));
        self.in_turn(|sums| {
            if fault.is_err() {
                sums.matrix = None;
                sums.vector = None;
            }
            fault.map(|()| take(sums))
        })
    }

    /// The unknowns of so many nodes.
    fn unknowns(&self, nodes: i64) -> i64 {
        nodes.saturating_mul(self.block_size as i64)
    }
}

/// Makes an assembly for a matrix of which this rank owns `rows` rows and `columns` columns, as for
/// krylith_matrix_create_coo32, and for vectors with those rows. Its indices are global, count from `base`, and stand
/// for nodes of `block_size` unknowns, which is also the matrix's block size. `flags` may hold KRYLITH_COLUMN_MAJOR,
/// KRYLITH_SKIP_MARKED, KRYLITH_DROP_OFF_RANK and KRYLITH_OWN_ENTRIES_FIRST.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn krylith_assembly_create(
    context: *const KrylithContext,
    scalar: KrylithScalar,
    base: c_int,
    block_size: c_int,
    flags: KrylithFlags,
    rows: i64,
    columns: i64,
    out: *mut *mut KrylithAssembly,
) -> KrylithStatus {
    let make = |context: &KrylithContext| {
        let layouts = layouts(context, scalar, [rows, columns])?;
        for_scalar!(scalar, T => KrylithAssembly::new::<T>(&context.0, layouts, None, [base, block_size, flags]))
    };
    // SAFETY: the header's contract.
    unsafe { create_from(context, "context", out, make) }
}

/// The same for new values on the pattern of `matrix`, which is faster. An entry outside the pattern is an error. The
/// results share all that depends on the pattern, and `matrix` does not change.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn krylith_assembly_create_on_pattern(
    matrix: *const KrylithMatrix,
    base: c_int,
    block_size: c_int,
    flags: KrylithFlags,
    out: *mut *mut KrylithAssembly,
) -> KrylithStatus {
    let make = |matrix: &KrylithMatrix| {
        for_scalar!(matrix.scalar, T => {
            let a = matrix.typed::<T>("matrix")?;
            let layouts = [a.layout().clone(), a.column_layout().clone()];
            KrylithAssembly::new(matrix.context(), layouts, Some(a), [base, block_size, flags])
        })
    };
    // SAFETY: the header's contract.
    unsafe { create_from(matrix, "matrix", out, make) }
}

/// # Safety
/// The lists have their counts of items, and `values` those of their block.
unsafe fn block(
    assembly: *mut KrylithAssembly,
    mode: Mode,
    [(rows, row_indices), (columns, column_indices)]: [(i64, *const i64); 2],
    values: *const c_void,
) -> KrylithStatus {
    with(assembly, "assembly", |own| {
        // SAFETY: the caller's promise.
        let arrays = unsafe {
            [
                Array::new("row_indices", row_indices, rows, 1),
                Array::new("column_indices", column_indices, columns, 1),
                Array::new("values", values, own.unknowns(rows), own.unknowns(columns)),
            ]
        };
        for_scalar!(own.scalar, T => own.take_block::<T>(mode, arrays)).inspect_err(|fault| own.remember(fault))
    })
}

/// # Safety
/// `indices` has `count` items, and `values` one for each of their unknowns.
unsafe fn entries(
    assembly: *mut KrylithAssembly,
    mode: Mode,
    (count, indices): (i64, *const i64),
    values: *const c_void,
) -> KrylithStatus {
    with(assembly, "assembly", |own| {
        // SAFETY: the caller's promise.
        let arrays =
            unsafe { [Array::new("indices", indices, count, 1), Array::new("values", values, own.unknowns(count), 1)] };
        for_scalar!(own.scalar, T => own.take_entries::<T>(mode, arrays)).inspect_err(|fault| own.remember(fault))
    })
}

/// Adds a dense block, such as an element matrix, at `rows` by `columns` nodes of the matrix. Its unknowns go node
/// after node, and its values row by row, unless the assembly has KRYLITH_COLUMN_MAJOR. If one of these four calls is
/// refused, the next finish fails too, on all ranks, and drops all entries. Not collective.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn krylith_assembly_add_block(
    assembly: *mut KrylithAssembly,
    rows: i64,
    row_indices: *const i64,
    columns: i64,
    column_indices: *const i64,
    values: *const c_void,
) -> KrylithStatus {
    // SAFETY: the header's contract.
    unsafe { block(assembly, Mode::Add, [(rows, row_indices), (columns, column_indices)], values) }
}

/// The same, but it replaces what the entries have got so far. Not collective.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn krylith_assembly_insert_block(
    assembly: *mut KrylithAssembly,
    rows: i64,
    row_indices: *const i64,
    columns: i64,
    column_indices: *const i64,
    values: *const c_void,
) -> KrylithStatus {
    // SAFETY: the header's contract.
    unsafe { block(assembly, Mode::Insert, [(rows, row_indices), (columns, column_indices)], values) }
}

/// Adds to the vector's entries at `count` nodes, such as an element's load. Not collective.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn krylith_assembly_add_entries(
    assembly: *mut KrylithAssembly,
    count: i64,
    indices: *const i64,
    values: *const c_void,
) -> KrylithStatus {
    // SAFETY: the header's contract.
    unsafe { entries(assembly, Mode::Add, (count, indices), values) }
}

/// The same, but it replaces them. Not collective.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn krylith_assembly_insert_entries(
    assembly: *mut KrylithAssembly,
    count: i64,
    indices: *const i64,
    values: *const c_void,
) -> KrylithStatus {
    // SAFETY: the header's contract.
    unsafe { entries(assembly, Mode::Insert, (count, indices), values) }
}

/// Delivers the blocks, and makes their matrix. The assembly can then take those of another.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn krylith_assembly_finish_matrix(
    assembly: *mut KrylithAssembly,
    out: *mut *mut KrylithMatrix,
) -> KrylithStatus {
    let make = |own: &KrylithAssembly| {
        for_scalar!(own.scalar, T => {
            let blocks = |sums: &mut Sums<T>| sums.matrix.take().unwrap_or_else(|| own.empty(sums.pattern.as_ref()));
            own.finish(blocks)?.into_matrix().map(KrylithMatrix::new)
        })
    };
    // SAFETY: the header's contract.
    unsafe { create_from(assembly, "assembly", out, make) }
}

/// Delivers the vector's entries, and applies them to what `vector` holds. The assembly can then take others.
#[unsafe(no_mangle)]
pub extern "C" fn krylith_assembly_finish_vector(
    assembly: *mut KrylithAssembly,
    vector: *mut KrylithVector,
) -> KrylithStatus {
    with(assembly, "assembly", |own| {
        for_scalar!(own.scalar, T => {
            let mut vector = own.ranks().agree(Writing::<T>::with_layout(vector, "vector", &own.layouts[0]))?;
            own.finish::<T>(|sums| sums.vector.take().unwrap_or_else(|| own.empty(None)))?.apply_to(&mut vector)?;
            vector.finish()
        })
    })
}

/// Frees an assembly, or ignores null.
#[unsafe(no_mangle)]
pub extern "C" fn krylith_assembly_destroy(assembly: *mut KrylithAssembly) {
    destroy(assembly)
}
