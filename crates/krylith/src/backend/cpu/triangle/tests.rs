//! Small windows and more workers than cores put these small matrices through the whole pipeline.

use super::ldu::Ldu;
use super::*;
use crate::backend::testing::assert_by_columns;
use crate::backend::triangle::Side;
use crate::testing::{Reference, alone, assert_close, bits, for_each_scalar, values};

const GRAINS: [Grain; 3] = [
    Grain { window: 8192, stage: 1024, workers: 1 },
    Grain { window: 48, stage: 8, workers: 2 },
    Grain { window: 7, stage: 1, workers: 5 },
];

fn csr<T: Scalar>(a: &Reference<T>) -> Csr<T> {
    Csr::from_rows(a.0.len(), a.0.iter().map(|row| row.iter().map(|&(column, value)| (column as u32, value))))
}

fn shapes<T: Scalar>() -> [Reference<T>; 5] {
    let grids = [&[300][..], &[12, 7, 5], &[]].map(|sides| Reference::laplacian(sides, 0.5));
    let [chain, grid, mut empty] = grids;
    empty.0.clear();
    [chain, grid, empty, Reference::random(360, 5, 1), Reference::random(120, 40, 2)]
}

fn row_after_row<T: Scalar>(a: &Reference<T>, form: &Form, x: &[T]) -> Vec<T> {
    let mut y = x.to_vec();
    for row in (0..y.len()).map(|turn| form.side.in_turn(x.len(), turn)) {
        for &(column, value) in a.0[row].iter().filter(|entry| form.needs(x.len(), row, entry.0)) {
            y[row] = y[row] - value * y[column];
        }
        y[row] =
            y[row].over(a.0[row].iter().find(|entry| entry.0 == row && !form.unit).map_or(T::ONE, |entry| entry.1));
    }
    y
}

fn solved<T: Scalar>(executor: &Arc<Executor>, a: &Reference<T>, form: &Form, grain: Grain, x: &[T]) -> Vec<T> {
    let mut y = Array::from_vec(executor, x.to_vec());
    build_with(executor, &csr(a), form, grain).unwrap().solve(T::ONE, None, &mut y).unwrap();
    y.into_vec().unwrap()
}

fn solves_agree<T: Scalar>(executor: &Arc<Executor>) {
    for mut a in shapes::<T>() {
        // Keeps the solution with a unit diagonal moderate.
        a.0.iter_mut().flatten().for_each(|entry| entry.1 = entry.1.times(0.25));
        let x = values(a.0.len(), 3);
        for form in
            [Side::Lower, Side::Upper].into_iter().flat_map(|side| [false, true].map(|unit| Form::local(side, unit)))
        {
            let found = GRAINS.map(|grain| solved(executor, &a, &form, grain, &x));
            assert_close(&found[0], &row_after_row(&a, &form, &x), 100.0 * T::EPSILON);
            assert!(found.iter().all(|y| bits(y) == bits(&found[0])));
            let triangle = build_with(executor, &csr(&a), &form, GRAINS[1]).unwrap();
            assert_by_columns(executor, [x.len(); 2], |[x], y| match form.unit {
                true => triangle.solve(T::from_parts(0.3, 1.0), None, y),
                false => triangle.solve(T::ONE, Some(x), y),
            });
        }
    }
}

#[test]
fn solves_match_a_plain_loop_and_have_the_same_bits_on_any_schedule() {
    for_each_scalar!(solves_agree(alone(5).executor()));
}

#[test]
fn far_columns_take_wide_indices_and_nan_reaches_only_dependent_rows() {
    let n = 70_000;
    let row = |i: usize| if i < 3 { vec![(i, 2.0)] } else { vec![(0, 1.0), (i - 2, 0.5), (i, 2.0)] };
    let (a, context, mut x) = (Reference((0..n).map(row).collect()), alone(2), values::<f64>(n, 1));
    x[n - 3] = f64::NAN;
    let form = Form::local(Side::Lower, false);
    let found = solved(context.executor(), &a, &form, Grain::for_team(context.team()), &x);
    assert_eq!(found.iter().filter(|entry| entry.is_nan()).count(), 2);
    assert!(
        found.iter().zip(row_after_row(&a, &form, &x)).all(|(&found, expected)| found == expected || expected.is_nan())
    );
}

#[test]
fn a_grid_stores_few_indices_and_a_chain_takes_one_thread() {
    let context = alone(1);
    let schedule = |sides: &[usize]| {
        let a = csr(&Reference::<f64>::laplacian(sides, 0.0));
        let grain = Grain { window: 1600, stage: 128, workers: 2 };
        let survey = Survey::new(a.pattern().clone(), &Form::local(Side::Upper, false), 1, grain).unwrap();
        Schedule::new(context.team(), survey).unwrap()
    };
    let (grid, chain) = (schedule(&[40, 40, 8]), schedule(&[12_800]));
    assert!(grid.windows.iter().map(window::Window::bytes).sum::<usize>() < 5 * grid.rows());
    assert_eq!((grid.workers, chain.workers), (2, 1));
}

fn factors_agree<T: Scalar>(executor: &Arc<Executor>) {
    let team = &executor.team;
    for a in shapes::<T>().iter().map(csr) {
        let x = values(a.rows(), 4);
        for block in [None, Some(1), Some(3), Some(5), Some(10)] {
            let found = GRAINS.map(|grain| {
                let mut factors = match block {
                    Some(block) => Ldu::for_lu(team, a.pattern(), block, grain).unwrap(),
                    None => Ldu::for_cholesky(team, a.pattern(), grain).unwrap(),
                };
                if block.is_some() { factors.factor_lu(team, &a) } else { factors.factor_cholesky(team, &a, 1.0) }
                    .unwrap();
                let mut y = vec![T::ZERO; x.len()];
                factors.solve(executor, 1, &x, &mut y);
                if grain.workers == 2 {
                    assert_by_columns(executor, [x.len(); 2], |[x], y| {
                        factors.solve(executor, x.columns(), x.host()?, y.host_mut()?);
                        Ok(())
                    });
                }
                y
            });
            assert!(found.iter().all(|y| bits(y) == bits(&found[0])));
        }
    }
}

#[test]
fn factors_have_the_same_bits_on_any_schedule() {
    for_each_scalar!(factors_agree(alone(5).executor()));
}

#[test]
fn the_smallest_failing_row_is_named_though_a_later_one_is_met_first() {
    let (context, mut a) = (alone(3), Reference::<f64>::laplacian(&[20, 20], 0.0));
    for row in [59, 60, 300] {
        a.0[row] = vec![(row - 1 - usize::from(row == 60) * 59, 0.0), (row, 0.0)];
    }
    let a = csr(&a);
    for grain in GRAINS {
        let mut factors = Ldu::for_lu(context.team(), a.pattern(), 1, grain).unwrap();
        assert_eq!(factors.factor_lu(context.team(), &a).unwrap_err().row(), Some(59));
        let upper = build_with(context.executor(), &a, &Form::local(Side::Upper, false), grain);
        assert_eq!(upper.err().unwrap().row(), Some(59));
    }
}
