//! The built-in coarse solver: the last level's dense inverse, applied as a product.

use super::level::SetupLevel;
use super::placement::holders;
use crate::backend::array::Array;
use crate::backend::cpu::coarsening::dense::Elimination;
use crate::backend::cpu::memory;
use crate::backend::excerpt::Excerpt;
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
    inverse: Inverse<D>,
    /// The smallest pivot, relative to the entries of the finest level that it is a sum of.
    pub least_pivot: f64,
}

enum Inverse<D> {
    /// With vectors in its precision.
    Rows(Arc<DistributedProduct<D>>, Mutex<Pool<D>>),
    /// Row by row, on one rank's device, where that takes one launch.
    Whole(Array<D>),
}

/// This rank's rows of the level's matrix as it is stored, and the size of each.
fn dense_rows<D: Scalar>(level: &SetupLevel<D>, layout: &Layout) -> Result<(Vec<D>, Vec<f64>)> {
    let SetupLevel { a, magnitudes, factor, .. } = *level;
    let n = layout.global_len();
    let block = a.local.tile().height;
    let owned = layout.owned();
    let magnitudes = magnitudes.host()?;
    let mut nodes = Excerpt::new(a.local.borrowed());
    nodes.fetch(0..nodes.rows())?;
    let mut dense = memory::zeroed(owned.len() * n)?;
    let mut sizes = Vec::new();
    for (local, line) in dense.chunks_exact_mut(n.max(1)).enumerate() {
        let row = nodes.row(local / block);
        for (at, &column) in row.columns.iter().enumerate() {
            let out = &mut line[a.columns.global(column) * block..][..block];
            for (out, value) in out.iter_mut().zip(row.line(at, local % block, block)) {
                *out = value.times(factor);
            }
        }
        let largest = || line.iter().map(|&value| value.modulus()).fold(0.0, f64::max);
        let own = line[owned.start + local].modulus().max(magnitudes[local] * factor);
        sizes.push(if own > 1e-8 * largest() { own } else { largest() });
    }
    Ok((dense, sizes))
}

impl<D: Scalar> DenseInverse<D> {
    /// For op(A) as it is stored, in this layout. The first rank with rows inverts it, and deals out the rows.
    /// Collective.
    pub fn new(level: &SetupLevel<D>, layout: &Layout, op: Op) -> Result<Self> {
        let context = level.context;
        let ranks = context.communicator();
        let n = layout.global_len();
        let root = layout.owner(0).unwrap_or(0);
        let bytes = if layout.local_len() > 0 { n * n * (2 * size_of::<D>() + size_of::<usize>()) } else { 0 };
        let (_headroom, (dense, sizes)) =
            ranks.agree(memory::headroom(bytes).and_then(|room| Ok((room, dense_rows(level, layout)?))))?;
        let mut dense = ranks.gather(dense, root)?;
        let sizes = ranks.gather(sizes, root)?;
        let least_pivot =
            ranks.fold(Elimination::default().invert(&mut dense, &sizes, level.noise.coarsest).least, f64::min)?;

        let entry = |row: usize, column: usize| match op {
            Op::Plain => dense[row * n + column],
            Op::Transpose => dense[column * n + row],
            Op::Adjoint => Field::conjugate(dense[column * n + row]),
        };
        let rows_of =
            |rank: usize| layout.owned_by(rank).flat_map(|row| (0..n).map(move |column| entry(row, column))).collect();
        let parcels = (0..ranks.size()).filter(|_| ranks.rank() == root).map(|rank| (rank, rows_of(rank)));
        let values: Vec<D> = ranks.exchange(parcels)?.pop().map_or_else(Vec::new, |parcel| parcel.1);
        if holders(layout) == 1 && context.has_gpu() {
            let whole = Array::from_vec(context.executor(), values);
            ranks.agree(whole.device(context.executor().needed_gpu()?))?;
            return Ok(DenseInverse { inverse: Inverse::Whole(whole), least_pivot });
        }
        let starts: Vec<usize> = (0..=layout.local_len()).map(|row| row * n).collect();
        let columns: Vec<usize> = layout.owned().flat_map(|_| 0..n).collect();
        let rows = Matrix::from_rows(context, layout, layout, &starts, &columns, values)?.product()?.clone();
        let mut pool = Pool::new(context, layout);
        pool.take::<2>()?;
        Ok(DenseInverse { inverse: Inverse::Rows(rows, Mutex::new(pool)), least_pivot })
    }
}

impl<S: Scalar, D: Scalar> Operator<S> for DenseInverse<D> {
    fn apply(&self, b: &Vector<S>, x: &mut Vector<S>) -> Result<()> {
        match &self.inverse {
            Inverse::Whole(whole) => whole.executor().needed_gpu()?.multiply_dense(whole, b.array(), x.array_mut()),
            Inverse::Rows(rows, pool) => {
                let mut pool = lock(pool);
                let [double_b, double_x] = pool.take_columns(b.columns())?;
                double_b.convert_from(b)?;
                rows.apply(double_b, Finish::Store, double_x)?;
                x.convert_from(double_x)
            }
        }
    }
}
