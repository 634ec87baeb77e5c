//! Least squares: the verified solve, LSQR and LSMR.

use crate::agreement::{agreed, digest};
use crate::arguments::{Array, give, text};
use crate::handles::{Handle, find, with};
use crate::matrix::KrylithMatrix;
use crate::scalar::for_scalar;
use crate::status::{KRYLITH_PRECISION_LIMIT, KrylithStatus, Outcome, guarded};
use crate::vector::{KrylithVector, Reading, Writing};
use krylith::{
    Error, ErrorKind, LeastSquares, LeastSquaresOptions, LsqrOptions, LsqrReport, LsqrStop, Matrix, Reason, Report,
    Result, Scalar, Vector,
};
use std::ffi::{c_char, c_int};

/// `b` and `x` are lists of handles. Collective.
fn verified<T: Scalar>(a: &Matrix<T>, options: &LeastSquaresOptions, b: Array, x: Array) -> Result<Report> {
    let ranks = a.context().communicator();
    let lists = || Ok((b.read::<*const KrylithVector>()?, x.read::<*mut KrylithVector>()?));
    let (b, x) = agreed(ranks, &[("count", b.rows() as i64)], lists())?;
    let mut loads = Vector::zero_columns(a.context(), a.layout(), b.len(), "b")?;
    for ((&b, &x), load) in b.iter().zip(x).zip(&mut loads) {
        let copy = |load: &mut Vector<T>| {
            Reading::<T>::new(x, "x")?.check_layout(a.column_layout(), "x")?;
            let b = Reading::<T>::new(b, "b")?;
            b.check_layout(a.layout(), "b")?;
            load.copy_from(&b)
        };
        ranks.agree(copy(load))?;
    }
    let mut solutions = Vector::zero_columns(a.context(), a.column_layout(), x.len(), "x")?;
    let outcome = LeastSquares::new(a, options)?.solve_many(&loads, &mut solutions);
    if outcome.as_ref().err().is_none_or(|error| error.report().is_some()) {
        ranks.agree(x.iter().zip(&solutions).try_for_each(|(&x, solution)| {
            let mut x = Writing::<T>::new(x, "x")?;
            x.copy_from(solution)?;
            x.finish()
        }))?;
    }
    outcome
}

/// For each of `count` vectors `b`, overwrites that of `x` with the x of least norm that minimises |b - A x|, for a
/// matrix of any shape and rank, and verifies it. The statuses are those of krylith_solve. `options` is TOML with the
/// keys damp, rtol, max_iters, pc and memory_budget_mb. The three numbers are the worst over the vectors, and the
/// estimate is NaN if there is none. `options`, `iterations`, `relative_residual` and `error_estimate` may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn krylith_lstsq(
    matrix: *const KrylithMatrix,
    options: *const c_char,
    count: i64,
    b: *const *const KrylithVector,
    x: *const *mut KrylithVector,
    iterations: *mut i64,
    relative_residual: *mut f64,
    error_estimate: *mut f64,
) -> KrylithStatus {
    guarded(|| {
        let matrix = find(matrix, "matrix")?;
        // SAFETY: the header's contract.
        let (toml, b, x) =
            unsafe { (text(options, "options"), Array::new("b", b, count, 1), Array::new("x", x, count, 1)) };
        let shared = [("options", digest(toml.as_ref().ok()))];
        let options = toml.and_then(|toml| LeastSquaresOptions::from_toml(toml.unwrap_or_default()));
        let options = agreed(matrix.ranks(), &shared, options)?;
        let outcome = for_scalar!(matrix.scalar, T => verified(&matrix.typed::<T>("matrix")?, &options, b, x));
        if let Some(report) = outcome.as_ref().map_or_else(Error::report, Some) {
            // SAFETY: the header's contract.
            unsafe {
                give(iterations, report.iterations() as i64);
                give(relative_residual, report.relative_residual());
                give(error_estimate, report.error_estimate().unwrap_or(f64::NAN));
            }
        }
        outcome?.warning().map_or(Ok(()), |message| Err(Outcome(KRYLITH_PRECISION_LIMIT, message)))
    })
}

/// The arguments of LSQR or LSMR.
struct Call {
    is_lsmr: bool,
    /// `damp`, `atol`, `btol` and `conlim`.
    numbers: [f64; 4],
    max_iters: i64,
    b: *const KrylithVector,
    x: *mut KrylithVector,
}

impl Call {
    fn iterate<T: Scalar>(&self, a: &Matrix<T>) -> Result<LsqrReport> {
        let mut options = LsqrOptions::default();
        [options.damp, options.atol, options.btol, options.conlim] = self.numbers;
        options.max_iters = usize::try_from(self.max_iters).ok().filter(|&count| count > 0);
        let open = || {
            let x = Writing::new(self.x, "x")?;
            let b = x.input(self.b, "b")?;
            b.check_layout(a.layout(), "b")?;
            x.reading().check_layout(a.column_layout(), "x")?;
            Ok((b, x))
        };
        let shared =
            [("damp, atol, btol or conlim", digest(self.numbers.map(f64::to_bits))), ("max_iters", self.max_iters)];
        let (b, mut x) = agreed(a.context().communicator(), &shared, open())?;
        let method = if self.is_lsmr { krylith::lsmr } else { krylith::lsqr };
        let report = method(a, &b, &mut x, &options)?;
        x.finish().map(|()| report)
    }

    /// # Safety
    /// The three pointers are null or writable.
    unsafe fn run(
        &self,
        matrix: *const KrylithMatrix,
        istop: *mut c_int,
        iterations: *mut i64,
        residual_norm: *mut f64,
    ) -> KrylithStatus {
        with(matrix, "matrix", |matrix| {
            let report = for_scalar!(matrix.scalar, T => self.iterate(&matrix.typed::<T>("matrix")?))?;
            // SAFETY: the caller's promise.
            unsafe {
                give(istop, report.stop as c_int);
                give(iterations, report.iterations as i64);
                give(residual_norm, report.damped_residual_norm);
            }
            let reason = match report.stop {
                LsqrStop::IterationLimit => Reason::IterationLimit,
                LsqrStop::ConditionLimit | LsqrStop::ConditionAtPrecision => Reason::Stagnation,
                _ => return Ok(()),
            };
            Err(Error::new(ErrorKind::NotSolved(reason), report.stop.to_string()))
        })
    }
}

/// Minimises |b - A x|^2 + damp^2 |x - x0|^2 by LSQR, where x0 is what `x` holds. It verifies nothing. `atol`, `btol`,
/// `conlim` and `istop` are SciPy's, whose defaults are 1e-6, 1e-6 and 1e8, and a `max_iters` of 0 stands for SciPy's
/// limit. If `istop` is 3, 6 or 7 the status is KRYLITH_NOT_SOLVED, and `x` holds the last iterate. The norm is the
/// root of what is minimised. `istop`, `iterations` and `residual_norm` may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn krylith_lsqr(
    matrix: *const KrylithMatrix,
    b: *const KrylithVector,
    x: *mut KrylithVector,
    damp: f64,
    atol: f64,
    btol: f64,
    conlim: f64,
    max_iters: i64,
    istop: *mut c_int,
    iterations: *mut i64,
    residual_norm: *mut f64,
) -> KrylithStatus {
    let call = Call { is_lsmr: false, numbers: [damp, atol, btol, conlim], max_iters, b, x };
    // SAFETY: the header's contract.
    unsafe { call.run(matrix, istop, iterations, residual_norm) }
}

/// The same by LSMR. `istop`, `iterations` and `residual_norm` may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn krylith_lsmr(
    matrix: *const KrylithMatrix,
    b: *const KrylithVector,
    x: *mut KrylithVector,
    damp: f64,
    atol: f64,
    btol: f64,
    conlim: f64,
    max_iters: i64,
    istop: *mut c_int,
    iterations: *mut i64,
    residual_norm: *mut f64,
) -> KrylithStatus {
    let call = Call { is_lsmr: true, numbers: [damp, atol, btol, conlim], max_iters, b, x };
    // SAFETY: the header's contract.
    unsafe { call.run(matrix, istop, iterations, residual_norm) }
}
