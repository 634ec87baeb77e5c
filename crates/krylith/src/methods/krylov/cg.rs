//! Conjugate gradients (Hestenes and Stiefel), in Notay's flexible form if the preconditioner varies.
//!
//! With Jacobi an iteration makes a product and three passes, over 2, 3 and 4 vectors: z = M r is
//! formed twice and never stored, and x is updated in the pass that reads p anyway.

use super::monitor::End;
use super::system::{Pointwise, System, begin_dots};
use super::{Definite, Leg, ONE, ZERO};
use crate::backend::executor::Device;
use crate::base::error::Result;
use crate::base::report::Reason;
use crate::base::scalar::{Field, Scalar};
use crate::data::fused::{Coefficient, Fused};
use crate::data::pending::Pending;
use crate::data::vector::Vector;
use num_complex::Complex64;

pub(super) async fn run<T: Scalar>(leg: Leg<'_, '_, '_, '_, T>) -> Result<End> {
    let Leg { system, r, x, storage, monitor, .. } = leg;
    let pointwise = system.pointwise();
    let [p, q, stored @ ..] = storage.vectors.first(2 + usize::from(pointwise.is_none()))? else { unreachable!() };
    let mut z = pointwise.map_or_else(|| Preconditioned::Stored(&mut stored[0]), Preconditioned::Formed);
    let mut matrix_sign = Definite::default();
    let mut preconditioner_sign = Definite::default();

    system.precondition(r, p).await?;
    let mut rho = system.dot(r, p).await?.re;
    loop {
        if !preconditioner_sign.holds(rho) {
            return Ok(End::Failed(Reason::IndefinitePreconditioner));
        }
        system.apply(p, q).await?;

        // α = ρ / pᴴq;  r = r − α q
        let step = descend(system, rho, p, q, r, &mut z).await?;
        if !matrix_sign.holds(step.curvature.re) {
            return Ok(End::Failed(Reason::IndefiniteMatrix));
        }
        let alpha = Complex64::from(rho).over(step.curvature);
        if let Some(end) = monitor.step(step.norm, &|out| out.combine(ZERO, [(ONE, &*x), (alpha, &*p)]))? {
            x.combine(ONE, [(alpha, &*p)])?;
            return Ok(end);
        }

        // z = M r;  β = rᴴz / ρ
        let dots = match step.dots {
            Some(dots) => dots,
            None => z.update(system, r, q).await?,
        };
        let beta = match dots.zq {
            Some(zq) => -zq.conj() / step.curvature.re,
            None => (dots.rz / rho).into(),
        };
        rho = dots.rz;

        // x = x + α p;  p = z + β p
        advance(x, alpha, p, beta, r, &z)?;
    }
}

/// z = M r.
enum Preconditioned<'a, T> {
    Stored(&'a mut Vector<T>),
    Formed(Pointwise<'a, T>),
}

struct Dots {
    rz: f64,
    /// Only if the preconditioner varies.
    zq: Option<Complex64>,
}

struct Step {
    /// pᴴq
    curvature: Complex64,
    /// The measure of the new residual.
    norm: f64,
    /// Those of the new z, if they came at no cost.
    dots: Option<Dots>,
}

impl<T: Scalar> Preconditioned<'_, T> {
    async fn update(&mut self, system: &System<'_, T>, r: &Vector<T>, q: &Vector<T>) -> Result<Dots> {
        let Preconditioned::Stored(z) = self else { unreachable!("a z that is formed comes with the step") };
        system.precondition(r, z).await?;
        if system.varies() {
            let [rz, zq] = system.values(begin_dots([(r, &**z), (&**z, q)])?).await?;
            return Ok(Dots { rz: rz.re, zq: Some(zq) });
        }
        Ok(Dots { rz: system.dot(r, z).await?.re, zq: None })
    }
}

/// On a GPU, α stays there, and z is queued before the host knows that it is needed. So an iteration waits once.
async fn descend<T: Scalar>(
    system: &System<'_, T>,
    rho: f64,
    p: &Vector<T>,
    q: &Vector<T>,
    r: &mut Vector<T>,
    z: &mut Preconditioned<'_, T>,
) -> Result<Step> {
    let mut curvature = begin_dots([(p, q)])?;
    system.lane.overlap().await;
    let mut sizes = begin_residual(system, r, curvature.quotient((-rho).into(), 0)?, q, z)?;
    let mut dots = None;
    if matches!(z, Preconditioned::Stored(_)) && r.context().device() != Device::Cpu {
        dots = Some(z.update(system, r, q).await?);
    }
    system.lane.overlap().await;
    let sizes = sizes.wait()?;
    let [curvature] = curvature.values()?;
    Ok(Step {
        curvature,
        norm: if curvature.is_finite() { sizes[0].re } else { f64::NAN },
        dots: dots.or(sizes.get(1).map(|rz| Dots { rz: rz.re, zq: None })),
    })
}

/// `r = r + factor q`. Begins its measure, and rᴴz too if z is formed on the way.
fn begin_residual<T: Scalar>(
    system: &System<T>,
    r: &mut Vector<T>,
    factor: Coefficient,
    q: &Vector<T>,
    z: &Preconditioned<T>,
) -> Result<Pending> {
    let mut pass = Fused::new();
    let r = pass.write(r);
    let q = pass.read(q);
    pass.axpy(r, factor, q);
    system.measure(&mut pass, r);
    if let Preconditioned::Formed(pointwise) = z {
        let z = pointwise.apply(&mut pass, r);
        pass.dot(r, z);
    }
    pass.begin()
}

fn advance<T: Scalar>(
    x: &mut Vector<T>,
    alpha: Complex64,
    p: &mut Vector<T>,
    beta: Complex64,
    r: &Vector<T>,
    z: &Preconditioned<T>,
) -> Result<()> {
    let mut pass = Fused::new();
    let [x, p] = [x, p].map(|vector| pass.write(vector));
    let z = match z {
        Preconditioned::Stored(z) => pass.read(z),
        Preconditioned::Formed(pointwise) => {
            let r = pass.read(r);
            pointwise.apply(&mut pass, r)
        }
    };
    pass.axpy(x, alpha, p);
    pass.combine(p, [(beta, p), (ONE, z)]);
    pass.run()
}
