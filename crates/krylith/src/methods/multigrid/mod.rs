//! Algebraic multigrid: a `cycle` over a `coarsening` and a `smoother` that do not know each other.
//!
//! The `setup` runs in double precision, on the device if there is one. What it stores are plain products, usually in
//! single `precision`. Any operator can be the smoother or the coarse solver (`nodes`).

mod adaptation;
mod aggregation;
mod candidates;
mod coarsening;
mod coarsest;
mod cycle;
mod hierarchy;
mod hints;
mod level;
mod nodes;
mod placement;
mod precision;
mod relaxation;
mod reordering;
mod revisits;
mod settings;
mod setup;
mod skew;
mod smoother;
mod transfer;

#[cfg(test)]
mod tests;

pub(crate) use settings::{Settings, Symmetry};

use super::dense_blocks;
use super::hints::Hints;
use crate::base::error::{Result, ensure, invalid};
use crate::base::forms::Forms;
use crate::base::lock;
use crate::base::report::Level;
use crate::base::scalar::{Op, Scalar};
use crate::data::matrix::Matrix;
use crate::data::operator::{Operator, square_operator};
use crate::data::vector::Vector;
use coarsening::SmoothedAggregation;
use hierarchy::Conversion;
use nodes::Nodes;
use precision::{AnyHierarchy, HierarchyBuilder};
use reordering::Reordering;
use std::sync::Mutex;

pub(crate) struct Multigrid<T: Scalar> {
    a: Matrix<T>,
    /// Whether the plain cycle is its own adjoint.
    is_self_adjoint: bool,
    reordering: Option<Reordering>,
    /// The adjoint one serves the transpose too. `None` during a refresh, and after one that failed.
    hierarchies: Option<Forms<AnyHierarchy<T>>>,
    builder: Mutex<HierarchyBuilder<T>>,
}

impl<T: Scalar> Multigrid<T> {
    /// Collective.
    pub fn new(a: &Matrix<T>, settings: Settings<T>, hints: &Hints<T>) -> Result<Self> {
        settings.check()?;
        a.check_square()?;
        // A single node is only inverted, which is far quicker than coarsening.
        dense_blocks::check(a, "amg", if a.block_size() == a.shape().0 { 33 } else { 28 })?;
        // The caller's order matters to a given smoother, and a device would wait for the host to find another.
        let may_reorder = settings.smoother.is_none() && a.shape().0 > settings.coarse_rows && !a.context().has_gpu();
        let reordering = if may_reorder && Reordering::is_needed(a)? { Some(Reordering::new(a)?) } else { None };
        Self::in_order(a, settings, hints, reordering)
    }

    fn in_order(
        a: &Matrix<T>,
        settings: Settings<T>,
        hints: &Hints<T>,
        reordering: Option<Reordering>,
    ) -> Result<Self> {
        let mut candidates = hints::candidates(a, hints)?;
        hints::clear_fixed_rows(a, &mut candidates)?;
        if let Some(reordering) = &reordering {
            a.context().communicator().agree(reordering.reorder(&mut candidates))?;
        }
        let finest_hints = reordering.is_none().then_some(hints);
        let is_self_adjoint = settings.symmetry == Symmetry::Hermitian && settings.coarse.is_none();
        let mut builder = HierarchyBuilder {
            coarsening: SmoothedAggregation::new(candidates, settings.strength),
            nodes: Nodes::new(settings.smoother.clone(), settings.coarse.clone(), finest_hints),
            revisited: None,
            settings,
        };
        let hierarchies = Some(Forms::new(builder.build(&reordered(a, &reordering)?, Op::Plain)?));
        Ok(Multigrid { a: a.clone(), is_self_adjoint, reordering, hierarchies, builder: Mutex::new(builder) })
    }

    fn plain(&self) -> Option<&AnyHierarchy<T>> {
        self.hierarchies.as_ref().map(Forms::plain)
    }

    fn cycle(&self, op: Op, b: &Vector<T>, x: &mut Vector<T>, is_normalised: bool) -> Result<()> {
        self.a.layout().check_same(b.layout(), "the vector that multigrid is applied to")?;
        self.a.layout().check_same(x.layout(), "the vector for multigrid's result")?;
        ensure!(x.columns() == b.columns(), "a vector has {} columns, but {} are needed", x.columns(), b.columns());
        let hierarchies = self.hierarchies.as_ref().ok_or_else(|| invalid!("multigrid's last refresh failed"))?;
        let form = if op == Op::Plain || self.is_self_adjoint { Op::Plain } else { Op::Adjoint };
        let build = || lock(&self.builder).build(&reordered(&self.a, &self.reordering)?, form);
        let conversion =
            Conversion { is_normalised, conjugates: op == Op::Transpose, reordering: self.reordering.as_ref() };
        hierarchies.get_or_make(form, build)?.apply(b, x, conversion)
    }
}

fn reordered<T: Scalar>(a: &Matrix<T>, reordering: &Option<Reordering>) -> Result<Matrix<T>> {
    match reordering {
        Some(reordering) => reordering.matrix(a),
        None => Ok(a.clone()),
    }
}

impl<T: Scalar> Operator<T> for Multigrid<T> {
    square_operator!(|this| this.a.layout());

    fn apply_op(&self, op: Op, b: &Vector<T>, x: &mut Vector<T>) -> Result<()> {
        self.cycle(op, b, x, false)
    }

    fn apply_normalised(&self, op: Op, b: &Vector<T>, x: &mut Vector<T>) -> Result<()> {
        self.cycle(op, b, x, true)
    }

    /// Rounding to single precision is not linear enough for GMRES to form its solution at the end.
    fn varies(&self) -> bool {
        self.plain().is_some_and(AnyHierarchy::is_rounded) || lock(&self.builder).nodes.any_varies()
    }

    /// Keeps the aggregates and the transfers.
    fn refresh(&mut self, a: &Matrix<T>) -> Result<()> {
        self.a = a.clone().with_block_size(self.a.block_size())?;
        let earlier = self.hierarchies.take();
        let plain = lock(&self.builder).refresh(&reordered(&self.a, &self.reordering)?, earlier)?;
        self.hierarchies = Some(Forms::new(plain));
        Ok(())
    }

    fn notes(&self) -> Vec<String> {
        lock(&self.builder).nodes.notes()
    }

    fn hierarchy(&self) -> &[Level] {
        self.plain().map_or(&[], AnyHierarchy::sizes)
    }
}
