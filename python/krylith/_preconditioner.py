"""Preconditioners on their own."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from scipy.sparse.linalg import LinearOperator

from . import _native
from ._arrays import Array
from ._operators import csr_from_rows
from ._recipe import Rebuilt, kept_settings


def _direct(inherited: Callable[[Any, Any], Any], trans: str) -> Callable[["Preconditioner", Any], Any]:
    """SciPy's method, without its checks and reshaping where they change nothing: they can cost more than the work."""

    @functools.wraps(inherited)
    def method(self: "Preconditioner", x: Any) -> Any:
        if type(x) is np.ndarray and x.shape == self._vector_shape and type(self) is Preconditioner:
            return self._krylith.apply(trans, x)
        return inherited(self, x)

    return method


class Preconditioner(Rebuilt, LinearOperator):  # type: ignore[misc]
    """An approximate inverse of A, as a `LinearOperator`: the ``M=`` of SciPy's solvers or of ours.

    A pickle or a copy holds the present matrix and the settings, and repeats the set-up.

    Parameters
    ----------
    A : sparse matrix or 2-D array
    pc : str or mapping, optional
        ``"jacobi"``, ``"pbjacobi"``, ``"chebyshev"``, ``"ilu0"``, ``"ic0"``, ``"ilut"``, ``"amg"``, ``"schur"``,
        ``"cpr"`` or ``"ams"``, or a table of options with that `kind`. By default it is chosen from the matrix.
    **settings
        The keywords of `Solver`, except `M` and `pc_matrix`. Name the `method` that will use it, if that needs a
        symmetric one (``"cg"``, ``"minres"``).
    """

    _OWN = ("_krylith", "_settings", "_vector_shape")

    def __init__(self, A: Any, pc: str | Mapping[str, Any] | None = None, **settings: Any) -> None:
        self._build(A, settings | {"pc": pc})

    def _build(self, A: Any, settings: dict[str, Any]) -> None:
        self._krylith = _native.build_preconditioner(A, settings)
        self._settings = kept_settings(settings)
        rows = self._krylith.rows
        self._vector_shape = (rows,)
        LinearOperator.__init__(self, self._krylith.dtype, (rows, rows))

    def _inputs(self) -> tuple[Any, dict[str, Any]]:
        return csr_from_rows(self._krylith.matrix()), self._settings | self._krylith.implied_settings()

    @property
    def notes(self) -> list[str]:
        """What a report would say of it, such as a shifted pivot."""
        return self._krylith.notes

    def refresh(self, A: Any) -> None:
        """Takes new values on the same pattern, and keeps what depends on the pattern."""
        self._krylith.refresh(A)

    def _matmat(self, x: Any) -> Array:
        return self._krylith.apply("N", x)

    def _rmatmat(self, x: Any) -> Array:
        return self._krylith.apply("H", x)

    _matvec = _matmat
    _rmatvec = _rmatmat

    matvec = _direct(LinearOperator.matvec, "N")
    rmatvec = _direct(LinearOperator.rmatvec, "H")
    dot = _direct(LinearOperator.dot, "N")
    __matmul__ = _direct(LinearOperator.__matmul__, "N")
