//! Vector kernels as short programs, so that any updates and the reductions after them make one
//! pass over memory.

use super::array::Array;
use super::cpu;
use super::executor::Executor;
use super::gpu::program::{self as on_device, Queued};
use super::reduction::{PartCount, Partials, Reduction, Values};
pub(crate) use super::step::Derivation;
use super::step::{Coefficient, Slot, Step, Term};
use crate::base::error::Result;
use crate::base::recycled::{Recyclable, Recycled, spares};
use crate::base::scalar::Scalar;
use num_complex::Complex64;
use std::marker::PhantomData;
use std::ops::Range;
use std::ptr::NonNull;
use std::sync::Arc;

pub(crate) enum Operand<'a, T> {
    Read(&'a Array<T>),
    Write(&'a mut Array<T>),
    /// Values that live in cache or registers only. They are written before they are read.
    Temporary,
}

/// An [`Operand`] without its type and lifetime, so that the list of them can serve the next program.
#[derive(Clone, Copy, PartialEq)]
enum Erased {
    Read(NonNull<()>),
    Write(NonNull<()>),
    Temporary,
}

// SAFETY: only a `Program` follows the pointers, and that is `Send` and `Sync` as its operands are.
unsafe impl Send for Erased {}
// SAFETY: as above.
unsafe impl Sync for Erased {}

struct Entry {
    operand: Erased,
    /// Whether a step reads it before any writes it, once a step has used it.
    is_input: Option<bool>,
}

#[derive(Default)]
struct Lists {
    operands: Vec<Entry>,
    code: Code,
}

/// What a program does, apart from its operands.
#[derive(Default)]
pub(super) struct Code {
    pub steps: Vec<Step>,
    pub terms: Vec<Term>,
    pub parts: PartCount,
    multiply_adds: usize,
}

impl Code {
    #[inline]
    pub fn reductions(&self) -> impl Iterator<Item = Reduction> {
        self.steps.iter().filter_map(|step| if let Step::Reduce(reduction) = step { Some(*reduction) } else { None })
    }
}

impl Recyclable for Lists {
    spares!(Lists);

    #[inline]
    fn clear(&mut self) {
        self.operands.clear();
        self.code.steps.clear();
        self.code.terms.clear();
        self.code.parts = PartCount::default();
        self.code.multiply_adds = 0;
    }
}

/// The entries that a program runs over: the leading ones of each operand.
#[derive(Clone)]
pub(crate) struct Extent {
    /// Their global indices, each `row * columns + column`.
    pub indices: Range<usize>,
    /// An operand that is only read may have one column instead, which then serves them all.
    pub columns: usize,
}

/// Steps that are applied to each entry of some operands.
pub(crate) struct Program<'a, T> {
    lists: Recycled<Lists>,
    borrows: PhantomData<Operand<'a, T>>,
}

/// A program that has been started.
pub(crate) enum Running {
    Done(Partials),
    Queued(Queued),
}

impl Running {
    pub fn wait(self) -> Result<Partials> {
        match self {
            Running::Done(partials) => Ok(partials),
            Running::Queued(queued) => queued.wait(),
        }
    }

    /// If the program is still on a device, a coefficient from the dot product after the `earlier` reductions.
    pub fn derive(&self, earlier: &[Reduction], complex: bool, how: Derivation) -> Result<Option<Coefficient>> {
        let Running::Queued(queued) = self else { return Ok(None) };
        let parts = earlier.iter().map(|reduction| reduction.parts(complex).total());
        Ok(Some(Coefficient::OnDevice(Arc::new(queued.derive(parts.sum(), complex, how)?))))
    }
}

impl<'a, T: Scalar> Program<'a, T> {
    #[inline(always)]
    pub fn new() -> Self {
        Program { lists: Recycled::new(), borrows: PhantomData }
    }

    #[inline(always)]
    pub fn add(&mut self, operand: Operand<'a, T>) -> Slot {
        let operand = match operand {
            Operand::Read(array) => Erased::Read(NonNull::from(array).cast()),
            Operand::Write(array) => Erased::Write(NonNull::from(array).cast()),
            Operand::Temporary => Erased::Temporary,
        };
        let operands = &mut self.lists.operands;
        operands.push(Entry { operand, is_input: None });
        Slot(operands.len() - 1)
    }

    /// The slot of an array that has been added for reading.
    #[inline(always)]
    pub fn find(&self, array: &Array<T>) -> Option<Slot> {
        let wanted = Erased::Read(NonNull::from(array).cast());
        self.lists.operands.iter().position(|entry| entry.operand == wanted).map(Slot)
    }

    #[inline(always)]
    pub fn push(&mut self, step: Step) {
        let Lists { operands, code } = &mut *self.lists;
        let mut note = |slot: Slot, is_read: bool| _ = operands[slot.0].is_input.get_or_insert(is_read);
        match step {
            Step::Combine { ref terms, .. } => {
                code.terms[terms.clone()].iter().for_each(|term| note(term.slot, true));
                code.multiply_adds += terms.len().max(2) - 1;
            }
            Step::Fill { .. } | Step::Random { .. } => (),
            Step::Copy { from, .. } => note(from, true),
            Step::Multiply { a, b, .. } | Step::Divide { a, b, .. } => {
                note(a, true);
                note(b, true);
                code.multiply_adds += 1;
            }
            Step::Reduce(reduction) => {
                reduction.inputs().into_iter().for_each(|slot| note(slot, true));
                code.multiply_adds += 1;
                code.parts += reduction.parts(T::IS_COMPLEX);
            }
        }
        if let Some(out) = step.output() {
            note(out, false);
        }
        code.steps.push(step);
    }

    /// Begins a combination into `out`, whose terms are to follow.
    #[inline]
    pub fn begin_combination(&self, out: Slot) -> Combination {
        Combination { out, first: self.lists.code.terms.len() }
    }

    #[inline(always)]
    pub fn push_term(&mut self, combination: &Combination, factor: Coefficient, slot: Slot) {
        let is_output = slot == combination.out;
        // Without this term the output is overwritten, so that an old NaN does not survive.
        if is_output && matches!(factor, Coefficient::Value(Complex64::ZERO)) {
            return;
        }
        let terms = &mut self.lists.code.terms;
        let is_late = is_output && terms.len() > combination.first;
        terms.push(Term { factor, slot });
        if is_late {
            terms[combination.first..].rotate_right(1);
        }
    }

    #[inline(always)]
    pub fn end_combination(&mut self, Combination { out, first }: Combination) {
        match first..self.lists.code.terms.len() {
            terms if terms.is_empty() => self.push(Step::Fill { out, value: Complex64::ZERO }),
            terms => self.push(Step::Combine { out, terms }),
        }
    }

    #[inline]
    pub fn has_reductions(&self) -> bool {
        self.lists.code.parts.total() > 0
    }

    pub fn reductions(&self) -> impl Iterator<Item = Reduction> {
        self.lists.code.reductions()
    }

    /// The code, and each operand with whether a step reads it before any writes it.
    #[inline(always)]
    pub(super) fn open(&mut self) -> (&Code, impl Iterator<Item = (Operand<'_, T>, bool)>) {
        let operands = self.lists.operands.iter().map(|entry| {
            // SAFETY: `add` made the pointers from borrows that outlast `self`, which is borrowed exclusively.
            let operand = unsafe {
                match entry.operand {
                    Erased::Read(array) => Operand::Read(array.cast().as_ref()),
                    Erased::Write(array) => Operand::Write(array.cast().as_mut()),
                    Erased::Temporary => Operand::Temporary,
                }
            };
            (operand, entry.is_input == Some(true))
        });
        (&self.lists.code, operands)
    }

    #[inline(always)]
    fn count(&mut self, executor: &Executor, extent: &Extent) {
        let len = extent.indices.len();
        let (code, operands) = self.open();
        let mut moved = 0;
        for (operand, is_input) in operands {
            moved += match operand {
                Operand::Read(array) if array.columns() < extent.columns => {
                    usize::from(is_input) * len / extent.columns
                }
                Operand::Read(_) => usize::from(is_input) * len,
                Operand::Write(_) => (1 + usize::from(is_input)) * len,
                Operand::Temporary => 0,
            };
        }
        executor.tally.kernel::<T>(len * code.multiply_adds, size_of::<T>() * moved);
    }

    /// Runs it on the host, without allocating. If it has reductions, the extent is all that they span.
    #[inline(always)]
    pub fn evaluate(&mut self, executor: &Executor, extent: Extent) -> Result<Option<Recycled<Values>>> {
        self.count(executor, &extent);
        cpu::program::evaluate(&executor.team, self, extent)
    }

    /// Starts it on any device, for reductions that may go on over other ranks.
    pub fn start(&mut self, executor: &Executor, extent: Extent) -> Result<Running> {
        self.count(executor, &extent);
        match &executor.gpu {
            None => cpu::program::partials(&executor.team, self, extent).map(Running::Done),
            Some(_) if extent.indices.is_empty() => {
                Ok(Running::Done(Partials::empty(self.lists.code.parts, extent.indices.start)))
            }
            Some(gpu) => {
                let nothing = || Running::Done(Partials::empty(PartCount::default(), 0));
                Ok(on_device::start(gpu, self, extent)?.map_or_else(nothing, Running::Queued))
            }
        }
    }
}

/// A linear combination whose terms are being listed.
pub(crate) struct Combination {
    out: Slot,
    first: usize,
}
