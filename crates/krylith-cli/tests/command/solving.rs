use super::*;

const KEYS: &str = "converged reason iterations relative_residual scaled_residual error_estimate method preconditioner \
                    device ranks threads levels read_seconds setup_seconds solve_seconds";

#[test]
fn solve_reports_what_ran_and_is_silent_when_piped() {
    let folder = Folder::new();
    let run = folder.run("krylith solve a.mtx --rhs b.txt --out x.txt --method cg --pc jacobi --threads 3 --json", 0);
    let report = run.json();
    assert!(KEYS.split(' ').all(|key| !report[key].is_null()), "{report}");
    assert!(report["method"] == "cg" && report["preconditioner"] == "jacobi" && report["threads"] == 3);
    assert_eq!(run.stderr, "");
    folder.assert_solution(&[1.0, 2.0, 3.0]);
}

#[test]
fn the_right_hand_side_is_given_stored_or_made() {
    let folder = Folder::new();
    folder.run("krylith solve a.mtx --out x.txt", 0);
    folder.assert_solution(&[1.0; 3]);
    folder.run("krylith convert a.mtx a.petsc --rhs b.txt && krylith solve <(gzip < a.petsc) --out x.txt", 0);
    folder.assert_solution(&[1.0, 2.0, 3.0]);
    folder.run("paste b.txt b.txt | krylith solve a.mtx --rhs /dev/stdin --x0 b.txt --precision single --out x.txt", 0);
    folder.assert_solution(&[1.0, 1.0, 2.0, 2.0, 3.0, 3.0]);
    folder.write("c.mtx", "%%MatrixMarket matrix array complex general\n3 1\n0 2\n0 4\n0 10\n");
    folder.run("krylith solve a.mtx --rhs c.mtx --out y.mtx", 0);
    assert!(folder.read("y.mtx").starts_with("%%MatrixMarket matrix array complex"));
}

#[test]
fn each_outcome_has_its_status() {
    let (folder, solve) = (Folder::new(), "krylith solve poisson2d:12 --method cg --pc none --out x.txt --json");
    let report = folder.refuse(&format!("{solve} --max-iters 2"), 1, "iteration limit").json();
    assert!(report["converged"] == false && report["iterations"] == 2);
    folder.write("zero.mtx", &MATRIX.replace("2 2 4", "2 2 0"));
    let report =
        folder.refuse("krylith solve zero.mtx --method gmres --pc jacobi --out x.txt --json", 1, "row 2").json();
    assert!(report["reason"] == "zero_pivot" && KEYS.split(' ').all(|key| report.get(key).is_some()));
    assert_eq!(
        folder.run(&format!("seq 144 | {solve} --rhs /dev/stdin --rtol 1e-30"), 3).json()["reason"],
        "precision_limit"
    );
    assert_eq!(folder.read("x.txt").lines().count(), 144);
}

#[test]
fn bad_input_is_named() {
    let folder = Folder::new();
    folder.write("typo.toml", "\nmax_iter = 3");
    let cases = [
        ("absent.mtx", "absent.mtx: cannot open"),
        ("poison3d:4", "poisson3d"),
        ("poisson2d:2 --rhs b.txt", "b.txt: the file has 3 rows, but the matrix has 4"),
        ("poisson2d:2 --coordinates b.txt", "b.txt: the file has 3 rows"),
        ("a.mtx --fields <(echo $'0\\n1.5\\n1')", "row 2: the label 1.5"),
        ("a.mtx --pc-matrix poisson2d:2", "4 rows"),
        ("a.mtx --block-size 2", "block"),
        ("a.mtx --block-size 0", "block"),
        ("a.mtx --rtol -1", "rtol"),
        ("a.mtx --method gmers", "gmres"),
        ("a.mtx --config typo.toml", "typo.toml: line 2"),
        ("a.mtx --config /dev/zero", "limit"),
    ];
    for (words, cause) in cases {
        assert_eq!(folder.refuse(&format!("krylith solve {words} --out x.txt --json"), 2, cause).stdout, "");
    }
    folder.refuse("krylith solve a.mtx --out x.csv", 2, ".mtx");
}

#[test]
fn further_inputs_reach_the_solver() {
    let folder = Folder::new();
    folder.write("options.toml", "method = 'gmres'\npc = 'pbjacobi'\nblock_size = 3");
    let report = folder.run("krylith solve a.mtx --config options.toml --method bicgstab --json", 0).json();
    assert!(report["method"] == "bicgstab" && report["iterations"] == 1, "{report}");
    let report = folder.run("krylith solve a.mtx --method gmres --pc pbjacobi --coordinates <(echo 0 0 0) --json", 0);
    assert_eq!(report.json()["iterations"], 1);
    folder.write("zero.mtx", &MATRIX.replace("2 2 4", "2 2 0"));
    folder.run("krylith solve zero.mtx --method gmres --pc jacobi --pc-matrix a.mtx", 0);
    folder.write("floating.mtx", &MATRIX.replace("2 2 4", "2 2 2").replace(" 4\n", " 1\n"));
    folder
        .run("krylith solve floating.mtx --rhs <(seq -1 1) --x0 b.txt --null-space <(yes 1 | head -3) --out x.txt", 0);
    folder.assert_solution(&[-1.0, 0.0, 1.0]);
}

#[test]
fn trisolve_takes_the_triangle_that_is_named() {
    let folder = Folder::new();
    let cases = [
        ("--lower", [0.5, 1.125, 2.78125]),
        ("--upper --transpose", [0.5, 1.125, 2.78125]),
        ("--upper --unit-diagonal", [16.0, 14.0, 10.0]),
        ("--lower --unit-diagonal --adjoint", [16.0, 14.0, 10.0]),
    ];
    folder.write("zero.mtx", &MATRIX.replace("2 2 4", "2 2 0"));
    assert_eq!(
        folder.refuse("krylith trisolve zero.mtx --lower --out x.txt --json", 1, "row 2").json()["converged"],
        false
    );
    folder.refuse("krylith trisolve a.mtx --out x.txt", 2, "--lower");
    for (flags, expected) in cases {
        assert_eq!(
            folder.run(&format!("krylith trisolve a.mtx {flags} --rhs b.txt --out x.txt --json"), 0).json()["levels"],
            3
        );
        folder.assert_solution(&expected);
    }
}

#[test]
fn bench_times_every_kernel() {
    let timings = Folder::new().run("krylith bench coupled:3 --json", 0).json();
    for kernel in ["spmv", "lower_solve", "ilu0_apply", "pbjacobi_apply", "dot", "axpy"] {
        assert!(
            timings[format!("{kernel}_seconds")].is_f64() && timings[format!("{kernel}_share_of_copy")].is_f64(),
            "{kernel}"
        );
    }
}

#[test]
fn convert_keeps_matrices_and_vectors() {
    let folder = Folder::new();
    let through =
        "krylith convert convection:3 c.mtx && krylith convert c.mtx c.petsc.gz && krylith convert c.petsc.gz d.mtx";
    folder.run(&format!("{through} && cmp c.mtx d.mtx"), 0);
    folder.run("krylith convert b.txt b.petsc && krylith convert b.petsc b.mtx && krylith convert b.mtx x.txt", 0);
    assert_eq!(folder.read("x.txt"), RHS);
}
