"""The one-call solve, and the reusable solver."""

from collections.abc import Callable, Mapping
from typing import Any, Literal, overload

import numpy as np
from numpy.typing import DTypeLike
from scipy.sparse.linalg import LinearOperator

from . import _native
from ._arrays import Array
from ._operators import csr_from_rows, has_entries
from ._recipe import Rebuilt, kept_settings
from ._report import Report

Callback = Callable[[int, float], object]


class SolverBase(Rebuilt, LinearOperator):  # type: ignore[misc]
    """What a `Solver` and `Factors` share."""

    dtype: np.dtype[Any]
    """The scalar type of the solves."""
    shape: tuple[int, int]

    _OWN: tuple[str, ...] = ("_handle", "_operator", "_settings")

    def _make_handle(self, A: Any, settings: dict[str, Any]) -> _native.Solver:
        return _native.build_solver(A, settings)

    def _build(self, A: Any, settings: dict[str, Any]) -> None:
        self._handle = self._make_handle(A, settings)
        self._operator = None if has_entries(A) else A
        self._settings = kept_settings(settings)
        rows = self._handle.rows
        LinearOperator.__init__(self, self._handle.dtype, (rows, rows))

    def _inputs(self) -> tuple[Any, dict[str, Any]]:
        A, pc_matrix = (rows and csr_from_rows(rows) for rows in self._handle.matrices())
        settings = self._settings | self._handle.implied_settings() | {"pc_matrix": pc_matrix}
        return (self._operator if A is None else A), settings

    def _inverse_times(self, b: Any, trans: str) -> Array:
        if self.dtype.kind != "c" and self._handle.on_any_rank(b.dtype.kind == "c"):
            return self._inverse_times(b.real, trans) + 1j * self._inverse_times(b.imag, trans)
        return _native.solve(self._handle, b, None, trans, None, None)

    def _matmat(self, b: Any) -> Array:
        return self._inverse_times(b, "N")

    def _rmatmat(self, b: Any) -> Array:
        return self._inverse_times(b, "H")

    _matvec = _matmat
    _rmatvec = _rmatmat

    @property
    def report(self) -> Report | None:
        """The report of the last solve, whether it succeeded or not."""
        return self._handle.report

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
            Of NumPy, of CuPy, or any with DLPack or ``__cuda_array_interface__``. A contiguous vector of the solver's
            type is not copied.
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
        return _native.solve(self._handle, b, x0, trans, out, callback)

    def set_tolerances(self, rtol: float, atol: float = 0.0) -> None:
        """Sets the tolerances of later solves, as an inexact Newton method does."""
        self._handle.set_tolerances(rtol, atol)
        self._settings |= {"rtol": float(rtol), "atol": float(atol)}


class Solver(SolverBase):
    """A method and a built preconditioner, for many right-hand sides and for sequences of matrices.

    The matrix is copied. Calls from several threads take turns. With `comm`, every call is
    collective, and every array holds this rank's rows.

    As a `LinearOperator` it is the inverse of A, so ``solver @ b`` solves. A pickle or a copy holds the present matrix
    and the settings, and repeats the set-up.

    Parameters
    ----------
    A : sparse matrix of SciPy, CuPy, PyTorch or JAX, 2-D array, or LinearOperator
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
    gradient : (n, vertices) sparse matrix, optional
        For ``pc="ams"`` on edge elements: -1 and 1 at each edge's vertices, fixed ones too. `coordinates` then has a
        row for each vertex. With `comm`, the ranks' vertices follow each other, in shares of any size.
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
        By default all cores, shared among a node's ranks, as far as ``OMP_NUM_THREADS`` and threadpoolctl allow. No
        result depends on it.
    comm : mpi4py communicator, optional
        The ranks' rows of A follow each other, and have global columns.
    **keywords
        Options by name, which replace those in `options`: ``method="cg"``, ``pc="amg"``,
        ``rtol=1e-10``, ``max_iters=500``, ``symmetry="hermitian"``, ``block_size=3``,
        ``factor_precision="double"`` and so on.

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
        gradient: Any = None,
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
        keywords |= {"gradient": gradient, "device": device, "threads": threads, "comm": comm}
        self._build(A, keywords)

    def update(
        self, A: Any = None, *, pc_matrix: Any = None, reuse: Literal["keep", "refresh", "rebuild"] = "refresh"
    ) -> None:
        """Takes the next matrix of a sequence, or the next one to build the preconditioner from, or both.

        `reuse` says what happens to the preconditioner. ``"keep"`` costs nothing. ``"refresh"`` gives it the new values
        and keeps its coarsening, ordering or schedule, unless the pattern has changed. ``"rebuild"`` chooses anew.
        """
        self._handle.update(A, pc_matrix, reuse)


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
    solver = _native.build_solver(A, settings, b)
    x = _native.solve(solver, b, x0, "N", None, callback)
    return (x, solver.report) if return_report else x
