//! The last level's dense inverse, applied as a product.

use super::dense::Elimination;
use super::diagonal::size;
use crate::backend::cpu::memory;
use crate::backend::product::Finish;
use crate::base::error::Result;
use crate::base::lock;
use crate::base::scalar::{Field, Op, Scalar};
use crate::comm::layout::Layout;
use crate::data::context::Context;
use crate::data::matrix::Matrix;
use crate::data::matrix::bsr::DistributedBsr;
use crate::data::matrix::product::DistributedProduct;
use crate::data::vector::Vector;
use std::sync::{Arc, Mutex};

/// It stays in double precision: rounding an ill-conditioned inverse would make it indefinite.
pub(super) struct Coarsest<D> {
    inverse: Arc<DistributedProduct<D>>,
    work: Mutex<[Vector<D>; 2]>,
    /// The smallest pivot, relative to the entries of the finest level that it is a sum of.
    pub least_pivot: f64,
}

impl<D: Scalar> Coarsest<D> {
    /// For op(A) times `factor`. Every rank inverts the whole matrix and keeps its rows. Collective.
    pub fn new(
        context: &Context,
        (a, factor): (&DistributedBsr<D>, f64),
        layout: &Layout,
        (magnitudes, noise): (&[f64], f64),
        op: Op,
    ) -> Result<Self> {
        let (n, block, owned) = (layout.global_len(), a.local.tile.height, layout.owned());
        let _headroom =
            context.communicator().agree(memory::headroom(n * n * (2 * size_of::<D>() + size_of::<usize>())))?;
        let (mut dense, mut sizes) = (vec![D::ZERO; owned.len() * n], Vec::new());
        for (local, line) in dense.chunks_exact_mut(n.max(1)).enumerate() {
            let row = a.local.row(local / block);
            for (at, &column) in row.columns.iter().enumerate() {
                let out = &mut line[a.columns.global(column) * block..][..block];
                out.iter_mut()
                    .zip(row.line(at, local % block, block))
                    .for_each(|(out, value)| *out = value.times(factor));
            }
            let largest = || line.iter().map(|&value| size(value)).fold(0.0, f64::max);
            let own = size(line[owned.start + local]).max(magnitudes[local] * factor);
            sizes.push(if own > 1e-8 * largest() { own } else { largest() });
        }
        let ranks = context.communicator();
        let mut dense = ranks.broadcast(ranks.gather(dense, 0)?, 0)?;
        let sizes = ranks.broadcast(ranks.gather(sizes, 0)?, 0)?;
        let pivots = Elimination::default().invert(&mut dense, &sizes, noise);
        let starts: Vec<usize> = (0..=owned.len()).map(|row| row * n).collect();
        let columns: Vec<usize> = owned.clone().flat_map(|_| 0..n).collect();
        let entry = |row: usize, column: usize| match op {
            Op::Plain => dense[row * n + column],
            Op::Transpose => dense[column * n + row],
            Op::Adjoint => Field::conjugate(dense[column * n + row]),
        };
        let values = owned.flat_map(|row| (0..n).map(move |column| entry(row, column))).collect();
        let inverse = Matrix::from_rows(context, layout, layout, &starts, &columns, values)?;
        let work = Mutex::new([inverse.zero_vector()?, inverse.zero_vector()?]);
        Ok(Coarsest { inverse: inverse.product()?, work, least_pivot: pivots.least })
    }

    pub fn solve<S: Scalar>(&self, b: &Vector<S>, x: &mut Vector<S>) -> Result<()> {
        let [wide_b, wide_x] = &mut *lock(&self.work);
        wide_b.convert_from(b)?;
        self.inverse.apply(wide_b, Finish::Store, wide_x)?;
        x.convert_from(wide_x)
    }
}
