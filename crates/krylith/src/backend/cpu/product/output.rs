//! Turns a task's row sums into its part of y.

use crate::backend::cpu::cuts::take_front;
use crate::backend::cpu::lanes::has_nan;
use crate::backend::product::Finish;
use crate::base::scalar::Scalar;
use std::ops::Range;

/// Takes the sums of a task's rows in order, a few at a time.
pub(super) struct Output<'a, T> {
    next: usize,
    /// The skipped rows, and the entries of y, from `next` on.
    skipped: &'a [u32],
    y: &'a mut [T],
    finish: Finish<&'a [T]>,
    x: &'a [T],
}

impl<'a, T: Scalar> Output<'a, T> {
    pub fn new(first: usize, skipped: &'a [u32], finish: Finish<&'a [T]>, x: &'a [T], y: &'a mut [T]) -> Self {
        let skipped = &skipped[skipped.partition_point(|&row| (row as usize) < first)..];
        Output { next: first, skipped, y, finish, x }
    }

    #[inline(always)]
    pub fn remaining(&self) -> Range<usize> {
        self.next..self.next + self.y.len()
    }

    /// Takes the next sums, unless one is NaN, which padding may have caused.
    #[inline(always)]
    #[must_use]
    pub fn offer(&mut self, sums: &mut [T]) -> bool {
        let sound = !has_nan(sums);
        if sound {
            self.put(sums);
        }
        sound
    }

    #[inline(always)]
    pub fn put(&mut self, sums: &mut [T]) {
        let rows = self.next..self.next + sums.len();
        while let [row, later @ ..] = self.skipped
            && (*row as usize) < rows.end
        {
            sums[*row as usize - rows.start] = T::ZERO;
            self.skipped = later;
        }
        let y = take_front(&mut self.y, sums.len());
        self.next = rows.end;
        match self.finish {
            Finish::Store => y.copy_from_slice(sums),
            Finish::Add => y.iter_mut().zip(&*sums).for_each(|(y, &sum)| *y += sum),
            Finish::Residual { b } => y.iter_mut().zip(&*sums).zip(&b[rows]).for_each(|((y, &sum), &b)| *y = b - sum),
            Finish::Relax { b, weights } => {
                let (x, b, weights) = (&self.x[rows.clone()], &b[rows.clone()], &weights[rows]);
                (0..y.len()).for_each(|i| y[i] = x[i] + weights[i] * (b[i] - sums[i]));
            }
        }
    }
}
