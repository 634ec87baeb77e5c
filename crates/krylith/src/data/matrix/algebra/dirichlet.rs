//! Dirichlet conditions: rows and columns are zeroed, and the known values move to the right-hand side.

use super::Matrix;
use crate::backend::algebra::Zeroed;
use crate::backend::cpu::memory;
use crate::base::csr::Csr;
use crate::base::error::{Result, ensure};
use crate::base::scalar::Scalar;
use crate::data::operator::Operator;
use crate::data::vector::Vector;

impl<T: Scalar> Matrix<T> {
    /// Zeroes these global rows, and puts `diagonal` on their diagonal. Collective.
    ///
    /// Any rank may name any row, also more than once; a row gets its owner's `diagonal`. The zeros stay stored, and a
    /// missing diagonal entry is inserted. With a `diagonal` of zero nothing is inserted, and the matrix need not be
    /// square. On an error nothing changes.
    pub fn zero_rows(&mut self, rows: &[usize], diagonal: T) -> Result<()> {
        if self.context().communicator().any(diagonal != T::ZERO)? {
            self.check_square()?;
        }
        let is_fixed = self.fixed_rows(rows, diagonal)?;
        self.zero(&is_fixed, None, diagonal)
    }

    /// As [`zero_rows`](Self::zero_rows), and zeroes the same columns too, which keeps a square matrix's symmetry.
    /// Call [`lift_boundary_values`](Self::lift_boundary_values) before it. Collective.
    pub fn zero_rows_and_columns(&mut self, rows: &[usize], diagonal: T) -> Result<()> {
        self.check_square()?;
        let mut is_fixed = self.fixed_rows(rows, diagonal)?;
        let ghosts = self.halo().fetch_with(|row| u8::from(is_fixed[row]))?;
        self.context().communicator().agree(memory::reserve(&mut is_fixed, ghosts.len()))?;
        is_fixed.extend(ghosts.iter().map(|&mark| mark != 0));
        self.zero(&is_fixed, Some(&is_fixed), diagonal)
    }

    /// Makes `b` the right-hand side for [`zero_rows_and_columns`](Self::zero_rows_and_columns), so that the solution
    /// has the values of `x` in `rows`. Collective.
    ///
    /// It sets b ← b − A\[:, rows\] x\[rows\], and then b\[rows\] ← `diagonal` x\[rows\]. So A must be the matrix from
    /// before its columns were zeroed. The other entries of `x` are not read.
    pub fn lift_boundary_values(&self, rows: &[usize], diagonal: T, x: &Vector<T>, b: &mut Vector<T>) -> Result<()> {
        let ranks = self.context().communicator();
        self.check_square()?;
        self.layout().check_same(x.layout(), "the vector of boundary values")?;
        self.layout().check_same(b.layout(), "the right-hand side")?;
        let width = x.columns();
        ranks.agree_on_columns(Ok(width), "the boundary values")?;
        ranks.agree_on_columns(Ok(b.columns()), "the right-hand side")?;
        ensure!(
            b.columns() == width,
            "the boundary values have {width} columns, but the right-hand side {}",
            b.columns()
        );
        let is_fixed = self.fixed_rows(rows, diagonal)?;
        let set_fixed = |out: &mut Vector<T>, factor: T| {
            let rows = out.as_mut_slice()?.chunks_mut(width).zip(x.as_slice()?.chunks(width));
            for ((out, known), _) in rows.zip(&is_fixed).filter(|(_, is_fixed)| **is_fixed) {
                out.iter_mut().zip(known).for_each(|(out, &known)| *out = factor * known);
            }
            Ok(())
        };
        let mut lifting = b.zeros_like()?;
        let mut load = b.zeros_like()?;
        ranks.agree(set_fixed(&mut lifting, T::ONE))?;
        self.apply(&lifting, &mut load)?;
        b.axpy(-T::ONE, &load)?;
        ranks.agree(set_fixed(b, diagonal))
    }

    /// Checks the arguments, and marks the owned rows that any rank names. Collective.
    fn fixed_rows(&self, rows: &[usize], diagonal: T) -> Result<Vec<bool>> {
        let ranks = self.context().communicator();
        let numbering = self.number_indices(self.layout(), rows, "row")?;
        let named_elsewhere = numbering.halo(ranks)?.shared;
        let mark = || {
            ensure!(diagonal.finite(), "the diagonal for the fixed rows is {diagonal}, which is not finite");
            let mut is_fixed = memory::zeroed(numbering.owned)?;
            let named_here =
                rows.iter().map(|row| row.wrapping_sub(numbering.first)).filter(|&row| row < numbering.owned);
            named_here.chain(named_elsewhere.iter().map(|&row| row as usize)).for_each(|row| is_fixed[row] = true);
            Ok(is_fixed)
        };
        ranks.agree(mark())
    }

    fn zero(&mut self, rows: &[bool], columns: Option<&[bool]>, diagonal: T) -> Result<()> {
        let ranks = self.context().communicator();
        let zeroed = self.entries.zeroed(rows, columns, (diagonal != T::ZERO).then_some(diagonal));
        let Zeroed { entries, without_diagonal } = ranks.agree(zeroed)?;
        let mut zeroed = self.with_entries(entries, self.template());
        if ranks.any(!without_diagonal.is_empty())? {
            zeroed = zeroed.add(diagonal, &self.partial_identity(without_diagonal)?)?;
        }
        *self = zeroed;
        Ok(())
    }

    /// The matrix with ones on the diagonal of these rising local rows, and nothing else. Collective.
    fn partial_identity(&self, rows: Vec<u32>) -> Result<Self> {
        let layout = self.layout();
        let n = layout.local_len();
        let local = || {
            let starts =
                memory::collected((0..n + 1).map(|row| rows.partition_point(|&other| (other as usize) < row)))?;
            let ones = memory::collected(std::iter::repeat_n(T::ONE, rows.len()))?;
            Ok(Csr::new(n, starts, rows, ones))
        };
        Self::from_local(self.context(), layout, layout, self.context().communicator().agree(local())?, Vec::new())
    }
}
