//! How the ranks keep in step while each checks its own arguments.

use crate::calls::{Size, call};
use crate::errors::require;
use krylith::{Communicator, Error, ErrorKind, Reduce};
use pyo3::exceptions::{PyException, PyMemoryError};
use pyo3::prelude::*;

/// Makes a failure of `code`, which must not communicate, one of every rank.
pub fn together<R>(py: Python, ranks: &Communicator, code: impl FnOnce() -> PyResult<R>) -> PyResult<R> {
    let outcome = code();
    if ranks.size() > 1 {
        agree(py, ranks, outcome.as_ref().err())?;
    }
    outcome
}

fn agree(py: Python, ranks: &Communicator, raised: Option<&PyErr>) -> PyResult<()> {
    let own = match raised {
        None => Ok(()),
        // Ctrl-C and the like end the job.
        Some(raised) if !raised.is_instance_of::<PyException>(py) => return Ok(()),
        Some(raised) => {
            let lacks_memory = raised.is_instance_of::<PyMemoryError>(py);
            let kind = if lacks_memory { ErrorKind::OutOfMemory } else { ErrorKind::InvalidInput };
            Err(Error::new(kind, format!("rank {}: {}", ranks.rank(), raised.value(py))))
        }
    };
    call(py, Size::UNBOUNDED, || ranks.agree(own))
}

/// The greatest of each value over the ranks.
pub fn maximum<const N: usize>(py: Python, ranks: &Communicator, mut values: [i64; N]) -> PyResult<[i64; N]> {
    if ranks.size() > 1 {
        call(py, Size::UNBOUNDED, || ranks.all_reduce_slice(Reduce::Maximum, &mut values))?;
    }
    Ok(values)
}

pub fn everywhere(py: Python, ranks: &Communicator, holds: bool) -> PyResult<bool> {
    Ok(maximum(py, ranks, [i64::from(!holds)])? == [0])
}

pub fn require_alike(py: Python, ranks: &Communicator, what: &str, count: usize) -> PyResult<()> {
    let [most, least] = maximum(py, ranks, [count as i64, -(count as i64)])?;
    require!(most == -least, "the ranks disagree on {what}: {} or {most}", -least);
    Ok(())
}
