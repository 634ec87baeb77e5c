//! `krylith convert`

use crate::arguments::{self, MATRIX_HELP, Reading};
use crate::console::Console;
use crate::outcome::{Failure, Status};
use crate::outputs::{apart, has_extension};
use crate::system::{Input, MatrixSource, any_complex, with_scalar};
use krylith::{Context, InputFile, Layout, OutputFile, Problem, Scalar, Vector};
use std::path::PathBuf;

const EXAMPLES: &str = "\
Examples:
  krylith convert a.mtx.gz a.petsc                 a format that is read much faster
  krylith convert a.npz a.petsc --rhs b.npy        a matrix and its right-hand side in one file
  krylith convert elasticity:30 a.mtx --coordinates xyz.mtx
  krylith convert mixed_elasticity:10 a.mtx --coordinates xyz.mtx --fields labels.mtx";

/// Write a matrix or vectors in another format
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Convert {
    #[arg(value_name = "IN", help = MATRIX_HELP)]
    input: PathBuf,
    /// The extension gives the format: .mtx, .petsc, .npz, .npy or .txt, and then perhaps .gz
    #[arg(value_name = "OUT")]
    output: PathBuf,
    /// Vectors to store after the matrix, in a .petsc file
    #[arg(long, value_name = "FILE")]
    rhs: Option<PathBuf>,
    /// Write the coordinates of a built-in problem to this file too
    #[arg(long, value_name = "FILE")]
    coordinates: Option<PathBuf>,
    /// Write the field labels of a built-in problem to this file too
    #[arg(long, value_name = "FILE")]
    fields: Option<PathBuf>,
    /// Threads on each rank [default: the node's cores, shared among its ranks]
    #[arg(long, value_name = "T")]
    threads: Option<usize>,
    #[command(flatten)]
    reading: Reading,
}

pub fn run(arguments: &Convert, console: &Console) -> Result<Status, Failure> {
    let context = arguments::builder(console.world(), arguments.threads).build()?;
    let opener = arguments.reading.opener(&context, console);
    let source = MatrixSource::open(&opener, &arguments.input)?;
    let rhs = opener.optional(&arguments.rhs)?;
    let (complex, single) = (source.is_complex() || any_complex([&rhs]), source.is_single() && rhs.is_none());
    with_scalar!(complex, single, convert(arguments, console, &context, source, rhs))?;
    Ok(Status::Done)
}

fn convert<T: Scalar>(
    arguments: &Convert,
    console: &Console,
    context: &Context,
    source: MatrixSource,
    rhs: Option<Input>,
) -> Result<(), Failure> {
    let (path, problem, (rows, columns)) = (&arguments.output, source.problem(), source.shape());
    for (wanted, what) in [(&arguments.coordinates, "coordinates"), (&arguments.fields, "field labels")] {
        if wanted.is_some() && problem.is_none() {
            return Err(Failure::bad_input(format!("only a built-in problem has {what} to write")));
        }
    }
    let out = apart(OutputFile::create(context, path)?, &arguments.rhs)?;
    let has_vectors = source.file().is_some_and(|file| file.stored_vector_count() > 0);
    let keeps_vectors = has_vectors && rhs.is_none() && has_extension(path, ".petsc");
    let dropped = (has_vectors && !keeps_vectors).then_some("the vectors after its matrix");
    if let Some(lost) = dropped.or(source.file().and_then(InputFile::unread))
        && out.replaces(&arguments.input)?
    {
        let cause = format!("writing there would replace the input, and lose {lost}: choose another name");
        return Err(Failure::bad_input(format!("{}: {cause}", path.display())));
    }
    let coordinates_file = arguments.coordinates.as_ref().map(|path| OutputFile::create(context, path)).transpose()?;
    let coordinates_file = coordinates_file.map(|file| apart(file, arguments.rhs.iter().chain([path]))).transpose()?;
    let fields_file = arguments.fields.as_ref().map(|path| OutputFile::create(context, path)).transpose()?;
    let others = arguments.rhs.iter().chain([path]).chain(&arguments.coordinates);
    let fields_file = fields_file.map(|file| apart(file, others)).transpose()?;
    if let Some(left_out) = source.file().and_then(InputFile::left_out) {
        console.note(format_args!("left out of {}: {left_out}", arguments.input.display()));
    }
    let writing = || console.progress(format!("writing {}", path.display()));
    // PETSc's and SciPy's readers expect a square matrix to be sparse.
    let wants_matrix = rows == columns && rows > 1 && (has_extension(path, ".petsc") || has_extension(path, ".npz"));
    let wants_dense = has_extension(path, ".npy") || has_extension(path, ".txt");
    let stays_dense = source.file().is_some_and(|file| file.is_dense() && !wants_matrix);
    // Several plain columns may be a sparse matrix that has lost its banner, which loading reports.
    let ambiguous = columns > 1 && source.file().is_some_and(InputFile::is_columns_only);
    let source = match source {
        MatrixSource::File(input) if ((stays_dense && !ambiguous) || wants_dense) && columns > 0 && rhs.is_none() => {
            let vectors = input.vectors::<T>(console, &Layout::even(context.communicator(), rows, 1)?)?;
            let _progress = writing();
            return Ok(out.write_vectors(&vectors)?);
        }
        source => source,
    };
    let (a, mut vectors) = match keeps_vectors {
        true => source.load_with_vectors::<T>(context, console, None)?,
        false => (source.load(context, console, None)?, Vec::new()),
    };
    if dropped.is_some() {
        let why = if rhs.is_some() { "--rhs takes their place" } else { "only a .petsc file holds both" };
        console.note(format_args!("the vectors after the matrix are left out, since {why}"));
    }
    if let Some(rhs) = rhs {
        vectors = rhs.vectors(console, a.layout())?;
    }
    let _progress = writing();
    let placed = problem.filter(|_| coordinates_file.is_some());
    let coordinates = placed.map(|problem| problem.coordinates::<f64>(context, a.layout())).transpose()?;
    let labelled = problem.filter(|_| fields_file.is_some());
    let labels = labelled.map(|problem| label_column(problem, context, a.layout())).transpose()?;
    out.write_system(&a, &vectors)?;
    if let Some((file, columns)) = coordinates_file.zip(coordinates) {
        file.write_vectors(&columns)?;
    }
    if let Some((file, column)) = fields_file.zip(labels) {
        file.write_vectors(&[column])?;
    }
    Ok(())
}

fn label_column(problem: Problem, context: &Context, layout: &Layout) -> krylith::Result<Vector<f64>> {
    let labels = problem.fields(context, layout)?;
    Vector::from_vec(context, labels.into_iter().map(f64::from).collect())
}
