//! The command line.

use crate::commands::{
    bench::Bench, convert::Convert, devices::Devices, info::Info, lstsq::Lstsq, selftest::Selftest, solve::Solve,
    trisolve::Trisolve,
};
use crate::console::Console;
use crate::system::Opener;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, Parser, Subcommand, ValueEnum};
use encoding_rs_io::DecodeReaderBytes;
use krylith::{
    Communicator, Context, ContextBuilder, Device, Error, ErrorKind, Method, Options, PetscScalar, PreconditionerKind,
    Reduce,
};
use std::io::Read;
use std::path::{Path, PathBuf};

const MOST_CONFIG_BYTES: u64 = 1 << 20;

pub const MATRIX_HELP: &str = "\
A file (Matrix Market, PETSc binary, Rutherford-Boeing, MATLAB, hypre IJ, .npz, .npy or a SuiteSparse .tar.gz;
gzipped or not; FILE:NAME picks a variable), or a built-in problem NAME:SIDE:
poisson2d, poisson3d, diffusion, anisotropic, convection, coupled, elasticity, mixed_elasticity or poroelasticity";

const EXAMPLES: &str = "\
Examples:
  krylith solve poisson3d:100                      a million unknowns, with no options
  krylith solve a.mtx --rhs b.mtx --out x.mtx      your own system
  krylith info a.mtx                               what the matrix is like, and how it would be solved
  mpirun -n 8 krylith solve a.petsc                on 8 ranks

Exit status: 0 solved, 1 not solved, 2 bad input or usage, 3 solved to the limit of precision.";

/// Solves large sparse linear systems on CPU threads, GPUs and MPI ranks, and verifies the answer
#[derive(Parser)]
#[command(name = "krylith", version, after_help = EXAMPLES)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    Solve(Box<Solve>),
    Lstsq(Lstsq),
    Trisolve(Trisolve),
    Bench(Bench),
    Convert(Convert),
    Info(Info),
    Devices(Devices),
    Selftest(Selftest),
    /// Print a script that completes this command in a shell
    #[command(after_help = "Example:\n  source <(krylith completions bash)")]
    Completions {
        shell: clap_complete::Shell,
    },
}

/// The flags that set [`Options`].
#[derive(Args)]
#[command(about = None, next_help_heading = "Solver")]
pub struct Tuning {
    /// The method; one that is named is never replaced [default: auto]
    #[arg(long, value_name = "M", value_parser = one_of::<Method>(Method::NAMES))]
    method: Option<Method>,
    /// The preconditioner; one that is named is never replaced [default: auto]
    #[arg(long, value_name = "P", value_parser = one_of::<PreconditionerKind>(PreconditionerKind::NAMES))]
    pc: Option<PreconditionerKind>,
    /// The tolerance on |b - Ax| / |b| [default: 1e-8, or 1e-4 in single precision]
    #[arg(long, value_name = "R", allow_negative_numbers = true)]
    rtol: Option<f64>,
    /// The tolerance on |b - Ax|; the larger of the two holds [default: 0]
    #[arg(long, value_name = "A", allow_negative_numbers = true)]
    atol: Option<f64>,
    /// The most iterations, not restarts [default: 10000]
    #[arg(long, value_name = "N")]
    max_iters: Option<usize>,
    /// The iterations between GMRES restarts [default: 30]
    #[arg(long, value_name = "M")]
    restart: Option<usize>,
    /// The unknowns per node
    #[arg(long, value_name = "B")]
    block_size: Option<usize>,
    /// Any of the options, as TOML; flags override it
    #[arg(long, value_name = "FILE.toml")]
    pub config: Option<PathBuf>,
}

fn read_config(path: &Path) -> krylith::Result<String> {
    let (mut text, place) = (String::new(), path.display());
    let read = std::fs::File::open(path)
        .and_then(|file| DecodeReaderBytes::new(file).take(MOST_CONFIG_BYTES + 1).read_to_string(&mut text));
    match read.map_err(|cause| Error::new(ErrorKind::Io, format!("{place}: cannot read: {cause}")))? as u64 {
        0..=MOST_CONFIG_BYTES => Ok(text),
        _ => Err(Error::new(ErrorKind::InvalidInput, format!("{place}: the options are past the limit of 1 MiB"))),
    }
}

/// Rank 0 reads the file, which the others may not see. Collective.
fn shared_config(world: &Communicator, path: &Path) -> krylith::Result<Options> {
    let own = world.agree(if world.rank() == 0 { read_config(path) } else { Ok(String::new()) })?;
    let mut letters: Vec<u32> = own.chars().map(u32::from).collect();
    letters.resize(world.all_reduce(Reduce::Maximum, letters.len())?, 0);
    world.all_reduce_slice(Reduce::Maximum, &mut letters)?;
    let text: String = letters.into_iter().filter_map(char::from_u32).collect();
    Options::from_toml(&text).map_err(|fault| Error::new(fault.kind(), format!("{}: {fault}", path.display())))
}

impl Tuning {
    /// Collective.
    pub fn options(&self, world: &Communicator) -> krylith::Result<Options> {
        let mut options =
            self.config.as_deref().map(|path| shared_config(world, path)).transpose()?.unwrap_or_default();
        options.method = self.method.unwrap_or(options.method);
        options.pc.kind = self.pc.unwrap_or(options.pc.kind);
        options.rtol = self.rtol.or(options.rtol);
        options.atol = self.atol.unwrap_or(options.atol);
        options.max_iters = self.max_iters.unwrap_or(options.max_iters);
        options.restart = self.restart.unwrap_or(options.restart);
        options.block_size = self.block_size.or(options.block_size);
        Ok(options)
    }
}

/// How files are read.
#[derive(Args)]
#[command(about = None, next_help_heading = "Reading")]
pub struct Reading {
    /// The type of the values in all PETSc files [default: told from their content]
    #[arg(long, value_name = "TYPE", value_parser = one_of::<PetscScalar>(PetscScalar::NAMES))]
    petsc_scalar: Option<PetscScalar>,
}

impl Reading {
    pub fn opener<'a>(&self, context: &'a Context, console: &'a Console) -> Opener<'a> {
        Opener { context, console, petsc_scalar: self.petsc_scalar }
    }
}

/// Where a command runs, and how it answers.
#[derive(Args)]
#[command(about = None, next_help_heading = "Running")]
pub struct Running {
    /// Threads on each rank [default: the node's cores, shared among its ranks, up to OMP_NUM_THREADS]
    #[arg(long, value_name = "T")]
    threads: Option<usize>,
    /// Where the kernels run; there is no fallback
    #[arg(long, default_value = "cpu", value_parser = one_of::<Device>(&["cpu", "cuda", "opencl"]))]
    device: Device,
    /// The device's number in `krylith devices` [default: a node's ranks take its GPUs in turn]
    #[arg(long, value_name = "N")]
    device_index: Option<usize>,
    /// Print one JSON object instead of text
    #[arg(long)]
    pub json: bool,
}

impl Running {
    pub fn context(&self, world: &Communicator) -> krylith::Result<Context> {
        let builder = builder(world, self.threads).device(self.device);
        self.device_index.into_iter().fold(builder, ContextBuilder::device_index).build()
    }
}

pub fn builder(world: &Communicator, threads: Option<usize>) -> ContextBuilder {
    threads.into_iter().fold(Context::builder().communicator(world.clone()), ContextBuilder::threads)
}

/// Parses a word with the library, and lets help and completions list the choices.
pub fn one_of<T>(words: &'static [&'static str]) -> impl TypedValueParser<Value = T>
where
    T: std::str::FromStr<Err = krylith::Error> + Clone + Send + Sync + 'static,
{
    PossibleValuesParser::new(words).try_map(|word| word.parse::<T>())
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Precision {
    Single,
    Double,
}
