//! The types of values, as C names them.

use crate::arguments::invalid;
use krylith::{Result, Scalar};
use std::ffi::c_int;

/// The type of a matrix's values, and of all the vectors and coefficients that go with it.
pub type KrylithScalar = c_int;

/// float
pub const KRYLITH_FLOAT: KrylithScalar = 1;
/// double
pub const KRYLITH_DOUBLE: KrylithScalar = 2;
/// float _Complex, or std::complex<float>
pub const KRYLITH_COMPLEX_FLOAT: KrylithScalar = 3;
/// double _Complex, or std::complex<double>
pub const KRYLITH_COMPLEX_DOUBLE: KrylithScalar = 4;

/// The type of a field's points, or of a reduction's results: a KrylithScalar, or one of the integers.
pub type KrylithElement = c_int;

pub const KRYLITH_INT8: KrylithElement = 5;
pub const KRYLITH_INT16: KrylithElement = 6;
pub const KRYLITH_INT32: KrylithElement = 7;
pub const KRYLITH_INT64: KrylithElement = 8;
pub const KRYLITH_UINT8: KrylithElement = 9;
pub const KRYLITH_UINT16: KrylithElement = 10;
pub const KRYLITH_UINT32: KrylithElement = 11;
pub const KRYLITH_UINT64: KrylithElement = 12;

/// Evaluates the body with the type of a checked [`KrylithScalar`].
macro_rules! for_scalar {
    ($scalar:expr, $T:ident => $body:expr) => {
        $crate::scalar::for_scalar!(@among $scalar, $T => $body;
            KRYLITH_FLOAT f32,
            KRYLITH_DOUBLE f64,
            KRYLITH_COMPLEX_FLOAT krylith::Complex<f32>,
            KRYLITH_COMPLEX_DOUBLE krylith::Complex<f64>)
    };
    (@among $given:expr, $T:ident => $body:expr; $($name:ident $type:ty),*) => {
        match $given {
            $($crate::scalar::$name => {
                type $T = $type;
                $body
            })*
            _ => unreachable!("the type has been checked"),
        }
    };
}

/// The same for a [`KrylithElement`].
macro_rules! for_element {
    ($element:expr, $T:ident => $body:expr) => {
        $crate::scalar::for_scalar!(@among $element, $T => $body;
            KRYLITH_FLOAT f32,
            KRYLITH_DOUBLE f64,
            KRYLITH_COMPLEX_FLOAT krylith::Complex<f32>,
            KRYLITH_COMPLEX_DOUBLE krylith::Complex<f64>,
            KRYLITH_INT8 i8,
            KRYLITH_INT16 i16,
            KRYLITH_INT32 i32,
            KRYLITH_INT64 i64,
            KRYLITH_UINT8 u8,
            KRYLITH_UINT16 u16,
            KRYLITH_UINT32 u32,
            KRYLITH_UINT64 u64)
    };
}
pub(crate) use {for_element, for_scalar};

pub fn scalar_of<T: Scalar>() -> KrylithScalar {
    scalar_with(T::IS_COMPLEX, T::IS_SINGLE)
}

pub fn scalar_with(is_complex: bool, is_single: bool) -> KrylithScalar {
    match (is_complex, is_single) {
        (false, true) => KRYLITH_FLOAT,
        (false, false) => KRYLITH_DOUBLE,
        (true, true) => KRYLITH_COMPLEX_FLOAT,
        (true, false) => KRYLITH_COMPLEX_DOUBLE,
    }
}

pub fn check_scalar(scalar: KrylithScalar) -> Result<()> {
    match scalar {
        KRYLITH_FLOAT..=KRYLITH_COMPLEX_DOUBLE => Ok(()),
        _ => Err(invalid(format!("`scalar` is {scalar}, which is no type of a matrix or a vector"))),
    }
}

pub fn check_element(element: KrylithElement) -> Result<()> {
    match element {
        KRYLITH_FLOAT..=KRYLITH_UINT64 => Ok(()),
        _ => Err(invalid(format!("`element` is {element}, which is no type"))),
    }
}

/// Fails unless the handle that the caller knows as `name`, whose type is `found`, has the type `T`.
pub fn check_type<T: Scalar>(found: KrylithScalar, name: &str) -> Result<()> {
    let needed = scalar_of::<T>();
    if found == needed {
        return Ok(());
    }
    let [found, needed] = [found, needed].map(|scalar| match scalar {
        KRYLITH_FLOAT => "KRYLITH_FLOAT",
        KRYLITH_DOUBLE => "KRYLITH_DOUBLE",
        KRYLITH_COMPLEX_FLOAT => "KRYLITH_COMPLEX_FLOAT",
        _ => "KRYLITH_COMPLEX_DOUBLE",
    });
    Err(invalid(format!("`{name}` has another scalar type, {found}, than the {needed} that is needed")))
}
