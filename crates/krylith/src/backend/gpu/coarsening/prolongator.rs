//! The prolongator, smoothed or not.

use crate::backend::coarsening::prolongator::{Interpolation, Smoothing};
use crate::backend::cpu::sparse::bsr::Tile;
use crate::backend::gpu::bsr::DeviceBsr;
use crate::backend::gpu::csr::DevicePattern;
use crate::backend::gpu::launch::{ABSENT, arguments};
use crate::backend::gpu::memory::Buffer;
use crate::base::error::Result;
use crate::base::scalar::Scalar;

/// Keeps only each node's own aggregate.
const TENTATIVE: Smoothing = Smoothing { damping: 0.0, most: 1, least_share: 0.0, filter: 1.0 };

/// Without `smoothing` it is the tentative one.
pub(crate) fn prolongator<T: Scalar>(
    a: &DeviceBsr,
    from: &Interpolation<T>,
    smoothing: Option<Smoothing>,
) -> Result<DeviceBsr> {
    let gpu = a.gpu();
    let nodes = a.pattern.rows;
    let n = a.tile.height;
    let count = from.count;
    let numbering = &from.aggregates.numbering;
    let Smoothing { damping, most, least_share, filter } = smoothing.unwrap_or(TENTATIVE);
    let filter = f64::from(filter);
    let weights = a.input(&from.coupling.weights, a.pattern.entries())?;
    let thresholds = a.input(&from.coupling.thresholds, nodes)?;
    let aggregates = a.input(&from.aggregates.of, a.pattern.width)?;
    let candidates =
        a.optional(from.candidates, if smoothing.is_some() { a.pattern.width } else { nodes } * n * count)?;

    let starts = gpu.zeroed::<u64>(nodes + 1)?;
    let choose = |columns: Option<&Buffer>, values: Option<&Buffer>, shares: Option<&Buffer>| {
        let graph = arguments![nodes, a.pattern.starts, a.pattern.columns, weights, thresholds, aggregates];
        let rules =
            arguments![numbering.owned, numbering.ghosts_below(), damping, most, f64::from(least_share), filter];
        // SAFETY: the inputs cover the columns, and the second call writes what the first counted.
        unsafe {
            a.coarsen(
                "choose_aggregates",
                nodes,
                &[&graph, &rules, &arguments![candidates, starts, columns, values, shares]],
            )
        }
    };
    choose(ABSENT, ABSENT, ABSENT)?;
    let blocks = gpu.offsets_from_counts(&starts)?;
    let len = blocks * n * count;
    let columns = gpu.allocate::<u32>(blocks)?;
    let values = a.scalars(len)?;

    if from.coupling.signed && smoothing.is_some() {
        choose(Some(&columns), Some(&values), ABSENT)?;
    } else {
        let shares = gpu.allocate::<f64>(blocks)?;
        choose(Some(&columns), ABSENT, Some(&shares))?;
        let sums = smoothing.map(|_| a.scalars(len)).transpose()?;
        if let Some(sums) = &sums {
            let candidates = candidates.expect("values wherever weights have no signs");
            let inputs = arguments![blocks, count, weights, thresholds, filter, aggregates, candidates];
            // SAFETY: there is a sum for each value.
            unsafe {
                a.coarsen("sum_by_aggregate", len, &[&a.square(), &inputs, &arguments![starts, columns, shares, sums]])
            }?;
        }
        let shape = arguments![nodes, n, blocks, count];
        let inputs = arguments![damping, a.input(from.inverses, nodes * n * n)?, aggregates, candidates];
        // SAFETY: as above.
        unsafe {
            a.coarsen("take_jacobi_step", len, &[&shape, &inputs, &arguments![starts, columns, sums.as_ref(), values]])
        }?;
        if let Some(bases) = a.optional(from.orthonormalisers, numbering.len() * count * count)? {
            // SAFETY: each aggregate has a basis.
            unsafe { a.coarsen("change_basis", blocks * n, &[&shape, &arguments![starts, columns, bases, values]]) }?;
        }
    }
    Ok(a.like(DevicePattern::new(numbering.len(), starts, columns), Tile { height: n, width: count }, values))
}
