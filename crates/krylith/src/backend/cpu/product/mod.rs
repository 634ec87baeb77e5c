//! The sparse product's storage formats, and the choice among them.
//!
//! Every format sums a row from +0 in its stored order, unless the row is [long](long_rows). Such a
//! sum is never −0, so adding a zero leaves its bits alone. Formats therefore pad freely and
//! multiply the padding too; only a NaN makes them look at what is padding, and start again.

mod block_columns;
mod block_pattern;
mod block_terms;
mod blocks;
pub(crate) mod both_ways;
mod diagonals;
pub(crate) mod in_place;
mod long_rows;
mod output;
mod panel;
mod slice_columns;
mod slice_pattern;
mod slices;
mod source;
mod stencils;
mod tiny;

#[cfg(test)]
mod tests;

use crate::backend::array::Array;
use crate::backend::cpu::shared::Shared;
use crate::backend::entries::Entries;
use crate::backend::executor::Executor;
use crate::backend::product::{Extent, Finish, Product};
use crate::base::csr::Csr;
use crate::base::error::Result;
use crate::base::scalar::Scalar;
use long_rows::LongRows;
use output::Output;
use panel::Panel;
use source::Source;
use std::sync::Arc;

/// A matrix's rows, apart from the long ones. What it makes of skipped rows does not matter.
trait Format<T>: Send + Sync {
    /// The first row of each task, and the end of the last.
    fn cuts(&self) -> &[usize];

    /// The bytes that a product reads from the format.
    fn bytes(&self) -> usize;

    /// Hands `out` the sums of a task's rows, padding included, until it refuses some.
    ///
    /// # Safety
    /// `x` is at least as long as the source was wide.
    unsafe fn multiply(&self, task: usize, x: &[T], out: &mut Output<T>);

    /// Finishes a task's rows from `first_row` on, in any number of columns. That row is the task's first, or
    /// the one at which [`multiply`](Self::multiply) stopped.
    ///
    /// # Safety
    /// The vectors fit the source, and nothing else uses these rows of y.
    unsafe fn multiply_columns(&self, task: usize, first_row: usize, panel: Panel<T>);

    /// The same pattern with other values.
    fn with_values(&self, source: &Source<T>) -> Result<Box<dyn Format<T>>>;
}

#[derive(Clone, Debug, PartialEq)]
enum Choice {
    /// Column minus row, rising.
    Diagonals(Vec<isize>),
    Stencils,
    Blocks(usize),
    Slices,
    Tiny,
}

impl Choice {
    /// The formats that a sample of the rows allows, the cheapest first.
    fn ranked<T: Scalar>(source: &Source<T>, declared_block_size: usize) -> Vec<Choice> {
        let symmetric = source.likely_symmetry().is_some();
        let mut costs = vec![(slices::cost(source), Choice::Slices)];
        costs.extend(diagonals::cost(source, symmetric).map(|(cost, offsets)| (cost, Choice::Diagonals(offsets))));
        costs.extend(stencils::cost(source).map(|cost| (cost, Choice::Stencils)));
        for size in blocks::SIZES.filter(|size| declared_block_size == 1 || declared_block_size.is_multiple_of(*size)) {
            costs.extend(blocks::cost(source, size, symmetric).map(|cost| (cost, Choice::Blocks(size))));
        }
        costs.sort_by_key(|candidate| candidate.0);
        costs.into_iter().map(|candidate| candidate.1).collect()
    }

    /// `None` if a row outside the sample does not fit.
    fn build<T: Scalar>(&self, source: &Source<T>) -> Result<Option<Box<dyn Format<T>>>> {
        match self {
            Choice::Diagonals(offsets) => diagonals::build(source, offsets),
            Choice::Stencils => Ok(stencils::build(source)),
            Choice::Blocks(size) => blocks::build(source, *size),
            Choice::Slices => slices::build(source).map(Some),
            Choice::Tiny => Ok(Some(tiny::build(source))),
        }
    }
}

fn first_that_fits<T: Scalar>(choices: &[Choice], source: &Source<T>) -> Result<Box<dyn Format<T>>> {
    choices.iter().find_map(|choice| choice.build(source).transpose()).expect("slices always fit")
}

struct HostProduct<T> {
    executor: Arc<Executor>,
    width: usize,
    entries: usize,
    /// The caller's skipped rows and the long ones.
    skipped: Vec<u32>,
    format: Box<dyn Format<T>>,
    long: Option<LongRows<T>>,
}

impl<T: Scalar> HostProduct<T> {
    /// Takes the first of `choices` that fits. Only slices leave long rows out.
    fn new(
        executor: &Arc<Executor>,
        csr: &Csr<T>,
        extent: Extent,
        choices: impl FnOnce(&Source<T>) -> Vec<Choice>,
    ) -> Result<Self> {
        let long_rows = long_rows::find(&executor.team, csr);
        let mut skipped = extent.skipped.to_vec();
        let any_long = !long_rows.is_empty();
        let long_rows: Vec<u32> = long_rows.into_iter().filter(|row| skipped.binary_search(row).is_err()).collect();
        skipped.extend(&long_rows);
        skipped.sort();
        let source = Source { team: &executor.team, csr, width: extent.width, skipped: &skipped };
        let choices = if any_long { vec![Choice::Slices] } else { choices(&source) };
        let format = first_that_fits(&choices, &source)?;
        let long = (!long_rows.is_empty()).then(|| LongRows::new(csr, extent.width, long_rows)).transpose()?;
        Ok(HostProduct {
            executor: executor.clone(),
            width: extent.width,
            entries: csr.entries(),
            skipped,
            format,
            long,
        })
    }
}

pub(crate) fn build<T: Scalar>(executor: &Arc<Executor>, csr: &Csr<T>, extent: Extent) -> Result<Box<dyn Product<T>>> {
    let choices = |source: &Source<T>| match tiny::is_tiny(csr) {
        true => vec![Choice::Tiny],
        false => Choice::ranked(source, extent.block_size),
    };
    Ok(Box::new(HostProduct::new(executor, csr, extent, choices)?))
}

impl<T: Scalar> Product<T> for HostProduct<T> {
    fn apply(&self, x: &Array<T>, finish: Finish<&Array<T>>, y: &mut Array<T>) -> Result<()> {
        let columns = finish.columns(x, y)?;
        let cuts = self.format.cuts();
        let rows = cuts[cuts.len() - 1];
        let matrix_bytes = self.format.bytes() + self.long.as_ref().map_or(0, LongRows::bytes);
        let vector_bytes = (self.width + finish.streams() * rows) * columns * size_of::<T>();
        self.executor.tally.kernel::<T>(self.entries * columns, matrix_bytes + vector_bytes);

        assert!(x.rows() >= self.width && y.rows() >= rows);
        match finish {
            Finish::Residual { b } => assert!(b.rows() >= rows),
            Finish::Relax { b, weights } => assert!(b.rows().min(weights.rows()).min(x.rows()) >= rows),
            Finish::Store | Finish::Add => {}
        }
        let x = x.host()?;
        let finish = finish.try_map(Array::host)?;
        let y = Shared::new(y.host_mut()?);
        let panel = Panel::new(columns, x, finish, y.at(0), &self.skipped);
        self.executor.team.for_each(cuts.len() - 1, |task| {
            let mut rest = cuts[task]..cuts[task + 1];
            // SAFETY: the lengths were checked above, and each task has rows of its own.
            unsafe {
                if columns == 1 {
                    let mut out = Output::new(rest.start, &self.skipped, finish, x, y.write(rest));
                    self.format.multiply(task, x, &mut out);
                    rest = out.remaining();
                }
                if !rest.is_empty() {
                    self.format.multiply_columns(task, rest.start, panel);
                }
            }
        });
        // SAFETY: as above, and the tasks have ended.
        self.long.as_ref().map_or(Ok(()), |long| unsafe { long.apply(&self.executor.team, panel) })
    }

    fn with_values(&self, entries: &Entries<T>) -> Result<Box<dyn Product<T>>> {
        let csr = entries.host()?;
        let source = Source { team: &self.executor.team, csr, width: self.width, skipped: &self.skipped };
        Ok(Box::new(HostProduct {
            executor: self.executor.clone(),
            skipped: self.skipped.clone(),
            format: self.format.with_values(&source)?,
            long: self.long.as_ref().map(|long| long.with_values(csr)).transpose()?,
            ..*self
        }))
    }
}

/// How many tasks a product over this many bytes is worth. A few large ones keep the streams long.
fn task_count(threads: usize, per_thread: usize, bytes: usize) -> usize {
    const LEAST_BYTES: usize = 48 << 10;
    match bytes / LEAST_BYTES {
        _ if threads == 1 => 1,
        most if most < threads => most.max(1),
        most => threads * per_thread.min(most / threads),
    }
}

/// Cuts `0..len` into `count` runs of about equal work; `work_before` does not fall.
fn balanced_cuts(len: usize, count: usize, work_before: impl Fn(usize) -> usize) -> Vec<usize> {
    let cut = |number: usize| {
        let (share, mut low, mut high) = (work_before(len) / count * number, 0, len);
        while low < high {
            let middle = low.midpoint(high);
            if work_before(middle) < share { low = middle + 1 } else { high = middle }
        }
        low
    };
    (0..count).map(cut).chain([len]).collect()
}
