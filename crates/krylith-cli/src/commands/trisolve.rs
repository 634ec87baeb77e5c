//! `krylith trisolve`

use crate::arguments::{MATRIX_HELP, Precision, Reading, Running};
use crate::console::{Console, grouped};
use crate::outcome::{Failure, Status};
use crate::outputs::solution_file;
use crate::rhs::{System, disclose_if_made_up};
use crate::system::{Input, MatrixSource, any_complex, with_scalar};
use krylith::{Context, Error, ErrorKind, Op, Reason, Scalar, Triangle, TriangularSolve};
use serde_json::json;
use std::path::PathBuf;
use std::time::Instant;

const EXAMPLES: &str = "\
Examples:
  krylith trisolve l.mtx --lower --rhs b.mtx --out y.mtx
  krylith trisolve l.mtx --lower --unit-diagonal --transpose --rhs y.mtx --out x.mtx";

/// Solve with the lower or upper triangle of a matrix
#[derive(clap::Args)]
#[command(after_help = EXAMPLES, group = clap::ArgGroup::new("side").required(true))]
pub struct Trisolve {
    #[arg(help = MATRIX_HELP)]
    matrix: PathBuf,
    /// Use the diagonal and what lies below it
    #[arg(long, group = "side")]
    lower: bool,
    /// Use the diagonal and what lies above it
    #[arg(long, group = "side")]
    upper: bool,
    /// Take the diagonal to be ones, whatever is stored
    #[arg(long)]
    unit_diagonal: bool,
    /// Solve with the triangle's transpose
    #[arg(long, conflicts_with = "adjoint")]
    transpose: bool,
    /// Solve with the triangle's conjugate transpose
    #[arg(long)]
    adjoint: bool,
    /// One or more columns [default: the one stored with the matrix, else the matrix times ones]
    #[arg(long, value_name = "FILE")]
    rhs: Option<PathBuf>,
    /// Write the solution here: .mtx, .petsc, .npy, .npz or .txt
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// The arithmetic
    #[arg(long, default_value = "double")]
    precision: Precision,
    #[command(flatten)]
    reading: Reading,
    #[command(flatten)]
    running: Running,
}

pub fn run(arguments: &Trisolve, console: &Console) -> Result<Status, Failure> {
    let context = arguments.running.context(console.world())?;
    let opener = arguments.reading.opener(&context, console);
    let source = MatrixSource::open(&opener, &arguments.matrix)?.square()?;
    let rhs = opener.optional(&arguments.rhs)?;
    let (complex, single) = (source.is_complex() || any_complex([&rhs]), arguments.precision == Precision::Single);
    with_scalar!(complex, single, solve(arguments, console, &context, source, rhs))
}

fn solve<T: Scalar>(
    arguments: &Trisolve,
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
    let System { a, b: mut columns, rhs_origin } = System::<T>::load(context, console, source, None, rhs)?;
    let triangles = [[Triangle::Upper, Triangle::UnitUpper], [Triangle::Lower, Triangle::UnitLower]];
    let triangle = triangles[usize::from(arguments.lower)][usize::from(arguments.unit_diagonal)];
    let op = match (arguments.transpose, arguments.adjoint) {
        (true, _) => Op::Transpose,
        (_, true) => Op::Adjoint,
        _ => Op::Plain,
    };

    let read = start.elapsed();
    let analysed = TriangularSolve::new(&a, triangle);
    let set_up = start.elapsed();
    let solved = analysed.and_then(|solver| {
        solver.solve_columns(op, T::ONE, &mut columns)?;
        for column in &columns {
            if !column.norm_inf()?.is_finite() {
                let message = "the solution overflows: it is not finite";
                return Err(Error::new(ErrorKind::NotSolved(Reason::NonFinite), message));
            }
        }
        Ok((solver.levels(), solver.longest_row()))
    });
    let [read, setup, solve] = [read, set_up - read, start.elapsed() - set_up].map(|time| time.as_secs_f64());

    let reason = match solved.as_ref().map_err(Error::kind) {
        Ok(_) => Reason::Converged,
        Err(ErrorKind::NotSolved(reason)) => reason,
        Err(_) => return solved.map(|_| Status::Done).map_err(Failure::of_solver),
    };
    let (levels, longest_row) = solved.as_ref().ok().copied().unzip();
    if arguments.running.json {
        console.print(json!({
            "converged": solved.is_ok(), "reason": reason, "levels": levels, "longest_row": longest_row, "rhs": rhs_origin,
            "device": context.device().to_string(), "ranks": context.communicator().size(), "threads": context.threads(),
            "read_seconds": read, "setup_seconds": setup, "solve_seconds": solve,
        }))?;
    } else if let Ok((levels, longest_row)) = solved {
        console.print(format_args!(
            "solved\n  triangle  {} rows in {} levels, the longest with {} entries\n  \
             rhs       {rhs_origin}\n  \
             time      {read:.3} s reading, {setup:.3} s analysis, {solve:.3} s solve",
            grouped(a.shape().0),
            grouped(levels),
            grouped(longest_row)
        ))?;
    } else {
        disclose_if_made_up(console, &rhs_origin);
    }
    if let Some(out) = out.filter(|_| solved.is_ok()) {
        out.write_vectors(&columns)?;
    }
    Ok(solved.map(|_| Status::Done)?)
}
