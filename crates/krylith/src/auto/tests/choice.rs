use super::*;
use crate::testing::{alone, bits, on_ranks, values};
use crate::{Complex, Inspection, Symmetry};

/// A grid whose first unknown in each line is fixed by replacing its row alone.
fn with_fixed_rows(side: usize) -> Reference<f64> {
    let fixed = |i: usize, j: usize, value: f64| if i.is_multiple_of(side) { f64::from(i == j) } else { value };
    mapped(&Reference::laplacian(&[side, side], 0.0), fixed)
}

#[test]
fn ranks_inspect_symmetry_rows_and_blocks() {
    on_ranks(|context| {
        let inspect = |a: &Reference<Complex<f64>>| Inspection::new(&a.matrix(context)).unwrap();
        assert_eq!(inspect(&hermitian(&[6, 6])).symmetry(), Symmetry::Hermitian);
        assert_eq!(inspect(&Reference::laplacian(&[6, 6], 1e-6)).symmetry(), Symmetry::General);
        let damped = |i, j, value| value + Complex::new(0.0, f64::from(i == j));
        assert_eq!(inspect(&mapped(&Reference::laplacian(&[6, 6], 0.0), damped)).symmetry(), Symmetry::Symmetric);

        let found = Inspection::new(&with_fixed_rows(12).matrix(context)).unwrap();
        assert_eq!((found.symmetry(), found.symmetry_without_fixed_rows()), (Symmetry::General, Symmetry::Symmetric));
        assert_eq!(
            (found.fixed_rows(), found.dominant_rows(), found.bandwidth(), found.block_size()),
            (12, 132, 12, 1)
        );

        let nodes = Reference::<f64>::laplacian(&[7, 12], 0.0);
        let row =
            |i: usize| nodes.0[i / 3].iter().flat_map(|&(j, value)| (0..3).map(move |k| (3 * j + k, value))).collect();
        assert_eq!(Inspection::new(&Reference((0..252).map(row).collect()).matrix(context)).unwrap().block_size(), 3);
    });
}

#[test]
fn each_class_gets_its_solver_and_the_reported_options_repeat_it() {
    let context = alone(1);
    let [grid, large] = [20, 64].map(|side| Reference::laplacian(&[side, side], 0.0));
    for (a, budget, method, pc) in [
        (&grid, 4096, "direct", "none"),
        (&large, 0, "cg", "amg"),
        (&with_fixed_rows(64), 0, "cg", "amg"),
        (&shifted(&grid, 9.0), 0, "cg", "jacobi"),
        (&shifted(&Reference::laplacian(&[20, 20], 0.5), 9.0), 0, "bicgstab", "jacobi"),
        (&shifted(&grid, -1.3), 4096, "direct", "none"),
    ] {
        let b = values::<f64>(a.0.len(), 1);
        let solved = run(&context, a, &b, &options(&format!("memory_budget_mb = {budget}"))).unwrap();
        assert_solves(a, &b, &solved);
        let (x, report) = solved;
        assert_eq!((report.method(), report.preconditioner()), (method, pc), "{report}");
        assert!(report.notes().iter().any(|note| note.starts_with("chose")), "{report}");
        let (again, _) = run(&context, a, &b, &Options::from_toml(report.options()).unwrap()).unwrap();
        assert_eq!(bits(&again), bits(&x), "{report}");

        let asked = options(&format!("memory_budget_mb = {budget}"));
        let choices = Solver::builder(&a.matrix(&context)).options(&asked).choices().unwrap();
        assert_eq!(choices[0].method().to_string(), method);
    }
}

#[test]
fn a_failed_choice_falls_back_and_says_so() {
    // Nothing cheap shows that this matrix is indefinite.
    let a = mapped(&Reference::laplacian(&[20, 20], 0.0), |i, j, value: f64| if i == j { 1.5 } else { -value });
    let (context, b) = (alone(1), values::<f64>(400, 2));
    let solved = run(&context, &a, &b, &options("memory_budget_mb = 0")).unwrap();
    assert_solves(&a, &b, &solved);
    assert!(solved.1.notes()[0].starts_with("gave up on cg"), "{}", solved.1);

    let error = run(&context, &a, &b, &options("method = 'cg'")).unwrap_err();
    assert_eq!(error.report().unwrap().method(), "cg");
}

#[test]
fn when_nothing_works_the_message_says_what_was_tried() {
    let limited = options("max_iters = 2; memory_budget_mb = 0; pc.amg.coarse_rows = 5");
    let message = run(&alone(1), &Reference::laplacian(&[12, 10], 0.0), &[1.0; 120], &limited).unwrap_err().to_string();
    assert!(["Tried:", "cg + amg", "null space"].iter().all(|part| message.contains(part)), "{message}");
}
