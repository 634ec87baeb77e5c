//! Paige and Saunders's LSQR.

use super::process::{Bidiagonalisation, Rotation};
use super::stopping::{LsqrOptions, LsqrReport, Monitor, Observer};
use crate::base::error::Result;
use crate::base::scalar::Scalar;
use crate::data::operator::Operator;
use crate::data::vector::Vector;
use std::ops::ControlFlow;

/// Minimises ‖b − Ax‖ by LSQR, from what `x` holds. The operator needs an adjoint. Collective.
///
/// It stops as SciPy's does, and verifies nothing; [`lstsq`](crate::lstsq) does.
///
/// ```
/// use krylith::{Context, LsqrOptions, LsqrStop, Matrix, Vector};
///
/// let a = Matrix::from_triplets(&Context::default(), (2, 1), [(0, 0, 1.0), (1, 0, 1.0)])?;
/// let mut x = Vector::zeros(a.context(), a.column_layout())?;
/// let report = krylith::lsqr(&a, &a.vector_from(&[1.0, 3.0])?, &mut x, &LsqrOptions::default())?;
/// assert_eq!(report.stop, LsqrStop::LeastSquares);
/// assert!(f64::abs(x.as_slice()?[0] - 2.0) < 1e-12);
/// # Ok::<(), krylith::Error>(())
/// ```
pub fn lsqr<T: Scalar>(
    a: &dyn Operator<T>,
    b: &Vector<T>,
    x: &mut Vector<T>,
    options: &LsqrOptions,
) -> Result<LsqrReport> {
    b.context().in_step(|| run(a, b, x, options, None, None))
}

/// The same, calling `observer` after each iteration. If it breaks on any rank, the solve ends on all with
/// [`Reason::Stopped`](crate::Reason::Stopped). `variances` gets an estimate of the diagonal of (AᴴA + `damp`² I)⁻¹.
pub fn lsqr_observed<T: Scalar>(
    a: &dyn Operator<T>,
    b: &Vector<T>,
    x: &mut Vector<T>,
    options: &LsqrOptions,
    variances: Option<&mut Vector<T>>,
    mut observer: impl FnMut(&LsqrReport) -> ControlFlow<()>,
) -> Result<LsqrReport> {
    b.context().in_step(|| run(a, b, x, options, variances, Some(&mut observer)))
}

/// ‖x − x₀‖, from an LQ factorisation of the upper bidiagonal matrix.
struct SolutionNorm {
    rotation: Rotation,
    /// The last of the coordinates that no later step changes, and the norm of all those.
    z: f64,
    settled: f64,
}

impl SolutionNorm {
    fn advance(&mut self, rho: f64, theta: f64, phi: f64) -> f64 {
        let gamma_bar = self.rotation.cos * rho;
        let right = phi - self.rotation.sin * rho * self.z;
        let norm = self.settled.hypot(right / gamma_bar);
        self.rotation = Rotation::new(gamma_bar, theta);
        self.z = right / self.rotation.length;
        self.settled = self.settled.hypot(self.z);
        norm
    }
}

fn run<'a, T: Scalar>(
    a: &dyn Operator<T>,
    b: &'a Vector<T>,
    x: &mut Vector<T>,
    options: &LsqrOptions,
    mut variances: Option<&mut Vector<T>>,
    observer: Option<Observer<'a>>,
) -> Result<LsqrReport> {
    let mut monitor = Monitor::new(a, b, x, options, 2 * x.layout().global_len(), observer)?;
    if let Some(variances) = &mut variances {
        x.layout().check_same(variances.layout(), "the variances")?;
        variances.fill(T::ZERO)?;
    }
    let mut process = Bidiagonalisation::new(a, b, x, monitor.has_guess, options.one_pass)?;
    let mut report = LsqrReport {
        residual_norm: process.beta,
        damped_residual_norm: process.beta,
        normal_residual_norm: process.alpha * process.beta,
        ..LsqrReport::default()
    };
    if process.alpha == 0.0 || monitor.max_iters == 0 {
        return Ok(report);
    }

    let damp = options.damp;
    let mut w = Vector::zeros(x.context(), x.layout())?;
    let mut w_factor = 0.0;
    let mut rho_bar = process.alpha;
    let mut phi_bar = process.beta;
    // The norms of what the damping has moved out of the right-hand side, and of all the directions w / ρ.
    let mut psi_norm = 0.0_f64;
    let mut directions_norm = 0.0_f64;
    let mut solution_norm = SolutionNorm { rotation: Rotation::IDENTITY, z: 0.0, settled: 0.0 };
    loop {
        let beta = process.advance_u()?;
        report.matrix_norm = report.matrix_norm.hypot(process.alpha).hypot(beta).hypot(damp);

        let damping = Rotation::new(rho_bar, damp);
        psi_norm = psi_norm.hypot(damping.sin * phi_bar);
        phi_bar *= damping.cos;
        let Rotation { cos, sin, length: rho } = Rotation::new(damping.length, beta);
        let phi = cos * phi_bar;
        phi_bar *= sin;

        let w_norm = process.advance_v(|pass, v| {
            let w = pass.write(&mut w);
            let x = pass.write(x);
            pass.combine(w, [(w_factor, w), v]);
            pass.axpy(x, phi / rho, w);
            pass.norm2(w);
            if let Some(variances) = &mut variances {
                let variances = pass.write(variances);
                let square = pass.temporary();
                pass.conjugate(square, w);
                pass.multiply(square, square, w);
                pass.axpy(variances, 1.0 / rho / rho, square);
            }
        })?;
        let alpha = process.alpha;
        let theta = sin * alpha;
        rho_bar = -cos * alpha;
        w_factor = -theta / rho;

        directions_norm = directions_norm.hypot(w_norm / rho);
        let damped = phi_bar.hypot(psi_norm);
        report.iterations += 1;
        report.solution_norm = solution_norm.advance(rho, theta, phi);
        report.condition = report.matrix_norm * directions_norm;
        report.damped_residual_norm = damped;
        report.residual_norm = if damp > 0.0 { other_leg(damped, damp * solution_norm.settled) } else { damped };
        report.normal_residual_norm = alpha * (sin * phi).abs();
        let normal_share = alpha / report.matrix_norm * (sin * phi).abs();
        if monitor.stops(&mut report, normal_share)? {
            return Ok(report);
        }
    }
}

/// The root of |hypotenuse² − leg²|, with the sign of that difference.
fn other_leg(hypotenuse: f64, leg: f64) -> f64 {
    ((hypotenuse - leg).abs().sqrt() * (hypotenuse + leg).sqrt()).copysign(hypotenuse - leg)
}
