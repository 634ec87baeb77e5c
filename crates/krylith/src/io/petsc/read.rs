//! Settles the type of a file's values, and delivers them.

use super::numbers::{Encoded, Numbers};
use super::objects::{Object, Objects};
use super::plausibility::{self, Finding};
use super::sample::Sample;
use super::scalar::PetscScalar::{self, ComplexDouble, ComplexQuad, ComplexSingle, RealDouble, RealQuad, RealSingle};
use super::scalar::Precision;
use super::triangle;
use crate::base::error::{Result, ensure, invalid};
use crate::io::header::Header;
use crate::io::relay::Feed;
use crate::io::sharing::Identity;
use crate::io::source::Contents;
use serde::{Deserialize, Serialize};
use std::path::Path;

const HOW_TO_NAME: &str = "(in Rust, `InputFile::open_as`)";

pub(in crate::io) struct PetscFile {
    file: Encoded,
    objects: Objects,
    /// Another type that the values may have.
    rival: Option<PetscScalar>,
}

/// What rank 0 has found out, for the others to read the same file.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(in crate::io) struct Outline {
    identity: Identity,
    index_bytes: u64,
    scalar: String,
    matrix: Option<Object>,
    vectors: Vec<Object>,
}

impl Outline {
    /// The file at `path`, if it is the one that rank 0 has open.
    pub fn open(&self, path: &Path) -> Option<PetscFile> {
        let contents = Contents::of_same(path, &self.identity)?;
        let file = Encoded { contents, index_bytes: self.index_bytes, scalar: self.scalar.parse().ok()? };
        let objects = Objects { matrix: self.matrix, vectors: self.vectors.clone(), ..Objects::default() };
        Some(PetscFile { file, objects, rival: None })
    }
}

impl PetscFile {
    pub fn open(contents: Contents, index_bytes: u64, scalar: Option<PetscScalar>) -> Result<(Header, Self)> {
        let walk = |scalar| {
            let file = Encoded { contents: contents.clone(), index_bytes, scalar };
            PetscFile { objects: Objects::of(&file), file, rival: None }
        };
        let found = match scalar {
            Some(scalar) => walk(scalar).sound().map_err(|fault| fault.within(format_args!("with {scalar} values")))?,
            None => {
                // A type of each width. The first of equals wins.
                let others = [ComplexDouble, RealSingle, ComplexQuad].into_iter().map(walk);
                let better = |best: Self, next: Self| if next.evidence() > best.evidence() { next } else { best };
                others.fold(walk(RealDouble), better).sound()?.with_type_of_values()?
            }
        };
        Ok((found.header()?, found))
    }

    fn evidence(&self) -> (usize, bool, bool) {
        (self.objects.boundaries, self.objects.fault.is_none(), self.objects.vector_fault.is_none())
    }

    fn sound(mut self) -> Result<Self> {
        self.objects.fault.take().map_or(Ok(self), Err)
    }

    /// Decides among the types that have the width which was found.
    fn with_type_of_values(mut self) -> Result<Self> {
        let usual = self.file.scalar;
        let other = match usual {
            RealDouble => ComplexSingle,
            ComplexDouble => RealQuad,
            RealSingle if self.objects.boundaries == 0 => {
                // The first half of a file of doubles ends in the same place.
                let pairs = Sample::of_pairs(&self.file, &self.objects)?;
                ensure!(
                    plausibility::saving(&pairs, RealDouble, ComplexSingle) >= 0.0,
                    "the file is truncated, or else in single precision: if so, give --petsc-scalar {usual} {HOW_TO_NAME}"
                );
                return Ok(self);
            }
            _ => return Ok(self),
        };
        match plausibility::judge(&Sample::of(&self.file, &self.objects)?, usual, other) {
            Finding::Usual => {}
            Finding::ProbablyUsual => self.rival = Some(other),
            Finding::Other => self.file.scalar = other,
            Finding::Undecided => {
                return Err(invalid!(
                    "the values may be {usual} or {other}, and a PETSc file does not say which: \
                 give --petsc-scalar {usual} or --petsc-scalar {other} {HOW_TO_NAME}"
                ));
            }
        }
        Ok(self)
    }

    fn warnings(&self) -> Result<Vec<String>> {
        let Objects { matrix, vectors, has_more, .. } = &self.objects;
        let scalar = self.file.scalar;
        let mut warnings = Vec::new();
        if let Some(rival) = self.rival {
            warnings.push(format!(
                "the values are taken as {scalar}; if PETSc was built for {rival}, which they also fit, \
                 give --petsc-scalar {rival} {HOW_TO_NAME}"
            ));
        }
        if scalar.precision() == Precision::Quad {
            warnings.push(format!("the values are {scalar}, and are rounded to double precision"));
        }
        if matrix.map_or(Ok(false), |matrix| triangle::is_upper(&self.file, &matrix))? {
            warnings.push(
                "the matrix has only an upper triangle, and is taken as it is; if it is the stored half of a symmetric \
                 SBAIJ matrix, convert that to AIJ (MatConvert) and write it again"
                    .into(),
            );
        }
        if *has_more {
            let read = match (matrix, vectors.len()) {
                (None, 1) => "the first vector is".into(),
                (None, count) => format!("the first {count} vectors are"),
                (Some(_), 0) => "the first matrix is".into(),
                (Some(_), 1) => "the first matrix and one vector are".into(),
                (Some(_), count) => format!("the first matrix and {count} vectors are"),
            };
            warnings.push(format!("the file holds further objects, but only {read} read"));
        }
        Ok(warnings)
    }

    fn unread(&self) -> Option<&str> {
        if self.objects.has_more {
            Some("its further objects")
        } else if self.file.scalar.precision() != Precision::Double {
            Some("its precision")
        } else {
            self.rival.map(|_| "its values, should their type be another")
        }
    }

    fn header(&self) -> Result<Header> {
        let Objects { matrix, vectors, vector_fault, .. } = &self.objects;
        let first = matrix.unwrap_or_else(|| vectors[0]);
        let columns = matrix.map_or(vectors.len(), |matrix| matrix.columns);
        Ok(Header {
            format: "PETSc binary".into(),
            rows: first.rows,
            columns,
            entries: first.entries.unwrap_or_else(|| first.rows * columns),
            dense: first.entries.is_none(),
            complex: self.file.scalar.is_complex(),
            single: self.file.scalar.precision() == Precision::Single,
            stored_vectors: matrix.map_or(0, |_| vectors.len()),
            stored_vector_fault: vector_fault.as_ref().map(ToString::to_string),
            warnings: self.warnings()?,
            unread: self.unread().map(Into::into),
            ..Header::default()
        })
    }

    pub fn outline(&self) -> Option<Outline> {
        Some(Outline {
            identity: self.file.contents.identity()?,
            index_bytes: self.file.index_bytes,
            scalar: self.file.scalar.to_string(),
            matrix: self.objects.matrix,
            vectors: self.objects.vectors.clone(),
        })
    }

    /// An object's values, after the first `skipped`.
    fn values(&self, object: &Object, skipped: usize) -> Numbers {
        self.file.many(object.values + skipped as u64 * self.file.scalar.bytes())
    }

    /// A sparse matrix's lengths and then its columns, after the first `skipped`.
    fn integers(&self, matrix: &Object, skipped: usize) -> Numbers {
        self.file.many(matrix.arrays + skipped as u64 * self.file.index_bytes)
    }

    /// The feed's rows of the matrix, or of the vectors if there is none.
    pub fn feed(&self, feed: &mut Feed) -> Result<()> {
        let Some(matrix) = &self.objects.matrix else { return self.feed_vectors(feed) };
        let rows = feed.rows();
        let Some(entries) = matrix.entries else {
            let width = matrix.columns;
            let mut values = self.values(matrix, rows.start * width);
            let mut places = rows.start * width..rows.end * width;
            return places.try_for_each(|at| feed.push(values.entry(at / width, at % width)?));
        };
        let own_entries = || {
            let mut lengths = self.integers(matrix, rows.start);
            rows.clone().try_fold(0usize, |sum, _| Ok(sum.saturating_add(lengths.integer()? as usize)))
        };
        // If the earlier rows have too many, their reader says so.
        let skipped = feed.sum_of_earlier_readers(own_entries)?.min(entries);
        let mut lengths = self.integers(matrix, rows.start);
        let mut columns = self.integers(matrix, matrix.rows + skipped);
        let mut values = self.values(matrix, skipped);
        let mut left = entries - skipped;
        for row in rows.clone() {
            let len = lengths.integer()?;
            ensure!(
                len as usize <= left,
                "row {} has the length {len}, but {left} of {entries} entries are left",
                row + 1
            );
            left -= len as usize;
            for _ in 0..len {
                feed.push(values.entry(row, columns.integer()? as usize)?)?;
            }
        }
        ensure!(
            left == 0 || rows.end < matrix.rows,
            "the header promises {entries} entries, but the rows' lengths add up to {}",
            entries - left
        );
        Ok(())
    }

    pub fn feed_vectors(&self, feed: &mut Feed) -> Result<()> {
        for (column, vector) in self.objects.vectors.iter().enumerate() {
            let mut values = self.values(vector, feed.rows().start);
            let read = feed.rows().try_for_each(|row| feed.push(values.entry(row, column)?));
            feed.end_object(read)?;
        }
        Ok(())
    }
}
