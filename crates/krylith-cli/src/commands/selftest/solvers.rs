//! The checks of whole preconditioners and Krylov methods.

use super::samples::Sample;
use super::trial::{Number, Trial};
use krylith::{Method, Options, Preconditioner, PreconditionerKind as Pc, Result, solve_with};

pub fn named(method: Method, pc: Pc) -> Options {
    let mut options = Options::default();
    (options.method, options.pc.kind) = (method, pc);
    options.pc.amg.coarse_rows = 40;
    options
}

pub fn preconditioners<T: Number>(trial: &mut Trial<T>) -> Result<()> {
    let [stencil, blocked] =
        [Sample::stencil(trial.rows), Sample::blocked(trial.rows)].map(|sample| sample.matrix(&trial.context));
    let (stencil, blocked) = (stencil?, blocked?.with_block_size(3)?);
    trial.tolerance = 1000.0 * T::ROUNDING;
    for (pc, a) in [Pc::Jacobi, Pc::Chebyshev, Pc::Ic0, Pc::Ilut]
        .map(|pc| (pc, &stencil))
        .into_iter()
        .chain([(Pc::Ilu0, &blocked)])
    {
        let preconditioner = Preconditioner::new(a, &named(Method::Gmres, pc))?;
        trial.note_forms(&pc.to_string(), &preconditioner, &trial.sample(a.shape().0, 1)?)?;
    }
    Ok(())
}

pub fn methods<T: Number>(trial: &mut Trial<T>) -> Result<()> {
    use Method::*;
    let (a, b) = (Sample::stencil(trial.rows).matrix(&trial.context)?, trial.sample(trial.rows, 1)?);
    let with_jacobi = [Cg, PipeCg, Minres, BiCgStab, Gmres, Fgmres, Idr].map(|method| (method, Pc::Jacobi));
    trial.tolerance = 100.0 * T::ROUNDING.sqrt();
    for (method, pc) in with_jacobi.into_iter().chain([(Cg, Pc::Amg)]) {
        trial.note(format!("{method} with {pc}"), &solve_with(&a, &b, &named(method, pc))?.x)?;
    }
    // No residual reaches zero, so this one ends by estimating its rounding floor.
    let mut exact = named(Cg, Pc::Jacobi);
    exact.rtol = Some(0.0);
    trial.note("cg to the limit of precision", &solve_with(&a, &b, &exact)?.x)
}
