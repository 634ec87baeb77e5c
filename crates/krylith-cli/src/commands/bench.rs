//! `krylith bench`

use crate::arguments::{MATRIX_HELP, Precision, Reading, Running};
use crate::console::{Console, grouped};
use crate::outcome::{Failure, Status};
use crate::system::{MatrixSource, with_scalar};
use krylith::{
    Context, Device, ErrorKind, Layout, Matrix, Method, Operator, Options, PointBlockJacobi, Preconditioner,
    PreconditionerKind, Reduce, Reductions, Result, Scalar, Triangle, TriangularSolve, Vector,
};
use serde_json::json;
use std::path::PathBuf;
use std::time::Instant;

const CALLS: usize = 31;
/// On a device a timing spans so many queued calls and one wait, whose latency would rival a kernel.
const QUEUED_CALLS: u32 = 8;
/// The copy is as long as the matrix has entries, up to this many for each rank.
const LONGEST_COPY: usize = 1 << 25;

const EXAMPLES: &str = "\
Examples:
  krylith bench poisson3d:100
  krylith bench a.petsc --block-size 3 --device cuda --json";

/// Time the kernels on a matrix, beside the speed of a plain copy
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Bench {
    #[arg(help = MATRIX_HELP)]
    matrix: PathBuf,
    /// The unknowns per node, for point-block Jacobi and ILU(0) by blocks
    #[arg(long, value_name = "B")]
    block_size: Option<usize>,
    /// The arithmetic [default: the file's]
    #[arg(long)]
    precision: Option<Precision>,
    #[command(flatten)]
    reading: Reading,
    #[command(flatten)]
    running: Running,
}

/// One call of a kernel, over all ranks.
#[derive(Clone, Copy)]
struct Timing {
    seconds: f64,
    bytes: u64,
}

impl Timing {
    fn bandwidth(self) -> f64 {
        self.bytes as f64 / self.seconds
    }
}

/// The median call, each lasting as long as on the slowest rank.
fn time(context: &Context, call: &mut dyn FnMut() -> Result<()>) -> Result<Timing> {
    // The first call chooses the storage format, and on a device compiles the kernel.
    call()?;
    context.synchronize()?;
    let queued = if context.device() == Device::Cpu { 1 } else { QUEUED_CALLS };
    let (ranks, before, mut seconds) = (context.communicator(), context.counters(), [0.0; CALLS]);
    for seconds in &mut seconds {
        ranks.barrier()?;
        let start = Instant::now();
        (0..queued).try_for_each(|_| call())?;
        context.synchronize()?;
        *seconds = start.elapsed().as_secs_f64() / f64::from(queued);
    }
    let bytes =
        ranks.all_reduce(Reduce::Sum, context.counters().since(&before).bytes() / CALLS as u64 / u64::from(queued))?;
    ranks.all_reduce_slice(Reduce::Maximum, &mut seconds)?;
    seconds.sort_by(f64::total_cmp);
    Ok(Timing { seconds: seconds[CALLS / 2], bytes })
}

fn time_copy<T: Scalar>(a: &Matrix<T>) -> Result<Timing> {
    let (context, ranks) = (a.context(), a.context().communicator());
    let layout = Layout::even(ranks, a.entry_count().min(LONGEST_COPY * ranks.size()), 1)?;
    let (mut from, mut to) = (Vector::<T>::zeros(context, &layout)?, Vector::zeros(context, &layout)?);
    from.fill_random(1)?;
    time(context, &mut || to.copy_from(&from))
}

pub fn run(arguments: &Bench, console: &Console) -> Result<Status, Failure> {
    let context = arguments.running.context(console.world())?;
    let source = MatrixSource::open(&arguments.reading.opener(&context, console), &arguments.matrix)?.square()?;
    let single = arguments.precision.map_or(source.is_single(), |precision| precision == Precision::Single);
    with_scalar!(source.is_complex(), single, bench(arguments, console, &context, source))
}

fn bench<T: Scalar>(
    arguments: &Bench,
    console: &Console,
    context: &Context,
    source: MatrixSource,
) -> Result<Status, Failure> {
    let a = source.load::<T>(context, console, arguments.block_size)?;
    let progress = console.progress("timing".into());
    let (mut x, mut y) = (a.zero_vector()?, a.zero_vector()?);
    x.fill_random(1)?;
    let mut ilu = Options::default();
    (ilu.method, ilu.pc.kind, ilu.block_size) = (Method::Gmres, PreconditionerKind::Ilu0, Some(a.block_size()));
    // Before any timing, so that a block size past its limit is refused at once.
    let factors = match Preconditioner::new(&a, &ilu) {
        Err(fault) if fault.kind() == ErrorKind::Unsupported && a.block_size() > 1 => return Err(fault.into()),
        factors => factors,
    };
    let mut apply = |operator: &dyn Operator<T>| time(context, &mut || operator.apply(&x, &mut y));
    let mut kernels = vec![
        ("spmv", apply(&a)),
        ("lower_solve", TriangularSolve::new(&a, Triangle::Lower).and_then(|lower| apply(&lower))),
        ("ilu0_apply", factors.and_then(|factors| apply(&factors))),
        ("pbjacobi_apply", PointBlockJacobi::new(&a, a.block_size()).and_then(|blocks| apply(&blocks))),
    ];
    y.fill_random(2)?;
    kernels.push(("dot", time(context, &mut || Reductions::new().dot(&x, &y).begin().map(drop))));
    kernels.push(("axpy", time(context, &mut || y.axpy(T::ONE + T::ONE, &x))));
    let copy = time_copy(&a)?;
    drop(progress);
    show(arguments, console, context, [a.shape().0, a.entry_count(), a.block_size()], kernels, copy)
}

fn show(
    arguments: &Bench,
    console: &Console,
    context: &Context,
    [rows, entries, block_size]: [usize; 3],
    kernels: Vec<(&str, Result<Timing>)>,
    copy: Timing,
) -> Result<Status, Failure> {
    let (device, ranks, threads) = (context.device().to_string(), context.communicator().size(), context.threads());
    let mut text = format!(
        "{} rows and {} entries on {device}; ranks {ranks}, threads {threads}; median of {CALLS} calls\n\
         {:16}{:>10}{:>9}{:>9}",
        grouped(rows),
        grouped(entries),
        "kernel",
        "ms",
        "GB/s",
        "of copy"
    );
    let mut object = json!({
        "rows": rows, "entries": entries, "block_size": block_size, "device": device, "ranks": ranks, "threads": threads,
        "copy_bytes_per_second": copy.bandwidth(),
    });
    let line = |name: &str, timing: Timing| {
        let (speed, share) = (timing.bandwidth() / 1e9, 100.0 * timing.bandwidth() / copy.bandwidth());
        format!("\n{name:16}{:10.4}{speed:9.1}{share:8.0}%", 1e3 * timing.seconds)
    };
    for (name, timing) in kernels {
        // A zero on the diagonal rules out some kernels, but not the others.
        let timing = match timing {
            Err(fault) if matches!(fault.kind(), ErrorKind::NotSolved(_) | ErrorKind::Unsupported) => {
                console.note(format_args!("{name} is left out: {fault}"));
                None
            }
            timing => Some(timing.map_err(Failure::of_solver)?),
        };
        text.extend(timing.map(|timing| line(name, timing)));
        object[format!("{name}_seconds")] = json!(timing.map(|timing| timing.seconds));
        object[format!("{name}_share_of_copy")] = json!(timing.map(|timing| timing.bandwidth() / copy.bandwidth()));
    }
    console.print(if arguments.running.json { object.to_string() } else { text + &line("copy", copy) })?;
    Ok(Status::Done)
}
