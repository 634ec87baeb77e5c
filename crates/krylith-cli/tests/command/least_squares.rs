//! `krylith lstsq`

use crate::Folder;

/// Fits a line through the three points of `b.txt`, at 0, 1 and 2.
const LINE: &str = "%%MatrixMarket matrix array real general\n3 2\n1\n1\n1\n0\n1\n2\n";
const SUM: &str = "%%MatrixMarket matrix coordinate real general\n1 2 2\n1 1 3\n1 2 4\n";

#[test]
fn tall_and_wide_matrices_are_solved() {
    let folder = Folder::new();
    folder.write("line.mtx", LINE);
    let summary = folder.run("krylith lstsq line.mtx --rhs b.txt --out x.txt --json", 0).json();
    assert!(summary["converged"] == true && summary["method"] == "cgls" && summary["rhs"] == "b.txt");
    folder.assert_solution(&[4.0 / 3.0, 4.0]);

    folder.write("sum.mtx", SUM);
    let run = folder.run("krylith lstsq sum.mtx --damp 5 --precision single --out x.txt", 0);
    assert!(run.stdout.contains("the matrix times ones") && run.stdout.contains("in the normal equations"));
    folder.assert_solution(&[0.42, 0.56]);
}

#[test]
fn a_failure_has_its_status_and_writes_nothing() {
    let folder = Folder::new();
    folder.write("sum.mtx", SUM);
    folder.refuse("krylith lstsq sum.mtx --rhs b.txt --out x.txt", 2, "the file has 3 rows, but the matrix has 1");
    folder.refuse("krylith lstsq sum.mtx --damp -1 --out x.txt", 2, "damp must be");
    folder.refuse("krylith solve sum.mtx --out x.txt", 2, "must be square");
    let run = folder.refuse("krylith lstsq poisson2d:4 --pc jacobi --max-iters 1 --out x.txt --json", 1, "limit");
    assert_eq!(run.json()["reason"], "iteration_limit");
    let run =
        folder.refuse("krylith lstsq a.mtx --pc qr --memory-budget-mb 0 --out x.txt --json", 1, "memory_budget_mb");
    assert_eq!(run.json()["reason"], "out_of_memory");
    assert!(
        folder.run("krylith lstsq a.mtx --rhs b.txt --rtol 0 --damp 0.1", 3).stderr.contains("limit of this precision")
    );
}
