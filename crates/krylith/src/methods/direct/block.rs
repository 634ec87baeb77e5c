//! One diagonal block of the arranged matrix: its analysis, and its factors in whichever form suits it.

use super::band::{self, Band};
use super::limits::{Cost, Limits};
use super::order::{Order, Remedy, is_narrow};
use super::simplicial::Simplicial;
use super::supernodes::Supernodes;
use crate::backend::cpu::supernodal::structure::Structure;
use crate::backend::cpu::supernodal::{Double, Failure, LOWER, Lines, Pivots, Rules, Steps, Supernodal, Symmetry};
use crate::backend::cpu::team::Team;
use crate::base::csr::Pattern;
use crate::base::error::Result;
use crate::methods::ordering::dissection::Check;
use std::ops::Range;
use std::sync::Arc;

/// With so few multiply-adds for each entry, dense blocks do not pay.
const LITTLE_FILL: f64 = 8.0;
/// So few multiply-adds take less time than setting up fronts.
const LITTLE_WORK: f64 = 5000.0;
/// Pivoting may multiply the entries of a simplicial LU by this much, before fronts take over.
const MOST_GROWTH: f64 = 3.0;

pub(super) enum Numeric<T: Double> {
    Simplicial(Simplicial<T>),
    Band(Band<T>),
    Double(Supernodal<T, T>),
    Single(Supernodal<T::Low, T>),
}

/// Runs the same code on supernodal factors of either precision, and other code on the other forms.
macro_rules! by_form {
    ($numeric:expr, |$supernodal:ident| $with_fronts:expr, |$simplicial:ident| $without:expr, |$band:ident| $banded:expr) => {
        match $numeric {
            Numeric::Double($supernodal) => $with_fronts,
            Numeric::Single($supernodal) => $with_fronts,
            Numeric::Simplicial($simplicial) => $without,
            Numeric::Band($band) => $banded,
        }
    };
}

pub(super) struct Block<T: Double> {
    pub lines: Range<usize>,
    pub ordering: &'static str,
    pub cost: Cost,
    pub numeric: Numeric<T>,
    structure: Option<Arc<Structure>>,
    symmetry: Symmetry,
    /// What a simplicial LU may grow to.
    most_entries: f64,
}

/// What the analysis of a block is asked for.
#[derive(Clone, Copy)]
pub(super) struct Request<'a> {
    pub symmetry: Symmetry,
    pub may_be_simplicial: bool,
    pub limits: Limits,
    /// By the matrix itself and by earlier blocks.
    pub spent: Cost,
    pub check: Check<'a>,
}

impl<T: Double> Block<T> {
    /// A run of blocks so small that they need no order. Their rows have so many entries.
    pub fn of_small_ones(lines: Range<usize>, entries: usize) -> Self {
        Block {
            ordering: "block triangular",
            cost: Cost::simplicial::<T>(entries as f64, entries as f64),
            numeric: Numeric::Simplicial(Simplicial::general(lines.len())),
            lines,
            structure: None,
            symmetry: Symmetry::General,
            most_entries: f64::INFINITY,
        }
    }

    /// `None` unless the pattern suits that, and the limits allow it.
    fn as_band(pattern: &Pattern, lines: Range<usize>, request: Request) -> Option<Self> {
        let Request { symmetry, limits, spent, .. } = request;
        let width = band::half_width::<T>(pattern).filter(|_| limits.allows_double && !is_narrow(pattern))?;
        let band = Band::new(symmetry, lines.len(), width);
        let cost =
            Cost::supernodal::<T>(band.entries() as f64, band.multiply_adds() as f64, band.padding_bytes() as f64);
        let cost = Cost { single_saving: 0.0, ..cost };
        limits.admit(spent + cost, "about").ok()?;
        let numeric = Numeric::Band(band);
        Some(Block { lines, ordering: "the band's own", cost, numeric, structure: None, symmetry, most_entries: 0.0 })
    }

    /// For a symmetric pattern whose lines begin at `first`. Gives the order of its rows too.
    pub fn analyse(
        team: &Team,
        pattern: &Pattern,
        first: usize,
        remedy: &Remedy,
        request: Request,
    ) -> Result<(Self, Vec<u32>)> {
        let Request { symmetry, limits, spent, .. } = request;
        let triangles = symmetry.triangles() as f64;
        let lines = first..first + pattern.rows();
        if request.may_be_simplicial
            && matches!(remedy, Remedy::None)
            && let Some(block) = Self::as_band(pattern, lines.clone(), request)
        {
            return Ok((block, (0..pattern.rows() as u32).collect()));
        }
        let admit_low = |entries: f64, work: f64| {
            let cost = Cost::supernodal::<T>(triangles * entries, triangles * work, 0.0);
            limits.admit(spent + cost, "by estimate more than")?;
            Ok(spent.bytes + 4.0 * cost.bytes > limits.bytes)
        };
        let Order { nodes, elimination, name } =
            Order::new(team, pattern, remedy, limits.bytes, request.check, admit_low)?;
        let has_little_fill = elimination.work <= LITTLE_FILL * elimination.entries || elimination.work <= LITTLE_WORK;
        let is_by_rows = nodes.are_single() || symmetry == Symmetry::General;
        if request.may_be_simplicial && has_little_fill && is_by_rows && matches!(remedy, Remedy::None) {
            let cost = Cost::simplicial::<T>(triangles * elimination.entries, triangles * elimination.work);
            limits.admit(spent + cost, "about")?;
            let numeric = Numeric::Simplicial(match symmetry {
                Symmetry::General => Simplicial::general(lines.len()),
                _ => Simplicial::symmetric(symmetry, elimination.parents, &elimination.counts),
            });
            let most_entries = MOST_GROWTH * cost.entries;
            return Ok((
                Block { lines, ordering: name, cost, numeric, structure: None, symmetry, most_entries },
                nodes.expanded(elimination.order),
            ));
        }
        let supernodes = Supernodes::new(&nodes.graph, &elimination);
        let tree = &supernodes.tree;
        let other_bytes = tree.other_bytes(symmetry, size_of::<T>());
        let cost = Cost::supernodal::<T>(tree.entries(symmetry) as f64, tree.work(symmetry), other_bytes as f64);
        limits.admit(spent + cost, "about")?;
        let order = nodes.expanded(supernodes.order.clone());
        let structure = Arc::new(supernodes.into_structure(team, &nodes.graph)?);
        let numeric = Numeric::Double(Supernodal::new(structure.clone(), symmetry));
        Ok((
            Block { lines, ordering: name, cost, numeric, structure: Some(structure), symmetry, most_entries: 0.0 },
            order,
        ))
    }

    /// What it takes however small it is: itself, and the least sizes of its lists.
    pub fn own_bytes(&self) -> usize {
        2 * size_of::<Self>() + if self.is_supernodal() { 2000 } else { 500 }
    }

    pub fn is_supernodal(&self) -> bool {
        self.structure.is_some()
    }

    /// Drops its factors if they have the other precision.
    pub fn set_precision(&mut self, is_single: bool) {
        match (&self.structure, &self.numeric) {
            (Some(structure), Numeric::Double(_)) if is_single => {
                self.numeric = Numeric::Single(Supernodal::new(structure.clone(), self.symmetry));
            }
            (Some(structure), Numeric::Single(_)) if !is_single => {
                self.numeric = Numeric::Double(Supernodal::new(structure.clone(), self.symmetry));
            }
            _ => {}
        }
    }

    /// `columns` is needed for a supernodal LU.
    pub fn factor(
        &mut self,
        team: &Team,
        rows: Lines<T>,
        columns: Option<Lines<T>>,
        rules: &Rules,
    ) -> Result<Pivots, Failure> {
        let sources = [columns.unwrap_or(rows), rows];
        let affordable = self.cost.entries + rules.spare_bytes / (2 * (4 + size_of::<T>())) as f64;
        let most = self.most_entries.min(affordable) as usize;
        by_form!(
            &mut self.numeric,
            |fronts| fronts.factor(team, &sources, rules),
            |simplicial| match self.symmetry {
                Symmetry::General =>
                    simplicial.factor_general(&rows, self.cost.entries as usize, most, rules.zero_pivot),
                _ => simplicial.factor_symmetric(&rows, rules.zero_pivot),
            },
            |band| band.factor(&rows, rules.zero_pivot)
        )
    }

    /// The block's row or column at each pivot, unless they are in order.
    pub fn order(&self, side: usize) -> Option<&[u32]> {
        by_form!(
            &self.numeric,
            |fronts| Some(fronts.order(side)),
            |simplicial| { Some(&simplicial.columns[..]).filter(|columns| side != LOWER && !columns.is_empty()) },
            |_band| None
        )
    }

    pub fn entries(&self) -> usize {
        by_form!(&self.numeric, |fronts| fronts.entries(), |simplicial| simplicial.entries(), |band| band.entries())
    }

    /// For each pivot D's diagonal entry, and the one below it.
    pub fn diagonal(&self) -> Vec<[T; 2]> {
        let singles = |pivots: &[T]| pivots.iter().map(|&pivot| [pivot, T::ZERO]).collect();
        by_form!(
            &self.numeric,
            |fronts| fronts.diagonal().collect(),
            |simplicial| singles(&simplicial.diagonal),
            |band| singles(&band.diagonal)
        )
    }

    /// Gives `visit` the row, the column and the value of each entry of L or Uᵀ below the diagonal.
    pub fn visit(&self, side: usize, visit: &mut dyn FnMut(u32, u32, T)) {
        by_form!(
            &self.numeric,
            |fronts| fronts.visit(side, visit),
            |simplicial| simplicial.visit(side, visit),
            |band| band.visit(side, visit)
        )
    }

    /// Overwrites its own lines, which are in the order of the pivots.
    pub fn solve<const W: usize>(&mut self, team: &Team, steps: Steps, x: &mut [[T; W]]) -> Result<()> {
        match &mut self.numeric {
            Numeric::Double(fronts) => fronts.solve(team, steps, x)?,
            Numeric::Single(fronts) => {
                assert_eq!(W, 1, "refinement takes one column at a time");
                fronts.solve(team, steps, x.as_flattened_mut().as_chunks_mut::<1>().0)?
            }
            Numeric::Simplicial(simplicial) => simplicial.solve(steps, x),
            Numeric::Band(band) => band.solve(steps, x),
        }
        Ok(())
    }
}
