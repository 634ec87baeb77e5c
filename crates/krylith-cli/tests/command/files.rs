use super::*;

/// A PETSc object with 32-bit integers.
fn object<const N: usize>(integers: &[i32], values: &[[u8; N]]) -> Vec<u8> {
    integers.iter().flat_map(|integer| integer.to_be_bytes()).chain(values.concat()).collect()
}

#[test]
fn no_output_replaces_an_input_or_another_output() {
    let folder = Folder::new();
    folder.write("options", "rtol = 1e-6");
    folder.run("ln a.mtx hard.mtx; ln -s . here; ln -s new dangling; krylith convert a.mtx a.petsc; cp b.txt b", 0);
    let clashes = [
        "solve a.mtx --out hard.mtx",
        "solve a.mtx --config options --out ./options",
        "solve a.mtx --config options --report here/options",
        "solve a.mtx --rhs b --report b",
        "solve a.mtx --null-space b.txt --out b.txt",
        "solve a.mtx --gradient a.petsc --coordinates b.txt --out a.petsc",
        "solve a.mtx --out new --report here/new",
        "solve a.mtx --out dangling --report new",
        "convert a.mtx b --rhs here/b",
        "convert elasticity:2 k.mtx --coordinates ./k.mtx",
        "convert poroelasticity:2 k.mtx --coordinates xyz.txt --fields xyz.txt",
        "convert elasticity:2 k.petsc --rhs b.txt --coordinates b.txt",
    ];
    for words in clashes {
        folder.refuse(&format!("krylith {words}"), 2, "would replace");
    }
    assert_eq!(["a.mtx", "b.txt", "options"].map(|name| folder.read(name)), [MATRIX, RHS, "rtol = 1e-6"]);
    folder.run("krylith solve a.mtx --out /dev/null --report /dev/null", 0);
    folder.run("cp b.txt x.txt; krylith solve a.mtx --rhs x.txt --x0 x.txt --out x.txt", 0);
    folder.assert_solution(&[1.0, 2.0, 3.0]);
}

#[test]
fn converting_in_place_works_unless_something_would_be_lost() {
    let folder = Folder::new();
    folder.run("krylith convert a.mtx a.petsc; cat a.petsc a.petsc > two.petsc; krylith convert a.mtx a.npz", 0);
    folder.run("krylith convert a.mtx ./a.mtx && krylith convert a.npz a.npz && krylith convert b.txt b.txt", 0);
    folder.run("krylith convert a.petsc a.petsc --rhs b.txt && krylith convert a.petsc a.petsc", 0);
    folder.write("noted.mtx", &MATRIX.replacen('\n', "\n% in newtons\n", 1));
    folder.write("named.txt", "load\n1\n2\n");
    folder.run("cp a.petsc system", 0);
    let losses = [
        ("two.petsc", "", "further objects"),
        ("a.petsc", "--rhs b.txt", "vectors after"),
        ("system", "", "vectors after"),
        ("noted.mtx", "", "comments"),
        ("named.txt", "", "heading"),
    ];
    for (name, flags, lost) in losses {
        folder.run(&format!("cp {name} before"), 0);
        folder.refuse(&format!("krylith convert {name} ./{name} {flags}"), 2, lost);
        folder.run(&format!("cmp {name} before"), 0);
    }
    for system in ["a.petsc", "a.mtx --rhs b.txt", "a.npz --rhs b.txt"] {
        folder.run(&format!("krylith solve {system} --out x.txt"), 0);
        folder.assert_solution(&[1.0, 2.0, 3.0]);
    }
}

#[test]
fn a_made_up_right_hand_side_is_disclosed() {
    let folder = Folder::new();
    for command in ["solve a.mtx --report r.html", "trisolve a.mtx --lower"] {
        assert_eq!(folder.run(&format!("krylith {command} --rhs b.txt --json"), 0).json()["rhs"], "b.txt");
        assert_eq!(folder.run(&format!("krylith {command} --json"), 0).json()["rhs"], "the matrix times ones");
        assert!(folder.run(&format!("krylith {command}"), 0).stdout.contains("times ones"));
    }
    assert!(folder.read("r.html").contains("times ones"));
    folder.write("zero.mtx", &MATRIX.replace("2 2 4", "2 2 0"));
    folder.refuse("krylith trisolve zero.mtx --lower", 1, "times ones");
}

#[test]
fn every_command_takes_the_type_of_a_petsc_file() {
    let folder = Folder::new();
    let complex = |re: f32| (u64::from(re.to_bits()) << 32).to_be_bytes();
    let a = object(&[1_211_216, 2, 2, 4, 2, 2, 0, 1, 0, 1], &[1024.0, -512.0, -512.0, 1024.0].map(complex));
    std::fs::write(folder.0.path().join("a.bin"), a).unwrap();
    for command in ["solve a.bin", "trisolve a.bin --lower", "info a.bin", "bench a.bin", "convert a.bin c.mtx"] {
        folder.refuse(&format!("krylith {command}"), 2, "--petsc-scalar complex-single");
        folder.run(&format!("krylith {command} --petsc-scalar complex-single"), 0);
    }
    assert!(folder.read("c.mtx").ends_with("2 1 -512 0\n2 2 1024 0\n"));
}

#[test]
fn a_stored_vector_of_the_wrong_length_matters_only_if_it_is_needed() {
    let folder = Folder::new();
    let a = object(&[1_211_216, 3, 3, 4, 2, 1, 1, 0, 1, 1, 2], &[1.0, 0.5, 2.0, 5.0].map(f64::to_be_bytes));
    let short = object(&[1_211_214, 1], &[6f64.to_be_bytes()]);
    std::fs::write(folder.0.path().join("a.bin"), [a, short].concat()).unwrap();
    folder.refuse("krylith solve a.bin --out x.txt", 2, "has 1 rows, but the matrix has 3");
    let warnings = folder.run("krylith solve a.bin --rhs b.txt --out x.txt", 0).stderr;
    assert!(warnings.contains("SBAIJ") && warnings.contains("further objects"), "{warnings}");
    folder.assert_solution(&[1.0, 2.0, 2.0]);
}

#[test]
fn every_input_of_columns_may_be_csv() {
    let folder = Folder::new();
    folder.write("floating.mtx", &MATRIX.replace("2 2 4", "2 2 2").replace(" 4\n", " 1\n"));
    folder.write("b.csv", "first,second\r\n-1,-2\r\n0,0\r\n1,2\r\n");
    folder.write("ones.csv", "constant\n1\n1\n1\n");
    folder.write("points.csv", "0;0,5\n1;0,5\n2;0,5\n");
    let inputs = "--rhs b.csv --x0 b.csv --null-space ones.csv --near-null ones.csv --coordinates points.csv";
    folder.run(&format!("krylith solve floating.mtx {inputs} --out x.txt"), 0);
    folder.assert_solution(&[-1.0, -2.0, 0.0, 0.0, 1.0, 2.0]);
    folder.run("krylith solve a.mtx --rhs b.txt --fields <(echo $'field\\n0\\n0\\n1') --out x.txt", 0);
    folder.assert_solution(&[1.0, 2.0, 3.0]);
}

#[test]
fn huge_blocks_are_refused_by_what_would_fill_them() {
    let folder = Folder::new();
    for command in ["solve --pc amg", "solve --pc ilu0", "bench"] {
        folder.refuse(&format!("krylith {command} poisson2d:100 --block-size 2000"), 2, "past the limit");
    }
    folder.run("krylith solve poisson2d:60 --block-size 3600", 0);
}

#[test]
fn a_built_in_problem_is_solved_as_its_written_files_are() {
    let folder = Folder::new();
    let hints = "--coordinates xyz.txt --fields labels.txt";
    folder.run(&format!("krylith convert mixed_elasticity:2 beam.mtx {hints}"), 0);
    let labels: Vec<f64> = folder.read("labels.txt").split_whitespace().map(|word| word.parse().unwrap()).collect();
    assert_eq!(labels, [0.0, 0.0, 0.0, 1.0].repeat(2 * 2 * 16));
    folder.run(&format!("krylith solve beam.mtx {hints} --pc schur --out files.txt"), 0);
    folder.run("krylith solve mixed_elasticity:2 --pc schur --out made.txt; cmp files.txt made.txt", 0);
    folder.refuse("krylith convert a.mtx k.mtx --fields labels.txt", 2, "only a built-in problem");
}
