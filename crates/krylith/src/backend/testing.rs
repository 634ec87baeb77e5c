//! Tests a kernel on several columns against itself on each column alone.

use super::array::Array;
use super::executor::Executor;
use super::product::{Finish, Product};
use crate::base::error::Result;
use crate::base::scalar::Scalar;
use crate::testing::values;
use std::sync::Arc;

/// Between them they take strips of every width.
pub(crate) const COLUMN_COUNTS: [usize; 6] = [2, 3, 4, 8, 16, 19];

/// Asserts the same bits, but for which NaN it is.
#[track_caller]
pub(crate) fn assert_same<T: Scalar>(found: &[T], expected: &[T]) {
    let same = |a: f64, b: f64| a.to_bits() == b.to_bits() || (a.is_nan() && b.is_nan());
    assert_eq!(found.len(), expected.len());
    for (i, (found, expected)) in found.iter().zip(expected).enumerate() {
        let alike = same(found.real(), expected.real()) && same(found.imag(), expected.imag());
        assert!(alike, "item {i} is {found}, not {expected}");
    }
}

/// The columns that tests draw on: ordinary, with infinities, ordinary, with NaNs, and zero. Their
/// number is odd, so that each meets every lane.
pub(crate) fn sample_columns<T: Scalar>(rows: usize, seed: u64) -> [Vec<T>; 5] {
    let mut columns = [0, 1, 2, 3, 4].map(|column| values::<T>(rows, 5 * seed + column));
    columns[1].iter_mut().step_by(97).for_each(|entry| *entry = T::from_real(f64::INFINITY));
    columns[3].iter_mut().skip(2).step_by(211).for_each(|entry| *entry = T::from_real(f64::NAN));
    columns[4].fill(T::ZERO);
    columns
}

/// `count` columns side by side, taken from `columns` in turn.
pub(crate) fn side_by_side<T: Scalar>(columns: &[Vec<T>], count: usize) -> Vec<T> {
    let rows = 0..columns[0].len();
    rows.flat_map(|row| columns.iter().cycle().take(count).map(move |column| column[row])).collect()
}

/// The same in an array that has room for more, as a work array may.
pub(crate) fn array_of<T: Scalar>(executor: &Arc<Executor>, columns: &[Vec<T>], count: usize) -> Array<T> {
    let mut array = Array::zeroed(executor, columns[0].len()).unwrap();
    array.set_columns(count + 1).unwrap();
    array.set_columns(count).unwrap();
    array.host_mut().unwrap().copy_from_slice(&side_by_side(columns, count));
    array
}

/// `rows` are those of the `N` inputs, and those of the output.
pub(crate) fn assert_by_columns<T: Scalar, const N: usize>(
    executor: &Arc<Executor>,
    rows: [usize; 2],
    kernel: impl Fn(&[Array<T>; N], &mut Array<T>) -> Result<()>,
) {
    assert_by_counts(executor, rows, &COLUMN_COUNTS, kernel);
}

fn assert_by_counts<T: Scalar, const N: usize>(
    executor: &Arc<Executor>,
    [input_rows, output_rows]: [usize; 2],
    counts: &[usize],
    kernel: impl Fn(&[Array<T>; N], &mut Array<T>) -> Result<()>,
) {
    let inputs: [_; N] = std::array::from_fn(|input| sample_columns::<T>(input_rows, input as u64 + 1));
    let old = sample_columns::<T>(output_rows, 0);
    let run = |first: usize, count: usize| {
        let mut out = array_of(executor, &old[first..], count);
        kernel(&inputs.each_ref().map(|input| array_of(executor, &input[first..], count)), &mut out).unwrap();
        out.into_vec().unwrap()
    };
    let alone: Vec<_> = (0..old.len()).map(|column| run(column, 1)).collect();
    for &count in counts {
        assert_same(&run(0, count), &side_by_side(&alone, count));
    }
}

/// Each way to finish a row meets some of the counts.
pub(crate) fn assert_product_by_columns<T: Scalar>(
    executor: &Arc<Executor>,
    product: &dyn Product<T>,
    rows: usize,
    width: usize,
) {
    let weights = Array::from_vec(executor, values(rows, 9));
    let lens = [width.max(rows), rows + 1];
    assert_by_counts(executor, lens, &[2, 16], |[x], y| product.apply(x, Finish::Store, y));
    assert_by_counts(executor, lens, &[3, 4], |[x], y| product.apply(x, Finish::Add, y));
    assert_by_counts(executor, lens, &[8], |[x, b], y| product.apply(x, Finish::Residual { b }, y));
    assert_by_counts(executor, lens, &[19], |[x, b], y| product.apply(x, Finish::Relax { b, weights: &weights }, y));
}
