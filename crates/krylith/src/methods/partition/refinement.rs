//! Smooths the borders of a partition and evens its weights, by label propagation on all ranks at once.

use super::graph::{Graph, Ties};
use crate::base::error::Result;
use crate::base::random::{hash, uniform};
use crate::methods::ordering::PIECE;

const ROUNDS: u64 = 8;
/// A part may weigh so many times the mean.
const IMBALANCE: f64 = 1.03;

#[derive(Clone, Copy)]
struct Move {
    vertex: usize,
    to: usize,
    /// Whether it only takes weight off a part that is too heavy.
    sheds: bool,
}

struct Round<'a> {
    graph: &'a Graph,
    parts: &'a [u32],
    weights: &'a [usize],
    limit: usize,
    number: u64,
}

impl Round<'_> {
    /// Between two parts vertices go one way in a round and the other way in the next, so neighbours never swap.
    fn may_cross(&self, from: u32, to: u32) -> bool {
        let height = |part: u32| hash(self.number / 2, part.into());
        (height(from) < height(to)) == self.number.is_multiple_of(2)
    }

    /// To the other part that a vertex is most strongly tied to.
    fn propose(&self, vertex: usize, ties: &mut Ties<u32>) -> Option<Move> {
        let own = self.parts[vertex];
        self.graph.find_ties(vertex, self.parts, None, ties);
        let held = ties.iter().find(|tie| tie.0 == own).map_or(0.0, |tie| tie.1);
        let others = ties.iter().filter(|tie| tie.0 != own && self.may_cross(own, tie.0));
        let &(to, pull) = others.max_by(|one, other| one.1.total_cmp(&other.1))?;
        let to = to as usize;
        let left = self.weights[own as usize];
        let reached = self.weights[to] + self.graph.weights[vertex];
        let improves = reached <= self.limit && (pull > held || (pull == held && reached < left));
        let sheds = left > self.limit && reached < left && 2.0 * pull >= held;
        (improves || sheds).then_some(Move { vertex, to, sheds: !improves })
    }

    /// The moves of vertices in the `band`. Where the ranks together propose more than a part has room for, or has to
    /// shed, chance picks a share. Collective.
    fn moves(&self, band: &[u32], seed: u64) -> Result<Vec<Move>> {
        let Round { graph, parts, weights, limit, number } = *self;
        let proposed = graph.team().map_with(band.chunks(PIECE), Ties::new, |ties, vertices| {
            vertices.iter().filter_map(|&vertex| self.propose(vertex as usize, ties)).collect::<Vec<_>>()
        });
        let mut moves = proposed.concat();
        // A part is either over the limit or has room, so one sum for each serves both.
        let bounded_by = |step: &Move| if step.sheds { parts[step.vertex] as usize } else { step.to };
        let mut demands = vec![0; weights.len()];
        moves.iter().for_each(|step| demands[bounded_by(step)] += graph.weights[step.vertex]);
        graph.ranks().fold_each(&mut demands, None, usize::saturating_add)?;
        moves.retain(|step| {
            let part = bounded_by(step);
            let draw = uniform::<f64>(hash(seed, number), graph.vertices.first + step.vertex);
            draw * (demands[part] as f64) < weights[part].abs_diff(limit) as f64
        });
        Ok(moves)
    }
}

/// Takes and gives the part of each owned vertex. Only those in the `band` move. Collective.
pub(super) fn refine(graph: &Graph, mut parts: Vec<u32>, band: &[u32], seed: u64) -> Result<Vec<u32>> {
    for number in 0..ROUNDS {
        parts = graph.with_ghosts(parts)?;
        let weights = graph.part_weights(&parts)?;
        let limit = (IMBALANCE * weights.iter().sum::<usize>() as f64 / weights.len() as f64).ceil() as usize;
        let moves = Round { graph, parts: &parts, weights: &weights, limit, number }.moves(band, seed)?;
        moves.into_iter().for_each(|step| parts[step.vertex] = step.to as u32);
    }
    parts.truncate(graph.len());
    Ok(parts)
}
