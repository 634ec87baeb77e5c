//! The finest level's candidates, from what the caller knows of the system.

use super::candidates::{Candidates, Origin};
use crate::backend::array::Array;
use crate::backend::cpu::coarsening::dense::{add_outer_product, orthonormaliser};
use crate::backend::cpu::memory;
use crate::backend::rows::RowSummary;
use crate::base::error::{Result, ensure};
use crate::base::random::uniform;
use crate::base::scalar::{Scalar, power_of_two_near};
use crate::data::context::Context;
use crate::data::matrix::Matrix;
use crate::data::vector::Vector;
use crate::methods::hints::{Coordinates, Hint, Hints};

const MOST_VECTORS: usize = 32;

/// The caller's near-null vectors; else a constant for each unknown of a node, and the rotations if
/// the unknowns are displacements at the given coordinates. A null space adds what they lack. Collective.
pub(super) fn candidates<T: Scalar, D: Scalar>(a: &Matrix<T>, hints: &Hints<T>) -> Result<Candidates<D>> {
    if a.shape().0 == 0 {
        return Ok(Candidates::constant(Origin::Given));
    }
    let rows = a.layout().local_len();
    let size = a.block_size();
    let count = hints.near_null.len();
    ensure!(count <= MOST_VECTORS, "multigrid takes at most {MOST_VECTORS} near-null vectors, not {count}");
    let own = match hints.coordinates {
        _ if count > 0 => {
            hints.usage.mark(Hint::NearNull);
            side_by_side(a.context(), &hints.near_null)?
        }
        Some(Coordinates { ref values, dimension }) if matches!((dimension, size), (2, 2) | (3, 3 | 6)) => {
            hints.usage.mark(Hint::Coordinates);
            rigid_motions(a.context(), values, dimension, size)?
        }
        _ if size == 1 => Candidates::constant(Origin::Assumed),
        _ => {
            let unit = |at: usize| if at / size % size == at % size { D::ONE } else { D::ZERO };
            Candidates::given(
                a.context(),
                size,
                a.context().communicator().agree(memory::collected((0..rows * size).map(unit)))?,
            )
        }
    };
    if hints.null_space.is_empty() {
        return Ok(own);
    }
    if own.values.is_none()
        && let Some(merged) = merged(a, &hints.null_space)?
    {
        return Ok(merged);
    }
    let more = side_by_side(a.context(), &hints.null_space[..hints.null_space.len().min(MOST_VECTORS - own.count)])?;
    independent(a.context(), rows, &own, &more)
}

/// A node on rollers cannot follow every rigid motion. Collective.
pub(super) fn clear_fixed_rows<T: Scalar, D: Scalar>(a: &Matrix<T>, candidates: &mut Candidates<D>) -> Result<()> {
    let count = candidates.count;
    let Some(values) = candidates.values.as_mut().filter(|_| a.block_size() > 1) else { return Ok(()) };
    let isolation = a.summarise(RowSummary::Isolation)?;
    if isolation.norm_inf()? == 0.0 {
        return Ok(());
    }
    let (isolation, values) =
        a.context().communicator().agree(isolation.as_slice().and_then(|rows| Ok((rows, values.host_mut()?))))?;
    for (line, _) in values.chunks_exact_mut(count).zip(isolation).filter(|row| *row.1 != T::ZERO) {
        line.fill(D::ZERO);
    }
    Ok(())
}

fn side_by_side<T: Scalar, D: Scalar>(context: &Context, vectors: &[Vector<T>]) -> Result<Candidates<D>> {
    let count = vectors.len();
    let zeros =
        |first: &Vector<T>| first.context().communicator().agree(memory::zeroed(first.layout().local_len() * count));
    let mut values: Vec<D> = vectors.first().map_or(Ok(Vec::new()), zeros)?;
    for (k, vector) in vectors.iter().enumerate() {
        let largest = vector.norm_inf()?;
        ensure!(largest > 0.0 && largest.is_finite(), "near-null vector {} is zero or not finite", k + 1);
        let factor = power_of_two_near(largest).recip();
        for (line, entry) in values.chunks_exact_mut(count).zip(vector.as_slice()?) {
            line[k] = entry.cast::<D>().times(factor);
        }
    }
    Ok(Candidates::given(context, count, values))
}

/// With six unknowns a node, as in shells and frames, the last three are its rotations.
fn rigid_motions<D: Scalar>(context: &Context, points: &[f64], dimension: usize, size: usize) -> Result<Candidates<D>> {
    // The box's lower corner, negated, and its upper one.
    let mut corners = [f64::NEG_INFINITY; 6];
    for point in points.chunks_exact(dimension) {
        for (axis, &x) in point.iter().enumerate() {
            corners[axis] = corners[axis].max(-x);
            corners[3 + axis] = corners[3 + axis].max(x);
        }
    }
    context.communicator().fold_each(&mut corners, None, f64::max)?;
    let length = power_of_two_near((0..dimension).map(|axis| corners[3 + axis] + corners[axis]).fold(0.0, f64::max));
    let planes = &[(0, 1), (1, 2), (2, 0)][..2 * dimension - 3];
    let count = dimension + planes.len();
    let mut values: Vec<D> = context.communicator().agree(memory::zeroed(points.len() / dimension * size * count))?;
    for (block, point) in values.chunks_exact_mut(size * count).zip(points.chunks_exact(dimension)) {
        let offset = |axis: usize| D::from_real((point[axis] - 0.5 * (corners[3 + axis] - corners[axis])) / length);
        (0..dimension).for_each(|axis| block[axis * count + axis] = D::ONE);
        for (k, &(from, to)) in (dimension..).zip(planes) {
            block[from * count + k] = -offset(to);
            block[to * count + k] = offset(from);
            if size == 6 {
                block[(6 - from - to) * count + k] = D::from_real(length.recip());
            }
        }
    }
    Ok(Candidates::given(context, count, values))
}

fn is_constant<T: Scalar>(vector: &Vector<T>, tolerance: f64) -> Result<bool> {
    let mut deviation = vector.zeros_like()?;
    deviation.fill(vector.sum()?.times((vector.layout().global_len() as f64).recip()))?;
    deviation.axpy(-T::ONE, vector)?;
    Ok(deviation.norm_inf()? <= 0.25 * tolerance * vector.norm_inf()?)
}

/// One vector of which each null vector is a multiple on each connected piece, if there is one.
fn merged<T: Scalar, D: Scalar>(a: &Matrix<T>, null_space: &[Vector<T>]) -> Result<Option<Candidates<D>>> {
    let ranks = a.context().communicator();
    let tolerance = T::EPSILON.sqrt();
    if let [only] = null_space
        && is_constant(only, tolerance)?
    {
        return Ok(Some(Candidates::constant(Origin::Given)));
    }
    let local = ranks.agree(a.local())?;
    let mixture = |seed: u64| {
        let mut sum = vec![D::ZERO; local.rows()];
        for (k, vector) in null_space.iter().enumerate() {
            let factor = (1.0 + uniform::<f64>(seed, k)) / vector.norm_inf()?;
            sum.iter_mut().zip(vector.as_slice()?).for_each(|(sum, entry)| *sum += entry.cast::<D>().times(factor));
        }
        sum.extend(a.halo().fetch(&sum)?);
        Result::<_>::Ok(sum)
    };
    let mut first = mixture(0)?;
    let second = mixture(1)?;
    let mut proportional = true;
    let mut constant = true;
    for row in 0..local.rows() {
        for column in local.pairs(row).filter(|entry| entry.1 != T::ZERO).map(|entry| entry.0 as usize) {
            proportional &= (first[row] * second[column] - first[column] * second[row]).modulus() <= tolerance;
            constant &= (first[row] - first[column]).modulus() <= tolerance;
        }
    }
    if ranks.any(!proportional)? {
        return Ok(None);
    }
    if !ranks.any(!constant)? {
        return Ok(Some(Candidates::constant(Origin::Given)));
    }
    // Pieces that do not float keep the constant.
    first.truncate(local.rows());
    first.iter_mut().filter(|value| **value == D::ZERO).for_each(|value| *value = D::ONE);
    Ok(Some(Candidates::given(a.context(), 1, first)))
}

/// The vectors of both, without those that are combinations of earlier ones.
fn independent<'a, D: Scalar>(
    context: &Context,
    rows: usize,
    own: &'a Candidates<D>,
    more: &'a Candidates<D>,
) -> Result<Candidates<D>> {
    /// Leaves room for vectors that were given in single precision.
    const DEPENDENT: f64 = 1e-10;
    let count = own.count + more.count;
    let mut all = context.communicator().agree(memory::with_capacity(rows * count))?;
    let on_host =
        |part: &'a Candidates<D>| Result::<_>::Ok((part.count, part.values.as_ref().map(Array::host).transpose()?));
    let parts = [on_host(own)?, on_host(more)?];
    for (row, (count, values)) in (0..rows).flat_map(|row| parts.map(|part| (row, part))) {
        all.extend_from_slice(values.map_or(&[D::ONE], |values| &values[row * count..][..count]));
    }
    let [mut gram, mut triangle, mut inverse] = [(); 3].map(|()| vec![D::ZERO; count * count]);
    all.chunks_exact(count).for_each(|line| add_outer_product(line, &mut gram));
    context.communicator().fold_each(&mut gram, None, |a, b| a + b)?;
    orthonormaliser(count, &gram, DEPENDENT, &mut triangle, &mut inverse);
    let kept: Vec<usize> = (0..count).filter(|k| triangle[k * count + k] != D::ZERO).collect();
    let mut values = context.communicator().agree(memory::with_capacity(rows * kept.len()))?;
    values.extend(all.chunks_exact(count).flat_map(|line| kept.iter().map(|&k| line[k])));
    Ok(Candidates::given(context, kept.len().max(1), values))
}
