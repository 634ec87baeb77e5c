//! Builds one pass over several vectors from updates and reductions.

use super::context::Context;
use super::pending::{Pending, Ranks};
use super::vector::Vector;
use crate::backend::program::{Extent, Operand, Program};
pub(crate) use crate::backend::reduction::Reduction;
use crate::backend::step::Step;
pub(crate) use crate::backend::step::{Coefficient, Slot};
use crate::base::error::{Error, Result, invalid};
use crate::base::scalar::{Op, Scalar};
use crate::comm::layout::Layout;
use num_complex::Complex64;

/// Steps see the results of earlier steps. Reductions come back in the order they were asked for.
///
/// The entries of all columns are treated alike. A vector that is only read may have one column instead,
/// which then serves them all.
#[must_use]
pub(crate) struct Fused<'a, T> {
    home: Option<(&'a Context, &'a Layout)>,
    /// Known from the first vector that is written or has several.
    columns: Option<usize>,
    program: Program<'a, T>,
    misfit: Option<Error>,
}

#[cold]
fn other_columns(found: usize, needed: usize) -> Error {
    invalid!("one vector has {needed} column{} and another has {found}", if needed == 1 { "" } else { "s" })
}

impl<'a, T: Scalar> Fused<'a, T> {
    #[inline(always)]
    pub fn new() -> Self {
        Fused { home: None, columns: None, program: Program::new(), misfit: None }
    }

    #[inline(always)]
    fn check_layout(&mut self, context: &'a Context, layout: &'a Layout) {
        match self.home {
            None => self.home = Some((context, layout)),
            Some((_, needed)) => {
                if let Err(misfit) = needed.check_same(layout, "a vector") {
                    self.misfit = Some(misfit);
                }
            }
        }
    }

    #[inline(always)]
    fn check_columns(&mut self, found: usize) {
        let needed = *self.columns.get_or_insert(found);
        if found != needed {
            self.misfit = Some(other_columns(found, needed));
        }
    }

    #[inline]
    pub fn read(&mut self, vector: &'a Vector<T>) -> Slot {
        if let Some(known) = self.program.find(vector.array()) {
            return known;
        }
        self.check_layout(vector.context(), vector.layout());
        if vector.columns() != 1 {
            self.check_columns(vector.columns());
        }
        self.program.add(Operand::Read(vector.array()))
    }

    /// The diagonal of op(diag(`vector`)).
    pub fn read_as(&mut self, op: Op, vector: &'a Vector<T>) -> Slot {
        let plain = self.read(vector);
        if !(T::IS_COMPLEX && op == Op::Adjoint) {
            return plain;
        }
        let conjugate = self.temporary();
        self.conjugate(conjugate, plain);
        conjugate
    }

    /// A vector that a step writes, and that any may read.
    #[inline]
    pub fn write(&mut self, vector: &'a mut Vector<T>) -> Slot {
        let (context, layout, array) = vector.parts_mut();
        self.check_layout(context, layout);
        self.check_columns(array.columns());
        self.program.add(Operand::Write(array))
    }

    /// Values that never reach memory.
    #[inline(always)]
    pub fn temporary(&mut self) -> Slot {
        self.program.add(Operand::Temporary)
    }

    /// `out` becomes a linear combination, in which it may appear once. With a zero coefficient it
    /// is overwritten, so that an old NaN does not survive.
    #[inline(always)]
    pub fn combine<C: Into<Coefficient>>(&mut self, out: Slot, terms: impl IntoIterator<Item = (C, Slot)>) {
        let combination = self.program.begin_combination(out);
        for (factor, slot) in terms {
            self.program.push_term(&combination, factor.into(), slot);
        }
        self.program.end_combination(combination);
    }

    /// `out = own * out + Σ factor * x`, for vectors that have no slots yet.
    #[inline]
    pub fn combine_vectors<C: Into<Coefficient>>(
        &mut self,
        out: Slot,
        own: impl Into<Coefficient>,
        terms: impl IntoIterator<Item = (C, &'a Vector<T>)>,
    ) {
        let combination = self.program.begin_combination(out);
        self.program.push_term(&combination, own.into(), out);
        for (factor, x) in terms {
            let x = self.read(x);
            self.program.push_term(&combination, factor.into(), x);
        }
        self.program.end_combination(combination);
    }

    /// `out += factor * x`
    #[inline(always)]
    pub fn axpy(&mut self, out: Slot, factor: impl Into<Coefficient>, x: Slot) {
        self.combine(out, [(1.0.into(), out), (factor.into(), x)]);
    }

    #[inline(always)]
    pub fn fill(&mut self, out: Slot, value: Complex64) {
        self.program.push(Step::Fill { out, value });
    }

    pub fn random(&mut self, out: Slot, seed: u64) {
        self.program.push(Step::Random { out, seed });
    }

    #[inline(always)]
    pub fn copy(&mut self, out: Slot, from: Slot) {
        self.program.push(Step::Copy { out, from, conjugate: false });
    }

    pub fn conjugate(&mut self, out: Slot, from: Slot) {
        self.program.push(Step::Copy { out, from, conjugate: true });
    }

    #[inline(always)]
    pub fn multiply(&mut self, out: Slot, a: Slot, b: Slot) {
        self.program.push(Step::Multiply { out, a, b });
    }

    #[inline(always)]
    pub fn divide(&mut self, out: Slot, a: Slot, b: Slot) {
        self.program.push(Step::Divide { out, a, b });
    }

    #[inline(always)]
    pub fn reduce(&mut self, reduction: Reduction) {
        self.program.push(Step::Reduce(reduction));
    }

    /// Asks for aᴴb.
    #[inline(always)]
    pub fn dot(&mut self, a: Slot, b: Slot) {
        self.reduce(Reduction::Dot { a, b, conjugate: true });
    }

    #[inline(always)]
    pub fn norm2(&mut self, a: Slot) {
        self.reduce(Reduction::Norm2(a));
    }

    /// Starts the pass, and one collective if it has reductions and they are `across_ranks`.
    #[inline(always)]
    pub fn begin_over(mut self, across_ranks: bool) -> Result<Pending> {
        self.start(across_ranks)
    }

    fn start(&mut self, across_ranks: bool) -> Result<Pending> {
        if let Some(misfit) = self.misfit.take() {
            return Err(misfit);
        }
        let Some((context, layout)) = self.home else { return Ok(Pending::ready(None)) };
        let rows = if across_ranks { layout.owned() } else { 0..layout.local_len() };
        let columns = self.columns.unwrap_or(1);
        let extent = Extent { indices: rows.start * columns..rows.end * columns, columns };
        let executor = context.executor();
        let travels = across_ranks && layout.ranks() > 1 && self.program.has_reductions();
        if executor.gpu.is_none() && !travels {
            return self.program.evaluate(executor, extent).map(Pending::ready);
        }
        let reductions: Vec<_> = self.program.reductions().collect();
        let indices = extent.indices.clone();
        let running = self.program.start(executor, extent)?;
        if reductions.is_empty() {
            return Ok(Pending::ready(None));
        }
        let ranks = Ranks { context, indices, global_len: layout.global_len() * columns };
        Pending::begin(running, reductions, T::IS_COMPLEX, travels.then_some(ranks))
    }

    #[inline(always)]
    pub fn begin(self) -> Result<Pending> {
        self.begin_over(true)
    }

    /// Runs a pass that has no reductions.
    #[inline(always)]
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
    #[inline(always)]
    pub fn values<const N: usize>(self) -> Result<[Complex64; N]> {
        self.begin()?.values()
    }
}
