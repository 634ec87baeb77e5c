//! The permutation of rows with the largest product on the diagonal, after Olschowka and Neumaier,
//! and Duff and Koster: an assignment problem on the entries' logarithms, solved by shortest
//! augmenting paths. Its dual variables scale the matched entries to about 1, and no others above.

use super::scaling::{Scaling, largest_in_row};
use super::{NONE, PIECE, by_rows};
use crate::backend::cpu::cuts::split_by_lengths;
use crate::backend::cpu::memory;
use crate::backend::cpu::sparse::residual::size;
use crate::backend::cpu::team::{Team, pieces};
use crate::base::csr::Csr;
use crate::base::scalar::{Scalar, power_of_two_near};
use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// Costs are whole numbers of this many steps per factor of two. Ties end searches sooner.
const STEPS: i64 = 8;
/// The distance of a column that has not been reached.
const FAR: i64 = i64::MAX / 4;
/// The duals can grow along a chain without bound. Past this power of two, beyond what the entries of a row
/// span themselves, they make no scaling.
const WIDEST_SCALING: i64 = 200;
/// The most of such a span that counts, so that scaled vectors stay within the range of numbers.
const WIDEST_SPAN: i64 = 500;

pub(crate) struct Matching {
    /// The row that goes with each column. In a structurally singular matrix some meet at a zero.
    pub rows: Vec<u32>,
    pub scaling: Scaling,
    pub is_complete: bool,
    /// Whether the scaling is that of the duals. If not, it only equilibrates.
    has_duals: bool,
}

struct Assignment<'a, T> {
    a: &'a Csr<T>,
    costs: Vec<i32>,
    row_duals: Vec<i64>,
    column_duals: Vec<i64>,
    row_of: Vec<u32>,
    column_of: Vec<u32>,
    /// `FAR` between searches, but negative for a column from which no free one can be reached.
    distances: Vec<i64>,
    reached_from: Vec<u32>,
}

impl Matching {
    pub fn new<T: Scalar>(team: &Team, a: &Csr<T>) -> Self {
        let n = a.rows();
        let units = by_rows(team, n, |row| power_of_two_near(largest_in_row(a, row, |_| 1.0)).recip());
        let mut assignment = Assignment::new(team, a, &units);
        assignment.match_tight_entries();
        for row in 0..n {
            if assignment.column_of[row] == NONE {
                assignment.augment(row);
            }
        }
        let Assignment { costs, row_duals, column_duals, mut row_of, column_of, .. } = assignment;
        let is_complete = !row_of.contains(&NONE);
        // Leftovers keep their diagonal where they can, and so the symmetry of the pattern.
        let mut spare = Vec::new();
        for row in (0..n).filter(|&row| column_of[row] == NONE) {
            if row_of[row] == NONE { row_of[row] = row as u32 } else { spare.push(row as u32) }
        }
        row_of.iter_mut().filter(|row| **row == NONE).zip(spare).for_each(|(slot, row)| *slot = row);

        let exponent = |&dual: &i64| (dual + STEPS / 2).div_euclid(STEPS);
        let widest = row_duals.iter().chain(&column_duals).map(|dual| exponent(dual).abs()).max().unwrap_or(0);
        let span = || costs.iter().filter(|&&cost| cost != i32::MAX).max().map_or(0, |&cost| i64::from(cost) / STEPS);
        let usable = is_complete && (widest < WIDEST_SCALING || widest < WIDEST_SCALING + span().min(WIDEST_SPAN));
        let factor = |dual| f64::from_bits(((1023 + exponent(dual)) as u64) << 52);
        let rows: Vec<f64> = row_duals.iter().zip(units).map(|(dual, unit)| factor(dual) * unit).collect();
        let has_duals = usable && rows.iter().all(|factor| factor.is_normal());
        let scaling = match has_duals {
            true => Scaling { rows, columns: column_duals.iter().map(factor).collect() },
            false => Scaling::equilibrating(team, a),
        };
        Matching { rows: row_of, scaling, is_complete, has_duals }
    }

    /// For a symmetric matrix: Duff and Pralet's scaling, which keeps it so, if there are duals to make it from.
    pub fn symmetric_scaling(&self) -> Option<Scaling> {
        let Scaling { rows, columns } = self.has_duals.then_some(&self.scaling)?;
        let means = rows.iter().zip(columns).map(|(row, column)| power_of_two_near(row.sqrt() * column.sqrt()));
        let means: Vec<f64> = means.collect();
        Some(Scaling { rows: means.clone(), columns: means })
    }
}

impl<'a, T: Scalar> Assignment<'a, T> {
    fn new(team: &Team, a: &'a Csr<T>, units: &[f64]) -> Self {
        let n = a.rows();
        // A number's bits are its logarithm, to within a tenth of a factor of two.
        let cost = |size: f64| match size.to_bits() as i64 {
            0 => i32::MAX,
            bits => ((1f64.to_bits() as i64 - bits + (1 << 51) / STEPS).div_euclid((1 << 52) / STEPS)) as i32,
        };
        let mut costs = memory::scratch(a.entries());
        let parts = split_by_lengths(&mut costs, pieces(n, PIECE).map(|rows| a.span_of(&rows).len()));
        team.map(pieces(n, PIECE).zip(parts), |(rows, out)| {
            let first = a.starts()[rows.start];
            rows.for_each(|row| a.span(row).for_each(|at| out[at - first] = cost(size(a.values()[at]) * units[row])));
        });
        let mut this = Assignment {
            a,
            costs,
            row_duals: vec![0; n],
            column_duals: vec![0; n],
            row_of: vec![NONE; n],
            column_of: vec![NONE; n],
            distances: vec![FAR; n],
            reached_from: vec![NONE; n],
        };
        let mut least = vec![FAR; n];
        for row in 0..n {
            this.row_duals[row] = this.slacks(row).map(|(_, slack)| slack).min().unwrap_or(0);
            this.slacks(row).for_each(|(column, slack)| least[column] = least[column].min(slack));
        }
        this.column_duals = least.into_iter().map(|slack| if slack == FAR { 0 } else { slack }).collect();
        this
    }

    /// A row's nonzero columns, and by how much their costs exceed the duals.
    fn slacks(&self, row: usize) -> impl Iterator<Item = (usize, i64)> {
        let entries = self.a.columns_of(row).iter().zip(&self.costs[self.a.span(row)]);
        entries.filter(|(_, cost)| **cost != i32::MAX).map(move |(&column, &cost)| {
            (column as usize, i64::from(cost) - self.row_duals[row] - self.column_duals[column as usize])
        })
    }

    fn match_tight_entries(&mut self) {
        for diagonal_only in [true, false] {
            for row in 0..self.a.rows() {
                let fits = |&(column, slack): &(usize, i64)| {
                    slack == 0 && self.row_of[column] == NONE && (column == row || !diagonal_only)
                };
                let found = if self.column_of[row] == NONE { self.slacks(row).find(fits) } else { None };
                if let Some((column, _)) = found {
                    self.row_of[column] = row as u32;
                    self.column_of[row] = column as u32;
                }
            }
        }
    }

    /// Dijkstra's search from a free row to the nearest free column, if there is a path.
    fn augment(&mut self, origin: usize) {
        let mut distances = std::mem::take(&mut self.distances);
        let mut reached_from = std::mem::take(&mut self.reached_from);
        let mut queue = BinaryHeap::new();
        let mut reached = Vec::new();
        let mut row = origin;
        let mut so_far = 0;
        let mut shortest = FAR;
        let mut goal = None;
        loop {
            for (column, slack) in self.slacks(row) {
                let distance = so_far + slack;
                if distance < distances[column].min(shortest) {
                    if distances[column] == FAR {
                        reached.push(column);
                    }
                    distances[column] = distance;
                    reached_from[column] = row as u32;
                    match self.row_of[column] {
                        NONE => (shortest, goal) = (distance, Some(column)),
                        // Breadth first among equals, which keeps the paths short.
                        _ => queue.push(Reverse((distance, reached.len() as u32, column as u32))),
                    }
                }
            }
            let mut nearest = std::iter::from_fn(|| queue.pop()).map(|Reverse(entry)| entry);
            match nearest.find(|&(distance, _, column)| distance == distances[column as usize]) {
                Some((distance, _, column)) if distance < shortest => {
                    (row, so_far) = (self.row_of[column as usize] as usize, distance)
                }
                _ => break,
            }
        }
        for column in reached {
            let distance = std::mem::replace(&mut distances[column], if goal.is_some() { FAR } else { -1 });
            if goal.is_some() && distance < shortest {
                self.column_duals[column] -= shortest - distance;
                self.row_duals[self.row_of[column] as usize] += shortest - distance;
            }
        }
        if goal.is_some() {
            self.row_duals[origin] += shortest;
        }
        while let Some(column) = goal {
            self.row_of[column] = reached_from[column];
            let freed = std::mem::replace(&mut self.column_of[reached_from[column] as usize], column as u32);
            goal = (freed != NONE).then_some(freed as usize);
        }
        self.distances = distances;
        self.reached_from = reached_from;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::random::hash;

    /// A scaling with a unit diagonal and nothing larger proves that the product is the largest.
    #[test]
    fn matched_entries_are_the_largest_after_scaling() {
        for seed in 0..20 {
            let row = |i: u64| {
                let mut columns: Vec<u64> = (0..4).map(|k| hash(seed + k, i) % 80).chain([(7 * i + 3) % 80]).collect();
                columns.sort();
                columns.dedup();
                columns.into_iter().map(move |j| (j as u32, 1.7f64.powi((hash(seed, 80 * i + j) % 60) as i32 - 30)))
            };
            let a = Csr::from_rows(80, (0..80).map(row));
            let Matching { rows, scaling, .. } = Matching::new(&Team::new(1).unwrap(), &a);
            let b: Csr<f64> = scaling.arrange(&a, &rows, &(0..80).collect::<Vec<_>>()).unwrap();
            assert!(b.values().iter().all(|&value| value < 2.4));
            assert!((0..80).all(|k| b.pairs(k).any(|(column, value)| column as usize == k && value > 0.42)));
        }
    }

    #[test]
    fn a_structurally_singular_matrix_still_gets_a_permutation() {
        let a = Csr::from_rows(4, [vec![(1, 2.0)], vec![(1, 3.0), (2, 0.0)], vec![], vec![(0, 1.0), (1, 5.0)]]);
        let mut rows = Matching::new(&Team::new(1).unwrap(), &a).rows;
        assert_eq!(rows[0], 3);
        rows.sort();
        assert_eq!(rows, [0, 1, 2, 3]);
    }
}
