//! Writes matrices and vectors in the format that a file's name asks for.

use super::entry::Entry;
use super::place::is_same_file;
use super::replacement::Replacement;
use super::sharing::SharedOutput;
use super::{numpy, petsc, relay, text, write_failed};
use crate::backend::cpu::team::pieces;
use crate::base::error::{Result, ensure, invalid};
use crate::base::scalar::Scalar;
use crate::data::context::Context;
use crate::data::matrix::Matrix;
use crate::data::vector::Vector;
use flate2::write::GzEncoder;
use std::io::Write;
use std::ops::Range;
use std::path::{Path, PathBuf};

const VALUES_PER_PIECE: usize = 1 << 13;
const PIECES_PER_THREAD: usize = 8;

/// A matrix of any scalar type.
pub(super) struct Rows<'a> {
    pub rows: usize,
    pub columns: usize,
    pub entries: usize,
    pub complex: bool,
    pub single: bool,
    pub owned: Range<usize>,
    /// Where the owned rows start among this rank's entries.
    pub starts: &'a [usize],
    /// Appends an owned row.
    pub row: &'a (dyn Fn(usize, &mut Vec<Entry>) + Sync),
}

/// Vectors of any scalar type.
pub(super) struct Columns<'a> {
    pub rows: usize,
    pub count: usize,
    pub complex: bool,
    pub single: bool,
    pub owned: Range<usize>,
    /// The entry in an owned row and a column.
    pub entry: &'a (dyn Fn(usize, usize) -> Entry + Sync),
}

/// Appends the bytes that stand for something.
type Encode<'a, Item> = &'a (dyn Fn(&Item, &mut Vec<u8>) + Sync);

/// Encodes on every rank's threads, and writes on rank 0 unless the file is shared. Each call is collective.
pub(super) struct Writer<'a> {
    pub context: &'a Context,
    /// Discards its bytes on the other ranks.
    pub out: &'a mut dyn Write,
    /// Takes the place of `out`.
    pub shared: Option<&'a mut SharedOutput>,
}

impl Writer<'_> {
    pub fn once(&mut self, bytes: Vec<u8>) -> Result<()> {
        let ranks = self.context.communicator();
        match &mut self.shared {
            Some(file) => file.append(ranks, &|emit| if ranks.rank() == 0 { emit(bytes.clone()) } else { Ok(()) }),
            None => ranks.agree(self.out.write_all(&bytes).map_err(write_failed)),
        }
    }

    /// Writes the ranks' items in order; each has about `weight` values.
    pub fn items(
        &mut self,
        owned: Range<usize>,
        weight: usize,
        encode: &(dyn Fn(Range<usize>, &mut Vec<u8>) + Sync),
    ) -> Result<()> {
        let team = self.context.team();
        let parts: Vec<_> = pieces(owned.len(), (VALUES_PER_PIECE / weight.max(1)).max(1)).collect();
        let encoded = |part: &Range<usize>| {
            let mut bytes = Vec::with_capacity(32 * VALUES_PER_PIECE);
            encode(owned.start + part.start..owned.start + part.end, &mut bytes);
            bytes
        };
        let produce = |emit: relay::Emit| {
            parts
                .chunks(PIECES_PER_THREAD * team.threads())
                .flat_map(|round| team.map(round, encoded))
                .try_for_each(emit)
        };
        let ranks = self.context.communicator();
        match &mut self.shared {
            Some(file) => file.append(ranks, &produce),
            None => relay::gather(ranks, &produce, &mut |bytes| self.out.write_all(&bytes).map_err(write_failed)),
        }
    }

    pub fn rows(&mut self, a: &Rows, encode: Encode<[Entry]>) -> Result<()> {
        self.items(a.owned.clone(), a.entries / a.rows.max(1), &|rows, out| {
            let mut entries = Vec::new();
            for row in rows {
                entries.clear();
                (a.row)(row, &mut entries);
                encode(&entries, out);
            }
        })
    }

    pub fn column(&mut self, x: &Columns, column: usize, encode: Encode<Entry>) -> Result<()> {
        self.items(x.owned.clone(), 1, &|rows, out| rows.for_each(|row| encode(&(x.entry)(row, column), out)))
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Format {
    MatrixMarket,
    Petsc,
    Npz,
    Npy,
    Table,
    /// The caller's own.
    Text,
}

impl Format {
    /// The format that a name asks for, and whether it is gzipped.
    fn of(path: &Path) -> Result<(Format, bool)> {
        let extension = |path: &Path| path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
        let gzipped = extension(path) == "gz";
        let format = match &*if gzipped { extension(&path.with_extension("")) } else { extension(path) } {
            "mtx" | "" => Format::MatrixMarket,
            "petsc" => Format::Petsc,
            "npz" => Format::Npz,
            "npy" => Format::Npy,
            "txt" => Format::Table,
            other => {
                return Err(invalid!("the extension `.{other}` names no format: use .mtx, .petsc, .npz, .npy or .txt"));
            }
        };
        Ok((format, gzipped))
    }
}

/// A file that appears whole or not at all: an earlier one stays until the new one is complete.
///
/// The extension gives the format: `.mtx` (also without an extension), `.petsc`, `.npz`, `.npy`, or
/// `.txt` for plain columns. A further `.gz` compresses it. Values read back to the same bits.
/// Creating it before a long solve shows early whether it can be written; otherwise
/// [`Matrix::write`] and [`Vector::write`] are shorter.
///
/// ```
/// use krylith::{Context, OutputFile, Vector};
///
/// # let folder = tempfile::tempdir().unwrap();
/// # let path = folder.path().join("x.txt");
/// let context = Context::default();
/// let file = OutputFile::create(&context, &path)?;
/// file.write_vectors(&[Vector::from_vec(&context, vec![1.0, 0.1])?])?;
/// assert_eq!(std::fs::read_to_string(&path).unwrap(), "1\n0.1\n");
/// # Ok::<(), krylith::Error>(())
/// ```
pub struct OutputFile {
    context: Context,
    path: PathBuf,
    format: Format,
    gzipped: bool,
    /// On rank 0.
    file: Option<Replacement>,
}

impl OutputFile {
    /// Checks the name, and prepares to write there; only rank 0 needs to see the place. Collective.
    pub fn create(context: &Context, path: impl AsRef<Path>) -> Result<Self> {
        Self::prepare(context, path.as_ref(), Format::of(path.as_ref()))
    }

    /// The same for [`write_text`](Self::write_text), under any name. Collective.
    pub fn create_text(context: &Context, path: impl AsRef<Path>) -> Result<Self> {
        Self::prepare(context, path.as_ref(), Ok((Format::Text, false)))
    }

    fn prepare(context: &Context, path: &Path, format: Result<(Format, bool)>) -> Result<Self> {
        let communicator = context.communicator();
        let prepared = format.and_then(|format| {
            Ok((
                format,
                (communicator.rank() == 0).then(|| Replacement::create(path).map_err(write_failed)).transpose()?,
            ))
        });
        let ((format, gzipped), file) = communicator.agree(prepared.map_err(|fault| fault.within(path.display())))?;
        Ok(OutputFile { context: context.clone(), path: path.into(), format, gzipped, file })
    }

    /// Whether writing would replace `other`, an input or another output that need not exist yet.
    /// Links, and other spellings of a path, are seen through. Collective.
    pub fn replaces(&self, other: impl AsRef<Path>) -> Result<bool> {
        self.context.communicator().any(self.file.is_some() && is_same_file(&self.path, other.as_ref()))
    }

    /// Fails if writing [`replaces`](Self::replaces) `other`. Collective.
    pub fn check_apart(&self, other: impl AsRef<Path>) -> Result<()> {
        let other = other.as_ref();
        ensure!(
            !self.replaces(other)?,
            "{}: writing there would replace {}: choose another name",
            self.path.display(),
            other.display()
        );
        Ok(())
    }

    /// Writes a matrix. Collective.
    pub fn write_matrix<T: Scalar>(self, matrix: &Matrix<T>) -> Result<()> {
        self.write(Some(matrix), &[])
    }

    /// Writes one or more vectors of one layout, as columns. Collective.
    pub fn write_vectors<T: Scalar>(self, vectors: &[Vector<T>]) -> Result<()> {
        self.write(None, vectors)
    }

    /// Writes a matrix and then vectors, which only a `.petsc` file can hold together. Collective.
    pub fn write_system<T: Scalar>(self, matrix: &Matrix<T>, vectors: &[Vector<T>]) -> Result<()> {
        self.write(Some(matrix), vectors)
    }

    /// Writes rank 0's text, such as a report. Collective.
    pub fn write_text(self, text: &str) -> Result<()> {
        self.write_with(&|writer, _| writer.once(text.into()))
    }

    fn write<T: Scalar>(self, matrix: Option<&Matrix<T>>, vectors: &[Vector<T>]) -> Result<()> {
        let layout = matrix.map(Matrix::layout).or(vectors.first().map(Vector::layout));
        let layout = layout.ok_or_else(|| invalid!("{}: there are no vectors to write", self.path.display()))?;
        self.context.check(layout)?;
        vectors.iter().try_for_each(|x| layout.check_same(x.layout(), "a vector to write"))?;
        let on_host = || {
            // Each column's entries from its first on, and the distance between them.
            let mut columns = Vec::new();
            for x in vectors {
                let entries = x.as_slice()?;
                columns.extend((0..x.columns()).map(|column| (&entries[column.min(entries.len())..], x.columns())));
            }
            Ok((matrix.map(Matrix::local).transpose()?, columns))
        };
        let (local, columns) = self.context.communicator().agree(on_host())?;
        let rows = layout.global_len();
        let owned = layout.owned();
        let complex = T::IS_COMPLEX;
        let single = T::IS_SINGLE;
        let first = owned.start;
        let entry_of = |row, column, value: T| Entry { row, column, re: value.real(), im: value.imag() };
        let entry = &|row, column: usize| {
            let (entries, stride) = columns[column];
            entry_of(row, column, entries[(row - first) * stride])
        };
        let row = &|row, out: &mut Vec<Entry>| {
            if let (Some(a), Some(local)) = (matrix, local) {
                out.extend(
                    local.pairs(row - first).map(|(column, value)| entry_of(row, a.global_column(column), value)),
                );
            }
        };
        let a = matrix.zip(local).map(|(a, local)| {
            let (columns, entries, starts) = (a.shape().1, a.entry_count(), local.starts());
            Rows { rows, columns, entries, complex, single, owned: owned.clone(), starts, row }
        });
        let x = Columns { rows, count: columns.len(), complex, single, owned, entry };
        self.write_with(&|writer, format| encode(writer, format, a.as_ref(), &x))
    }

    fn write_with(self, contents: &dyn Fn(&mut Writer, Format) -> Result<()>) -> Result<()> {
        let OutputFile { context, path, format, gzipped, mut file } = self;
        let ranks = context.communicator();
        let may_share = format == Format::Petsc && !gzipped && ranks.size() > 1;
        let mut shared = if may_share { Replacement::share(file.as_mut(), &path, ranks)? } else { None };
        let mut encode =
            |out: &mut dyn Write| contents(&mut Writer { context: &context, out, shared: shared.as_mut() }, format);
        let written = match &mut file {
            None => encode(&mut std::io::sink()),
            Some(file) if gzipped => {
                let mut packer = GzEncoder::new(file, flate2::Compression::new(2));
                encode(&mut packer).and_then(|()| packer.try_finish().map_err(write_failed))
            }
            Some(file) => encode(file),
        };
        let written = written.and_then(|()| shared.map_or(Ok(()), |shared| shared.finish(ranks)));
        let committed = written.and_then(|()| file.map_or(Ok(()), Replacement::commit).map_err(write_failed));
        ranks.agree(committed).map_err(|fault| fault.within(path.display()))
    }
}

fn encode(writer: &mut Writer, format: Format, a: Option<&Rows>, x: &Columns) -> Result<()> {
    ensure!(
        a.is_none() || x.count == 0 || format == Format::Petsc,
        "only a .petsc file holds a matrix and vectors together"
    );
    match (format, a) {
        (Format::Petsc, _) => petsc::write(writer, a, x),
        (Format::MatrixMarket, Some(a)) => text::write::coordinate(writer, a),
        (Format::MatrixMarket, None) => text::write::array(writer, x),
        (Format::Npz, _) => numpy::npz(writer, a, x),
        (Format::Npy, None) => numpy::npy(writer, x),
        (Format::Npy, Some(_)) => Err(invalid!("a .npy file holds only dense arrays: use .npz for a sparse matrix")),
        (Format::Table, None) if !x.complex => text::write::table(writer, x),
        (Format::Text, _) => Err(invalid!("the file was created for text")),
        (Format::Table, _) => Err(invalid!("plain columns hold only real vectors: use .mtx, .petsc or .npz")),
    }
}

impl std::fmt::Debug for OutputFile {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "OutputFile({})", self.path.display())
    }
}

impl<T: Scalar> Matrix<T> {
    /// Writes the matrix as an [`OutputFile`], in the format of the name's extension. Collective.
    pub fn write(&self, path: impl AsRef<Path>) -> Result<()> {
        OutputFile::create(self.context(), path)?.write_matrix(self)
    }
}

impl<T: Scalar> Vector<T> {
    /// Writes the vector as an [`OutputFile`], in the format of the name's extension. Collective.
    pub fn write(&self, path: impl AsRef<Path>) -> Result<()> {
        OutputFile::create(self.context(), path)?.write_vectors(std::slice::from_ref(self))
    }
}
