//! `krylith lstsq`

use crate::arguments::{MATRIX_HELP, Precision, Reading, Running, one_of};
use crate::console::Console;
use crate::outcome::{Failure, Status};
use crate::outputs::solution_file;
use crate::process::signals;
use crate::rhs::{System, disclose_if_made_up};
use crate::system::{Input, MatrixSource, any_complex, with_scalar};
use krylith::{Context, Error, LeastSquares, LeastSquaresOptions, LeastSquaresPreconditioner, Report, Scalar, Vector};
use serde_json::{Value, json};
use std::path::PathBuf;
use std::time::Instant;

const EXAMPLES: &str = "\
Examples:
  krylith lstsq a.mtx --rhs b.mtx --out x.mtx
  krylith lstsq a.npz --rhs b.npy --damp 0.01 --json

Exit status: 0 solved, 1 not solved, 2 bad input or usage, 3 solved to the limit of precision.";

/// Find the x of least norm that minimises |b - A x|, for any shape and rank, and verify it
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Lstsq {
    #[arg(help = MATRIX_HELP)]
    matrix: PathBuf,
    /// One or more columns [default: the one stored with the matrix, else the matrix times ones]
    #[arg(long, value_name = "FILE")]
    rhs: Option<PathBuf>,
    /// Write the solution here: .mtx, .petsc, .npy, .npz or .txt
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Minimise |b - Ax|^2 + D^2 |x|^2
    #[arg(long, value_name = "D", default_value = "0", allow_negative_numbers = true)]
    damp: f64,
    /// The preconditioner; one that is named is never replaced
    #[arg(long, value_name = "P", default_value = "auto")]
    #[arg(value_parser = one_of::<LeastSquaresPreconditioner>(LeastSquaresPreconditioner::NAMES))]
    pc: LeastSquaresPreconditioner,
    /// The tolerance on the normal equations [default: 1e-8, or 1e-4 in single precision]
    #[arg(long, value_name = "R", allow_negative_numbers = true)]
    rtol: Option<f64>,
    /// The most iterations [default: 10000]
    #[arg(long, value_name = "N")]
    max_iters: Option<usize>,
    /// The most memory for factors [default: 4096]
    #[arg(long, value_name = "MB")]
    memory_budget_mb: Option<usize>,
    /// The type of the matrix and the vectors
    #[arg(long, default_value = "double")]
    precision: Precision,
    #[command(flatten)]
    reading: Reading,
    #[command(flatten)]
    running: Running,
}

impl Lstsq {
    fn options(&self) -> LeastSquaresOptions {
        let mut options = LeastSquaresOptions::default();
        options.damp = self.damp;
        options.pc = self.pc;
        options.rtol = self.rtol;
        options.max_iters = self.max_iters.unwrap_or(options.max_iters);
        options.memory_budget_mb = self.memory_budget_mb.unwrap_or(options.memory_budget_mb);
        options
    }
}

pub fn run(arguments: &Lstsq, console: &Console) -> Result<Status, Failure> {
    let context = arguments.running.context(console.world())?;
    let opener = arguments.reading.opener(&context, console);
    let source = MatrixSource::open(&opener, &arguments.matrix)?;
    let rhs = opener.optional(&arguments.rhs)?;
    let complex = source.is_complex() || any_complex([&rhs]);
    with_scalar!(complex, arguments.precision == Precision::Single, solve(arguments, console, &context, source, rhs))
}

/// The object of `--json`. Only a lack of memory leaves no report.
fn summary(context: &Context, report: Option<&Report>, rhs_origin: &str, read_seconds: f64) -> Value {
    let mut summary = report.map_or_else(
        || {
            json!({
                "converged": false, "reason": "out_of_memory", "device": context.device().to_string(),
                "ranks": context.communicator().size(), "threads": context.threads(),
            })
        },
        |report| json!(report),
    );
    summary["rhs"] = json!(rhs_origin);
    summary["read_seconds"] = json!(read_seconds);
    summary
}

fn solve<T: Scalar>(
    arguments: &Lstsq,
    console: &Console,
    context: &Context,
    source: MatrixSource,
    rhs: Option<Input>,
) -> Result<Status, Failure> {
    let out = arguments
        .out
        .as_ref()
        .map(|path| solution_file::<T>(context, path, [&arguments.matrix], [&rhs]))
        .transpose()?;
    let start = Instant::now();
    rhs.iter().try_for_each(|rhs| rhs.check_rows(source.shape().0))?;
    let System { a, b, rhs_origin } = System::<T>::load(context, console, source, None, rhs)?;
    let mut x = Vector::zero_columns(context, a.column_layout(), b.len(), "the solutions")?;
    let read_seconds = start.elapsed().as_secs_f64();

    let summary = |report: Option<&Report>| summary(context, report, &rhs_origin, read_seconds);
    signals::begin_solving(if arguments.running.json { format!("{}\n", summary(None)) } else { String::new() });
    let progress = console.progress("solving".into());
    let solved = LeastSquares::new(&a, &arguments.options()).and_then(|mut solver| solver.solve_many(&b, &mut x));
    drop(progress);
    signals::end_solving();

    let failure = solved.as_ref().err().cloned().map(Failure::of_solver);
    if let Some(failure) = failure.clone().filter(|failure| failure.status == Status::BadInput) {
        return Err(failure);
    }
    let report = solved.as_ref().map_or_else(Error::report, Some);
    report.and_then(Report::warning).into_iter().for_each(|warning| console.note(warning));
    match report {
        _ if arguments.running.json => console.print(summary(report))?,
        Some(report) => console.print(format_args!("{report}\n  rhs       {rhs_origin}"))?,
        None => disclose_if_made_up(console, &rhs_origin),
    }
    if let Some(failure) = failure {
        return Err(failure);
    }
    out.into_iter().try_for_each(|out| out.write_vectors(&x))?;
    Ok(if report.is_some_and(Report::converged) { Status::Done } else { Status::PrecisionLimit })
}
