//! Chooses and builds the solvers inside the saddle-point preconditioner.

use super::builder::Hints;
use super::inspect::Inspection;
use super::options::{InnerOptions, Method, Options, PreconditionerKind as Kind, PreconditionerOptions};
use super::preconditioner::{build, factorise};
use crate::base::error::{Result, ensure};
use crate::base::scalar::Scalar;
use crate::data::matrix::Matrix;
use crate::methods::krylov::nested::{InnerRule, Nested};
use crate::methods::schur::{Schur, Split};

fn nested<T: Scalar>(block: &Matrix<T>, inner: &InnerOptions, by_default: Kind, outer: &Options) -> Result<Nested<T>> {
    ensure!(
        inner.rtol > 0.0 && inner.rtol < 1.0 && inner.max_iters > 0,
        "an inner solver needs an rtol between 0 and 1, and max_iters of at least 1"
    );
    let method = inner.method.unwrap_or(Method::Fgmres);
    let mut own =
        Options { method, pc: inner.pc.clone(), memory_budget_mb: outer.memory_budget_mb, ..Options::default() };
    if own.pc.kind == Kind::Auto && method != Method::Direct {
        own.pc.kind = by_default;
    }
    own.validate()?;
    let found = Inspection::new(block)?;
    let preconditioner = if method == Method::Direct {
        factorise(block, &own, f64::INFINITY)?
    } else if own.pc.kind == Kind::Amg {
        build(&block.clone().with_block_size(found.block_size())?, &own, &Hints::default(), None)?
    } else {
        build(block, &own, &Hints::default(), None)?
    };
    let rule = InnerRule {
        method: method.krylov(inner.max_iters, own.shadow_vectors),
        rtol: inner.rtol,
        max_iters: inner.max_iters,
    };
    Ok(Nested::new(block, preconditioner, inner.method.map(|_| rule)))
}

pub(super) fn schur<T: Scalar>(a: &Matrix<T>, options: &Options, hints: &Hints<T>) -> Result<Schur<T>> {
    let split = Split::new(a, hints.fields.as_deref())?;
    // With a stiff primary block, as in Stokes flow, the complement is like a mass matrix. With a
    // mass matrix there, as in Darcy flow, it is like a Laplacian.
    let (first, second) = if split.primary_is_stiff()? { (Kind::Amg, Kind::Jacobi) } else { (Kind::Jacobi, Kind::Amg) };
    let once = InnerOptions { pc: PreconditionerOptions::default(), ..InnerOptions::default() };
    let given = &options.pc.schur;
    let primary = nested(&split.primary, given.primary.as_deref().unwrap_or(&once), first, options)
        .map_err(|error| error.within("the primary block, counting its own rows"))?;
    let _headroom = a.context().communicator().agree(split.complement.headroom())?;
    let complement = nested(&split.complement, given.complement.as_deref().unwrap_or(&once), second, options)
        .map_err(|error| error.within("the Schur complement, counting its own rows"))?;
    Schur::new(split, primary, complement)
}
