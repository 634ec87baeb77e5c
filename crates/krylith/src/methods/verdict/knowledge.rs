//! What a solver has learnt about its matrix.
//!
//! The columns of one call all start from what earlier calls found, so none depends on another. They share the
//! work of a probe, whose result is the same whichever asks first.

use super::conditioning::Conditioning;
use super::probe::{limiting_tolerance, probe};
use crate::base::error::Result;
use crate::base::report::Reason;
use crate::base::scalar::Scalar;
use crate::data::matrix::Matrix;
use crate::data::vector::Vector;
use crate::methods::krylov::control::Control;
use crate::methods::krylov::equations::Equations;
use crate::methods::krylov::legs::Workspace;
use smallvec::SmallVec;
use std::cell::{Cell, OnceCell, RefCell};
use std::sync::Arc;

pub(super) struct Known<T> {
    pub conditioning: Arc<Conditioning<T>>,
    /// What rounding did to the last solution for which that was found.
    pub noise: Option<f64>,
    /// The column that went by it.
    column: usize,
}

/// A probe, and all that it depends on besides the solver.
struct Probed<T> {
    tolerance: f64,
    patience: Option<usize>,
    found: Arc<Conditioning<T>>,
}

/// It holds until the matrix or the preconditioner changes.
#[derive(Default)]
pub(crate) struct Knowledge<T> {
    known: Option<Known<T>>,
    /// What the next call will know.
    learnt: Cell<Option<Known<T>>>,
    /// This call's probes, which all its columns share.
    probes: RefCell<SmallVec<[Probed<T>; 1]>>,
    diagonal: OnceCell<Vector<T>>,
}

impl<T: Scalar> Knowledge<T> {
    pub fn begin_call(&mut self) {
        if let Some(learnt) = self.learnt.take() {
            self.known = Some(learnt);
        }
        self.probes.get_mut().clear();
    }

    /// What earlier calls found, unless they stopped far short of this relative tolerance.
    pub(super) fn known(&self, relative: f64) -> Option<&Known<T>> {
        self.known.as_ref().filter(|known| known.conditioning.tolerance <= 10.0 * relative)
    }

    /// The first column's counts, in whatever order they end.
    pub(super) fn learn(&self, column: usize, conditioning: Arc<Conditioning<T>>, noise: Option<f64>) {
        let earlier = self.learnt.take().filter(|earlier| earlier.column < column);
        self.learnt.set(Some(earlier.unwrap_or(Known { conditioning, noise, column })));
    }

    /// Runs the probe, unless another column has. It may overwrite the workspace's residual. Collective.
    pub(super) fn probe(
        &self,
        equations: &Equations<T>,
        relative: f64,
        work: &mut Workspace<T>,
        control: &Control<T>,
    ) -> Result<Arc<Conditioning<T>>> {
        let tolerance = limiting_tolerance(relative, work.free().layout().global_len());
        let patience = control.aside().patience;
        let serves = |other: &&Probed<T>| {
            other.found.is_dominant || (other.tolerance == tolerance && other.patience == patience)
        };
        if let Some(other) = self.probes.borrow().iter().find(serves) {
            return Ok(other.found.clone());
        }
        let found = Arc::new(probe(equations, tolerance, work, control)?);
        if found.unresolved.is_none_or(|(_, reason)| reason != Reason::Stopped) {
            self.probes.borrow_mut().push(Probed { tolerance, patience, found: found.clone() });
        }
        Ok(found)
    }

    /// Collective at first.
    pub(super) fn diagonal(&self, matrix: &Matrix<T>) -> Result<&Vector<T>> {
        match self.diagonal.get() {
            Some(diagonal) => Ok(diagonal),
            None => matrix.diagonal().map(|diagonal| self.diagonal.get_or_init(|| diagonal)),
        }
    }
}
