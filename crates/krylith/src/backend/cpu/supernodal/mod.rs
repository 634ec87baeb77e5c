//! The supernodal factorisation P A Q = L D U, and substitution with its factors.
//!
//! It looks left: a supernode's panel takes its entries of A, the updates of its descendants in a fixed order, and
//! the columns that its children could not pivot on. So there is no memory but the factors themselves, and no bit
//! depends on who does what. L and U have unit diagonals, and Uᵀ is stored as L is, so one code serves both.

mod assembly;
mod elimination;
mod factorisation;
mod inversion;
mod lines;
mod packing;
mod panel;
mod pivoting;
mod pivots;
mod product;
pub(crate) mod structure;
mod substitution;
mod sweeps;
mod wiring;

pub(crate) use factorisation::{Failure, Rules};
pub(crate) use lines::Lines;
pub(crate) use pivoting::{HARMLESS_UPDATE, largest};
pub(crate) use pivots::{Pivots, REPLACEMENT, ZERO_PIVOT};
pub(crate) use product::{Double, Entry};
pub(crate) use substitution::{FEW, MANY, Steps};
pub(crate) use wiring::places;

use crate::base::scalar::Scalar;
use panel::{Panel, Shape};
use std::sync::{Arc, OnceLock};
use structure::Structure;
use substitution::Workspace;
use wiring::Wiring;

/// Which symmetry the factorisation uses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Symmetry {
    /// U = Lᴴ, as for a real symmetric matrix.
    Hermitian,
    /// U = Lᵀ.
    ComplexSymmetric,
    General,
}

impl Symmetry {
    /// How many are stored.
    #[inline(always)]
    pub fn triangles(self) -> usize {
        if self == Symmetry::General { 2 } else { 1 }
    }

    /// What stands in the other triangle for a stored entry.
    #[inline(always)]
    pub fn mirror<T: Scalar>(self, value: T) -> T {
        if T::IS_COMPLEX && self == Symmetry::Hermitian { value.conjugate() } else { value }
    }
}

/// Of the triangles L and Uᵀ, and of the rows and columns, which number their lines.
pub(crate) const LOWER: usize = 0;
pub(crate) const UPPER: usize = 1;

/// A factored supernode. Its lines are its pivots, those that it delayed, and its border.
struct Front<F> {
    shape: Shape,
    pivots: usize,
    /// Where its values are in the arena, unless delayed columns have left no room there.
    offset: usize,
    own: Vec<F>,
    /// The row and the column of each, numbered as in the structure.
    delayed: Vec<[u32; 2]>,
}

/// The factors of the last values on one structure, held as `F` and applied to vectors of `T`.
pub(crate) struct Supernodal<F, T> {
    structure: Arc<Structure>,
    symmetry: Symmetry,
    arena: Vec<F>,
    fronts: Vec<OnceLock<Front<F>>>,
    /// The structure's row and column at each pivot.
    orders: [Vec<u32>; 2],
    /// The first pivot of each task, and the end.
    task_starts: Vec<usize>,
    /// For each stored triangle.
    wirings: Vec<Wiring>,
    /// Whether the wirings are those of a factorisation without delays.
    is_wired_plainly: bool,
    workspace: Workspace<T>,
}

impl<F: Entry, T: Double> Supernodal<F, T> {
    pub fn new(structure: Arc<Structure>, symmetry: Symmetry) -> Self {
        Supernodal {
            workspace: Workspace::new(&structure),
            structure,
            symmetry,
            arena: Vec::new(),
            fronts: Vec::new(),
            orders: Default::default(),
            task_starts: Vec::new(),
            wirings: Vec::new(),
            is_wired_plainly: false,
        }
    }

    /// The structure's row (`LOWER`) or column (`UPPER`) at each pivot.
    pub fn order(&self, side: usize) -> &[u32] {
        &self.orders[side.min(self.symmetry.triangles() - 1)]
    }

    fn front(&self, supernode: usize) -> &Front<F> {
        self.fronts[supernode].get().expect("the factorisation has succeeded")
    }

    #[inline(always)]
    fn panel<'a>(&'a self, front: &'a Front<F>) -> Panel<'a, F> {
        let values = if front.own.is_empty() { &self.arena[front.offset..] } else { &front.own };
        Panel::new(values, front.shape)
    }

    /// A front's lines past its pivots, numbered as in the structure.
    fn outer_lines(&self, supernode: usize, side: usize) -> impl Iterator<Item = u32> {
        let delayed = self.front(supernode).delayed.iter().map(move |line| line[side]);
        delayed.chain(self.structure.border(supernode).iter().copied())
    }

    /// The stored entries, padding included.
    pub fn entries(&self) -> usize {
        (0..self.fronts.len()).map(|supernode| self.front(supernode).shape.len()).sum()
    }

    /// For each pivot D's diagonal entry, and the one below it, which is zero unless a 2 × 2 pivot starts there.
    pub fn diagonal(&self) -> impl Iterator<Item = [T; 2]> {
        (0..self.fronts.len()).flat_map(|supernode| {
            let front = self.front(supernode);
            let panel = self.panel(front);
            (0..front.pivots).map(move |pivot| [panel.diagonal(pivot).cast(), panel.subdiagonal(pivot).cast()])
        })
    }

    /// Gives `visit` the row, the column and the value of each stored entry of L or Uᵀ below the diagonal,
    /// column by column.
    pub fn visit(&self, side: usize, visit: &mut dyn FnMut(u32, u32, T)) {
        let places = places(self.order(side));
        let mut first = 0;
        for supernode in 0..self.fronts.len() {
            let front = self.front(supernode);
            let outer = self.outer_lines(supernode, side).map(|line| places[line as usize]);
            let lines: Vec<u32> = (first..first + front.pivots as u32).chain(outer).collect();
            for pivot in 0..front.pivots {
                let column = self.panel(front).column(side, pivot, pivot + 1..lines.len());
                for (&line, &value) in lines[pivot + 1..].iter().zip(column) {
                    let value = if side == UPPER { self.symmetry.mirror(value) } else { value };
                    visit(line, lines[pivot], value.cast());
                }
            }
            first += front.pivots as u32;
        }
    }
}
