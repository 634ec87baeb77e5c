//! Poisson's equation on the unit square, by bilinear finite elements. Each rank integrates a run of
//! elements, and adds their entries to whichever rank owns the rows. It prints the same digits on any
//! number of ranks, and checks them against the known solution.
//!
//! `cargo build --release --example finite_elements`, then
//! `mpirun -n 4 target/release/examples/finite_elements`.

use krylith::{Assembly, Context, Layout, Method, Options, PreconditionerKind, Reduce};
use std::f64::consts::PI;

/// The elements along a side, and their width.
const SIDE: usize = 24;
const H: f64 = 1.0 / SIDE as f64;
const CORNERS: [[usize; 2]; 4] = [[0, 0], [1, 0], [1, 1], [0, 1]];
/// Six times an element's stiffness matrix, row by row.
const STIFFNESS: [i8; 16] = [4, -1, -2, -1, -1, 4, -1, -2, -2, -1, 4, -1, -1, -2, -1, 4];

fn exact([x, y]: [usize; 2]) -> f64 {
    (PI * H * x as f64).sin() * (PI * H * y as f64).sin()
}

/// The number of a node's unknown, or -1 on the boundary, where the solution is fixed at zero.
fn unknown([x, y]: [usize; 2]) -> i64 {
    if x % SIDE == 0 || y % SIDE == 0 { -1 } else { ((y - 1) * (SIDE - 1) + x - 1) as i64 }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let context = Context::builder().build()?;
    let world = context.communicator();
    let (elements, unknowns) = (Layout::even(world, SIDE * SIDE, 1)?, Layout::even(world, (SIDE - 1).pow(2), 1)?);

    let mut stiffness = Assembly::new(&context, &unknowns).skip_negative_indices();
    let mut load = Assembly::new(&context, &unknowns).skip_negative_indices();
    for element in elements.owned() {
        let nodes = CORNERS.map(|[x, y]| [element % SIDE + x, element / SIDE + y]);
        let rows = nodes.map(unknown);
        stiffness.add_block(&rows, &rows, &STIFFNESS.map(|entry| f64::from(entry) / 6.0));
        for (row, node) in rows.into_iter().zip(nodes) {
            load.add_entry(row, 2.0 * PI * PI * exact(node) * H * H / 4.0);
        }
    }
    let a = stiffness.into_matrix()?;
    let mut b = a.zero_vector()?;
    load.apply_to(&mut b)?;

    // Multigrid, which `krylith::solve` would consider, coarsens in a way that depends on the ranks.
    let mut options = Options::default();
    (options.method, options.pc.kind) = (Method::Cg, PreconditionerKind::Jacobi);
    let solution = krylith::solve_with(&a, &b, &options)?;

    let errors = unknowns.owned().zip(solution.x.as_slice()?);
    let errors = errors.map(|(row, u)| (u - exact([row % (SIDE - 1) + 1, row / (SIDE - 1) + 1])).abs());
    let (error, energy) = (world.all_reduce(Reduce::Maximum, errors.fold(0.0, f64::max))?, solution.x.dot(&b)?);
    if world.rank() == 0 {
        println!("{} unknowns: energy {energy:?}, largest error {error:?}", unknowns.global_len());
    }
    if error < 3.0 * H * H { Ok(()) } else { Err(format!("an error of {error} is not of second order").into()) }
}
