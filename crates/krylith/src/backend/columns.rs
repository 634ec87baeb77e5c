//! Kernels between single columns and arrays that hold several side by side.

use super::array::Array;
use super::cpu::team::pieces;
use super::gpu::columns::Strip;
use super::gpu::launch::Kind;
use super::{cpu, indexed};
use crate::base::error::{Result, ensure};
use crate::base::scalar::Scalar;

/// The most single columns that a kernel takes at once; `EACH_COLUMN` in `gpu/kernels/columns.h`.
pub(super) const GROUP: usize = 16;

/// The number of columns of a kernel's input, which its output must have too.
pub(crate) fn same_columns<T: Scalar, U: Scalar>(x: &Array<T>, y: &Array<U>) -> Result<usize> {
    let columns = x.columns();
    ensure!(y.columns() == columns, "the vector for the result has {} columns, but {columns} are needed", y.columns());
    Ok(columns)
}

/// Copies `count` single columns into the first ones of `out`, and zeros into the rest.
pub(crate) fn pack<'a, T: Scalar>(
    source: &dyn Fn(usize) -> &'a Array<T>,
    count: usize,
    out: &mut Array<T>,
) -> Result<()> {
    let executor = out.executor().clone();
    let rows = out.rows();
    let columns = out.columns();
    assert!(count <= columns);
    executor.tally.kernel::<T>(0, (count + columns) * rows * size_of::<T>());
    for own in pieces(columns, GROUP) {
        let given = (own.start..own.end.min(count)).map(source);
        if let Some(gpu) = &executor.gpu {
            let buffer = out.device_output(gpu, rows * columns)?;
            let sources = group(given.map(|source| source.device(gpu).map(Some)))?;
            gpu.pack(sources, Strip { kind: Kind::of::<T>(), buffer, rows, columns, own })?;
        } else {
            let sources = group(given.map(|source| source.host().map(Some)))?;
            cpu::columns::pack(&executor.team, &sources[..own.len()], own.start, columns, out.host_mut()?);
        }
    }
    Ok(())
}

/// Copies the first columns of `from` out, down to so many rows.
pub(crate) fn unpack<T: Scalar>(
    from: &Array<T>,
    rows: usize,
    targets: &mut dyn Iterator<Item = &mut Array<T>>,
) -> Result<()> {
    let executor = from.executor();
    let columns = from.columns();
    for first in (0..columns).step_by(GROUP) {
        let mut count = 0;
        let given = targets.take(GROUP).inspect(|_| count += 1);
        if let Some(gpu) = &executor.gpu {
            let targets = group(given.map(|target| target.device_output(gpu, rows).map(Some)))?;
            let buffer = from.device(gpu)?;
            gpu.unpack(Strip { kind: Kind::of::<T>(), buffer, rows, columns, own: first..first + count }, targets)?;
        } else {
            let mut targets = group(given.map(Array::host_mut))?;
            cpu::columns::unpack(
                &executor.team,
                &from.host()?[..rows * columns],
                first,
                columns,
                &mut targets[..count],
            );
        }
        executor.tally.kernel::<T>(0, 2 * count * rows * size_of::<T>());
    }
    Ok(())
}

/// The items, and then defaults, without an allocation.
fn group<I: Default>(items: impl Iterator<Item = Result<I>>) -> Result<[I; GROUP]> {
    let mut group: [I; GROUP] = Default::default();
    for (place, item) in group.iter_mut().zip(items) {
        *place = item?;
    }
    Ok(group)
}

/// The largest modulus in each column, or NaN.
pub(crate) fn peaks<T: Scalar>(from: &Array<T>, peaks: &mut [f64]) -> Result<()> {
    let executor = from.executor();
    let peaks = &mut peaks[..from.columns()];
    executor.tally.kernel::<T>(0, from.len() * size_of::<T>());
    if let Some(gpu) = &executor.gpu {
        return gpu.peaks(Kind::of::<T>(), from.device(gpu)?, from.rows(), peaks);
    }
    cpu::columns::peaks(&executor.team, from.host()?, peaks);
    Ok(())
}

/// The first `rows` of `from`, each column times its factor, formed in double precision.
pub(crate) fn convert<T: Scalar, U: Scalar>(
    from: &Array<T>,
    factors: &[f64],
    rows: usize,
    out: &mut Array<U>,
) -> Result<()> {
    let factors = &factors[..same_columns(from, out)?];
    if let [factor] = *factors {
        return indexed::convert(from, None, factor, rows, out);
    }
    let executor = from.executor();
    let len = rows * factors.len();
    executor.tally.kernel::<T>(len, len * (size_of::<T>() + size_of::<U>()));
    if let Some(gpu) = &executor.gpu {
        let out = out.device_output(gpu, len)?;
        return pieces(factors.len(), GROUP).try_for_each(|own| {
            let from = Strip { kind: Kind::of::<T>(), buffer: from.device(gpu)?, rows, columns: factors.len(), own };
            gpu.convert_columns(from, factors, Kind::of::<U>(), out)
        });
    }
    cpu::columns::convert(&executor.team, from.host()?, factors, &mut out.host_mut()?[..len]);
    Ok(())
}
