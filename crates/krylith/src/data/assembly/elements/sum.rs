//! Evaluates the elements, sends those on the borders, and sums them all.

use super::ElementAssembly;
use super::batch::{Batch, Extent, Form};
use super::connectivity::in_element;
use super::scatter::Scatter;
use crate::backend::cpu::cuts::take_front;
use crate::backend::cpu::memory;
use crate::backend::cpu::team::pieces;
use crate::base::error::{Error, ErrorKind, Result, ensure, invalid};
use crate::base::scalar::Scalar;
use std::ops::Range;

/// The pieces into which each thread's share of a batch is cut, since elements may differ in cost.
const PIECES_PER_THREAD: usize = 8;
const PAGE: usize = 4096;

/// One of this rank's elements, with the extent of those before it and of those up to it.
pub(super) struct BorderElement {
    pub index: usize,
    pub before: Extent,
    pub after: Extent,
}

/// The elements that another rank needs.
pub(super) struct Border {
    pub rank: usize,
    pub elements: Vec<BorderElement>,
}

/// Where the values of this rank's elements come from.
#[derive(Clone, Copy)]
pub(super) enum Source<'a, T> {
    Closure(&'a (dyn Fn(usize, &mut [T]) + Sync)),
    /// One element after another.
    Slice(&'a [T]),
}

/// One assembly of a matrix or a vector.
pub(super) struct Summation<'a, T> {
    pub plan: &'a ElementAssembly,
    pub form: Form,
    pub source: Source<'a, T>,
}

impl<T: Scalar> Summation<'_, T> {
    /// This rank's values, which need not be finite. Collective.
    pub fn sums(&self) -> Result<Vec<T>> {
        let communicator = self.plan.context.communicator();
        let parcels = self.check_source().and_then(|()| {
            self.plan.borders.iter().map(|border| Ok((border.rank, self.pack(border)?))).collect::<Result<Vec<_>>>()
        });
        let arrived = communicator.exchange(communicator.agree(parcels)?)?;
        communicator.agree(self.sum_batches(&arrived))
    }

    fn own_batches(&self) -> impl Iterator<Item = &Batch> {
        self.plan.batches.iter().filter(|batch| batch.rank == self.plan.context.communicator().rank())
    }

    fn check_source(&self) -> Result<()> {
        if let Source::Slice(values) = self.source {
            let last = self.own_batches().last();
            let needed = last.map_or(0, |batch| batch.span_in_rank(self.form, self.plan.block_size).end);
            ensure!(values.len() == needed, "{} values were given, but the elements have {needed}", values.len());
        }
        Ok(())
    }

    fn pack(&self, border: &Border) -> Result<Vec<T>> {
        let team = self.plan.context.team();
        let span = |element: &BorderElement| {
            element.before.values(self.form, self.plan.block_size)
                ..element.after.values(self.form, self.plan.block_size)
        };
        let len = |elements: &[BorderElement]| elements.iter().map(|element| span(element).len()).sum();
        let mut parcel = memory::zeroed(len(&border.elements))?;
        let mut rest = &mut parcel[..];
        let tasks = border.elements.chunks(self.piece(border.elements.len()));
        team.map(tasks.map(|elements| (elements, take_front(&mut rest, len(elements)))), |(elements, mut out)| {
            for element in elements {
                let out = take_front(&mut out, span(element).len());
                match self.source {
                    Source::Closure(evaluate) => evaluate(element.index, out),
                    Source::Slice(values) => out.copy_from_slice(&values[span(element)]),
                }
            }
        });
        Ok(parcel)
    }

    fn piece(&self, elements: usize) -> usize {
        elements.div_ceil(PIECES_PER_THREAD * self.plan.context.threads()).max(1)
    }

    /// The values of one of this rank's own batches.
    fn evaluate<'b>(&'b self, batch: &Batch, buffer: &'b mut Vec<T>) -> Result<&'b [T]> {
        let whole = batch.span_in_rank(self.form, self.plan.block_size);
        let evaluate = match self.source {
            Source::Closure(evaluate) => evaluate,
            Source::Slice(values) => return Ok(&values[whole]),
        };
        if buffer.len() < whole.len() {
            *buffer = memory::zeroed(whole.len() + whole.len() / 8)?;
        }
        let len = |elements: Range<usize>| batch.span(elements, self.form, self.plan.block_size).len();
        let mut rest = &mut buffer[..];
        let tasks = pieces(batch.len(), self.piece(batch.len()));
        let tasks = tasks.map(|elements| (take_front(&mut rest, len(elements.clone())), elements));
        self.plan.context.team().map(tasks, |(mut out, elements)| {
            out.fill(T::ZERO);
            for element in elements {
                evaluate(batch.first + element, take_front(&mut out, len(element..element + 1)));
            }
        });
        Ok(&buffer[..whole.len()])
    }

    fn sum_batches(&self, arrived: &[(usize, Vec<T>)]) -> Result<Vec<T>> {
        let ElementAssembly { context, local, batches, block_size, .. } = self.plan;
        let mut sums = memory::zeroed(match self.form {
            Form::Matrix => local.pattern.entries(),
            Form::Vector => local.pattern.rows(),
        })?;
        if context.threads() > 1 {
            // Otherwise the threads of a batch would wait for each other at each fresh huge page.
            context.team().for_pieces(&mut sums, 1 << 19, |_, piece| {
                piece.iter_mut().step_by(PAGE / size_of::<T>()).for_each(|sum| *sum = std::hint::black_box(T::ZERO));
            });
        }
        let mut buffer = Vec::new();
        for batch in batches {
            let values = if batch.rank == context.communicator().rank() {
                self.evaluate(batch, &mut buffer)?
            } else {
                let parcel = arrived.iter().find(|(rank, _)| *rank == batch.rank);
                let values = parcel.and_then(|(_, values)| values.get(batch.span_in_rank(self.form, *block_size)));
                values.ok_or_else(|| invalid!("rank {} is in another call of the assembly", batch.rank))?
            };
            let row_starts = local.pattern.starts();
            Scatter { batch, form: self.form, block_size: *block_size, row_starts, values }
                .add_to(context.team(), &mut sums);
        }
        Ok(sums)
    }

    /// Adds to the error for a sum that is not finite the first element that gives such a value, if any does. Collective.
    pub fn explain(&self, fault: Error) -> Error {
        if fault.kind() != ErrorKind::InvalidInput {
            return fault;
        }
        let communicator = self.plan.context.communicator();
        let mut buffer = Vec::new();
        let search = self.own_batches().try_for_each(|batch| {
            let values = self.evaluate(batch, &mut buffer)?;
            let Some(at) = values.iter().position(|value| !value.finite()) else { return Ok(()) };
            let element = batch.starts.partition_point(|start| start.values(self.form, self.plan.block_size) <= at) - 1;
            let culprit =
                in_element(invalid!("one of its values is {}", values[at]), batch.first + element, communicator);
            Err(culprit)
        });
        match communicator.agree(search) {
            Ok(()) => fault,
            Err(culprit) => fault.within(culprit),
        }
    }
}
