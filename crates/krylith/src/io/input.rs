//! Reads a file of any format as a matrix or as vectors.

use super::entry::largest;
use super::header::Header;
use super::opening::{self, Body, Opened};
use super::petsc::scalar::PetscScalar;
use super::relay::{self, Destination};
use super::sink::{MatrixSink, Sink, VectorSink};
use super::text::{Text, hypre};
use super::{limits, share_rows, text};
use crate::base::error::{Error, ErrorKind, Result, ensure, invalid};
use crate::base::scalar::Scalar;
use crate::comm::layout::Layout;
use crate::data::context::Context;
use crate::data::matrix::Matrix;
use crate::data::vector::Vector;
use std::path::{Path, PathBuf};

/// An open file whose header has been read: Matrix Market, PETSc binary, Rutherford-Boeing, Harwell-Boeing, MATLAB,
/// hypre's IJ, `.npz`, `.npy`, a tar archive from SuiteSparse, CSV or plain columns of numbers, gzipped or not. The
/// format is told by the content. A path such as `system.mat:K` names a variable, or an archive's member.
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
    /// The archive's member that holds the stored vectors.
    companion: Option<Body>,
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
        let open =
            || opening::open(path, petsc_scalar, communicator.size()).map_err(|fault| fault.within(path.display()));
        let opened = (communicator.rank() == 0).then(open);
        let (header, mut body, companion) = match communicator.agree(opened.transpose())? {
            Some(Opened { header, body, companion }) => (Some(header), Some(body), companion),
            None => (None, None, None),
        };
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
            companion,
            block_size: None,
            progress: Box::new(|_| ()),
        })
    }

    /// `Matrix Market`, `PETSc binary`, `Rutherford-Boeing` (Harwell-Boeing too), `MATLAB`, `hypre IJ`, `npz`, `npy`,
    /// `CSV` or `plain columns`. A tar archive has the format of its matrix.
    pub fn format(&self) -> &str {
        &self.header.format
    }

    /// The numbers of rows and columns. A vector has one column.
    pub fn shape(&self) -> (usize, usize) {
        (self.header.rows, self.header.columns)
    }

    /// Whether the values, or those of the stored vectors, need a complex type.
    pub fn is_complex(&self) -> bool {
        self.header.complex || self.header.stored_complex
    }

    /// Whether the values are stored in single precision, as only NumPy's, PETSc's and MATLAB's formats can be.
    pub fn is_single_precision(&self) -> bool {
        self.header.single
    }

    /// Whether the file lists every value, as it does for vectors, instead of sparse entries. A matrix that was chosen
    /// among several variables or members does not count as dense.
    pub fn is_dense(&self) -> bool {
        self.header.dense && self.header.other_member.is_none()
    }

    /// The number of vectors that are stored with the matrix, as its right-hand sides.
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

    /// Whether the values are a MATLAB variable, an archive's member or in several parts, so that no other file of the
    /// same values could take their file's place.
    pub fn is_part_of_more(&self) -> bool {
        self.header.is_variable || self.header.member.is_some() || self.header.parts.len() > 1
    }

    /// The variables, archive members or vectors that reading passes over unasked, in words such as `` `x`, `nodes` ``.
    pub fn left_out(&self) -> Option<String> {
        (!self.header.left_out.is_empty()).then(|| self.header.left_out.join(", "))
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

    /// Takes a MATLAB file's dense row as a column, since SciPy saves a vector as a row. The [shape](Self::shape)
    /// changes with it. [`read_vectors`](Self::read_vectors) does so unasked if the layout has more than one row.
    #[must_use]
    pub fn with_row_as_column(mut self) -> Self {
        self.header.turn_to_column();
        if let Some(Body::Matlab(file)) = &mut self.body {
            file.turn_to_column();
        }
        self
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
        if let Some(other) = &self.header.other_member {
            let remedy = format!("name them after a colon, as in `FILE:{other}`");
            return Err(invalid!(
                "{}: the file holds a matrix and more, but vectors alone are needed: {remedy}",
                self.path.display()
            ));
        }
        ensure!(
            self.header.stored_vectors == 0 && self.header.stored_vector_fault.is_none(),
            "{}: the file holds a matrix and then vectors, but vectors alone are needed",
            self.path.display()
        );
        if layout.global_len() > 1 {
            self = self.with_row_as_column();
        }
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
        let layouts = self.layouts()?;
        let Header { entries, dense, all_ones, .. } = self.header;
        let mut sink = MatrixSink::new(&self.context, layouts.clone(), entries, dense)?.with_all_ones(all_ones);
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
        let needs_complex = if part == Part::Main { self.header.complex } else { self.is_complex() };
        ensure!(complex || !needs_complex, "the file is complex, but real values are needed");
        let columns = self.columns_of(part);
        let InputFile { context, header, body, companion, progress, .. } = self;
        let progress = |entries: usize| {
            if part == Part::Main && context.communicator().rank() == 0 {
                progress((entries as f64 / header.entries.max(1) as f64).min(1.0));
            }
        };
        let to = Destination { layout, columns, largest, sink, progress: &progress };
        let (header, body, part) = match &header.companion {
            Some(header) if part == Part::StoredVectors => (&**header, companion, Part::Main),
            _ => (&*header, body, part),
        };
        deliver(context, header, body.as_mut(), part, to).map_err(|fault| match &header.member {
            Some(member) => fault.within(member),
            None => fault,
        })
    }
}

/// Collective; only the ranks that read have a body.
fn deliver<'a>(
    context: &'a Context,
    header: &Header,
    mut body: Option<&mut Body>,
    part: Part,
    to: Destination<'a>,
) -> Result<()> {
    if part == Part::StoredVectors && header.stored_vectors == 0 {
        return Ok(());
    }
    if let Some(grammar) = &header.grammar {
        let stream = if let Some(Body::Text(Text::Lines(stream))) = body { Some(stream) } else { None };
        return text::read(context, grammar, stream, to);
    }
    if !header.parts.is_empty() {
        let files = if let Some(Body::Text(Text::Hypre(files))) = body { Some(&*files) } else { None };
        return hypre::read(context, &header.parts, files, to);
    }
    let pass_on = if header.outline.is_some() { relay::read_own } else { relay::scatter };
    pass_on(context.communicator(), to, &mut |feed| match (&mut body, part) {
        (Some(Body::Petsc(file)), Part::Main) => file.feed(feed),
        (Some(Body::Petsc(file)), Part::StoredVectors) => file.feed_vectors(feed),
        (Some(Body::Boeing(file)), Part::Main) => file.feed(feed),
        (Some(Body::Boeing(file)), Part::StoredVectors) => file.feed_vectors(feed),
        (Some(Body::Matlab(file)), Part::Main) => file.feed(feed),
        (Some(Body::Matlab(file)), Part::StoredVectors) => file.feed_vectors(feed),
        (Some(Body::Numpy(file)), Part::Main) => file.feed(feed),
        (Some(Body::Text(Text::Csv(file))), Part::Main) => file.feed(feed, header.rows, header.columns),
        _ => Ok(()),
    })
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
        let (file, path) = (InputFile::open(context, &path)?.with_row_as_column(), path.as_ref().display());
        let columns = file.header.columns;
        let several = || invalid!("{path}: the file has {columns} columns, but one is needed");
        (columns == 1).then_some(()).ok_or_else(several)?;
        file.read_vectors(layout)?.pop().ok_or_else(several)
    }
}
