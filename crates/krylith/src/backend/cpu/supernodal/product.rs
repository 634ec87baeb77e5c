//! The dense product L D U of parts of a front, which is nearly all of the arithmetic.

use super::panel::{Panel, blocks};
use crate::base::scalar::Scalar;
use faer::linalg::matmul::matmul;
use faer::reborrow::ReborrowMut;
use faer::{Accum, MatMut, MatRef, Par};
use num_complex::{Complex32, Complex64};
use std::ops::Range;

/// The scalars that factors are held in.
pub(crate) trait Entry: Scalar {
    /// `out = −left right`, or `out −= left right`, on this thread.
    fn negated_product(out: MatMut<Self>, accumulation: Accum, left: MatRef<Self>, right: MatRef<Self>);
}

/// The scalars of the matrices that are factored.
pub(crate) trait Double: Entry {
    type Low: Entry;
}

macro_rules! entries {
    ($($scalar:ty),*) => {$(
        impl Entry for $scalar {
            #[inline(never)]
            fn negated_product(out: MatMut<Self>, accumulation: Accum, left: MatRef<Self>, right: MatRef<Self>) {
                matmul(out, accumulation, left, right, -<Self as crate::base::scalar::Field>::ONE, Par::Seq);
            }
        }
    )*};
}
entries!(f32, f64, Complex32, Complex64);

impl Double for f64 {
    type Low = f32;
}

impl Double for Complex64 {
    type Low = Complex32;
}

/// The start of a buffer that grows as needed.
#[inline(always)]
pub(super) fn room<F: Scalar>(buffer: &mut Vec<F>, len: usize) -> &mut [F] {
    if buffer.len() < len {
        buffer.resize(len, F::ZERO);
    }
    &mut buffer[..len]
}

/// A thread's room for the right factor of its products.
#[derive(Default)]
pub(super) struct Weights<F> {
    values: Vec<F>,
    /// The multiply-adds of its products, since this was last taken.
    pub work: usize,
}

/// What some pivots of a front subtract from the entries where some of its later lines cross.
pub(super) struct Product<'a, F> {
    pub panel: Panel<'a, F>,
    /// It never divides a 2 × 2 pivot.
    pub pivots: Range<usize>,
    /// The triangle that is updated.
    pub side: usize,
    pub rows: Range<usize>,
    pub columns: Range<usize>,
}

impl<F: Entry> Product<'_, F> {
    /// A row of D U, or for the upper triangle a column of L D.
    #[inline(always)]
    fn weigh(&self, pivot: usize, out: &mut [F]) {
        let Product { panel, .. } = self;
        let symmetry = panel.shape.symmetry;
        let line = |pivot: usize| panel.column(1 - self.side, pivot, self.columns.clone());
        let diagonal = panel.diagonal(pivot);
        for (out, &value) in out.iter_mut().zip(line(pivot)) {
            *out = diagonal * symmetry.mirror(value);
        }
        let (partner, tie) = match panel.subdiagonal(pivot) {
            below if below != F::ZERO => (pivot + 1, symmetry.mirror(below)),
            _ if pivot > 0 && panel.subdiagonal(pivot - 1) != F::ZERO => (pivot - 1, panel.subdiagonal(pivot - 1)),
            _ => return,
        };
        for (out, &value) in out.iter_mut().zip(line(partner)) {
            *out += tie * symmetry.mirror(value);
        }
    }

    /// Subtracts it from `out`, or from zero.
    #[inline(always)]
    pub fn subtract(&self, mut out: MatMut<F>, mut accumulation: Accum, weights: &mut Weights<F>) {
        let len = self.columns.len();
        weights.work += self.pivots.len() * self.rows.len() * len;
        for pivots in blocks(self.pivots.clone()) {
            let weights = room(&mut weights.values, pivots.len() * len);
            for (row, pivot) in pivots.clone().enumerate() {
                self.weigh(pivot, &mut weights[row * len..][..len]);
            }
            let right = MatRef::from_row_major_slice(weights, pivots.len(), len);
            F::negated_product(
                out.rb_mut(),
                accumulation,
                self.panel.tile(self.side, self.rows.clone(), pivots),
                right,
            );
            accumulation = Accum::Add;
        }
    }
}
