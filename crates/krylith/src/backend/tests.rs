//! Every kernel gives each of several columns the bits that it gives that column alone, on any executor.

use super::array::Array;
use super::blocks::{Blocking, InverseBlocks};
use super::entries::Entries;
use super::executor::Executor;
use super::factors::{Factorisation, Factors};
use super::product::{Extent, Finish, product};
use super::testing::{
    COLUMN_COUNTS, array_of, assert_by_columns, assert_product_by_columns, assert_same, sample_columns, side_by_side,
};
use super::triangle::{Form, Side, substitution};
use super::{columns, indexed};
use crate::base::csr::Csr;
use crate::base::scalar::{Field, Op, Scalar, larger};
use crate::testing::{Reference, alone, for_each_scalar, values};
use std::sync::Arc;

/// With 16 columns they make several tasks, and they end within a tile.
const ROWS: usize = 1203;

fn entries<T: Scalar>(executor: &Arc<Executor>, a: &Reference<T>) -> Entries<T> {
    let rows = a.0.iter().map(|row| row.iter().map(|&(column, value)| (column as u32, value)));
    Entries::new(executor, Csr::from_rows(a.0.len(), rows))
}

/// One row is long for every kernel.
fn uneven_rows<T: Scalar>() -> Reference<T> {
    let mut a = Reference::random(ROWS, 9, 1);
    a.0[700] = values(ROWS, 2).into_iter().enumerate().collect();
    a
}

pub(super) fn transposes_match<T: Scalar>(executor: &Arc<Executor>) {
    for count in COLUMN_COUNTS.into_iter().chain([1, 260]) {
        let rows = if count > 19 { 70 } else { ROWS };
        let samples = sample_columns::<T>(rows, 1);
        let singles = samples.each_ref().map(|column| Array::from_vec(executor, column.clone()));
        let mut all = array_of(executor, &samples[1..], count);
        columns::pack(&|column| &singles[column % 5], count - 1, &mut all).unwrap();
        let mut expected = side_by_side(&samples, count);
        expected.iter_mut().skip(count - 1).step_by(count).for_each(|last| *last = T::ZERO);
        assert_same(all.host().unwrap(), &expected);

        let all = array_of(executor, &samples, count);
        let mut targets: Vec<_> = (0..count.min(18)).map(|_| Array::zeroed(executor, rows).unwrap()).collect();
        columns::unpack(&all, rows, &mut targets.iter_mut()).unwrap();
        for (target, expected) in targets.iter().zip(samples.iter().cycle()) {
            assert_same(target.host().unwrap(), expected);
        }

        let mut peaks = vec![7.0; count];
        columns::peaks(&all, &mut peaks).unwrap();
        for (&peak, column) in peaks.iter().zip(samples.iter().cycle()) {
            // A device has a `hypot` of its own.
            let expected = column.iter().map(|entry| entry.modulus()).fold(0.0, larger);
            assert!(peak.total_cmp(&expected).is_eq() || (peak - expected).abs() < 1e-15, "{peak}, not {expected}");
        }

        let factors = values::<f64>(count, 3);
        let mut rounded = array_of(executor, &sample_columns::<T::Single>(rows, 2), count);
        let mut expected = rounded.host().unwrap().to_vec();
        columns::convert(&all, &factors, rows - 1, &mut rounded).unwrap();
        for (at, entry) in all.host().unwrap()[..(rows - 1) * count].iter().enumerate() {
            expected[at] = entry.cast::<T::Double>().times(factors[at % count]).cast();
        }
        assert_same(rounded.host().unwrap(), &expected);
    }
}

pub(super) fn moves_match<T: Scalar>(executor: &Arc<Executor>) {
    let rows = Array::from_vec(executor, (0..ROWS as u32 - 9).map(|k| k * 7 % ROWS as u32).collect());
    let weights = Array::from_vec(executor, values::<T>(ROWS, 1));
    let real_weights = Array::from_vec(executor, values(ROWS, 2));
    assert_by_columns::<T, 1>(executor, [ROWS; 2], |[x], y| indexed::gather(x, &rows, y));
    assert_by_columns(executor, [ROWS; 2], |[sums, x, b], y| {
        indexed::scatter(sums, &rows, Finish::Relax { b, weights: &weights }, x, y)
    });
    for weights in [None, Some(&real_weights)] {
        assert_by_columns::<T, 1>(executor, [ROWS; 2], |[x], y| indexed::convert(x, weights, 0.3, ROWS - 2, y));
    }
}

pub(super) fn products_match<T: Scalar>(executor: &Arc<Executor>) {
    for a in [uneven_rows::<T>(), Reference::laplacian(&[3, ROWS / 3], 0.0)] {
        let product = product(&entries(executor, &a), Extent { width: ROWS, skipped: &[5], block_size: 1 }).unwrap();
        assert_product_by_columns(executor, &*product, ROWS, ROWS);
    }
}

pub(super) fn inverses_match<T: Scalar>(executor: &Arc<Executor>) {
    let a = entries(executor, &Reference::<T>::laplacian(&[ROWS], 0.5));
    let mixed: Vec<usize> = [1, 2, 4, 6, 17].repeat(ROWS / 30);
    for (sizes, op) in [(vec![3; ROWS / 3], Op::Plain), (mixed.clone(), Op::Plain), (mixed, Op::Adjoint)] {
        let mut inverses = InverseBlocks::new(&a, Blocking::from_sizes(&sizes)).unwrap();
        assert_eq!(inverses.invert(&a).unwrap(), None);
        assert_by_columns(executor, [ROWS; 2], |[x], y| inverses.apply(op, x, y));
    }
}

pub(super) fn triangles_match<T: Scalar>(executor: &Arc<Executor>) {
    let lower = substitution(&entries(executor, &uneven_rows::<T>()), &Form::local(Side::Lower, false)).unwrap();
    assert_by_columns(executor, [ROWS; 2], |[], y| lower.solve(T::from_parts(0.5, 2.0), None, y));
    let a = entries(executor, &Reference::<T>::random(300, 5, 3));
    let mut factors = Factors::analyse(&a, Factorisation::Lu { block: 2 }).unwrap();
    factors.factor(&a, 0.0).unwrap();
    assert_by_columns(executor, [300; 2], |[x], y| factors.solve(Op::Adjoint, x, y));
}

#[test]
fn columns_are_packed_unpacked_measured_and_scaled() {
    for_each_scalar!(transposes_match(alone(3).executor()));
}

#[test]
fn columns_are_gathered_scattered_and_converted_as_if_alone() {
    for_each_scalar!(moves_match(alone(3).executor()));
}

#[test]
fn columns_are_multiplied_and_solved_for_as_if_alone() {
    for_each_scalar!(products_match(alone(3).executor()));
    for_each_scalar!(inverses_match(alone(3).executor()));
    for_each_scalar!(triangles_match(alone(3).executor()));
}

#[test]
fn several_columns_start_on_a_cache_line() {
    let array = array_of(alone(1).executor(), &sample_columns::<f32>(5, 1), 16);
    assert_eq!(array.host().unwrap().as_ptr().addr() % 64, 0);
}

#[test]
fn threads_share_a_long_scatter() {
    let context = crate::testing::alone(3);
    let executor = context.executor();
    let rows: Vec<u32> = (0..120_000).filter(|row| row % 7 != 3).collect();
    let sums = values::<f64>(rows.len(), 1);
    let mut expected = values::<f64>(120_000, 2);
    let mut y = Array::from_vec(executor, expected.clone());
    rows.iter().zip(&sums).for_each(|(&row, sum)| expected[row as usize] += sum);
    let sums = Array::from_vec(executor, sums);
    indexed::scatter(&sums, &Array::from_vec(executor, rows), Finish::Add, &sums, &mut y).unwrap();
    assert_same(y.host().unwrap(), &expected);
}
