//! What a solver has learnt about its matrix.
//!
//! The columns of one call all start from what earlier calls found, so none depends on another. They share the
//! work of a probe, whose result is the same whichever asks first.

use super::probe::{Conditioning, limiting_tolerance, probe};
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
}

/// It holds until the matrix or the preconditioner changes.
#[derive(Default)]
pub(crate) struct Knowledge<T> {
    known: Option<Known<T>>,
    /// What the next call will know.
    learnt: Cell<Option<Known<T>>>,
    /// This call's probes, one for each depth.
    probes: RefCell<SmallVec<[Arc<Conditioning<T>>; 1]>>,
    diagonal: OnceCell<Vector<T>>,
    /// Whether one solve with the factors has been too little.
    pub(super) needs_refinement: Cell<bool>,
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

    pub(super) fn learn(&self, conditioning: Arc<Conditioning<T>>, noise: Option<f64>) {
        self.learnt.set(Some(Known { conditioning, noise }));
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
        let serves = |found: &&Arc<Conditioning<T>>| found.is_dominant || found.tolerance == tolerance;
        if let Some(found) = self.probes.borrow().iter().find(serves) {
            return Ok(found.clone());
        }
        let found = Arc::new(probe(equations, tolerance, work, control)?);
        if found.unresolved.is_none_or(|(_, reason)| reason != Reason::Stopped) {
            self.probes.borrow_mut().push(found.clone());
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
