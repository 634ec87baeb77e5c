//! A matrix's plans: the one in use, those not yet tried, and why the others were given up.

use super::choose::{self, advice};
use super::engine::Engine;
use super::inputs::Inputs;
use super::inspect::Inspection;
use super::plan::Plan;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::report::{Reason, StageName};
use crate::base::scalar::Scalar;
use crate::methods::stopwatch::Stopwatch;

#[derive(Default)]
pub(super) struct Fallbacks<T: Scalar> {
    pub engine: Option<Engine<T>>,
    /// The next one last.
    untried: Vec<Plan>,
    /// The one that was tried last, built or not.
    pub last_tried: Option<Plan>,
    inspection: Option<Inspection>,
    /// Whether the plans were made for earlier values.
    pub is_stale: bool,
    pub failures: Vec<String>,
}

/// Whether another plan may do better.
pub(super) fn is_of_the_plan(error: &Error) -> bool {
    let kind = error.kind();
    matches!(kind, ErrorKind::NotSolved(_) | ErrorKind::OutOfMemory | ErrorKind::Unsupported)
        && kind != ErrorKind::NotSolved(Reason::Stopped)
}

impl<T: Scalar> Fallbacks<T> {
    /// Chooses anew, and builds the first plan that can be built.
    pub fn start_afresh(&mut self, inputs: &mut Inputs<T>, watch: &Stopwatch) -> Result<()> {
        let _span = tracing::info_span!("setup").entered();
        watch.enter(StageName::Choose);
        *self = Self::default();
        let plans = choose::plans(inputs)?;
        self.untried = plans.list;
        self.untried.reverse();
        self.inspection = plans.inspection;
        self.build_next(inputs, watch).map_err(|error| self.with_advice(inputs, error))
    }

    fn build_next(&mut self, inputs: &mut Inputs<T>, watch: &Stopwatch) -> Result<()> {
        let mut last_error = None;
        while let Some(plan) = self.untried.pop() {
            self.last_tried = Some(plan);
            match Engine::new(inputs, &plan, watch) {
                Ok(engine) => {
                    self.untried.retain(|later| later.scheme != plan.scheme);
                    self.engine = Some(engine);
                    return Ok(());
                }
                Err(error) if !is_of_the_plan(&error) => return Err(error),
                Err(_) if plan.most_flops.is_finite() => {}
                Err(error) => {
                    if error.kind() == ErrorKind::Unsupported {
                        self.untried.retain(|later| later.scheme.pc != plan.scheme.pc);
                    }
                    self.failures.push(format!("{}: {error}", plan.scheme));
                    last_error = Some(error);
                }
            }
        }
        Err(last_error.unwrap_or_else(|| Error::unsupported("no solver applies")))
    }

    fn replans(&self) -> bool {
        self.is_stale && self.inspection.is_some()
    }

    pub fn has_next(&self) -> bool {
        !self.untried.is_empty() || self.replans()
    }

    /// Moves on from the plan whose failure was noted last, and whose engine has been taken.
    pub fn advance(&mut self, inputs: &mut Inputs<T>, watch: &Stopwatch) -> Result<()> {
        if !self.replans() {
            return self.build_next(inputs, watch);
        }
        let failure = self.failures.pop();
        let started = self.start_afresh(inputs, watch);
        self.failures.splice(..0, failure.map(|failure| format!("{failure}, with the set-up of an earlier matrix")));
        started
    }

    /// Goes back to an engine that no later one did better than, so that later solves do not try those again.
    pub fn reinstate(&mut self, engine: Engine<T>, its_failure: &str) {
        self.untried.clear();
        self.failures.retain(|failure| !failure.starts_with(its_failure));
        self.engine = Some(engine);
    }

    /// After an automatic choice, says all that was tried and what else to try.
    pub fn with_advice(&self, inputs: &Inputs<T>, error: Error) -> Error {
        let Some(found) = self.inspection.as_ref().filter(|_| self.failures.len() > 1 && is_of_the_plan(&error)) else {
            return error;
        };
        let tried: String = self.failures.iter().map(|failure| format!("\n  {failure}")).collect();
        Error::new(error.kind(), format!("no solver succeeded. Tried:{tried}\n{}.", advice(found, &inputs.options)))
    }
}
