//! `krylith selftest`: each check is one computation, made on the device and on the CPU.

mod factors;
mod matrices;
mod samples;
mod setup;
mod solvers;
mod trial;
mod vectors;

use crate::arguments::Running;
use crate::console::Console;
use crate::outcome::{Failure, Status};
use clap::ValueEnum;
use krylith::{Communicator, Complex, Context, Device, Error, ErrorKind};
use serde_json::json;
use trial::{Number, Trial};

const EXAMPLES: &str = "\
Examples:
  krylith selftest --device cuda
  krylith selftest --device opencl --scalar f64 --rows 2000000 products triangles

Exit status: 0 if the device agrees with the CPU in every check, 1 if not, 2 if it cannot be opened.";

#[derive(Clone, Copy, ValueEnum)]
enum Check {
    Vectors,
    Reductions,
    Grids,
    Products,
    Blocks,
    Triangles,
    Factors,
    Columns,
    Memory,
    Algebra,
    Multigrid,
    Preconditioners,
    Methods,
}

#[derive(Clone, Copy, ValueEnum)]
enum Kind {
    F32,
    F64,
    Complex32,
    Complex64,
}

/// Check a GPU's kernels against the CPU's, in every scalar type
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Selftest {
    /// Run only these [default: all]
    #[arg(value_name = "CHECK")]
    checks: Vec<Check>,
    /// Use only this type; a complex one is named by the bits of each part [default: all]
    #[arg(long, value_name = "TYPE")]
    scalar: Vec<Kind>,
    /// The size of the vectors and matrices
    #[arg(long, value_name = "N", default_value_t = 100_000, value_parser = clap::value_parser!(u32).range(100..=20_000_000))]
    rows: u32,
    #[command(flatten)]
    running: Running,
}

fn name(value: impl ValueEnum) -> String {
    value.to_possible_value().expect("none is hidden").get_name().into()
}

fn named_or_all<V: ValueEnum>(named: &[V]) -> &[V] {
    if named.is_empty() { V::value_variants() } else { named }
}

/// Returns how many results agreed.
fn compare<T: Number>(check: Check, rows: usize, [device, cpu]: [&Context; 2]) -> krylith::Result<usize> {
    let compute = match check {
        Check::Vectors => vectors::updates,
        Check::Reductions => vectors::reductions,
        Check::Grids => vectors::grids,
        Check::Products => matrices::products,
        Check::Blocks => matrices::blocks,
        Check::Triangles => matrices::triangles,
        Check::Factors => factors::incomplete,
        Check::Columns => matrices::columns,
        Check::Memory => matrices::device_memory,
        Check::Algebra => setup::algebra,
        Check::Multigrid => setup::multigrid,
        Check::Preconditioners => solvers::preconditioners,
        Check::Methods => solvers::methods,
    };
    let [mut found, mut expected] = [device, cpu].map(|context| Trial::<T>::new(context, rows));
    compute(&mut found)?;
    compute(&mut expected)?;
    found.compare_with(&expected).map_err(|difference| Error::new(ErrorKind::Device, difference))
}

pub fn run(arguments: &Selftest, console: &Console) -> Result<Status, Failure> {
    // Each rank tests its own device, alone.
    let shared = arguments.running.context(console.world())?;
    let (Some(index), Some(info)) = (shared.device_index(), shared.device_info()) else {
        return Err(Failure::bad_input(
            "selftest compares a device with the CPU: give --device cuda or --device opencl",
        ));
    };
    let alone = Context::builder().communicator(Communicator::single()).threads(shared.threads());
    let device = console.world().agree(alone.clone().device(shared.device()).device_index(index).build())?;
    let cpu = console.world().agree(alone.device(Device::Cpu).build())?;
    let show = |line: String| if arguments.running.json { Ok(()) } else { console.print(line) };
    show(format!("{} device {index} ({}) against the CPU, on {} rows", shared.device(), info.name(), arguments.rows))?;

    let (mut checks, mut failed) = (Vec::new(), 0);
    for &kind in named_or_all(&arguments.scalar) {
        let compare = match kind {
            Kind::F32 => compare::<f32>,
            Kind::F64 => compare::<f64>,
            Kind::Complex32 => compare::<Complex<f32>>,
            Kind::Complex64 => compare::<Complex<f64>>,
        };
        for &check in named_or_all(&arguments.checks) {
            let outcome = console.world().agree(compare(check, arguments.rows as usize, [&device, &cpu]));
            let verdict = outcome
                .as_ref()
                .map_or_else(|fault| format!("FAILED: {fault}"), |count| format!("ok, {count} results"));
            show(format!("{:11}{:17}{verdict}", name(kind), name(check)))?;
            failed += usize::from(outcome.is_err());
            let failure = outcome.err().map(|fault| fault.to_string());
            checks.push(json!({ "scalar": name(kind), "check": name(check), "failure": failure }));
        }
    }
    console.print(match arguments.running.json {
        true => json!({ "device": shared.device().to_string(), "name": info.name(), "passed": failed == 0, "checks": checks }).to_string(),
        false => format!("{} of {} checks passed", checks.len() - failed, checks.len()),
    })?;
    Ok(if failed == 0 { Status::Done } else { Status::NotSolved })
}
