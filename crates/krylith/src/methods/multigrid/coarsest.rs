//! The built-in coarse solver: the last level's dense inverse, applied as a product.

use super::dense::Elimination;
use super::diagonal::size;
use super::level::HostLevel;
use crate::backend::cpu::memory;
use crate::backend::product::Finish;
use crate::base::error::Result;
use crate::base::lock;
use crate::base::scalar::{Field, Op, Scalar};
use crate::comm::layout::Layout;
use crate::data::matrix::Matrix;
use crate::data::matrix::product::DistributedProduct;
use crate::data::operator::Operator;
use crate::data::pool::Pool;
use crate::data::vector::Vector;
use std::sync::{Arc, Mutex};

/// It stays in double precision: rounding an ill-conditioned inverse would make it indefinite.
pub(super) struct DenseInverse<D> {
    inverse: Arc<DistributedProduct<D>>,
    pool: Mutex<Pool<D>>,
    /// The smallest pivot, relative to the entries of the finest level that it is a sum of.
    pub least_pivot: f64,
}

impl<D: Scalar> DenseInverse<D> {
    /// For op(A) as it is stored, in this layout. Every rank inverts the whole matrix and keeps its rows. Collective.
    pub fn new(level: &HostLevel<D>, layout: &Layout, op: Op) -> Result<Self> {
        let HostLevel { context, a, magnitudes, noise, factor, .. } = *level;
        let ranks = context.communicator();
        let n = layout.global_len();
        let block = a.local.tile.height;
        let owned = layout.owned();
        let _headroom = ranks.agree(memory::headroom(n * n * (2 * size_of::<D>() + size_of::<usize>())))?;
        let mut dense = vec![D::ZERO; owned.len() * n];
        let mut sizes = Vec::new();
        for (local, line) in dense.chunks_exact_mut(n.max(1)).enumerate() {
            let row = a.local.row(local / block);
            for (at, &column) in row.columns.iter().enumerate() {
                let out = &mut line[a.columns.global(column) * block..][..block];
                for (out, value) in out.iter_mut().zip(row.line(at, local % block, block)) {
                    *out = value.times(factor);
                }
            }
            let largest = || line.iter().map(|&value| size(value)).fold(0.0, f64::max);
            let own = size(line[owned.start + local]).max(magnitudes[local] * factor);
            sizes.push(if own > 1e-8 * largest() { own } else { largest() });
        }
        let mut dense = ranks.broadcast(ranks.gather(dense, 0)?, 0)?;
        let sizes = ranks.broadcast(ranks.gather(sizes, 0)?, 0)?;
        let pivots = Elimination::default().invert(&mut dense, &sizes, noise.coarsest);

        let starts: Vec<usize> = (0..=owned.len()).map(|row| row * n).collect();
        let columns: Vec<usize> = owned.clone().flat_map(|_| 0..n).collect();
        let entry = |row: usize, column: usize| match op {
            Op::Plain => dense[row * n + column],
            Op::Transpose => dense[column * n + row],
            Op::Adjoint => Field::conjugate(dense[column * n + row]),
        };
        let values = owned.flat_map(|row| (0..n).map(move |column| entry(row, column))).collect();
        let inverse = Matrix::from_rows(context, layout, layout, &starts, &columns, values)?.product()?.clone();
        let mut pool = Pool::new(context, layout);
        pool.take::<2>()?;
        Ok(DenseInverse { inverse, pool: Mutex::new(pool), least_pivot: pivots.least })
    }
}

impl<S: Scalar, D: Scalar> Operator<S> for DenseInverse<D> {
    fn apply(&self, b: &Vector<S>, x: &mut Vector<S>) -> Result<()> {
        let mut pool = lock(&self.pool);
        let [double_b, double_x] = pool.take_columns(b.columns())?;
        double_b.convert_from(b)?;
        self.inverse.apply(double_b, Finish::Store, double_x)?;
        x.convert_from(double_x)
    }
}
