//! From a preconditioner's options to the built object.

use super::builder::Hints;
use super::options::{AmgOptions, Method, Options, PreconditionerKind as Kind, Symmetry};
use super::saddle_point::schur;
use crate::base::error::Result;
use crate::base::scalar::Scalar;
use crate::data::matrix::Matrix;
use crate::data::operator::Operator;
use crate::data::vector::Vector;
use crate::methods::chebyshev::Chebyshev;
use crate::methods::damping::{Damped, Damping};
use crate::methods::direct::{Direct, Limits};
use crate::methods::hints::Coordinates;
use crate::methods::incomplete::{ic0, ilu0};
use crate::methods::jacobi::Jacobi;
use crate::methods::krylov::null_space::NullSpace;
use crate::methods::multigrid::{self, Multigrid, Settings};
use crate::methods::point_block::PointBlockJacobi;
use crate::methods::schwarz::Overlap;
use crate::methods::threshold::threshold_ilu;

pub(super) type Built<T> = Option<Box<dyn Operator<T>>>;

fn boxed<T: Scalar>(built: Result<impl Operator<T> + 'static>) -> Result<Built<T>> {
    Ok(Some(Box::new(built?)))
}

fn limits(options: &Options, flops: f64) -> Limits {
    Limits { bytes: options.memory_budget() as f64, flops }
}

/// The factors, or an error if they would pass the memory budget or take more than `most_flops`.
pub(super) fn factorise<T: Scalar>(a: &Matrix<T>, options: &Options, most_flops: f64) -> Result<Built<T>> {
    let _span = tracing::info_span!("factorise", rows = a.shape().0).entered();
    boxed(Direct::new(a, limits(options, most_flops)))
}

/// Whether [`factorise`] would go ahead.
pub(super) fn factors_fit<T: Scalar>(a: &Matrix<T>, options: &Options, most_flops: f64) -> bool {
    Direct::check_limits(a, limits(options, most_flops)).is_ok()
}

/// The preconditioner that `options` names; `None` is the identity.
pub(super) fn build<T: Scalar>(
    a: &Matrix<T>,
    options: &Options,
    hints: &Hints<T>,
    null_space: Option<&NullSpace<T>>,
) -> Result<Built<T>> {
    if options.pc.damping > 0.0 {
        let mut plain = options.clone();
        let strength = std::mem::take(&mut plain.pc.damping);
        let damping = Damping { strength, imaginary: T::IS_COMPLEX && !options.method.needs_symmetry() };
        if damping.imaginary && plain.symmetry == Symmetry::Hermitian {
            plain.symmetry = Symmetry::Auto;
        }
        let inner = build(&damping.of(a)?, &plain, hints, null_space)?;
        return inner.map_or(Ok(None), |inner| boxed(Ok(Damped { damping, inner })));
    }
    let _span = tracing::info_span!("preconditioner", kind = %options.pc.kind, rows = a.shape().0).entered();
    match options.pc.kind {
        Kind::None | Kind::Auto => Ok(None),
        Kind::Jacobi => boxed(Jacobi::new(a, options.method == Method::Minres)),
        Kind::PointBlockJacobi => boxed(match &hints.block_sizes {
            Some(sizes) => PointBlockJacobi::with_sizes(a, sizes),
            None => PointBlockJacobi::new(a, a.block_size()),
        }),
        Kind::Chebyshev => boxed(Chebyshev::new(a, &options.pc.chebyshev)),
        Kind::Ilu0 => ilu0(a, overlap(options)).map(Some),
        Kind::Ic0 => ic0(a, overlap(options)).map(Some),
        Kind::Ilut => boxed(threshold_ilu(a, &options.pc.ilut, overlap(options))),
        Kind::Amg => boxed(multigrid(a, options, hints, null_space)),
        Kind::Schur => boxed(schur(a, options, hints)),
    }
}

fn multigrid<T: Scalar>(
    a: &Matrix<T>,
    options: &Options,
    hints: &Hints<T>,
    null_space: Option<&NullSpace<T>>,
) -> Result<Multigrid<T>> {
    let (whole, without_fixed_rows) = match options.symmetry {
        _ if options.method.needs_symmetry() => (Symmetry::Hermitian, Symmetry::Hermitian),
        Symmetry::Auto => {
            super::inspect::Inspection::new(a).map(|found| (found.symmetry(), found.symmetry_without_fixed_rows()))?
        }
        known => (known, known),
    };
    let AmgOptions { strength, sweeps, coarse_rows, single_precision } = options.pc.amg;
    let symmetry = match without_fixed_rows {
        _ if whole.is_hermitian::<T>() => multigrid::Symmetry::Hermitian,
        Symmetry::General => multigrid::Symmetry::General,
        _ => multigrid::Symmetry::Nearly,
    };
    let settings = Settings { strength, sweeps, coarse_rows, single_precision, symmetry, smoother: None, coarse: None };
    let copies = |vectors: &[Vector<T>]| vectors.iter().map(Vector::duplicate).collect::<Result<_>>();
    let points =
        |(values, dimension): &(Vec<f64>, usize)| Coordinates { values: values[..].into(), dimension: *dimension };
    let hints = crate::methods::hints::Hints {
        null_space: copies(null_space.map_or(&[], NullSpace::basis))?,
        near_null: copies(&hints.near_null)?,
        coordinates: hints.coordinates.as_ref().map(points),
        ..Default::default()
    };
    Multigrid::new(a, settings, &hints)
}

fn overlap(options: &Options) -> Overlap {
    Overlap { layers: options.pc.overlap, symmetric: options.method.needs_symmetry() }
}
