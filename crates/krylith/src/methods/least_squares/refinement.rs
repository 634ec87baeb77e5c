//! Refines one right-hand side's solution, and estimates its error.

use super::cg::{Cg, Correction, Goal, Remainder};
use super::null_space::{Leftover, NullSpace};
use super::probe::RANK_TOLERANCE;
use super::problem::{Problem, Residuals, randomise, weigh};
use crate::base::error::Result;
use crate::base::report::Reason;
use crate::base::scalar::{Scalar, larger, power_of_two_near};
use crate::data::operator::Operator;
use crate::data::vector::Vector;

const MOST_ROUNDS: usize = 12;
/// The probe sees the least eigenvalue from above.
const MARGIN: f64 = 4.0;
/// What a round asks of CG is between these.
const REDUCTIONS: [f64; 2] = [1e-14, 1e-2];

/// A preconditioned iteration, and what its probes have shown.
pub(crate) struct Refinement<'a, T: Scalar> {
    pub cg: Cg<'a, T>,
    pub least_eigenvalue: f64,
    /// Two random ones, if the matrix is rank-deficient.
    pub null_vectors: Option<&'a [Vector<T>; 2]>,
    pub most_null_vectors: usize,
    pub rtol: f64,
    /// The error that the iteration aims at, which is at most `rtol`.
    pub aim: f64,
    pub max_iters: usize,
}

/// A solution and its verdict.
pub(crate) struct Answer<T> {
    pub x: Vector<T>,
    pub residuals: Residuals,
    /// The estimated errors that the iteration has left, and that rounding causes.
    pub iteration_error: f64,
    pub rounding_error: f64,
    pub history: Vec<f64>,
    pub is_cut_short: bool,
}

impl<T> Answer<T> {
    pub fn error(&self) -> f64 {
        self.iteration_error + self.rounding_error
    }

    /// Whether no other iteration could do better.
    pub fn is_final(&self, rtol: f64) -> bool {
        self.iteration_error
            <= larger(self.rounding_error, if self.residuals.normal <= rtol { 100.0 * rtol } else { 0.0 })
    }

    pub fn reason(&self, rtol: f64) -> Reason {
        let is_small = self.residuals.normal <= rtol;
        match self.is_final(rtol) {
            true if is_small && self.error() < f64::max(0.01, 100.0 * rtol) => Reason::Converged,
            _ if self.is_cut_short => Reason::IterationLimit,
            true if is_small || self.error() < 0.1 => Reason::PrecisionLimit,
            _ if self.residuals.normal.is_finite() => Reason::Stagnation,
            _ => Reason::NonFinite,
        }
    }
}

/// The augmented system of one right-hand side, over a power of two, and its present solution.
struct State<'a, T: Scalar> {
    problem: &'a Problem<T>,
    /// p or q.
    load: Vector<T>,
    y: Vector<T>,
    s: Vector<T>,
    g: Vector<T>,
    /// s for a wide matrix, and else y times the weights. It is x over a power of two.
    solution: Vector<T>,
    /// A solution that is zero has no relative error, so it counts as at least this.
    least_size: f64,
}

impl<T: Scalar> State<'_, T> {
    fn update_gradient(&mut self) -> Result<()> {
        let load = Some(&self.load);
        let (p, q) = if self.problem.is_wide { (None, load) } else { (load, None) };
        self.problem.gradient(p, q, &self.y, &mut self.s, &mut self.g)
    }

    fn solution_size(&self) -> Result<f64> {
        Ok(larger(self.solution.norm_inf()?, self.least_size * self.problem.least_weight))
    }

    fn y_size(&self) -> Result<f64> {
        Ok(larger(self.y.norm_inf()?, self.least_size))
    }

    /// The relative error that a residual of this size stands for, at most.
    fn bound(&self, remainder: Remainder, least_eigenvalue: f64) -> Result<f64> {
        Ok(match self.problem.is_wide {
            true => MARGIN * remainder.energy / least_eigenvalue.sqrt() / self.solution_size()?,
            false => MARGIN * remainder.peak / least_eigenvalue / self.solution_size()?.min(self.y_size()?),
        })
    }

    /// The relative size of a change of the solution. For a tall matrix it is the worse of that in x and that in y.
    fn share(&self, mut change: Vector<T>) -> Result<f64> {
        let share = change.norm_inf()? / self.solution_size()?;
        if self.problem.is_wide {
            return Ok(share);
        }
        change.pointwise_quotient(&change.duplicate()?, &self.problem.weights)?;
        Ok(larger(share, change.norm_inf()? / self.y_size()?))
    }

    /// What a correction of y does to the solution, up to its sign.
    fn effect(&self, d: &Vector<T>) -> Result<Vector<T>> {
        let mut effect = self.solution.zeros_like()?;
        match self.problem.is_wide {
            true => self.problem.c.apply(d, &mut effect)?,
            false => effect.pointwise_product(d, &self.problem.weights)?,
        }
        Ok(effect)
    }

    fn correct(&mut self, d: &Vector<T>) -> Result<()> {
        self.y.axpy(T::ONE, d)?;
        match self.problem.is_wide {
            // This has digits that the rounded y has lost.
            true => self.solution.waxpy(-T::ONE, &self.effect(d)?, &self.s),
            false => self.solution.pointwise_product(&self.y, &self.problem.weights),
        }
    }
}

impl<'a, T: Scalar> Refinement<'a, T> {
    fn goal(&self, reduction: f64, max_iters: usize) -> Goal {
        let least_quotient = if self.null_vectors.is_some() { self.least_eigenvalue / 100.0 } else { 0.0 };
        Goal { reduction: reduction.clamp(REDUCTIONS[0], REDUCTIONS[1]), max_iters, least_quotient }
    }

    /// For a b that is not zero. Collective.
    pub fn solve(&self, b: &Vector<T>) -> Result<Answer<T>> {
        let problem = self.cg.problem;
        let null_space = |found| NullSpace::new(self.cg, found, self.most_null_vectors, self.max_iters.max(200));
        let mut null_space = self.null_vectors.map(null_space).transpose()?;
        let size = power_of_two_near(b.norm_inf()?);
        let mut load = Vector::zeros(b.context(), b.layout())?;
        load.axpy(T::from_real(size.recip()), b)?;
        // What is left in the null space: of b for a wide matrix, and else of the solution.
        let mut leftover = Leftover::default();
        let mut removed = None;
        if problem.is_wide {
            weigh(&mut load, &problem.mask)?;
            if let Some(null_space) = &mut null_space {
                let whole = removed.insert(load.duplicate()?);
                leftover = null_space.remove_from(&mut load, 0.0, 0.01 * self.rtol)?;
                whole.axpy(-T::ONE, &load)?;
                leftover.norm += RANK_TOLERANCE * b.norm2()? / size;
            }
            weigh(&mut load, &problem.weights)?;
        }
        let mut state = State {
            problem,
            load,
            y: problem.zero_y()?,
            s: problem.zero_s()?,
            g: problem.zero_y()?,
            solution: problem.adjoint.zero_vector()?,
            least_size: problem.epsilon.sqrt(),
        };
        state.update_gradient()?;

        let mut answer = Answer {
            x: state.solution.zeros_like()?,
            residuals: Residuals::default(),
            iteration_error: f64::INFINITY,
            rounding_error: 0.0,
            history: vec![1.0],
            is_cut_short: false,
        };
        let mut least_eigenvalue = self.least_eigenvalue;
        let mut reduction = 0.1 * self.aim * least_eigenvalue;
        let mut least = [f64::INFINITY; 2];
        let mut idle_rounds = 0;
        for _ in 0..MOST_ROUNDS {
            let goal = self.goal(reduction, self.max_iters - (answer.history.len() - 1));
            let Correction { d, history, is_cut_short, remainder, least_quotient } =
                self.cg.solve(&state.g, goal, None)?;
            least_eigenvalue = least_eigenvalue.min(least_quotient);
            let start = answer.history[answer.history.len() - 1];
            answer.history.extend(history.iter().map(|residual| start * residual));
            answer.is_cut_short = is_cut_short;

            let mut change = state.solution.duplicate()?;
            state.correct(&d)?;
            if let Some(null_space) = null_space.as_mut().filter(|_| !problem.is_wide) {
                leftover = null_space.remove_from(&mut state.solution, self.aim, self.rtol)?;
                state.y.pointwise_quotient(&state.solution, &problem.weights)?;
            }
            change.axpy(-T::ONE, &state.solution)?;
            state.update_gradient()?;

            // The recomputed residual bounds the error well only above its rounding floor. There the change tells.
            let by_residual = state.bound(self.cg.measure(&state.g)?, least_eigenvalue)?;
            let by_change = state.share(change)? + state.bound(remainder, least_eigenvalue)?;
            answer.iteration_error = by_residual.min(by_change);
            answer.x.axpby(T::from_real(problem.scale), &state.solution, T::ZERO)?;
            answer.x.scale(T::from_real(size))?;
            answer.residuals = problem.residuals(b, &answer.x)?;

            let now = [answer.iteration_error, answer.residuals.normal];
            let is_done = now[0] <= 100.0 * self.aim && now[1] <= self.rtol;
            let has_gained = now[0] < 0.5 * least[0] || now[1] < 0.5 * least[1];
            // A round that undoes the last one's large error shows no gain, so it takes two such to stop.
            idle_rounds = if has_gained { 0 } else { idle_rounds + 1 };
            if is_done || is_cut_short || idle_rounds == 2 {
                break;
            }
            least = [least[0].min(now[0]), least[1].min(now[1])];
            reduction = 0.1 * self.aim / by_residual.max(now[1]);
        }

        // One sample may by chance miss the most sensitive direction.
        for seed in [3, 5] {
            let of_load = removed.as_ref().map(|removed| self.projection_error(removed, leftover, seed + 10));
            let error = self.rounding_error(&state, of_load.transpose()?, least_eigenvalue, seed)?;
            answer.rounding_error = larger(answer.rounding_error, error);
        }
        match null_space {
            Some(_) if problem.is_wide && !leftover.is_at_floor => {
                answer.iteration_error += std::mem::take(&mut answer.rounding_error);
            }
            Some(_) if !problem.is_wide => {
                let error = if leftover.is_at_floor { &mut answer.rounding_error } else { &mut answer.iteration_error };
                *error += leftover.norm / state.solution_size()?;
            }
            _ => {}
        }
        Ok(answer)
    }

    /// A sample of the error of q, after the part `removed` has been taken from b. It is what was left of that part,
    /// and what was taken with it because rounding tilts the null space.
    fn projection_error(&self, removed: &Vector<T>, leftover: Leftover, seed: u64) -> Result<Vector<T>> {
        let problem = self.cg.problem;
        let mut y = problem.zero_y()?;
        y.pointwise_quotient(removed, &problem.weights)?;
        let mut image = problem.zero_s()?;
        let mut noise = problem.zero_s()?;
        problem.c.residual(None, &y, &mut image)?;
        problem.c.magnitude_product(&y, &mut noise)?;
        randomise(&mut noise, seed)?;
        image.axpy(T::from_real(problem.epsilon), &noise)?;
        problem.c_adjoint.apply(&image, &mut y)?;
        let goal = self.goal(0.01 * self.least_eigenvalue, self.max_iters.max(200));
        let mut error = self.cg.solve(&y, goal, None)?.d;
        weigh(&mut error, &problem.weights)?;

        y.copy_from(&problem.mask)?;
        randomise(&mut y, seed + 1)?;
        error.axpy(T::from_real(leftover.norm * (3.0 / problem.c.width() as f64).sqrt()), &y)?;
        weigh(&mut error, &problem.weights).map(|()| error)
    }

    /// What the rounding of A and b does to the solution, from a random perturbation of that size. `of_load` is a
    /// further error of q.
    fn rounding_error(
        &self,
        state: &State<T>,
        of_load: Option<Vector<T>>,
        least_eigenvalue: f64,
        seed: u64,
    ) -> Result<f64> {
        let problem = self.cg.problem;
        let epsilon = T::from_real(problem.epsilon);
        // |C| |y| and |Cᴴ| |s| together are at least the load, so its own rounding needs no term.
        let mut in_s = problem.zero_s()?;
        problem.c.magnitude_product(&state.y, &mut in_s)?;
        let mut in_g = problem.zero_y()?;
        problem.c_adjoint.magnitude_product(&state.s, &mut in_g)?;
        in_s.scale(epsilon)?;
        in_g.scale(epsilon)?;
        randomise(&mut in_s, seed)?;
        randomise(&mut in_g, seed + 1)?;
        let mut g = problem.zero_y()?;
        problem.c_adjoint.apply(&in_s, &mut g)?;
        of_load.iter().chain([&in_g]).try_for_each(|term| g.axpy(T::ONE, term))?;

        let direct = problem.epsilon + if problem.is_wide { in_s.norm_inf()? / state.solution_size()? } else { 0.0 };
        let bound = state.bound(self.cg.measure(&g)?, least_eigenvalue)?;
        let can_solve = self.null_vectors.is_none() || self.cg.filters;
        if bound <= 100.0 * self.rtol || !can_solve {
            return Ok(direct + bound);
        }
        let correction = self.cg.solve(&g, self.goal(0.01 * least_eigenvalue, self.max_iters.max(200)), None)?;
        let found = MARGIN * state.share(state.effect(&correction.d)?)?;
        Ok(direct + bound.min(found + state.bound(correction.remainder, least_eigenvalue)?))
    }
}
