"""Verified, reproducible solvers for large sparse linear systems on threads, GPUs and MPI ranks.

``x = krylith.solve(A, b)`` chooses a method from the matrix, and checks its answer. `Solver` keeps
the set-up for more right-hand sides and new values. `factorize` gives the direct solver's factors.
`spsolve`, `splu`, `spilu`, `factorized`, `spsolve_triangular`, `cg`, `gmres`, `bicgstab` and `minres` replace SciPy's.
"""

import importlib.util

from ._errors import (
    CommunicationError,
    DeviceError,
    Error,
    InvalidInputError,
    NotSolvedError,
    OutOfMemoryError,
    PrecisionWarning,
    SingularMatrixError,
    UnsupportedError,
)
from ._factors import Factors, Inertia, SlogdetResult, factorize
from ._grid import Grid
from ._least_squares import lsmr, lsqr, lstsq
from ._native import VERSION as _VERSION
from ._preconditioner import Preconditioner
from ._reduce import reduce
from ._report import Report
from ._scipy import bicgstab, cg, gmres, minres, spsolve_triangular
from ._solver import Solver, solve
from ._superlu import SuperLU, factorized, spilu, splu, spsolve

# It is no dependency, and knows only the libraries that have registered with it.
if importlib.util.find_spec("threadpoolctl"):
    importlib.import_module("._threadpool", __name__)

__version__: str = _VERSION

__all__ = [
    "CommunicationError",
    "DeviceError",
    "Error",
    "Factors",
    "Grid",
    "Inertia",
    "InvalidInputError",
    "NotSolvedError",
    "OutOfMemoryError",
    "PrecisionWarning",
    "Preconditioner",
    "Report",
    "SingularMatrixError",
    "SlogdetResult",
    "Solver",
    "SuperLU",
    "UnsupportedError",
    "bicgstab",
    "cg",
    "factorize",
    "factorized",
    "gmres",
    "lsmr",
    "lsqr",
    "lstsq",
    "minres",
    "reduce",
    "solve",
    "spilu",
    "splu",
    "spsolve",
    "spsolve_triangular",
]

# Tracebacks, help and pickles then use the public names.
for _name in __all__:
    globals()[_name].__module__ = __name__
