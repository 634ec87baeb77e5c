//! Finds a near-null vector, and makes several orthonormal on each aggregate.

use crate::backend::array::Array;
use crate::backend::coarsening::aggregation::Aggregates;
use crate::backend::gpu::bsr::DeviceBsr;
use crate::backend::gpu::launch::arguments;
use crate::base::error::Result;
use crate::base::scalar::Scalar;

/// Runs a kernel that writes a value for each node, into an array with room for the ghosts'.
///
/// # Safety
/// The arguments are the kernel's but the last, and cover what it reads.
unsafe fn for_nodes<T: Scalar>(a: &DeviceBsr, kernel: &'static str, arguments: &[&[u64]]) -> Result<Array<T>> {
    let out = a.scalars(a.pattern.width)?;
    // SAFETY: the caller's promise.
    unsafe { a.coarsen(kernel, a.pattern.rows, &[&arguments.concat()[..], &arguments![out]]) }?;
    Ok(a.output(out))
}

pub(crate) fn start_relaxing<T: Scalar>(a: &DeviceBsr, inverses: &Array<T>, rescaled: Option<f64>) -> Result<Array<T>> {
    let nodes = a.pattern.rows;
    // SAFETY: there is an inverse for each node.
    unsafe { for_nodes(a, "start_relaxing", &[&arguments![nodes, rescaled.unwrap_or(0.0), a.input(inverses, nodes)?]]) }
}

pub(crate) fn relax<T: Scalar>(a: &DeviceBsr, inverses: &Array<T>, damping: f64, x: &Array<T>) -> Result<Array<T>> {
    let inputs = arguments![a.input(inverses, a.pattern.rows)?, damping, a.input(x, a.pattern.width)?];
    // SAFETY: their lengths were checked.
    unsafe { for_nodes(a, "relax_candidate", &[&a.square(), &inputs]) }
}

pub(crate) fn start_phases<T: Scalar>(a: &DeviceBsr, aggregates: &Aggregates) -> Result<Array<T>> {
    let nodes = a.pattern.rows;
    // SAFETY: there is an ordinal for each node.
    unsafe { for_nodes(a, "start_phases", &[&arguments![nodes, a.input(&aggregates.ordinals, nodes)?]]) }
}

pub(crate) fn spread_phases<T: Scalar>(
    a: &DeviceBsr,
    inverses: &Array<T>,
    aggregates: &Aggregates,
    is_last: bool,
    phases: &Array<T>,
) -> Result<Array<T>> {
    let width = a.pattern.width;
    let inputs = arguments![
        a.input(inverses, a.pattern.rows)?,
        a.input(&aggregates.of, width)?,
        is_last,
        a.input(phases, width)?
    ];
    // SAFETY: their lengths were checked.
    unsafe { for_nodes(a, "spread_phases", &[&a.square(), &inputs]) }
}

pub(crate) fn grams<T: Scalar>(
    a: &DeviceBsr,
    aggregates: &Aggregates,
    count: usize,
    values: &Array<T>,
) -> Result<Array<T>> {
    let nodes = a.pattern.rows;
    let size = a.tile.height;
    let coarse = aggregates.numbering.len();
    // The nodes that are in no aggregate come last.
    let members = a.gpu().sort_first(nodes, a.input(&aggregates.of, nodes)?, None, coarse)?;
    let grams = a.scalars(coarse * count * count)?;
    let values = a.input(values, nodes * size * count)?;
    let arguments = arguments![coarse, nodes, size, count, members.keys, members.origins, values, grams];
    // SAFETY: the members are nodes.
    unsafe { a.coarsen("sum_grams", coarse * count * count, &[&arguments]) }?;
    Ok(a.output(grams))
}

pub(crate) fn factor_grams<T: Scalar>(
    a: &DeviceBsr,
    grams: &Array<T>,
    owned: usize,
    count: usize,
    dependent: f64,
) -> Result<[Array<T>; 2]> {
    let len = owned * count * count;
    let triangles = a.gpu().zeroed::<T>(len)?;
    let inverses = a.gpu().zeroed::<T>(grams.len())?;
    // SAFETY: all three have a square for each of those aggregates.
    unsafe {
        a.coarsen(
            "factor_grams",
            owned,
            &[&arguments![owned, count, dependent, a.input(grams, len)?, triangles, inverses]],
        )
    }?;
    Ok([triangles, inverses].map(|squares| a.output(squares)))
}
