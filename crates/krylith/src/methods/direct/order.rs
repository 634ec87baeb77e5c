//! Finds the cheapest order that is worth finding.

use super::ball::Ball;
use super::diagonal::WeakRows;
use crate::backend::cpu::team::Team;
use crate::base::csr::Pattern;
use crate::base::error::Result;
use crate::methods::ordering::dissection::{Check, Dissection, minimum_degree, nested_dissection};
use crate::methods::ordering::elimination::Elimination;
use crate::methods::ordering::nodes::Nodes;

/// Up to this many multiply-adds per entry, the given order is cheaper than finding another.
const NARROW: f64 = 8.0;
/// A second ordering is tried above this many multiply-adds per edge, where it may save more time than it takes.
const WORTH_ANOTHER: f64 = 2000.0;
/// Nested dissection seldom divides the entries by more than this, or the operations by more than its square.
const MOST_GAIN: f64 = 2.5;
/// Smaller graphs are ordered by minimum degree first, as are those whose sample has little fill.
const LEAST_DISSECTED: usize = 20_000;
const SAMPLE: usize = 1024;
/// The multiply-adds per vertex of the sample, which are about 100 on a plane grid.
const LITTLE_WORK: f64 = 40.0;
/// What dissection needs for each edge.
const BYTES_PER_EDGE: f64 = 40.0;

const GIVEN: &str = "the given";

/// What keeps weak diagonals from becoming pivots.
pub(super) enum Remedy {
    None,
    Supports(WeakRows),
    Pairs(Vec<[u32; 2]>),
}

pub(super) struct Order {
    pub nodes: Nodes,
    pub elimination: Elimination,
    pub name: &'static str,
}

struct Candidate {
    elimination: Elimination,
    name: &'static str,
    is_mesh: bool,
}

pub(super) fn is_narrow(pattern: &Pattern) -> bool {
    let most = NARROW * pattern.entries() as f64;
    let mut work = 0.0;
    (0..pattern.rows()).all(|row| {
        let reach = pattern.columns_of(row).last().map_or(0, |&last| (last as usize).saturating_sub(row));
        let behind = pattern.columns_of(row).first().map_or(0, |&first| row.saturating_sub(first as usize));
        work += (reach.max(behind) as f64).powi(2) / 2.0;
        work <= most
    })
}

fn has_little_fill(team: &Team, pattern: &Pattern) -> Result<bool> {
    Ok(Ball::new(pattern, pattern.rows() / 2).elimination(team, SAMPLE)?.work <= LITTLE_WORK * SAMPLE as f64)
}

impl Order {
    /// For a symmetric pattern. `admit` may refuse a cost in entries and multiply-adds, which is known to be low,
    /// and says whether it is near the limits. `bytes` is the memory at hand.
    pub fn new(
        team: &Team,
        pattern: &Pattern,
        remedy: &Remedy,
        bytes: f64,
        check: Check,
        admit: impl Fn(f64, f64) -> Result<bool>,
    ) -> Result<Self> {
        let is_narrow = is_narrow(pattern);
        let nodes = match remedy {
            Remedy::Pairs(pairs) => Nodes::paired(team, pattern, pairs)?,
            _ if is_narrow => Nodes::single(team, pattern)?,
            _ => Nodes::new(team, pattern)?,
        };
        if is_narrow
            && matches!(remedy, Remedy::None)
            && let Some(elimination) = Elimination::of_chain(pattern)
        {
            return Ok(Order { nodes, elimination, name: GIVEN });
        }
        let graph = &nodes.graph;
        let eliminate = |Dissection { mut order, mut leaves, is_mesh }: Dissection, name: &'static str| {
            if let Remedy::Supports(weak) = remedy {
                weak.postpone(&nodes, &mut order, &mut leaves);
            }
            let elimination = Elimination::new(team, graph, &order, &leaves);
            Candidate { elimination, name, is_mesh }
        };
        let by_degree = || minimum_degree(team, graph, check).map(|found| eliminate(found, "minimum degree"));
        let dissected = || nested_dissection(team, graph, check).map(|found| eliminate(found, "nested dissection"));
        let edges = graph.edges() as f64;
        let may_dissect = BYTES_PER_EDGE * edges <= bytes;
        let is_costly = |found: &Candidate| found.elimination.work > WORTH_ANOTHER * edges;
        let (first, second) = if is_narrow {
            let given = Dissection { order: (0..graph.len() as u32).collect(), leaves: Vec::new(), is_mesh: false };
            (eliminate(given, GIVEN), None)
        } else if !may_dissect || pattern.rows() < LEAST_DISSECTED || has_little_fill(team, pattern)? {
            let first = by_degree()?;
            let Elimination { entries, work, .. } = first.elimination;
            let is_tight = admit(entries / MOST_GAIN, work / (MOST_GAIN * MOST_GAIN))?;
            let second = (may_dissect && (is_tight || is_costly(&first))).then(dissected);
            (first, second)
        } else {
            let first = dissected()?;
            let second = (!first.is_mesh && is_costly(&first)).then(by_degree);
            (first, second)
        };
        let better = second.transpose()?.filter(|second| second.elimination.work < first.elimination.work);
        let Candidate { elimination, name, .. } = better.unwrap_or(first);
        Ok(Order { nodes, elimination, name })
    }
}
