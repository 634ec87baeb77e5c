//! `krylith solve`

use crate::arguments::{MATRIX_HELP, Precision, Reading, Running, Tuning};
use crate::console::{Console, Progress};
use crate::hints::{HintFiles, Hints};
use crate::insight::page::Page;
use crate::insight::survey::{Origin, Survey};
use crate::outcome::{Failure, Status};
use crate::outputs::{page_file, page_name, solution_file};
use crate::process::signals;
use crate::rhs::{System, disclose_if_made_up};
use crate::system::{Input, MatrixSource, any_complex, with_scalar};
use krylith::{Context, Error, ErrorKind, Op, Options, Report, Scalar, Solver, SolverBuilder, Vector};
use serde_json::{Value, json};
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::time::Instant;

const EXAMPLES: &str = "\
Examples:
  krylith solve poisson3d:100
  krylith solve a.mtx --rhs b.mtx --out x.mtx
  krylith solve a.petsc --method gmres --pc ilu0 --rtol 1e-10 --json
  krylith solve stiffness.npz --rhs load.npy --coordinates xyz.npy --report solve.html

Exit status: 0 solved, 1 not solved, 2 bad input or usage, 3 solved to the limit of precision.";

/// Solve A x = b, and verify the answer
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Solve {
    #[arg(help = MATRIX_HELP)]
    matrix: PathBuf,
    /// One or more columns [default: the one stored with the matrix, else the matrix times ones]
    #[arg(long, value_name = "FILE")]
    rhs: Option<PathBuf>,
    /// The initial guess, with a column for each right-hand side or one for all [default: zero]
    #[arg(long, value_name = "FILE")]
    x0: Option<PathBuf>,
    /// Write the solution here: .mtx, .petsc, .npy, .npz or .txt
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Write a web page about the matrix and the solve, even if that fails
    #[arg(long, value_name = "FILE.html", value_parser = page_name())]
    report: Option<PathBuf>,
    /// The arithmetic
    #[arg(long, default_value = "double")]
    precision: Precision,
    #[command(flatten)]
    tuning: Tuning,
    #[command(flatten)]
    hints: HintFiles,
    #[command(flatten)]
    reading: Reading,
    #[command(flatten)]
    running: Running,
}

/// The files, with their headers read.
struct Inputs {
    matrix: MatrixSource,
    rhs: Option<Input>,
    x0: Option<Input>,
    hints: Hints,
}

pub fn run(arguments: &Solve, console: &Console) -> Result<Status, Failure> {
    let options = arguments.tuning.options(console.world())?;
    let context = arguments.running.context(console.world())?;
    let opener = arguments.reading.opener(&context, console);
    let inputs = Inputs {
        matrix: MatrixSource::open(&opener, &arguments.matrix)?.square()?,
        rhs: opener.optional(&arguments.rhs)?,
        x0: opener.optional(&arguments.x0)?,
        hints: arguments.hints.open(&opener)?,
    };
    let complex = inputs.matrix.is_complex() || inputs.hints.is_complex() || any_complex([&inputs.rhs, &inputs.x0]);
    with_scalar!(
        complex,
        arguments.precision == Precision::Single,
        solve(arguments, console, &context, options, inputs)
    )
}

fn guesses<T: Scalar>(console: &Console, given: Option<Input>, b: &[Vector<T>]) -> Result<Vec<Vector<T>>, Failure> {
    let Some(given) = given else { return Ok(b.iter().map(Vector::zeros_like).collect::<Result<_, _>>()?) };
    let (columns, needed) = (given.file.shape().1, b.len());
    if columns != 1 && columns != needed {
        return Err(given.refusal(format!("the file has {columns} columns, but there are {needed} right-hand sides")));
    }
    let mut x = given.vectors(console, b[0].layout())?;
    while x.len() < needed {
        x.push(x[0].duplicate()?);
    }
    Ok(x)
}

/// Shows the share of a factorisation that is done, now or in a later solve.
fn set_up<T: Scalar>(progress: &Progress, builder: SolverBuilder<T>) -> krylith::Result<Solver<T>> {
    let progress = progress.clone();
    let show = move |share: f64| {
        progress.set(share);
        progress.say(if share == 0.0 { "ordering".into() } else { format!("factoring, {:.0}%", 100.0 * share) });
    };
    builder.factor_progress(show).build()
}

/// Shows how much of the way to the tolerance the residual has come.
fn iterate<T: Scalar>(
    progress: &Progress,
    solver: &Solver<T>,
    rtol: f64,
    (b, x): (&[Vector<T>], &mut [Vector<T>]),
) -> krylith::Result<Report> {
    progress.set(0.0);
    progress.say("solving".into());
    // Watching several columns would make them run one by one.
    if !progress.is_shown() || b.len() > 1 {
        return solver.solve_many(Op::Plain, b, x);
    }
    solver.solve_observed(Op::Plain, b, x, |state| {
        progress.set(state.relative_residual().ln() / rtol.max(f64::EPSILON).ln());
        progress.say(format!("iteration {}, residual {:.1e}", state.iteration(), state.relative_residual()));
        ControlFlow::Continue(())
    })
}

fn solve<T: Scalar>(
    arguments: &Solve,
    console: &Console,
    context: &Context,
    options: Options,
    Inputs { matrix, rhs, x0, hints }: Inputs,
) -> Result<Status, Failure> {
    // The solution may take the place of the guess or of the right-hand side.
    let kept = || arguments.hints.paths().chain([&arguments.matrix]).chain(&arguments.tuning.config);
    let out = arguments.out.as_ref().map(|path| solution_file::<T>(context, path, kept(), [&rhs, &x0])).transpose()?;
    let vectors = [&arguments.rhs, &arguments.x0, &arguments.out].into_iter().flatten();
    let page = page_file(context, &arguments.report, kept().chain(vectors))?;
    let (start, origin, problem, rows) = (Instant::now(), Origin::of(&matrix), matrix.problem(), matrix.shape().0);
    [&rhs, &x0].into_iter().flatten().try_for_each(|input| input.check_rows(rows))?;
    let block_size = hints.block_size(rows, options.block_size)?;
    let System { a, b, rhs_origin } = System::<T>::load(context, console, matrix, block_size, rhs)?;
    let mut x = guesses(console, x0, &b)?;
    let builder = hints.load(console, &a, problem)?.options(&options);
    context.communicator().barrier()?;

    let (read, reading) = (start.elapsed(), context.counters());
    let out_of_memory = Err(Error::new(ErrorKind::OutOfMemory, ""));
    let exhausted = summary(context, &options, &out_of_memory, &rhs_origin, [read.as_secs_f64(), 0.0]);
    signals::begin_solving(if arguments.running.json { format!("{exhausted}\n") } else { String::new() });
    let progress = console.progress("choosing and setting up".into());
    let built = set_up(&progress, builder);
    let rtol = options.rtol.unwrap_or(if arguments.precision == Precision::Single { 1e-4 } else { 1e-8 });
    let solved = built.as_ref().map_err(Error::clone).and_then(|solver| iterate(&progress, solver, rtol, (&b, &mut x)));
    let seconds = [read, start.elapsed() - read].map(|time| time.as_secs_f64());
    drop((built, progress));
    signals::end_solving();

    let failure = solved.as_ref().err().cloned().map(Failure::of_solver);
    if let Some(failure) = failure.clone().filter(|failure| failure.status == Status::BadInput) {
        return Err(arguments.hints.with_place(failure));
    }
    if let Some(file) = page {
        let (_progress, mut page) = (console.progress("writing the report".into()), Page::default());
        page.solve(&solved, &rhs_origin, rtol, (seconds[0], reading));
        file.write_text(&page.finish(&Survey::new(origin, &a)?, &[]))?;
    }
    conclude(arguments, console, &solved, &rhs_origin, summary(context, &options, &solved, &rhs_origin, seconds))?;
    // Last, so that the file is replaced only if the exit status says so.
    if let Some(out) = out.filter(|_| solved.is_ok()) {
        let _progress = console.progress("writing the solution".into());
        out.write_vectors(&x)?;
    }
    failure.map_or(
        Ok(if solved.is_ok_and(|report| report.converged()) { Status::Done } else { Status::PrecisionLimit }),
        Err,
    )
}

/// The object of `--json`. All the time after reading counts as set-up or solve.
fn summary(
    context: &Context,
    options: &Options,
    solved: &krylith::Result<Report>,
    rhs_origin: &str,
    [read, rest]: [f64; 2],
) -> Value {
    let report = solved.as_ref().map_or_else(Error::report, Some);
    let mut summary = json!(report.unwrap_or(&Report::default()));
    if let (None, Err(fault)) = (report, solved) {
        let reason =
            if let ErrorKind::NotSolved(reason) = fault.kind() { json!(reason) } else { json!("out_of_memory") };
        let known = [
            ("reason", reason),
            ("relative_residual", Value::Null),
            ("method", json!(options.method)),
            ("preconditioner", json!(options.pc.kind)),
            ("device", json!(context.device().to_string())),
            ("ranks", json!(context.communicator().size())),
            ("threads", json!(context.threads())),
        ];
        known.into_iter().for_each(|(key, value)| summary[key] = value);
    }
    summary["rhs"] = json!(rhs_origin);
    summary["read_seconds"] = json!(read);
    summary["setup_seconds"] = json!((rest - report.map_or(0.0, Report::solve_seconds)).max(0.0));
    summary
}

fn conclude(
    arguments: &Solve,
    console: &Console,
    solved: &krylith::Result<Report>,
    rhs_origin: &str,
    summary: Value,
) -> Result<(), Failure> {
    if let Some(warning) = solved.as_ref().ok().and_then(Report::warning) {
        console.note(warning);
    }
    match solved.as_ref().map_or_else(Error::report, Some) {
        _ if arguments.running.json => console.print(summary),
        Some(report) => {
            let mut text = format!("{report}\n  rhs       {rhs_origin}");
            if solved.is_ok() && !report.notes().is_empty() {
                let options: Vec<_> = report.options().lines().filter(|line| !line.is_empty()).collect();
                text += &format!("\n  --config  {}", options.join("\n            "));
            }
            console.print(text)
        }
        None => {
            disclose_if_made_up(console, rhs_origin);
            Ok(())
        }
    }
}
