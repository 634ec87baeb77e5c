//! Errors as the package's exceptions.

use crate::package::python;
use crate::report;
use krylith::{Error, ErrorKind};
use pyo3::prelude::*;

pyo3::import_exception!(krylith._errors, InvalidInputError);

pub fn invalid(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidInput, message)
}

/// An `InvalidInputError` with a formatted message.
macro_rules! refusal {
    ($($message:tt)*) => {
        $crate::errors::InvalidInputError::new_err(format!($($message)*))
    };
}

/// Raises one unless the condition holds.
macro_rules! require {
    ($condition:expr, $($message:tt)*) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::errors::refusal!($($message)*));
        }
    };
}
pub(crate) use {refusal, require};

pub fn exception(py: Python, error: &Error) -> PyErr {
    let make = || {
        let report = error.report().map(|report| report::wrapped(py, report.clone())).transpose()?;
        let (kind, reason) = match error.kind() {
            ErrorKind::NotSolved(reason) => ("NotSolved".into(), Some(report::reason_name(reason))),
            other => (format!("{other:?}"), None),
        };
        python!(py, "krylith._errors", "exception").call1((kind, error.to_string(), reason, error.row(), report))
    };
    make().map_or_else(|failure| failure, PyErr::from_value)
}

pub trait OrRaise<R> {
    fn or_raise(self, py: Python) -> PyResult<R>;
}

impl<R> OrRaise<R> for krylith::Result<R> {
    fn or_raise(self, py: Python) -> PyResult<R> {
        self.map_err(|error| exception(py, &error))
    }
}
