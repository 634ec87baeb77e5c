//! The one error type.

use super::report::{Reason, Report};
use serde::{Deserialize, Serialize};
use std::fmt;

/// After these words, a line's rows are those of a part of the matrix.
pub(crate) const OWN_ROWS: &str = "counting its own rows";

/// The result of anything in Krylith that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What kind of thing went wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum ErrorKind {
    /// Wrong sizes, an index out of range, a malformed file, an unknown option.
    InvalidInput,
    /// A file could not be opened, read or written.
    Io,
    /// The host or the device has too little memory, or a stated size limit is passed.
    OutOfMemory,
    /// The operation does not exist in this build, or for this operator.
    Unsupported,
    /// A GPU, its driver or its compiler is missing or failed.
    Device,
    /// MPI is unusable or failed.
    Communication,
    /// The input is valid, but a factorisation or an iteration failed on it.
    NotSolved(Reason),
}

/// A failure, with a message that names its cause and place. Messages count rows from 1.
///
/// A collective call returns the same error on every rank.
#[derive(Clone, Serialize, Deserialize)]
pub struct Error(Box<Details>);

#[derive(Clone, Serialize, Deserialize)]
struct Details {
    kind: ErrorKind,
    message: String,
    row: Option<usize>,
    #[serde(skip)]
    report: Option<Report>,
}

impl Error {
    /// An error of the caller's own, for an operator or a callback to return.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Error(Box::new(Details { kind, message: message.into(), row: None, report: None }))
    }

    /// What kind of thing went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The global row at fault, counted from 0, if there is one.
    pub fn row(&self) -> Option<usize> {
        self.0.row
    }

    /// The report and history of the solve that failed, if the error ended one.
    pub fn report(&self) -> Option<&Report> {
        self.0.report.as_ref()
    }

    pub(crate) fn reason(&self) -> Option<Reason> {
        if let ErrorKind::NotSolved(reason) = self.kind() { Some(reason) } else { None }
    }

    pub(crate) fn not_solved(reason: Reason, message: impl Into<String>) -> Self {
        Self::new(ErrorKind::NotSolved(reason), message)
    }

    pub(crate) fn unsupported(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Unsupported, message)
    }

    pub(crate) fn at_row(mut self, row: usize) -> Self {
        self.0.row = Some(row);
        self
    }

    /// Renumbers a local row at fault, if there is one, and puts it before the message.
    pub(crate) fn in_global_row(self, global: impl FnOnce(usize) -> usize) -> Self {
        match self.row().map(global) {
            Some(row) => self.within(format_args!("row {}", row + 1)).at_row(row),
            None => self,
        }
    }

    /// The same failure in other words, and at another row or none.
    pub(crate) fn reworded(&self, message: String, row: Option<usize>) -> Self {
        Error(Box::new(Details { kind: self.0.kind, message, row, report: self.0.report.clone() }))
    }

    pub(crate) fn with_report(mut self, report: Report) -> Self {
        self.0.report = Some(report);
        self
    }

    /// Puts a place, such as a file's name, before the message.
    pub(crate) fn within(mut self, place: impl fmt::Display) -> Self {
        self.0.message = format!("{place}: {}", self.0.message);
        self
    }

    /// The same for a part of a matrix, whose rows have other numbers than the whole's.
    pub(crate) fn within_part(self, part: impl fmt::Display) -> Self {
        self.within(format_args!("{part}, {OWN_ROWS}"))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)
    }
}

// `main` and `unwrap` print this form, so it leaves out the long history.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {}", self.0.kind, self.0.message)
    }
}

impl std::error::Error for Error {}

/// An [`ErrorKind::InvalidInput`] error with a formatted message.
macro_rules! invalid {
    ($($message:tt)*) => {
        $crate::base::error::Error::new($crate::base::error::ErrorKind::InvalidInput, format!($($message)*))
    };
}

/// Returns an [`ErrorKind::InvalidInput`] error unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($message:tt)*) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::base::error::invalid!($($message)*).into());
        }
    };
}
pub(crate) use {ensure, invalid};
