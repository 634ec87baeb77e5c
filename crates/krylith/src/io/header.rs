//! What a file says about itself before its entries.

use super::petsc::Outline;
use super::text::Grammar;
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
    /// The vectors that follow a matrix.
    pub stored_vectors: usize,
    /// Why there are none, although the file goes on.
    pub stored_vector_fault: Option<String>,
    /// Whether it is columns without a banner, which must not pass for a matrix.
    pub columns_only: bool,
    pub comments: String,
    pub warnings: Vec<String>,
    /// What the file holds besides comments that reading does not deliver.
    pub unread: Option<String>,
    /// For a text file, which all ranks parse.
    pub grammar: Option<Grammar>,
    /// For a PETSc file of which each rank reads its own rows.
    pub outline: Option<Outline>,
}
