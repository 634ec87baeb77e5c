//! Reads a dense array, or a sparse matrix as `scipy.sparse.save_npz` stores it.

use super::array::{self, Array};
use crate::base::error::{Result, ensure, invalid};
use crate::io::header::Header;
use crate::io::limits::DEFLATE_RATIO;
use crate::io::relay::Feed;
use crate::io::source::{Contents, Reader};
use zip::ZipArchive;

const SPARSE_ARRAYS: [&str; 10] =
    ["format", "shape", "data", "indptr", "indices", "row", "col", "coords", "offsets", "_is_array"];
const FURTHER_MEMBERS: &str = "the further members of the archive";

/// Each clone can read one member at a time.
#[derive(Clone)]
struct Archive {
    zip: ZipArchive<Reader>,
    most_bytes: u64,
}

impl Archive {
    fn has(&self, name: &str) -> bool {
        self.zip.index_for_name(&format!("{name}.npy")).is_some()
    }

    fn member(&mut self, name: &str) -> Result<(impl std::io::Read + use<'_>, u64)> {
        let member = self.zip.by_name(&format!("{name}.npy")).map_err(|cause| invalid!("{cause}"))?;
        let size = member.size().min(self.most_bytes);
        Ok((std::io::Read::take(member, size.saturating_add(1)), size))
    }

    fn array(&mut self, name: &str) -> Result<Array<'_>> {
        let array = self.member(name).and_then(|(member, size)| Array::open(member, size));
        array.map_err(|fault| fault.within(format_args!("array `{}`", name.escape_debug())))
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Sparse {
    Csr,
    Csc,
    Bsr,
    Coo,
    Dia,
}

enum Storage {
    Bare(Contents),
    Member(Archive, String),
    Sparse(Archive, Sparse),
}

pub(in crate::io) struct NumpyFile {
    storage: Storage,
    shape: [usize; 2],
}

fn header(values: &Array, sparse_shape: Option<[usize; 2]>) -> Result<Header> {
    let [rows, columns] = match (sparse_shape, &values.shape[..]) {
        (Some(shape), _) => shape,
        (None, &[rows]) => [rows, 1],
        (None, &[rows, columns]) => [rows, columns],
        (None, shape) => return Err(invalid!("the array has {} dimensions, but one or two are needed", shape.len())),
    };
    let (dense, entries, complex, single) = (sparse_shape.is_none(), values.len(), values.complex, values.single);
    Ok(Header { rows, columns, entries, dense, complex, single, ..Header::default() })
}

fn open_archive(contents: &Contents) -> Result<(Header, Storage)> {
    let zip = ZipArchive::new(contents.reader(0))
        .map_err(|cause| invalid!("the archive is truncated or damaged: {cause}"))?;
    let mut archive = Archive { zip, most_bytes: contents.len.saturating_mul(DEFLATE_RATIO) };
    if !archive.has("format") {
        let names: Vec<_> =
            archive.zip.file_names().filter_map(|name| name.strip_suffix(".npy")).map(String::from).collect();
        let [name] = <[String; 1]>::try_from(names).map_err(|names| {
            invalid!(
                "the archive has {} arrays, but needs just one, or a matrix from scipy.sparse.save_npz",
                names.len()
            )
        })?;
        let header = header(&archive.array(&name)?, None)?;
        let unread = match (archive.zip.len(), &*name) {
            (1, "arr_0") => None,
            (1, _) => Some("the name of its array".into()),
            _ => Some(FURTHER_MEMBERS.into()),
        };
        return Ok((Header { unread, ..header }, Storage::Member(archive, name)));
    }
    let sparse = match &*array::word(archive.member("format")?.0)? {
        "csr" => Sparse::Csr,
        "csc" => Sparse::Csc,
        "bsr" => Sparse::Bsr,
        "coo" => Sparse::Coo,
        "dia" => Sparse::Dia,
        other => return Err(invalid!("the sparse format `{other}` is none of csr, csc, bsr, coo and dia")),
    };
    let shape = {
        let mut sizes = archive.array("shape")?;
        ensure!(sizes.len() == 2, "the sparse array has {} dimensions, but two are needed", sizes.len());
        let shape = [sizes.index()?, sizes.index()?];
        sizes.finish().map(|()| shape)?
    };
    ensure!(shape.iter().all(|&len| len as isize >= 0), "the matrix has a negative size");
    let header = header(&archive.array("data")?, Some(shape))?;
    let is_foreign = |name: &str| !SPARSE_ARRAYS.iter().any(|array| name.strip_suffix(".npy") == Some(array));
    let unread = archive.zip.file_names().any(is_foreign).then(|| FURTHER_MEMBERS.into());
    Ok((Header { unread, ..header }, Storage::Sparse(archive, sparse)))
}

impl NumpyFile {
    pub fn open(contents: Contents, archive: bool) -> Result<(Header, Self)> {
        let (header, storage) = match archive {
            true => open_archive(&contents)?,
            false => (header(&Array::open(contents.reader(0), contents.len)?, None)?, Storage::Bare(contents)),
        };
        let (format, shape) = (if archive { "npz" } else { "npy" }.into(), [header.rows, header.columns]);
        Ok((Header { format, ..header }, NumpyFile { storage, shape }))
    }

    pub fn feed(&self, feed: &mut Feed) -> Result<()> {
        match &self.storage {
            Storage::Bare(contents) => self.dense(Array::open(contents.reader(0), contents.len)?, feed),
            Storage::Member(archive, name) => self.dense(archive.clone().array(name)?, feed),
            Storage::Sparse(archive, sparse) => {
                let [mut first, mut second, mut third] = [(); 3].map(|()| archive.clone());
                let mut values = first.array("data")?;
                match sparse {
                    Sparse::Dia => self.diagonals(second.array("offsets")?, &mut values, feed),
                    Sparse::Coo if archive.has("coords") => {
                        let (rows, mut columns) = (second.array("coords")?, third.array("coords")?);
                        let fits = rows.shape == [2, values.len()] && !rows.fortran;
                        ensure!(fits, "the array `coords` does not fit the {} values", values.len());
                        (0..values.len()).try_for_each(|_| columns.index().map(drop))?;
                        triplets([rows, columns], &mut values, feed)
                    }
                    Sparse::Coo => {
                        let indices = [second.array("row")?, third.array("col")?];
                        let fits = indices.iter().all(|indices| indices.len() == values.len());
                        ensure!(fits, "the arrays `row`, `col` and `data` differ in length");
                        triplets(indices, &mut values, feed)
                    }
                    _ => self.compressed(*sparse, second.array("indptr")?, third.array("indices")?, &mut values, feed),
                }?;
                values.finish()
            }
        }
    }

    fn dense(&self, mut values: Array, feed: &mut Feed) -> Result<()> {
        for at in 0..values.len() {
            let (row, column) = values.position(at, self.shape);
            feed.push(values.entry(row, column)?)?;
        }
        values.finish()
    }

    fn compressed(
        &self,
        sparse: Sparse,
        mut starts: Array,
        mut indices: Array,
        values: &mut Array,
        feed: &mut Feed,
    ) -> Result<()> {
        let (count, height, width) = match (sparse, &values.shape[..]) {
            (Sparse::Bsr, &[count, height, width]) if height > 0 && width > 0 && !values.fortran => {
                (count, height, width)
            }
            (Sparse::Csr | Sparse::Csc, &[count]) => (count, 1, 1),
            _ => return Err(invalid!("the array `data` has a shape or an order that does not fit its format")),
        };
        let lines = self.shape[usize::from(sparse == Sparse::Csc)] / height;
        ensure!(starts.len() == lines + 1, "the array `indptr` has {} items, but needs {}", starts.len(), lines + 1);
        ensure!(indices.len() == count, "there are {} indices but {count} values", indices.len());
        let mut start = starts.index()?;
        ensure!(start == 0, "the array `indptr` starts at {}, not at 0", start as isize);
        for line in 0..lines {
            let end = starts.index()?;
            ensure!(
                (start..=count).contains(&end),
                "item {} of `indptr` is {}, outside {start} to {count}",
                line + 2,
                end as isize
            );
            for _ in start..end {
                let index = indices.index()?;
                let (top, left) =
                    if sparse == Sparse::Csc { (index, line) } else { (line * height, index.saturating_mul(width)) };
                for (i, j) in (0..height).flat_map(|i| (0..width).map(move |j| (i, j))) {
                    feed.push(values.entry(top + i, left.saturating_add(j))?)?;
                }
            }
            start = end;
        }
        starts.finish().and(indices.finish())
    }

    /// A diagonal's items are numbered by column. Those outside the matrix, and zeros, are padding.
    fn diagonals(&self, mut offsets: Array, values: &mut Array, feed: &mut Feed) -> Result<()> {
        let &[count, len] = &values.shape[..] else { return Err(invalid!("the array `data` needs two dimensions")) };
        ensure!(offsets.len() == count, "there are {} offsets but {count} diagonals", offsets.len());
        ensure!(
            count < self.shape[0].saturating_add(self.shape[1]).max(2),
            "there are more diagonals than the matrix has"
        );
        let listed = (0..count).map(|_| offsets.index()).collect::<Result<Vec<_>>>()?;
        for at in 0..values.len() {
            let (diagonal, column) = values.position(at, [count, len]);
            let entry = values.entry(column.wrapping_sub(listed[diagonal]), column)?;
            if entry.row < self.shape[0] && column < self.shape[1] && !entry.is_zero() {
                feed.push(entry)?;
            }
        }
        offsets.finish()
    }
}

fn triplets([mut rows, mut columns]: [Array; 2], values: &mut Array, feed: &mut Feed) -> Result<()> {
    (0..values.len()).try_for_each(|_| feed.push(values.entry(rows.index()?, columns.index()?)?))?;
    rows.finish().and(columns.finish())
}
