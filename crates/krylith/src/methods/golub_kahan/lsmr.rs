//! Fong and Saunders's LSMR.

use super::process::{Bidiagonalisation, Rotation};
use super::stopping::{LsqrOptions, LsqrReport, Monitor, Observer};
use crate::base::error::Result;
use crate::base::scalar::Scalar;
use crate::data::fused::Fused;
use crate::data::operator::Operator;
use crate::data::vector::Vector;
use std::ops::ControlFlow;

/// As [`lsqr`](crate::lsqr), but by LSMR, in which ‖Aᴴr‖ falls at every step. Collective.
pub fn lsmr<T: Scalar>(
    a: &dyn Operator<T>,
    b: &Vector<T>,
    x: &mut Vector<T>,
    options: &LsqrOptions,
) -> Result<LsqrReport> {
    b.context().in_step(|| run(a, b, x, options, None))
}

/// The same, with an observer as in [`lsqr_observed`](crate::lsqr_observed).
pub fn lsmr_observed<T: Scalar>(
    a: &dyn Operator<T>,
    b: &Vector<T>,
    x: &mut Vector<T>,
    options: &LsqrOptions,
    mut observer: impl FnMut(&LsqrReport) -> ControlFlow<()>,
) -> Result<LsqrReport> {
    b.context().in_step(|| run(a, b, x, options, Some(&mut observer)))
}

/// One iteration's rotations, and what they give.
struct Step {
    damping: Rotation,
    /// Of the QR factorisation of the bidiagonal matrix, and of that of its factor's transpose.
    first: Rotation,
    second: Rotation,
    theta_bar: f64,
    zeta: f64,
}

/// ‖r̄‖, from a third QR factorisation. The names are the paper's.
#[derive(Default)]
struct ResidualNorm {
    beta_ddot: f64,
    beta_dot: f64,
    rho_dot: f64,
    theta_tilde: f64,
    tau_tilde: f64,
    zeta: f64,
    /// The norm of what the damping has moved out of the right-hand side.
    damped: f64,
}

impl ResidualNorm {
    fn advance(&mut self, step: &Step) -> f64 {
        self.damped = self.damped.hypot(step.damping.sin * self.beta_ddot);
        let beta_acute = step.damping.cos * self.beta_ddot;
        let beta_hat = step.first.cos * beta_acute;
        self.beta_ddot = -step.first.sin * beta_acute;

        let third = Rotation::new(self.rho_dot, step.theta_bar);
        self.tau_tilde = (self.zeta - self.theta_tilde * self.tau_tilde) / third.length;
        self.theta_tilde = third.sin * step.second.length;
        self.rho_dot = third.cos * step.second.length;
        self.beta_dot = third.cos * beta_hat - third.sin * self.beta_dot;
        self.zeta = step.zeta;

        let tau_dot = (self.zeta - self.theta_tilde * self.tau_tilde) / self.rho_dot;
        self.damped.hypot(self.beta_dot - tau_dot).hypot(self.beta_ddot)
    }
}

fn run<'a, T: Scalar>(
    a: &dyn Operator<T>,
    b: &'a Vector<T>,
    x: &mut Vector<T>,
    options: &LsqrOptions,
    observer: Option<Observer<'a>>,
) -> Result<LsqrReport> {
    let rank = b.layout().global_len().min(x.layout().global_len());
    let mut monitor = Monitor::new(a, b, x, options, rank, observer)?;
    let mut process = Bidiagonalisation::new(a, b, x, monitor.has_guess, options.one_pass)?;
    let mut report = LsqrReport {
        residual_norm: process.beta,
        damped_residual_norm: process.beta,
        normal_residual_norm: process.alpha * process.beta,
        matrix_norm: process.alpha,
        condition: 1.0,
        ..LsqrReport::default()
    };
    if process.alpha > 0.0 && monitor.b_norm == 0.0 {
        return x.fill(T::ZERO).map(|()| report);
    }
    if process.alpha == 0.0 || monitor.max_iters == 0 {
        return Ok(report);
    }

    let mut h = Vector::zeros(x.context(), x.layout())?;
    let mut h_bar = h.zeros_like()?;
    let mut pass = Fused::new();
    let v = process.read_v(&mut pass);
    let first_h = pass.write(&mut h);
    pass.combine(first_h, [v]);
    pass.run()?;

    // ζ and ζ̄ are held over the first α, since the product of α and β may be out of range.
    let unit = process.alpha;
    let mut zeta_bar = process.beta;
    let mut alpha_bar = process.alpha;
    let mut rho = 1.0;
    let mut second = Rotation::IDENTITY;
    let mut residual_norm = ResidualNorm { beta_ddot: process.beta, rho_dot: 1.0, ..ResidualNorm::default() };
    let mut bidiagonal_norm = process.alpha;
    // The extremes of ρ̄. That the largest starts at 1 is as in SciPy.
    let mut largest = 1.0_f64;
    let mut least = f64::INFINITY;
    loop {
        let beta = process.advance_u()?;
        process.advance_v(|_, _| ())?;
        let alpha = process.alpha;

        let damping = Rotation::new(alpha_bar, options.damp);
        let first = Rotation::new(damping.length, beta);
        let theta = first.sin * alpha;
        alpha_bar = first.cos * alpha;

        let theta_bar = second.sin * first.length;
        let h_bar_factor = -theta_bar / rho * (first.length / second.length);
        rho = first.length;
        let diagonal = second.cos * rho;
        second = Rotation::new(diagonal, theta);
        let zeta = second.cos * zeta_bar;
        zeta_bar *= -second.sin;

        let mut pass = Fused::new();
        let v = process.read_v(&mut pass);
        let [h, h_bar, x] = [&mut h, &mut h_bar, &mut *x].map(|vector| pass.write(vector));
        pass.combine(h_bar, [(h_bar_factor, h_bar), (1.0, h)]);
        pass.axpy(x, zeta / rho * (unit / second.length), h_bar);
        pass.combine(h, [(-theta / rho, h), v]);
        pass.norm2(x);
        let [solution_norm] = pass.values()?;

        let in_units = Rotation { length: second.length / unit, ..second };
        let step = Step { damping, first, second: in_units, theta_bar: theta_bar / unit, zeta };
        report.iterations += 1;
        report.solution_norm = solution_norm.re;
        report.damped_residual_norm = residual_norm.advance(&step);
        report.residual_norm = report.damped_residual_norm;
        report.normal_residual_norm = unit * zeta_bar.abs();
        report.matrix_norm = bidiagonal_norm.hypot(beta);
        report.condition = largest.max(diagonal) / least.min(diagonal);
        bidiagonal_norm = report.matrix_norm.hypot(alpha);
        largest = largest.max(second.length);
        least = least.min(second.length);
        let normal_share = unit / report.matrix_norm * zeta_bar.abs();
        if monitor.stops(&mut report, normal_share)? {
            return Ok(report);
        }
    }
}
