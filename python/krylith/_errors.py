"""The exceptions, one for each kind of error in the library."""

from typing import Any

import numpy as np

from ._report import Report


class Error(Exception):
    """Any failure in Krylith. Messages count rows and columns from 1."""

    report: Report | None = None
    """The report of the solve that failed, if the error ended one."""
    row: int | None = None
    """The global row at fault, counted from 0, if there is one."""


class InvalidInputError(Error, ValueError):
    """Wrong sizes or types, an index out of range, NaN, an unknown option."""


class NotSolvedError(Error, np.linalg.LinAlgError):
    """The input is valid, but a factorisation or an iteration failed on it."""

    reason: str
    """As in `Report.reason`: ``"iteration_limit"``, ``"zero_pivot"`` and so on."""
    x: Any = None
    """The best iterate of all attempts, if an iteration failed."""


class SingularMatrixError(NotSolvedError, RuntimeError):
    """`splu`, `spilu` or `factorized` was given a singular matrix. SciPy raises a `RuntimeError` there."""

    reason = "zero_pivot"


class OutOfMemoryError(Error, MemoryError):
    """The host or the device has too little memory, or a stated size limit is passed."""


class UnsupportedError(Error, NotImplementedError):
    """The operation does not exist in this build, or for this operator."""


class DeviceError(Error, RuntimeError):
    """A GPU, its driver or its compiler is missing or failed."""


class CommunicationError(Error, RuntimeError):
    """MPI is unusable or failed."""


class PrecisionWarning(RuntimeWarning):
    """Rounding keeps the residual above the tolerance, or the estimated error above 1%. The solution is delivered."""


_KINDS: dict[str, type[Error]] = {
    "InvalidInput": InvalidInputError,
    "OutOfMemory": OutOfMemoryError,
    "Unsupported": UnsupportedError,
    "Device": DeviceError,
    "Communication": CommunicationError,
}


def exception(kind: str, message: str, reason: str | None, row: int | None, report: Report | None) -> Error:
    """The native module calls this to make what it raises."""
    error: Error
    if reason is None:
        error = _KINDS.get(kind, Error)(message)
    else:
        error = NotSolvedError(message)
        error.reason = reason
    error.row = row
    error.report = report
    return error


def require(holds: object, message: str) -> None:
    if not holds:
        raise InvalidInputError(message)
