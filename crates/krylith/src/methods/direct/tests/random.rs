//! Seeded matrices of many small shapes and patterns, regular or not.

use super::*;
use crate::base::random::hash;

const SEEDS: u64 = 400;

#[derive(Clone, Copy, PartialEq)]
enum Style {
    /// Small whole numbers cancel exactly, and some are stored zeros.
    Whole,
    /// A chain of faint diagonals may be regular, and yet look singular to the reference.
    Faint,
    Dominant,
    Even,
}

fn style(seed: u64, turn: u64) -> Style {
    [Style::Whole, Style::Faint, Style::Dominant, Style::Even][hash(seed, 100 + turn) as usize % 4]
}

/// The pattern follows from `seed`, and the values from `turn` too.
fn drawn<T: Scalar>(seed: u64, turn: u64) -> Reference<T> {
    let shape = |question: u64, count: usize| hash(seed, question) as usize % count;
    let n = 1 + shape(0, [4, 12, 24, 44][shape(1, 4)]);
    let per_row = [1.0, 2.0, 3.0, 6.0, 20.0][shape(2, 5)];
    let on_diagonal = [0.0, 0.6, 1.0, 1.0][shape(3, 4)];
    let op = OPS[shape(4, 3)];
    let is_stored = |i: usize, j: usize| {
        let share = match shape(5, 6) {
            _ if i == j => on_diagonal,
            0 => f64::from(i.abs_diff(j) <= 2),
            1 if i == n / 2 => 1.0,
            2 if i / 5 < j / 5 => 0.0,
            3 if 3 * i.min(j) >= 2 * n => 0.0,
            _ => per_row / n as f64,
        };
        noise::<f64>(seed, i, j) + 0.5 < share
    };
    let style = style(seed, turn);
    let seed = hash(seed, 100 + turn);
    let entry = |i: usize, j: usize| {
        let value = noise::<T>(seed, i, j);
        let whole = |part: f64| (4.0 * part).round();
        match style {
            Style::Whole => T::from_parts(whole(value.real()), whole(0.3 * value.imag())),
            Style::Faint if i == j => value.times(1e-3),
            Style::Dominant if i == j => value + T::from_real(per_row),
            _ => value,
        }
    };
    let places = (0..n * n).map(|k| (k / n, k % n)).filter(|&(i, j)| is_stored(i, j));
    mirrored(&from_entries(n, places.map(|(i, j)| (i, j, entry(i, j)))), op)
}

/// Names the case that an assertion fails in.
struct Case(u64, u64);

impl Drop for Case {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("with seed {} at turn {}", self.0, self.1);
        }
    }
}

/// Checks fresh factors, and then updated ones. Gives how many of the matrices were regular, and how many singular.
fn check<T: Scalar>(seed: u64) -> [usize; 2] {
    let context = alone(1);
    let mut counts = [0; 2];
    let mut kept: Option<(Factored<T>, Factors<T>)> = None;
    for turn in 0..2 {
        let _case = Case(seed, turn);
        let reference = drawn::<T>(seed, turn);
        let a = reference.matrix(&context);
        if let Some((factored, factors)) = &mut kept {
            factored.direct.refresh(&a).unwrap();
            factors.update(&a).unwrap();
        }
        let (factored, factors) = kept.get_or_insert_with(|| (Factored::new(a.clone(), &ROOMY), factors_of(&a)));
        let dense = Dense::new(&reference);
        if dense.nullity == 0 && dense.condition() < 1e8 {
            counts[0] += 1;
            factored.assert_omits("pivot(s)");
            factored.assert_solves_within(&reference, tolerance::<T>() + 1e-14 * dense.condition());
            queries::assert_answers(factors, &dense);
            queries::assert_reproduces(factors, &a, &reference, 100.0 * tolerance::<T>());
        } else if dense.nullity > 0 && !T::IS_SINGLE && style(seed, turn) != Style::Faint {
            counts[1] += 1;
            factored.assert_says("the matrix is singular");
            factored.assert_solves_within(&reference, 1e-6);
            if let Some([positive, negative, zero]) = dense.inertia() {
                assert_eq!(factors.inertia().unwrap(), crate::Inertia { positive, negative, zero });
            }
        }
    }
    counts
}

#[test]
fn random_matrices_agree_with_dense_eliminations() {
    let checks = [check::<f64>, check::<Complex64>, check::<f32>, check::<f64>, check::<Complex32>];
    let counts: Vec<[usize; 2]> = (0..SEEDS).map(|seed| checks[seed as usize % checks.len()](seed)).collect();
    let [regular, singular] = [0, 1].map(|kind| counts.iter().map(|count| count[kind]).sum::<usize>());
    assert!(regular > counts.len() / 2 && singular > counts.len() / 8, "{regular} and {singular}");
}
