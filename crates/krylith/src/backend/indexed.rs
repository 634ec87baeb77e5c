//! Kernels that move entries between places, or between scalar types. Indices and lengths name rows,
//! which have any number of columns.

use super::array::Array;
use super::columns::same_columns;
use super::cpu;
use super::gpu::launch::Kind;
use super::product::Finish;
use crate::base::error::Result;
use crate::base::scalar::Scalar;

/// `out[k] = from[indices[k]]`; the rest of `out` stays.
pub(crate) fn gather<T: Scalar>(from: &Array<T>, indices: &Array<u32>, out: &mut Array<T>) -> Result<()> {
    let executor = from.executor();
    let columns = same_columns(from, out)?;
    executor.tally.kernel::<T>(0, indices.len() * (4 + 2 * columns * size_of::<T>()));
    if let Some(gpu) = &executor.gpu {
        let out = out.device_output(gpu, indices.len() * columns)?;
        // SAFETY: indices come from plans for a layout, and the callers check their vectors against it.
        return unsafe { gpu.gather(Kind::of::<T>(), from.device(gpu)?, indices.device(gpu)?, columns, out) };
    }
    cpu::indexed::gather(&executor.team, from.host()?, indices.host()?, columns, out.host_mut()?);
    Ok(())
}

/// Fills `out` with one component of each block of `size` entries.
pub(crate) fn component<T: Scalar>(from: &Array<T>, component: usize, size: usize, out: &mut Array<T>) -> Result<()> {
    assert!(component < size);
    let executor = from.executor();
    let len = out.len();
    executor.tally.kernel::<T>(0, len * 2 * size_of::<T>());
    if let Some(gpu) = &executor.gpu {
        return gpu.component(Kind::of::<T>(), from.device(gpu)?, [component, size, len], out.device_output(gpu, len)?);
    }
    let from = from.host()?;
    executor.team.fill(out.host_mut()?, |block| from[block * size + component]);
    Ok(())
}

/// Treats `sums[k]` as the sum of row `rows[k]` of a product with `x`, and finishes that row of
/// `y`; the rest of `y` stays. The rows are distinct.
pub(crate) fn scatter<T: Scalar>(
    sums: &Array<T>,
    rows: &Array<u32>,
    finish: Finish<&Array<T>>,
    x: &Array<T>,
    y: &mut Array<T>,
) -> Result<()> {
    let columns = finish.columns(sums, y)?;
    if matches!(finish, Finish::Relax { .. }) {
        same_columns(x, y)?;
    }
    sums.executor().tally.kernel::<T>(0, rows.len() * (4 + (1 + finish.streams()) * columns * size_of::<T>()));
    if let Some(gpu) = &sums.executor().gpu {
        let (finish, y) = (finish.try_map(|array| array.device(gpu))?, y.device_output(gpu, 0)?);
        // SAFETY: as in `gather`.
        return unsafe {
            gpu.scatter(Kind::of::<T>(), columns, sums.device(gpu)?, rows.device(gpu)?, finish, x.device(gpu)?, y)
        };
    }
    cpu::indexed::scatter(
        &sums.executor().team,
        sums.host()?,
        rows.host()?,
        columns,
        finish.try_map(Array::host)?,
        x.host()?,
        y.host_mut()?,
    );
    Ok(())
}

/// `out[i] = from[i] * weights[i] * factor` for `i < rows`, formed in double precision and rounded
/// to the type of `out`. The weights are real, and have one column.
pub(crate) fn convert<T: Scalar, U: Scalar>(
    from: &Array<T>,
    weights: Option<&Array<f64>>,
    factor: f64,
    rows: usize,
    out: &mut Array<U>,
) -> Result<()> {
    let executor = from.executor();
    let columns = same_columns(from, out)?;
    let len = rows * columns;
    executor.tally.kernel::<T>(len, len * (size_of::<T>() + size_of::<U>()) + weights.map_or(0, |_| 8 * rows));
    if let Some(gpu) = &executor.gpu {
        let (weights, out) = (weights.map(|weights| weights.device(gpu)).transpose()?, out.device_output(gpu, len)?);
        return gpu.convert(
            (Kind::of::<T>(), from.device(gpu)?),
            weights,
            factor,
            rows,
            columns,
            (Kind::of::<U>(), out),
        );
    }
    let weights = weights.map(Array::host).transpose()?;
    cpu::indexed::convert(&executor.team, from.host()?, weights, factor, columns, &mut out.host_mut()?[..len]);
    Ok(())
}
