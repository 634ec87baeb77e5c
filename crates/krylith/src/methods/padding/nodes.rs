//! Groups a rank's rows into nodes, and finds which of its unknowns an incomplete node still has.

use crate::backend::excerpt::Excerpt;
use crate::base::error::Result;
use crate::base::random::hash;
use crate::base::scalar::Scalar;
use crate::data::matrix::Matrix;
use crate::methods::hints::Coordinates;

const LARGEST: usize = 6;
/// The rows of a node share this much of their columns. Those of a scalar stencil share at most two thirds.
const LEAST_SHARED: f64 = 0.8;
const SAMPLES: usize = 64;
/// The share of the rows that must lie in complete nodes.
const LEAST_COMPLETE: f64 = 0.5;
const UNKNOWN: u8 = u8::MAX;

pub(crate) struct Nodes {
    /// The rows, node by node and rising within each.
    rows: Vec<u32>,
    starts: Vec<usize>,
    /// The unknowns of a complete node.
    pub size: usize,
}

/// Whether a row belongs to the node of the one before.
fn continues_node<T: Scalar>(a: &Matrix<T>, pattern: &Excerpt<T>, row: usize) -> bool {
    let [before, own] = [row - 1, row].map(|row| pattern.columns_of(row));
    let shared = if before == own {
        own.len()
    } else {
        let is_shared = |&&column: &&u32| {
            before.binary_search_by_key(&a.global_column(column), |&other| a.global_column(other)).is_ok()
        };
        own.iter().filter(is_shared).count()
    };
    own.len() > 2 && shared as f64 >= LEAST_SHARED * own.len().max(before.len()) as f64
}

fn by_pattern<T: Scalar>(a: &Matrix<T>, pattern: &Excerpt<T>) -> Vec<Vec<u32>> {
    let rows: Vec<u32> = (0..pattern.rows() as u32).collect();
    rows.chunk_by(|_, &next| continues_node(a, pattern, next as usize)).map(<[u32]>::to_vec).collect()
}

fn by_points(&Coordinates { ref values, dimension }: &Coordinates) -> Vec<Vec<u32>> {
    let point = |row: u32| &values[row as usize * dimension..][..dimension];
    let mut rows: Vec<u32> = (0..(values.len() / dimension) as u32).collect();
    rows.sort_by(|&one, &other| point(one).partial_cmp(point(other)).expect("coordinates are finite"));
    let mut nodes: Vec<Vec<u32>> =
        rows.chunk_by(|&one, &next| point(one) == point(next)).map(<[u32]>::to_vec).collect();
    nodes.sort_unstable_by_key(|node| node[0]);
    nodes
}

/// The rising places for a node's rows that have the greatest sum of `scores`.
fn best_places(scores: &[[f64; LARGEST]], size: usize) -> impl Iterator<Item = usize> {
    let places = move |set: u32| (0..size).filter(move |place| set >> place & 1 == 1);
    let score = |&set: &u32| places(set).zip(scores).map(|(place, scores)| scores[place]).sum::<f64>();
    let sets = (0..1u32 << size).filter(|set| set.count_ones() as usize == scores.len());
    places(sets.max_by(|one, other| score(one).total_cmp(&score(other))).expect("no node has too many rows"))
}

impl Nodes {
    /// `None` unless most rows lie in nodes of one size, that of a solid or a shell. Collective.
    pub fn new<T: Scalar>(a: &Matrix<T>, coordinates: Option<&Coordinates>) -> Result<Option<Self>> {
        let ranks = a.context().communicator();
        let len = a.layout().local_len();
        let nodes = if let Some(coordinates) = coordinates {
            by_points(coordinates)
        } else {
            let samples = || (0..SAMPLES).take_while(|_| len > 1).map(|k| 1 + hash(5, k as u64) as usize % (len - 1));
            let local = ranks.agree(a.entries().excerpt(samples().flat_map(|row| [row - 1, row])))?;
            if !ranks.any(3 * samples().filter(|&row| continues_node(a, &local, row)).count() > SAMPLES)? {
                return Ok(None);
            }
            by_pattern(a, &ranks.agree(a.local().map(Excerpt::whole))?)
        };
        let mut counts = [0; LARGEST + 2];
        nodes.iter().for_each(|node| counts[node.len().min(LARGEST + 1)] += node.len());
        ranks.fold_each(&mut counts, None, |a: usize, b| a + b)?;
        let is_usual = |&size: &usize| counts[size] as f64 > LEAST_COMPLETE * a.shape().0 as f64;
        let Some(size) = [2, 3, LARGEST].into_iter().find(is_usual) else { return Ok(None) };
        // Nodes that coincide, or have the same neighbours, have been taken for one.
        let mut starts = vec![0];
        for node in nodes.iter().flat_map(|node| node.chunks(size)) {
            starts.push(starts[starts.len() - 1] + node.len());
        }
        Ok(Some(Nodes { rows: nodes.concat(), starts, size }))
    }

    pub fn count(&self) -> usize {
        self.starts.len() - 1
    }

    pub fn rows_of(&self, node: usize) -> &[u32] {
        &self.rows[self.starts[node]..self.starts[node + 1]]
    }

    /// The place of each row among complete nodes. Collective.
    ///
    /// A displacement is pulled along by the same one of its neighbours, while the pulls of the others cancel.
    pub fn slots<T: Scalar>(&self, a: &Matrix<T>) -> Result<Vec<u32>> {
        const ROUNDS: usize = 4;
        let local = a.context().communicator().agree(a.local())?;
        let mut places = vec![UNKNOWN; local.rows()];
        let (complete, mut open): (Vec<usize>, Vec<usize>) =
            (0..self.count()).partition(|&node| self.rows_of(node).len() == self.size);
        for node in complete {
            self.rows_of(node).iter().zip(0..).for_each(|(&row, place)| places[row as usize] = place);
        }
        for round in 1..=ROUNDS {
            let known = [&places[..], &a.halo().fetch(&places)?].concat();
            let pulls = |&row: &u32| {
                let diagonal = local.pairs(row as usize).find(|entry| entry.0 == row).map_or(T::ONE, |entry| entry.1);
                let mut pulls = [0.0; LARGEST];
                for (column, value) in local.pairs(row as usize).filter(|entry| known[entry.0 as usize] != UNKNOWN) {
                    pulls[known[column as usize] as usize] -= value.over(diagonal).real();
                }
                pulls
            };
            open.retain(|&node| {
                let scores: Vec<_> = self.rows_of(node).iter().map(pulls).collect();
                let waits = round < ROUNDS && !scores.iter().all(|pulls| pulls.iter().any(|&pull| pull > 0.1));
                for (&row, place) in self.rows_of(node).iter().zip(best_places(&scores, self.size)).filter(|_| !waits) {
                    places[row as usize] = place as u8;
                }
                waits
            });
        }
        let mut slots = vec![0; local.rows()];
        for node in 0..self.count() {
            for &row in self.rows_of(node) {
                slots[row as usize] = (node * self.size) as u32 + u32::from(places[row as usize]);
            }
        }
        Ok(slots)
    }
}
