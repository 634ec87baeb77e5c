//! The vector registers of x86-64, behind one interface.
//!
//! Strips name them, because the compiler alone scatters a long kernel's sums over scalar registers.

use crate::base::scalar::Scalar;
use std::arch::x86_64::*;

/// Lanes of real numbers. Its methods need a processor that has the register.
pub(super) trait Register: Copy {
    unsafe fn splat(value: f64) -> Self;
    unsafe fn add(self, other: Self) -> Self;
    unsafe fn subtract(self, other: Self) -> Self;
    unsafe fn multiply(self, other: Self) -> Self;
    /// For two registers that each repeat one value: those values in turn.
    unsafe fn alternate(self, other: Self) -> Self;
    unsafe fn swap_neighbours(self) -> Self;
    unsafe fn has_nan(self) -> bool;

    /// `factor` times each number, which takes two lanes if it is complex. It rounds as scalars do.
    #[inline(always)]
    unsafe fn scale<T: Scalar>(self, factor: T) -> Self {
        // SAFETY: the caller's promise.
        unsafe {
            let straight = Self::splat(factor.real()).multiply(self);
            if !T::IS_COMPLEX {
                return straight;
            }
            let signed = Self::splat(-factor.imag()).alternate(Self::splat(factor.imag()));
            straight.add(signed.multiply(self.swap_neighbours()))
        }
    }
}

macro_rules! registers {
    ($($register:ty: $splat:ident, $add:ident, $subtract:ident, $multiply:ident, $alternate:ident,
        $shuffle:expr, |$a:ident| $nans:expr;)*) => {$(
        // Each method is one instruction, which the caller vouches for.
        #[allow(unsafe_op_in_unsafe_fn)]
        impl Register for $register {
            #[inline(always)]
            unsafe fn splat(value: f64) -> Self {
                $splat(value as _)
            }
            #[inline(always)]
            unsafe fn add(self, other: Self) -> Self {
                $add(self, other)
            }
            #[inline(always)]
            unsafe fn subtract(self, other: Self) -> Self {
                $subtract(self, other)
            }
            #[inline(always)]
            unsafe fn multiply(self, other: Self) -> Self {
                $multiply(self, other)
            }
            #[inline(always)]
            unsafe fn alternate(self, other: Self) -> Self {
                $alternate(self, other)
            }
            #[inline(always)]
            unsafe fn swap_neighbours(self) -> Self {
                $shuffle(self, self)
            }
            #[inline(always)]
            unsafe fn has_nan(self) -> bool {
                let $a = self;
                $nans != 0
            }
        }
    )*};
}

registers! {
    __m128: _mm_set1_ps, _mm_add_ps, _mm_sub_ps, _mm_mul_ps, _mm_unpacklo_ps,
        _mm_shuffle_ps::<0b10_11_00_01>, |a| _mm_movemask_ps(_mm_cmpunord_ps(a, a));
    __m128d: _mm_set1_pd, _mm_add_pd, _mm_sub_pd, _mm_mul_pd, _mm_unpacklo_pd,
        _mm_shuffle_pd::<0b01>, |a| _mm_movemask_pd(_mm_cmpunord_pd(a, a));
    __m256: _mm256_set1_ps, _mm256_add_ps, _mm256_sub_ps, _mm256_mul_ps, _mm256_unpacklo_ps,
        _mm256_shuffle_ps::<0b10_11_00_01>, |a| _mm256_movemask_ps(_mm256_cmp_ps::<_CMP_UNORD_Q>(a, a));
    __m256d: _mm256_set1_pd, _mm256_add_pd, _mm256_sub_pd, _mm256_mul_pd, _mm256_unpacklo_pd,
        _mm256_shuffle_pd::<0b0101>, |a| _mm256_movemask_pd(_mm256_cmp_pd::<_CMP_UNORD_Q>(a, a));
    __m512: _mm512_set1_ps, _mm512_add_ps, _mm512_sub_ps, _mm512_mul_ps, _mm512_unpacklo_ps,
        _mm512_shuffle_ps::<0b10_11_00_01>, |a| _mm512_cmpunord_ps_mask(a, a);
    __m512d: _mm512_set1_pd, _mm512_add_pd, _mm512_sub_pd, _mm512_mul_pd, _mm512_unpacklo_pd,
        _mm512_shuffle_pd::<0b0101_0101>, |a| _mm512_cmpunord_pd_mask(a, a);
}

/// How many registers a strip fills. A strip of eight bytes takes the lower half of one.
#[inline(always)]
pub(super) const fn count<R, Strip>() -> usize {
    assert!(size_of::<Strip>().is_multiple_of(size_of::<R>()) || (size_of::<Strip>() == 8 && size_of::<R>() == 16));
    size_of::<Strip>().div_ceil(size_of::<R>())
}

/// # Safety
/// `number` is below [`count`].
#[inline(always)]
pub(super) unsafe fn get<R: Register, T: Scalar, const W: usize>(strip: &[T; W], number: usize) -> R {
    // SAFETY: the bytes lie in the strip, and any bits are a register.
    unsafe {
        if const { size_of::<[T; W]>() == 8 } {
            return std::mem::transmute_copy(&_mm_set_sd(strip.as_ptr().cast::<f64>().read_unaligned()));
        }
        strip.as_ptr().cast::<R>().add(number).read_unaligned()
    }
}

/// # Safety
/// `number` is below [`count`].
#[inline(always)]
pub(super) unsafe fn set<R: Register, T: Scalar, const W: usize>(strip: &mut [T; W], number: usize, register: R) {
    // SAFETY: the bytes lie in the strip, and any bits are scalars.
    unsafe {
        if const { size_of::<[T; W]>() == 8 } {
            return strip
                .as_mut_ptr()
                .cast::<f64>()
                .write_unaligned(_mm_cvtsd_f64(std::mem::transmute_copy(&register)));
        }
        strip.as_mut_ptr().cast::<R>().add(number).write_unaligned(register)
    }
}

/// # Safety
/// The processor has AVX, and `T` has eight bytes.
#[inline(always)]
pub(super) unsafe fn transposed<T: Scalar>(rows: [[T; 4]; 4]) -> [[T; 4]; 4] {
    // SAFETY: the caller's promises.
    unsafe {
        let [a, b, c, d]: [__m256d; 4] = std::mem::transmute_copy(&rows);
        let even = [_mm256_unpacklo_pd(a, b), _mm256_unpacklo_pd(c, d)];
        let odd = [_mm256_unpackhi_pd(a, b), _mm256_unpackhi_pd(c, d)];
        std::mem::transmute_copy(&[
            _mm256_permute2f128_pd::<0x20>(even[0], even[1]),
            _mm256_permute2f128_pd::<0x20>(odd[0], odd[1]),
            _mm256_permute2f128_pd::<0x31>(even[0], even[1]),
            _mm256_permute2f128_pd::<0x31>(odd[0], odd[1]),
        ])
    }
}
