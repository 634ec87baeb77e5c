use super::*;
use crate::testing::{Reference, on_ranks};
use crate::{Inspection, Operator, Problem, Symmetry};

fn made(text: &str, context: &Context) -> Matrix<f64> {
    text.parse::<Problem>().unwrap().matrix(context).unwrap()
}

#[test]
fn ranks_make_the_rows_that_one_process_does() {
    for name in Problem::names() {
        let text = format!("{name}:{}", if name == "mixed_elasticity" { 2 } else { 3 });
        let whole = made(&text, &alone(2));
        let rows = dense(&whole);
        let found = Inspection::new(&whole).unwrap();
        assert_eq!(found.symmetry() == Symmetry::General, ["convection", "coupled"].contains(&name), "{name}");
        let problem: Problem = text.parse().unwrap();
        let labels = problem.fields(whole.context(), whole.layout()).unwrap();
        assert_eq!(found.positive_diagonal_rows(), labels.iter().filter(|&&label| label == 0).count(), "{name}");
        assert_eq!(problem.field_count() - 1, *labels.iter().max().unwrap() as usize, "{name}");
        on_ranks(|context| {
            let a = made(&text, context);
            assert_eq!(dense(&a), rows[a.layout().owned()], "{name}");
            assert_eq!(problem.fields(context, a.layout()).unwrap(), labels[a.layout().owned()], "{name}");
        });
    }
}

#[test]
fn poisson_is_the_plain_laplacian() {
    let context = alone(1);
    for (text, sides) in [("poisson2d:4", &[4, 4][..]), ("poisson3d:3", &[3, 3, 3])] {
        assert_eq!(dense(&made(text, &context)), dense(&Reference::<f64>::laplacian(sides, 0.0).matrix(&context)));
    }
}

#[test]
fn a_rotation_strains_the_elastic_cube_only_at_its_clamped_face() {
    let context = alone(1);
    let problem = "elasticity:4".parse::<Problem>().unwrap();
    let a = problem.matrix::<f64>(&context).unwrap();
    let points = problem.coordinates::<f64>(&context, a.layout()).unwrap();
    let at = |axis: usize, row: usize| points[axis].as_slice().unwrap()[row];
    let rotation: Vec<_> = (0..problem.rows()).map(|row| [-at(1, row), at(0, row), 0.0][row % 3]).collect();
    let mut force = a.zero_vector().unwrap();
    a.apply(&a.vector_from(&rotation).unwrap(), &mut force).unwrap();
    let strained = force.as_slice().unwrap().chunks(3).filter(|node| node.iter().any(|part| part.abs() > 1e-12));
    assert!((1..=16).contains(&strained.count()));
}

/// A times the state whose unknowns at each node are `state(point)`, node by node.
fn image<const N: usize>(text: &str, state: impl Fn([f64; 3]) -> [f64; N]) -> Vec<[f64; N]> {
    let context = alone(1);
    let problem: Problem = text.parse().unwrap();
    let a = problem.matrix::<f64>(&context).unwrap();
    let axes = problem.coordinates::<f64>(&context, a.layout()).unwrap();
    let point = |row: usize| [0, 1, 2].map(|axis| axes[axis].as_slice().unwrap()[row]);
    let x: Vec<f64> = (0..problem.rows()).step_by(N).flat_map(|row| state(point(row))).collect();
    let mut y = a.zero_vector().unwrap();
    a.apply(&a.vector_from(&x).unwrap(), &mut y).unwrap();
    y.as_slice().unwrap().as_chunks().0.to_vec()
}

#[test]
fn the_mixed_forms_pass_the_patch_test() {
    let lambda = |ratio: f64| ratio / (1.0 + ratio) / (1.0 - 2.0 * ratio);
    let is_zero = |value: &f64| value.abs() < 1e-12;
    // A stretch from the clamped face at z = −1, with the pressure that belongs to it. Only surfaces carry a load.
    let beam = image("mixed_elasticity:3:0.4", |[_, _, z]| [0.0, 0.0, z + 1.0, -lambda(0.4)]);
    assert!(beam.iter().all(|node| is_zero(&node[3])));
    assert!((0..23).all(|z| beam[4 + 9 * z].iter().all(is_zero)));
    // The free end carries the stress λ + 2μ.
    assert!(is_zero(&(beam[4 + 9 * 23][2] - lambda(0.4) - 1.0 / 1.4)));

    // With a uniform fluid pressure of 2 too, an inner node's fluid content is 2 times the storage plus div u.
    let cube = image("poroelasticity:5", |[_, _, z]| [0.0, 0.0, z + 1.0, 2.0 - lambda(0.45), 2.0]);
    let centre = cube[62];
    assert!(centre[..4].iter().all(is_zero) && is_zero(&(centre[4] + 1.02)), "{centre:?}");
}

#[test]
fn the_incompressible_beam_resists_a_checkerboard_of_pressures() {
    let sign = |[x, y, z]: [f64; 3]| (-1f64).powf(x + y + z);
    let inner = image("mixed_elasticity:3:0.5", |point| [0.0, 0.0, 0.0, sign(point)])[4 + 9 * 10];
    // The divergence does not see it, but the stabilisation does: its mass is 1/27, and μ is 1/3.
    assert!(inner[..3].iter().all(|force| force.abs() < 1e-12) && (inner[3] + 1.0 / 9.0).abs() < 1e-12, "{inner:?}");
}

#[test]
fn bad_names_and_sizes_are_refused() {
    for text in ["poison3d:4", "poisson3d", "poisson3d:0", "poisson3d:4:1", "diffusion:4:nan", "poisson3d:99999999"] {
        assert!(text.parse::<Problem>().is_err(), "{text}");
    }
    assert!("poisson3d:60000".parse::<Problem>().unwrap().matrix::<f64>(&alone(1)).is_err());
}
