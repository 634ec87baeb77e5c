//! The plans that have not been tried, and whether one of them is now the better bet.

use super::cost::{Costs, Effort, Factoring, PROBE_SHARE, flops_worth};
use super::inputs::Inputs;
use super::options::PreconditionerKind as Pc;
use super::plan::{LEAST_TRIAL, ODDS, Plan, Scheme, Standing};
use crate::base::error::{ErrorKind, Result};
use crate::base::report::StageName;
use crate::base::scalar::Scalar;
use crate::methods::direct::Direct;
use crate::methods::krylov::control::Outlook;
use crate::methods::stopwatch::Stopwatch;
use std::cell::RefCell;

/// A plan may spend this share of its rival's price before its rate is judged.
const TRIAL_SHARE: f64 = 0.05;
/// After this share of the expected iterations, or of so many, what is seen counts as much as what was expected.
const PRIOR_WEIGHT: f64 = 0.5;
const MOST_PRIOR_ITERATIONS: f64 = 40.0;
/// A doubtful plan takes over only if it promises to be so many times cheaper.
const DOUBT: f64 = 3.0;
/// Where so many analyses are at stake one is made, unless the forecast is so many times above the stake.
const ANALYSES: f64 = 20.0;
const WORST_FORECAST: f64 = 10.0;
/// A plan that has stalled is taken to need so many iterations, since a plateau may end.
const STALLED_ITERATIONS: f64 = 3000.0;
/// An analysis gives up at so many times the cost that was asked about.
const MARGIN: f64 = 4.0;

/// What an analysis has shown of the direct solver's price.
#[derive(Default)]
struct Quote {
    /// What is left to pay, or less.
    price: f64,
    factoring: Option<Factoring>,
    analysed: Option<Direct>,
    is_new: bool,
}

#[derive(Default)]
pub(super) struct Rivals {
    /// The cheapest first.
    plans: Vec<Plan>,
    costs: Costs,
    forecast: Factoring,
    quote: RefCell<Quote>,
    /// On attempts that have failed.
    wasted: f64,
}

/// The cost above which another plan gives way to this one.
fn promise(plan: &Plan) -> f64 {
    plan.price() * if plan.standing == Standing::Doubtful { DOUBT } else { 1.0 }
}

/// The most iterations that a plan is taken to need.
fn when_stalled(expected: Effort) -> f64 {
    STALLED_ITERATIONS.max(10.0 * expected.iterations)
}

impl Rivals {
    pub fn new(plans: Vec<Plan>, costs: Costs, forecast: Factoring) -> Self {
        Rivals { plans, costs, forecast, quote: RefCell::default(), wasted: 0.0 }
    }

    pub fn into_plans(self) -> Vec<Plan> {
        self.plans
    }

    pub fn is_empty(&self) -> bool {
        self.plans.is_empty()
    }

    pub fn retain(&mut self, is_kept: impl Fn(&Plan) -> bool) {
        self.plans.retain(is_kept);
    }

    fn insert(&mut self, plan: Plan) {
        let place =
            self.plans.partition_point(|other| other.price() <= plan.price() && other.standing != Standing::LastResort);
        self.plans.insert(place, plan);
    }

    fn take(&mut self, is_wanted: impl Fn(&Plan) -> bool) -> Option<Plan> {
        self.plans.iter().position(is_wanted).map(|at| self.plans.remove(at))
    }

    fn direct(&self) -> Option<&Plan> {
        self.plans.iter().find(|plan| plan.scheme.is_direct())
    }

    pub fn take_direct(&mut self) -> Option<Plan> {
        self.take(|plan| plan.scheme.is_direct())
    }

    /// Ranks the direct plan by what an analysis has shown since it was last asked.
    fn take_quote(&mut self) {
        let Quote { price, factoring, ref mut is_new, .. } = *self.quote.get_mut();
        if std::mem::take(is_new)
            && let Some(direct) = self.take_direct()
        {
            let standing = if factoring.is_some() { Standing::Measured } else { direct.standing };
            self.insert(Plan { effort: Effort { setup: price, ..Effort::default() }, standing, ..direct });
        }
    }

    /// The cheapest, but no doubtful one whose failure would waste too much beside the price of factors.
    ///
    /// Factors that have only been forecast are limited to what the next plan should cost.
    pub fn take_next(&mut self) -> Option<Plan> {
        self.take_quote();
        let factors = self.direct().map_or(f64::INFINITY, Plan::price);
        let wasted = self.wasted;
        let is_affordable =
            |plan: &Plan| plan.standing != Standing::Doubtful || ODDS * (wasted + plan.trial()) <= factors;
        let mut plan = self.take(is_affordable)?;
        if plan.scheme.is_direct() && plan.standing != Standing::Measured {
            const FEW_FLOPS: f64 = 1e8;
            plan.most_flops = self
                .plans
                .first()
                .map_or(f64::INFINITY, |next| FEW_FLOPS + flops_worth(next.price().max(ODDS * wasted)));
        }
        Some(plan)
    }

    pub fn book_failure(&mut self, plan: &Plan, iterations: usize) {
        // Jacobi is weaker still than incomplete factors.
        let is_weaker = |later: &Plan| later.scheme.pc == Pc::Jacobi && later.standing != Standing::LastResort;
        if plan.scheme.pc == Pc::Ilu0
            && let Some(jacobi) = self.take(is_weaker)
        {
            self.plans.push(Plan { standing: Standing::LastResort, ..jacobi });
        }
        self.wasted += plan.effort.setup + iterations as f64 * plan.effort.iteration;
    }

    /// Takes back a direct plan that passed its limit, for when cheaper ones have failed.
    pub fn defer(&mut self, direct: Plan) {
        let setup = self.forecast.analysis + 2.0 * direct.most_flops / flops_worth(1.0);
        let effort = Effort { setup: setup.max(direct.effort.setup), ..direct.effort };
        self.insert(Plan { effort, standing: Standing::Measured, most_flops: f64::INFINITY, ..direct });
    }

    /// Takes back a plan that was outpaced on its way to so many iterations, in case its rivals do worse.
    pub fn postpone(&mut self, plan: Plan, iterations: f64) {
        let effort = Effort { iterations: iterations.min(when_stalled(plan.effort)), ..plan.effort };
        let rival = self.plans.first().map_or(0.0, Plan::price).max(self.quote.get_mut().price.min(effort.total()));
        self.insert(Plan {
            effort: Effort { setup: effort.setup.max(rival - effort.total() + effort.setup), ..effort },
            standing: Standing::Measured,
            ..plan
        });
    }

    /// Moves behind the factors those that did badly on an earlier matrix.
    pub fn shun(&mut self, earlier: &[Scheme]) {
        for scheme in earlier {
            if let Some(plan) = self.take(|plan| (plan.scheme.method, plan.scheme.pc) == (scheme.method, scheme.pc)) {
                let setup = plan.effort.setup + MARGIN * self.forecast.effort().total();
                self.insert(Plan { effort: Effort { setup, ..plan.effort }, ..plan });
            }
        }
    }

    /// The analysis that a quote has made, if the values are still the same.
    pub fn take_analysis(&mut self) -> Option<Direct> {
        self.quote.get_mut().analysed.take()
    }

    pub fn forget_analysis(&mut self) {
        self.quote.get_mut().analysed = None;
    }

    /// The direct solver's steps as well as they are known, if it is among the rivals.
    pub fn factoring(&self) -> Option<Factoring> {
        self.direct().map(|_| self.quote.borrow().factoring.unwrap_or(self.forecast))
    }

    /// Whether factors cost less than this. The matrix is analysed where that is worth knowing. Collective.
    pub fn factors_cost_under<T: Scalar>(&self, stake: f64, inputs: &Inputs<T>, watch: &Stopwatch) -> Result<bool> {
        let Some(direct) = self.direct() else { return Ok(false) };
        let forecast = direct.effort.total();
        if stake <= forecast.min((ANALYSES * self.forecast.analysis).max(forecast / WORST_FORECAST)) {
            return Ok(false);
        }
        let quote = &mut *self.quote.borrow_mut();
        if quote.factoring.is_none() && quote.price < stake {
            watch.enter(StageName::Choose);
            let most = MARGIN * stake.min(WORST_FORECAST * forecast);
            let a = inputs.matrix().expect("the direct method is chosen for a matrix");
            match Direct::analysed(a, &inputs.direct_settings(flops_worth(most))) {
                Ok(analysed) => {
                    let [entries, work] = analysed.planned()?;
                    let factoring = self.costs.direct(entries, work, false);
                    let price = factoring.factorisation + factoring.solve;
                    // An analysis of the whole does not serve a plan that decouples rows.
                    *quote = Quote {
                        price,
                        factoring: Some(factoring),
                        analysed: (!direct.scheme.decouples).then_some(analysed),
                        is_new: true,
                    };
                }
                Err(error) if error.kind() == ErrorKind::OutOfMemory => {
                    *quote = Quote { price: most.max(MARGIN * stake), is_new: true, ..Quote::default() }
                }
                Err(error) => return Err(error),
            }
        }
        Ok(quote.price < stake)
    }

    /// Whether to give up on a plan that is under way. Collective.
    pub fn outpace<T: Scalar>(
        &self,
        plan: &Plan,
        outlook: Outlook,
        inputs: &Inputs<T>,
        watch: &Stopwatch,
    ) -> Result<bool> {
        let Some(cheapest) = self.plans.first().map(Plan::price) else { return Ok(false) };
        let Effort { iteration, iterations, .. } = plan.effort;
        let done = outlook.done as f64;
        if done < LEAST_TRIAL || done * iteration < (TRIAL_SHARE * cheapest).min(iteration * (20.0 + iterations)) {
            return Ok(false);
        }
        // Residuals often rise or linger at first, so the rate that is seen only gradually outweighs the expected one.
        let most = if done < plan.plateau {
            when_stalled(plan.effort).min(done.max(plan.plateau - done))
        } else {
            f64::INFINITY
        };
        let seen = outlook.remaining.min(most);
        let expected = (iterations - done).max(done);
        let weight = done / (done + PRIOR_WEIGHT * iterations.min(MOST_PRIOR_ITERATIONS));
        let remaining = seen.min(seen.powf(weight) * expected.powf(1.0 - weight));
        let cost = iteration * (remaining + PROBE_SHARE * (done + remaining));

        let iterative =
            self.plans.iter().filter(|rival| !rival.scheme.is_direct()).map(promise).fold(f64::INFINITY, f64::min);
        Ok(cost > iterative || self.factors_cost_under(cost, inputs, watch)?)
    }
}
