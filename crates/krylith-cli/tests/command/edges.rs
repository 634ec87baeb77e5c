use super::*;

/// Vertices along each axis.
const SIDE: usize = 6;
const STEPS: [usize; 3] = [1, SIDE, SIDE * SIDE];
const VERTICES: usize = SIDE * SIDE * SIDE;
const EDGES: usize = 3 * (SIDE - 1) * SIDE * SIDE;
const MASS: f64 = 0.01;

pub const SOLVE: &str = "krylith solve curl.mtx --rhs load.txt --out x.txt --rtol 1e-10 --json";
pub const HINTS: &str = "--gradient g.mtx --coordinates xyz.txt";

type Entry = (usize, usize, f64);

fn market(columns: usize, entries: &[Entry]) -> String {
    let header = format!("%%MatrixMarket matrix coordinate real general\n{EDGES} {columns} {}\n", entries.len());
    entries.iter().fold(header, |text, (row, column, value)| text + &format!("{} {} {value}\n", row + 1, column + 1))
}

fn lines(items: impl Iterator<Item = String>) -> String {
    items.map(|item| item + "\n").collect()
}

fn solution() -> Vec<f64> {
    (0..EDGES).map(|edge| (edge as f64).sin()).collect()
}

/// With curl curl plus mass on a Yee grid, and its load, gradient and vertices.
pub fn cavity() -> Folder {
    let place = |vertex: usize, axis: usize| vertex / STEPS[axis] % SIDE;
    let goes_on = |vertex, axis| place(vertex, axis) + 1 < SIDE;
    let all = (0..VERTICES).flat_map(|vertex| [0, 1, 2].map(|axis| (vertex, axis)));
    let edges: Vec<_> = all.filter(|&(vertex, axis)| goes_on(vertex, axis)).collect();
    let number = |vertex, axis| edges.binary_search(&(vertex, axis)).unwrap();
    let mut gradient = Vec::new();
    let mut a = Vec::new();
    for (edge, &(vertex, axis)) in edges.iter().enumerate() {
        gradient.extend([(edge, vertex, -1.0), (edge, vertex + STEPS[axis], 1.0)]);
        a.push((edge, edge, MASS));
        let next = (axis + 1) % 3;
        if goes_on(vertex, next) {
            let face = [
                (edge, 1.0),
                (number(vertex + STEPS[axis], next), 1.0),
                (number(vertex + STEPS[next], axis), -1.0),
                (number(vertex, next), -1.0),
            ];
            a.extend(face.iter().flat_map(|&(row, left)| face.map(|(column, right)| (row, column, left * right))));
        }
    }
    let x = solution();
    let mut b = [0.0; EDGES];
    a.iter().for_each(|&(row, column, value)| b[row] += value * x[column]);
    let point = |vertex| format!("{} {} {}", place(vertex, 0), place(vertex, 1), place(vertex, 2));

    let folder = Folder::new();
    folder.write("curl.mtx", &market(EDGES, &a));
    folder.write("load.txt", &lines(b.iter().map(f64::to_string)));
    folder.write("g.mtx", &market(VERTICES, &gradient));
    folder.write("xyz.txt", &lines((0..VERTICES).map(point)));
    folder.write("cut.mtx", &market(VERTICES, &gradient[..gradient.len() - 1]));
    folder
}

#[track_caller]
fn assert_quick(run: Run) {
    let report = run.json();
    assert!(report["preconditioner"] == "ams" && report["iterations"].as_u64().unwrap() <= 20, "{report}");
}

#[track_caller]
pub fn assert_solved(folder: &Folder, line: &str) {
    assert_quick(folder.run(line, 0));
    folder.assert_solution(&solution());
}

#[test]
fn a_gradient_in_any_format_serves_ams() {
    let folder = cavity();
    assert_solved(&folder, &format!("{SOLVE} --pc ams {HINTS}"));
    for name in ["g.petsc", "g.npz"] {
        folder.run(&format!("krylith convert g.mtx {name}"), 0);
        assert_solved(&folder, &format!("{SOLVE} --pc ams --gradient {name} --coordinates xyz.txt"));
    }
}

#[test]
fn a_real_gradient_serves_a_complex_system() {
    let folder = cavity();
    // Only the mass gets an imaginary part.
    let lossy = format!("sed '1s/real/complex/; 3,$s/$/ 0/; s/ {MASS} 0$/ {MASS} {MASS}/' curl.mtx > lossy.mtx");
    folder.run(&lossy, 0);
    let solve = format!("krylith solve lossy.mtx --method cocg --pc ams {HINTS} --rtol 1e-10 --out x.mtx --json");
    assert_quick(folder.run(&solve, 0));
    folder.run("grep -v % x.mtx | tail -n +2 > x.txt", 0);
    folder.assert_solution(&[1.0, 0.0].repeat(EDGES));
}

#[test]
fn a_bad_gradient_is_named() {
    let folder = cavity();
    let cases = [
        ("", "`ams` needs the gradient"),
        ("--gradient g.mtx", "g.mtx: a gradient needs the --coordinates"),
        ("--gradient absent.mtx --coordinates xyz.txt", "absent.mtx: cannot open"),
        ("--gradient a.mtx --coordinates b.txt", "a.mtx: the gradient has 3 rows, but the matrix has 540"),
        ("--gradient g.mtx --coordinates b.txt", "b.txt: the file has 3 rows, but needs one for each of the 216"),
        ("--gradient cut.mtx --coordinates xyz.txt", "cut.mtx: row 540 of the gradient does not sum to zero"),
    ];
    for (words, cause) in cases {
        assert_eq!(folder.refuse(&format!("{SOLVE} --pc ams {words}"), 2, cause).stdout, "");
    }
}
