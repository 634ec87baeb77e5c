//! The block triangular form, from Tarjan's strongly connected components.

use super::NONE;
use crate::base::csr::Pattern;

/// The columns in an order that makes the matrix block lower triangular, if each takes its row along.
pub(crate) struct Blocks {
    /// Rising within each block.
    pub columns: Vec<u32>,
    pub ends: Vec<u32>,
}

/// A column on the search's path.
struct Visit {
    column: u32,
    /// How many of its row's entries have been followed.
    followed: u32,
    /// When it was reached.
    time: u32,
}

impl Blocks {
    /// `rows` has the row that goes with each column.
    pub fn new(a: &Pattern, rows: &[u32]) -> Self {
        const UNSEEN: u32 = 0;
        let size = rows.len();
        // The earliest time of an open column that each reaches, and `NONE` once it has its block.
        let mut earliest = vec![UNSEEN; size];
        let mut block_of = vec![0; size];
        let mut open = Vec::new();
        let mut path: Vec<Visit> = Vec::new();
        let mut starts = vec![0];
        let mut time = UNSEEN;
        for origin in 0..size as u32 {
            let mut next = Some(origin).filter(|&origin| earliest[origin as usize] == UNSEEN);
            loop {
                if let Some(column) = next.take() {
                    time += 1;
                    earliest[column as usize] = time;
                    open.push(column);
                    path.push(Visit { column, followed: 0, time });
                }
                let Some(visit) = path.last_mut() else { break };
                let column = visit.column as usize;
                let mut least = earliest[column];
                for &other in &a.columns_of(rows[column] as usize)[visit.followed as usize..] {
                    if earliest[other as usize] == UNSEEN {
                        next = Some(other);
                        break;
                    }
                    least = least.min(earliest[other as usize]);
                    visit.followed += 1;
                }
                earliest[column] = least;
                if next.is_none() && path.pop().is_some_and(|visit| visit.time == least) {
                    let first = open.iter().rposition(|&other| other as usize == column).expect("it is open");
                    let block = starts.len() - 1;
                    starts.push(starts[block] + (open.len() - first) as u32);
                    for member in open.drain(first..) {
                        earliest[member as usize] = NONE;
                        block_of[member as usize] = block as u32;
                    }
                }
            }
        }
        let mut columns = earliest;
        for (column, &block) in (0..).zip(&block_of) {
            columns[starts[block as usize] as usize] = column;
            starts[block as usize] += 1;
        }
        starts.pop();
        Blocks { columns, ends: starts }
    }
}
