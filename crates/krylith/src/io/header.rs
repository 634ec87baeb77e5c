//! What a file says about itself before its entries.

use super::petsc::Outline;
use super::text::{Grammar, hypre};
use serde::{Deserialize, Serialize};

/// Every rank has a copy.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Header {
    pub format: String,
    pub rows: usize,
    pub columns: usize,
    /// The entries that reading will deliver, at most, mirror images and a dense file's zeros included.
    pub entries: usize,
    pub dense: bool,
    pub complex: bool,
    pub single: bool,
    /// Whether every value is 1, however often its entry comes.
    pub all_ones: bool,
    /// The vectors that follow a matrix.
    pub stored_vectors: usize,
    /// Whether they are complex, which the matrix need not be.
    pub stored_complex: bool,
    /// Why there are none, although the file goes on.
    pub stored_vector_fault: Option<String>,
    /// Whether it is columns without a banner, which must not pass for a matrix.
    pub columns_only: bool,
    /// Whether it is a MATLAB variable.
    pub is_variable: bool,
    /// The archive's member that is read.
    pub member: Option<String>,
    /// If the matrix was chosen among several variables or members, the name of another that may hold vectors.
    pub other_member: Option<String>,
    /// Of the archive's member that holds the stored vectors.
    pub companion: Option<Box<Header>>,
    pub comments: String,
    pub warnings: Vec<String>,
    /// What the file holds besides comments that reading does not deliver.
    pub unread: Option<String>,
    /// The data that a reader may miss, in words.
    pub left_out: Vec<String>,
    /// Whether it is a dense row that may stand for a column.
    pub may_be_column: bool,
    /// For a text file, which all ranks parse.
    pub grammar: Option<Grammar>,
    /// For a hypre file, which all ranks parse too.
    pub parts: Vec<hypre::Part>,
    /// For a PETSc file of which each rank reads its own rows.
    pub outline: Option<Outline>,
}

impl Header {
    /// Makes the columns of another member the stored vectors, or records why they cannot be.
    pub fn store_vectors(&mut self, name: &str, vectors: Result<&Header, String>) {
        self.stored_vectors = 0;
        self.stored_vector_fault = match vectors {
            Err(fault) => Some(format!("the right-hand side `{name}` cannot be read: {fault}")),
            Ok(vectors) if vectors.rows != self.rows => Some(format!(
                "the right-hand side `{name}` has {} rows, but the matrix has {}",
                vectors.rows, self.rows
            )),
            Ok(vectors) => {
                self.stored_vectors = vectors.columns;
                self.stored_complex = vectors.complex;
                self.single &= vectors.single;
                None
            }
        };
        self.left_out.extend(self.stored_vector_fault.is_some().then(|| format!("`{name}`")));
    }

    /// Makes a column of a row that may stand for one.
    pub fn turn_to_column(&mut self) {
        if std::mem::take(&mut self.may_be_column) {
            std::mem::swap(&mut self.rows, &mut self.columns);
        }
    }
}
