//! Threshold ILU of a matrix on one process: an incomplete factorisation that keeps entries by their size, not
//! their place. On ranks it is one of [Schwarz's factors](super::schwarz::Solvers).

mod elimination;
mod options;
mod standalone;

#[cfg(test)]
mod tests;

pub use options::IlutOptions;
pub use standalone::IncompleteFactors;

use super::ordering::dissection::minimum_degree;
use super::ordering::graph::Graph;
use super::ordering::inverse;
use super::ordering::matching::Matching;
use super::ordering::pattern::{induced, symmetrised};
use crate::backend::array::Array;
use crate::backend::cpu::memory;
use crate::backend::entries::Entries;
use crate::backend::indexed::gather;
use crate::backend::triangle::{Form, Side, Substitution, substitution};
use crate::base::csr::Csr;
use crate::base::error::{Error, Result};
use crate::base::forms::Forms;
use crate::base::lock;
use crate::base::report::Reason;
use crate::base::scalar::{Field, Op, Scalar};
use crate::comm::layout::Layout;
use crate::data::matrix::Matrix;
use crate::data::operator::{Operator, square_operator};
use crate::data::vector::Vector;
use elimination::Incomplete;
use std::sync::Mutex;

pub(crate) struct Threshold<T> {
    layout: Layout,
    options: IlutOptions,
    arrangement: Arrangement,
    /// `None` during a refresh, and after one that failed.
    built: Option<(Factors<T>, Forms<Sweeps<T>>)>,
}

/// A matching, and the order that was found for it.
#[derive(Default)]
struct Arrangement {
    matched_rows: Vec<u32>,
    order: Vec<u32>,
}

/// L U is near the matrix with its rows and columns rearranged.
struct Factors<T> {
    /// L below the diagonal and U from it on, without the scaling.
    entries: Entries<T>,
    /// The matrix's row and column at each place of the factors.
    rows: Vec<u32>,
    columns: Vec<u32>,
    exchanged_pivots: usize,
    replaced_pivots: usize,
    /// Whether any order of the rows leaves no zero on the diagonal.
    has_matching: bool,
}

struct Sweeps<T> {
    sources: Array<u32>,
    triangles: [Box<dyn Substitution<T>>; 2],
    places: Array<u32>,
    work: Mutex<Array<T>>,
}

impl<T: Scalar> Factors<T> {
    /// Keeps the order of the arrangement if the matching is still the same.
    fn new(matrix: &Matrix<T>, options: &IlutOptions, arrangement: &mut Arrangement) -> Result<Self> {
        let a = matrix.local()?;
        let team = matrix.context().team();
        let Matching { rows: matched_rows, scaling, is_complete, .. } = Matching::new(team, a);
        if matched_rows != arrangement.matched_rows {
            let order = if options.reorder {
                let matched = induced(team, a, &matched_rows, Some)?;
                let graph = Graph::new(team, &*symmetrised(team, &matched)?)?;
                minimum_degree(team, &graph, &|| Ok(()))?.order
            } else {
                memory::collected(0..a.rows() as u32)?
            };
            *arrangement = Arrangement { matched_rows, order };
        }
        let Arrangement { matched_rows, order } = &*arrangement;
        let rows: Vec<u32> = order.iter().map(|&column| matched_rows[column as usize]).collect();
        let Incomplete { starts, entries, columns, exchanged, replaced } =
            Incomplete::<T::Double>::new(&scaling.arrange(a, &rows, &inverse(order))?, options)?;
        let columns: Vec<u32> = columns.iter().map(|&column| order[column as usize]).collect();

        // With scalings R and C, the matrix's own factors are R⁻¹ L R and R⁻¹ U C⁻¹.
        let mut values = memory::with_capacity(entries.len())?;
        for (i, &row) in rows.iter().enumerate() {
            for &(j, value) in &entries[starts[i]..starts[i + 1]] {
                let factor = match j as usize {
                    j if j < i => scaling.rows[rows[j] as usize],
                    j => scaling.columns[columns[j] as usize].recip(),
                };
                let value: T = value.times(factor / scaling.rows[row as usize]).cast();
                if !value.finite() || (j as usize == i && value == T::ZERO) {
                    let message = "the threshold ILU's factors leave the range of the scalar type";
                    return Err(Error::not_solved(Reason::NonFinite, message).at_row(row as usize));
                }
                values.push(value);
            }
        }
        let places = memory::collected(entries.into_iter().map(|entry| entry.0))?;
        let entries = Entries::new(matrix.context().executor(), Csr::new(a.rows(), starts, places, values));
        Ok(Factors {
            entries,
            rows,
            columns,
            exchanged_pivots: exchanged,
            replaced_pivots: replaced,
            has_matching: is_complete,
        })
    }

    fn sweeps(&self, op: Op) -> Result<Sweeps<T>> {
        let executor = self.entries.executor();
        let is_plain = op == Op::Plain;
        let bytes = self.entries.counts().0 * (size_of::<u32>() + size_of::<T>());
        let flip = || memory::with_room(bytes, || self.entries.transposed(op == Op::Adjoint))?;
        let flipped = (!is_plain).then(flip).transpose()?;
        let triangle = |side, unit| substitution(flipped.as_ref().unwrap_or(&self.entries), &Form::local(side, unit));
        let [sources, targets] = if is_plain { [&self.rows, &self.columns] } else { [&self.columns, &self.rows] };
        Ok(Sweeps {
            sources: Array::from_vec(executor, sources.clone()),
            triangles: [triangle(Side::Lower, is_plain)?, triangle(Side::Upper, !is_plain)?],
            places: Array::from_vec(executor, inverse(targets)),
            work: Mutex::new(Array::zeroed(executor, sources.len())?),
        })
    }
}

impl<T: Scalar> Threshold<T> {
    pub fn new(a: &Matrix<T>, options: &IlutOptions) -> Result<Self> {
        options.check()?;
        let layout = a.layout().clone();
        let mut threshold =
            Threshold { layout, options: options.clone(), arrangement: Arrangement::default(), built: None };
        threshold.refresh(a)?;
        Ok(threshold)
    }
}

impl<T: Scalar> Operator<T> for Threshold<T> {
    square_operator!(|this| &this.layout);

    fn apply_op(&self, op: Op, b: &Vector<T>, x: &mut Vector<T>) -> Result<()> {
        let op = op.for_scalar::<T>();
        let (factors, forms) = self.built.as_ref().expect("no use after a failed refresh");
        let Sweeps { sources, triangles, places, work } = forms.get_or_make(op, || factors.sweeps(op))?;
        let work = &mut *lock(work);
        work.set_columns(b.columns())?;
        gather(b.array(), sources, work)?;
        triangles.iter().try_for_each(|triangle| triangle.solve(T::ONE, None, work))?;
        gather(work, places, x.array_mut())
    }

    fn refresh(&mut self, a: &Matrix<T>) -> Result<()> {
        // Frees the old factors before the new ones are made.
        self.built = None;
        let factors = Factors::new(a, &self.options, &mut self.arrangement)?;
        let forms = Forms::new(factors.sweeps(Op::Plain)?);
        self.built = Some((factors, forms));
        Ok(())
    }

    fn notes(&self) -> Vec<String> {
        let Some((factors, _)) = &self.built else { return Vec::new() };
        let counts = [
            (factors.exchanged_pivots, "small pivot(s) exchanged for another column's"),
            (factors.replaced_pivots, "zero pivot(s) replaced"),
        ];
        counts.iter().filter(|note| note.0 > 0).map(|(count, what)| format!("threshold ILU: {count} {what}")).collect()
    }
}
