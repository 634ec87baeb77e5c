//! Entry-by-entry updates.

use super::{KrylithVector, Reading, Writing};
use crate::arguments::{Array, invalid};
use crate::handles::{find, with};
use crate::scalar::for_scalar;
use crate::status::KrylithStatus;
use krylith::{Result, Scalar};
use std::ffi::c_void;

/// Evaluates the step with the output, the coefficients and the inputs under the names of their pointers.
macro_rules! update {
    ($output:ident; $($coefficient:ident),*; $($input:ident),* => $step:expr) => {{
        // SAFETY: the header's contract.
        $(let $coefficient = unsafe { Array::one(stringify!($coefficient), $coefficient) };)*
        with($output, stringify!($output), |own| for_scalar!(own.scalar, T => {
            let mut $output = Writing::<T>::new($output, stringify!($output))?;
            $(let $coefficient = $coefficient.value::<T>()?;)*
            $(let $input = $output.input($input, stringify!($input))?;)*
            $step?;
            $output.finish()
        }))
    }};
}

/// Sets every entry of y. Like all the updates below, it leaves ghosts alone, and takes coefficients as pointers to one
/// value of y's type. An input may be the output, and a zero coefficient on the output overwrites it. Not collective.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn krylith_vector_fill(y: *mut KrylithVector, alpha: *const c_void) -> KrylithStatus {
    update!(y; alpha; => y.fill(alpha))
}

/// Uniform values in [0, 1) that depend on the seed and the global row alone. Not collective.
#[unsafe(no_mangle)]
pub extern "C" fn krylith_vector_fill_random(y: *mut KrylithVector, seed: i64) -> KrylithStatus {
    update!(y; ; => y.fill_random(seed as u64))
}

/// y = x. The types may differ, unless x is complex and y is real. Not collective.
#[unsafe(no_mangle)]
pub extern "C" fn krylith_vector_copy(y: *mut KrylithVector, x: *const KrylithVector) -> KrylithStatus {
    match (find(y, "y"), find(x, "x")) {
        (Ok(to), Ok(from)) if to.scalar != from.scalar => {
            update!(y; ; => for_scalar!(from.scalar, U => y.convert_from(&*Reading::<U>::new(x, "x")?)))
        }
        _ => update!(y; ; x => y.copy_from(&x)),
    }
}

/// Exchanges the entries of x and y, and not their memory. Not collective.
#[unsafe(no_mangle)]
pub extern "C" fn krylith_vector_swap(y: *mut KrylithVector, x: *mut KrylithVector) -> KrylithStatus {
    fn swap<T: Scalar>(y: &mut Writing<T>, x: *mut KrylithVector) -> Result<()> {
        let mut x = Writing::new(x, "x")?;
        if x.reading().overlaps(y.reading()) {
            return Err(invalid("`x` and `y` overlap".into()));
        }
        y.swap(&mut x)?;
        x.finish()
    }
    let is_same = x == y;
    update!(y; ; => if is_same { Ok(()) } else { swap(&mut y, x) })
}

/// y = alpha y. Not collective.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn krylith_vector_scale(y: *mut KrylithVector, alpha: *const c_void) -> KrylithStatus {
    update!(y; alpha; => y.scale(alpha))
}

/// y = y + alpha x. Not collective.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn krylith_vector_axpy(
    y: *mut KrylithVector,
    alpha: *const c_void,
    x: *const KrylithVector,
) -> KrylithStatus {
    update!(y; alpha; x => y.axpy(alpha, &x))
}

/// y = beta y + x. Not collective.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn krylith_vector_aypx(
    y: *mut KrylithVector,
    beta: *const c_void,
    x: *const KrylithVector,
) -> KrylithStatus {
    update!(y; beta; x => y.aypx(beta, &x))
}

/// y = alpha x + beta y. Not collective.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn krylith_vector_axpby(
    y: *mut KrylithVector,
    alpha: *const c_void,
    x: *const KrylithVector,
    beta: *const c_void,
) -> KrylithStatus {
    update!(y; alpha, beta; x => y.axpby(alpha, &x, beta))
}

/// w = alpha x + y. Not collective.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn krylith_vector_waxpy(
    w: *mut KrylithVector,
    alpha: *const c_void,
    x: *const KrylithVector,
    y: *const KrylithVector,
) -> KrylithStatus {
    update!(w; alpha; x, y => w.waxpy(alpha, &x, &y))
}

/// z = alpha x + beta y + gamma z. Not collective.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn krylith_vector_axpbypcz(
    z: *mut KrylithVector,
    alpha: *const c_void,
    x: *const KrylithVector,
    beta: *const c_void,
    y: *const KrylithVector,
    gamma: *const c_void,
) -> KrylithStatus {
    update!(z; alpha, beta, gamma; x, y => z.axpbypcz(alpha, &x, beta, &y, gamma))
}

/// y = y + the sum of alphas[k] x[k] over `count` terms, in one pass. Not collective.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn krylith_vector_axpy_many(
    y: *mut KrylithVector,
    count: i64,
    alphas: *const c_void,
    x: *const *mut KrylithVector,
) -> KrylithStatus {
    fn add<T: Scalar>(y: &mut Writing<T>, alphas: Array, x: Array) -> Result<()> {
        let inputs: Vec<_> = x.read()?.iter().map(|&x| y.input(x, "x")).collect::<Result<_>>()?;
        let terms: Vec<_> = alphas.read::<T>()?.iter().zip(&inputs).map(|(&alpha, x)| (alpha, &**x)).collect();
        y.axpy_many(&terms)
    }
    // SAFETY: the header's contract.
    let [alphas, x] = unsafe { [Array::new("alphas", alphas, count, 1), Array::new("x", x, count, 1)] };
    update!(y; ; => add(&mut y, alphas, x))
}

/// w[i] = x[i] y[i]. Not collective.
#[unsafe(no_mangle)]
pub extern "C" fn krylith_vector_pointwise_product(
    w: *mut KrylithVector,
    x: *const KrylithVector,
    y: *const KrylithVector,
) -> KrylithStatus {
    update!(w; ; x, y => w.pointwise_product(&x, &y))
}

/// w[i] = x[i] / y[i], which is infinite or NaN where y[i] is 0. Not collective.
#[unsafe(no_mangle)]
pub extern "C" fn krylith_vector_pointwise_quotient(
    w: *mut KrylithVector,
    x: *const KrylithVector,
    y: *const KrylithVector,
) -> KrylithStatus {
    update!(w; ; x, y => w.pointwise_quotient(&x, &y))
}

/// Conjugates every entry. Not collective.
#[unsafe(no_mangle)]
pub extern "C" fn krylith_vector_conjugate(y: *mut KrylithVector) -> KrylithStatus {
    update!(y; ; => y.conjugate())
}
