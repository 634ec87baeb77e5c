//! Finds the factors of the rows that make a matrix symmetric, if there are any.
//!
//! uᵢ aᵢⱼ = uⱼ aⱼᵢ gives each from a neighbour's. So signs and units of any pattern are undone exactly.

use crate::backend::cpu::memory;
use crate::backend::cpu::rows::largest;
use crate::backend::cpu::sparse::bsr::Row;
use crate::backend::excerpt::Excerpt;
use crate::base::error::Result;
use crate::base::scalar::Scalar;
use crate::data::matrix::Matrix;
use crate::data::vector::Vector;
use std::collections::{HashMap, VecDeque};

/// Below this share of its row's largest, an entry may be mostly rounding.
const FAINT: f64 = 1e-7;
const MOST_MISMATCH: f64 = 1e-4;
const SAMPLE_ENTRIES: usize = 4000;
/// Convection is made symmetric by factors that grow along the flow. Beyond this ratio they do more harm than good.
const WIDEST_RANGE: f64 = 1e12;

/// The entry of a row in a global column.
fn entry<T: Scalar>(a: &Matrix<T>, local: &Excerpt<T>, row: usize, column: usize) -> T {
    let Row { columns, values } = local.row(row);
    columns.binary_search_by_key(&column, |&other| a.global_column(other)).map_or(T::ZERO, |at| values[at])
}

/// The entries of a row that tell something, apart from the diagonal.
fn clear_entries<T: Scalar>(local: &Excerpt<T>, row: usize) -> impl Iterator<Item = (u32, T)> {
    let least = FAINT.max(T::EPSILON / MOST_MISMATCH) * largest(local.row(row).values);
    local.pairs(row).filter(move |entry| entry.0 as usize != row && entry.1.modulus() > least)
}

/// Whether the factors agree around the cycles of a ball of this rank's rows.
fn agree_nearby<T: Scalar>(a: &Matrix<T>) -> Result<bool> {
    const RUN: usize = 1024;
    let first = a.layout().owned().start;
    let len = a.layout().local_len();
    let is_fixed = |local: &Excerpt<T>, row: usize| clear_entries(local, row).next().is_none();
    let mut local = a.entries().excerpt([])?;
    let mut layer = Vec::new();
    for start in (len / 2..len).step_by(RUN) {
        local.fetch(start..start + RUN)?;
        layer.extend((start..len.min(start + RUN)).find(|&row| !is_fixed(&local, row)));
        if !layer.is_empty() {
            break;
        }
    }
    let mut factors: HashMap<usize, T> = layer.iter().map(|&row| (row, T::ONE)).collect();
    let mut seen = 0;
    while !layer.is_empty() && seen < SAMPLE_ENTRIES {
        local.fetch_around(layer.iter().copied(), 1, usize::MAX)?;
        for row in std::mem::take(&mut layer) {
            if seen >= SAMPLE_ENTRIES {
                break;
            }
            let others = clear_entries(&local, row).map(|(column, value)| (column as usize, value));
            for (other, value) in others.filter(|&(other, _)| other < len && !is_fixed(&local, other)) {
                let factor = factors[&row] * value.over(entry(a, &local, other, first + row));
                let known = *factors.entry(other).or_insert_with(|| {
                    layer.push(other);
                    factor
                });
                let agrees = (factor - known).modulus() <= MOST_MISMATCH * known.modulus();
                if !agrees {
                    return Ok(false);
                }
                seen += 1;
            }
        }
    }
    Ok(true)
}

/// Whether they do so on every rank. Collective.
pub(crate) fn may_be_symmetrised<T: Scalar>(a: &Matrix<T>) -> Result<bool> {
    let ranks = a.context().communicator();
    Ok(!ranks.any(!ranks.agree(agree_nearby(a))?)?)
}

struct Spread<'a, T: Scalar> {
    a: &'a Matrix<T>,
    local: &'a Excerpt<'a, T>,
    /// Zero where they are not yet known.
    factors: Vec<T>,
    queue: VecDeque<usize>,
}

impl<T: Scalar> Spread<'_, T> {
    /// Gives a row its factor, and all this rank's rows that it leads to.
    fn start(&mut self, origin: usize, factor: T) {
        let Spread { a, local, factors, queue } = self;
        factors[origin] = factor;
        queue.push_back(origin);
        while let Some(row) = queue.pop_front() {
            for (other, value) in clear_entries(local, row) {
                if factors.get(other as usize) != Some(&T::ZERO) {
                    continue;
                }
                let factor = factors[row] * value.over(entry(a, local, other as usize, a.layout().owned().start + row));
                if factor.modulus().is_normal() {
                    factors[other as usize] = factor;
                    queue.push_back(other as usize);
                }
            }
        }
    }

    /// Goes on from the other ranks' rows, until none has more to tell. Collective.
    fn cross_ranks(&mut self, transposed: &Matrix<T>) -> Result<()> {
        let Spread { a, local, .. } = *self;
        let ranks = a.context().communicator();
        let mirrored = &ranks.agree(transposed.local().map(Excerpt::whole))?;
        loop {
            let ghosts = a.halo().fetch(&self.factors)?;
            let mut has_spread = false;
            for row in 0..local.rows() {
                let from_ghost = |(column, value): (u32, T)| {
                    let known = *ghosts.get((column as usize).checked_sub(local.rows())?)?;
                    let factor = known * entry(transposed, mirrored, row, a.global_column(column)).over(value);
                    factor.modulus().is_normal().then_some(factor)
                };
                if self.factors[row] == T::ZERO
                    && let Some(factor) = clear_entries(local, row).find_map(from_ghost)
                {
                    self.start(row, factor);
                    has_spread = true;
                }
            }
            if !ranks.any(has_spread)? {
                return Ok(());
            }
        }
    }
}

/// Each connected piece begins with a positive diagonal entry. Collective.
pub(super) fn symmetriser<T: Scalar>(a: &Matrix<T>) -> Result<Option<Vector<T>>> {
    if !may_be_symmetrised(a)? {
        return Ok(None);
    }
    let ranks = a.context().communicator();
    let local = &ranks.agree(a.local().map(Excerpt::whole))?;
    let transposed = (ranks.size() > 1).then(|| a.transpose()).transpose()?;
    let mut spread = Spread { a, local, factors: ranks.agree(memory::zeroed(local.rows()))?, queue: VecDeque::new() };
    let sign = |row: usize| T::from_real(entry(a, local, row, a.layout().owned().start + row).real().signum());
    for row in (0..local.rows()).filter(|&row| clear_entries(local, row).next().is_none()) {
        spread.factors[row] = sign(row);
    }
    loop {
        let own = if spread.factors.contains(&T::ZERO) { ranks.rank() } else { usize::MAX };
        let leader = ranks.fold(own, usize::min)?;
        if leader == usize::MAX {
            break;
        }
        for row in (0..local.rows()).filter(|_| own == leader) {
            if spread.factors[row] == T::ZERO {
                spread.start(row, sign(row));
            }
        }
        transposed.iter().try_for_each(|transposed| spread.cross_ranks(transposed))?;
    }
    let least =
        ranks.fold(spread.factors.iter().map(|factor| factor.modulus()).fold(f64::INFINITY, f64::min), f64::min)?;
    let factors = Vector::from_local(a.context(), a.layout(), spread.factors);
    Ok((factors.norm_inf()? <= WIDEST_RANGE * least).then_some(factors))
}
