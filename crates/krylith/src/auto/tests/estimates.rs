//! The error estimate beside the true error, over many kinds of system and solver.

use super::families::*;
use super::*;
use crate::base::random::{hash, uniform};
use crate::testing::{alone, values};

const SIDE: usize = 12;
const FAMILIES: u64 = 11;
const ROUNDS: u64 = 6;

/// A matrix, and whether it is definite. `range` is the share of double precision's digits that it may span.
fn family(number: u64, seed: u64, range: f64) -> (Reference<f64>, bool) {
    let share = uniform::<f64>(seed, 0);
    let decades = |least: f64, most: f64| 10f64.powf(range * (least + share * (most - least)));
    let grid = Reference::<f64>::laplacian(&[SIDE, SIDE], 0.0);
    let random = |i: usize, j: usize| uniform::<f64>(seed, i * SIDE * SIDE + j);
    match number {
        0 => (mapped(&grid, |_, _, value| value * (0.1 + share)), true),
        1 => (weighted_grid(SIDE, 1.0, |i, j| 10f64.powf(6.0 * range * random(i, j))), true),
        2 => (inclusions(SIDE, decades(4.0, 10.0)), true),
        3 => (squared(&grid), true),
        4 => (shifted(&weighted_grid(SIDE, 0.0, |_, _| 1.0), decades(-10.0, -3.0)), true),
        5 => (shifted(&grid, 1.0 + 20.0 * share), true),
        6 => (weighted_grid(SIDE, 0.5, |i, j| if j == i + 1 { 1.0 } else { decades(-6.0, -1.0) }), true),
        7 => (trap(SIDE, range * (10.0 + 15.0 * share)), false),
        8 => (Reference::laplacian(&[SIDE, SIDE], 10.0 * share), false),
        9 => (shifted(&grid, -0.2 - share), false),
        _ => (shifted(&Reference::random(SIDE * SIDE, 4, seed), -4.2), false),
    }
}

/// The estimate over the true error, for each solve that delivers.
fn ratios<T: Scalar>() -> Vec<f64> {
    let context = alone(1);
    let range = if T::IS_SINGLE { 0.35 } else { 1.0 };
    let mut ratios = Vec::new();
    for case in 0..FAMILIES * ROUNDS {
        let seed = hash(size_of::<T>() as u64 + u64::from(T::IS_COMPLEX), case);
        let pick = |question: u64, answers: usize| hash(seed, question) as usize % answers;
        let (real, definite) = family(case % FAMILIES, seed, range);
        let n = real.0.len();
        let [by_rows, by_columns] = [[0.0, 0.0], [0.0, 0.0], [1.0, 1.0], [1.0, 0.0], [0.0, 1.0]][pick(1, 5)];
        let unit = |i: usize, power: f64| 10f64.powf(4.0 * range * power * (uniform::<f64>(seed + 1, i) - 0.5));
        let a = converted::<T>(&real, |i, j, value| {
            let turn = uniform::<f64>(seed + 2, i) - uniform::<f64>(seed + 2, j);
            let size = value * unit(i, by_rows) * unit(j, by_columns);
            if T::IS_COMPLEX { T::from_parts(size * turn.cos(), size * turn.sin()) } else { T::from_real(size) }
        });
        let from_reals = |reals: Vec<f64>| reals.into_iter().map(T::from_real).collect::<Vec<_>>();
        let kind = pick(2, 5);
        let given = match kind {
            0 => values(n, seed),
            1 | 3 => from_reals(positive(n, seed)),
            2 => from_reals((0..n).map(|i| (3.0 * i as f64 / n as f64).sin()).collect()),
            _ => (0..n).map(|i| if i == pick(3, n) { T::ONE } else { T::ZERO }).collect(),
        };
        // The first three kinds give x, so that the rounding of b is part of the error too.
        let meant = (kind < 3).then_some(&given);
        let b = meant.map_or_else(|| given.clone(), |x| a.times(x));
        let exact = exact_solution(&a, &b);
        let symmetric = [("cg", "jacobi"), ("cg", "amg"), ("cg", "ic0"), ("minres", "jacobi"), ("pipecg", "ic0")];
        let general = [("gmres", "ilut"), ("bicgstab", "ilu0"), ("idr", "ilu0"), ("fgmres", "amg"), ("gmres", "ilu0")];
        let (method, pc) = if definite && by_rows == by_columns { symmetric[pick(4, 5)] } else { general[pick(4, 5)] };
        let automatic = if case % 2 == 0 { Options::default() } else { options("memory_budget_mb = 0") };
        for (mut options, must_solve) in [(automatic, true), (named(method, pc), false)] {
            options.pc.amg.coarse_rows = 20;
            options.max_iters = 1000;
            let (x, report) = match run(&context, &a, &b, &options) {
                Ok(solved) => solved,
                Err(error) if must_solve && case % 2 == 0 => panic!("case {case}: {error}"),
                Err(_) => continue,
            };
            let error = relative_error(&x, &exact).max(meant.map_or(0.0, |meant| relative_error(&x, meant)));
            let estimate = report.error_estimate().unwrap();
            assert!(30.0 * estimate >= error, "case {case} has an error of {error:.1e}: {report}");
            ratios.push(estimate / error.max(T::EPSILON / 2.0));
        }
    }
    ratios
}

fn check<T: Scalar>() {
    let ratios = ratios::<T>();
    let close = ratios.iter().filter(|&&ratio| ratio <= 1000.0).count();
    assert!(10 * ratios.len() as u64 >= 9 * 2 * FAMILIES * ROUNDS, "only {} solves delivered", ratios.len());
    assert!(10 * close >= 9 * ratios.len(), "{close} of {} estimates are within 1000 times the error", ratios.len());
}

#[test]
fn the_estimate_follows_the_error_in_single_precision() {
    check::<f32>();
    check::<crate::Complex<f32>>();
}

#[test]
fn the_estimate_follows_the_error_in_double_precision() {
    check::<f64>();
    check::<crate::Complex<f64>>();
}
