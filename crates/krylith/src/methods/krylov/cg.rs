//! Conjugate gradients (Hestenes and Stiefel), in Notay's flexible form if the preconditioner varies.
//!
//! With products that conjugate nothing it is COCG (van der Vorst and Melissen), for complex symmetric matrices.
//!
//! With Jacobi an iteration makes a product and three passes, over 2, 3 and 4 vectors: z = M r is
//! formed twice and never stored, and x is updated in the pass that reads p anyway.

use super::monitor::End;
use super::system::{Pointwise, System, begin_products};
use super::{Definite, Leg, ONE, ZERO};
use crate::base::error::Result;
use crate::base::report::Reason;
use crate::base::scalar::{Field, Scalar};
use crate::data::fused::{Coefficient, Fused, Reduction, Slot};
use crate::data::pending::Pending;
use crate::data::vector::Vector;
use num_complex::Complex64;

/// Which product of two vectors the matrix is self-adjoint in.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Form {
    /// aᴴb, and its quadratic forms must keep their signs.
    Definite,
    /// aᴴb
    Hermitian,
    /// aᵀb
    Bilinear,
}

impl Form {
    fn dot<T: Scalar>(self, pass: &mut Fused<T>, a: Slot, b: Slot) {
        pass.reduce(Reduction::Dot { a, b, conjugate: self != Form::Bilinear });
    }

    fn begin_dots<'a, T: Scalar>(self, pairs: impl IntoIterator<Item = [&'a Vector<T>; 2]>) -> Result<Pending> {
        begin_products(pairs.into_iter().map(|[a, b]| (a, b)), self != Form::Bilinear)
    }

    /// The value of a quadratic form, which is real if it is Hermitian.
    fn quadratic(self, value: Complex64) -> Complex64 {
        if self == Form::Bilinear { value } else { value.re.into() }
    }

    /// How the leg ends at this value of a quadratic form, if it cannot go on.
    fn failure(self, value: Complex64, sign: &mut Definite, indefinite: Reason) -> Option<End> {
        match self {
            Form::Definite => (!sign.holds(value.re)).then_some(End::Failed(indefinite)),
            Form::Hermitian | Form::Bilinear => {
                (self.quadratic(value) == ZERO).then_some(End::Failed(Reason::Breakdown))
            }
        }
    }
}

pub(super) async fn run<T: Scalar>(leg: Leg<'_, '_, '_, '_, T>, form: Form) -> Result<End> {
    let Leg { system, r, x, storage, monitor, .. } = leg;
    let pointwise = system.pointwise();
    let [p, q, stored @ ..] = storage.vectors.first(2 + usize::from(pointwise.is_none()))? else { unreachable!() };
    let mut z = pointwise.map_or_else(|| Preconditioned::Stored(&mut stored[0]), Preconditioned::Formed);
    let mut matrix_sign = Definite::default();
    let mut preconditioner_sign = Definite::default();

    system.precondition(r, p).await?;
    let [rz] = system.values(form.begin_dots([[&*r, &*p]])?).await?;
    let mut rho = form.quadratic(rz);
    loop {
        if let Some(end) = form.failure(rho, &mut preconditioner_sign, Reason::IndefinitePreconditioner) {
            return Ok(end);
        }
        system.apply(p, q).await?;

        // α = ρ / pᴴq;  r = r − α q
        let step = descend(system, form, rho, [p, q], r, &mut z, !monitor.is_about_to_end()).await?;
        if let Some(end) = form.failure(step.curvature, &mut matrix_sign, Reason::IndefiniteMatrix) {
            return Ok(end);
        }
        let alpha = rho.over(step.curvature);
        if let Some(end) = monitor.step(step.norm, &|out| out.combine(ZERO, [(ONE, &*x), (alpha, &*p)]))? {
            x.combine(ONE, [(alpha, &*p)])?;
            return Ok(end);
        }

        // z = M r;  β = rᴴz / ρ
        let dots = match step.dots {
            Some(dots) => dots,
            None => z.update(system, form, r, q).await?,
        };
        let next_rho = form.quadratic(dots.rz);
        let beta = match dots.qz {
            Some(qz) => -qz.over(form.quadratic(step.curvature)),
            None => next_rho.over(rho),
        };
        rho = next_rho;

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
    rz: Complex64,
    /// Only if the preconditioner varies.
    qz: Option<Complex64>,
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
    async fn update(&mut self, system: &System<'_, T>, form: Form, r: &Vector<T>, q: &Vector<T>) -> Result<Dots> {
        let Preconditioned::Stored(z) = self else { unreachable!("a z that is formed comes with the step") };
        system.precondition(r, z).await?;
        if system.varies() {
            let [rz, qz] = system.values(form.begin_dots([[r, &**z], [q, &**z]])?).await?;
            return Ok(Dots { rz, qz: Some(qz) });
        }
        let [rz] = system.values(form.begin_dots([[r, &**z]])?).await?;
        Ok(Dots { rz, qz: None })
    }
}

/// On a GPU, α stays there, and z is queued before the host knows that it is needed, if that `is_likely`. So an
/// iteration waits once.
async fn descend<T: Scalar>(
    system: &System<'_, T>,
    form: Form,
    rho: Complex64,
    [p, q]: [&Vector<T>; 2],
    r: &mut Vector<T>,
    z: &mut Preconditioned<'_, T>,
    is_likely: bool,
) -> Result<Step> {
    let mut curvature = form.begin_dots([[p, q]])?;
    system.lane.overlap().await;
    let mut sizes = begin_residual(system, form, r, curvature.quotient(-rho, 0)?, q, z)?;
    let mut dots = None;
    if matches!(z, Preconditioned::Stored(_)) && r.context().has_gpu() && is_likely {
        dots = Some(z.update(system, form, r, q).await?);
    }
    system.lane.overlap().await;
    let sizes = sizes.wait()?;
    let [curvature] = curvature.values()?;
    Ok(Step {
        curvature,
        norm: if curvature.is_finite() { sizes[0].re } else { f64::NAN },
        dots: dots.or(sizes.get(1).map(|&rz| Dots { rz, qz: None })),
    })
}

/// `r = r + factor q`. Begins its measure, and rᴴz too if z is formed on the way.
fn begin_residual<T: Scalar>(
    system: &System<T>,
    form: Form,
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
        form.dot(&mut pass, r, z);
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
