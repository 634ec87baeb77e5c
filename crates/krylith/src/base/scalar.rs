//! The four scalar types, the index types, and the ways to apply a matrix.

use num_complex::Complex;
use std::fmt::{Debug, Display};
use std::ops::{Add, AddAssign, Div, Mul, MulAssign, Neg, Sub, SubAssign};

/// `f32`, `f64`, `Complex<f32>` or `Complex<f64>`. It cannot be implemented for other types.
pub trait Scalar: Field {}

/// The arithmetic behind [`Scalar`]. Not exported, so that it can change.
pub trait Field:
    bytemuck::Pod
    + Default
    + Debug
    + Display
    + PartialEq
    + Send
    + Sync
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + Neg<Output = Self>
    + AddAssign
    + SubAssign
    + MulAssign
{
    #[doc(hidden)]
    type Real: Scalar;
    #[doc(hidden)]
    type Single: Scalar;
    #[doc(hidden)]
    type Double: Scalar;
    #[doc(hidden)]
    const ZERO: Self;
    #[doc(hidden)]
    const ONE: Self;
    #[doc(hidden)]
    const IS_COMPLEX: bool;
    #[doc(hidden)]
    const IS_SINGLE: bool;
    #[doc(hidden)]
    const EPSILON: f64 = if Self::IS_SINGLE { f32::EPSILON as f64 } else { f64::EPSILON };

    #[doc(hidden)]
    fn real(self) -> f64;
    #[doc(hidden)]
    fn imag(self) -> f64;
    /// A real type drops `im`.
    #[doc(hidden)]
    fn from_parts(re: f64, im: f64) -> Self;
    #[doc(hidden)]
    fn conjugate(self) -> Self;
    /// Division that does not overflow on the way for complex numbers, as `/` does.
    #[doc(hidden)]
    fn over(self, divisor: Self) -> Self;

    #[doc(hidden)]
    #[inline(always)]
    fn from_real(re: f64) -> Self {
        Self::from_parts(re, 0.0)
    }

    #[doc(hidden)]
    #[inline(always)]
    fn cast<U: Scalar>(self) -> U {
        U::from_parts(self.real(), self.imag())
    }

    /// The product with a real factor, formed in double precision.
    #[doc(hidden)]
    #[inline(always)]
    fn times(self, factor: f64) -> Self {
        Self::from_parts(self.real() * factor, self.imag() * factor)
    }

    #[doc(hidden)]
    #[inline(always)]
    fn modulus(self) -> f64 {
        let (re, im) = (self.real(), self.imag());
        let square = re * re + im * im;
        match Self::IS_COMPLEX {
            false => re.abs(),
            // Several times faster than `hypot`.
            true if square.is_normal() => square.sqrt(),
            // `hypot` would turn (NaN, infinity) into infinity.
            true if re.is_nan() || im.is_nan() => f64::NAN,
            true => re.hypot(im),
        }
    }

    #[doc(hidden)]
    #[inline(always)]
    fn finite(self) -> bool {
        self.real().is_finite() && self.imag().is_finite()
    }
}

macro_rules! scalars {
    ($real:ty, $single:expr) => {
        impl Scalar for $real {}
        impl Field for $real {
            type Real = $real;
            type Single = f32;
            type Double = f64;
            const ZERO: Self = 0.0;
            const ONE: Self = 1.0;
            const IS_COMPLEX: bool = false;
            const IS_SINGLE: bool = $single;
            #[inline(always)]
            fn real(self) -> f64 {
                self as f64
            }
            #[inline(always)]
            fn imag(self) -> f64 {
                0.0
            }
            #[inline(always)]
            fn from_parts(re: f64, _: f64) -> Self {
                re as $real
            }
            #[inline(always)]
            fn conjugate(self) -> Self {
                self
            }
            #[inline(always)]
            fn over(self, divisor: Self) -> Self {
                self / divisor
            }
        }

        impl Scalar for Complex<$real> {}
        impl Field for Complex<$real> {
            type Real = $real;
            type Single = Complex<f32>;
            type Double = Complex<f64>;
            const ZERO: Self = Complex::new(0.0, 0.0);
            const ONE: Self = Complex::new(1.0, 0.0);
            const IS_COMPLEX: bool = true;
            const IS_SINGLE: bool = $single;
            #[inline(always)]
            fn real(self) -> f64 {
                self.re as f64
            }
            #[inline(always)]
            fn imag(self) -> f64 {
                self.im as f64
            }
            #[inline(always)]
            fn from_parts(re: f64, im: f64) -> Self {
                Complex::new(re as $real, im as $real)
            }
            #[inline(always)]
            fn conjugate(self) -> Self {
                self.conj()
            }
            // Smith's algorithm.
            #[inline]
            fn over(self, by: Self) -> Self {
                if by.im == 0.0 {
                    Complex::new(self.re / by.re, self.im / by.re)
                } else if by.re.abs() >= by.im.abs() {
                    let ratio = by.im / by.re;
                    let size = by.re + by.im * ratio;
                    Complex::new((self.re + self.im * ratio) / size, (self.im - self.re * ratio) / size)
                } else {
                    let ratio = by.re / by.im;
                    let size = by.re * ratio + by.im;
                    Complex::new((self.re * ratio + self.im) / size, (self.im * ratio - self.re) / size)
                }
            }
        }
    };
}
scalars!(f32, true);
scalars!(f64, false);

/// An integer type that rows and columns can be given in: `i32`, `u32`, `i64`, `u64` or `usize`.
pub trait Index: Position {}

/// The conversion behind [`Index`]. Not exported.
pub trait Position: Copy + Display + Send + Sync + 'static {
    /// A negative index becomes one that is out of every range.
    #[doc(hidden)]
    fn position(self) -> usize;
}

macro_rules! indices {
    ($($int:ty),*) => {$(
        impl Index for $int {}
        impl Position for $int {
            #[inline(always)]
            fn position(self) -> usize {
                self as i64 as usize
            }
        }
    )*};
}
indices!(i32, u32, i64, u64, usize);

/// Which form of an operator to apply.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Op {
    /// A itself.
    #[default]
    Plain,
    /// Aᵀ.
    Transpose,
    /// The conjugate transpose Aᴴ, which is Aᵀ for real scalars.
    Adjoint,
}

/// The power of two at or just below `size`, or 1 if `size` is zero or not finite. It and its
/// reciprocal are both normal numbers, so scaling by either is exact.
pub(crate) fn power_of_two_near(size: f64) -> f64 {
    if size == 0.0 || !size.is_finite() {
        return 1.0;
    }
    f64::from_bits((size.abs().to_bits() >> 52).clamp(1, 2045) << 52)
}

/// The larger value, or NaN if either is.
#[inline(always)]
pub(crate) fn larger(a: f64, b: f64) -> f64 {
    if a.is_nan() || b.is_nan() {
        f64::NAN
    } else if a.total_cmp(&b).is_ge() {
        a
    } else {
        b
    }
}

/// The smaller value, or NaN if either is.
#[inline(always)]
pub(crate) fn smaller(a: f64, b: f64) -> f64 {
    if a.is_nan() || b.is_nan() { f64::NAN } else { -larger(-a, -b) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn complex_division_survives_extreme_sizes() {
        for size in [1e-200, 1.0, 1e200] {
            let quotient = Complex::new(3.0 * size, 4.0 * size).over(Complex::new(size, 2.0 * size));
            assert!((quotient - Complex::new(2.2, -0.4)).norm() < 1e-15);
        }
    }

    #[test]
    fn a_modulus_survives_extreme_sizes() {
        for exponent in [-1060, -600, -512, 0, 510, 1000] {
            let size = 2f64.powi(exponent / 2).powi(2);
            assert_eq!(Complex::new(3.0 * size, -4.0 * size).modulus(), 5.0 * size);
        }
        assert!(Complex::new(f64::NAN, f64::INFINITY).modulus().is_nan());
    }

    #[test]
    fn powers_of_two_have_normal_reciprocals() {
        assert_eq!(power_of_two_near(5.0), 4.0);
        for size in [5e-324, f64::MAX, 0.0, f64::NAN] {
            assert!(power_of_two_near(size).recip().is_normal());
        }
    }
}
