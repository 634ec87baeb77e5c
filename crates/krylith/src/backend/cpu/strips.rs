//! Several columns are worked on in strips, whose part of a row stays in vector registers.

use super::simd::{prefetch, vectorised, widest};
use crate::base::scalar::Scalar;

/// The most columns in a strip.
pub(super) const WIDEST: usize = 16;

/// Cuts `columns` columns of `T` into strips, and runs `kernel` on each, with its first column and its constant
/// width. All that the kernel calls must be `#[inline(always)]`.
///
/// Complex strips are narrower: arithmetic bounds them sooner, and each width is compiled apart.
macro_rules! for_strips {
    ($T:ty, $columns:expr, |$first:ident, $W:ident| $kernel:expr) => {{
        let columns: usize = $columns;
        let mut $first = 0;
        while $first < columns {
            let left = columns - $first;
            $first += if const { !<$T>::IS_COMPLEX } && left >= 16 {
                for_strips!(@one $T, $W = 16, $kernel)
            } else if const { !<$T>::IS_COMPLEX } && left >= 8 {
                for_strips!(@one $T, $W = 8, $kernel)
            } else if left >= 4 {
                for_strips!(@one $T, $W = 4, $kernel)
            } else if left >= 2 {
                for_strips!(@one $T, $W = 2, $kernel)
            } else {
                for_strips!(@one $T, $W = 1, $kernel)
            };
        }
    }};
    (@one $T:ty, $W:ident = $width:literal, $kernel:expr) => {{
        const $W: usize = $width;
        $crate::backend::cpu::strips::with_registers_for::<[$T; $W]>(
            #[inline(always)]
            || $kernel,
        );
        $W
    }};
}
pub(super) use for_strips;

/// Compiles `kernel` only for the instruction sets that a `Strip` gains from.
#[inline(always)]
pub(super) fn with_registers_for<Strip>(kernel: impl FnOnce()) {
    if const { size_of::<Strip>() > 32 } {
        widest(kernel)
    } else if const { size_of::<Strip>() > 8 } {
        vectorised(kernel)
    } else {
        kernel()
    }
}

/// Calls `step` on `0..N` without a loop, so that what it indexes can stay in registers however long it is.
#[inline(always)]
pub(super) fn unrolled<const N: usize>(mut step: impl FnMut(usize)) {
    const { assert!(N <= 8) };
    macro_rules! steps {
        ($($number:literal)*) => {$(
            if const { $number < N } {
                step($number);
            }
        )*};
    }
    steps!(0 1 2 3 4 5 6 7);
}

/// The `W` items from `first` on.
///
/// # Safety
/// They exist, and nothing writes them meanwhile.
#[inline(always)]
pub(super) unsafe fn load<T, const W: usize>(first: *const T) -> [T; W] {
    // SAFETY: the caller's promise.
    unsafe { first.cast::<[T; W]>().read() }
}

/// # Safety
/// The `W` items from `first` on exist, and nothing else uses them meanwhile.
#[inline(always)]
pub(super) unsafe fn store<T, const W: usize>(first: *mut T, strip: [T; W]) {
    // SAFETY: the caller's promise.
    unsafe { first.cast::<[T; W]>().write(strip) }
}

/// Asks for the `len` items from `first` on, which need not exist.
#[inline(always)]
pub(super) fn prefetch_items<T>(first: *const T, len: usize) {
    for line in 0..(len * size_of::<T>()).div_ceil(64) {
        prefetch(first.wrapping_byte_add(64 * line));
    }
}

#[inline(always)]
pub(super) fn combine<T: Scalar, const W: usize>(mut a: [T; W], b: [T; W], op: impl Fn(T, T) -> T) -> [T; W] {
    for i in 0..W {
        a[i] = op(a[i], b[i]);
    }
    a
}

#[inline(always)]
pub(super) fn add<T: Scalar, const W: usize>(a: [T; W], b: [T; W]) -> [T; W] {
    combine(a, b, |a, b| a + b)
}

#[inline(always)]
pub(super) fn subtract<T: Scalar, const W: usize>(a: [T; W], b: [T; W]) -> [T; W] {
    combine(a, b, |a, b| a - b)
}

#[inline(always)]
pub(super) fn scale<T: Scalar, const W: usize>(factor: T, strip: [T; W]) -> [T; W] {
    combine([factor; W], strip, |factor, item| factor * item)
}
