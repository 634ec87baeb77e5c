//! What prepares a matrix for elimination: scalings, a matching, blocks, and orders that reduce fill.
//!
//! An order lists the vertices of a graph from the first eliminated to the last.

mod coarsening;
pub(crate) mod dissection;
pub(crate) mod elimination;
pub(crate) mod graph;
pub(crate) mod matching;
mod minimum_degree;
pub(crate) mod nodes;
pub(crate) mod pattern;
pub(crate) mod scaling;
mod separator;
pub(crate) mod triangular;

#[cfg(test)]
mod tests;

use crate::backend::cpu::memory;
use crate::backend::cpu::team::Team;

/// Stands for no vertex, row or column.
pub(crate) const NONE: u32 = u32::MAX;

/// The rows or vertices that a thread takes at a time. Nodes of up to eight rows are not cut.
pub(crate) const PIECE: usize = 4200;

pub(crate) use crate::backend::cpu::supernodal::places as inverse;

/// `item` of each row.
pub(crate) fn by_rows<V: bytemuck::Zeroable + Send>(
    team: &Team,
    rows: usize,
    item: impl Fn(usize) -> V + Sync,
) -> Vec<V> {
    let mut items = memory::scratch(rows);
    team.for_pieces(&mut items, PIECE, |rows, out| rows.zip(out).for_each(|(row, out)| *out = item(row)));
    items
}

pub(crate) fn tuned(name: &str, default: f64) -> f64 {
    std::env::var(name).map_or(default, |text| text.parse().unwrap())
}
macro_rules! tune {
    ($name:literal, $default:expr) => {{
        static VALUE: std::sync::LazyLock<f64> =
            std::sync::LazyLock::new(|| $crate::methods::ordering::tuned($name, $default as f64));
        *VALUE
    }};
}
pub(crate) use tune;
pub(crate) fn lap(name: &str) {
    static LAST: std::sync::Mutex<Option<std::time::Instant>> = std::sync::Mutex::new(None);
    if tune!("LAP", 0) > 0.0 {
        let last = LAST.lock().unwrap().replace(std::time::Instant::now());
        if !name.is_empty() && last.is_some_and(|last| last.elapsed().as_millis() > 1) {
            eprint!("{name} {:.0} | ", last.map_or(0.0, |last| last.elapsed().as_secs_f64() * 1e3));
        }
    }
}
