//! Chooses the scalar that a hierarchy is stored in, and keeps what outlasts one.

use super::coarsening::SmoothedAggregation;
use super::hierarchy::{Conversion, Hierarchy};
use super::level::Noise;
use super::nodes::Nodes;
use super::settings::Settings;
use super::setup::{Setup, Storage, Task};
use super::transfer::GridTransfer;
use crate::base::error::Result;
use crate::base::forms::Forms;
use crate::base::report::Level;
use crate::base::scalar::{Op, Scalar};
use crate::data::matrix::Matrix;
use crate::data::matrix::bsr::DistributedBsr;
use crate::data::vector::Vector;
use std::sync::Arc;

pub(super) enum AnyHierarchy<T: Scalar> {
    Single(Hierarchy<T::Single>),
    Double(Hierarchy<T::Double>),
    /// In the matrix's own scalar, as given smoothers and coarse solvers are.
    Native(Hierarchy<T>),
}

impl<T: Scalar> AnyHierarchy<T> {
    pub fn apply(&self, b: &Vector<T>, x: &mut Vector<T>, conversion: Conversion) -> Result<()> {
        match self {
            Self::Single(hierarchy) => hierarchy.apply(b, x, conversion),
            Self::Double(hierarchy) => hierarchy.apply(b, x, conversion),
            Self::Native(hierarchy) => hierarchy.apply(b, x, conversion),
        }
    }

    pub fn sizes(&self) -> &[Level] {
        match self {
            Self::Single(hierarchy) => &hierarchy.sizes,
            Self::Double(hierarchy) => &hierarchy.sizes,
            Self::Native(hierarchy) => &hierarchy.sizes,
        }
    }

    pub fn is_rounded(&self) -> bool {
        !T::IS_SINGLE && matches!(self, Self::Single(_))
    }
}

/// Makes the hierarchies of one matrix: the plain one, the adjoint one, and both again for new values.
pub(super) struct HierarchyBuilder<T: Scalar> {
    pub settings: Settings<T>,
    pub coarsening: SmoothedAggregation<T::Double>,
    pub nodes: Nodes<T>,
    pub revisited: Option<Vec<usize>>,
}

/// Those of an earlier plain hierarchy, in its scalar.
#[derive(Default)]
struct KeptTransfers<T: Scalar> {
    single: Vec<Arc<GridTransfer<T::Single>>>,
    double: Vec<Arc<GridTransfer<T::Double>>>,
    native: Vec<Arc<GridTransfer<T>>>,
}

impl<T: Scalar> HierarchyBuilder<T> {
    /// For op(A). Collective.
    pub fn build(&mut self, a: &Matrix<T>, op: Op) -> Result<AnyHierarchy<T>> {
        self.build_with(a, op, KeptTransfers::default())
    }

    /// The plain hierarchy for new values, with the transfers of the `earlier` plain one. Collective.
    pub fn refresh(&mut self, a: &Matrix<T>, earlier: Option<Forms<AnyHierarchy<T>>>) -> Result<AnyHierarchy<T>> {
        let mut kept = KeptTransfers::default();
        match earlier.as_ref().map(Forms::plain) {
            Some(AnyHierarchy::Single(hierarchy)) => kept.single = hierarchy.transfers(),
            Some(AnyHierarchy::Double(hierarchy)) => kept.double = hierarchy.transfers(),
            Some(AnyHierarchy::Native(hierarchy)) => kept.native = hierarchy.transfers(),
            None => (),
        }
        // The cycles let go of their nodes, and of their memory.
        drop(earlier);
        self.nodes.outdate();
        self.build_with(a, Op::Plain, kept)
    }

    fn build_with(&mut self, a: &Matrix<T>, op: Op, kept: KeptTransfers<T>) -> Result<AnyHierarchy<T>> {
        const ACCEPTED: &str = "only single precision can do harm";
        let context = a.context();
        let finest = &context.communicator().agree(DistributedBsr::of(a))?;
        let Settings { symmetry, sweeps, coarse_rows, single_precision, .. } = self.settings;
        let task = Task { context, finest, op, symmetry, sweeps, coarse_rows, noise: Noise::of::<T>() };

        if self.nodes.is_any_given() {
            let setup = Setup {
                task,
                storage: Storage::Unscaled,
                finest_times: &|_| Ok(a.clone()),
                coarsening: &mut self.coarsening,
                revisited: &mut self.revisited,
                nodes: &mut self.nodes,
                kept_transfers: kept.native,
            };
            return Ok(AnyHierarchy::Native(setup.run()?.expect(ACCEPTED)));
        }
        if single_precision && let Some(hierarchy) = self.scaled(a, task, kept.single)? {
            return Ok(AnyHierarchy::Single(hierarchy));
        }
        Ok(AnyHierarchy::Double(self.scaled(a, task, kept.double)?.expect(ACCEPTED)))
    }

    /// With the built-in smoother and coarse solver. `None` if `S` is too short for the matrix.
    fn scaled<S: Scalar>(
        &mut self,
        a: &Matrix<T>,
        task: Task<T::Double>,
        kept_transfers: Vec<Arc<GridTransfer<S>>>,
    ) -> Result<Option<Hierarchy<S>>> {
        let finest_times = |factor| a.converted(factor);
        let setup = Setup {
            task,
            storage: if S::IS_SINGLE { Storage::ScaledIfHarmless } else { Storage::Scaled },
            finest_times: &finest_times,
            coarsening: &mut self.coarsening,
            revisited: &mut self.revisited,
            nodes: &mut Nodes::new(None, None, None),
            kept_transfers,
        };
        setup.run()
    }
}
