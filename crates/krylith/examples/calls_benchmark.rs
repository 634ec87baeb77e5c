//! The Rust part of `benchmarks/calls.py`, which writes the system's file and describes the calls.
//! It prints the seconds of each call that is named.

use krylith::grid::{Field, Statistic};
use krylith::{Context, Matrix, Op, Operator, Options, Preconditioner, Result, Reuse, Solver};
use std::hint::black_box;
use std::time::Instant;

const CG: &str = "method = 'cg'\npc = 'none'\nscaled_test = false\nerror_test = false";

struct System {
    rows: usize,
    starts: Vec<i32>,
    columns: Vec<i32>,
    values: Vec<f64>,
    /// One right-hand side after another.
    b: Vec<f64>,
}

impl System {
    fn parse(mut bytes: &[u8]) -> Self {
        fn take<T: bytemuck::Pod>(bytes: &mut &[u8], count: usize) -> Vec<T> {
            bytemuck::pod_collect_to_vec(bytes.split_off(..count * size_of::<T>()).expect("a whole file"))
        }
        let [rows, entries, count] = take::<usize>(&mut bytes, 3)[..] else { unreachable!() };
        System {
            rows,
            starts: take(&mut bytes, rows + 1),
            columns: take(&mut bytes, entries),
            values: take(&mut bytes, entries),
            b: take(&mut bytes, rows * count),
        }
    }

    fn matrix(&self, context: &Context) -> Result<Matrix<f64>> {
        Matrix::from_csr(context, self.rows, &self.starts, &self.columns, &self.values)
    }
}

/// The best of five rounds of at least 50 ms.
fn seconds(mut call: impl FnMut() -> Result<()>) -> Result<f64> {
    let mut round = |calls: usize| {
        let start = Instant::now();
        (0..calls).try_for_each(|_| call()).map(|()| start.elapsed().as_secs_f64())
    };
    round(1)?;
    let mut calls = 1;
    while round(calls)? < 0.05 {
        calls *= 2;
    }
    (0..5).try_fold(f64::INFINITY, |best, _| Ok(best.min(round(calls)? / calls as f64)))
}

fn time(context: &Context, system: &System, name: &str) -> Result<f64> {
    let System { rows, ref b, .. } = *system;
    let mut a = system.matrix(context)?;
    let mut x = vec![0.0; b.len()];
    let mut solve = |solver: &Solver<f64>, b: &[f64]| {
        let x = &mut x[..b.len()];
        x.fill(0.0);
        solver.solve_slices(Op::Plain, b.len() / rows, b, x).map(drop)
    };
    match name {
        "solve" | "cg" => {
            let options = Options::from_toml(if name == "cg" { CG } else { "" })?;
            seconds(|| solve(&Solver::new(&system.matrix(context)?, &options)?, b))
        }
        "kept" | "update" => {
            let mut solver = Solver::new(&a, &Options::from_toml("method = 'direct'")?)?;
            seconds(|| {
                if name == "update" {
                    a.set_values(&system.values)?;
                    solver.update(&a, Reuse::Refresh)?;
                }
                solve(&solver, b)
            })
        }
        "together" | "in_turn" => {
            let solver = Solver::new(&a, &Options::from_toml("method = 'cg'\npc = 'amg'")?)?;
            let at_once = if name == "together" { b.len() } else { rows };
            seconds(|| b.chunks(at_once).try_for_each(|b| solve(&solver, b)))
        }
        "jacobi" => {
            let jacobi = Preconditioner::new(&a, &Options::from_toml("pc = 'jacobi'")?)?;
            let residual = a.vector_from(b)?;
            let mut image = a.zero_vector()?;
            seconds(|| jacobi.apply(&residual, &mut image))
        }
        "sum" => seconds(|| Field::array(context, black_box(b)).reduce::<f64, 1>([Statistic::Sum]).map(drop)),
        _ => panic!("there is no call `{name}`"),
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut arguments = std::env::args().skip(1);
    let system = System::parse(&std::fs::read(arguments.next().ok_or("usage: calls_benchmark FILE CALL...")?)?);
    let context = Context::builder().build()?;
    for name in arguments {
        println!("{:e}", time(&context, &system, &name)?);
    }
    Ok(())
}
