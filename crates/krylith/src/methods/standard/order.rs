//! Finds equations that are not on their unknowns' rows, and fields that follow each other.

use crate::backend::cpu::memory;
use crate::backend::excerpt::Excerpt;
use crate::base::error::Result;
use crate::base::random::hash;
use crate::base::scalar::Scalar;
use crate::data::matrix::Matrix;
use crate::methods::ordering::matching::Matching;

const MOST_FIELDS: usize = 8;
const SAMPLES: usize = 64;
const LONGEST_ROW: usize = 2000;
/// Of the nodes that a node's rows reach together, each reaches this share.
const LEAST_SHARED: f64 = 0.9;
const LEAST_FILLED: f64 = 0.4;

/// The matrix that puts the entry `sources[i]` at this rank's place i. Collective.
pub(super) fn permutation<T: Scalar>(like: &Matrix<T>, sources: &[usize]) -> Result<Matrix<T>> {
    let starts = like.context().communicator().agree(memory::collected(0..sources.len() + 1))?;
    Matrix::from_rows(like.context(), like.layout(), like.layout(), &starts, sources, vec![T::ONE; sources.len()])
}

fn largest_column<T: Scalar>(row: impl Iterator<Item = (u32, T)>) -> Option<u32> {
    row.max_by(|one, other| one.1.modulus().total_cmp(&other.1.modulus())).map(|entry| entry.0)
}

/// This rank's rows without a diagonal, among a sample of all, and those of them whose largest entry is in the column
/// of a row that has its own largest there.
fn lacking_diagonal<T: Scalar>(a: &Matrix<T>) -> Result<[usize; 2]> {
    let rows = || a.layout().sample(8, SAMPLES, 1);
    let mut local = a.entries().excerpt(rows())?;
    let has_diagonal = |row: usize| local.pairs(row).any(|entry| entry.0 as usize == row && entry.1 != T::ZERO);
    let wanted: Vec<_> = rows().filter(|&row| !has_diagonal(row)).map(|row| largest_column(local.pairs(row))).collect();
    let owners = || wanted.iter().flatten().map(|&column| column as usize).filter(|&row| row < a.layout().local_len());
    local.fetch(owners())?;
    Ok([wanted.len(), owners().filter(|&row| largest_column(local.pairs(row)) == Some(row as u32)).count()])
}

/// Whether few rows have a diagonal entry, as when only the equations were shuffled. Collective.
pub(crate) fn has_rows_out_of_order<T: Scalar>(a: &Matrix<T>) -> Result<bool> {
    let ranks = a.context().communicator();
    Ok(are_most(ranks.total(ranks.agree(lacking_diagonal(a))?[0])?))
}

/// Of the sample. A saddle point's constraints are fewer.
fn are_most(rows: usize) -> bool {
    4 * rows >= 3 * SAMPLES
}

/// The permutation P for which P A has large entries on its diagonal, if A has not. Collective.
pub(super) fn of_rows<T: Scalar>(a: &Matrix<T>) -> Result<Option<Matrix<T>>> {
    let ranks = a.context().communicator();
    let [lacking, contested] = ranks.fold(ranks.agree(lacking_diagonal(a))?, |a, b| [a[0] + b[0], a[1] + b[1]])?;
    let may_match = ranks.size() == 1 && are_most(lacking);
    if lacking == 0 || (contested > 0 && !may_match) {
        return Ok(None);
    }
    let local = ranks.agree(a.local())?;
    let mut is_taken: Vec<bool> = ranks.agree(memory::zeroed(local.width()))?;
    let place = |row: usize| {
        let column = largest_column(local.pairs(row))?;
        (!std::mem::replace(&mut is_taken[column as usize], true)).then(|| a.global_column(column))
    };

    let places: Vec<usize> = (0..local.rows()).map_while(place).collect();
    if !ranks.any(places.len() < local.rows())? {
        let order = permutation(a, &places)?.transpose()?;
        let starts = ranks.agree(order.local())?.starts();
        return Ok((!ranks.any(!starts.iter().copied().eq(0..starts.len()))?).then_some(order));
    }
    if !may_match {
        return Ok(None);
    }
    let Matching { rows, is_complete, .. } = Matching::new(a.context().team(), local);
    is_complete.then(|| permutation(a, &rows.iter().map(|&row| row as usize).collect::<Vec<_>>())).transpose()
}

/// The nodes that the rows `node`, `node + nodes` and so on reach, if they are tied and all reach the same ones.
fn reach_of_node<T: Scalar>(local: &Excerpt<T>, fields: usize, node: usize) -> Option<usize> {
    let nodes = local.rows() / fields;
    let mut ties = [0u32; MOST_FIELDS];
    let mut reached = Vec::new();
    for field in 0..fields {
        let row = field * nodes + node;
        if local.columns_of(row).len() > LONGEST_ROW {
            return None;
        }
        let owned = local.columns_of(row).iter().map(|&column| column as usize).filter(|&column| column < local.rows());
        let mut own: Vec<usize> = owned.clone().map(|column| column % nodes).collect();
        own.sort_unstable();
        own.dedup();
        ties[field] = owned.fold(1 << field, |set, column| set | u32::from(own.len() > 1) << (column / nodes));
        reached.extend(own);
    }
    let separately = reached.len();
    reached.sort_unstable();
    reached.dedup();
    // Equal parts of one grid reach the same places in their parts too, but are not tied to each other.
    let joined =
        (0..fields).fold(1, |set, _| ties.iter().fold(set, |set, &tied| if set & tied > 0 { set | tied } else { set }));
    let is_line_of_a_thin_grid = fields > 3 && (0..fields).all(|field| ties[field] & !(0b111 << field >> 1) == 0);
    // Blocks that are mostly empty would cost more than they gain.
    let entries: usize = (0..fields).map(|field| local.columns_of(field * nodes + node).len()).sum();
    let is_filled = entries as f64 >= LEAST_FILLED * (fields * fields * reached.len()) as f64;
    let is_shared = separately as f64 >= LEAST_SHARED * (fields * reached.len()) as f64;
    (joined == (1 << fields) - 1 && is_shared && is_filled && !is_line_of_a_thin_grid).then_some(reached.len())
}

/// A sample of the nodes that so many rows would have with so many fields; none if they cannot be such.
fn sample_nodes(rows: usize, fields: usize) -> impl ExactSizeIterator<Item = usize> {
    let nodes = rows / fields;
    let count = if nodes > SAMPLES && rows.is_multiple_of(fields) { SAMPLES } else { 0 };
    (0..count).map(move |k| hash(9, k as u64) as usize % nodes)
}

/// The mean of that over the sample; infinite unless most of it are nodes.
fn mean_reach<T: Scalar>(local: &Excerpt<T>, fields: usize) -> f64 {
    let nodes = sample_nodes(local.rows(), fields);
    if nodes.len() == 0 {
        return f64::INFINITY;
    }
    let mut sum = 0;
    let mut misfits = 0;
    for node in nodes {
        match reach_of_node(local, fields, node) {
            Some(reach) => sum += reach,
            None if misfits == SAMPLES / 4 => return f64::INFINITY,
            None => misfits += 1,
        }
    }
    sum as f64 / (SAMPLES - misfits) as f64
}

/// If each rank has all of one field, then all of the next, and so on: their number, and the unknowns node by node.
/// Collective.
pub(super) fn of_fields<T: Scalar>(a: &Matrix<T>) -> Result<Option<(usize, Vec<usize>)>> {
    let ranks = a.context().communicator();
    let len = a.layout().local_len();
    let rows_of = |fields: usize| sample_nodes(len, fields).flat_map(move |node| (node..len).step_by(len / fields));
    let local = &ranks.agree(a.entries().excerpt((2..=MOST_FIELDS).flat_map(rows_of)))?;
    let mut reaches: Vec<f64> = (2..=MOST_FIELDS).map(|fields| mean_reach(local, fields)).collect();
    ranks.fold_each(&mut reaches, None, f64::max)?;
    // Under a wrong number, each true neighbour counts several times.
    let fitting = (2..).zip(reaches).filter(|(_, reach)| reach.is_finite());
    let Some((fields, _)) = fitting.min_by(|one, other| one.1.total_cmp(&other.1)) else { return Ok(None) };
    let first = a.layout().owned().start;
    let order = (0..local.rows()).map(|place| first + place % fields * (local.rows() / fields) + place / fields);
    Ok(Some((fields, ranks.agree(memory::collected(order))?)))
}
