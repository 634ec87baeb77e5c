//! When a solver takes a partition of its own, and when it gives that up.

use super::{Reuse, Sequence};
use crate::auto::columns::Columns;
use crate::auto::fallbacks::Fallbacks;
use crate::auto::inputs::Inputs;
use crate::auto::repartition::{self, Given};
use crate::base::error::Result;
use crate::base::report::StageName;
use crate::base::scalar::Scalar;
use crate::data::matrix::Matrix;
use crate::methods::projection::Projection;

impl<T: Scalar> Sequence<T> {
    /// The inputs in the caller's partition.
    pub(super) fn given_inputs(&self) -> &Inputs<T> {
        self.given.as_ref().map_or(&self.inputs, |given| &given.inputs)
    }

    /// Moves from the caller's partition to a better one, if there is any.
    pub(super) fn repartition(&mut self) -> Result<()> {
        if self.inputs.layout.ranks() == 1 {
            return Ok(());
        }
        self.watch.enter(StageName::Choose);
        let given = Given::repartition(&mut self.inputs);
        self.watch.pause();
        self.given = given?;
        self.columns = Columns::new(&self.inputs);
        Ok(())
    }

    /// Goes back to the caller's partition, and drops all that was made for the one in use.
    pub(super) fn forget_partition(&mut self) {
        if let Some(given) = self.given.take() {
            given.restore(&mut self.inputs);
        }
        self.plans = Fallbacks::default();
        self.is_null_space_examined = false;
        self.columns = Columns::new(&self.inputs);
        self.projection = Projection::default();
        self.description = None;
    }

    /// A partition lasts as long as the pattern, or as a preconditioner that is kept.
    pub(super) fn needs_new_partition(
        &mut self,
        a: Option<&Matrix<T>>,
        pc: Option<&Matrix<T>>,
        reuse: Reuse,
    ) -> Result<bool> {
        if self.inputs.layout.ranks() == 1 {
            return Ok(false);
        }
        let earlier = self.given_inputs().matrix();
        let has_new_pattern = match (a, earlier) {
            (Some(a), Some(earlier)) => !earlier.same_pattern(a)?,
            _ => a.is_some(),
        };
        let cuts_blocks = self.given.as_ref().is_some_and(|given| !a.iter().chain(&pc).all(|new| given.suits(new)));
        self.is_partition_stale |= has_new_pattern || cuts_blocks;
        if reuse == Reuse::Keep || !std::mem::take(&mut self.is_partition_stale) {
            return Ok(false);
        }
        let is_wanted = |a| repartition::is_wanted(&self.inputs, a);
        Ok(self.given.is_some() || a.or(self.inputs.matrix()).map_or(Ok(false), is_wanted)?)
    }
}
