use super::*;
use crate::base::error::ErrorKind;
use crate::base::random::hash;
use crate::testing::{Reference, alone, assert_close, collect, for_each_scalar, on_ranks, spread, uneven, values};
use num_complex::Complex64;
use std::collections::BTreeMap;

const ROOMY: Limits = Limits { bytes: 1e9, flops: f64::INFINITY };

fn from_entries<T: Scalar>(n: usize, entries: impl IntoIterator<Item = (usize, usize, T)>) -> Reference<T> {
    let mut rows = vec![BTreeMap::new(); n];
    entries.into_iter().for_each(|(i, j, value)| *rows[i].entry(j).or_insert(T::ZERO) += value);
    Reference(rows.into_iter().map(|row| row.into_iter().collect()).collect())
}

fn entries<T: Scalar>(a: &Reference<T>) -> impl Iterator<Item = (usize, usize, T)> {
    a.0.iter().enumerate().flat_map(|(i, row)| row.iter().map(move |&(j, value)| (i, j, value)))
}

/// [C B; op(B) 0] with a regular B, where C is small or absent: no diagonal entry is a good pivot.
fn saddle<T: Scalar>(half: usize, op: Op, corner: f64, seed: u64) -> Reference<T> {
    let (b, c) = (Reference::<T>::random(half, 4, seed), Reference::<T>::random(half, 2, seed + 100));
    let (mirror_b, mirror_c) = (b.form(op), c.form(op));
    let sides =
        entries(&b).map(|(i, j, v)| (i, half + j, v)).chain(entries(&mirror_b).map(|(i, j, v)| (half + i, j, v)));
    let corners = entries(&c).chain(entries(&mirror_c)).filter(|_| corner > 0.0);
    from_entries(2 * half, sides.chain(corners.map(|(i, j, v)| (i, j, v.times(if i == j { 0.0 } else { corner })))))
}

fn applied<T: Scalar>(direct: &Direct, a: &Matrix<T>, op: Op, b: &[T]) -> Vec<T> {
    let mut x = a.zero_vector().unwrap();
    direct.apply_op(op, &spread(a.context(), a.layout(), b), &mut x).unwrap();
    collect(&x)
}

fn notes(direct: &Direct) -> Vec<String> {
    Operator::<f64>::notes(direct)
}

/// A Laplacian with `shift` taken from its diagonal.
fn shifted<T: Scalar>(sides: &[usize], flow: f64, shift: T) -> Reference<T> {
    let laplacian = Reference::<T>::laplacian(sides, flow);
    let n = laplacian.0.len();
    from_entries(n, entries(&laplacian).chain((0..n).map(|i| (i, i, -shift))))
}

/// Checks the residuals of consistent systems in all three forms.
#[track_caller]
fn assert_solves<T: Scalar>(direct: &Direct, a: &Matrix<T>, reference: &Reference<T>) {
    for op in [Op::Plain, Op::Transpose, Op::Adjoint] {
        let form = reference.form(op);
        let b = form.times(&values(form.0.len(), 5));
        assert_close(&form.times(&applied(direct, a, op, &b)), &b, if T::IS_SINGLE { 1e-4 } else { 1e-7 });
    }
}

#[track_caller]
fn solved<T: Scalar>(reference: &Reference<T>) -> String {
    let a = reference.matrix(&alone(2));
    let direct = Direct::new(&a, ROOMY).unwrap();
    assert_solves(&direct, &a, reference);
    notes(&direct).join("\n")
}

#[track_caller]
fn assert_solved_by<T: Scalar>(reference: &Reference<T>, words: &str) {
    let notes = solved(reference);
    assert!(notes.contains(words), "{notes}");
}

#[test]
fn solves_every_kind_of_matrix_in_every_form() {
    fn check<T: Scalar>() {
        assert_solved_by(&Reference::<T>::laplacian(&[5, 4, 4], 0.0), "Cholesky in minimum degree order");
        assert_solved_by(&Reference::<T>::laplacian(&[40], 0.0), "Cholesky in the given order");
        assert_solved_by(&Reference::<T>::laplacian(&[5, 4, 4], 2.0), ": LU in");
        assert_solved_by(&shifted(&[8, 7], 0.0, T::from_real(1.3)), ": LDL in");
        let wave = shifted(&[8, 7], 0.0, T::from_parts(1.3, 0.4));
        assert_solved_by(&wave, if T::IS_COMPLEX { "LDL of the real form" } else { ": LDL in" });
        let random = Reference::<T>::random(60, 4, 1);
        let hermitian = from_entries(60, entries(&random).chain(entries(&random.form(Op::Adjoint))));
        assert_solved_by(&hermitian, "Cholesky");
        assert_solved_by(&saddle::<T>(30, Op::Adjoint, 0.3, 2), "after a matching");
        let mut shuffled = random.clone();
        shuffled.0.sort_by_key(|row| hash(3, row[0].1.real().to_bits()));
        assert_solved_by(&shuffled, "after a matching");
    }
    for_each_scalar!(check());
}

#[test]
fn solves_dense_enough_factors_by_supernodes() {
    fn check<T: Scalar>() {
        let random = Reference::<T>::random(90, 40, 1);
        for op in [Op::Transpose, Op::Adjoint] {
            solved(&from_entries(90, entries(&random).chain(entries(&random.form(op)))));
        }
        // A grid has supernodes of many widths, with borders of many lengths.
        let grid = Reference::<T>::laplacian(&[11, 10, 9], 0.0);
        let turn = |i: usize, j: usize| T::from_parts(0.0, 0.01 * (i as f64 - j as f64).clamp(-1.0, 1.0));
        let notes = solved(&from_entries(990, entries(&grid).map(|(i, j, value)| (i, j, value + turn(i, j)))));
        assert!(notes.contains("Cholesky"), "{notes}");
    }
    check::<f64>();
    check::<Complex64>();
}

#[test]
fn constraints_wait_for_an_unknown_and_need_no_replaced_pivot() {
    for (flow, words) in [(0.0, ": LDL in"), (1.0, ": LU in")] {
        let grid = Reference::<f64>::laplacian(&[9, 9], flow);
        let ties = (0..27).flat_map(|k| [(81 + k, 3 * k, 1.0), (81 + k, 3 * k + 1, -2.0)]);
        let a = from_entries(108, entries(&grid).chain(ties.flat_map(|(i, j, value)| [(i, j, value), (j, i, value)])));
        let notes = solved(&a);
        assert!(notes.contains(words) && notes.lines().count() == 1, "{notes}");
    }
}

#[test]
fn every_rung_of_the_ladder_factors() {
    let (context, mut kinds) = (alone(1), Vec::new());
    let a = shifted(&[7, 6], 0.0, 1.3).matrix(&context).local().unwrap().clone();
    let mut next = Some(plan::Plan::first(context.team(), &a, ROOMY));
    while let Some(mut plan) = next.map(Result::unwrap) {
        let arranged = plan.arranged(&a).unwrap();
        let rows = (0..a.rows()).map(|i| arranged.pairs(i).map(|(j, value)| (j as usize, value)).collect());
        let (reference, expected) = (Reference(rows.collect()), values(a.rows(), 1));
        let mut x = reference.times(&expected);
        plan.factors.factor(alone(1).team(), arranged).unwrap();
        plan.factors.solve(Op::Plain, &mut x);
        assert_close(&x, &expected, 1e-10);
        kinds.push(plan.kind);
        next = plan.next(context.team(), &a, ROOMY);
    }
    assert_eq!(kinds[1..], [plan::Kind::Lu { matched: true }, plan::Kind::PartialPivoting]);
}

#[test]
fn unstable_factors_give_way_to_sturdier_ones() {
    let context = alone(1);
    // The second pivot is tiny but not zero, and its growth wipes out the small last one.
    let block =
        [[1.0, 1.0, 0.0, 0.0], [1.0, 1.0 + 4e-13, 1.0, 0.7], [0.0, 1.0, 0.30001, 0.21], [0.0, 0.7, 0.21, 0.14701]];
    let a = from_entries(4, (0..16).map(|k| (k / 4, k % 4, block[k / 4][k % 4])));
    let matrix = a.matrix(&context);
    let (direct, b) = (Direct::new(&matrix, ROOMY).unwrap(), a.times(&values(4, 1)));
    assert!(notes(&direct).join("\n").contains("gave up on LDL"), "{:?}", notes(&direct));
    assert_close(&a.times(&applied(&direct, &matrix, Op::Plain, &b)), &b, 1e-12);
}

#[test]
fn solves_consistent_singular_systems_and_says_so() {
    let fixed = Reference::<f64>::laplacian(&[9, 8], 0.0);
    let balance = entries(&fixed).map(|(i, _, value)| (i, i, -value));
    let floating = from_entries(72, entries(&fixed).chain(balance));
    assert_solved_by(&floating, "replaced 1 zero pivot");
    let twice = entries(&floating).flat_map(|(i, j, value)| [(i, j, value), (i + 75, j + 75, value / 3.0)]);
    assert_solved_by(&from_entries(147, twice), "replaced 5 zero pivot(s), the first in row");
    let mut repeated = Reference::<f64>::random(100, 4, 1);
    (repeated.0[70], repeated.0[20]) = (repeated.0[3].clone(), Vec::new());
    assert_solved_by(&repeated, "the matrix is singular");
    assert_solved_by(&from_entries::<f64>(3, []), "replaced 3 zero pivot(s), the first in row 1");
    solved(&from_entries::<f64>(0, []));
}

#[test]
fn extreme_scales_are_not_taken_for_zeros() {
    for flow in [0.0, 1.0] {
        let plain = Reference::<f64>::laplacian(&[9, 9], flow);
        let unit = |i: usize| 10f64.powi(i as i32 % 7 * 20 - 60);
        let scale = |i: usize, j: usize| unit(i) * if flow == 0.0 { unit(j) } else { 1.0 };
        let scaled = from_entries(81, entries(&plain).map(|(i, j, value)| (i, j, value * scale(i, j))));
        assert!(!solved(&scaled).contains("singular"));
    }
}

#[test]
fn ranks_solve_and_refresh_to_other_values_and_symmetries() {
    on_ranks(|context| {
        let layout = uneven(context, 42, 1, 3);
        let first = Reference::<f64>::laplacian(&[7, 6], 0.0);
        let a = first.spread(context, &layout);
        let mut direct = Direct::new(&a, ROOMY).unwrap();
        assert_solves(&direct, &a, &first);
        assert_eq!(notes(&direct)[0].contains("rank 0"), context.communicator().size() > 1);
        for (flow, shift) in [(0.0, 1.3), (1.5, 0.0), (0.5, 0.2)] {
            let next = shifted(&[7, 6], flow, shift);
            let a = next.spread(context, &layout);
            direct.refresh(&a).unwrap();
            assert_solves(&direct, &a, &next);
        }
    });
}

#[test]
fn ranks_refuse_what_is_past_the_limits() {
    on_ranks(|context| {
        let a = Reference::<f64>::laplacian(&[8, 8, 8], 0.0).matrix(context);
        for (bytes, flops, words) in [(5e4, 1e9, "is 0.05 MB"), (2e5, 1e9, "is 0.20 MB"), (1e9, 1e5, "allowed 1.0e5")] {
            let error = Direct::new(&a, Limits { bytes, flops }).err().unwrap();
            assert!(error.kind() == ErrorKind::OutOfMemory && error.to_string().contains(words), "{error}");
        }
    });
}

#[test]
fn samples_refuse_a_cube_but_not_a_strip() {
    let [cube, strip] =
        [&[32, 32, 32][..], &[3, 11000]].map(|sides| Reference::<f64>::laplacian(sides, 0.0).matrix(&alone(1)));
    for limits in [Limits { bytes: 1.1e7, ..ROOMY }, Limits { flops: 2e8, ..ROOMY }] {
        assert!(estimate::screen(&cube, limits).is_err() && estimate::screen(&strip, limits).is_ok());
    }
    assert!(estimate::screen(&cube, Limits { bytes: 6e7, flops: 6e9 }).is_ok());
}
