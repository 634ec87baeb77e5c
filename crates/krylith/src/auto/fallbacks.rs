//! A matrix's plans: the one in use, its rivals, and why the others were given up.

use super::choose::{self, advice};
use super::engine::Engine;
use super::inputs::Inputs;
use super::inspect::Inspection;
use super::plan::{Origin, Plan, Scheme, Standing};
use super::rivals::Rivals;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::report::{Reason, StageName};
use crate::base::scalar::Scalar;
use crate::methods::stopwatch::Stopwatch;

#[derive(Default)]
pub(super) struct Fallbacks<T: Scalar> {
    pub engine: Option<Engine<T>>,
    pub rivals: Rivals,
    /// The one that was tried last, built or not.
    pub last_tried: Option<Plan>,
    inspection: Option<Inspection>,
    /// Whether the plans were made for earlier values.
    pub is_stale: bool,
    pub failures: Vec<String>,
    /// Those that another has done better than, on this matrix or an earlier one.
    pub beaten: Vec<Scheme>,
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
        *self = Fallbacks { beaten: std::mem::take(&mut self.beaten), ..Self::default() };
        let plans = choose::plans(inputs)?;
        self.rivals = plans.rivals;
        self.rivals.shun(&self.beaten);
        self.inspection = plans.inspection;
        inputs.hints.standard = plans.standard;
        let built = self.build_next(inputs, watch);
        inputs.hints.standard = None;
        built.map_err(|error| self.with_advice(inputs, error))
    }

    fn build(&mut self, plan: Plan, inputs: &mut Inputs<T>, watch: &Stopwatch) -> Result<()> {
        self.last_tried = Some(plan);
        let analysed = plan.scheme.is_direct().then(|| self.rivals.take_analysis()).flatten();
        self.engine = Some(Engine::new(inputs, &plan, analysed, watch)?);
        Ok(())
    }

    fn build_next(&mut self, inputs: &mut Inputs<T>, watch: &Stopwatch) -> Result<()> {
        let mut last_error = None;
        while let Some(mut plan) = self.rivals.take_next() {
            if let Origin::Chosen(why) = &mut plan.origin
                && !self.failures.is_empty()
                && (plan.scheme.is_direct() || plan.standing == Standing::Measured)
            {
                why.reason = "it is the cheapest of the solvers that are left";
            }
            match self.build(plan, inputs, watch) {
                Ok(()) => return Ok(()),
                Err(error) if !is_of_the_plan(&error) => return Err(error),
                Err(error) if plan.most_flops.is_finite() && error.kind() == ErrorKind::OutOfMemory => {
                    self.rivals.defer(plan)
                }
                Err(error) => {
                    if error.kind() == ErrorKind::Unsupported {
                        self.rivals.retain(|later| later.scheme.pc != plan.scheme.pc);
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
        !self.rivals.is_empty() || self.replans()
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

    /// Replaces an iterative engine that works by factors, if they can be made.
    pub fn move_to_factors(&mut self, inputs: &mut Inputs<T>, watch: &Stopwatch) -> Result<()> {
        let Some(mut plan) = self.rivals.take_direct() else { return Ok(()) };
        if let Origin::Chosen(why) = &mut plan.origin {
            why.reason = "so many solves repay its factors";
            why.matrix.take_if(|_| self.is_stale);
        }
        if self.is_stale {
            // What was seen of the earlier values may no longer hold.
            plan.scheme.symmetry = inputs.options.symmetry;
            plan.scheme.decouples = inputs.options.decouple_fixed_rows;
        }
        let earlier = self.engine.as_ref().map(|engine| engine.plan);
        match self.build(plan, inputs, watch) {
            Ok(()) => earlier.into_iter().for_each(|earlier| {
                self.note_beaten(earlier.scheme);
                self.rivals.postpone(earlier, earlier.effort.iterations);
            }),
            Err(error) if !is_of_the_plan(&error) => return Err(error),
            Err(error) => self.failures.push(format!("{}: {error}", plan.scheme)),
        }
        Ok(())
    }

    pub fn note_beaten(&mut self, scheme: Scheme) {
        if !self.beaten.contains(&scheme) {
            self.beaten.push(scheme);
        }
    }

    /// Builds the plan in use anew, for the present values.
    pub fn rebuild(&mut self, inputs: &mut Inputs<T>, watch: &Stopwatch) -> Result<()> {
        let plan = self.engine.take().expect("a plan is in use").plan;
        self.build(plan, inputs, watch)
    }

    /// Goes back to an engine that no later one did better than, so that later solves do not try those again.
    pub fn reinstate(&mut self, engine: Engine<T>, its_failure: &str) {
        self.rivals = Rivals::default();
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
