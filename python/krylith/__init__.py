"""Verified, reproducible solvers for large sparse linear systems on threads, GPUs and MPI ranks.

``x = krylith.solve(A, b)`` chooses a method from the matrix, and checks its answer. `Solver` keeps
the set-up for more right-hand sides and new values. `factorize` gives the direct solver's factors.
`cg`, `gmres`, `bicgstab`, `minres` and `spsolve_triangular` replace SciPy's.
"""

from ._errors import (
    CommunicationError,
    DeviceError,
    Error,
    InvalidInputError,
    NotSolvedError,
    OutOfMemoryError,
    PrecisionWarning,
    UnsupportedError,
)
from ._factors import Factors, Inertia, SlogdetResult, factorize
from ._native import VERSION as _VERSION
from ._preconditioner import Preconditioner
from ._reduce import reduce
from ._report import Report
from ._scipy import bicgstab, cg, gmres, minres, spsolve_triangular
from ._solver import Solver, solve

__version__: str = _VERSION

__all__ = [
    "CommunicationError",
    "DeviceError",
    "Error",
    "Factors",
    "Inertia",
    "InvalidInputError",
    "NotSolvedError",
    "OutOfMemoryError",
    "PrecisionWarning",
    "Preconditioner",
    "Report",
    "SlogdetResult",
    "Solver",
    "UnsupportedError",
    "bicgstab",
    "cg",
    "factorize",
    "gmres",
    "minres",
    "reduce",
    "solve",
    "spsolve_triangular",
]

# Tracebacks, help and pickles then use the public names.
for _name in __all__:
    globals()[_name].__module__ = __name__
