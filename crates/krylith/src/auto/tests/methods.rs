mod textbook;
mod theory;

use super::*;
use crate::testing::{alone, assert_close, bits, for_each_scalar, on_ranks, uneven, values};
use crate::{Op, Operator, Preconditioner, Vector};

const SYMMETRIC: [&str; 3] = ["cg", "pipecg", "minres"];
const GENERAL: [&str; 4] = ["bicgstab", "gmres", "fgmres", "idr"];
/// The preconditioners whose bits no partition changes.
const REPRODUCIBLE: [&str; 4] = ["none", "jacobi", "pbjacobi", "chebyshev"];

fn suited_to<T: Scalar>(method: &str, sides: &[usize]) -> Reference<T> {
    if SYMMETRIC.contains(&method) {
        return hermitian(sides);
    }
    let skew = |i: usize, j: usize, value: T| value * T::from_parts(1.0, if i < j { 0.2 } else { 0.0 });
    mapped(&Reference::laplacian(sides, 0.7), skew)
}

#[test]
fn every_method_follows_the_textbook_with_every_preconditioner_and_transposed() {
    fn check<T: Scalar>(method: &str, pc: &str) {
        let reference = suited_to::<T>(method, &[6, 5]);
        let a = reference.matrix(&alone(1));
        let b = values::<T>(30, 1);
        let mut options = named(method, pc);
        options.block_size = (pc == "pbjacobi").then_some(3);
        let solver = Solver::new(&a, &options).unwrap_or_else(|error| panic!("{method} + {pc}: {error}"));
        let preconditioner = Preconditioner::new(&a, &options).unwrap();
        for op in [Op::Plain, Op::Transpose, Op::Adjoint] {
            let mut x = [a.zero_vector().unwrap()];
            let report = solver.solve_many(op, &[a.vector_from(&b).unwrap()], &mut x).unwrap();
            assert_eq!((report.method(), report.preconditioner()), (method, pc));
            assert_eq!(report.history().len(), report.iterations() + 1);
            assert!(report.flops() > 0 && report.bytes() > 0, "{report}");
            let precondition = |r: &[T]| {
                let mut z = a.zero_vector().unwrap();
                preconditioner.apply_op(op, &a.vector_from(r).unwrap(), &mut z).unwrap();
                z.into_vec().unwrap()
            };
            theory::assert_follows_the_textbook(&reference.form(op), &precondition, &b, &options, &report);
            assert_solves(&reference.form(op), &b, &(collect(&x[0]), report));
        }
    }
    for method in SYMMETRIC.into_iter().chain(GENERAL) {
        let factored = if SYMMETRIC.contains(&method) { "ic0" } else { "ilu0" };
        for pc in REPRODUCIBLE.into_iter().chain([factored]) {
            for_each_scalar!(check(method, pc));
        }
    }
}

#[test]
fn ranks_give_the_bits_of_one_for_every_pair_that_promises_them() {
    let b = values::<f64>(48, 2);
    for (seed, method) in (0..).step_by(REPRODUCIBLE.len()).zip(SYMMETRIC.into_iter().chain(GENERAL)) {
        let reference = suited_to::<f64>(method, &[8, 6]);
        for (seed, pc) in (seed..).zip(REPRODUCIBLE) {
            let mut options = named(method, pc);
            options.block_size = Some(2);
            options.restart = 7;
            options.rtol = Some(1e-5);
            let (expected, report) = run(&alone(1), &reference, &b, &options).unwrap();
            on_ranks(|context| {
                let a = reference.spread(context, &uneven(context, b.len(), 2, seed));
                let (x, own) = solve_from_zero(&Solver::new(&a, &options).unwrap(), &a, &b).unwrap();
                assert_eq!((bits(&x), own.history()), (bits(&expected), report.history()), "{method} + {pc}");
            });
        }
    }
}

#[test]
fn ranks_solve_seeded_patterns_like_the_reference() {
    fn check<T: Scalar>(context: &Context) {
        for (seed, pc) in ["jacobi", "ilu0", "ilut", "amg", "auto"].into_iter().enumerate() {
            let n = 9 + 11 * seed;
            let seed = seed as u64 + size_of::<T>() as u64;
            let reference = Reference::<T>::random(n, 6, seed);
            let x = values::<T>(n, seed);
            let a = reference.spread(context, &uneven(context, n, 1, seed));
            let method = if pc == "auto" { pc } else { GENERAL[seed as usize % 4] };
            let solver = Solver::new(&a, &named(method, pc)).unwrap();
            let (found, _) = solve_from_zero(&solver, &a, &reference.times(&x)).unwrap();
            assert_close(&found, &x, 100.0 * Options::default().rtol_for::<T>());
        }
    }
    on_ranks(|context| for_each_scalar!(check(context)));
}

#[test]
fn threads_do_not_change_the_bits() {
    let a = shifted(&hermitian::<f64>(&[200, 170]), 200.0);
    let b = values(34_000, 3);
    for method in ["cg", "bicgstab", "gmres"] {
        let [one, three] = [1, 3].map(|threads| run(&alone(threads), &a, &b, &named(method, "jacobi")).unwrap().0);
        assert!(bits(&one) == bits(&three), "{method}");
    }
}

#[test]
fn scaling_by_powers_of_four_changes_no_iteration() {
    let context = alone(1);
    let b = values::<f64>(30, 4);
    for method in SYMMETRIC.into_iter().chain(GENERAL) {
        for pc in ["none", "jacobi", "chebyshev"] {
            let a = suited_to::<f64>(method, &[6, 5]);
            let (_, expected) = run(&context, &a, &b, &named(method, pc)).unwrap();
            for (of_a, of_b) in [(4f64.powi(-100), 1.0), (4f64.powi(60), 4f64.powi(300))] {
                let b: Vec<f64> = b.iter().map(|value| value * of_b).collect();
                let (_, report) =
                    run(&context, &mapped(&a, |_, _, value| value * of_a), &b, &named(method, pc)).unwrap();
                assert_eq!(report.history(), expected.history(), "{method} + {pc}");
            }
        }
    }
}

#[test]
fn minres_solves_an_indefinite_system_and_cg_a_negative_definite_one() {
    let context = alone(1);
    let b = values::<f64>(42, 5);
    let grid = Reference::laplacian(&[7, 6], 0.0);
    let indefinite = shifted(&grid, -1.7);
    assert_solves(&indefinite, &b, &run(&context, &indefinite, &b, &named("minres", "jacobi")).unwrap());
    let negative = mapped(&grid, |_, _, value| -value);
    for pc in ["none", "jacobi", "chebyshev", "ic0"] {
        assert_solves(&negative, &b, &run(&context, &negative, &b, &named("cg", pc)).unwrap());
    }
}

#[test]
fn bicgstab_restarts_after_a_breakdown() {
    let a = dense(&[&[1.0, 0.0, 0.0], &[1.0, 2.0, 0.0], &[0.0, 1.0, 4.0]]);
    let (x, _) = run(&alone(1), &a, &[1.0, 0.0, 0.0], &named("bicgstab", "none")).unwrap();
    assert_close(&x, &[1.0, -0.5, 0.125], 1e-7);
}

#[test]
fn closures_and_solvers_nest_as_operators() {
    let context = alone(1);
    let reference = hermitian::<f64>(&[6, 5]);
    let b = values(30, 6);
    let a = reference.matrix(&context);
    let product = || {
        let a = a.clone();
        move |x: &Vector<f64>, y: &mut Vector<f64>| a.apply(x, y)
    };
    let free = || Solver::matrix_free(&context, a.layout(), product());
    let rough = Solver::new(&a, &options("method = 'cg'; pc = 'none'; rtol = 0.1")).unwrap();
    let jacobi = Preconditioner::new(&a, &options("pc = 'jacobi'")).unwrap();
    for (builder, method, pc) in [
        (free(), "gmres", "none"),
        (free().preconditioner(rough), "fgmres", "custom"),
        (free().options(&options("method = 'cg'")).preconditioner(jacobi), "cg", "custom"),
        (free().options(&named("cg", "jacobi")).pc_matrix(&a), "cg", "jacobi"),
    ] {
        let solved = solve_from_zero(&builder.build().unwrap(), &a, &b).unwrap();
        assert_eq!((solved.1.method(), solved.1.preconditioner(), solved.1.scaled_residual()), (method, pc, None));
        assert_solves(&reference, &b, &solved);
    }
    let error = free().options(&named("cg", "amg")).build().err().unwrap();
    assert!(error.to_string().contains("no entries"), "{error}");
}

#[test]
fn ranks_keep_the_solution_out_of_a_declared_null_space() {
    let reference = floating(&[6, 5]);
    let b = reference.times(&values(30, 7));
    on_ranks(|context| {
        let a = reference.matrix(context);
        for (method, pc) in [("cg", "jacobi"), ("minres", "none"), ("gmres", "jacobi"), ("cg", "amg"), ("auto", "auto")]
        {
            let ones = vec![spread(context, a.layout(), &[1.0; 30])];
            let solver = Solver::builder(&a).options(&named(method, pc)).null_space(ones).build().unwrap();
            let solved = solve_from_zero(&solver, &a, &b).unwrap();
            assert_solves(&reference, &b, &solved);
            assert!(solved.0.iter().sum::<f64>().abs() < 1e-12);
            if method == "cg" {
                let error = solve_from_zero(&solver, &a, &values(30, 8)).unwrap_err();
                assert!(error.to_string().contains("lies in the null space"), "{error}");
            }
        }
    });
}

#[test]
fn without_mixed_precision_a_preconditioner_is_linear_to_the_last_digits() {
    let a = Reference::<f64>::laplacian(&[30, 30], 0.1).matrix(&alone(1));
    let b = values::<f64>(900, 1);
    let departure = |text: &str| {
        let preconditioner = Preconditioner::new(&a, &options(text)).unwrap();
        let [mut once, thrice] = [1.0, 3.0].map(|factor| {
            let scaled: Vec<f64> = b.iter().map(|value| factor * value).collect();
            let mut image = a.zero_vector().unwrap();
            preconditioner.apply(&a.vector_from(&scaled).unwrap(), &mut image).unwrap();
            image
        });
        once.axpy(-1.0 / 3.0, &thrice).unwrap();
        once.norm2().unwrap() / thrice.norm2().unwrap()
    };
    for pc in ["pc = 'amg'", "pc.kind = 'ilu0'; pc.ilu.single_precision = true"] {
        assert!(departure(pc) > 1e-10, "{pc}");
        assert!(departure(&format!("mixed_precision = false; {pc}")) < 1e-14, "{pc}");
    }
}
