//! Solvers as parts of each other.

use super::*;
use crate::testing::{alone, assert_close, bits, on_ranks, values};
use crate::{Op, Operator, Preconditioner, Reuse, Vector};
use std::sync::Mutex;

const SOLVERS: [&str; 9] = [
    "'ilu0'",
    "'ilut'",
    "'ssor'",
    "'direct'",
    "'auto'",
    "{ pc = { kind = 'amg', amg.coarse_rows = 8 } }",
    "{ method = 'cg', max_iters = 5, rtol = 0.0, pc = 'jacobi' }",
    "{ pc = { kind = 'stages', stages.solvers = ['gauss_seidel', 'iluk'] } }",
    "{ pc = { kind = 'schwarz', overlap = 1, schwarz.subdomains = 2 } }",
];

fn each_in_each_place(context: &Context) {
    let reference = hermitian::<f64>(&[12, 10]);
    let a = reference.matrix(context);
    let b = values(120, 1);
    let unpreconditioned = run(context, &reference, &b, &named("fgmres", "none")).unwrap().1.iterations();
    for place in [
        "kind = 'solver'; solver = ?",
        "kind = 'amg'; amg = { coarse_rows = 8, smoother = ? }",
        "kind = 'amg'; amg = { coarse_rows = 60, coarse = ? }",
        "kind = 'schwarz'; overlap = 1; schwarz = { subdomains = 2, solver = ? }",
        "kind = 'split'; split.solvers = [?, ?]",
        "kind = 'schur'; schur = { primary = ?, complement = ? }",
    ] {
        // The defaults of `schur` are for saddle points.
        for solver in SOLVERS.into_iter().filter(|&solver| solver != "'auto'" || !place.contains("schur")) {
            let pc = place.replace('?', solver);
            let labels = a.layout().owned().map(|row| u32::from(row >= 60)).collect();
            let built = Solver::builder(&a).options(&options(&format!("[pc]; {pc}"))).fields(labels).build();
            let solved = built.and_then(|solver| solve_from_zero(&solver, &a, &b)).expect(&pc);
            assert_solves(&reference, &b, &solved);
            assert!(2 * solved.1.iterations() <= unpreconditioned, "{pc}: {}", solved.1);
        }
    }
}

#[test]
fn any_solver_stands_in_any_place() {
    each_in_each_place(&alone(2));
}

#[test]
fn any_solver_stands_in_any_place_on_three_ranks() {
    crate::testing::on_threads_as_ranks(3, each_in_each_place);
}

#[test]
fn five_cg_steps_give_the_fifth_iterate() {
    let a = hermitian::<f64>(&[9, 9]).matrix(&alone(1));
    let b = a.vector_from(&values(81, 1)).unwrap();
    let steps = options("[pc]; kind = 'solver'; solver = { method = 'cg', max_iters = 5, rtol = 0.0, pc = 'ic0' }");
    let mut applied = a.zero_vector().unwrap();
    Preconditioner::new(&a, &steps).unwrap().apply(&b, &mut applied).unwrap();
    let mut iterate = a.zero_vector().unwrap();
    let cut_short = Solver::new(&a, &options("method = 'cg'; pc = 'ic0'; max_iters = 5")).unwrap();
    assert_eq!(reason_of(&cut_short.solve(&b, &mut iterate).unwrap_err()), Reason::IterationLimit);
    assert_close(&collect(&applied), &collect(&iterate), 1e-14);
}

#[test]
fn subdomains_give_the_same_bits_on_any_threads_and_keep_cg_valid() {
    let reference = hermitian::<f64>(&[20, 20]);
    let b = values(400, 1);
    let solve = |threads, overlap: usize| {
        let schwarz = format!(
            "method = 'cg'; [pc]; kind = 'schwarz'; overlap = {overlap}; schwarz = {{ subdomains = 5, solver = 'direct' }}"
        );
        let solved = run(&alone(threads), &reference, &b, &options(&schwarz)).unwrap();
        assert_solves(&reference, &b, &solved);
        solved
    };
    assert_eq!(bits(&solve(1, 2).0), bits(&solve(3, 2).0));
    assert!(solve(1, 2).1.iterations() < solve(1, 0).1.iterations());
}

/// Jacobi's preconditioner, which notes the matrices that it is given in a list that it borrows.
struct Noting<'a> {
    sizes: &'a Mutex<Vec<usize>>,
    diagonal: Option<Vector<f64>>,
}

impl Operator<f64> for Noting<'_> {
    fn apply(&self, x: &Vector<f64>, y: &mut Vector<f64>) -> Result<()> {
        assert_eq!(x.columns(), 1);
        y.pointwise_quotient(x, self.diagonal.as_ref().unwrap())
    }

    fn refresh(&mut self, a: &Matrix<f64>) -> Result<()> {
        self.sizes.lock().unwrap().push(a.shape().0);
        self.diagonal = Some(a.diagonal()?);
        Ok(())
    }
}

#[test]
fn ranks_the_callers_own_borrows_its_data_and_is_refreshed_with_its_block() {
    let first = hermitian::<f64>(&[6, 5]);
    let next = mapped(&first, |i, j, value| if i == j { value + i as f64 } else { value });
    on_ranks(|context| {
        let a = first.matrix(context);
        let sizes = Mutex::default();
        let solve = |second: &str| {
            let labels = a.layout().owned().map(|row| u32::from(row % 3 == 0)).collect();
            let split = options(&format!("[pc]; kind = 'split'; split.solvers = ['ilu0', '{second}']"));
            let mut builder: crate::ScopedBuilder<f64> = Solver::builder(&a).options(&split).fields(labels);
            if second == "custom" {
                builder = builder.refreshed_preconditioner(Noting { sizes: &sizes, diagonal: None });
            }
            let mut solver = builder.build().unwrap();
            solver.update(&a, Reuse::Keep).unwrap();
            solver.update(&next.matrix(context), Reuse::Refresh).unwrap();
            let b = [1, 2].map(|seed| spread(context, a.layout(), &values(30, seed)));
            let mut x = [(); 2].map(|()| a.zero_vector().unwrap());
            (solver.solve_many(Op::Plain, &b, &mut x).unwrap().iterations(), collect(&x[1]))
        };
        let (own, built_in) = (solve("custom"), solve("jacobi"));
        assert_eq!(own.0, built_in.0);
        assert_close(&own.1, &built_in.1, 1e-12);
        assert_eq!(*sizes.lock().unwrap(), [10, 10]);
    });
}

#[test]
fn mistakes_in_a_tree_name_their_place() {
    let reference =
        mapped(&Reference::<f64>::laplacian(&[12], 0.0), |i, j, value| if (i, j) == (7, 7) { 0.0 } else { value });
    let a = reference.matrix(&alone(1));
    let message = |pc: &str, has_labels: bool| {
        let builder = Solver::builder(&a).options(&options(&format!("method = 'fgmres'; [pc]; {pc}")));
        let builder = if has_labels { builder.fields((0..12).map(|row| row / 4).collect()) } else { builder };
        builder.build().err().expect(pc).to_string()
    };
    assert!(message("kind = 'split'", false).contains("need field labels, or a block size"));
    for (pc, expected) in [
        (
            "kind = 'split'; split.solvers = ['jacobi', 'jacobi']",
            "the fields [1], counting its own rows: the diagonal entry in row 4",
        ),
        (
            "kind = 'split'; split.solvers = [{ fields = [3] }]",
            "names the label 3, but the unknowns here have the labels [0, 1, 2]",
        ),
        ("kind = 'split'; split.solvers = [{ fields = [1] }, { fields = [0, 1] }]", "names the label 1 twice"),
        ("kind = 'split'; split.solvers = ['none', 'none', 'none', 'none']", "no field is left for number 4"),
        ("kind = 'schur'; schur = { primary.fields = [0], complement.fields = [2] }", "the label 1 must be among"),
        ("kind = 'stages'", "at least one of stages.solvers"),
        ("kind = 'stages'; stages = { combination = 'schur', solvers = ['none'] }", "only a split"),
        ("kind = 'stages'; stages.solvers = ['custom']", "needs the caller's own preconditioner"),
        ("kind = 'schwarz'; schwarz = { subdomains = 2, solver = 'jacobi' }", "subdomain 2, counting its own rows"),
        ("kind = 'schwarz'; schwarz.subdomains = 0", "must be from 1 to 4096"),
        ("kind = 'amg'; amg.smoother.fields = [0]", "can have `fields`"),
        ("kind = 'ssor'; sor.omega = 2.0", "between 0 and 2"),
        ("kind = 'gauss_seidel'", "row 8: the diagonal entry is stored, but zero"),
        ("kind = 'solver'; solver = { method = 'cg', max_iters = 0 }", "max_iters of at least 1"),
    ] {
        let found = message(pc, true);
        assert!(found.contains(expected), "{pc}: {found}");
    }
}

#[test]
fn a_tree_survives_being_written() {
    for solver in SOLVERS {
        let given =
            options(&format!("[pc]; kind = 'split'; split.solvers = [{solver}, {{}}]; amg.smoother = {solver}"));
        assert_eq!(Options::from_toml(&given.to_toml()).unwrap(), given);
    }
}

#[test]
fn a_split_smooths_the_level_that_has_its_labels() {
    let reference = hermitian::<f64>(&[20, 20]);
    let a = reference.matrix(&alone(1));
    let b = values(400, 1);
    let amg = options(
        "[pc]; kind = 'amg'; amg = { coarse_rows = 8, smoother.pc = { kind = 'split', split.solvers = ['ilu0', 'ilu0'] } }",
    );
    let solver = Solver::builder(&a).options(&amg).fields((0..400).map(|row| row % 2).collect()).build().unwrap();
    let solved = solve_from_zero(&solver, &a, &b).unwrap();
    assert_solves(&reference, &b, &solved);
    assert!(solved.1.levels() > 2 && solved.1.iterations() < 15, "{}", solved.1);
}

#[test]
fn coordinates_reach_the_multigrid_of_a_field() {
    let problem: crate::Problem = "mixed_elasticity:3:0.45".parse().unwrap();
    let context = alone(1);
    let a = problem.matrix::<f64>(&context).unwrap();
    let nodes = a.shape().0 / 4;
    let point = |node: usize| [node % 3, node / 3 % 3, node / 9].map(|index| index as f64);
    let coarse_rows = |coordinates: Option<Vec<f64>>| {
        let labels = (0..4 * nodes).map(|row| u32::from(row % 4 == 3)).collect();
        let mut builder = Solver::builder(&a).options(&named("fgmres", "schur")).fields(labels);
        if let Some(points) = coordinates {
            builder = builder.coordinates(points, 3);
        }
        builder.build_preconditioner().unwrap().hierarchy()[1].rows()
    };
    // Each aggregate has three translations, and with coordinates three rotations too.
    assert_eq!(coarse_rows(Some((0..nodes).flat_map(point).collect())), 2 * coarse_rows(None));
}
