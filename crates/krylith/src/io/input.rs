//! Opens a file of any format, and reads it as a matrix or as vectors.

use super::entry::largest;
use super::header::Header;
use super::numpy::NumpyFile;
use super::petsc::scalar::PetscScalar;
use super::petsc::{self, PetscFile};
use super::relay::{self, Destination};
use super::sink::{MatrixSink, Sink, VectorSink};
use super::source::Source;
use super::text::Text;
use super::{limits, share_rows, text};
use crate::base::error::{Error, ErrorKind, Result, ensure, invalid};
use crate::base::scalar::Scalar;
use crate::comm::layout::Layout;
use crate::data::context::Context;
use crate::data::matrix::Matrix;
use crate::data::vector::Vector;
use std::path::{Path, PathBuf};

/// What a rank reads from.
enum Body {
    Text(Text),
    Petsc(PetscFile),
    Numpy(NumpyFile),
}

/// Forms in which matrices often come, but which are not read: a mark, its place, and the remedy.
const OTHER_FORMATS: [(&[u8], usize, &str); 6] = [
    (b"ustar", 257, "a tar archive: unpack it, and name the .mtx file inside"),
    (b"BZh", 0, "compressed by bzip2: unpack it, or use gzip"),
    (b"\xfd7zXZ", 0, "compressed by xz: unpack it, or use gzip"),
    (b"\x28\xb5\x2f\xfd", 0, "compressed by zstd: unpack it, or use gzip"),
    (b"MATLAB", 0, "a MATLAB file: save the matrix in Matrix Market form"),
    (b"\x89HDF", 0, "an HDF5 file: save the matrix in Matrix Market form"),
];

fn open_body(path: &Path, petsc_scalar: Option<PetscScalar>, ranks: usize) -> Result<(Header, Body)> {
    let source = Source::open(path)?;
    for (mark, at, remedy) in OTHER_FORMATS {
        // A comment may hold a mark's word by chance, but text has no zero bytes.
        let found = source.start.get(at..at + mark.len()) == Some(mark) && (at == 0 || source.start.contains(&0));
        ensure!(!found, "this is {remedy}");
    }
    if let Some(index_bytes) = petsc::index_bytes(&source.start) {
        let may_be_shared = ranks > 1 && source.is_plain();
        let (header, file) = PetscFile::open(source.into_contents(&[])?, index_bytes, petsc_scalar)?;
        let outline = may_be_shared.then(|| file.outline()).flatten();
        return Ok((Header { outline, ..header }, Body::Petsc(file)));
    }
    let archive = source.start.starts_with(b"PK\x03\x04");
    if archive || source.start.starts_with(b"\x93NUMPY") {
        return NumpyFile::open(source.into_contents(&[])?, archive).map(|(header, file)| (header, Body::Numpy(file)));
    }
    text::open(source).map(|(header, text)| (header, Body::Text(text)))
}

/// An open file whose header has been read: Matrix Market, PETSc binary, `.npz`, `.npy`, CSV or plain
/// columns of numbers, gzipped or not. The format is told by the content.
///
/// [`Matrix::read`] and [`Vector::read`] serve when the scalar type is known beforehand. Only rank 0
/// needs to see the file, and no rank holds more than its own rows. NaN and infinity are refused.
///
/// ```
/// use krylith::{Context, InputFile};
///
/// # let folder = tempfile::tempdir().unwrap();
/// # let path = folder.path().join("a.mtx");
/// std::fs::write(&path, "%%MatrixMarket matrix coordinate real symmetric\n2 2 2\n1 1 4\n2 1 -1\n").unwrap();
/// let file = InputFile::open(&Context::default(), &path)?;
/// assert_eq!((file.shape(), file.is_complex()), ((2, 2), false));
/// assert_eq!(file.read_matrix::<f32>()?.entry_count(), 3);
/// # Ok::<(), krylith::Error>(())
/// ```
pub struct InputFile {
    context: Context,
    path: PathBuf,
    header: Header,
    body: Option<Body>,
    block_size: Option<usize>,
    progress: Box<dyn Fn(f64) + Send>,
}

impl InputFile {
    /// Opens a file or a pipe, and reads its header. Collective.
    pub fn open(context: &Context, path: impl AsRef<Path>) -> Result<Self> {
        Self::open_path(context, path.as_ref(), None)
    }

    /// The same, but if it is a PETSc file, its values have this type. Collective.
    pub fn open_as(context: &Context, path: impl AsRef<Path>, scalar: PetscScalar) -> Result<Self> {
        Self::open_path(context, path.as_ref(), Some(scalar))
    }

    fn open_path(context: &Context, path: &Path, petsc_scalar: Option<PetscScalar>) -> Result<Self> {
        let communicator = context.communicator();
        let open = || open_body(path, petsc_scalar, communicator.size()).map_err(|fault| fault.within(path.display()));
        let opened = (communicator.rank() == 0).then(open);
        let (header, mut body) = communicator.agree(opened.transpose())?.unzip();
        let garbled = |cause: serde_json::Error| Error::new(ErrorKind::Communication, cause.to_string());
        let shared = communicator.broadcast(serde_json::to_vec(&header).map_err(garbled)?, 0)?;
        let mut header: Header = serde_json::from_slice(&shared).map_err(garbled)?;
        if let Some(outline) = &header.outline {
            body = body.or_else(|| outline.open(path).map(Body::Petsc));
            if communicator.any(body.is_none())? {
                header.outline = None;
            }
        }
        if communicator.rank() == 0 {
            header.warnings.iter().for_each(|warning| tracing::warn!("{}: {warning}", path.display()));
        }
        Ok(InputFile {
            context: context.clone(),
            path: path.into(),
            header,
            body,
            block_size: None,
            progress: Box::new(|_| ()),
        })
    }

    /// `Matrix Market`, `PETSc binary`, `npz`, `npy`, `CSV` or `plain columns`.
    pub fn format(&self) -> &str {
        &self.header.format
    }

    /// The numbers of rows and columns. A vector has one column.
    pub fn shape(&self) -> (usize, usize) {
        (self.header.rows, self.header.columns)
    }

    /// Whether the values need a complex type.
    pub fn is_complex(&self) -> bool {
        self.header.complex
    }

    /// Whether the values are stored in single precision, as only NumPy's and PETSc's formats can be.
    pub fn is_single_precision(&self) -> bool {
        self.header.single
    }

    /// Whether the file lists every value, as it does for vectors, instead of sparse entries.
    pub fn is_dense(&self) -> bool {
        self.header.dense
    }

    /// The number of vectors that follow a matrix in a PETSc file.
    pub fn stored_vector_count(&self) -> usize {
        self.header.stored_vectors
    }

    /// Whether the file is CSV or plain columns, which hold vectors but no matrix.
    pub fn is_columns_only(&self) -> bool {
        self.header.columns_only
    }

    /// What the user should know: that objects are left out, that values are rounded or may have another
    /// type, or that the matrix may be half of a symmetric one. Each is a `tracing` event too.
    pub fn warnings(&self) -> &[String] {
        &self.header.warnings
    }

    /// What a copy of the values would lack, in words such as `its comments` or `its further objects`.
    pub fn unread(&self) -> Option<&str> {
        let has_comments = self.header.comments.chars().any(char::is_alphanumeric);
        self.header.unread.as_deref().or(has_comments.then_some("its comments"))
    }

    /// The first 16 KiB of the comments before a text file's data.
    pub fn comments(&self) -> &str {
        &self.header.comments
    }

    /// Gives the matrix this [block size](Matrix::with_block_size), and each rank whole blocks.
    #[must_use]
    pub fn with_block_size(self, size: usize) -> Self {
        InputFile { block_size: Some(size), ..self }
    }

    /// Calls `report` on rank 0 now and then, with about the share that has been read, from 0 to 1.
    #[must_use]
    pub fn with_progress(self, report: impl Fn(f64) + Send + 'static) -> Self {
        InputFile { progress: Box::new(report), ..self }
    }

    /// The file as a sparse matrix, with its rows shared evenly. Collective.
    ///
    /// Duplicates are summed in the order of the file. A dense file's zeros are left out.
    pub fn read_matrix<T: Scalar>(mut self) -> Result<Matrix<T>> {
        self.matrix().map_err(|fault| fault.within(self.path.display()))
    }

    /// The matrix, and the vectors that are stored after it, past any other objects. Collective.
    ///
    /// It is an error if the first of them has the wrong length.
    pub fn read_system<T: Scalar>(mut self) -> Result<(Matrix<T>, Vec<Vector<T>>)> {
        if let Some(fault) = &self.header.stored_vector_fault {
            return Err(invalid!("{}: {fault}", self.path.display()));
        }
        let system = self.matrix().and_then(|a| Ok((self.vectors(a.layout(), Part::StoredVectors)?, a)));
        system.map(|(vectors, a)| (a, vectors)).map_err(|fault| fault.within(self.path.display()))
    }

    /// The file as a vector for each column, in the given layout. Collective.
    ///
    /// A file with both a matrix and vectors is refused: [`read_system`](Self::read_system) reads it.
    pub fn read_vectors<T: Scalar>(mut self, layout: &Layout) -> Result<Vec<Vector<T>>> {
        ensure!(
            self.header.stored_vectors == 0 && self.header.stored_vector_fault.is_none(),
            "{}: the file holds a matrix and then vectors, but vectors alone are needed",
            self.path.display()
        );
        self.vectors(layout, Part::Main).map_err(|fault| fault.within(self.path.display()))
    }

    fn layouts(&self) -> Result<[Layout; 2]> {
        let Header { rows, columns, entries, columns_only, .. } = self.header;
        ensure!(!columns_only, "line 1: {}", text::missing_banner());
        limits::check_sparsity(rows, entries)?;
        let share = |len| share_rows(self.context.communicator(), len, self.block_size);
        Ok([share(rows)?, share(columns)?])
    }

    fn matrix<T: Scalar>(&mut self) -> Result<Matrix<T>> {
        let (layouts, dense) = (self.layouts()?, self.header.dense);
        let mut sink = MatrixSink::new(&self.context, layouts.clone(), self.header.entries, dense)?;
        self.deliver(Part::Main, &layouts[0], &mut sink, T::IS_COMPLEX, largest::<T>())?;
        sink.finish(&self.context)?.with_block_size(self.block_size.unwrap_or(1))
    }

    fn vectors<T: Scalar>(&mut self, layout: &Layout, part: Part) -> Result<Vec<Vector<T>>> {
        let (rows, needed) = (self.header.rows, layout.global_len());
        ensure!(rows == needed, "the file has {rows} rows, but {needed} are needed");
        let mut sink = VectorSink::new(&self.context, layout, self.columns_of(part))?;
        self.deliver(part, layout, &mut sink, T::IS_COMPLEX, largest::<T>())?;
        sink.finish(&self.context)
    }

    fn columns_of(&self, part: Part) -> usize {
        if part == Part::Main { self.header.columns } else { self.header.stored_vectors }
    }

    fn deliver(&mut self, part: Part, layout: &Layout, sink: &mut dyn Sink, complex: bool, largest: f64) -> Result<()> {
        ensure!(complex || !self.header.complex, "the file is complex, but real values are needed");
        let columns = self.columns_of(part);
        let InputFile { context, header, body, progress, .. } = self;
        let progress = |entries: usize| {
            if part == Part::Main && context.communicator().rank() == 0 {
                progress((entries as f64 / header.entries.max(1) as f64).min(1.0));
            }
        };
        let to = Destination { layout, columns, largest, sink, progress: &progress };
        let deliver = if header.outline.is_some() { relay::read_own } else { relay::scatter };
        match (&header.grammar, body) {
            (Some(_), _) if part == Part::StoredVectors => Ok(()),
            (Some(grammar), Some(Body::Text(Text::Lines(stream)))) => text::read(context, grammar, Some(stream), to),
            (Some(grammar), _) => text::read(context, grammar, None, to),
            (None, body) => deliver(context.communicator(), to, &mut |feed| match (&mut *body, part) {
                (Some(Body::Petsc(file)), Part::Main) => file.feed(feed),
                (Some(Body::Petsc(file)), Part::StoredVectors) => file.feed_vectors(feed),
                (Some(Body::Numpy(file)), Part::Main) => file.feed(feed),
                (Some(Body::Text(Text::Csv(file))), Part::Main) => file.feed(feed, header.rows, columns),
                _ => Ok(()),
            }),
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Part {
    Main,
    StoredVectors,
}

impl std::fmt::Debug for InputFile {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "InputFile({}, {} x {})", self.path.display(), self.header.rows, self.header.columns)
    }
}

impl<T: Scalar> Matrix<T> {
    /// Reads a file in any format that [`InputFile`] knows. Collective.
    pub fn read(context: &Context, path: impl AsRef<Path>) -> Result<Self> {
        InputFile::open(context, path)?.read_matrix()
    }
}

impl<T: Scalar> Vector<T> {
    /// Reads a file of one column, in any format that [`InputFile`] knows, into a layout such as a
    /// matrix's. Collective.
    pub fn read(context: &Context, layout: &Layout, path: impl AsRef<Path>) -> Result<Self> {
        let (file, path) = (InputFile::open(context, &path)?, path.as_ref().display());
        let columns = file.header.columns;
        let several = || invalid!("{path}: the file has {columns} columns, but one is needed");
        (columns == 1).then_some(()).ok_or_else(several)?;
        file.read_vectors(layout)?.pop().ok_or_else(several)
    }
}
