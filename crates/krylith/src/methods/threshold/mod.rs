//! Threshold ILU: an incomplete factorisation that keeps entries by their size, not their place.

mod elimination;
mod options;

#[cfg(test)]
mod tests;

pub use options::IlutOptions;

use super::ordering::graph::{induced, symmetrised};
use super::ordering::inverse;
use super::ordering::matching::Matching;
use super::ordering::minimum_degree::minimum_degree;
use super::schwarz::{LocalFactors, Overlap, Schwarz};
use crate::backend::array::Array;
use crate::backend::cpu::memory;
use crate::backend::entries::Entries;
use crate::backend::executor::Executor;
use crate::backend::indexed::gather;
use crate::backend::triangle::{Form, Side, Substitution, substitution};
use crate::base::csr::Csr;
use crate::base::error::{Error, Result, ensure};
use crate::base::lock;
use crate::base::report::Reason;
use crate::base::scalar::{Field, Op, Scalar};
use crate::data::matrix::Matrix;
use elimination::Incomplete;
use std::sync::{Arc, Mutex};

/// One rank's factors: L U is near the matrix with its rows and columns rearranged.
pub(crate) struct Threshold<T> {
    options: IlutOptions,
    arrangement: Arrangement,
    /// L below the diagonal and U from it on, without the scaling.
    factors: Entries<T>,
    /// The matrix's row and column at each place of the factors.
    rows: Vec<u32>,
    columns: Vec<u32>,
    /// For the plain, transposed and adjoint solves; the last two are made when first needed.
    sweeps: Mutex<[Option<Sweeps<T>>; 3]>,
    notes: Vec<String>,
}

/// A matching, and the order that was found for it.
#[derive(Default)]
struct Arrangement {
    matched_rows: Vec<u32>,
    order: Vec<u32>,
}

struct Sweeps<T> {
    sources: Array<u32>,
    triangles: [Box<dyn Substitution<T>>; 2],
    places: Array<u32>,
    work: Array<T>,
}

/// Threshold ILU of each rank's rows. Collective.
pub(crate) fn threshold_ilu<T: Scalar>(
    a: &Matrix<T>,
    options: &IlutOptions,
    overlap: Overlap,
) -> Result<Schwarz<T, Threshold<T>>> {
    let IlutOptions { drop_tolerance, fill_limit } = *options;
    ensure!(
        (0.0..1.0).contains(&drop_tolerance),
        "ilut: drop_tolerance must be from 0 to below 1, not {drop_tolerance}"
    );
    ensure!(
        fill_limit >= 1.0 && fill_limit.is_finite(),
        "ilut: fill_limit must be finite and at least 1, not {fill_limit}"
    );
    Schwarz::new(a, overlap, |local| Threshold::new(a.context().executor(), local, options, Arrangement::default()))
}

impl<T: Scalar> Threshold<T> {
    /// Keeps the order of an earlier arrangement if the matching is still the same.
    fn new(executor: &Arc<Executor>, a: &Csr<T>, options: &IlutOptions, mut arrangement: Arrangement) -> Result<Self> {
        let Matching { rows: matched_rows, scaling } = Matching::new(a);
        if matched_rows != arrangement.matched_rows {
            let order = minimum_degree(&symmetrised(&induced(a, &matched_rows, Some))?)?;
            arrangement = Arrangement { matched_rows, order };
        }
        let Arrangement { matched_rows, order } = &arrangement;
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
        let factors = Entries::new(executor, Csr::new(a.rows(), starts, places, values));
        let notes =
            [(exchanged, "small pivot(s) exchanged for another column's"), (replaced, "zero pivot(s) replaced")];
        let notes =
            notes.iter().filter(|note| note.0 > 0).map(|(count, what)| format!("threshold ILU: {count} {what}"));
        let (options, notes, sweeps) = (options.clone(), notes.collect(), Mutex::default());
        let this = Threshold { options, arrangement, factors, rows, columns, sweeps, notes };
        this.prepare(Op::Plain)?;
        Ok(this)
    }

    fn sweeps_for(&self, op: Op) -> Result<Sweeps<T>> {
        let (executor, plain) = (self.factors.executor(), op == Op::Plain);
        let mut flipped = None;
        if !plain {
            let factors = self.factors.host()?;
            let bytes = factors.entries() * (size_of::<u32>() + size_of::<T>());
            let mut transpose = memory::with_room(bytes, || factors.transposed())?;
            if op == Op::Adjoint {
                transpose.values_mut().iter_mut().for_each(|value| *value = value.conjugate());
            }
            flipped = Some(Entries::new(executor, transpose));
        }
        let triangle = |side, unit| substitution(flipped.as_ref().unwrap_or(&self.factors), &Form::local(side, unit));
        let (sources, targets) = if plain { (&self.rows, &self.columns) } else { (&self.columns, &self.rows) };
        Ok(Sweeps {
            sources: Array::from_vec(executor, sources.clone()),
            triangles: [triangle(Side::Lower, plain)?, triangle(Side::Upper, !plain)?],
            places: Array::from_vec(executor, inverse(targets)),
            work: Array::zeroed(executor, sources.len())?,
        })
    }

    /// Runs `scope` on the sweeps for `op`, which are made the first time.
    fn with_sweeps(&self, op: Op, scope: impl FnOnce(&mut Sweeps<T>) -> Result<()>) -> Result<()> {
        let slot = usize::from(op != Op::Plain) + usize::from(T::IS_COMPLEX && op == Op::Adjoint);
        scope(match &mut lock(&self.sweeps)[slot] {
            Some(made) => made,
            empty => empty.insert(self.sweeps_for(op)?),
        })
    }
}

impl<T: Scalar> LocalFactors<T> for Threshold<T> {
    fn prepare(&self, op: Op) -> Result<()> {
        self.with_sweeps(op, |_| Ok(()))
    }

    fn solve(&self, op: Op, x: &Array<T>, y: &mut Array<T>) -> Result<()> {
        self.with_sweeps(op, |Sweeps { sources, triangles, places, work }| {
            gather(x, sources, work)?;
            triangles.iter().try_for_each(|triangle| triangle.solve(T::ONE, None, work))?;
            gather(work, places, y)
        })
    }

    fn refresh(&mut self, local: &Csr<T>) -> Result<()> {
        // Frees the old triangles before the new ones are made.
        self.sweeps = Mutex::default();
        *self = Self::new(self.factors.executor(), local, &self.options, std::mem::take(&mut self.arrangement))?;
        Ok(())
    }

    fn notes(&self) -> Vec<String> {
        self.notes.clone()
    }
}
