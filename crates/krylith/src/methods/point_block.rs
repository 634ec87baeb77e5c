//! Point-block Jacobi.

use crate::backend::blocks::{Blocking, InverseBlocks};
use crate::base::error::{Error, Result, ensure};
use crate::base::report::Reason;
use crate::base::scalar::{Op, Scalar};
use crate::comm::layout::Layout;
use crate::data::matrix::Matrix;
use crate::data::operator::{Operator, square_operator};
use crate::data::vector::Vector;

/// A dense block of this size already takes seconds to invert.
const LARGEST_BLOCK: usize = 2048;

/// The inverse of a matrix's diagonal blocks, of at most 2048 rows each.
///
/// The blocks are inverted with partial pivoting, on the matrix's device. The result has the same
/// bits for any threads and ranks.
///
/// ```
/// use krylith::{Context, Matrix, Operator, PointBlockJacobi};
///
/// let triplets = [(0, 1, 2.0), (1, 0, 4.0), (1, 2, 7.0), (2, 2, 8.0)];
/// let a = Matrix::from_triplets(&Context::default(), (3, 3), triplets)?;
/// let inverse = PointBlockJacobi::with_sizes(&a, &[2, 1])?;
/// let mut y = a.zero_vector()?;
/// inverse.apply(&a.vector_from(&[2.0, 8.0, 4.0])?, &mut y)?;
/// assert_eq!(y.as_slice()?, [2.0, 1.0, 0.5]);
/// # Ok::<(), krylith::Error>(())
/// ```
pub struct PointBlockJacobi<T> {
    layout: Layout,
    /// The number of blocks on the ranks before this one.
    earlier_blocks: usize,
    inverses: InverseBlocks<T>,
    /// Why the last refresh failed.
    fault: Option<Error>,
}

fn check_size(size: usize) -> Result<()> {
    ensure!((1..=LARGEST_BLOCK).contains(&size), "a block must have from 1 to {LARGEST_BLOCK} rows, not {size}");
    Ok(())
}

pub(crate) fn check_sizes(sizes: &[usize], rows: usize) -> Result<()> {
    sizes.iter().copied().try_for_each(check_size)?;
    let total: usize = sizes.iter().sum();
    ensure!(total == rows, "the block sizes add up to {total}, but there are {rows} local rows");
    Ok(())
}

impl<T: Scalar> PointBlockJacobi<T> {
    /// With blocks of one size; each rank must own whole blocks. Collective.
    pub fn new(matrix: &Matrix<T>, block_size: usize) -> Result<Self> {
        check_size(block_size)?;
        matrix.layout().check_block_size(block_size)?;
        Self::build(matrix, Blocking::Fixed { size: block_size, count: matrix.layout().local_len() / block_size })
    }

    /// With the sizes of this rank's blocks, which must add up to its rows. Collective.
    pub fn with_sizes(matrix: &Matrix<T>, local_sizes: &[usize]) -> Result<Self> {
        matrix.context().communicator().agree(check_sizes(local_sizes, matrix.layout().local_len()))?;
        Self::build(matrix, Blocking::from_sizes(local_sizes))
    }

    fn build(matrix: &Matrix<T>, blocking: Blocking) -> Result<Self> {
        matrix.check_square()?;
        let communicator = matrix.context().communicator();
        let earlier_blocks = communicator.all_gather(blocking.count())?[..communicator.rank()].iter().sum();
        let inverses = communicator.agree(InverseBlocks::new(matrix.entries(), blocking))?;
        let mut built = PointBlockJacobi { layout: matrix.layout().clone(), earlier_blocks, inverses, fault: None };
        built.refresh(matrix)?;
        Ok(built)
    }

    /// Inverts the same blocks of another matrix with this layout. Collective.
    ///
    /// If one is singular, applying the preconditioner repeats that error until a refresh succeeds.
    pub fn refresh(&mut self, matrix: &Matrix<T>) -> Result<()> {
        matrix.check_square()?;
        self.layout.check_same(matrix.layout(), "the new matrix")?;
        let inverted = self.inverses.invert(matrix.entries()).and_then(|singular| {
            let Some(block) = singular else { return Ok(()) };
            let (rows, first) = (self.inverses.blocking().rows(block..block + 1), self.layout.owned().start);
            let place = match rows.len() {
                1 => format!("row {}", first + rows.end),
                _ => format!("rows {} to {}", first + rows.start + 1, first + rows.end),
            };
            let message = format!("diagonal block {} ({place}) is singular", self.earlier_blocks + block + 1);
            Err(Error::not_solved(Reason::SingularBlock, message).at_row(first + rows.start))
        });
        self.fault = matrix.context().communicator().agree(inverted).err();
        self.fault.clone().map_or(Ok(()), Err)
    }
}

impl<T: Scalar> Operator<T> for PointBlockJacobi<T> {
    square_operator!(|this| &this.layout);

    fn apply_op(&self, op: Op, x: &Vector<T>, y: &mut Vector<T>) -> Result<()> {
        self.fault.clone().map_or(Ok(()), Err)?;
        self.layout.check_same(x.layout(), "the vector to precondition")?;
        self.layout.check_same(y.layout(), "the vector for the result")?;
        self.inverses.apply(op, x.array(), y.array_mut())
    }

    fn refresh(&mut self, a: &Matrix<T>) -> Result<()> {
        PointBlockJacobi::refresh(self, a)
    }
}

impl<T> std::fmt::Debug for PointBlockJacobi<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "PointBlockJacobi({} rows)", self.layout.global_len())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{
        Reference, alone, assert_close, bits, collect, for_each_scalar, on_ranks, spread, uneven, values,
    };
    use crate::{Context, ErrorKind};

    /// A matrix whose blocks need pivoting, and those blocks alone.
    fn system<T: Scalar>(sizes: &[usize]) -> (Reference<T>, Reference<T>) {
        let (n, mut blocks) = (sizes.iter().sum::<usize>(), Vec::new());
        for &size in sizes {
            let first = blocks.len();
            for i in 0..size {
                let mut row: Vec<_> = (first..).zip(values::<T>(size, (first + i) as u64)).collect();
                row[i].1 = T::ZERO;
                row[(i + 1) % size].1 = T::from_parts(size as f64, 1.0);
                blocks.push(row);
            }
        }
        let mut whole = blocks.clone();
        whole.iter_mut().for_each(|row| row.push(((row[row.len() - 1].0 + 1) % n, T::ONE)));
        (Reference(whole), Reference(blocks))
    }

    fn applied<T: Scalar>(a: &Matrix<T>, inverse: &PointBlockJacobi<T>, op: Op, x: &[T]) -> Vec<T> {
        let mut y = a.zero_vector().unwrap();
        inverse.apply_op(op, &spread(a.context(), a.layout(), x), &mut y).unwrap();
        collect(&y)
    }

    fn inverts<T: Scalar>() {
        let mixed = (0..2500).map(|block| 1 + block * 2 / 3 * 5 % 7).collect();
        for sizes in (1..=9).map(|size| vec![size; 5]).chain([mixed]) {
            let (whole, blocks) = system::<T>(&sizes);
            let (a, x) = (whole.matrix(&alone(2)), values::<T>(whole.0.len(), 3));
            let inverse = PointBlockJacobi::with_sizes(&a, &sizes).unwrap();
            for op in [Op::Plain, Op::Transpose, Op::Adjoint] {
                assert_close(&blocks.form(op).times(&applied(&a, &inverse, op, &x)), &x, 100.0 * T::EPSILON);
            }
        }
    }

    #[test]
    fn every_size_and_form_inverts_the_blocks() {
        for_each_scalar!(inverts());
    }

    #[test]
    fn singularity_does_not_depend_on_scale() {
        let build = |block: [f64; 4]| {
            let triplets = (0..4).map(|k| (k / 2, k % 2, block[k]));
            PointBlockJacobi::new(&Matrix::from_triplets(&alone(1), (2, 2), triplets).unwrap(), 2)
        };
        for scale in [1e-290, 1e-20, 0.7, 1e290] {
            assert!(build([1.0, 2.0, 3.0, 4.0].map(|entry| entry * scale)).is_ok());
            assert!(build([scale, 2.0 * scale, 3.0, 4.0]).is_ok());
            assert!(build([scale, 2.0, 3.0 * scale, 4.0]).is_ok());
            assert!(build([0.1, 0.3, 0.7, 2.1].map(|entry| entry * scale)).is_err());
        }
    }

    #[test]
    fn the_first_singular_block_of_any_size_is_named() {
        let sizes: Vec<usize> = (0..9000).map(|block| [1, 5, 2][block % 3]).collect();
        let sound = system::<crate::Complex<f32>>(&sizes).0;
        for (row, message) in [(8, "block 4 (row 9)"), (8003, "block 3002 (rows 8002 to 8006)")] {
            let mut singular = sound.clone();
            [row, 23_999].into_iter().for_each(|row| singular.0[row].clear());
            let error = PointBlockJacobi::with_sizes(&singular.matrix(&alone(3)), &sizes).unwrap_err();
            assert_eq!(error.to_string(), format!("diagonal {message} is singular"));
        }
    }

    #[test]
    fn ranks_give_the_same_bits_and_name_the_first_singular_block() {
        let (sound, x) = (system::<f64>(&[3; 40]).0, values(120, 1));
        let mut singular = sound.clone();
        for row in [52, 100] {
            singular.0[row].iter_mut().for_each(|entry| entry.1 = 0.0);
        }
        let outcome = |context: &Context| {
            let layout = uneven(context, 120, 3, 2);
            let a = sound.spread(context, &layout);
            let mut inverse = PointBlockJacobi::new(&a, 3).unwrap();
            let error = inverse.refresh(&singular.spread(context, &layout)).unwrap_err();
            assert_eq!(error.to_string(), "diagonal block 18 (rows 52 to 54) is singular");
            assert_eq!((error.kind(), error.row()), (ErrorKind::NotSolved(Reason::SingularBlock), Some(51)));
            assert!(Operator::apply(&inverse, &a.zero_vector().unwrap(), &mut a.zero_vector().unwrap()).is_err());
            assert!(PointBlockJacobi::new(&a, 7).is_err() && PointBlockJacobi::new(&a, 0).is_err());
            assert!(PointBlockJacobi::with_sizes(&a, &[1000]).is_err());
            inverse.refresh(&a).unwrap();
            applied(&a, &inverse, Op::Plain, &x)
        };
        let expected = outcome(&alone(1));
        on_ranks(|context| assert_eq!(bits(&outcome(context)), bits(&expected)));
    }
}
