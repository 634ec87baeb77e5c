//! An undirected graph whose vertices are spread over the ranks.

use super::deliver;
use crate::backend::cpu::sparse::bsr::Tile;
use crate::backend::cpu::sparse::builder::{Preallocation, build};
use crate::backend::cpu::team::{Team, pieces};
use crate::base::csr::Csr;
use crate::base::error::Result;
use crate::base::random::hash;
use crate::base::scalar::Scalar;
use crate::comm::communicator::Communicator;
use crate::comm::halo::Halo;
use crate::comm::layout::Layout;
use crate::comm::numbering::Numbering;
use crate::data::context::Context;
use crate::data::matrix::Matrix;
use crate::methods::ordering::PIECE;
use crate::methods::ordering::bisection::WeightedGraph;
use crate::methods::ordering::graph::Groups;
use bytemuck::{Pod, Zeroable};

/// A hub has so many times the mean number of neighbours.
const HUB: f64 = 20.0;
/// What the weights and the strengths of a copy may each sum to, before they are rounded up.
const MOST_TOTAL: usize = 1 << 28;

pub(super) struct Graph {
    pub context: Context,
    /// The owned vertices, and their neighbours on other ranks.
    pub vertices: Numbering,
    halo: Halo,
    /// The rows that each owned vertex stands for.
    pub weights: Vec<usize>,
    /// The neighbours of each owned vertex, and the strengths of those edges.
    edges: Csr<f32>,
    /// On all ranks, counted from both ends.
    edge_count: usize,
}

/// One direction of an edge between global vertices. A loop stands for its vertex's weight.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Edge {
    pub from: usize,
    pub to: usize,
    pub strength: usize,
}

/// The labels among a vertex's neighbours, each with the strength of its edges to them.
pub(super) type Ties<L> = Vec<(L, f32)>;

/// `list` appends the neighbours of an owned vertex, and the strengths.
fn adjacency(
    team: &Team,
    vertices: &Numbering,
    most_edges: usize,
    list: impl Fn(usize, &mut Vec<(u32, f32)>) + Sync,
) -> Result<Csr<f32>> {
    let room =
        Preallocation { rows: vertices.owned, width: vertices.len(), tile: Tile::SCALAR, expected_blocks: most_edges };
    let lists = build(team, room, Vec::new, |edges, task, out| {
        for vertex in task {
            edges.clear();
            list(vertex, edges);
            out.columns.extend(edges.iter().map(|edge| edge.0));
            out.values.extend(edges.iter().map(|edge| edge.1));
            out.end_row();
        }
    })?;
    Ok(lists.into_csr())
}

impl Graph {
    /// Collective.
    fn new(context: &Context, vertices: Numbering, weights: Vec<usize>, edges: Result<Csr<f32>>) -> Result<Self> {
        let ranks = context.communicator();
        let edges = ranks.agree(vertices.check_len().and(edges))?;
        let edge_count = ranks.total(edges.entries())?;
        Ok(Graph { context: context.clone(), halo: vertices.halo(ranks)?, vertices, weights, edges, edge_count })
    }

    /// That of the pattern of A + Aᵀ, with a vertex for each group of rows. Collective.
    pub fn of_nodes<T: Scalar>(a: &Matrix<T>, nodes: &Groups) -> Result<Self> {
        let context = a.context();
        let ranks = context.communicator();
        let pattern = ranks.agree(a.local())?;
        let layout = Layout::from_local_len(ranks, nodes.len())?;
        let first = layout.owned().start;
        let ghosts = a.halo().fetch_with(|row| first + nodes.group_of[row] as usize)?;
        let vertices = Numbering::new(&layout, ghosts.iter().copied());
        let of_ghosts = ghosts.iter().map(|&ghost| vertices.local(ghost));
        let vertex_of: Vec<u32> = nodes.group_of.iter().copied().chain(of_ghosts).collect();
        let has_repeats = layout.global_len() < a.shape().0;
        let edges = adjacency(context.team(), &vertices, pattern.entries(), |node, edges| {
            for &row in nodes.members(node) {
                let reached = pattern.columns_of(row as usize).iter().map(|&column| vertex_of[column as usize]);
                edges.extend(reached.filter(|&other| other as usize != node).map(|other| (other, 1.0)));
            }
            if has_repeats {
                edges.dedup();
                edges.sort_unstable_by_key(|edge| edge.0);
                edges.dedup();
            }
        });
        let weights = (0..nodes.len()).map(|node| nodes.members(node).len()).collect();
        Self::new(context, vertices, weights, edges)?.symmetrised()?.without_hubs()
    }

    /// From edges that any rank gives, in both directions. Those that repeat are summed. Collective.
    pub fn from_edges(context: &Context, layout: &Layout, edges: impl Iterator<Item = Edge>) -> Result<Self> {
        let owned = layout.owned();
        let addressed = edges.map(|edge| (layout.owner(edge.from).expect("a vertex of the layout"), edge));
        let mut weights = vec![0; owned.len()];
        let mut lists = vec![Vec::new(); owned.len()];
        for Edge { from, to, strength } in deliver(context.communicator(), addressed)? {
            match from == to {
                true => weights[from - owned.start] += strength,
                false => lists[from - owned.start].push((to, strength)),
            }
        }
        context.team().for_pieces(&mut lists, PIECE / 16, |_, lists| {
            for list in lists {
                list.sort_unstable_by_key(|edge| edge.0);
                let summed = |same: &[(usize, usize)]| (same[0].0, same.iter().map(|edge| edge.1).sum());
                *list = list.chunk_by(|one, next| one.0 == next.0).map(summed).collect();
            }
        });
        let vertices = Numbering::new(layout, lists.iter().flatten().map(|edge| edge.0));
        let edges = adjacency(context.team(), &vertices, lists.iter().map(Vec::len).sum(), |vertex, edges| {
            edges.extend(lists[vertex].iter().map(|&(to, strength)| (vertices.local(to), strength as f32)));
        });
        Self::new(context, vertices, weights, edges)
    }

    /// Whether each edge has its reverse: then a sum of hashes that changes sign with the direction is zero.
    /// Collective.
    fn is_symmetric(&self) -> Result<bool> {
        let keys = |vertex: u32| [1, 2].map(|seed| hash(seed, self.vertices.global(vertex) as u64));
        let skew = |vertex: usize| {
            let [a, b] = keys(vertex as u32);
            let terms = self.neighbours(vertex).iter().map(|&other| keys(other));
            terms.fold(0u64, |sum, [c, d]| sum.wrapping_add(a.wrapping_mul(d)).wrapping_sub(b.wrapping_mul(c)))
        };
        let sums = self.team().map(pieces(self.len(), PIECE), |piece| piece.map(skew).fold(0, u64::wrapping_add));
        Ok(self.ranks().fold(sums.into_iter().fold(0, u64::wrapping_add), u64::wrapping_add)? == 0)
    }

    fn symmetrised(self) -> Result<Self> {
        if self.is_symmetric()? {
            return Ok(self);
        }
        let both_ways = |vertex: usize| {
            let own = self.vertices.first + vertex;
            let others = self.neighbours(vertex).iter().map(|&other| self.vertices.global(other));
            let edges = others.flat_map(move |other| [[own, other], [other, own]]);
            let weight = Edge { from: own, to: own, strength: self.weights[vertex] };
            edges.map(|[from, to]| Edge { from, to, strength: 1 }).chain([weight])
        };
        Self::from_edges(&self.context, &self.vertices.layout, (0..self.len()).flat_map(both_ways))
    }

    /// A dense row or column is cut in any partition, and would put all vertices within two steps of each other.
    fn without_hubs(self) -> Result<Self> {
        let most = (HUB * self.mean_degree().max(1.0)) as usize;
        let is_hub: Vec<u8> = (0..self.len()).map(|vertex| u8::from(self.neighbours(vertex).len() > most)).collect();
        if !self.ranks().any(is_hub.contains(&1))? {
            return Ok(self);
        }
        let is_hub = self.with_ghosts(is_hub)?;
        let edges = adjacency(self.team(), &self.vertices, self.edges.entries(), |vertex, edges| {
            edges.extend(self.edges.pairs(vertex).filter(|edge| is_hub[vertex] + is_hub[edge.0 as usize] == 0));
        });
        Self::new(&self.context, self.vertices, self.weights, edges)
    }

    pub fn ranks(&self) -> &Communicator {
        self.context.communicator()
    }

    pub fn team(&self) -> &Team {
        self.context.team()
    }

    /// The number of owned vertices.
    pub fn len(&self) -> usize {
        self.vertices.owned
    }

    pub fn global_len(&self) -> usize {
        self.vertices.layout.global_len()
    }

    pub fn mean_degree(&self) -> f64 {
        self.edge_count as f64 / self.global_len().max(1) as f64
    }

    pub fn owner(&self, global: usize) -> usize {
        self.vertices.layout.owner(global).expect("a vertex of the layout")
    }

    #[inline(always)]
    pub fn neighbours(&self, vertex: usize) -> &[u32] {
        self.edges.columns_of(vertex)
    }

    /// Keeps the items of the owned vertices, and puts the present ones of the ghosts after them. Collective.
    pub fn with_ghosts<I: Pod + Send>(&self, mut items: Vec<I>) -> Result<Vec<I>> {
        items.truncate(self.len());
        items.extend(self.halo.fetch(&items)?);
        Ok(items)
    }

    /// Lists a vertex's ties to the labels other than `skipped`. The ghosts have labels too.
    #[inline(always)]
    pub fn find_ties<L: Copy + Eq>(&self, vertex: usize, labels: &[L], skipped: Option<L>, ties: &mut Ties<L>) {
        ties.clear();
        for (other, strength) in self.edges.pairs(vertex) {
            let label = labels[other as usize];
            if Some(label) != skipped {
                match ties.iter_mut().find(|tie| tie.0 == label) {
                    Some(tie) => tie.1 += strength,
                    None => ties.push((label, strength)),
                }
            }
        }
    }

    /// The rows in each part. Collective.
    pub fn part_weights(&self, parts: &[u32]) -> Result<Vec<usize>> {
        let mut sums = vec![0; self.ranks().size()];
        parts.iter().zip(&self.weights).for_each(|(&part, weight)| sums[part as usize] += weight);
        self.ranks().fold_each(&mut sums, None, usize::saturating_add)?;
        Ok(sums)
    }

    /// The rows that all parts together would hold as ghosts. Collective.
    pub fn communication_volume(&self, parts: &[u32]) -> Result<usize> {
        let sums = self.team().map_with(pieces(self.len(), PIECE), Ties::new, |ties, piece| {
            let copies = |vertex: usize| {
                self.find_ties(vertex, parts, Some(parts[vertex]), ties);
                ties.len() * self.weights[vertex]
            };
            piece.map(copies).sum::<usize>()
        });
        self.ranks().total(sums.into_iter().sum())
    }

    /// All of a small graph, on every rank. Collective.
    pub fn replicated(&self) -> Result<WeightedGraph> {
        let ranks = self.ranks();
        let unit = |own: usize| Result::<_>::Ok(ranks.total(own)?.div_ceil(MOST_TOTAL).max(1));
        let weight_unit = unit(self.weights.iter().sum())?;
        let strength_unit = unit(self.edges.values().iter().map(|&strength| strength as usize).sum())?;
        // Each vertex's weight and degree, and then its edges.
        let mut pairs = Vec::with_capacity(self.len() + self.edges.entries());
        for (vertex, weight) in self.weights.iter().enumerate() {
            pairs.push([weight.div_ceil(weight_unit) as u32, self.neighbours(vertex).len() as u32]);
            pairs.extend(self.edges.pairs(vertex).map(|(other, strength)| {
                [self.vertices.global(other) as u32, (strength as usize).div_ceil(strength_unit) as u32]
            }));
        }
        let pairs = ranks.broadcast(ranks.gather(pairs, 0)?, 0)?;
        let mut whole = WeightedGraph::default();
        let mut rest = &pairs[..];
        while let Some((&[weight, degree], later)) = rest.split_first() {
            whole.push(weight, later[..degree as usize].iter().map(|&[other, strength]| (other, strength)));
            rest = &later[degree as usize..];
        }
        Ok(whole)
    }
}
