//! Assembly call by call.

use super::block::Mode;
use super::indices::{MARKED, Side};
use super::outbox::MOST_IN_BLOCK;
use super::sums::Sums;
use crate::base::error::{Error, Result, ensure};
use crate::base::scalar::{Index, Scalar};
use crate::comm::collectives::digest;
use crate::comm::layout::Layout;
use crate::data::context::Context;
use crate::data::matrix::Matrix;
use crate::data::vector::Vector;

/// Collects entries at any global indices, from 0, and delivers them in one collective call.
///
/// Contributions to one position take effect by rising rank, and on each rank in the order given,
/// whatever the timing. A bad index is reported by the collective call, on every rank. Nothing needs
/// to be preallocated. Set the options before any entry is given.
///
/// ```
/// use krylith::{Assembly, Context, Layout};
///
/// let context = Context::default();
/// let layout = Layout::even(context.communicator(), 2, 1)?;
/// let mut stiffness = Assembly::new(&context, &layout).skip_negative_indices();
/// for nodes in [[-1, 0], [0, 1]] {
///     stiffness.add_block(&nodes, &nodes, &[1.0, -1.0, -1.0, 1.0]);
/// }
/// let a = stiffness.into_matrix()?;
/// assert_eq!(a.row(0)?.collect::<Vec<_>>(), [(0, 2.0), (1, -1.0)]);
/// # Ok::<(), krylith::Error>(())
/// ```
#[must_use]
pub struct Assembly<T> {
    sums: Sums<T>,
    block_size: usize,
    skip_negative: bool,
    has_matrix_entries: bool,
    has_vector_entries: bool,
    fault: Option<Error>,
    /// The current call's indices.
    rows: Vec<usize>,
    columns: Vec<usize>,
}

impl<T: Scalar> Assembly<T> {
    /// For a square matrix or a vector with these rows.
    pub fn new(context: &Context, rows: &Layout) -> Self {
        Assembly {
            sums: Sums::new(context, rows),
            block_size: 1,
            skip_negative: false,
            has_matrix_entries: false,
            has_vector_entries: false,
            fault: context.check(rows).err(),
            rows: Vec::new(),
            columns: Vec::new(),
        }
    }

    /// For new values, from zero, on the pattern of `matrix`; an entry outside it is an error. The result has its
    /// block size, and shares all that depends on the pattern. `matrix` itself does not change.
    pub fn on_pattern_of(matrix: &Matrix<T>) -> Self {
        let mut assembly = Self::new(matrix.context(), matrix.layout()).with_columns(matrix.column_layout());
        assembly.sums.known = Some(matrix.clone());
        assembly.with_block_size(matrix.block_size())
    }

    /// Makes the matrix rectangular: `columns` is the layout of the vectors that it multiplies.
    pub fn with_columns(mut self, columns: &Layout) -> Self {
        self.sums.columns = columns.clone();
        self.check_option("with_columns", |assembly| assembly.sums.context.check(columns))
    }

    /// Sets the number of unknowns of a node, for the calls that take nodes and as the matrix's
    /// [block size](Matrix::with_block_size). Each rank must own whole nodes.
    pub fn with_block_size(mut self, size: usize) -> Self {
        self.block_size = size;
        self.check_option("with_block_size", |assembly| assembly.sums.rows.check_block_size(size))
    }

    /// Ignores entries in rows that other ranks own, for codes in which each rank also visits the
    /// elements on its border. It implies [`own_entries_first`](Self::own_entries_first).
    pub fn drop_off_rank(mut self) -> Self {
        self.sums.drop_off_rank = true;
        self.sums.own_first |= !self.has_matrix_entries;
        self
    }

    /// Lets this rank's contributions to its own rows of a matrix take effect before those of lower ranks. They are
    /// then summed as they come, as on rank 0, instead of being stored until the collective call.
    pub fn own_entries_first(mut self) -> Self {
        self.sums.own_first = true;
        self.check_option("own_entries_first", |_| Ok(()))
    }

    /// Ignores entries with a negative index (or `usize::MAX`), the mark of a fixed unknown.
    pub fn skip_negative_indices(self) -> Self {
        Assembly { skip_negative: true, ..self }
    }

    fn check_option(mut self, name: &str, check: impl FnOnce(&Self) -> Result<()>) -> Self {
        self.attempt(|assembly| {
            ensure!(!assembly.has_matrix_entries, "`{name}` must be called before any entry is given");
            check(assembly)
        });
        self
    }

    /// Keeps the first fault for the collective call, and does nothing after it.
    #[inline(always)]
    fn attempt(&mut self, step: impl FnOnce(&mut Self) -> Result<()>) {
        if self.fault.is_none()
            && let Err(fault) = step(self)
        {
            self.fault = Some(fault);
        }
    }

    /// The valid indices of nodes that have `size` unknowns.
    #[inline(always)]
    fn side(&self, name: &'static str, layout: &Layout, size: usize) -> Side {
        match size {
            1 => Side { name, len: layout.global_len(), skip_negative: self.skip_negative },
            _ => Side { name: "node", len: layout.global_len() / size, skip_negative: self.skip_negative },
        }
    }

    fn contribute<I: Index>(&mut self, rows: &[I], columns: &[I], size: usize, values: &[T], mode: Mode) {
        self.has_matrix_entries = true;
        self.attempt(|assembly| {
            let height = rows.len().saturating_mul(size);
            let width = columns.len().saturating_mul(size);
            ensure!(
                values.len() == height.saturating_mul(width),
                "a block of {height} rows and {width} columns has {} values",
                values.len()
            );
            ensure!(height.max(width) <= MOST_IN_BLOCK, "a block has more than {MOST_IN_BLOCK} rows or columns");
            let row_side = assembly.side("row", &assembly.sums.rows, size);
            let column_side = assembly.side("column", &assembly.sums.columns, size);
            let Some(&first) = rows.iter().find(|&&row| !row_side.skips(row)) else { return Ok(()) };
            if columns.iter().all(|&column| column_side.skips(column)) {
                return Ok(());
            }
            row_side.list(rows, size, &mut assembly.rows)?;
            column_side.list(columns, size, &mut assembly.columns).map_err(|fault| {
                fault.within(format_args!("at {} index {first}", row_side.name)).at_row(first.position() * size)
            })?;
            assembly.sums.take(&assembly.rows, &assembly.columns, values, mode)
        });
    }

    /// One entry, which is nearly always in range and needs no lists.
    #[inline(always)]
    fn contribute_one<I: Index>(&mut self, row: I, column: I, value: T, mode: Mode) {
        if row.position() >= self.sums.rows.global_len() || column.position() >= self.sums.columns.global_len() {
            return self.contribute(&[row], &[column], 1, &[value], mode);
        }
        self.has_matrix_entries = true;
        self.attempt(|assembly| assembly.sums.take(&[row.position()], &[column.position()], &[value], mode));
    }

    fn contribute_entries<I: Index>(&mut self, rows: &[I], size: usize, values: &[T], mode: Mode) {
        self.has_vector_entries = true;
        self.attempt(|assembly| {
            let height = rows.len().saturating_mul(size);
            ensure!(values.len() == height, "a block of {height} rows has {} values", values.len());
            assembly.side("row", &assembly.sums.rows, size).list(rows, size, &mut assembly.rows)?;
            let mut entries = assembly.rows.iter().zip(values).filter(|(row, _)| **row != MARKED);
            entries.try_for_each(|(&row, &value)| assembly.sums.take_entry(row, value, mode))
        });
    }

    /// Adds to a matrix entry.
    pub fn add<I: Index>(&mut self, row: I, column: I, value: T) {
        self.contribute_one(row, column, value, Mode::Add);
    }

    /// Replaces a matrix entry.
    pub fn insert<I: Index>(&mut self, row: I, column: I, value: T) {
        self.contribute_one(row, column, value, Mode::Insert);
    }

    /// Adds a dense block, such as an element matrix, given row by row.
    pub fn add_block<I: Index>(&mut self, rows: &[I], columns: &[I], values: &[T]) {
        self.contribute(rows, columns, 1, values, Mode::Add);
    }

    /// Replaces a dense block, given row by row.
    pub fn insert_block<I: Index>(&mut self, rows: &[I], columns: &[I], values: &[T]) {
        self.contribute(rows, columns, 1, values, Mode::Insert);
    }

    /// Adds a dense block whose rows and columns are the unknowns of these [nodes](Self::with_block_size), node
    /// after node. It is given row by row.
    pub fn add_node_block<I: Index>(&mut self, row_nodes: &[I], column_nodes: &[I], values: &[T]) {
        self.contribute(row_nodes, column_nodes, self.block_size, values, Mode::Add);
    }

    /// Adds to a vector entry.
    pub fn add_entry<I: Index>(&mut self, row: I, value: T) {
        self.contribute_entries(&[row], 1, &[value], Mode::Add);
    }

    /// Replaces a vector entry.
    pub fn insert_entry<I: Index>(&mut self, row: I, value: T) {
        self.contribute_entries(&[row], 1, &[value], Mode::Insert);
    }

    /// Adds to several vector entries, such as those of an element's load.
    pub fn add_entries<I: Index>(&mut self, rows: &[I], values: &[T]) {
        self.contribute_entries(rows, 1, values, Mode::Add);
    }

    /// Adds to the vector entries of these [nodes](Self::with_block_size), node after node.
    pub fn add_node_entries<I: Index>(&mut self, nodes: &[I], values: &[T]) {
        self.contribute_entries(nodes, self.block_size, values, Mode::Add);
    }

    /// Fails on every rank if any has met a fault, or fails its `own` check. Collective.
    fn check<R>(&self, own: impl FnOnce() -> Result<R>) -> Result<R> {
        let communicator = self.sums.context.communicator();
        self.sums.rows.check_agreed(communicator)?;
        self.sums.columns.check_agreed(communicator)?;
        communicator.agree(self.fault.clone().map_or_else(own, Err))
    }

    /// Delivers the entries, and makes the matrix. Its values must be finite. Collective.
    pub fn into_matrix(self) -> Result<Matrix<T>> {
        self.check(|| {
            ensure!(!self.has_vector_entries, "vector entries cannot be assembled into a matrix");
            let known = self.sums.known.as_ref();
            known.map_or(Ok(()), |matrix| matrix.column_layout().check_same(&self.sums.columns, "the column layout"))
        })?;
        let form = digest([self.block_size, self.sums.known.is_some().into()]);
        ensure!(
            self.sums.context.communicator().alike(form)?,
            "the ranks disagree on the block size, or on whether the pattern is known"
        );
        let matrix = self.sums.into_matrix()?.with_block_size(self.block_size)?;
        matrix.check_finite()?;
        Ok(matrix)
    }

    /// Delivers the entries, and applies them to what `vector` holds. Collective.
    pub fn apply_to(self, vector: &mut Vector<T>) -> Result<()> {
        let local = self.check(|| {
            ensure!(!self.has_matrix_entries, "matrix entries cannot be assembled into a vector");
            self.sums.rows.check_same(vector.layout(), "the vector")?;
            vector.check_one_column("the vector")?;
            vector.as_mut_slice()
        })?;
        self.sums.apply_entries(local)
    }
}
