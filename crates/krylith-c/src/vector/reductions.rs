//! Dot products, sums, extremes and norms.

use super::{KrylithVector, Reading};
use crate::agreement::digest;
use crate::arguments::{Array, invalid, lock, not_null};
use crate::context::KrylithContext;
use crate::handles::{Handle, create, destroy, find, with};
use crate::inner_loop::{checked, explain_nan, or_stand_in};
use crate::scalar::{KRYLITH_DOUBLE, KrylithScalar, check_scalar, for_scalar};
use crate::status::KrylithStatus;
use krylith::{Context, PendingReductions, Reductions, Result, Scalar};
use std::any::Any;
use std::ffi::{c_int, c_void};
use std::sync::{Arc, Mutex};

/// What a vector or a field is reduced to. A field has points x with weights w, 1 by default, whose sum is W.
pub type KrylithReduction = c_int;

/// The sum of x, or of w x.
pub const KRYLITH_SUM: KrylithReduction = 1;
/// The least of real values.
pub const KRYLITH_MINIMUM: KrylithReduction = 2;
/// The greatest of real values.
pub const KRYLITH_MAXIMUM: KrylithReduction = 3;
/// A vector's 1-norm. For a field it is a mean: the sum of w |x|, over W.
pub const KRYLITH_NORM1: KrylithReduction = 4;
/// A vector's 2-norm. For a field it is the root of the mean of |x|^2.
pub const KRYLITH_NORM2: KrylithReduction = 5;
/// The greatest |x|.
pub const KRYLITH_NORM_INF: KrylithReduction = 6;
/// Of two vectors: the sum of conj(x) y. The first is conjugated, as in BLAS.
pub const KRYLITH_DOT: KrylithReduction = 7;
/// Of two vectors: the sum of x y.
pub const KRYLITH_DOT_UNCONJUGATED: KrylithReduction = 8;
/// Of a field: W.
pub const KRYLITH_COUNT: KrylithReduction = 9;
/// Of a field: the sum of w x, over W.
pub const KRYLITH_MEAN: KrylithReduction = 10;
/// Of a field: the third root of the mean of |x|^3.
pub const KRYLITH_NORM3: KrylithReduction = 11;
/// Of a field: the fourth root of the mean of |x|^4.
pub const KRYLITH_NORM4: KrylithReduction = 12;

/// Reductions of vectors that have begun.
pub struct KrylithPending {
    context: Context,
    scalar: KrylithScalar,
    count: i64,
    /// `PendingReductions`, until they are finished.
    reductions: Mutex<Option<Box<dyn Any + Send>>>,
}

impl Handle for KrylithPending {
    fn context(&self) -> &Context {
        &self.context
    }

    fn scalar(&self) -> Option<KrylithScalar> {
        Some(self.scalar)
    }
}

/// The sum of conj(x) y, as one value of the vectors' type. For inner loops.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn krylith_vector_dot(
    x: *const KrylithVector,
    y: *const KrylithVector,
    result: *mut c_void,
) -> KrylithStatus {
    // SAFETY: the header's contract.
    let result = unsafe { Array::one("result", result) };
    with(x, "x", |own| {
        for_scalar!(own.scalar, T => {
            let open = || {
                result.memory::<T>()?;
                let y = Reading::<T>::new(y, "y")?;
                y.check_layout(&own.layout, "y")?;
                Ok([Reading::new(x, "x")?, y])
            };
            let nan = || Reading::stand_in(own.context(), &own.layout);
            let ([x, y], fault) = or_stand_in(own.ranks(), &[], open(), || Ok([nan()?, nan()?]))?;
            let dot = x.dot(&y)?;
            explain_nan(own.ranks(), &[dot], fault)?;
            // SAFETY: the header's contract.
            unsafe { result.store(&[dot]) }
        })
    })
}

/// KRYLITH_NORM1, KRYLITH_NORM2 or KRYLITH_NORM_INF. For inner loops.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn krylith_vector_norm(
    x: *const KrylithVector,
    norm: KrylithReduction,
    result: *mut f64,
) -> KrylithStatus {
    // SAFETY: the header's contract.
    let result = unsafe { Array::one("result", result) };
    let check = || match norm {
        KRYLITH_NORM1 | KRYLITH_NORM2 | KRYLITH_NORM_INF => Ok(()),
        _ => Err(invalid(format!("`norm` is {norm}, not KRYLITH_NORM1, KRYLITH_NORM2 or KRYLITH_NORM_INF"))),
    };
    with(x, "x", |own| {
        let found = for_scalar!(own.scalar, T => {
            let opened = check().and(result.check::<f64>(1)).and_then(|()| Reading::<T>::new(x, "x"));
            let stand_in = || check().and_then(|()| Reading::stand_in(own.context(), &own.layout));
            let (x, fault) = or_stand_in(own.ranks(), &[("norm", norm.into())], opened, stand_in)?;
            let found = match norm {
                KRYLITH_NORM1 => x.norm1()?,
                KRYLITH_NORM2 => x.norm2()?,
                _ => x.norm_inf()?,
            };
            explain_nan(own.ranks(), &[found], fault)?;
            found
        });
        // SAFETY: the header's contract.
        unsafe { result.store(&[found]) }
    })
}

/// The caller's lists of reductions, and of their first and second vectors.
struct Request([Array; 3]);

struct Term<T: Scalar> {
    reduction: KrylithReduction,
    x: Reading<T>,
    y: Option<Reading<T>>,
}

impl Request {
    /// # Safety
    /// The lists are null or have `count` items, for as long as the result exists.
    unsafe fn new(count: i64, reductions: *const KrylithReduction, [x, y]: [*const *mut KrylithVector; 2]) -> Self {
        // SAFETY: the caller's promise.
        unsafe {
            let reductions = Array::new("reductions", reductions, count, 1);
            Request([reductions, Array::new("x", x, count, 1), Array::new("y", y, count, 1)])
        }
    }

    fn digest(&self) -> i64 {
        digest(self.0[0].read::<KrylithReduction>().ok())
    }

    /// `open` gives the vector at a place of the list with that name.
    fn terms<T: Scalar>(&self, open: impl Fn(&Array, usize, &str) -> Result<Reading<T>>) -> Result<Vec<Term<T>>> {
        let [reductions, x, y] = &self.0;
        let term = |(at, &reduction)| {
            let y = match reduction {
                KRYLITH_DOT | KRYLITH_DOT_UNCONJUGATED => Some(open(y, at, "y")?),
                KRYLITH_SUM..=KRYLITH_NORM_INF => None,
                _ => return Err(invalid(format!("`reductions` holds {reduction}, which is no reduction of vectors"))),
            };
            Ok(Term { reduction, x: open(x, at, "x")?, y })
        };
        reductions.read()?.iter().enumerate().map(term).collect()
    }

    /// The vector whose rows all must have.
    fn first(&self) -> Result<Arc<KrylithVector>> {
        let first = self.0[1].read::<*const KrylithVector>()?.first();
        find(*first.ok_or_else(|| invalid("`count` is 0, but must be at least 1".into()))?, "x")
    }

    fn opened<T: Scalar>(&self) -> Result<Vec<Term<T>>> {
        let first = self.first()?;
        self.terms(|list, at, name| {
            let vector = Reading::new(list.read()?[at], name)?;
            vector.check_layout(&first.layout, name).map(|()| vector)
        })
    }

    /// With the fault to return if it has begun on stand-ins. `output` tells whether the results have a place.
    fn begin<T: Scalar>(
        &self,
        context: &KrylithContext,
        scalar: KrylithScalar,
        output: Result<()>,
    ) -> Result<(PendingReductions<T>, Result<()>)> {
        let opened = check_scalar(scalar).and(output).and_then(|()| self.opened());
        let stand_in = || {
            check_scalar(scalar)?;
            let first = self.first()?;
            self.terms(|_, _, _| Reading::stand_in(first.context(), &first.layout))
        };
        let shared = [("scalar", scalar.into()), ("reductions", self.digest())];
        let (terms, fault) = or_stand_in(context.ranks(), &shared, opened, stand_in)?;
        Ok((pass(&terms).begin()?, fault))
    }
}

fn pass<T: Scalar>(terms: &[Term<T>]) -> Reductions<'_, T> {
    terms.iter().fold(Reductions::new(), |all, Term { reduction, x, y }| match (*reduction, y) {
        (KRYLITH_DOT, Some(y)) => all.dot(x, y),
        (_, Some(y)) => all.dot_unconjugated(x, y),
        (KRYLITH_SUM, _) => all.sum(x),
        (KRYLITH_MINIMUM, _) => all.minimum(x),
        (KRYLITH_MAXIMUM, _) => all.maximum(x),
        (KRYLITH_NORM1, _) => all.norm1(x),
        (KRYLITH_NORM2, _) => all.norm2(x),
        _ => all.norm_inf(x),
    })
}

/// Takes a bad `scalar` to the agreement of a collective call, under some type.
fn or_any(scalar: KrylithScalar) -> KrylithScalar {
    check_scalar(scalar).map_or(KRYLITH_DOUBLE, |()| scalar)
}

/// `count` reductions in one pass and one message: results[k] is reductions[k] of x[k], or for a dot product of x[k]
/// and y[k]. The vectors have the same rows, and they and the results the type `scalar`. Without a dot product, `y` may
/// be null. For inner loops.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn krylith_reduce_vectors(
    context: *const KrylithContext,
    scalar: KrylithScalar,
    count: i64,
    reductions: *const KrylithReduction,
    x: *const *mut KrylithVector,
    y: *const *mut KrylithVector,
    results: *mut c_void,
) -> KrylithStatus {
    // SAFETY: the header's contract.
    unsafe {
        let request = Request::new(count, reductions, [x, y]);
        let results = Array::new("results", results, count, 1);
        with(context, "context", |context| {
            for_scalar!(or_any(scalar), T => {
                let (pending, fault) = request.begin::<T>(context, scalar, results.memory::<T>().map(drop))?;
                let found = pending.finish()?;
                explain_nan(context.ranks(), &found, fault)?;
                results.store(&found)
            })
        })
    }
}

/// The same over this rank's entries alone. Not collective.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn krylith_reduce_vectors_locally(
    context: *const KrylithContext,
    scalar: KrylithScalar,
    count: i64,
    reductions: *const KrylithReduction,
    x: *const *mut KrylithVector,
    y: *const *mut KrylithVector,
    results: *mut c_void,
) -> KrylithStatus {
    // SAFETY: the header's contract.
    unsafe {
        let request = Request::new(count, reductions, [x, y]);
        let results = Array::new("results", results, count, 1);
        with(context, "context", |_| {
            check_scalar(scalar)?;
            for_scalar!(scalar, T => results.store(&pass(&request.opened::<T>()?).local()?))
        })
    }
}

/// Makes the pass of krylith_reduce_vectors and sends its message. The vectors are then free to change. Without a dot
/// product, `y` may be null. For inner loops.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn krylith_reduce_vectors_begin(
    context: *const KrylithContext,
    scalar: KrylithScalar,
    count: i64,
    reductions: *const KrylithReduction,
    x: *const *mut KrylithVector,
    y: *const *mut KrylithVector,
    out: *mut *mut KrylithPending,
) -> KrylithStatus {
    // SAFETY: the header's contract.
    unsafe {
        let request = Request::new(count, reductions, [x, y]);
        let mut unused = std::ptr::null_mut();
        create(if out.is_null() { &raw mut unused } else { out }, || {
            let context = find(context, "context")?;
            let begun: Box<dyn Any + Send> = for_scalar!(or_any(scalar), T => {
                let (pending, fault) = request.begin::<T>(&context, scalar, not_null(out, "out"))?;
                if let Err(fault) = fault {
                    // An unfinished reduction would leak its message.
                    return pending.finish().and(Err(fault));
                }
                Box::new(pending)
            });
            Ok(KrylithPending { context: context.0.clone(), scalar, count, reductions: Mutex::new(Some(begun)) })
        })
    }
}

/// Waits for the `count` results, once. For inner loops.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn krylith_pending_finish(
    pending: *mut KrylithPending,
    count: i64,
    results: *mut c_void,
) -> KrylithStatus {
    // SAFETY: the header's contract.
    let results = unsafe { Array::new("results", results, count, 1) };
    with(pending, "pending", |pending| {
        for_scalar!(pending.scalar, T => {
            let mut reductions = lock(&pending.reductions);
            checked(pending.ranks(), &[], match pending.count {
                _ if reductions.is_none() => Err(invalid("the reductions have been finished".into())),
                begun if begun != count => Err(invalid(format!("`count` is {count}, but {begun} reductions began"))),
                _ => results.memory::<T>(),
            })?;
            let begun = reductions.take().and_then(|begun| begun.downcast::<PendingReductions<T>>().ok());
            let found = begun.expect("they have this type").finish()?;
            // SAFETY: the header's contract.
            unsafe { results.store(&found) }
        })
    })
}

/// Frees reductions, finished or not, or ignores null.
#[unsafe(no_mangle)]
pub extern "C" fn krylith_pending_destroy(pending: *mut KrylithPending) {
    destroy(pending)
}
