//! Adds a batch's values to a matrix's or a vector's.

use super::batch::{Batch, Form, Positions, Task};
use crate::backend::cpu::cuts::take_front;
use crate::backend::cpu::simd::prefetch;
use crate::backend::cpu::team::Team;
use crate::base::scalar::Scalar;

/// The incidences by which a prefetch runs ahead.
const AHEAD: usize = 12;

pub(super) struct Scatter<'a, T> {
    pub batch: &'a Batch,
    pub form: Form,
    pub block_size: usize,
    /// Those of the pattern.
    pub row_starts: &'a [usize],
    /// Those of the batch's elements.
    pub values: &'a [T],
}

impl<T: Scalar> Scatter<'_, T> {
    pub fn add_to(&self, team: &Team, mut sums: &mut [T]) {
        let start = |node: usize| match self.form {
            Form::Matrix => self.row_starts[node * self.block_size],
            Form::Vector => node * self.block_size,
        };
        let tasks = self.batch.tasks.iter();
        let tasks = tasks.map(|task| (task, take_front(&mut sums, start(task.nodes.end) - start(task.nodes.start))));
        team.map(tasks, |(task, sums)| match (self.form, &task.positions) {
            (Form::Vector, _) => self.add_vectors(task, sums),
            (Form::Matrix, Positions::Short(positions)) => self.add_matrices(task, positions, sums),
            (Form::Matrix, Positions::Long(positions)) => self.add_matrices(task, positions, sums),
        });
    }

    fn add_vectors(&self, task: &Task, sums: &mut [T]) {
        let size = self.block_size;
        for incidence in &task.incidences {
            let source =
                self.batch.starts[usize::from(incidence.element)].nodes as usize + usize::from(incidence.corner);
            let target = incidence.node as usize - task.nodes.start;
            add(&mut sums[target * size..][..size], &self.values[source * size..][..size]);
        }
    }

    /// The common block sizes get loops of their own.
    fn add_matrices<P: Copy + Into<u32>>(&self, task: &Task, positions: &[P], sums: &mut [T]) {
        match self.block_size {
            1 => self.add_rows(1, task, positions, sums),
            2 => self.add_rows(2, task, positions, sums),
            3 => self.add_rows(3, task, positions, sums),
            size => self.add_rows(size, task, positions, sums),
        }
    }

    #[inline(always)]
    fn add_rows<P: Copy + Into<u32>>(&self, size: usize, task: &Task, mut positions: &[P], sums: &mut [T]) {
        let first = self.row_starts[task.nodes.start * size];
        for (at, incidence) in task.incidences.iter().enumerate() {
            // In a badly ordered mesh the rows are anywhere.
            if let Some(far) = task.incidences.get(at + 2 * AHEAD) {
                prefetch(self.row_starts.as_ptr().wrapping_add(far.node as usize * size));
                let near = &self.row_starts[task.incidences[at + AHEAD].node as usize * size..][..2];
                prefetch(sums.as_ptr().wrapping_add(near[0] - first));
                prefetch(sums.as_ptr().wrapping_add(near[1] - first - 1));
            }
            let starts = &self.batch.starts[usize::from(incidence.element)..][..2];
            let nodes = (starts[1].nodes - starts[0].nodes) as usize;
            let own;
            (own, positions) = positions.split_at(nodes);
            let row = &self.row_starts[incidence.node as usize * size..][..2];
            let row_len = row[1] - row[0];
            let source = (starts[0].pairs as usize + usize::from(incidence.corner) * nodes) * size * size;
            for k in 0..size {
                let entries = &mut sums[row[0] - first + k * row_len..][..row_len];
                let values = &self.values[source + k * nodes * size..][..nodes * size];
                for (&position, values) in own.iter().zip(values.chunks_exact(size)) {
                    let at = position.into() as usize * size;
                    if let Some(entries) = entries.get_mut(at..at + size) {
                        add(entries, values);
                    }
                }
            }
        }
    }
}

#[inline(always)]
fn add<T: Scalar>(sums: &mut [T], values: &[T]) {
    sums.iter_mut().zip(values).for_each(|(sum, &value)| *sum += value);
}
