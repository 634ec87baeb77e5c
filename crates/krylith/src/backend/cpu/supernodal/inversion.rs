//! Selected inversion, after Takahashi: the inverse on the factors' pattern, from the roots to the leaves.
//!
//! Where a front's lines cross, Z = U⁻¹ D⁻¹ L⁻¹ follows from its panel and from the same part of its parent.
//! Z's rows go with the matrix's columns, and its columns with the rows.

use super::panel::{BLOCK, Panel, blocks};
use super::pivoting::invert_pair;
use super::product::Double;
use super::structure::ROOT;
use super::{LOWER, Supernodal, Symmetry, UPPER, packing};
use crate::backend::cpu::memory;
use crate::backend::cpu::team::Team;
use crate::base::error::Result;
use faer::reborrow::{Reborrow, ReborrowMut};
use faer::{Accum, MatMut, MatRef};
use std::ops::Range;

/// The rows of a product that one thread takes at a time.
const PIECE: usize = 384;

/// The inverse where a front's lines cross.
struct Crossing<T> {
    /// Of the rows and of the columns, numbered as in the structure.
    lines: [Vec<u32>; 2],
    values: Vec<T>,
}

/// `out = −left right`.
fn negated_product<T: Double>(team: &Team, out: MatMut<T>, left: MatRef<T>, right: MatRef<T>) -> Result<()> {
    let mut pieces = Vec::new();
    let mut rest = (out, left);
    while rest.0.nrows() > 0 {
        let rows = rest.0.nrows().min(PIECE);
        let (out, later_out) = rest.0.split_at_row_mut(rows);
        let (left, later_left) = rest.1.split_at_row(rows);
        pieces.push((out, left));
        rest = (later_out, later_left);
    }
    let multiply = |(out, left)| packing::allocate().map(|()| T::negated_product(out, Accum::Replace, left, right));
    team.map(pieces, multiply).into_iter().collect()
}

/// For some columns of L or Uᵀ: the inverse of their own triangle, and their later rows times it, both by columns.
fn normalised<T: Double>(team: &Team, panel: Panel<T>, side: usize, pivots: &Range<usize>) -> Result<[Vec<T>; 2]> {
    let len = pivots.len();
    let height = panel.shape.height;
    let entry = |value: T| if side == UPPER { panel.shape.symmetry.mirror(value) } else { value };
    let mut inverse = vec![T::ZERO; len * len];
    for (j, column) in inverse.chunks_exact_mut(len).enumerate() {
        column[j] = T::ONE;
        for k in j..len {
            let factor = column[k];
            let below = panel.column(side, pivots.start + k, pivots.start + k + 1..pivots.end);
            column[k + 1..].iter_mut().zip(below).for_each(|(out, &value)| *out -= factor * entry(value));
        }
    }
    let mut later = memory::with_capacity(len * (height - pivots.end))?;
    for pivot in pivots.clone() {
        later.extend(panel.column(side, pivot, pivots.end..height).iter().map(|&value| -entry(value)));
    }
    let mut product = memory::zeroed(later.len())?;
    negated_product(
        team,
        MatMut::from_column_major_slice_mut(&mut product, height - pivots.end, len),
        MatRef::from_column_major_slice(&later, height - pivots.end, len),
        MatRef::from_column_major_slice(&inverse, len, len),
    )?;
    Ok([inverse, product])
}

/// Extends Z from the lines past some pivots to these.
fn extend<T: Double>(team: &Team, panel: Panel<T>, pivots: Range<usize>, z: MatMut<T>) -> Result<()> {
    let symmetry = panel.shape.symmetry;
    let len = pivots.len();
    let rest = panel.shape.height - pivots.end;
    let [mut lower_inverse, lower] = normalised(team, panel, LOWER, &pivots)?;
    let [upper_inverse, upper] = normalised(team, panel, UPPER, &pivots)?;
    let lower = MatRef::from_column_major_slice(&lower, rest, len);
    let upper = MatRef::from_column_major_slice(&upper, rest, len);
    let z = z.submatrix_mut(pivots.start, pivots.start, len + rest, len + rest);
    let (mut own, mut right, mut below, known) = z.split_at_mut(len, len);
    negated_product(team, below.rb_mut(), known.rb(), lower)?;
    if symmetry == Symmetry::General {
        negated_product(team, right.transpose_mut(), known.rb().transpose(), upper)?;
    } else {
        (0..rest).for_each(|i| (0..len).for_each(|j| right[(j, i)] = symmetry.mirror(below[(i, j)])));
    }
    negated_product(team, own.rb_mut(), upper.transpose(), below.rb())?;
    // The pivots' own part is U⁻¹ D⁻¹ L⁻¹. Its sign is turned here, and again by the product.
    for column in lower_inverse.chunks_exact_mut(len) {
        let mut k = 0;
        while k < len {
            let diagonal = panel.diagonal(pivots.start + k);
            let tie = panel.subdiagonal(pivots.start + k);
            if tie == T::ZERO {
                column[k] = -column[k].over(diagonal);
                k += 1;
            } else {
                let inverse = invert_pair(symmetry, diagonal, tie, panel.diagonal(pivots.start + k + 1));
                [column[k], column[k + 1]] = inverse.map(|row| -(row[0] * column[k] + row[1] * column[k + 1]));
                k += 2;
            }
        }
    }
    let [lower_inverse, upper_inverse] =
        [&lower_inverse, &upper_inverse].map(|inverse| MatRef::from_column_major_slice(inverse, len, len));
    T::negated_product(own, Accum::Add, upper_inverse.transpose(), lower_inverse);
    Ok(())
}

impl<T: Double> Supernodal<T, T> {
    fn crossing(
        &self,
        team: &Team,
        supernode: usize,
        first: usize,
        parent: Option<&Crossing<T>>,
        positions: &mut [u32],
    ) -> Result<Crossing<T>> {
        let front = self.front(supernode);
        let panel = self.panel(front);
        let height = front.shape.height;
        let lines = [LOWER, UPPER].map(|side| -> Vec<u32> {
            let own = self.order(side)[first..first + front.pivots].iter().copied();
            own.chain(self.outer_lines(supernode, side)).collect()
        });
        let mut values = memory::zeroed(height * height)?;
        if let Some(parent) = parent {
            let [columns, rows] = [LOWER, UPPER].map(|side| -> Vec<usize> {
                (0..).zip(&parent.lines[side]).for_each(|(at, &line)| positions[line as usize] = at);
                lines[side][front.pivots..].iter().map(|&line| positions[line as usize] as usize).collect()
            });
            for (out, column) in values.chunks_exact_mut(height).skip(front.pivots).zip(columns) {
                let known = &parent.values[column * parent.lines[LOWER].len()..];
                out[front.pivots..].iter_mut().zip(&rows).for_each(|(out, &row)| *out = known[row]);
            }
        }
        let mut end = front.pivots;
        for block in blocks(0..front.pivots).rev() {
            let divides_a_pair = block.start > 0 && panel.subdiagonal(block.start - 1) != T::ZERO;
            let start = block.start - usize::from(divides_a_pair);
            extend(team, panel, start..end, MatMut::from_column_major_slice_mut(&mut values, height, height))?;
            end = start;
        }
        Ok(Crossing { lines, values })
    }

    /// The most memory that [`selected_inverse`](Self::selected_inverse) takes.
    pub fn inversion_bytes(&self) -> usize {
        let parents = &self.structure.tree.parents;
        let mut held = vec![0; parents.len()];
        let mut most = 0;
        for supernode in (0..parents.len()).rev() {
            let height = self.front(supernode).shape.height;
            let parent = parents[supernode] as usize;
            let above = held.get(parent).copied().unwrap_or(0);
            most = most.max(above + height * (height + 4 * BLOCK.min(height)));
            // A front's part is dropped once its first child, which comes last, has its own.
            let frees_parent = parent < parents.len() && self.structure.children(parent).next() == Some(supernode);
            let freed = if frees_parent { self.front(parent).shape.height.pow(2) } else { 0 };
            held[supernode] = above - freed + height * height;
        }
        (most + 2 * self.structure.size()) * size_of::<T>()
    }

    /// For each column j, the inverse's entry (j, `partners[j]`). `None` unless all of them mirror entries of the
    /// factors' pattern.
    pub fn selected_inverse(&self, team: &Team, partners: &[u32]) -> Result<Option<Vec<T>>> {
        let structure = &*self.structure;
        let mut found = memory::collected(partners.iter().map(|_| None))?;
        let mut positions = memory::zeroed(structure.size())?;
        let mut path: Vec<Crossing<T>> = Vec::new();
        let mut first = structure.size();
        for supernode in (0..self.fronts.len()).rev() {
            first -= self.front(supernode).pivots;
            let parent = Some(structure.tree.parents[supernode]).filter(|&parent| parent != ROOT);
            let crossing = self.crossing(team, supernode, first, parent.and(path.last()), &mut positions)?;
            let [rows, columns] = &crossing.lines;
            (0..).zip(rows).for_each(|(at, &row)| positions[row as usize] = at);
            for (at, &column) in columns.iter().enumerate() {
                let partner = partners[column as usize];
                let position = positions[partner as usize] as usize;
                if rows.get(position) == Some(&partner) {
                    found[column as usize].get_or_insert(crossing.values[position * rows.len() + at]);
                }
            }
            if parent.is_some_and(|parent| structure.children(parent as usize).next() == Some(supernode)) {
                path.pop();
            }
            if structure.children(supernode).next().is_some() {
                path.push(crossing);
            }
        }
        Ok(found.into_iter().collect())
    }
}
