//! The distributed sparse matrix.

mod algebra;
pub(crate) mod bsr;
mod build;
mod deliver;
mod device;
mod gather;
pub(crate) mod ghost_rows;
pub(crate) mod parts;
pub(crate) mod product;
pub(crate) mod ties;
mod transpose;

#[cfg(test)]
mod tests;

use super::context::Context;
use super::operator::Operator;
use super::vector::{Vector, check_local_len};
use crate::backend::array::Array;
use crate::backend::cpu::memory;
use crate::backend::cpu::product::in_place;
use crate::backend::cpu::reserve::Claim;
use crate::backend::entries::Entries;
use crate::backend::product::Finish;
use crate::backend::rows::RowSummary;
use crate::base::csr::Csr;
use crate::base::error::Result;
use crate::base::forms::Lazy;
use crate::base::lock;
use crate::base::scalar::{Op, Scalar};
use crate::comm::halo::Halo;
use crate::comm::layout::Layout;
use parts::Parts;
use product::DistributedProduct;
use std::sync::{Arc, Mutex};

/// What matrices with the same pattern share.
pub(crate) struct Shape {
    pub context: Context,
    pub rows: Layout,
    pub columns: Layout,
    /// Its ghosts are the columns that other ranks own.
    pub halo: Halo,
    /// Stored entries on all ranks.
    pub entries: usize,
}

/// What is made from the values when it is first needed.
struct Derived<T> {
    product: Lazy<Arc<DistributedProduct<T>>>,
    /// A product for earlier values, whose storage plan can be reused.
    template: Mutex<Option<Arc<DistributedProduct<T>>>>,
    transpose: Lazy<Matrix<T>>,
    adjoint: Lazy<Matrix<T>>,
    parts: Lazy<Arc<Parts>>,
    strong_diagonal: Lazy<Vector<T>>,
}

impl<T> Derived<T> {
    fn new(template: Option<Arc<DistributedProduct<T>>>, parts: Option<Arc<Parts>>) -> Arc<Self> {
        Arc::new(Derived {
            product: Lazy::new(None),
            template: Mutex::new(template),
            transpose: Lazy::new(None),
            adjoint: Lazy::new(None),
            parts: Lazy::new(parts),
            strong_diagonal: Lazy::new(None),
        })
    }

    fn from_template(template: Option<Arc<DistributedProduct<T>>>) -> Arc<Self> {
        Self::new(template, None)
    }
}

/// A sparse matrix whose rows are spread over the ranks of a [`Context`], on its device.
///
/// Clones are cheap, and share the entries until one is given new values. The storage format is
/// chosen at the first product. Products give the same bits for any threads and ranks.
///
/// ```
/// use krylith::{Context, Matrix, Operator};
///
/// let triplets = [(0, 0, 2.0), (0, 1, -1.0), (1, 1, 1.0), (1, 1, 2.0)];
/// let a = Matrix::from_triplets(&Context::default(), (2, 2), triplets)?;
/// let x = a.vector_from(&[1.0, 1.0])?;
/// let mut y = x.zeros_like()?;
/// a.apply(&x, &mut y)?;
/// assert_eq!(y.as_slice()?, [1.0, 3.0]);
/// # Ok::<(), krylith::Error>(())
/// ```
#[derive(Clone)]
pub struct Matrix<T> {
    shape: Arc<Shape>,
    entries: Arc<Entries<T>>,
    block_size: usize,
    /// Where each of the caller's values went, if they were sorted or summed.
    destinations: Option<Arc<Vec<usize>>>,
    derived: Arc<Derived<T>>,
}

impl<T: Scalar> Matrix<T> {
    /// The device, threads and ranks.
    pub fn context(&self) -> &Context {
        &self.shape.context
    }

    /// The global numbers of rows and columns.
    pub fn shape(&self) -> (usize, usize) {
        (self.shape.rows.global_len(), self.shape.columns.global_len())
    }

    /// The number of stored entries on all ranks, explicit zeros included.
    pub fn entry_count(&self) -> usize {
        self.shape.entries
    }

    /// The layout of the rows, and so of y in y = A x.
    pub fn layout(&self) -> &Layout {
        &self.shape.rows
    }

    /// The layout of x in y = A x.
    pub fn column_layout(&self) -> &Layout {
        &self.shape.columns
    }

    /// The number of unknowns per node; 1 unless it was given.
    pub fn block_size(&self) -> usize {
        self.block_size
    }

    /// Declares that each run of `size` rows and columns belongs to one node. Each rank must own
    /// whole blocks. The blocks need not be dense.
    pub fn with_block_size(self, size: usize) -> Result<Self> {
        self.shape.rows.check_block_size(size)?;
        self.shape.columns.check_block_size(size)?;
        if size == self.block_size {
            return Ok(self);
        }
        let derived = Derived::new(None, self.derived.parts.get().cloned());
        Ok(Matrix { block_size: size, derived, ..self })
    }

    /// The global columns and the values of an owned global row, by rising column.
    pub fn row(&self, row: usize) -> Result<impl ExactSizeIterator<Item = (usize, T)>> {
        let owned = self.shape.rows.owned();
        crate::base::error::ensure!(owned.contains(&row), "row index {row} is outside this rank's {owned:?}");
        Ok(self.local()?.pairs(row - owned.start).map(|(column, value)| (self.global_column(column), value)))
    }

    /// A vector of zeros in the layout of the rows. Collective.
    pub fn zero_vector(&self) -> Result<Vector<T>> {
        Vector::zeros(self.context(), self.layout())
    }

    /// A vector in the layout of the rows, from a copy of this rank's entries. Collective.
    pub fn vector_from(&self, local: &[T]) -> Result<Vector<T>> {
        let copy = check_local_len(self.context(), self.layout(), local.len())
            .and_then(|()| memory::collected(local.iter().copied()));
        Ok(Vector::from_local(self.context(), self.layout(), self.context().communicator().agree(copy)?))
    }

    /// The diagonal of a square matrix, with zero where it is not stored. Collective.
    pub fn diagonal(&self) -> Result<Vector<T>> {
        self.check_square()?;
        self.summarise(RowSummary::Diagonal)
    }

    /// Room for the ordinary allocations of a set-up or a solve with this matrix. Sends nothing.
    pub(crate) fn headroom(&self) -> Result<Claim> {
        memory::headroom(self.headroom_bytes())
    }

    pub(crate) fn headroom_bytes(&self) -> usize {
        const WORD: usize = size_of::<usize>();
        let value = size_of::<T::Double>();
        // Orderings keep a dozen arrays, each thread has an accumulator, and the entries are permuted or transposed.
        let per_row = 12 * WORD + (6 + self.context().threads()) * value;
        let per_entry = 2 * WORD + 2 * value;
        let rows = self.layout().local_len() + self.halo().ghosts.len();
        rows * per_row + self.entries.counts().0 * per_entry
    }

    /// Fails, alike on every rank, unless rows and columns have one layout.
    pub(crate) fn check_square(&self) -> Result<()> {
        let (rows, columns) = self.shape();
        crate::base::error::ensure!(
            rows == columns,
            "the matrix must be square, but has {rows} rows and {columns} columns"
        );
        self.shape.rows.check_same(&self.shape.columns, "the matrix's column layout")
    }

    /// This rank's rows on the host. Columns below the number that this rank owns are those, in
    /// order; the rest are the halo's ghosts. Each row is in the order of its *global* columns.
    pub(crate) fn local(&self) -> Result<&Csr<T>> {
        self.entries.host()
    }

    /// The same rows, wherever they are.
    pub(crate) fn entries(&self) -> &Entries<T> {
        &self.entries
    }

    pub(crate) fn halo(&self) -> &Halo {
        &self.shape.halo
    }

    #[inline]
    pub(crate) fn global_column(&self, column: u32) -> usize {
        let owned = self.shape.columns.owned();
        (column as usize)
            .checked_sub(owned.len())
            .map_or(owned.start + column as usize, |ghost| self.shape.halo.ghosts[ghost])
    }

    /// Whether both have the same layouts and stored positions. Collective.
    pub(crate) fn same_pattern(&self, other: &Self) -> Result<bool> {
        let mine = &self.shape;
        let theirs = &other.shape;
        let same = Arc::ptr_eq(mine, theirs)
            || ((&mine.rows, &mine.columns, &mine.halo.ghosts) == (&theirs.rows, &theirs.columns, &theirs.halo.ghosts)
                && self.entries.same_pattern(&other.entries)?);
        Ok(!self.context().communicator().any(!same)?)
    }

    /// Other values, of any type, in the order of [`local`](Self::local). Sends nothing.
    pub(crate) fn with_local_values<U: Scalar>(&self, values: Vec<U>) -> Result<Matrix<U>> {
        Ok(self.with_entries(self.entries.with_values(values)?, None))
    }

    fn with_entries<U>(&self, entries: Entries<U>, template: Option<Arc<DistributedProduct<U>>>) -> Matrix<U> {
        Matrix {
            shape: self.shape.clone(),
            entries: Arc::new(entries),
            block_size: self.block_size,
            destinations: self.destinations.clone(),
            derived: Derived::from_template(template),
        }
    }

    /// The same in this type, reusing the plan of the storage format.
    pub(crate) fn refilled(&self, values: Vec<T>) -> Result<Self> {
        Ok(self.with_entries(self.entries.with_values(values)?, self.template()))
    }

    /// The same from an array, on the side where that is.
    pub(crate) fn refilled_from(&self, values: Array<T>) -> Result<Self> {
        Ok(self.with_entries(self.entries.with_array(values)?, self.template()))
    }

    fn template(&self) -> Option<Arc<DistributedProduct<T>>> {
        self.derived.product.get().cloned().or_else(|| lock(&self.derived.template).clone())
    }

    /// The product in its storage format. A clone of it does not keep the CSR alive. Collective at first.
    #[inline]
    pub(crate) fn product(&self) -> Result<&Arc<DistributedProduct<T>>> {
        self.derived.product.get_or_make(|| {
            let template = lock(&self.derived.template).take();
            let product = match template {
                Some(template) => template.with_values(&self.entries),
                None => DistributedProduct::new(&self.shape, &self.entries, self.block_size),
            };
            self.context().communicator().agree(product).map(Arc::new)
        })
    }

    /// `y = A x`, or `b − A x`, for a caller that needs few products. It has the bits of [`product`](Self::product),
    /// but where it can it does without the storage format, which costs the time of ten and a copy of the matrix.
    pub(crate) fn multiply_seldom(&self, x: &Vector<T>, b: Option<&Vector<T>>, y: &mut Vector<T>) -> Result<()> {
        let finish = b.map_or(Finish::Store, |b| Finish::Residual { b });
        if self.derived.product.get().is_none() && self.context().is_one_host() && x.columns() == 1 {
            let executor = self.context().executor();
            let finish = finish.try_map(Vector::as_slice)?;
            if in_place::multiply(executor, self.local()?, x.as_slice()?, finish, y.as_mut_slice()?) {
                return Ok(());
            }
        }
        self.product()?.apply(x, finish, y)
    }

    /// The matrix itself, or its stored transpose or adjoint. Collective at first.
    #[inline]
    pub(crate) fn form(&self, op: Op) -> Result<&Self> {
        match op.for_scalar::<T>() {
            Op::Plain => Ok(self),
            Op::Transpose => self.derived.transpose.get_or_make(|| self.transposed(false)),
            Op::Adjoint => self.derived.adjoint.get_or_make(|| self.transposed(true)),
        }
    }

    /// How a square matrix hangs together. Collective at first.
    pub(crate) fn parts(&self) -> Result<&Arc<Parts>> {
        self.derived.parts.get_or_make(|| Parts::new(self).map(Arc::new))
    }

    /// Collective at first.
    pub(crate) fn strong_diagonal(&self) -> Result<&Vector<T>> {
        self.derived.strong_diagonal.get_or_make(|| self.summarise(RowSummary::StrongDiagonal))
    }

    pub(crate) fn summarise(&self, summary: RowSummary) -> Result<Vector<T>> {
        let mut out = self.zero_vector()?;
        self.context().communicator().agree(self.entries.summarise(summary, out.array_mut()))?;
        Ok(out)
    }

    /// `out = |A| |x|`, which bounds the rounding error of the product. Collective.
    pub(crate) fn magnitude_product(&self, x: &Vector<T>, out: &mut Vector<T>) -> Result<()> {
        let ghosts = self.ghosts_of(x)?;
        self.entries.magnitude_product(x.array(), x.layout().local_len(), &ghosts, out.array_mut())
    }

    /// `r = b − A x` as if it were summed in twice double precision. No `b` means zero. Collective.
    pub(crate) fn compensated_residual(&self, b: Option<&Vector<T>>, x: &Vector<T>, r: &mut Vector<T>) -> Result<()> {
        let residual = self.ghosts_of(x).and_then(|ghosts| {
            let inputs = (x.array(), x.layout().local_len(), &ghosts);
            self.entries.compensated_residual(b.map(Vector::array), inputs, r.array_mut())
        });
        self.context().communicator().agree(residual)
    }

    fn ghosts_of(&self, x: &Vector<T>) -> Result<Array<T>> {
        Ok(Array::from_vec(self.context().executor(), self.halo().fetch_items(x.array(), 1)?))
    }
}

impl<T: Scalar> Operator<T> for Matrix<T> {
    fn apply(&self, x: &Vector<T>, y: &mut Vector<T>) -> Result<()> {
        self.product()?.apply(x, Finish::Store, y)
    }

    /// The first transposed or adjoint product stores that matrix.
    fn apply_op(&self, op: Op, x: &Vector<T>, y: &mut Vector<T>) -> Result<()> {
        self.form(op)?.apply(x, y)
    }

    fn domain(&self) -> Option<&Layout> {
        Some(self.column_layout())
    }

    fn range(&self) -> Option<&Layout> {
        Some(self.layout())
    }

    fn takes_columns(&self) -> bool {
        true
    }

    fn as_matrix(&self) -> Option<&Matrix<T>> {
        Some(self)
    }

    fn refresh(&mut self, a: &Matrix<T>) -> Result<()> {
        *self = a.clone();
        Ok(())
    }
}

impl<T: Scalar> std::fmt::Debug for Matrix<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Matrix({} x {}, {} entries)", self.shape().0, self.shape().1, self.entry_count())
    }
}
