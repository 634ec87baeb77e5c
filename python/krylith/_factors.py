"""The direct solver's factors, as an object."""

from typing import Any, Literal, NamedTuple

import numpy as np
import scipy.sparse
from numpy.typing import NDArray

from . import _native
from ._arrays import Array
from ._operators import csr_from_rows
from ._solver import SolverBase


class SlogdetResult(NamedTuple):
    """A determinant, as ``sign * exp(logabsdet)``."""

    sign: np.inexact[Any]
    logabsdet: float


class Inertia(NamedTuple):
    """How many eigenvalues have each sign. `zero` counts those that rounding cannot tell from zero."""

    positive: int
    negative: int
    zero: int


class Factors(SolverBase):
    """A factorisation ``(R @ A @ C)[row_order][:, column_order] == L @ D @ U``, as `factorize` makes it.

    R and C are diagonal, with `row_scales` and `column_scales`. L and U are triangles with unit diagonals. For a
    Hermitian matrix U is the conjugate transpose of L, and for a complex symmetric one its transpose; both sides then
    have the same scales and order, and D may have 2 x 2 blocks.

    The factors are held in double precision. Each use of an attribute makes a copy, on the host. Calls from several
    threads take turns. With `comm`, calls and attributes are collective, and give this rank's rows. As a
    `LinearOperator`, a pickle or a copy it is like a `Solver`.
    """

    _OWN = (*SolverBase._OWN, "_factors")

    def __init__(self, A: Any, **settings: Any) -> None:
        self._build(A, settings)

    def _make_handle(self, A: Any, settings: dict[str, Any]) -> _native.Solver:
        self._factors = _native.build_factors(A, settings)
        return self._factors.solver

    def update(self, A: Any) -> None:
        """Factors another matrix of the same size. On the same pattern it reuses the analysis."""
        self._handle.update(A, None, "refresh")

    def slogdet(self) -> SlogdetResult:
        """The determinant's sign or phase, and the logarithm of its modulus. With a zero pivot they are 0 and -inf."""
        sign, logarithm = self._factors.slogdet()
        return SlogdetResult(sign[0], logarithm)

    def inertia(self) -> Inertia:
        """The numbers of positive, negative and zero eigenvalues.

        Raises
        ------
        InvalidInputError
            Unless A is Hermitian, as a real symmetric matrix is.
        """
        return Inertia(*self._factors.inertia())

    def condition(self) -> float:
        """An estimate from below of the condition number in the 1-norm. With a zero pivot it is inf."""
        return self._factors.condition()

    def inverse_diagonal(self) -> NDArray[Any]:
        """The diagonal of the inverse of A, by selected inversion.

        Raises
        ------
        NotSolvedError
            If A is singular.
        """
        return self._factors.inverse_diagonal()

    def solve_lower(self, b: Any, *, trans: Literal["N", "T", "H"] = "N") -> Array:
        """Solves with L, its transpose or its conjugate transpose, for b of shape (n,) or (n, k).

        Nothing is permuted, scaled or verified.
        """
        return self._factors.substitute("L", b, trans)

    def solve_upper(self, b: Any, *, trans: Literal["N", "T", "H"] = "N") -> Array:
        """As `solve_lower`, with U."""
        return self._factors.substitute("U", b, trans)

    @property
    def L(self) -> scipy.sparse.csr_array:
        """The lower triangle, with its unit diagonal."""
        return self._factor("L")

    @property
    def D(self) -> scipy.sparse.csr_array:
        """The pivots. Where A is singular, those that are zero have been replaced by 1e-8."""
        return self._factor("D")

    @property
    def U(self) -> scipy.sparse.csr_array:
        """The upper triangle, with its unit diagonal."""
        return self._factor("U")

    @property
    def row_order(self) -> NDArray[np.int64]:
        """For each row of the factors, the row of A that stands there."""
        return self._factors.order(True)

    @property
    def column_order(self) -> NDArray[np.int64]:
        """For each column of the factors, the column of A that stands there."""
        return self._factors.order(False)

    @property
    def row_scales(self) -> NDArray[np.float64]:
        """The power of two that each row of A is multiplied by."""
        return self._factors.scales(True)

    @property
    def column_scales(self) -> NDArray[np.float64]:
        """The power of two that each column of A is multiplied by."""
        return self._factors.scales(False)

    def _factor(self, name: str) -> scipy.sparse.csr_array:
        return csr_from_rows(self._factors.factor(name))


def factorize(A: Any, **settings: Any) -> Factors:
    """Factors A with the direct solver, for solves, the determinant, the inertia and the factors themselves.

    Parameters
    ----------
    A : sparse matrix of SciPy or CuPy, or 2-D array
    **settings
        The keywords of `Solver`, except `M` and `pc_matrix`. The method is always ``"direct"``, and
        `factor_precision` always ``"double"``.

    Raises
    ------
    OutOfMemoryError
        If the factors would pass `memory_budget_mb`.

    Examples
    --------
    >>> import krylith
    >>> krylith.factorize([[1.0, 2.0], [2.0, 1.0]]).inertia()
    Inertia(positive=1, negative=1, zero=0)
    """
    return Factors(A, **settings)
