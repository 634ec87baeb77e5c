//! Algebraic multigrid by smoothed aggregation.
//!
//! Set-up runs on the host in double precision (`hierarchy`, and from there `coarsening`). What it
//! stores are plain products, usually in single precision, so the `cycle` runs on any device.

mod adaptation;
mod aggregation;
mod candidates;
mod coarsening;
mod coarsest;
mod coupling;
mod cycle;
mod dense;
mod diagonal;
mod galerkin;
mod hierarchy;
mod hints;
mod prolongator;
mod reordering;
mod smoother;

#[cfg(test)]
mod tests;

use super::dense_blocks;
use crate::backend::cpu::memory;
use crate::base::csr::Csr;
use crate::base::error::{Result, ensure};
use crate::base::lock;
use crate::base::report::Level;
use crate::base::scalar::{Field, Op, Scalar, power_of_two_near};
use crate::data::matrix::Matrix;
use crate::data::matrix::bsr::DistributedBsr;
use crate::data::operator::{Operator, square_operator};
use crate::data::vector::Vector;
use cycle::{Cycle, Passage};
use hierarchy::{Finest, Hierarchy};
use reordering::Reordering;
use serde::{Deserialize, Serialize};
use std::borrow::Cow;
use std::sync::Mutex;

const MOST_COARSE_ROWS: usize = 2000;
const MOST_SWEEPS: usize = 8;

/// The settings of algebraic multigrid.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct AmgOptions {
    /// A coupling is strong if it is at least this share, from 0 to 1, of the largest in its row.
    /// Higher values follow anisotropy more closely, with larger coarse levels. `None` chooses by level.
    pub strength: Option<f64>,
    /// The smoother's sweeps before and after each coarse correction, from 1 to 8. `None` leaves the choice to Krylith.
    pub sweeps: Option<usize>,
    /// A level of at most this many rows, from 1 to 2000, is inverted.
    pub coarse_rows: usize,
    /// Whether to store the hierarchy in single precision where that does no harm.
    pub single_precision: bool,
}

impl Default for AmgOptions {
    fn default() -> Self {
        AmgOptions { strength: None, sweeps: None, coarse_rows: 200, single_precision: true }
    }
}

impl AmgOptions {
    fn check(&self) -> Result<()> {
        let (strength, sweeps, rows) = (self.strength.unwrap_or(0.0), self.sweeps.unwrap_or(1), self.coarse_rows);
        ensure!((0.0..=1.0).contains(&strength), "amg.strength must be from 0 to 1, not {strength}");
        ensure!((1..=MOST_SWEEPS).contains(&sweeps), "amg.sweeps must be from 1 to {MOST_SWEEPS}, not {sweeps}");
        ensure!(
            (1..=MOST_COARSE_ROWS).contains(&rows),
            "amg.coarse_rows must be from 1 to {MOST_COARSE_ROWS}, not {rows}"
        );
        Ok(())
    }
}

/// How much a matrix is like its adjoint.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Likeness {
    /// The cycle is then Hermitian and definite too.
    Hermitian,
    /// Complex symmetric, or symmetric apart from fixed rows.
    Nearly,
    General,
}

/// What is known of a system beside its matrix. The sizes have been checked.
pub(crate) struct System<'a, T> {
    pub likeness: Likeness,
    pub null_space: &'a [Vector<T>],
    pub near_null: &'a [Vector<T>],
    /// This rank's nodes, one after another, and their dimension.
    pub coordinates: Option<(&'a [f64], usize)>,
}

enum Stored<T: Scalar> {
    Single(Cycle<T::Single, T::Double>),
    Double(Cycle<T::Double, T::Double>),
}

struct Lazy<T: Scalar> {
    hierarchy: Hierarchy<T::Double>,
    adjoint: Option<Stored<T>>,
}

pub(crate) struct Multigrid<T: Scalar> {
    a: Matrix<T>,
    hermitian: bool,
    reordering: Option<Reordering>,
    /// `None` during a refresh, and after one that failed.
    cycle: Option<Stored<T>>,
    lazy: Mutex<Lazy<T>>,
}

/// The rows in double precision, without a copy if they are in it.
fn widened<T: Scalar>(a: &Matrix<T>) -> Result<Cow<'_, Csr<T::Double>>> {
    let local = a.local()?;
    if let Some(same) = (local as &dyn std::any::Any).downcast_ref() {
        return Ok(Cow::Borrowed(same));
    }
    let values = memory::collected(local.values().iter().map(|&value| Field::cast(value)))?;
    Ok(Cow::Owned(Csr::on(local.pattern().clone(), values)))
}

impl<T: Scalar> Stored<T> {
    /// `earlier` is a cycle for the same `op`, whose transfers are reused.
    fn new(
        (given, reordering): (&Matrix<T>, Option<&Reordering>),
        hierarchy: &mut Hierarchy<T::Double>,
        op: Op,
        earlier: Option<Self>,
    ) -> Result<Self> {
        let a = &reordering.map_or_else(|| Ok(given.clone()), |reordering| reordering.matrix(given))?;
        let ranks = a.context().communicator();
        let scalar = ranks.agree(widened(a))?;
        let blocks = ranks.agree(DistributedBsr::of(a, &scalar))?;
        let (single, double) = match earlier {
            Some(Stored::Single(cycle)) => (cycle.passages, Vec::new()),
            Some(Stored::Double(cycle)) => (Vec::new(), cycle.passages),
            None => (Vec::new(), Vec::new()),
        };
        if hierarchy.options.single_precision
            && let Some(cycle) = Self::cycle(a, &blocks, hierarchy, op, single)?
        {
            return Ok(Stored::Single(cycle));
        }
        Ok(Stored::Double(Self::cycle(a, &blocks, hierarchy, op, double)?.expect("double precision does no harm")))
    }

    fn cycle<S: Scalar>(
        a: &Matrix<T>,
        blocks: &DistributedBsr<T::Double>,
        hierarchy: &mut Hierarchy<T::Double>,
        op: Op,
        passages: Vec<Passage<S>>,
    ) -> Result<Option<Cycle<S, T::Double>>> {
        let context = a.context();
        let stored = |factor| {
            let values = a.local().and_then(|local| crate::data::matrix::bsr::scaled(context, local.values(), factor));
            a.with_local_values(context.communicator().agree(values)?)
        };
        hierarchy.cycle(Finest { blocks, stored: &stored }, op, passages, S::IS_SINGLE)
    }

    fn apply(
        &self,
        x: (&Vector<T>, f64),
        y: &mut Vector<T>,
        conjugated: bool,
        reordering: Option<&Reordering>,
    ) -> Result<()> {
        match self {
            Stored::Single(cycle) => cycle.apply(x, y, conjugated, reordering),
            Stored::Double(cycle) => cycle.apply(x, y, conjugated, reordering),
        }
    }
}

impl<T: Scalar> Multigrid<T> {
    /// Collective.
    pub fn new(a: &Matrix<T>, options: &AmgOptions, system: &System<T>) -> Result<Self> {
        options.check()?;
        a.check_square()?;
        // A single node is only inverted, which is far quicker than coarsening.
        dense_blocks::check(a, "amg", if a.block_size() == a.shape().0 { 33 } else { 28 })?;
        let reordering = Reordering::is_needed(a)?.then(|| Reordering::new(a)).transpose()?;
        Self::in_order(a, options, system, reordering)
    }

    fn in_order(
        a: &Matrix<T>,
        options: &AmgOptions,
        system: &System<T>,
        reordering: Option<Reordering>,
    ) -> Result<Self> {
        let mut candidates = hints::candidates(a, system)?;
        if let Some(reordering) = &reordering {
            a.context().communicator().agree(reordering.reorder(&mut candidates))?;
        }
        let mut hierarchy = Hierarchy {
            context: a.context().clone(),
            options: options.clone(),
            likeness: system.likeness,
            is_balanced: true,
            noise: if T::IS_SINGLE { T::EPSILON } else { 64.0 * T::EPSILON },
            // Half a unit for the given entries, and the Galerkin products' own.
            coarsest_noise: 0.5 * T::EPSILON + 2.0 * f64::EPSILON,
            steps: Vec::new(),
            candidates: Some(candidates),
        };
        let cycle = Some(Stored::new((a, reordering.as_ref()), &mut hierarchy, Op::Plain, None)?);
        let lazy = Mutex::new(Lazy { hierarchy, adjoint: None });
        Ok(Multigrid { a: a.clone(), hermitian: system.likeness == Likeness::Hermitian, reordering, cycle, lazy })
    }

    /// Unless the matrix is Hermitian, the first transposed or adjoint call stores the adjoint cycle.
    fn apply_in_units(&self, op: Op, x: (&Vector<T>, f64), y: &mut Vector<T>) -> Result<()> {
        let (conjugated, reordering) = (op == Op::Transpose, self.reordering.as_ref());
        if op == Op::Plain || self.hermitian {
            return self.cycle.as_ref().expect("no use after a failed refresh").apply(x, y, conjugated, reordering);
        }
        let Lazy { hierarchy, adjoint } = &mut *lock(&self.lazy);
        let cycle = match adjoint {
            Some(cycle) => cycle,
            None => adjoint.insert(Stored::new((&self.a, reordering), hierarchy, Op::Adjoint, None)?),
        };
        cycle.apply(x, y, conjugated, reordering)
    }
}

impl<T: Scalar> Operator<T> for Multigrid<T> {
    square_operator!(|this| this.a.layout());

    fn apply_op(&self, op: Op, x: &Vector<T>, y: &mut Vector<T>) -> Result<()> {
        self.apply_in_units(op, (x, power_of_two_near(x.norm_inf()?).max(2f64.powi(-1000))), y)
    }

    fn apply_normalised(&self, op: Op, x: &Vector<T>, y: &mut Vector<T>) -> Result<()> {
        self.apply_in_units(op, (x, 1.0), y)
    }

    /// Rounding to single precision is not linear enough for GMRES to form its solution at the end.
    fn varies(&self) -> bool {
        !T::IS_SINGLE && matches!(self.cycle, Some(Stored::Single(_)))
    }

    fn refresh(&mut self, a: &Matrix<T>) -> Result<()> {
        let Lazy { hierarchy, adjoint } = &mut *lock(&self.lazy);
        (self.a, *adjoint) = (a.clone().with_block_size(self.a.block_size())?, None);
        self.cycle = Some(Stored::new((&self.a, self.reordering.as_ref()), hierarchy, Op::Plain, self.cycle.take())?);
        Ok(())
    }

    fn hierarchy(&self) -> &[Level] {
        match &self.cycle {
            Some(Stored::Single(cycle)) => &cycle.levels,
            Some(Stored::Double(cycle)) => &cycle.levels,
            None => &[],
        }
    }
}
