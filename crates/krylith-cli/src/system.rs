//! Loads a system from the files, or the built-in problem, that the arguments name.

use crate::console::Console;
use crate::outcome::Failure;
use krylith::{Context, ErrorKind, InputFile, Layout, Matrix, PetscScalar, Problem, Scalar, Vector};
use std::path::{Path, PathBuf};

/// Calls a generic function with the scalar type that is `complex` or not, and `single` or not.
macro_rules! with_scalar {
    ($complex:expr, $single:expr, $function:ident($($argument:expr),*)) => {
        match ($complex, $single) {
            (false, false) => $function::<f64>($($argument),*),
            (false, true) => $function::<f32>($($argument),*),
            (true, false) => $function::<krylith::Complex<f64>>($($argument),*),
            (true, true) => $function::<krylith::Complex<f32>>($($argument),*),
        }
    };
}
pub(crate) use with_scalar;

/// An open file.
pub struct Input {
    pub path: PathBuf,
    pub file: InputFile,
}

/// Opens files, and shows what they warn of. Each call is collective.
pub struct Opener<'a> {
    pub context: &'a Context,
    pub console: &'a Console,
    pub petsc_scalar: Option<PetscScalar>,
}

impl Opener<'_> {
    fn open(&self, path: &Path) -> krylith::Result<Input> {
        let file = match self.petsc_scalar {
            Some(scalar) => InputFile::open_as(self.context, path, scalar)?,
            None => InputFile::open(self.context, path)?,
        };
        for warning in file.warnings() {
            self.console.note(format_args!("warning: {}: {warning}", path.display()));
        }
        Ok(Input { path: path.into(), file })
    }

    pub fn optional(&self, path: &Option<PathBuf>) -> krylith::Result<Option<Input>> {
        let input = path.as_deref().map(|path| self.open(path)).transpose()?;
        Ok(input.map(|input| Input { file: input.file.with_row_as_column(), ..input }))
    }
}

impl Input {
    pub fn refusal(&self, cause: impl std::fmt::Display) -> Failure {
        Failure::bad_input(format!("{}: {cause}", self.path.display()))
    }

    /// Refuses a wrong length before any time is spent on reading the matrix.
    pub fn check_rows(&self, needed: usize) -> Result<(), Failure> {
        match self.file.shape() {
            (rows, _) if rows == needed => Ok(()),
            (1, columns) if columns == needed => {
                Err(self.refusal(format!("the file has 1 row of {needed} values: write them as a column")))
            }
            (rows, _) => Err(self.refusal(format!("the file has {rows} rows, but the matrix has {needed}"))),
        }
    }

    /// Runs `read` on the file, and shows how far it has got.
    pub fn read<R>(self, console: &Console, read: impl FnOnce(InputFile) -> R) -> R {
        let progress = console.progress(format!("reading {}", self.path.display()));
        read(self.file.with_progress(move |share| progress.set(share)))
    }

    pub fn vectors<T: Scalar>(self, console: &Console, layout: &Layout) -> Result<Vec<Vector<T>>, Failure> {
        if self.file.shape().1 == 0 {
            return Err(self.refusal("the file has no columns"));
        }
        Ok(self.read(console, |file| file.read_vectors(layout))?)
    }
}

pub fn any_complex<'a>(inputs: impl IntoIterator<Item = &'a Option<Input>>) -> bool {
    inputs.into_iter().flatten().any(|input| input.file.is_complex())
}

/// What a `MATRIX` argument stands for.
pub enum MatrixSource {
    File(Box<Input>),
    Problem(Problem),
}

impl MatrixSource {
    /// A file wins over a built-in problem of the same name. Collective.
    pub fn open(opener: &Opener, argument: &Path) -> Result<Self, Failure> {
        let fault = match opener.open(argument) {
            Ok(input) => return Ok(MatrixSource::File(Box::new(input))),
            Err(fault) => fault,
        };
        let text = argument.to_string_lossy();
        let names_problem = match text.split_once(':') {
            Some((name, _)) => name.chars().all(|letter| letter.is_alphanumeric() || letter == '_') && name.len() > 1,
            None => Problem::names().any(|name| name == text),
        };
        match fault.kind() {
            ErrorKind::Io if names_problem => Ok(MatrixSource::Problem(text.parse()?)),
            _ => Err(fault.into()),
        }
    }

    pub fn file(&self) -> Option<&InputFile> {
        match self {
            MatrixSource::File(input) => Some(&input.file),
            MatrixSource::Problem(_) => None,
        }
    }

    pub fn problem(&self) -> Option<Problem> {
        if let MatrixSource::Problem(problem) = self { Some(*problem) } else { None }
    }

    pub fn is_complex(&self) -> bool {
        self.file().is_some_and(InputFile::is_complex)
    }

    pub fn is_single(&self) -> bool {
        self.file().is_some_and(InputFile::is_single_precision)
    }

    pub fn shape(&self) -> (usize, usize) {
        match self {
            MatrixSource::File(input) => input.file.shape(),
            MatrixSource::Problem(problem) => (problem.rows(), problem.rows()),
        }
    }

    /// Refuses a rectangular matrix before any time is spent on reading it.
    pub fn square(self) -> Result<Self, Failure> {
        match (&self, self.shape()) {
            (MatrixSource::File(input), (rows, columns)) if rows != columns && !input.file.is_columns_only() => {
                Err(input.refusal(format!("the matrix must be square, but has {rows} rows and {columns} columns")))
            }
            _ => Ok(self),
        }
    }

    /// The matrix alone, whatever is stored after it.
    pub fn load<T: Scalar>(
        self,
        context: &Context,
        console: &Console,
        block_size: Option<usize>,
    ) -> krylith::Result<Matrix<T>> {
        match self {
            MatrixSource::File(input) => input.read(console, |file| in_blocks(file, block_size).read_matrix()),
            MatrixSource::Problem(problem) => {
                let _progress = console.progress(format!("making {problem}"));
                block_size.into_iter().fold(problem, Problem::with_block_size).matrix(context)
            }
        }
    }

    /// The matrix, and the vectors that are stored with it.
    pub fn load_with_vectors<T: Scalar>(
        self,
        context: &Context,
        console: &Console,
        block_size: Option<usize>,
    ) -> krylith::Result<(Matrix<T>, Vec<Vector<T>>)> {
        match self {
            MatrixSource::File(input) => input.read(console, |file| in_blocks(file, block_size).read_system()),
            problem => Ok((problem.load(context, console, block_size)?, Vec::new())),
        }
    }
}

fn in_blocks(file: InputFile, block_size: Option<usize>) -> InputFile {
    block_size.into_iter().fold(file, InputFile::with_block_size)
}

impl std::fmt::Display for MatrixSource {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            MatrixSource::File(input) => input.path.display().fmt(f),
            MatrixSource::Problem(problem) => write!(f, "{problem}"),
        }
    }
}
