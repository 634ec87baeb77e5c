//! Undirected graphs, as symmetric patterns without a diagonal.

use super::NONE;
use crate::backend::cpu::memory;
use crate::backend::cpu::sparse::transpose::transpose_pattern;
use crate::backend::cpu::team::Team;
use crate::base::csr::Pattern;
use crate::base::error::Result;

/// The graph of A + Aᵀ, for a square pattern.
pub(crate) fn symmetrised(a: &Pattern) -> Result<Pattern> {
    let n = a.rows();
    // The rest is serial, and so is this.
    let mirrored = transpose_pattern(&Team::new(1)?, a)?;
    let mut starts = Vec::with_capacity(n + 1);
    starts.push(0);
    let mut neighbours = memory::with_capacity(2 * a.entries())?;
    let mut seen_from = vec![NONE; n];
    for vertex in 0..n {
        seen_from[vertex] = vertex as u32;
        for &other in a.columns_of(vertex).iter().chain(mirrored.columns_of(vertex)) {
            if std::mem::replace(&mut seen_from[other as usize], vertex as u32) != vertex as u32 {
                neighbours.push(other);
            }
        }
        starts.push(neighbours.len());
    }
    neighbours.shrink_to_fit();
    Ok(Pattern::new(n, starts, neighbours))
}

/// The same for a pattern that is known to be symmetric.
pub(crate) fn without_diagonal(a: &Pattern) -> Result<Pattern> {
    let mut starts = memory::zeroed(a.rows() + 1)?;
    let mut neighbours = memory::zeroed(a.entries())?;
    let mut end = 0;
    for vertex in 0..a.rows() {
        for &other in a.columns_of(vertex) {
            neighbours[end] = other;
            end += usize::from(other as usize != vertex);
        }
        starts[vertex + 1] = end;
    }
    neighbours.truncate(end);
    Ok(Pattern::new(a.rows(), starts, neighbours))
}

/// The pattern among `vertices`, each of which `place` numbers by its place in that list.
pub(crate) fn induced(a: &Pattern, vertices: &[u32], place: impl Fn(u32) -> Option<u32>) -> Pattern {
    let mut starts = Vec::with_capacity(vertices.len() + 1);
    let mut neighbours = Vec::new();
    starts.push(0);
    for &vertex in vertices {
        neighbours.extend(a.columns_of(vertex as usize).iter().filter_map(|&other| place(other)));
        starts.push(neighbours.len());
    }
    Pattern::new(vertices.len(), starts, neighbours)
}

/// Joins each row's columns to the one that is eliminated first. That has the same fill as AᵀA,
/// which joins them all to each other, and no more edges than A has entries.
pub(crate) fn stars(a: &Pattern, places: &[u32]) -> Result<Pattern> {
    let centre = |row: usize| a.columns_of(row).iter().copied().min_by_key(|&column| places[column as usize]);
    let mut rows: Vec<(u32, usize)> = (0..a.rows()).filter_map(|row| Some((centre(row)?, row))).collect();
    rows.sort_unstable();
    let mut starts = vec![0];
    let mut points = memory::with_capacity(a.entries())?;
    let mut rows = rows.iter().peekable();
    for vertex in 0..a.width() as u32 {
        while let Some(&(_, row)) = rows.next_if(|(centre, _)| *centre == vertex) {
            points.extend(a.columns_of(row));
        }
        starts.push(points.len());
    }
    Ok(Pattern::new(a.width(), starts, points))
}
