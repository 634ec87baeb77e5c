//! What multigrid is for: iterations that do not grow with the mesh.

use super::*;

fn iterations(a: &Matrix<f64>, text: &str, prepare: impl FnOnce(SolverBuilder<f64>) -> SolverBuilder<f64>) -> usize {
    let options = options(&format!("error_test = false\nscaled_test = false\n{text}"));
    // A smooth load, whose solution consists of the modes that smoothing cannot reach.
    let b = a.vector_from(&vec![1.0; a.layout().local_len()]).unwrap();
    let solver = prepare(Solver::builder(a).options(&options)).build().unwrap();
    solver.solve(&b, &mut a.zero_vector().unwrap()).unwrap().iterations()
}

#[test]
fn iterations_are_independent_of_the_mesh() {
    for (name, text, sides) in [("poisson2d", CG, [20, 50, 128]), ("poisson3d", CG, [8, 14, 26])] {
        let matrices =
            sides.map(|side| format!("{name}:{side}").parse::<Problem>().unwrap().matrix(&alone(1)).unwrap());
        let counts = matrices.each_ref().map(|a| iterations(a, text, |builder| builder));
        assert!(counts[2] <= 12 && counts.iter().all(|count| count.abs_diff(counts[0]) <= 3), "{name}: {counts:?}");
        // Without coarse levels they grow in proportion to the side.
        let plain = [0, 1].map(|k| iterations(&matrices[k], "method = 'cg'\npc = 'jacobi'", |builder| builder));
        assert!(2 * plain[1] >= 3 * plain[0], "{name}: {plain:?}");
    }
}

#[test]
fn rotations_help_a_slender_beam_however_they_are_given() {
    let problem: Problem = "mixed_elasticity:4".parse().unwrap();
    let whole = problem.matrix::<f64>(&alone(1)).unwrap();
    let points = node_points(problem, &whole, 4);
    let displacements = |row: usize| {
        let entries = whole.row(row).unwrap().filter(|entry| entry.0 % 4 < 3);
        entries.map(|(column, value)| (column - column / 4, value)).collect()
    };
    let beam = Reference((0..problem.rows()).filter(|row| row % 4 < 3).map(displacements).collect());
    on_threads_as_ranks(2, |context| {
        let a = beam.spread(context, &uneven(context, beam.0.len(), 3, 1)).with_block_size(3).unwrap();
        let mode = |k: usize| {
            let at = |row: usize, axis: usize| points[row - row % 3 + axis % 3];
            let entry = |row: usize| match (row + 3 - k % 3) % 3 {
                component if k < 3 => f64::from(component == 0),
                component => [-at(row, k + 1), at(row, k), 0.0][component],
            };
            a.vector_from(&Vec::from_iter(a.layout().owned().map(entry))).unwrap()
        };
        let translations = iterations(&a, CG, |builder| builder);
        let placed = iterations(&a, CG, |builder| builder.coordinates(points[a.layout().owned()].to_vec(), 3));
        let given = iterations(&a, CG, |builder| builder.near_null((0..6).map(mode).collect()));
        assert!(
            placed <= 20 && 2 * placed <= translations && given.abs_diff(placed) <= 1,
            "{translations}, {placed}, {given}"
        );
    });
}
