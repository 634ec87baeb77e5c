//! The pattern of ILU(k): the entries whose level of fill is at most k.
//!
//! A stored entry has level 0, and eliminating with entries of levels p and q makes one of level p + q + 1.

use crate::backend::cpu::memory;
use crate::base::csr::{Csr, Pattern};
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::scalar::Scalar;
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::Arc;

const ABSENT: u32 = u32::MAX;

#[derive(Clone, Copy)]
struct Entry {
    column: u32,
    level: u32,
}

/// The pattern by dense blocks of this size, or an error if it has more than `most_entries`.
pub(super) fn filled_pattern(a: &Pattern, block: usize, most_level: u32, most_entries: usize) -> Result<Pattern> {
    let nodes = a.rows() / block;
    // What each finished row of blocks has right of its diagonal.
    let mut upper: Vec<Entry> = Vec::new();
    let mut upper_starts = memory::with_capacity(nodes + 1)?;
    let mut starts = memory::with_capacity(a.rows() + 1)?;
    let mut columns = Vec::new();
    upper_starts.push(0);
    starts.push(0);
    let mut levels = memory::collected(std::iter::repeat_n(ABSENT, nodes))?;
    let mut waiting = BinaryHeap::new();
    let mut row = Vec::new();
    for node in 0..nodes {
        let stored = (node * block..(node + 1) * block).flat_map(|line| a.columns_of(line));
        for column in stored.map(|&column| column / block as u32).chain([node as u32]) {
            if std::mem::replace(&mut levels[column as usize], 0) == ABSENT {
                waiting.push(Reverse(column));
            }
        }
        row.clear();
        while let Some(Reverse(pivot)) = waiting.pop() {
            let level = std::mem::replace(&mut levels[pivot as usize], ABSENT);
            row.push(Entry { column: pivot, level });
            if pivot as usize >= node || level >= most_level {
                continue;
            }
            for entry in &upper[upper_starts[pivot as usize]..upper_starts[pivot as usize + 1]] {
                let fill = level + entry.level + 1;
                let known = &mut levels[entry.column as usize];
                if fill <= most_level && fill < *known && std::mem::replace(known, fill) == ABSENT {
                    waiting.push(Reverse(entry.column));
                }
            }
        }
        let added = row.len() * block * block;
        if columns.len() + added > most_entries {
            let message =
                format!("the factors of ILU({most_level}) pass the limit that the option memory_budget_mb sets");
            return Err(Error::new(ErrorKind::OutOfMemory, message));
        }
        memory::reserve(&mut upper, row.len())?;
        upper.extend(row.iter().filter(|entry| entry.column as usize > node));
        upper_starts.push(upper.len());
        memory::reserve(&mut columns, added)?;
        for _ in 0..block {
            columns.extend(row.iter().flat_map(|entry| entry.column * block as u32..(entry.column + 1) * block as u32));
            starts.push(columns.len());
        }
    }
    Ok(Pattern::new(a.width(), starts, columns))
}

/// `a` on a pattern that holds its own, with zeros in the other places. The rows of both are sorted.
pub(super) fn padded<T: Scalar>(a: &Csr<T>, pattern: &Arc<Pattern>) -> Result<Csr<T>> {
    let mut values = memory::with_capacity(pattern.entries())?;
    for row in 0..a.rows() {
        let mut stored = a.pairs(row).peekable();
        for &column in pattern.columns_of(row) {
            values.push(stored.next_if(|entry| entry.0 == column).map_or(T::ZERO, |entry| entry.1));
        }
    }
    Ok(Csr::on(pattern.clone(), values))
}
