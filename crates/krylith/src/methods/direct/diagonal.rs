//! Rows whose diagonal is too small for a pivot, such as the constraints of a saddle point.

use crate::backend::cpu::sparse::residual::size;
use crate::backend::cpu::team::Team;
use crate::base::csr::Csr;
use crate::base::csr::Pattern;
use crate::base::error::Result;
use crate::base::scalar::Scalar;
use crate::methods::ordering::nodes::Nodes;
use crate::methods::ordering::pattern::from_rows;
use crate::methods::ordering::scaling::{Scaling, diagonal_size, largest_in_row};
use crate::methods::ordering::{by_rows, inverse};
use std::ops::Range;

/// Shares of a scaled row's largest entry: a diagonal below the first is weak, and an entry from
/// the second on is large enough to strengthen it.
const WEAK: f64 = 0.02;
const LARGE: f64 = 0.1;

pub(super) struct WeakRows {
    pub count: usize,
    /// Those whose diagonal is not zero. Many of them may only show a poor scaling.
    pub nonzero: usize,
    /// Those without any support.
    pub stranded: usize,
    /// For each weak row, the other rows whose elimination gives it a good diagonal.
    supports: Pattern,
}

impl WeakRows {
    /// `None` if there are none.
    pub fn find<T: Scalar>(team: &Team, a: &Csr<T>, scaling: &Scaling) -> Result<Option<Self>> {
        let factors = &scaling.columns;
        let largest = |row: usize| largest_in_row(a, row, |column| factors[column]);
        let weak = by_rows(team, a.rows(), |row| diagonal_size(a, row) * factors[row] < WEAK * largest(row));
        if !weak.contains(&true) {
            return Ok(None);
        }
        let supports = from_rows(team, a.rows(), |row, out| {
            if weak[row] {
                let least = LARGE * largest(row);
                let supports =
                    |&(at, value): &(u32, T)| size(value) * factors[at as usize] >= least && !weak[at as usize];
                out.extend(a.pairs(row).filter(supports).map(|entry| entry.0));
            }
        })?;
        let mut found = WeakRows { count: 0, nonzero: 0, stranded: 0, supports };
        for row in (0..a.rows()).filter(|&row| weak[row]) {
            found.count += 1;
            found.nonzero += usize::from(diagonal_size(a, row) > 0.0);
            found.stranded += usize::from(found.supports.span(row).is_empty());
        }
        Ok(Some(found))
    }

    /// Whether an order alone gives nearly all of them a pivot. Delays see to the rest.
    pub fn are_supported(&self) -> bool {
        self.stranded <= self.supports.rows() / 100
    }

    /// Moves the node of each weak row to just after a support, if it comes before it. Rows take different
    /// supports where they can, since one can mend only one diagonal.
    /// `runs` of the order go on to hold what stays in them.
    pub fn postpone(&self, nodes: &Nodes, order: &mut Vec<u32>, runs: &mut [Range<usize>]) {
        let places = inverse(order);
        let place = |row: u32| places[nodes.node_of(row as usize)];
        let mut turns: Vec<u32> = (0..order.len() as u32).collect();
        let mut taken = vec![false; self.supports.rows()];
        for row in nodes.expanded(order.clone()) {
            let supports = self.supports.columns_of(row as usize).iter();
            let key = |&support: &u32| (u64::from(taken[support as usize]) << 32 | u64::from(place(support)), support);
            if let Some((_, support)) = supports.map(key).min_by_key(|key| key.0) {
                taken[support as usize] = true;
                let turn = &mut turns[place(row) as usize];
                *turn = place(support).max(*turn);
            }
        }
        // A counting sort from the back, which leaves a support before those that wait for it.
        let mut starts = vec![0; order.len() + 2];
        turns.iter().for_each(|&turn| starts[turn as usize + 2] += 1);
        (2..starts.len()).for_each(|turn| starts[turn] += starts[turn - 1]);
        let mut sorted = vec![0; order.len()];
        for (&node, &turn) in order.iter().zip(&turns).rev() {
            sorted[starts[turn as usize + 1] as usize] = node;
            starts[turn as usize + 1] += 1u32;
        }
        runs.iter_mut().for_each(|run| *run = starts[run.start] as usize..starts[run.end] as usize);
        *order = sorted;
    }
}

/// Cuts the cycles of a matching into pairs of rows, for 2 × 2 pivots, after Duff and Pralet. In a cycle of
/// odd length the row with the largest scaled diagonal is left over.
pub(super) fn pairs<T: Scalar>(a: &Csr<T>, scaling: &Scaling, matched: &[u32]) -> Vec<[u32; 2]> {
    let diagonal = |row: u32| diagonal_size(a, row as usize) * scaling.rows[row as usize].powi(2);
    let mut is_seen = vec![false; matched.len()];
    let mut pairs = Vec::new();
    let mut cycle = Vec::new();
    for origin in 0..matched.len() as u32 {
        let mut row = origin;
        cycle.clear();
        while !std::mem::replace(&mut is_seen[row as usize], true) {
            cycle.push(row);
            row = matched[row as usize];
        }
        if cycle.len() % 2 == 1 {
            let best = (0..cycle.len()).max_by(|&i, &j| diagonal(cycle[i]).total_cmp(&diagonal(cycle[j])));
            cycle.rotate_left(best.map_or(0, |best| best + 1));
        }
        let is_tied = |pair: &&[u32; 2]| a.columns_of(pair[0] as usize).binary_search(&pair[1]).is_ok();
        pairs.extend(cycle.as_chunks::<2>().0.iter().filter(is_tied));
    }
    pairs
}
