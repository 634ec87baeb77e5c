//! Several columns are worked on in strips, whose part of a row stays in vector registers.

use super::lanes::Lanes;
use super::simd::prefetch;

/// The most columns in a strip.
pub(super) const WIDEST: usize = 16;

/// Cuts `columns` columns of `T` into strips, and runs `kernel` on each, with its first column, its constant
/// width and its [`Lanes`]. All that the kernel calls must be `#[inline(always)]`.
///
/// Each width is compiled apart, for as few kinds of register as serve. Complex strips have half as many columns.
macro_rules! for_strips {
    ($T:ty, $columns:expr, |$first:ident, $W:ident, $lanes:ident| $kernel:expr) => {{
        use $crate::backend::cpu::strips::fits;
        let columns: usize = $columns;
        let mut $first = 0;
        while $first < columns {
            let left = columns - $first;
            $first += if const { !<$T>::IS_COMPLEX } && fits::<$T>(16, left) {
                for_strips!(@width $T, $W = 16, $lanes, $kernel)
            } else if fits::<$T>(8, left) {
                for_strips!(@width $T, $W = 8, $lanes, $kernel)
            } else if fits::<$T>(4, left) {
                for_strips!(@width $T, $W = 4, $lanes, $kernel)
            } else if fits::<$T>(2, left) {
                for_strips!(@width $T, $W = 2, $lanes, $kernel)
            } else {
                for_strips!(@run 16, $W = 1, $lanes, $kernel)
            };
        }
    }};
    (@width $T:ty, $W:ident = $width:literal, $lanes:ident, $kernel:expr) => {
        if const { !cfg!(target_arch = "x86_64") || size_of::<[$T; $width]>() < 32 } {
            for_strips!(@run 16, $W = $width, $lanes, $kernel)
        } else if const { size_of::<[$T; $width]>() > 32 } && $crate::backend::cpu::lanes::Lanes::<64>::detect().is_some() {
            for_strips!(@run 64, $W = $width, $lanes, $kernel)
        } else {
            for_strips!(@run 32, $W = $width, $lanes, $kernel)
        }
    };
    (@run $bytes:literal, $W:ident = $width:literal, $lanes:ident, $kernel:expr) => {{
        const $W: usize = $width;
        let $lanes = $crate::backend::cpu::lanes::Lanes::<$bytes>::detect().expect("a strip that fits");
        $lanes.run(
            #[inline(always)]
            || $kernel,
        );
        $W
    }};
}
pub(super) use for_strips;

/// Whether a strip of this width is taken when so many columns are left. x86-64 without AVX2 takes narrow ones only.
#[inline(always)]
pub(super) fn fits<T>(width: usize, left: usize) -> bool {
    let has_registers = || !cfg!(target_arch = "x86_64") || Lanes::<32>::detect().is_some();
    width <= left && (width * size_of::<T>() < 32 || has_registers())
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
