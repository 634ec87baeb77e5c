//! Block CSR: sparse matrices of small dense blocks. A block row is called a node.

use crate::backend::cpu::cuts::split_by_lengths;
use crate::backend::cpu::memory;
use crate::backend::cpu::simd::{prefetch, prefetch_ahead};
use crate::backend::cpu::team::{Team, pieces};
use crate::base::csr::{Csr, Pattern};
use crate::base::error::Result;
use crate::base::scalar::Scalar;
use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

pub(crate) const NODES_PER_TASK: usize = 4096;

/// The rows and columns of each block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Tile {
    pub height: usize,
    pub width: usize,
}

impl Tile {
    pub const SCALAR: Tile = Tile::square(1);

    pub const fn square(size: usize) -> Self {
        Tile { height: size, width: size }
    }

    #[inline(always)]
    pub fn area(self) -> usize {
        self.height * self.width
    }

    /// That of the largest square blocks that it can be cut into.
    pub fn common_size(self) -> usize {
        (1..=self.height)
            .rfind(|&size| self.height.is_multiple_of(size) && self.width.is_multiple_of(size))
            .unwrap_or(1)
    }
}

/// Calls a method with a tile's height and width as constants if they are common ones. Otherwise
/// they are 0, which stands for any height, and a divisor of the width.
macro_rules! for_tile {
    ($tile:expr, $object:ident.$method:ident($($argument:expr),*)) => {
        match ($tile.height, $tile.width) {
            _ if T::IS_COMPLEX => $object.$method::<0, 1>($($argument),*),
            (2, 2) => $object.$method::<2, 2>($($argument),*),
            (2, 3) => $object.$method::<2, 3>($($argument),*),
            (3, 3) => $object.$method::<3, 3>($($argument),*),
            (3, 6) => $object.$method::<3, 6>($($argument),*),
            (4, 4) => $object.$method::<4, 4>($($argument),*),
            (6, 6) => $object.$method::<6, 6>($($argument),*),
            _ => $object.$method::<0, 1>($($argument),*),
        }
    };
}
pub(crate) use for_tile;

#[inline(always)]
pub(crate) fn fixed_or<const SIZE: usize>(any: usize) -> usize {
    if SIZE > 0 { SIZE } else { any }
}

/// The pattern is that of nodes. The values lie as in scalar CSR, so a matrix whose blocks are
/// dense is viewed without a copy.
#[derive(Clone)]
pub(crate) struct Bsr<'a, T: Scalar> {
    pub pattern: Arc<Pattern>,
    pub tile: Tile,
    pub values: Cow<'a, [T]>,
}

impl<T: Scalar> std::ops::Deref for Bsr<'_, T> {
    type Target = Pattern;
    #[inline(always)]
    fn deref(&self) -> &Pattern {
        &self.pattern
    }
}

/// One node's blocks.
#[derive(Clone, Copy)]
pub(crate) struct Row<'a, T> {
    pub columns: &'a [u32],
    pub values: &'a [T],
}

impl<'a, T> Row<'a, T> {
    /// Row `r` of the block at position `at`.
    #[inline(always)]
    pub fn line(self, at: usize, r: usize, width: usize) -> &'a [T] {
        &self.values[(r * self.columns.len() + at) * width..][..width]
    }

    /// Asks for the row that is `later` rows on, if those between are as long as this one.
    #[inline(always)]
    pub fn prefetch(self, later: usize) {
        prefetch_ahead(self.columns, later * size_of_val(self.columns));
        prefetch_ahead(self.values, later * size_of_val(self.values));
    }
}

#[inline(always)]
pub(crate) fn squared<T: Scalar>(value: T) -> f64 {
    if T::IS_COMPLEX { value.real() * value.real() + value.imag() * value.imag() } else { value.real() * value.real() }
}

impl<'a, T: Scalar> Bsr<'a, T> {
    /// Views scalar rows as blocks of one entry.
    pub fn scalar(scalar: &'a Csr<T>) -> Self {
        Bsr { pattern: scalar.pattern().clone(), tile: Tile::SCALAR, values: Cow::Borrowed(scalar.values()) }
    }

    pub fn owning(scalar: Csr<T>) -> Self {
        Bsr { pattern: scalar.pattern().clone(), tile: Tile::SCALAR, values: scalar.into_values().into() }
    }

    /// The other way round.
    pub fn into_csr(self) -> Csr<T> {
        assert_eq!(self.tile, Tile::SCALAR);
        Csr::on(self.pattern, self.values.into_owned())
    }

    pub fn borrowed(&self) -> Bsr<'_, T> {
        Bsr { pattern: self.pattern.clone(), tile: self.tile, values: Cow::Borrowed(&self.values) }
    }

    #[inline(always)]
    pub fn row(&self, node: usize) -> Row<'_, T> {
        let span = self.span(node);
        let area = self.tile.area();
        Row { values: &self.values[span.start * area..span.end * area], columns: &self.columns()[span] }
    }

    /// Asks for the entry of a scalar matrix at this position, which need not exist.
    #[inline(always)]
    pub fn prefetch_entry(&self, at: usize) {
        prefetch(self.columns().as_ptr().wrapping_add(at));
        prefetch(self.values.as_ptr().wrapping_add(at));
    }

    /// Runs a task on each run of nodes, with its part of `out`, which has `each` items per block.
    pub fn for_runs<U: Send>(
        &self,
        team: &Team,
        out: &mut [U],
        each: usize,
        task: impl Fn(Range<usize>, &mut [U]) + Sync,
    ) {
        let tasks = || pieces(self.rows(), NODES_PER_TASK.div_ceil(self.tile.area()));
        let outs =
            split_by_lengths(out, tasks().map(|nodes| (self.starts()[nodes.end] - self.starts()[nodes.start]) * each));
        team.map(tasks().zip(outs), |(nodes, out)| task(nodes, out));
    }

    /// The pattern of the scalar rows.
    pub fn scalar_pattern(&self, team: &Team) -> Result<Arc<Pattern>> {
        let Tile { height, width } = self.tile;
        if self.tile == Tile::SCALAR {
            return Ok(self.pattern.clone());
        }
        let start = |row: usize| match row / height {
            node if node == self.rows() => self.values.len(),
            node => (self.starts()[node] * height + row % height * self.span(node).len()) * width,
        };
        let mut starts = memory::zeroed(self.rows() * height + 1)?;
        let mut columns = memory::zeroed(self.values.len())?;
        team.fill(&mut starts, start);
        self.for_runs(team, &mut columns, self.tile.area(), |nodes, mut out| {
            for nodes in nodes.map(|node| self.columns_of(node)) {
                let len = nodes.len() * width;
                for (run, &node) in out.chunks_exact_mut(width).zip(nodes) {
                    run.iter_mut().zip(node * width as u32..).for_each(|(out, column)| *out = column);
                }
                (1..height).for_each(|r| out.copy_within(..len, r * len));
                out = &mut out[len * height..];
            }
        });
        Ok(Arc::new(Pattern::new(self.width() * width, starts, columns)))
    }
}
