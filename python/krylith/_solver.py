"""The one-call solve, and the reusable solver."""

import contextlib
import json
import threading
import warnings
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Literal, Self, overload

import numpy as np
from numpy.typing import DTypeLike

from . import _native
from ._arrays import Array, Lent, as_array, as_columns, beside, converted, gpu_of, lend, library
from ._errors import NotSolvedError, PrecisionWarning, require
from ._operators import Matrix
from ._report import Report, report_from
from ._system import System

Callback = Callable[[int, float], object]


def warn_at_limit(report: Report, stacklevel: int) -> None:
    if report._warning:
        warnings.warn(report._warning, PrecisionWarning, stacklevel=stacklevel + 1)


_REUSES = ("keep", "refresh", "rebuild")


class Solver:
    """A method and a built preconditioner, for many right-hand sides and for sequences of matrices.

    The matrix is copied. Calls from several threads take turns. With `comm`, every call is
    collective, and every array holds this rank's rows.

    Parameters
    ----------
    A : sparse matrix of SciPy or CuPy, 2-D array, or LinearOperator
    M : sparse matrix or LinearOperator, optional
        Your own preconditioner: an approximate inverse of A, as in SciPy.
    pc_matrix : sparse matrix, optional
        The preconditioner is built from this, instead of from A.
    null_space : (n,) or (n, k) array, optional
        Vectors that A maps to zero. The solution is orthogonal to them.
    near_null : (n,) or (n, k) array, optional
        Vectors that A nearly maps to zero, for multigrid.
    coordinates : (points, dimension) array, optional
        A row for each node or each unknown. Multigrid makes rigid-body modes from them.
    fields : (n,) array of integers, optional
        A label for each unknown. Each field's error is judged by its own size; ``pc="schur"`` takes the highest as
        the constraint.
    block_sizes : array of integers, optional
        The sizes of the diagonal blocks for ``pc="pbjacobi"``, if they vary.
    dtype : optional
        float32, float64, complex64 or complex128; by default that of A.
    options : str or mapping, optional
        Options as TOML text, such as `Report.options`, or as nested mappings.
    device : {"cpu", "cuda", "opencl"}, optional
        By default where A is.
    threads : int, optional
        By default all cores, shared among a node's ranks. No result depends on it.
    comm : mpi4py communicator, optional
        Needs a build with MPI. The ranks' rows of A follow each other, and have global columns.
    **keywords
        Options by name, which replace those in `options`: ``method="cg"``, ``pc="amg"``,
        ``rtol=1e-10``, ``max_iters=500``, ``symmetry="hermitian"``, ``block_size=3`` and so on.

    Raises
    ------
    NotSolvedError
        If no preconditioner can be built, as with a zero pivot.
    """

    def __init__(
        self,
        A: Any,
        *,
        M: Any = None,
        pc_matrix: Any = None,
        null_space: Any = None,
        near_null: Any = None,
        coordinates: Any = None,
        fields: Any = None,
        block_sizes: Any = None,
        dtype: DTypeLike | None = None,
        options: str | Mapping[str, Any] | None = None,
        device: str | None = None,
        threads: int | None = None,
        comm: Any = None,
        **keywords: Any,
    ) -> None:
        keywords |= {"null_space": null_space, "near_null": near_null, "coordinates": coordinates, "fields": fields}
        keywords |= {"M": M, "pc_matrix": pc_matrix, "block_sizes": block_sizes, "dtype": dtype, "options": options}
        self._build(System(A, device=device, threads=threads, comm=comm, **keywords))

    def _build(self, system: System) -> Self:
        self._system = system
        self._handle = _native.build_solver(system.a.handle, system.take_inputs())
        self._lock, self._busy = threading.RLock(), False
        self._report: Report | None = None
        return self

    @contextlib.contextmanager
    def _turn(self) -> Iterator[None]:
        with self._lock:
            require(not self._busy, "a callback or an operator cannot use the solver that called it")
            try:
                self._busy = True
                yield
            finally:
                self._busy = False

    @property
    def dtype(self) -> np.dtype[Any]:
        """The scalar type of the solves."""
        return self._system.dtype

    @property
    def report(self) -> Report | None:
        """The report of the last solve, whether it succeeded or not."""
        return self._report

    def solve(
        self,
        b: Any,
        x0: Any = None,
        *,
        trans: Literal["N", "T", "H"] = "N",
        out: Any = None,
        callback: Callback | None = None,
    ) -> Array:
        """Solves A x = b, and verifies x by its residual and an estimate of its error.

        Parameters
        ----------
        b : (n,) or (n, k) array
            Of NumPy, of CuPy, or any with DLPack. A contiguous vector of the solver's type is not copied.
        x0 : array, optional
            The initial guess; zero by default.
        trans : {"N", "T", "H"}
            Solves with A, its transpose or its conjugate transpose, from the same set-up.
        out : array, optional
            Receives the solution. It has the shape of b, the solver's type and Fortran's order. It may be `x0` or `b`.
            If the input is refused, it stays as it was.
        callback : callable, optional
            Called with the iteration and the estimated relative residual after each iteration. A true result stops
            the solve.

        Returns
        -------
        x : array
            In the shape of b, and on the GPU if b is. At the limit of precision it comes with a `PrecisionWarning`.

        Raises
        ------
        NotSolvedError
            With the `reason`, the `report` and the best iterate `x`.
        """
        x, report = self._solve(b, x0, trans, out, callback)
        warn_at_limit(report, stacklevel=2)
        return x

    def _guess(self, b: Array, x0: Any) -> Array | None:
        if x0 is None:
            return None
        x0 = beside(b, x0)
        require(x0.shape == b.shape, f"x0 has the shape {x0.shape}, but b has {b.shape}")
        return converted(x0, self.dtype, "x0")

    def _target(self, b: Array, x0: Array | None, out: Any) -> tuple[Array, Array]:
        """The array to solve in, and b where that cannot overwrite it. A new one holds the guess."""
        xp = library(b)
        if out is None:
            return xp.zeros(b.shape, self.dtype, order="F") if x0 is None else x0.copy(order="F"), b
        x = as_array(out) if hasattr(out, "__dlpack__") else None
        require(
            x is not None
            and (x.shape, x.dtype, gpu_of(x)) == (b.shape, self.dtype, gpu_of(b))
            and all(getattr(x.flags, flag, True) for flag in ("f_contiguous", "writeable", "aligned")),
            f"out must be a writable array of {self.dtype} in Fortran's order, with the shape and device of b",
        )
        return x, b.copy(order="F") if xp.may_share_memory(b, x) else b

    def _solve(
        self,
        b: Any,
        x0: Any,
        trans: str = "N",
        out: Any = None,
        callback: Callback | None = None,
        iterates: tuple[Lent, int] | None = None,
    ) -> tuple[Array, Report]:
        place = self._system.place
        with self._turn():
            with place.together():
                require(trans in ("N", "T", "H"), f"trans must be 'N', 'T' or 'H', not {trans!r}")
                b = as_array(b)
                place.require_reach(b, "b")
                given, (b, count) = b, as_columns(b, self._system.rows, self.dtype, "b")
                if b.dtype != given.dtype:
                    require(b.any() or not given.any(), f"b is too small for {self.dtype}: it rounds to zero")
                x0 = self._guess(b, x0)
                x, b = self._target(b, x0, out)
            overwrite = None if out is None else {"guess": None if x0 is None else lend(x0)}
            self._report = None
            try:
                text = _native.solve(self._handle, trans, lend(b), lend(x), count, (callback, iterates), overwrite)
            except NotSolvedError as error:
                # One that the caller's own operator raised already has its iterate.
                if error.x is None:
                    error.x, self._report = x, error.report
                raise
            self._report = report_from(json.loads(text))
            return x if out is None else out, self._report

    def update(
        self, A: Any = None, *, pc_matrix: Any = None, reuse: Literal["keep", "refresh", "rebuild"] = "refresh"
    ) -> None:
        """Takes the next matrix of a sequence, or the next one to build the preconditioner from, or both.

        `reuse` says what happens to the preconditioner. ``"keep"`` costs nothing. ``"refresh"`` gives it the new values
        and keeps its coarsening, ordering or schedule, unless the pattern has changed. ``"rebuild"`` chooses anew.
        """
        system = self._system
        changes = ((A, system.a, "A"), (pc_matrix, system.pc_matrix, "pc_matrix"))
        with self._turn():
            with system.place.together():
                require(A is not None or pc_matrix is not None, "update needs A, pc_matrix or both")
                require(reuse in _REUSES, f"reuse must be 'keep', 'refresh' or 'rebuild', not {reuse!r}")
                for given, old, what in changes:
                    require(
                        given is None or isinstance(old, Matrix),
                        f"{what} cannot be updated, as the solver was not made with such a matrix",
                    )
            request = 4 * _REUSES.index(reuse) + 2 * (A is None) + (pc_matrix is None)
            system.place.require_alike("what to update and reuse (as a code)", request)
            handles = [
                old.renew(new) if new is not None and isinstance(old, Matrix) else None for new, old, _ in changes
            ]
            _native.update(self._handle, handles[0], handles[1], reuse)

    def set_tolerances(self, rtol: float, atol: float = 0.0) -> None:
        """Sets the tolerances of later solves, as an inexact Newton method does."""
        with self._turn():
            _native.set_tolerances(self._handle, rtol, atol)


def solver_for(A: Any, b: Any, settings: Mapping[str, Any]) -> Solver:
    """In the type that holds both A and b, and on the GPU if either is."""
    return Solver.__new__(Solver)._build(System(A, [b], **settings))


@overload
def solve(
    A: Any,
    b: Any,
    x0: Any = None,
    *,
    callback: Callback | None = None,
    return_report: Literal[True],
    **settings: Any,
) -> tuple[Array, Report]: ...
@overload
def solve(
    A: Any,
    b: Any,
    x0: Any = None,
    *,
    callback: Callback | None = None,
    return_report: bool = False,
    **settings: Any,
) -> Array: ...
def solve(
    A: Any,
    b: Any,
    x0: Any = None,
    *,
    callback: Callback | None = None,
    return_report: bool = False,
    **settings: Any,
) -> Any:
    """Solves A x = b, choosing the method and the preconditioner from the matrix, and verifies x.

    `b`, `x0` and `callback` are those of `Solver.solve`, and `settings` the keywords of `Solver`. The solve is in the
    type that holds both A and b. It returns x, or ``(x, report)`` with `return_report`.

    Raises
    ------
    NotSolvedError
        With the `reason`, the `report` and the best iterate `x`.
    InvalidInputError
        For wrong sizes, NaN or an unknown option.

    Examples
    --------
    >>> import scipy.sparse, krylith
    >>> A = scipy.sparse.csr_array([[4.0, 1.0], [2.0, 3.0]])
    >>> krylith.solve(A, [6.0, 8.0]).round(6)
    array([1., 2.])
    """
    x, report = solver_for(A, b, settings)._solve(b, x0, callback=callback)
    warn_at_limit(report, stacklevel=2)
    return (x, report) if return_report else x
