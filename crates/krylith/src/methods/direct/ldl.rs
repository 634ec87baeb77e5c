//! faer's L D Lᴴ, which takes its pivots in order. For a definite matrix it is Cholesky's
//! factorisation without the square roots.

use super::factors::{Double, Factors, Pivots, Wide, exhausted, packing, scratch};
use super::substitution;
use crate::backend::cpu::memory;
use crate::backend::cpu::team::Team;
use crate::base::csr::Csr;
use crate::base::error::Result;
use crate::base::scalar::{Op, Scalar};
use faer::dyn_stack::MemStack;
use faer::linalg::cholesky::ldlt::factor::LdltRegularization;
use faer::sparse::SparseColMatRef;
use faer::sparse::linalg::SupernodalThreshold;
use faer::sparse::linalg::cholesky::{
    CholeskySymbolicParams, SymbolicCholesky, SymbolicCholeskyRaw, SymmetricOrdering, factorize_symbolic_cholesky,
};
use faer::{Par, Side};

/// The matrix is scaled to entries near 1, so a pivot up to this is rounding error.
const ZERO_PIVOT: f64 = 1e-13;
/// What replaces it: near √ε, which balances the change to the matrix against the growth.
const REPLACEMENT: f64 = 1e-8;

pub(super) struct Ldl<T> {
    lower: Wide,
    symbolic: SymbolicCholesky<usize>,
    values: Vec<T>,
    inverse_pivots: Vec<f64>,
    /// For the rows of one supernode.
    work: Vec<T>,
}

/// The entries of `a` at the places of a lower triangle, which has all of its own.
fn lower_values<T: Scalar>(lower: &Wide, a: Csr<T>) -> Result<Vec<T>> {
    let mut values = memory::with_capacity(lower.columns.len())?;
    let mut dense = memory::zeroed(a.rows())?;
    for row in 0..a.rows() {
        a.pairs(row).filter(|entry| entry.0 as usize <= row).for_each(|(at, value)| dense[at as usize] = value);
        values.extend(lower.columns_of(row).iter().map(|&column| std::mem::replace(&mut dense[column], T::ZERO)));
    }
    Ok(values)
}

impl<T: Double> Ldl<T> {
    pub fn new(lower: Wide) -> Result<Self> {
        let params =
            CholeskySymbolicParams { supernodal_flop_ratio_threshold: SupernodalThreshold(0.6), ..Default::default() };
        let symbolic = memory::fallible(|| {
            factorize_symbolic_cholesky(lower.view(), Side::Upper, SymmetricOrdering::Identity, params)
        })?
        .map_err(exhausted)?;
        Ok(Ldl { lower, symbolic, values: Vec::new(), inverse_pivots: Vec::new(), work: Vec::new() })
    }

    fn factor_values(&mut self, lower_values: &[T]) -> Result<Pivots> {
        let n = self.lower.rows();
        if matches!(self.symbolic.raw(), SymbolicCholeskyRaw::Supernodal(_)) {
            packing::allocate()?;
        }
        if self.values.is_empty() {
            if matches!(self.symbolic.raw(), SymbolicCholeskyRaw::Supernodal(_)) {
                self.work = memory::zeroed(n)?;
            }
            self.inverse_pivots = memory::zeroed(n)?;
            self.values = memory::zeroed(self.symbolic.len_val())?;
        }
        let mut work = scratch(self.symbolic.factorize_numeric_ldlt_scratch::<T>(Par::Seq, Default::default()))?;
        let regularisation = LdltRegularization {
            dynamic_regularization_signs: None,
            dynamic_regularization_delta: REPLACEMENT,
            dynamic_regularization_epsilon: ZERO_PIVOT,
        };
        let a = SparseColMatRef::new(self.lower.view(), lower_values);
        let work = MemStack::new(&mut work);
        let values = &mut self.values;
        let outcome = self.symbolic.factorize_numeric_ldlt(
            values,
            a,
            Side::Upper,
            regularisation,
            Par::Seq,
            work,
            Default::default(),
        );
        Ok(if outcome.is_ok() { self.invert_pivots() } else { Pivots::Failed })
    }

    fn invert_pivots(&mut self) -> Pivots {
        let mut replaced = Vec::new();
        let mut positive = 0;
        let mut invert = |column: usize, at: usize| {
            let pivot = self.values[at].real();
            self.inverse_pivots[column] = pivot.recip();
            positive += usize::from(pivot > 0.0);
            if pivot.abs() == REPLACEMENT {
                replaced.push(column);
            }
        };
        let n = self.lower.rows();
        match self.symbolic.raw() {
            SymbolicCholeskyRaw::Simplicial(columns) => (0..n).for_each(|k| invert(k, columns.col_ptr()[k])),
            SymbolicCholeskyRaw::Supernodal(nodes) => {
                for node in 0..nodes.n_supernodes() {
                    let columns = nodes.supernode_begin()[node]..nodes.supernode_end()[node];
                    let height = columns.len() + nodes.supernode(node).pattern().len();
                    let diagonal = (nodes.col_ptr_for_val()[node]..).step_by(height + 1);
                    columns.zip(diagonal).for_each(|(column, at)| invert(column, at));
                }
            }
        }
        let has_one_sign = positive == n || self.inverse_pivots.iter().all(|&inverse| inverse < 0.0);
        if has_one_sign && replaced.is_empty() { Pivots::Definite } else { Pivots::Unproved(replaced) }
    }
}

impl<T: Double> Factors<T> for Ldl<T> {
    fn bytes(&self) -> f64 {
        let indices = match self.symbolic.raw() {
            SymbolicCholeskyRaw::Simplicial(columns) => columns.row_idx().len(),
            SymbolicCholeskyRaw::Supernodal(nodes) => nodes.row_idx().len(),
        };
        let copies = 2 * self.lower.columns.len();
        ((self.entries() + copies) * size_of::<T>() + (indices + copies) * size_of::<usize>()) as f64
    }

    fn entries(&self) -> usize {
        self.symbolic.len_val()
    }

    fn factor(&mut self, _: &Team, a: Csr<T>) -> Result<Pivots> {
        self.factor_values(&lower_values(&self.lower, a)?)
    }

    fn solve(&mut self, op: Op, x: &mut [T]) {
        // faer has read rows as columns, and so has factored the conjugate.
        let conjugate = |x: &mut [T]| {
            if T::IS_COMPLEX && op != Op::Transpose {
                x.iter_mut().for_each(|value| *value = value.conjugate());
            }
        };
        let Ldl { symbolic, values, inverse_pivots, work, .. } = self;
        conjugate(x);
        match symbolic.raw() {
            SymbolicCholeskyRaw::Simplicial(columns) => substitution::by_columns(columns, values, inverse_pivots, x),
            SymbolicCholeskyRaw::Supernodal(nodes) => {
                substitution::by_supernodes(nodes, values, inverse_pivots, x, work)
            }
        }
        conjugate(x);
    }
}

/// faer has no L D Lᵀ for a complex symmetric R + iJ. Its real form [R, −J; −J, −R] is symmetric
/// too, and takes the operations of a complex LU in far less memory.
pub(super) struct RealForm<T> {
    lower: Wide,
    /// Each complex unknown is two neighbours here.
    real: Ldl<f64>,
    /// Rows and columns are turned by these to make the diagonal real, since its real part is the pivot.
    phases: Vec<T>,
    parts: Vec<f64>,
}

impl<T: Scalar> RealForm<T> {
    pub fn new(lower: Wide) -> Result<Self> {
        let mut starts = vec![0];
        let mut columns = memory::with_capacity(4 * lower.columns.len())?;
        for row in 0..2 * lower.rows() {
            let pairs = lower.columns_of(row / 2).iter().flat_map(|column| [2 * column, 2 * column + 1]);
            columns.extend(pairs.filter(|&column| column <= row));
            starts.push(columns.len());
        }
        let real = Ldl::new(Wide { starts, columns })?;
        let parts = memory::zeroed(2 * lower.rows())?;
        Ok(RealForm { lower, real, phases: Vec::new(), parts })
    }
}

impl<T: Scalar> Factors<T> for RealForm<T> {
    fn bytes(&self) -> f64 {
        self.real.bytes()
    }

    fn entries(&self) -> usize {
        self.real.entries() / 2
    }

    fn factor(&mut self, _: &Team, a: Csr<T>) -> Result<Pivots> {
        let lower = &self.lower;
        let values = lower_values(&self.lower, a)?;
        let phase = |&end: &usize| {
            let (sine, cosine) = (-0.5 * values[end - 1].imag().atan2(values[end - 1].real())).sin_cos();
            T::from_parts(cosine, sine)
        };
        self.phases = lower.starts[1..].iter().map(phase).collect();
        let mut parts = memory::with_capacity(self.real.lower.columns.len())?;
        for row in 0..lower.rows() {
            let entries = lower.columns_of(row).iter().zip(&values[lower.starts[row]..]);
            let turned = entries.map(|(&column, &value)| value * self.phases[row] * self.phases[column]);
            parts.extend(turned.clone().flat_map(|value| [value.real(), -value.imag()]));
            // That one lies above the diagonal.
            parts.pop();
            parts.extend(turned.flat_map(|value| [-value.imag(), -value.real()]));
        }
        Ok(match self.real.factor_values(&parts)? {
            Pivots::Unproved(places) => {
                Pivots::Unproved(places.chunk_by(|a, b| a / 2 == b / 2).map(|pair| pair[0] / 2).collect())
            }
            other => other,
        })
    }

    fn solve(&mut self, op: Op, x: &mut [T]) {
        let conjugated = |value: T| if op == Op::Adjoint { value.conjugate() } else { value };
        for ((pair, &value), &phase) in self.parts.chunks_mut(2).zip(&*x).zip(&self.phases) {
            let value = conjugated(value) * phase;
            pair.copy_from_slice(&[value.real(), -value.imag()]);
        }
        self.real.solve(Op::Plain, &mut self.parts);
        for ((pair, value), &phase) in self.parts.chunks(2).zip(x).zip(&self.phases) {
            *value = conjugated(T::from_parts(pair[0], pair[1]) * phase);
        }
    }
}
