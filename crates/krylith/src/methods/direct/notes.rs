//! What a report says of the factors. It becomes text only when it is read.

use super::factors::Factors;
use crate::backend::cpu::supernodal::{Double, Pivots, Symmetry};
use std::fmt;

#[derive(Clone, Copy)]
pub(super) struct Summary {
    name: &'static str,
    ordering: &'static str,
    is_matched: bool,
    blocks: usize,
    is_single: bool,
    pub pivots: Pivots,
    has_grown: bool,
    pub entries: usize,
    pub bytes: f64,
    /// Multiply-adds: those that made the factors, and those of one substitution.
    pub work: f64,
    pub solve_work: usize,
    /// The share of a known solution that a solve gets wrong, if that has been found.
    pub rounding: Option<f64>,
}

impl Summary {
    pub fn new<T: Double>(factors: &Factors<T>, rounding: Option<f64>) -> Self {
        let Factors { plan, pivots, entries, .. } = factors;
        let is_definite = pivots.positive == factors.orders[0].len() && pivots.replaced() == 0;
        let largest = plan.blocks.iter().max_by_key(|block| block.lines.len());
        Summary {
            name: match plan.symmetry {
                Symmetry::Hermitian if is_definite => "Cholesky",
                Symmetry::Hermitian => "LDL",
                Symmetry::ComplexSymmetric => "complex symmetric LDL",
                Symmetry::General => "LU",
            },
            ordering: largest.map_or("the given", |block| block.ordering),
            is_matched: plan.is_matched,
            blocks: plan.blocks.len(),
            is_single: factors.is_single,
            pivots: *pivots,
            has_grown: pivots.have_grown(plan.symmetry),
            entries: *entries,
            bytes: plan.cost.bytes - if factors.is_single { plan.cost.single_saving } else { 0.0 },
            work: plan.cost.work,
            solve_work: 2 * entries / plan.symmetry.triangles(),
            rounding,
        }
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Summary { name, ordering, blocks, entries, work, pivots, .. } = *self;
        write!(f, "{name}{}", if self.is_matched { " after a matching" } else { "" })?;
        if blocks > 1 {
            write!(f, " on {blocks} diagonal blocks")?;
        }
        write!(f, " in {ordering} order, with about {entries} entries and {work:.2e} multiply-adds")?;
        if self.is_single {
            write!(f, ", in single precision with refinement")?;
        }
        if pivots.delayed + pivots.pairs > 0 {
            write!(f, "\ndelayed a pivot {} time(s), and took {} pair(s) of pivots", pivots.delayed, pivots.pairs)?;
        }
        if self.has_grown {
            write!(f, "\na pivot has grown to {:.0e} times the entries, which costs as many digits", pivots.largest)?;
        }
        let row = u64::from(pivots.first_replaced) + 1;
        match (pivots.zero, pivots.perturbed) {
            (0, 0) => Ok(()),
            (zero, 0) => write!(f, "\nthe matrix is singular: replaced {zero} zero pivot(s), one in row {row}"),
            _ => {
                let count = pivots.replaced();
                write!(
                    f,
                    "\nperturbed {count} small pivot(s), one in row {row}, since delaying them would cost too much"
                )
            }
        }
    }
}
