//! Arithmetic on strips, with a column in each SIMD lane. Each lane rounds as a scalar does.

#[cfg(target_arch = "x86_64")]
use super::registers::{self, Register};
use crate::base::scalar::Scalar;

/// Proof that the processor has vector registers of this many bytes.
#[derive(Clone, Copy)]
pub(super) struct Lanes<const BYTES: usize>(());

/// What every build may assume.
pub(super) const BASELINE: Lanes<16> = Lanes(());

/// If the strip `$strip` goes in registers, returns `$body`, with their type and number.
macro_rules! in_registers {
    ([$T:ty; $W:expr], $bytes:expr, |$R:ident, $count:ident| $body:expr) => {
        #[cfg(target_arch = "x86_64")]
        if const { $W > 1 } {
            use std::arch::x86_64::{__m128, __m128d, __m256, __m256d, __m512, __m512d};
            in_registers!(@each [$T; $W], $bytes, $R, $count, $body;
                __m512 true, __m512d false, __m256 true, __m256d false, __m128 true, __m128d false);
        }
    };
    (@each [$T:ty; $W:expr], $bytes:expr, $R:ident, $count:ident, $body:expr; $($register:ident $single:literal),*) => {$(
        if const { size_of::<$register>() == $bytes && <$T>::IS_SINGLE == $single } {
            type $R = $register;
            let $count = registers::count::<$R, [$T; $W]>();
            // SAFETY: a `Lanes` proves that the processor has the register, and the body stays below the count.
            return unsafe { $body };
        }
    )*};
}

/// Sets each register of `$strip` to `$new`.
#[cfg(target_arch = "x86_64")]
macro_rules! update {
    ($strip:ident, $R:ident, $count:ident, |$k:ident, $old:ident| $new:expr) => {{
        for $k in 0..$count {
            let $old: $R = registers::get(&$strip, $k);
            registers::set(&mut $strip, $k, $new);
        }
        $strip
    }};
}

impl<const BYTES: usize> Lanes<BYTES> {
    #[inline(always)]
    pub fn detect() -> Option<Self> {
        let is_present = match BYTES {
            #[cfg(target_arch = "x86_64")]
            64 => std::arch::is_x86_feature_detected!("avx512f"),
            #[cfg(target_arch = "x86_64")]
            32 => std::arch::is_x86_feature_detected!("avx2"),
            _ => BYTES == 16,
        };
        is_present.then_some(Lanes(()))
    }

    /// Runs `kernel` compiled for these registers. Mark it, and all that it calls, `#[inline(always)]`.
    #[inline(always)]
    pub fn run(self, kernel: impl FnOnce()) {
        #[cfg(target_arch = "x86_64")]
        if const { BYTES > 16 } {
            use super::simd::{with_avx2, with_avx512};
            // SAFETY: `self` proves that the processor has them.
            return unsafe { if const { BYTES == 64 } { with_avx512(kernel) } else { with_avx2(kernel) } };
        }
        kernel()
    }

    #[inline(always)]
    pub fn add<T: Scalar, const W: usize>(self, mut a: [T; W], b: [T; W]) -> [T; W] {
        in_registers!([T; W], BYTES, |R, count| update!(a, R, count, |k, old| old.add(registers::get(&b, k))));
        (0..W).for_each(|i| a[i] += b[i]);
        a
    }

    #[inline(always)]
    pub fn subtract<T: Scalar, const W: usize>(self, mut a: [T; W], b: [T; W]) -> [T; W] {
        in_registers!([T; W], BYTES, |R, count| update!(a, R, count, |k, old| old.subtract(registers::get(&b, k))));
        (0..W).for_each(|i| a[i] -= b[i]);
        a
    }

    #[inline(always)]
    pub fn scale<T: Scalar, const W: usize>(self, factor: T, mut strip: [T; W]) -> [T; W] {
        in_registers!([T; W], BYTES, |R, count| update!(strip, R, count, |k, old| old.scale(factor)));
        (0..W).for_each(|i| strip[i] = factor * strip[i]);
        strip
    }

    /// The first lanes of a strip, or the strip followed by zeros.
    #[inline(always)]
    pub fn resized<T: Scalar, const W: usize, const V: usize>(self, strip: [T; W]) -> [T; V] {
        let mut resized = [T::ZERO; V];
        in_registers!([T; W], BYTES, |R, count| {
            for k in 0..count.min(registers::count::<R, [T; V]>()) {
                registers::set(&mut resized, k, registers::get::<R, T, W>(&strip, k));
            }
            resized
        });
        resized[..V.min(W)].copy_from_slice(&strip[..V.min(W)]);
        resized
    }

    #[inline(always)]
    pub fn has_nan<T: Scalar, const W: usize>(self, strip: [T; W]) -> bool {
        in_registers!([T; W], BYTES, |R, count| {
            let mut found = false;
            for k in 0..count {
                found |= registers::get::<R, T, W>(&strip, k).has_nan();
            }
            found
        });
        has_nan(&strip)
    }

    #[inline(always)]
    pub fn transposed<T: Scalar>(self, rows: [[T; 4]; 4]) -> [[T; 4]; 4] {
        #[cfg(target_arch = "x86_64")]
        if const { BYTES >= 32 && size_of::<T>() == 8 } {
            // SAFETY: `self` proves that the processor has AVX.
            return unsafe { registers::transposed(rows) };
        }
        let mut columns = rows;
        (0..16).for_each(|k| columns[k / 4][k % 4] = rows[k % 4][k / 4]);
        columns
    }
}

#[inline(always)]
#[allow(clippy::eq_op)]
pub(super) fn has_nan<T: Scalar>(items: &[T]) -> bool {
    !items.iter().fold(true, |sound, item| sound & (item == item))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::backend::testing::{assert_same, sample_columns};
    use crate::testing::{for_each_scalar, values};

    fn round_as_scalars<T: Scalar, const BYTES: usize>() {
        let Some(lanes) = Lanes::<BYTES>::detect() else { return };
        let factor = values::<T>(1, 3)[0];
        let b: [T; 16] = values(16, 4).try_into().unwrap();
        for column in sample_columns::<T>(16, 1) {
            let a: [T; 16] = column.try_into().unwrap();
            let each = |op: &dyn Fn(T, T) -> T| std::array::from_fn::<T, 16, _>(|i| op(a[i], b[i]));
            assert_same(&lanes.add(a, b), &each(&|a, b| a + b));
            assert_same(&lanes.subtract(a, b), &each(&|a, b| a - b));
            assert_same(&lanes.scale(factor, a), &each(&|a, _| factor * a));
            assert_eq!(lanes.has_nan(a), has_nan(&a));
        }
    }

    fn every_register<T: Scalar>() {
        round_as_scalars::<T, 16>();
        round_as_scalars::<T, 32>();
        round_as_scalars::<T, 64>();
    }

    #[test]
    fn every_register_that_the_processor_has_rounds_as_scalars_do() {
        for_each_scalar!(every_register());
    }
}
