//! The heat equation on a periodic 3D grid, by explicit steps. It prints the same digits on any
//! number of ranks, and checks them against the known decay of a sine wave.
//!
//! `cargo build --release --example heat`, then `mpirun -n 4 target/release/examples/heat`.

use krylith::Context;
use krylith::grid::{Grid, Statistic::*};
use std::f64::consts::TAU;

const SHAPE: [usize; 3] = [24, 20, 16];
const STEPS: i32 = 40;
/// The time step over the squared spacing. Up to 1/6 is stable.
const RATE: f64 = 0.125;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let context = Context::builder().build()?;
    let grid = Grid::builder(&context, &SHAPE).ghosts(&[1; 3]).periodic(&[true; 3]).build()?;
    let strides = grid.strides();
    let wave = |point: &[usize]| (0..3).map(|d| (TAU * point[d] as f64 / SHAPE[d] as f64).sin()).product::<f64>();
    let mut u = grid.sample(|point| 1.0 + wave(point))?;
    let mut next = u.clone();
    // The wave is an eigenvector of the scheme, so each step multiplies it by this.
    let decay = 1.0 - RATE * SHAPE.iter().map(|&side| 2.0 - 2.0 * (TAU / side as f64).cos()).sum::<f64>();

    for step in 1..=STEPS {
        grid.exchange(&mut u)?;
        for at in grid.runs().flatten() {
            let curvature: f64 = strides.iter().map(|stride| u[at - stride] - 2.0 * u[at] + u[at + stride]).sum();
            next[at] = u[at] + RATE * curvature;
        }
        std::mem::swap(&mut u, &mut next);

        if step % 10 == 0 {
            let [mean, minimum, norm2, peak]: [f64; 4] = grid.field(&u).reduce([Mean, Minimum, Norm2, NormInf])?;
            if context.communicator().rank() == 0 {
                println!("step {step}: mean {mean:?}, minimum {minimum:?}, norm2 {norm2:?}, norm_inf {peak:?}");
            }
            let height = decay.powi(step);
            let errors = [mean - 1.0, minimum - (1.0 - height), norm2 - (1.0 + height * height / 8.0).sqrt()];
            if !errors.iter().all(|error| error.abs() < 1e-13) {
                return Err(format!("the mean, minimum and norm2 are off by {errors:?}").into());
            }
        }
    }
    Ok(())
}
