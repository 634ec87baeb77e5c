//! Reductions that have begun: on a device, or on their way among the ranks.

use super::context::Context;
use crate::backend::program::Running;
use crate::backend::reduction::{Partials, Reduction, Values};
use crate::backend::step::{Coefficient, Derivation};
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::recycled::Recycled;
use crate::base::tree_sum::{TreeSum, most_nodes};
use crate::comm::request::Request;
use num_complex::Complex64;
use std::ops::Range;

/// How partial results lie in a message: the range of indices, the peaks, then each sum's nodes.
#[derive(Clone, Copy)]
struct Format {
    peaks: usize,
    sums: usize,
    nodes: usize,
}

impl Format {
    fn pack(self, indices: Range<usize>, partials: &Partials) -> Vec<f64> {
        // Indices stay far below 2⁵³.
        let mut message = vec![indices.start as f64, indices.end as f64];
        message.extend(&partials.peaks);
        for sum in &partials.sums {
            message.extend(sum.values().iter().copied().chain(std::iter::repeat(0.0)).take(self.nodes));
        }
        message
    }

    fn unpack(self, message: &[f64]) -> (Range<usize>, Partials) {
        let indices = message[0] as usize..message[1] as usize;
        let (peaks, nodes) = message[2..].split_at(self.peaks);
        let sum = |number: usize| {
            let mut sum = TreeSum::at(indices.start);
            sum.extend(indices.len(), &nodes[number * self.nodes..]);
            sum
        };
        (indices.clone(), Partials { sums: (0..self.sums).map(sum).collect(), peaks: peaks.to_vec() })
    }

    fn merge(self, lower: &[u8], higher: &mut [u8]) {
        let (first, mut both) = self.unpack(&bytemuck::pod_collect_to_vec(lower));
        let (second, next) = self.unpack(&bytemuck::pod_collect_to_vec(higher));
        both.append(&next);
        higher.copy_from_slice(bytemuck::cast_slice(&self.pack(first.start..second.end, &both)));
    }
}

/// The ranks that reductions go on over.
pub(super) struct Ranks<'a> {
    pub context: &'a Context,
    /// This rank's entries, among so many.
    pub indices: Range<usize>,
    pub global_len: usize,
}

enum Stage {
    Running(Running),
    Travelling(Request<f64>, Format, Context),
}

struct Awaited {
    stage: Stage,
    reductions: Vec<Reduction>,
    complex: bool,
}

impl Awaited {
    fn wait(self) -> Result<Recycled<Values>> {
        let Partials { sums, peaks } = match self.stage {
            Stage::Running(running) => running.wait()?,
            Stage::Travelling(request, format, context) => {
                let message = request.wait()?;
                if message.iter().any(|part| part.is_nan()) {
                    context.explain_nan()?;
                }
                format.unpack(&message).1
            }
        };
        let mut values = Recycled::<Values>::new();
        values.extend(self.reductions.into_iter(), self.complex, sums.iter().map(TreeSum::total), &peaks);
        Ok(values)
    }
}

enum State {
    Awaited(Box<Awaited>),
    /// A pass without reductions has no values.
    Ready(Option<Recycled<Values>>),
    Failed,
}

/// Any number may exist at once.
pub(crate) struct Pending(State);

impl Pending {
    #[inline]
    pub(super) fn ready(values: Option<Recycled<Values>>) -> Self {
        Pending(State::Ready(values))
    }

    pub(super) fn begin(
        running: Running,
        reductions: Vec<Reduction>,
        complex: bool,
        ranks: Option<Ranks>,
    ) -> Result<Self> {
        let stage = match ranks {
            None => Stage::Running(running),
            Some(Ranks { context, indices, global_len }) => {
                let partials = running.wait()?;
                let format =
                    Format { peaks: partials.peaks.len(), sums: partials.sums.len(), nodes: most_nodes(global_len) };
                let merge = Box::new(move |lower: &[u8], higher: &mut [u8]| format.merge(lower, higher));
                let request = context.communicator().begin_merge(format.pack(indices, &partials), merge)?;
                Stage::Travelling(request, format, context.clone())
            }
        };
        Ok(Pending(State::Awaited(Box::new(Awaited { stage, reductions, complex }))))
    }

    /// Waits for the values; later calls return at once.
    #[inline]
    pub fn wait(&mut self) -> Result<&[Complex64]> {
        if !matches!(self.0, State::Ready(_)) {
            self.finish()?;
        }
        Ok(if let State::Ready(Some(values)) = &self.0 { &values.0 } else { &[] })
    }

    fn finish(&mut self) -> Result<()> {
        let State::Awaited(awaited) = std::mem::replace(&mut self.0, State::Failed) else {
            return Err(Error::new(ErrorKind::Communication, "the reduction has already failed"));
        };
        self.0 = State::Ready(Some(awaited.wait()?));
        Ok(())
    }

    #[inline]
    pub fn values<const N: usize>(&mut self) -> Result<[Complex64; N]> {
        Ok(self.wait()?.try_into().expect("as many values as reductions"))
    }

    /// A coefficient from the dot product with this number. On a single rank's GPU it feeds the next
    /// kernel without a visit to the host.
    #[inline]
    pub fn derive(&mut self, number: usize, how: Derivation) -> Result<Coefficient> {
        if let State::Awaited(awaited) = &self.0
            && let Stage::Running(running) = &awaited.stage
            && let Some(coefficient) = running.derive(&awaited.reductions[..number], awaited.complex, how)?
        {
            return Ok(coefficient);
        }
        Ok(how.of(self.wait()?[number]).into())
    }

    /// `numerator` over the dot product with this number, or zero if that is not finite.
    #[inline]
    pub fn quotient(&mut self, numerator: Complex64, number: usize) -> Result<Coefficient> {
        self.derive(number, Derivation::Quotient(numerator))
    }
}

impl Drop for Pending {
    #[inline]
    fn drop(&mut self) {
        // MPI needs every collective completed.
        if let State::Awaited(awaited) = &self.0
            && matches!(awaited.stage, Stage::Travelling(..))
            && !std::thread::panicking()
        {
            self.finish().ok();
        }
    }
}
