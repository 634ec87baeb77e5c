//! The analysis that new values reuse: a scaling, the rows and columns in order, and the blocks on the diagonal.

use super::block::{Block, Request};
use super::limits::{Cost, Limits};
use super::order::Remedy;
use super::pairing::Pairing;
use super::symmetry::Mirroring;
use crate::backend::cpu::memory;
use crate::backend::cpu::supernodal::{Double, LOWER, Pivots, Symmetry, UPPER};
use crate::backend::cpu::team::{Team, pieces};
use crate::base::csr::{Csr, Pattern};
use crate::base::error::Result;
use crate::base::scalar::Scalar;
use crate::methods::ordering::dissection::Check;
use crate::methods::ordering::matching::Matching;
use crate::methods::ordering::pattern::{from_rows, induced, symmetrised};
use crate::methods::ordering::scaling::Scaling;
use crate::methods::ordering::triangular::Blocks;
use crate::methods::ordering::{PIECE, inverse};
use std::borrow::Cow;

/// A pattern with this share of mirrored entries keeps its diagonal: a matching would spoil its symmetry.
const MIRRORED_ENOUGH: f64 = 0.9;
/// Blocks up to this size are factored as they come.
const SMALL_BLOCK: usize = 16;
/// Orders, scalings and work vectors.
const BYTES_PER_ROW: usize = 120;
/// A pivot below this has few correct digits, if it has come from cancellation.
const TINY_PIVOT: f64 = 1e-11;
/// The scratch space of each thread that helps with the analysis.
const THREAD_BYTES_PER_ROW: f64 = 24.0;
/// The analysis of larger factors has freed enough to be worth giving back.
const LARGE_BYTES: f64 = 5e7;

/// What an analysis may do. A solver withdraws one freedom or another when factors fail.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Approach {
    /// Whether the diagonal may be trusted without a matching.
    pub trusts_diagonal: bool,
    /// The same for the scaling of a symmetric matrix.
    pub trusts_scaling: bool,
    pub splits_blocks: bool,
    /// Or banded.
    pub may_be_simplicial: bool,
    pub drops_zeros: bool,
    /// Whether the factors' pattern may lack places of the diagonal.
    pub omits_diagonal: bool,
}

impl Approach {
    pub const FREE: Approach = Approach {
        trusts_diagonal: true,
        trusts_scaling: true,
        splits_blocks: true,
        may_be_simplicial: true,
        drops_zeros: true,
        omits_diagonal: true,
    };
}

pub(super) struct Plan<T: Double> {
    pub approach: Approach,
    pub symmetry: Symmetry,
    pub is_matched: bool,
    pub scaling: Scaling,
    /// The matrix's row and its column at each line, and the line of each.
    pub orders: [Vec<u32>; 2],
    pub places: [Vec<u32>; 2],
    /// The matrix is block lower triangular.
    pub blocks: Vec<Block<T>>,
    /// The entries to the left of the blocks, in the order of the blocks.
    pub ties: Vec<Tie>,
    pub cost: Cost,
    /// The stored entries that were zero and have been left out.
    zeros: Vec<usize>,
}

/// An entry of a block's row, in a column of an earlier block.
#[derive(Clone, Copy)]
pub(super) struct Tie {
    pub block: u32,
    pub row: u32,
    /// Among the matrix's entries.
    pub at: usize,
}

fn ties<T: Double>(team: &Team, a: &Pattern, blocks: &[Block<T>], [rows, columns]: &[Vec<u32>; 2]) -> Vec<Tie> {
    if blocks.len() == 1 {
        return Vec::new();
    }
    let mut block_of = Vec::with_capacity(a.rows());
    (0..).zip(blocks).for_each(|(number, block)| block_of.resize(block.lines.end, number));
    let of_row = |row: usize| {
        let block: u32 = block_of[rows[row] as usize];
        let start = blocks[block as usize].lines.start as u32;
        let left = a.span(row).filter(move |&at| columns[a.columns()[at] as usize] < start);
        left.map(move |at| Tie { block, row: row as u32, at })
    };
    let mut ties = team.map(pieces(a.rows(), PIECE), |rows| rows.flat_map(of_row).collect::<Vec<_>>()).concat();
    ties.sort_by_key(|tie| tie.block);
    ties
}

/// The pattern that is analysed, and the stored entries that it leaves out.
fn analysed_pattern<'a, T: Scalar>(
    team: &Team,
    a: &'a Csr<T>,
    approach: Approach,
) -> Result<(Cow<'a, Pattern>, Vec<usize>)> {
    let is_dropped =
        |row: usize, at: usize| approach.drops_zeros && a.values()[at] == T::ZERO && a.columns()[at] as usize != row;
    let zeros_in = |rows: std::ops::Range<usize>| -> Vec<usize> {
        let has_any = a.values()[a.span_of(&rows)].iter().fold(false, |any, &value| any | (value == T::ZERO));
        rows.take_while(|_| has_any).flat_map(|row| a.span(row).filter(move |&at| is_dropped(row, at))).collect()
    };
    let zeros = team.map(pieces(a.rows(), PIECE), zeros_in).concat();
    if zeros.is_empty() && approach.omits_diagonal {
        return Ok((Cow::Borrowed(a), zeros));
    }
    let pattern = from_rows(team, a.rows(), |row, out| {
        let start = out.len();
        out.extend(a.span(row).filter(|&at| !is_dropped(row, at)).map(|at| a.columns()[at]));
        if !approach.omits_diagonal
            && let Err(at) = out[start..].binary_search(&(row as u32))
        {
            out.insert(start + at, row as u32);
        }
    })?;
    Ok((Cow::Owned(pattern), zeros))
}

impl<T: Double> Plan<T> {
    /// For a square matrix with rising rows. `held` is the memory of its copy, if it is one.
    pub fn new(team: &Team, a: &Csr<T>, approach: Approach, limits: Limits, held: usize, check: Check) -> Result<Self> {
        let _few = team.at_most(1 + (0.25 * limits.bytes / (THREAD_BYTES_PER_ROW * a.rows() as f64)).min(1e9) as usize);
        let plan = Self::analyse(team, a, approach, limits, held, check)?;
        if plan.cost.bytes > LARGE_BYTES {
            memory::release_freed();
        }
        Ok(plan)
    }

    fn analyse(team: &Team, a: &Csr<T>, approach: Approach, limits: Limits, held: usize, check: Check) -> Result<Self> {
        let Mirroring { symmetry, is_complete } = Mirroring::of(team, a)?;
        let is_general = symmetry == Symmetry::General;
        let (pattern, zeros) = analysed_pattern(team, a, approach)?;
        let closure =
            if is_complete && zeros.is_empty() { Cow::Borrowed(&*pattern) } else { symmetrised(team, &pattern)? };
        let unmirrored = closure.entries() - pattern.entries();
        let is_mirrored =
            unmirrored as f64 <= (1.0 - MIRRORED_ENOUGH) * pattern.entries().saturating_sub(a.rows()) as f64;
        let Pairing { mut scaling, rows, has_diagonal, is_matched, remedy } = if is_general {
            Pairing::general(team, a, is_mirrored, approach)?
        } else {
            Pairing::symmetric(team, a, approach)?
        };
        if is_general {
            scaling.fit_rows(team, a);
        }
        let transposed = if is_general { a.entries() * (4 + size_of::<T>()) } else { 0 };
        let spent = Cost::of_bytes(held + transposed + a.rows() * BYTES_PER_ROW + zeros.len() * size_of::<usize>());
        let may_be_simplicial = approach.may_be_simplicial;
        let mut request = Request { symmetry, may_be_simplicial, limits, spent, check };

        let may_split = is_general && approach.splits_blocks && has_diagonal && (rows.is_some() || unmirrored > 0);
        let is_permuted = rows.is_some();
        let rows = rows.unwrap_or_else(|| (0..a.rows() as u32).collect());
        let split = may_split.then(|| Blocks::new(&pattern, &rows)).filter(|found| found.ends.len() > 1);
        let (blocks, columns) = match split {
            Some(found) => Self::analyse_blocks(team, &pattern, &rows, found, &mut request)?,
            None => {
                let matched = is_permuted.then(|| induced(team, &pattern, &rows, Some)).transpose()?;
                let closure = matched.as_ref().map_or(Ok(closure), |matched| symmetrised(team, matched))?;
                let (block, order) = Block::analyse(team, &closure, 0, &remedy, request)?;
                request.spent = request.spent + block.cost;
                (vec![block], order)
            }
        };
        let orders: [Vec<u32>; 2] = [columns.iter().map(|&column| rows[column as usize]).collect(), columns];
        let column_places = inverse(&orders[UPPER]);
        let places = [if is_permuted { inverse(&orders[LOWER]) } else { column_places.clone() }, column_places];
        let ties = ties(team, a, &blocks, &places);
        Ok(Plan { approach, symmetry, is_matched, scaling, orders, places, blocks, ties, cost: request.spent, zeros })
    }

    /// Gives the columns in order too.
    fn analyse_blocks(
        team: &Team,
        pattern: &Pattern,
        rows: &[u32],
        Blocks { mut columns, ends }: Blocks,
        request: &mut Request,
    ) -> Result<(Vec<Block<T>>, Vec<u32>)> {
        let places = inverse(&columns);
        let mut blocks = Vec::new();
        let mut ends = ends.into_iter().map(|end| end as usize).peekable();
        let mut start = 0;
        while let Some(mut end) = ends.next() {
            let is_small = end - start <= SMALL_BLOCK;
            while let Some(next) = ends.next_if(|&next| is_small && next - end <= SMALL_BLOCK) {
                end = next;
            }
            let own_rows: Vec<u32> = columns[start..end].iter().map(|&column| rows[column as usize]).collect();
            let block = if is_small {
                Block::of_small_ones(start..end, own_rows.iter().map(|&row| pattern.span(row as usize).len()).sum())
            } else {
                let own =
                    induced(team, pattern, &own_rows, |column| places[column as usize].checked_sub(start as u32))?;
                let (block, order) = Block::analyse(team, &*symmetrised(team, &own)?, start, &Remedy::None, *request)?;
                let ordered: Vec<u32> = order.iter().map(|&at| columns[start + at as usize]).collect();
                columns[start..end].copy_from_slice(&ordered);
                block
            };
            request.spent = request.spent + block.cost + Cost::of_bytes(block.own_bytes());
            blocks.push(block);
            start = end;
        }
        request.limits.admit(request.spent, "about")?;
        Ok((blocks, columns))
    }

    /// Whether new values are still zero where the analysis took them to be.
    pub fn covers(&self, a: &Csr<T>) -> bool {
        self.zeros.iter().all(|&at| a.values()[at] == T::ZERO)
    }

    /// Scales new values, and says whether they still have the symmetry that the plan needs.
    pub fn adapt(&mut self, team: &Team, a: &Csr<T>) -> Result<bool> {
        match self.symmetry {
            symmetry if Mirroring::of(team, a)?.symmetry != symmetry => return Ok(false),
            Symmetry::General => self.scaling.fit_rows(team, a),
            _ => {
                let matched = self.is_matched.then(|| Matching::new(team, a).symmetric_scaling());
                self.scaling = matched.flatten().unwrap_or_else(|| Scaling::symmetric(team, a));
            }
        }
        Ok(true)
    }

    /// Whether pivots that are nearly zero may be so only under this scaling.
    pub fn doubts_scaling(&self, team: &Team, a: &Csr<T>, pivots: &Pivots) -> bool {
        let has_tiny_pivot = pivots.replaced() > 0 || pivots.least < TINY_PIVOT;
        match self.symmetry {
            Symmetry::General => has_tiny_pivot && self.scaling.has_faint_column(a),
            _ => has_tiny_pivot && !self.is_matched && self.scaling.is_arbitrary(team, a),
        }
    }
}
