"""SciPy's solvers, with their signatures and return values."""

import contextlib
import sys
import warnings
from collections.abc import Callable
from typing import Any, Literal

import numpy as np
import scipy.sparse
from scipy.sparse.linalg import LinearOperator, aslinearoperator

from . import _native
from ._arrays import Array, as_array, gpu_of, library, working_on
from ._errors import InvalidInputError, NotSolvedError, require
from ._native import scalar_type
from ._operators import as_operand, gpu_holding
from ._report import Report

_SHORT_OF_TOLERANCE = ("iteration_limit", "stagnation", "precision_limit", "singular")
# SciPy's meaning of the tolerance and of the guess.
_AS_IN_SCIPY = {"pc": "none", "scaled_test": False, "error_test": False, "improve_guess": False, "definite_test": False}


def _vector(given: Any, A: Any, what: str) -> Array:
    vector = as_array(given)
    rows = A.shape[0]
    if vector.shape == (rows,):
        return vector
    require(vector.shape == (rows, 1), f"shapes of A {A.shape} and {what} {vector.shape} are incompatible")
    with working_on(gpu_of(vector)):
        return vector.reshape(rows)


def _tolerance(given: Any, what: str) -> float:
    require(
        not isinstance(given, str | None) and given >= 0, f"{what} must be a number that is not negative: {given!r}"
    )
    return min(float(given), sys.float_info.max)


def _default_preconditioner(A: Any) -> Any:
    if not hasattr(A, "psolve"):
        return None
    return LinearOperator(A.shape, A.psolve, getattr(A, "rpsolve", None), dtype=getattr(A, "dtype", None))


def _system(A: Any, M: Any) -> tuple[Any, Any]:
    return as_operand(A, "A"), _default_preconditioner(A) if M is None else M


def _observer(callback: Callable[[Any], object], iterates: tuple[Array, int] | None) -> Callable[[int, float], None]:
    """SciPy's callback as one of ours. The native module writes the iterate before every so many calls."""

    def observe(iteration: int, residual: float) -> None:
        if iterates is None:
            callback(np.float64(residual))
        elif iteration % iterates[1] == 0:
            callback(iterates[0].copy())

    return observe


def _run(
    A: Any,
    b: Any,
    x0: Any,
    settings: dict[str, Any],
    callback: Callable[[Any], object] | None,
    every: int | None = 1,
) -> tuple[Array, Report]:
    """The callback gets the iterate after `every` so many iterations, or else the residual after each."""
    b = _vector(b, A, "b")
    with working_on(gpu_of(b)):
        # SciPy solves in double precision for a right-hand side of integers.
        b = b if b.dtype.char in "fdFD" else b.astype(scalar_type(b.dtype, np.float64))
        if isinstance(x0, str):
            require(x0 == "Mb", f"x0 must be an array or 'Mb', not {x0!r}")
            x0 = b if settings["M"] is None else as_operand(settings["M"], "M") @ b
        x0 = x0 if x0 is None else _vector(x0, A, "x0")
        settings |= {name: _tolerance(settings[name], name) for name in ("rtol", "atol") if name in settings}
        settings |= _AS_IN_SCIPY
        solver = _native.build_solver(A, settings, b)
        iterates = (library(b).empty(b.shape, solver.dtype), every) if callback and every else None
        observer = _observer(callback, iterates) if callback else None
        try:
            x = _native.solve(solver, b, x0, "N", None, observer, iterates, 3)
        except NotSolvedError as error:
            if solver.report is None:
                raise
            x = error.x
        report = solver.report
        assert report is not None
        if report.reason == "singular" and report.iterations == 0 and scipy.sparse.issparse(A):
            # A load in an empty row ends the library's solve at once. SciPy still solves the other rows.
            return _run(aslinearoperator(A), b, x0, settings, callback, every)
        if callback and every and report.iterations % every:
            callback(x.copy())
        return x, report


def _info(report: Report, iterations_per_step: int = 1) -> int:
    if report.converged:
        return 0
    return max(1, -(-report.iterations // iterations_per_step)) if report.reason in _SHORT_OF_TOLERANCE else -1


def _limit(maxiter: int | None, per_row: int, A: Any) -> int:
    return per_row * int(A.shape[0]) if maxiter is None else maxiter


def cg(
    A: Any,
    b: Any,
    x0: Any = None,
    *,
    rtol: float = 1e-05,
    atol: float = 0.0,
    maxiter: int | None = None,
    M: Any = None,
    callback: Callable[[Array], object] | None = None,
) -> tuple[Array, int]:
    """Conjugate gradients for a Hermitian definite A, as `scipy.sparse.linalg.cg`.

    Returns ``(x, info)``. `info` is 0 only if the recomputed residual meets the tolerance. It is the number of
    iterations if that was not reached, and negative after a breakdown. It goes on if A or M proves indefinite.
    """
    A, M = _system(A, M)
    settings = {"method": "cg", "M": M, "rtol": rtol, "atol": atol, "max_iters": _limit(maxiter, 10, A)}
    x, report = _run(A, b, x0, settings, callback)
    return x, _info(report)


def bicgstab(
    A: Any,
    b: Any,
    x0: Any = None,
    *,
    rtol: float = 1e-05,
    atol: float = 0.0,
    maxiter: int | None = None,
    M: Any = None,
    callback: Callable[[Array], object] | None = None,
) -> tuple[Array, int]:
    """BiCGStab for any A, as `scipy.sparse.linalg.bicgstab`. Returns ``(x, info)`` as `cg` does."""
    A, M = _system(A, M)
    settings = {"method": "bicgstab", "M": M, "rtol": rtol, "atol": atol, "max_iters": _limit(maxiter, 10, A)}
    x, report = _run(A, b, x0, settings, callback)
    return x, _info(report)


def gmres(
    A: Any,
    b: Any,
    x0: Any = None,
    *,
    rtol: float = 1e-05,
    atol: float = 0.0,
    restart: int | None = None,
    maxiter: int | None = None,
    M: Any = None,
    callback: Callable[[Any], object] | None = None,
    callback_type: Literal["x", "pr_norm", "legacy"] | None = None,
) -> tuple[Array, int]:
    """Restarted GMRES for any A, as `scipy.sparse.linalg.gmres`. Returns ``(x, info)`` as `cg` does.

    As there, `maxiter` and `info` count restart cycles, except with a callback of the ``"legacy"`` type. M is applied
    on the right, so a ``"pr_norm"`` callback gets the relative residual itself, not a preconditioned one.
    """
    require(callback_type in (None, "x", "pr_norm", "legacy"), f"Unknown callback_type: {callback_type!r}")
    if callback is not None and callback_type is None:
        message = (
            "gmres called without specifying `callback_type`: it is 'legacy', under which maxiter counts iterations"
        )
        warnings.warn(message, DeprecationWarning, stacklevel=2)
    A, M = _system(A, M)
    restart = min(20 if restart is None else restart, max(A.shape[0], 1))
    step = 1 if callback and callback_type in (None, "legacy") else restart
    limit = min(step * _limit(maxiter, 10, A), 2**62)
    settings = {"method": "gmres", "M": M, "rtol": rtol, "atol": atol, "restart": restart, "max_iters": limit}
    x, report = _run(A, b, x0, settings, callback, restart if callback_type == "x" else None)
    return x, _info(report, step)


def _shifted(A: Any, shift: float, b: Array) -> Any:
    if scipy.sparse.issparse(A):
        dtype = scalar_type(A.dtype, scalar_type(b.dtype))
        return A.astype(dtype) - shift * scipy.sparse.identity(A.shape[0], dtype=dtype, format="csr")
    require(gpu_holding(A) is None, "on a GPU, subtract the shift from A yourself")
    return LinearOperator(A.shape, matvec=lambda x: A.matvec(x) - shift * x, dtype=A.dtype)


def _require_symmetry(operator: Any, b: Array, what: str) -> None:
    """SciPy's test: for a Hermitian operator, ‖A b‖² = bᴴ A² b."""
    with working_on(gpu_of(b)):
        image = operator @ b
        square = (image.conj() * image).sum()
        form = (b.conj() * (operator @ image)).sum()
        tolerance = np.finfo(scalar_type(image.dtype)).eps ** (1 / 3)
        require(abs(square - form) <= abs(square) * tolerance, f"non-symmetric {what}")


def minres(
    A: Any,
    b: Any,
    x0: Any = None,
    *,
    rtol: float = 1e-05,
    shift: float = 0.0,
    maxiter: int | None = None,
    M: Any = None,
    callback: Callable[[Array], object] | None = None,
    show: bool = False,
    check: bool = False,
) -> tuple[Array, int]:
    """MINRES for (A - shift I) x = b with a Hermitian A, as `scipy.sparse.linalg.minres`.

    Returns ``(x, info)`` as `cg` does. The tolerance is on ‖b - Ax‖ / ‖b‖, which is stricter than SciPy's test.
    `show` prints the report; `check` tests A and M for symmetry.
    """
    A, M = _system(A, M)
    if check:
        _require_symmetry(A, _vector(b, A, "b"), "matrix")
        if M is not None:
            _require_symmetry(as_operand(M, "M"), _vector(b, A, "b"), "preconditioner")
    A = _shifted(A, shift, as_array(b)) if shift else A
    settings = {"method": "minres", "M": M, "rtol": rtol, "max_iters": _limit(maxiter, 5, A)}
    x, report = _run(A, b, x0, settings, callback)
    if show:
        print(report)
    return x, _info(report)


def _read_triangle(A: Any, lower: bool, unit_diagonal: bool, comm: Any) -> Any:
    """The entries that the solve reads; None if no rank has one that is not finite."""
    own = None
    # Whatever is wrong with A has been raised already, and must not keep this rank from the others.
    with contextlib.suppress(Exception):
        A = as_operand(A, "A")
        own = (A.shape[0], np.isfinite(A.data).all()) if scipy.sparse.issparse(A) else None
    is_shared = hasattr(comm, "allgather") and comm
    parts: list[Any] = comm.allgather(own) if is_shared else [own]
    if None in parts or all(is_finite for _, is_finite in parts):
        return None
    first = sum(rows for rows, _ in parts[: comm.rank]) if is_shared else 0
    skipped = int(unit_diagonal)
    return scipy.sparse.tril(A, first - skipped, "csr") if lower else scipy.sparse.triu(A, first + skipped, "csr")


def spsolve_triangular(
    A: Any,
    b: Any,
    lower: bool = True,
    overwrite_A: bool = False,
    overwrite_b: bool = False,
    unit_diagonal: bool = False,
    *,
    device: str | None = None,
    threads: int | None = None,
    comm: Any = None,
) -> Array:
    """Solves with the lower or upper triangle of A, in parallel, as `scipy.sparse.linalg.spsolve_triangular`.

    The other triangle is ignored, and A is never changed. A zero or missing diagonal entry raises `NotSolvedError`,
    which is a `numpy.linalg.LinAlgError`. `device`, `threads` and `comm` are those of `Solver`.
    """
    how = (bool(lower), bool(unit_diagonal), bool(overwrite_b), device, threads, comm)
    try:
        return _native.solve_triangular(A, b, *how)
    except InvalidInputError:
        # A matrix must be finite, but what is ignored need not be.
        triangle = _read_triangle(A, lower, unit_diagonal, comm)
        if triangle is None:
            raise
    return _native.solve_triangular(triangle, b, *how)
