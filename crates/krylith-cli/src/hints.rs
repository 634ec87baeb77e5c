//! The files that tell a solver more about a system than its matrix does.

use crate::console::Console;
use crate::outcome::Failure;
use crate::system::{Input, MatrixSource, Opener, any_complex};
use krylith::memory::collected;
use krylith::{Error, ErrorKind, InputFile, Layout, Matrix, Problem, Scalar, Solver, SolverBuilder, Vector};
use std::path::PathBuf;

#[derive(clap::Args)]
#[command(about = None, next_help_heading = "More about the system")]
pub struct HintFiles {
    /// A column for each dimension, and a row for each node or unknown; multigrid makes rigid-body modes from it
    #[arg(long, value_name = "FILE")]
    coordinates: Option<PathBuf>,
    /// For ams on edge elements: a row for each unknown, and a column for each vertex of --coordinates
    #[arg(long, value_name = "FILE")]
    gradient: Option<PathBuf>,
    /// Build the preconditioner from this matrix instead
    #[arg(long, value_name = "FILE")]
    pc_matrix: Option<PathBuf>,
    /// Columns that the matrix maps to zero
    #[arg(long, value_name = "FILE")]
    null_space: Option<PathBuf>,
    /// Columns that the matrix nearly maps to zero, for multigrid
    #[arg(long, value_name = "FILE")]
    near_null: Option<PathBuf>,
    /// A whole number for each unknown; schur takes the highest as the constraint
    #[arg(long, value_name = "FILE")]
    fields: Option<PathBuf>,
}

/// The same, with their headers read.
pub struct Hints {
    coordinates: Option<Input>,
    gradient: Option<Input>,
    pc_matrix: Option<MatrixSource>,
    null_space: Option<Input>,
    near_null: Option<Input>,
    fields: Option<Input>,
}

impl HintFiles {
    pub fn paths(&self) -> impl Iterator<Item = &PathBuf> {
        [&self.coordinates, &self.gradient, &self.pc_matrix, &self.null_space, &self.near_null, &self.fields]
            .into_iter()
            .flatten()
    }

    /// Names the file of a gradient whose entries the solver refuses, since the solver knows no files.
    pub fn with_place(&self, failure: Failure) -> Failure {
        match &self.gradient {
            Some(path) if failure.message.contains("of the gradient") => {
                Failure { message: format!("{}: {failure}", path.display()), ..failure }
            }
            _ => failure,
        }
    }

    pub fn open(&self, opener: &Opener) -> Result<Hints, Failure> {
        Ok(Hints {
            coordinates: opener.optional(&self.coordinates)?,
            gradient: opener.optional(&self.gradient)?,
            pc_matrix: self.pc_matrix.as_ref().map(|path| MatrixSource::open(opener, path)?.square()).transpose()?,
            null_space: opener.optional(&self.null_space)?,
            near_null: opener.optional(&self.near_null)?,
            fields: opener.optional(&self.fields)?,
        })
    }
}

fn point_by_point(columns: &[Vector<f64>]) -> krylith::Result<Vec<f64>> {
    let slices = columns.iter().map(Vector::as_slice).collect::<krylith::Result<Vec<_>>>()?;
    Ok((0..slices[0].len()).flat_map(|point| slices.iter().map(move |column| column[point])).collect())
}

fn labels(console: &Console, input: Input, layout: &Layout) -> Result<Vec<u32>, Failure> {
    if input.file.shape().1 != 1 {
        return Err(input.refusal(format!("the file has {} columns, but one is needed", input.file.shape().1)));
    }
    let (path, values) = (input.path.clone(), input.vectors::<f64>(console, layout)?.remove(0).into_vec()?);
    let label = |(row, value): (usize, f64)| {
        Some(value as u32).filter(|&label| f64::from(label) == value).ok_or_else(|| {
            let message =
                format!("{}: row {}: the label {value} is not a whole number from 0", path.display(), row + 1);
            Error::new(ErrorKind::InvalidInput, message)
        })
    };
    Ok(console.world().agree(layout.owned().zip(values).map(label).collect())?)
}

fn check_gradient(gradient: &Input, coordinates: Option<&Input>, rows: usize) -> Result<(), Failure> {
    let (edges, vertices) = gradient.file.shape();
    if edges != rows {
        return Err(gradient.refusal(format!("the gradient has {edges} rows, but the matrix has {rows}")));
    }
    let coordinates =
        coordinates.ok_or_else(|| gradient.refusal("a gradient needs the --coordinates of its vertices"))?;
    let points = coordinates.file.shape().0;
    if points != vertices {
        let path = gradient.path.display();
        return Err(coordinates.refusal(format!(
            "the file has {points} rows, but needs one for each of the {vertices} columns of {path}"
        )));
    }
    Ok(())
}

/// Gives each rank the rows that it has of the matrix, where a block size may have moved the cuts. Collective.
fn gradient_in<T: Scalar>(console: &Console, input: Input, layout: &Layout) -> krylith::Result<Matrix<T>> {
    let gradient = input.read(console, InputFile::read_matrix)?;
    if gradient.layout() == layout {
        return Ok(gradient);
    }
    let rows = console.world().agree(collected(layout.owned()))?;
    let columns = console.world().agree(collected(gradient.column_layout().owned()))?;
    gradient.submatrix(&rows, &columns)
}

impl Hints {
    pub fn is_complex(&self) -> bool {
        self.pc_matrix.as_ref().is_some_and(MatrixSource::is_complex)
            || any_complex([&self.gradient, &self.null_space, &self.near_null])
    }

    /// Checks the sizes against a matrix with so many rows, and gives the block size that the ranks'
    /// shares must respect: the one that was `given`, or the unknowns for each row of coordinates.
    pub fn block_size(&self, rows: usize, given: Option<usize>) -> Result<Option<usize>, Failure> {
        [&self.null_space, &self.near_null, &self.fields]
            .into_iter()
            .flatten()
            .try_for_each(|file| file.check_rows(rows))?;
        if let Some(other) = self.pc_matrix.as_ref().map(|matrix| matrix.shape().0).filter(|&other| other != rows) {
            return Err(Failure::bad_input(format!("--pc-matrix has {other} rows, but {rows} are needed")));
        }
        self.gradient.iter().try_for_each(|gradient| check_gradient(gradient, self.coordinates.as_ref(), rows))?;
        let Some(input) = &self.coordinates else { return Ok(given) };
        let (points, dimensions) = input.file.shape();
        if !(1..=3).contains(&dimensions) {
            return Err(input.refusal(format!("coordinates need 1 to 3 columns, but the file has {dimensions}")));
        }
        // A gradient's vertices say nothing of the unknowns per node.
        if self.gradient.is_some() {
            return Ok(given);
        }
        match rows.checked_div(points).filter(|&size| size > 0 && size * points == rows) {
            Some(1) => Ok(given),
            Some(size) if given.is_none_or(|given| given == size) => Ok(Some(size)),
            _ => Err(input.refusal(format!(
                "the file has {points} rows, which is not one for each node or each of the {rows} unknowns"
            ))),
        }
    }

    /// A built-in `problem` brings its own coordinates and fields, if they matter.
    pub fn load<T: Scalar>(
        self,
        console: &Console,
        a: &Matrix<T>,
        problem: Option<Problem>,
    ) -> Result<SolverBuilder<T>, Failure> {
        let (context, layout, mut builder) = (a.context(), a.layout(), Solver::builder(a));
        let gradient = self.gradient.map(|input| gradient_in::<T>(console, input, layout)).transpose()?;
        let coordinates = match (self.coordinates, &gradient, problem) {
            (Some(input), Some(gradient), _) => input.vectors(console, gradient.column_layout())?,
            (Some(input), None, _) => {
                let points = layout.local_len() / (layout.global_len() / input.file.shape().0);
                input.vectors(console, &Layout::from_local_len(context.communicator(), points)?)?
            }
            (None, _, Some(problem)) if problem.with_block_size(a.block_size()).needs_coordinates() => {
                problem.coordinates(context, layout)?
            }
            _ => Vec::new(),
        };
        if !coordinates.is_empty() {
            builder = builder.coordinates(point_by_point(&coordinates)?, coordinates.len());
        }
        if let Some(matrix) = &gradient {
            builder = builder.gradient(matrix);
        }
        if let Some(source) = self.pc_matrix {
            builder = builder.pc_matrix(&source.load(context, console, Some(a.block_size()))?);
        }
        if let Some(input) = self.null_space {
            builder = builder.null_space(input.vectors(console, layout)?);
        }
        if let Some(input) = self.near_null {
            builder = builder.near_null(input.vectors(console, layout)?);
        }
        if let Some(input) = self.fields {
            builder = builder.fields(labels(console, input, layout)?);
        } else if let Some(problem) = problem.filter(|problem| problem.field_count() > 1) {
            builder = builder.fields(problem.fields(context, layout)?);
        }
        Ok(builder)
    }
}
