//! Builds one pass over several vectors from updates and reductions.

use super::context::Context;
use super::pending::Pending;
use super::vector::Vector;
pub(crate) use crate::backend::program::{Coefficient, Reduction, Slot};
use crate::backend::program::{Operand, Program, Step};
use crate::base::error::Result;
use crate::base::scalar::Scalar;
use crate::comm::layout::Layout;
use num_complex::Complex64;

/// Steps see the results of earlier steps. Reductions come back in the order they were asked for.
#[must_use]
pub(crate) struct Fused<'a, T> {
    home: Option<(&'a Context, &'a Layout)>,
    operands: Vec<Operand<'a, T>>,
    steps: Vec<Step>,
    fits: Result<()>,
}

impl<'a, T: Scalar> Fused<'a, T> {
    pub fn new() -> Self {
        Fused { home: None, operands: Vec::new(), steps: Vec::new(), fits: Ok(()) }
    }

    fn admit(&mut self, context: &'a Context, layout: &'a Layout, operand: Operand<'a, T>) -> Slot {
        if let Err(misfit) = self.home.get_or_insert((context, layout)).1.check_same(layout, "a vector") {
            self.fits = Err(misfit);
        }
        self.operands.push(operand);
        Slot(self.operands.len() - 1)
    }

    pub fn read(&mut self, vector: &'a Vector<T>) -> Slot {
        let same =
            |operand: &Operand<T>| matches!(operand, Operand::Read(array) if std::ptr::eq(*array, vector.array()));
        let known = self.operands.iter().position(same).map(Slot);
        known.unwrap_or_else(|| self.admit(vector.context(), vector.layout(), Operand::Read(vector.array())))
    }

    /// A vector that a step writes, and that any may read.
    pub fn write(&mut self, vector: &'a mut Vector<T>) -> Slot {
        let (context, layout, array) = vector.parts_mut();
        self.admit(context, layout, Operand::Write(array))
    }

    /// Values that never reach memory.
    pub fn temporary(&mut self) -> Slot {
        self.operands.push(Operand::Temporary);
        Slot(self.operands.len() - 1)
    }

    /// `out` becomes a linear combination, in which it may appear once. With a zero coefficient it
    /// is overwritten, so that an old NaN does not survive.
    pub fn combine<C: Into<Coefficient>>(&mut self, out: Slot, terms: impl IntoIterator<Item = (C, Slot)>) {
        let mut terms: Vec<(Coefficient, Slot)> =
            terms.into_iter().map(|(factor, slot)| (factor.into(), slot)).collect();
        terms.retain(|(factor, slot)| *slot != out || !matches!(factor, Coefficient::Value(Complex64::ZERO)));
        terms.sort_by_key(|term| term.1 != out);
        if terms.is_empty() { self.fill(out, Complex64::ZERO) } else { self.steps.push(Step::Combine { out, terms }) }
    }

    /// `out += factor * x`
    pub fn axpy(&mut self, out: Slot, factor: impl Into<Coefficient>, x: Slot) {
        self.combine(out, [(1.0.into(), out), (factor.into(), x)]);
    }

    pub fn fill(&mut self, out: Slot, value: Complex64) {
        self.steps.push(Step::Fill { out, value });
    }

    pub fn random(&mut self, out: Slot, seed: u64) {
        self.steps.push(Step::Random { out, seed });
    }

    pub fn copy(&mut self, out: Slot, from: Slot) {
        self.steps.push(Step::Copy { out, from, conjugate: false });
    }

    pub fn conjugate(&mut self, out: Slot, from: Slot) {
        self.steps.push(Step::Copy { out, from, conjugate: true });
    }

    pub fn multiply(&mut self, out: Slot, a: Slot, b: Slot) {
        self.steps.push(Step::Multiply { out, a, b });
    }

    pub fn divide(&mut self, out: Slot, a: Slot, b: Slot) {
        self.steps.push(Step::Divide { out, a, b });
    }

    pub fn reduce(&mut self, reduction: Reduction) {
        self.steps.push(Step::Reduce(reduction));
    }

    /// Asks for aᴴb.
    pub fn dot(&mut self, a: Slot, b: Slot) {
        self.reduce(Reduction::Dot { a, b, conjugate: true });
    }

    pub fn norm2(&mut self, a: Slot) {
        self.reduce(Reduction::Norm2(a));
    }

    /// Starts the pass, and one collective if it has reductions and they are `across_ranks`.
    pub fn begin_over(self, across_ranks: bool) -> Result<Pending> {
        self.fits?;
        let Some((context, layout)) = self.home else { return Ok(Pending::ready(Vec::new())) };
        let indices = if across_ranks { layout.owned() } else { 0..layout.local_len() };
        let program = Program { indices, operands: self.operands, steps: self.steps };
        let reductions: Vec<_> = program.reductions().collect();
        let running = program.start(context.executor())?;
        if reductions.is_empty() {
            return Ok(Pending::ready(Vec::new()));
        }
        let ranks = (across_ranks && layout.ranks() > 1).then_some((context.communicator(), layout));
        Pending::begin(running, reductions, T::IS_COMPLEX, ranks)
    }

    pub fn begin(self) -> Result<Pending> {
        self.begin_over(true)
    }

    /// Runs a pass that has no reductions.
    pub fn run(self) -> Result<()> {
        self.begin().map(drop)
    }

    /// Runs a pass without other reductions for max |a| / sizes, where no size is negative and 0 / 0 is 0.
    pub fn largest_share(mut self, a: Slot, sizes: Slot) -> Result<f64> {
        let least = if T::IS_SINGLE { f32::MIN_POSITIVE.into() } else { f64::MIN_POSITIVE };
        let share = self.temporary();
        self.fill(share, least.into());
        self.axpy(share, 1.0, sizes);
        self.divide(share, a, share);
        self.reduce(Reduction::NormInf(share));
        self.values().map(|[share]| share.re)
    }

    /// Runs the pass and waits for its `N` reductions.
    pub fn values<const N: usize>(self) -> Result<[Complex64; N]> {
        self.begin()?.values()
    }
}
