//! Conjugate gradients on G d = g, where G = CᴴC + Λ² is applied by its factors and never formed.

use super::problem::Problem;
use crate::base::error::{Error, Result};
use crate::base::report::Reason;
use crate::base::scalar::{Field, Scalar, power_of_two_near};
use crate::data::fused::Fused;
use crate::data::operator::Operator;
use crate::data::vector::Vector;
use crate::data::vector::reductions::Reductions;
use crate::methods::krylov::control::Interrupt;
use num_complex::Complex64;

/// The normal equations of a problem, with a preconditioner M.
#[derive(Clone, Copy)]
pub(crate) struct Cg<'a, T: Scalar> {
    pub problem: &'a Problem<T>,
    /// Applies M⁻¹.
    pub pc: &'a dyn Operator<T>,
    /// Whether M⁻¹ G M⁻¹ takes the place of M⁻¹. Where G is singular and M nearly so, that keeps the rounding errors in
    /// the null space from being amplified.
    pub filters: bool,
    /// Whether it gives up as soon as its rate shows that the iterations will run out.
    pub is_impatient: bool,
    pub interrupt: Option<&'a Interrupt>,
}

/// When the iteration ends.
#[derive(Clone, Copy)]
pub(super) struct Goal {
    /// Of the residual, in the norm of M⁻¹.
    pub reduction: f64,
    pub max_iters: usize,
    /// A direction whose Rayleigh quotient is lower lies in the null space, where a step would be all error.
    pub least_quotient: f64,
}

/// The size of a residual g.
#[derive(Clone, Copy, Default)]
pub(super) struct Remainder {
    /// √(gᴴM⁻¹g)
    pub energy: f64,
    /// max |M⁻¹g|
    pub peak: f64,
}

pub(super) struct Correction<T> {
    pub d: Vector<T>,
    /// The residual over the first one, after each iteration.
    pub history: Vec<f64>,
    pub is_cut_short: bool,
    /// What the recurrence has left of g.
    pub remainder: Remainder,
    /// The least of pᴴGp / pᴴMp over the directions p, and at most 1.
    pub least_quotient: f64,
}

/// Is asked now and then whether a correction will do.
pub(super) type Test<'a, T> = &'a mut dyn FnMut(&Vector<T>) -> Result<bool>;

/// A test costs about an iteration. It follows each of so many, and then every so many.
const TEST_PERIOD: usize = 8;

/// Whether the rate of the later half of the iterations would need more than are allowed.
fn is_too_slow(history: &[f64], goal: Goal) -> bool {
    const LEAST_ITERATIONS: usize = 32;
    let done = history.len();
    if done < LEAST_ITERATIONS {
        return false;
    }
    let least = |count: usize| history[..count].iter().copied().fold(1.0, f64::min);
    let gain = least(done) / least(done / 2);
    least(done) * gain.powf(2.0 * (goal.max_iters - done) as f64 / done as f64) > goal.reduction
}

/// Vectors for applying G and the preconditioner.
struct Room<T> {
    image: Vector<T>,
    filtered: Option<Vector<T>>,
}

impl<T: Scalar> Cg<'_, T> {
    fn room(&self) -> Result<Room<T>> {
        let filtered = self.filters.then(|| self.problem.zero_y()).transpose()?;
        Ok(Room { image: self.problem.zero_s()?, filtered })
    }

    /// `out = G p`, and `image = C p`.
    fn multiply(&self, p: &Vector<T>, image: &mut Vector<T>, out: &mut Vector<T>) -> Result<()> {
        self.problem.c.apply(p, image)?;
        self.problem.c_adjoint.apply(image, out)?;
        if self.problem.damping.is_none() {
            return Ok(());
        }
        let mut pass = Fused::new();
        let out = pass.write(out);
        self.problem.add_damping(&mut pass, out, p);
        pass.run()
    }

    fn precondition(&self, g: &Vector<T>, z: &mut Vector<T>, room: &mut Room<T>) -> Result<()> {
        self.pc.apply(g, z)?;
        let Some(filtered) = &mut room.filtered else { return Ok(()) };
        self.multiply(z, &mut room.image, filtered)?;
        self.pc.apply(filtered, z)
    }

    pub fn check_interrupt(&self) -> Result<()> {
        match self.interrupt {
            Some(test) if self.problem.c.context().communicator().any(test())? => {
                Err(Error::not_solved(Reason::Stopped, Reason::Stopped.to_string()))
            }
            _ => Ok(()),
        }
    }

    pub(super) fn measure(&self, g: &Vector<T>) -> Result<Remainder> {
        let goal = Goal { reduction: 1.0, max_iters: 0, least_quotient: 0.0 };
        Ok(self.solve(g, goal, None)?.remainder)
    }

    /// From d = 0.
    pub(super) fn solve(&self, g: &Vector<T>, goal: Goal, mut test: Option<Test<T>>) -> Result<Correction<T>> {
        let size = power_of_two_near(g.norm_inf()?);
        let mut room = self.room()?;
        let mut r = g.duplicate()?;
        r.scale(T::from_real(size.recip()))?;
        let mut d = g.zeros_like()?;
        let mut z = g.zeros_like()?;
        let mut q = g.zeros_like()?;
        self.precondition(&r, &mut z, &mut room)?;
        let mut p = z.duplicate()?;
        let mut rho = r.dot(&z)?.real();
        let first_rho = rho;
        let mut p_m_p = rho;
        let mut p_r = Complex64::from(rho);
        let mut least_quotient = 1.0_f64;
        let mut history = Vec::new();
        let mut is_cut_short = false;
        while rho > goal.reduction.powi(2) * first_rho {
            is_cut_short = history.len() >= goal.max_iters || (self.is_impatient && is_too_slow(&history, goal));
            if is_cut_short {
                break;
            }
            self.check_interrupt()?;
            self.multiply(&p, &mut room.image, &mut q)?;
            // As a sum of squares, pᴴGp keeps its digits where it is tiny.
            let p_g_p = self.problem.image_norm(&p, &room.image)?.powi(2);
            if p_g_p <= goal.least_quotient * p_m_p {
                break;
            }
            least_quotient = least_quotient.min(p_g_p / p_m_p);
            let alpha = p_r / p_g_p;
            d.axpy((alpha * size).cast(), &p)?;
            r.axpy((-alpha).cast(), &q)?;
            self.precondition(&r, &mut z, &mut room)?;
            // These forms of α and β assume no orthogonality, which a large condition number or a coarse M spoils.
            let products = Reductions::new().dot(&z, &r).dot(&q, &z).dot(&p, &r).begin()?.finish()?;
            let [z_r, q_z, old_p_r] = [0, 1, 2].map(|at| products[at].cast::<Complex64>());
            let beta = -q_z / p_g_p;
            rho = z_r.re;
            p.aypx(beta.cast(), &z)?;
            p_r = z_r + beta.conj() * old_p_r;
            p_m_p = rho + beta.norm_sqr() * p_m_p;

            history.push((rho / first_rho).abs().sqrt());
            let is_due = history.len() < TEST_PERIOD || history.len().is_multiple_of(TEST_PERIOD);
            if let Some(test) = test.as_mut().filter(|_| is_due)
                && test(&d)?
            {
                break;
            }
        }
        let remainder = Remainder { energy: size * rho.abs().sqrt(), peak: size * z.norm_inf()? };
        if !(remainder.energy + remainder.peak + d.norm_inf()?).is_finite() {
            return Err(Error::not_solved(Reason::NonFinite, Reason::NonFinite.to_string()));
        }
        Ok(Correction { d, history, is_cut_short, remainder, least_quotient })
    }
}
