//! An order in which neighbours lie close together.

use crate::backend::cpu::memory;
use crate::backend::cpu::simd::prefetch;
use crate::base::csr::Pattern;
use crate::base::error::Result;

/// How many rows before their use they are asked for.
const AHEAD: usize = 8;

/// The nodes of `size` rows, by the first row of each.
pub(crate) fn breadth_first(pattern: &Pattern, size: usize) -> Result<Vec<u32>> {
    let nodes = pattern.rows() / size;
    let mut order: Vec<u32> = memory::zeroed(nodes + 1)?;
    let mut seen: Vec<bool> = memory::zeroed(nodes + 1)?;
    // All ghosts count as one node.
    seen[nodes] = true;
    let mut len = 0;
    let mut start = 0;
    for at in 0..nodes {
        if at == len {
            start += seen[start..].iter().take_while(|&&seen| seen).count();
            order[len] = start as u32;
            seen[start] = true;
            len += 1;
        }
        let row = |ahead: usize| order[(at + ahead).min(nodes)] as usize * size;
        prefetch(pattern.starts().as_ptr().wrapping_add(row(2 * AHEAD)));
        prefetch(pattern.columns().as_ptr().wrapping_add(pattern.starts()[row(AHEAD).min(pattern.rows())]));
        for &column in pattern.columns_of(row(0)) {
            let other = (if size == 1 { column } else { column / size as u32 }).min(nodes as u32);
            order[len] = other;
            len += usize::from(!std::mem::replace(&mut seen[other as usize], true));
        }
    }
    order.truncate(nodes);
    Ok(order)
}
