//! Kernels between single columns and arrays that hold several side by side.

use super::array::Array;
use super::indexed;
use crate::base::error::Result;
use crate::base::scalar::{Scalar, larger};

/// Copies `count` single columns into the first ones of `out`, and zeros into the rest.
pub(crate) fn pack<'a, T: Scalar>(
    source: &dyn Fn(usize) -> &'a Array<T>,
    count: usize,
    out: &mut Array<T>,
) -> Result<()> {
    let width = out.columns();
    let out = out.host_mut()?;
    out.fill(T::ZERO);
    for column in 0..count {
        for (row, &entry) in out.chunks_exact_mut(width).zip(source(column).host()?) {
            row[column] = entry;
        }
    }
    Ok(())
}

/// Copies the first columns of `from` out.
pub(crate) fn unpack<T: Scalar>(from: &Array<T>, targets: &mut dyn Iterator<Item = &mut Array<T>>) -> Result<()> {
    for (column, target) in targets.enumerate() {
        for (entry, row) in target.host_mut()?.iter_mut().zip(from.host()?.chunks_exact(from.columns())) {
            *entry = row[column];
        }
    }
    Ok(())
}

/// The largest modulus in each column, or NaN.
pub(crate) fn peaks<T: Scalar>(from: &Array<T>, peaks: &mut [f64]) -> Result<()> {
    peaks.fill(0.0);
    for row in from.host()?.chunks_exact(from.columns()) {
        peaks.iter_mut().zip(row).for_each(|(peak, entry)| *peak = larger(*peak, entry.modulus()));
    }
    Ok(())
}

/// The first `rows` of `from`, each column times its factor, formed in double precision.
pub(crate) fn convert<T: Scalar, U: Scalar>(
    from: &Array<T>,
    factors: &[f64],
    rows: usize,
    out: &mut Array<U>,
) -> Result<()> {
    if let [factor] = *factors {
        return indexed::convert(from, None, factor, rows, out);
    }
    let entries = from.host()?[..rows * factors.len()].iter().zip(factors.iter().cycle());
    for (out, (entry, factor)) in out.host_mut()?.iter_mut().zip(entries) {
        *out = U::from_parts(entry.real() * factor, entry.imag() * factor);
    }
    Ok(())
}
