//! A box within a row-major array of any number of dimensions.

use std::ops::Range;

/// The box's points are numbered from 0 in the order they are stored, and lie in equal runs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Region {
    /// The position of the first point.
    pub first: usize,
    /// The number of points that are adjacent in memory.
    pub run: usize,
    /// The length and stride of each direction that a run does not cover, fastest first.
    pub outer: Vec<(usize, usize)>,
}

impl Region {
    /// The start of a plain array.
    pub fn leading(len: usize) -> Self {
        Region { first: 0, run: len, outer: Vec::new() }
    }

    /// `ranges` lie within `shape`.
    pub fn new(shape: &[usize], ranges: &[Range<usize>]) -> Self {
        if ranges.iter().any(Range::is_empty) {
            return Self::leading(0);
        }
        let (mut region, mut stride) = (Self::leading(1), 1);
        for (side, range) in shape.iter().zip(ranges).rev() {
            region.first += range.start * stride;
            if region.run == stride {
                region.run *= range.len();
            } else if range.len() > 1 {
                region.outer.push((range.len(), stride));
            }
            stride *= side;
        }
        region
    }

    pub fn len(&self) -> usize {
        self.outer.iter().fold(self.run, |len, (count, _)| len * count)
    }

    /// The position after the last point.
    pub fn end(&self) -> usize {
        self.len().checked_sub(1).map_or(0, |last| self.position(last) + 1)
    }

    /// Where a point is stored.
    #[inline]
    pub fn position(&self, point: usize) -> usize {
        let (mut position, mut rest) = (self.first + point % self.run, point / self.run);
        for &(count, stride) in &self.outer {
            position += rest % count * stride;
            rest /= count;
        }
        position
    }

    /// The positions of some points, a run at a time.
    #[inline(always)]
    pub fn runs(&self, mut points: Range<usize>) -> impl Iterator<Item = Range<usize>> + '_ {
        let (count, stride) = self.outer.first().copied().unwrap_or((1, 0));
        // Dividing only where the second fastest direction ends keeps short runs cheap.
        let (mut start, mut runs_left) = (0, 0);
        std::iter::from_fn(move || {
            if points.is_empty() {
                return None;
            }
            let mut skipped = 0;
            if runs_left == 0 {
                skipped = points.start % self.run;
                (start, runs_left) = (self.position(points.start) - skipped, count - points.start / self.run % count);
            }
            let run = start + skipped..start + self.run.min(skipped + points.len());
            (start, runs_left, points.start) = (start + stride, runs_left - 1, points.start + run.len());
            Some(run)
        })
    }

    /// The positions of all points, a run at a time.
    pub fn all_runs(&self) -> impl Iterator<Item = Range<usize>> + '_ {
        self.runs(0..self.len())
    }
}
