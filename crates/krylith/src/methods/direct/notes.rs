//! What a report says of the factors. It becomes text only when it is read.

use super::ladder::SHIFT;
use crate::base::error::Error;
use std::fmt;

#[derive(Clone)]
pub(super) enum Note {
    Factors {
        name: &'static str,
        ordering: &'static str,
        entries: usize,
    },
    GaveUp {
        name: &'static str,
    },
    /// Why there are no sturdier factors.
    Inaccurate(Error),
    Shifted,
    Replaced {
        count: usize,
        first_row: usize,
    },
}

impl fmt::Display for Note {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Note::Factors { name, ordering, entries } => {
                write!(f, "{name} in {ordering} order, with about {entries} entries")
            }
            Note::GaveUp { name } => write!(f, "gave up on {name}, which was not accurate"),
            Note::Inaccurate(refusal) => write!(f, "the factors are not accurate, and for sturdier ones {refusal}"),
            Note::Shifted => write!(
                f,
                "the matrix is singular, so its scaled diagonal was shifted by {SHIFT:e}, or set to 1 where it was zero"
            ),
            Note::Replaced { count, first_row } => write!(
                f,
                "replaced {count} zero pivot(s), the first in row {} (the matrix is singular, or needs pivoting)",
                first_row + 1
            ),
        }
    }
}
