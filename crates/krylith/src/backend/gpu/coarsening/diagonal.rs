//! A level's inverted diagonal, what is made from it, and the strength of its couplings.

use super::COARSENING;
use crate::backend::array::Array;
use crate::backend::coarsening::coupling::{Coupling, OPPOSED, OPPOSED_LIMIT, Weighing};
use crate::backend::coarsening::diagonal::{Balance, Diagonal};
use crate::backend::gpu::bsr::DeviceBsr;
use crate::backend::gpu::launch::{Kind, arguments};
use crate::backend::gpu::memory::Buffer;
use crate::base::error::Result;
use crate::base::scalar::Scalar;

pub(crate) fn invert<T: Scalar>(
    a: &DeviceBsr,
    magnitudes: &mut Array<f64>,
    is_finest: bool,
    noise: f64,
) -> Result<Diagonal<T>> {
    let gpu = a.gpu();
    let nodes = a.pattern.rows;
    let n = a.tile.height;
    let inverses = a.scalars(nodes * n * n)?;
    let magnitudes = magnitudes.device_output(gpu, 0)?.holding::<f64>(nodes * n);
    let row_sums = gpu.allocate::<f32>(if n == 1 { nodes } else { 0 })?;
    let scales = gpu.allocate::<f64>(if n == 1 { 0 } else { nodes * n })?;
    let pivots = gpu.allocate::<u32>(if n == 1 { 0 } else { nodes * n })?;
    let (kernel, own) = match n {
        1 => ("invert_scalar_diagonal", &arguments![row_sums][..]),
        _ => ("invert_block_diagonal", &arguments![scales, pivots][..]),
    };
    let arguments = [&a.square()[..], &arguments![is_finest, noise, magnitudes, inverses], own].concat();
    // SAFETY: each output has an item for each row, or a block for each node.
    let [rows, surplus, deficit, misalignment, negated_least, largest, from_end] =
        unsafe { gpu.figures(COARSENING.of(a.kind), kernel, nodes, 4, &arguments) }?;
    Ok(Diagonal {
        block_size: n,
        inverses: a.output(inverses),
        row_sums: a.output(row_sums),
        range: [-negated_least, largest],
        balance: Balance { rows, surplus, deficit, misalignment },
        first_singular: (from_end > 0.0).then(|| nodes - from_end as usize),
    })
}

fn converted<S: Scalar>(a: &DeviceBsr, values: Buffer) -> Result<Array<S>> {
    let len = values.bytes() / a.kind.bytes();
    let out = a.gpu().allocate::<S>(len)?;
    a.gpu().convert((a.kind, &values), None, 1.0, len, 1, (Kind::of::<S>(), &out))?;
    Ok(a.output(out))
}

pub(crate) fn weighted<T: Scalar, S: Scalar>(
    a: &DeviceBsr,
    inverses: &Array<T>,
    row_sums: Option<&Array<f32>>,
    weight: f64,
    conjugates: bool,
) -> Result<Array<S>> {
    let len = inverses.len();
    let out = a.scalars(len)?;
    let arguments = arguments![len, a.input(inverses, len)?, a.optional(row_sums, len)?, weight, conjugates, out];
    // SAFETY: all have this length.
    unsafe { a.coarsen("weigh_inverses", len, &[&arguments]) }?;
    converted(a, out)
}

pub(crate) fn random_start<T: Scalar, S: Scalar>(
    a: &DeviceBsr,
    inverses: &Array<T>,
    first: usize,
    factor: f64,
) -> Result<Array<S>> {
    let n = a.tile.height;
    let rows = a.pattern.rows * n;
    let out = a.scalars(rows)?;
    // SAFETY: each row has a line of an inverse.
    unsafe {
        a.coarsen("draw_start", rows, &[&arguments![rows, n, first, factor, a.input(inverses, rows * n)?, out]])
    }?;
    converted(a, out)
}

pub(crate) fn unit_scales<T: Scalar>(a: &DeviceBsr, inverses: &Array<T>) -> Result<Array<f64>> {
    let n = a.tile.height;
    let rows = a.pattern.rows * n;
    let scales = a.gpu().allocate::<f64>(rows)?;
    // SAFETY: each row has a line of an inverse.
    unsafe { a.coarsen("find_unit_scales", rows, &[&arguments![rows, n, a.input(inverses, rows * n)?, scales]]) }?;
    Ok(a.output(scales))
}

pub(crate) fn couplings<T: Scalar>(a: &DeviceBsr, weighing: &Weighing<T>) -> Result<Coupling> {
    let gpu = a.gpu();
    let nodes = a.pattern.rows;
    let columns = a.pattern.width * a.tile.width;
    let weights = gpu.allocate::<f32>(a.pattern.entries())?;
    let thresholds = gpu.allocate::<f32>(nodes)?;
    let absolute = gpu.allocate::<f64>(a.pattern.width)?;
    let inputs = arguments![
        a.input(weighing.inverses, nodes)?,
        a.optional(weighing.candidate, columns)?,
        a.optional(weighing.scales, columns)?,
    ];
    let limits =
        arguments![weighing.strength, f64::from(weighing.dominant()), f64::from(OPPOSED), f64::from(OPPOSED_LIMIT)];
    // SAFETY: the inputs cover the columns.
    unsafe {
        a.coarsen(
            "weigh_couplings",
            nodes,
            &[&a.square(), &inputs, &limits, &arguments![weights, thresholds, absolute]],
        )
    }?;
    Ok(Coupling {
        weights: a.output(weights),
        thresholds: a.output(thresholds),
        absolute: a.output(absolute),
        signed: weighing.scales.is_none(),
    })
}
