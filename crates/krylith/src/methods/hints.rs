//! What a preconditioner can use besides its matrix.

use crate::base::error::Result;
use crate::data::matrix::Matrix;
use crate::data::operator::Node;
use crate::data::vector::Vector;
use std::sync::Arc;

/// Their sizes have been checked. All but the vectors is this rank's part.
#[derive(Clone)]
pub(crate) struct Hints<T> {
    /// Orthonormal.
    pub null_space: Arc<[Vector<T>]>,
    pub near_null: Arc<[Vector<T>]>,
    pub coordinates: Option<Coordinates>,
    /// A label for each unknown.
    pub fields: Option<Arc<[u32]>>,
    /// For point-block Jacobi, if they vary.
    pub block_sizes: Option<Arc<[usize]>>,
}

/// A point for each node of the matrix's block size.
#[derive(Clone)]
pub(crate) struct Coordinates {
    pub values: Arc<[f64]>,
    pub dimension: usize,
}

impl<T> Default for Hints<T> {
    fn default() -> Self {
        Hints {
            null_space: Arc::default(),
            near_null: Arc::default(),
            coordinates: None,
            fields: None,
            block_sizes: None,
        }
    }
}

/// Builds a node for a matrix that its parent makes. The node takes columns. Collective over the matrix's ranks.
pub(crate) type Factory<T> = Arc<dyn Fn(&Matrix<T>, &Hints<T>) -> Result<Node<T>> + Send + Sync>;
