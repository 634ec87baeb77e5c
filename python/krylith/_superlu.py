"""SciPy's direct solvers, with their signatures and return values."""

import abc
import functools
import sys
import warnings
from collections.abc import Callable, Mapping
from typing import Any, Literal

import numpy as np
import scipy.sparse
from numpy.typing import NDArray
from scipy.sparse.linalg import MatrixRankWarning

from . import _native
from ._arrays import Array, as_array, library
from ._errors import InvalidInputError, NotSolvedError, PrecisionWarning, SingularMatrixError, require
from ._factors import Factors
from ._lu import LU, from_incomplete, from_ldu
from ._operators import as_operand, csr_from_rows, has_entries

# Factors are refined down to rounding whatever the tolerance, which only says when x is too poor to give in silence.
# SciPy has no limit on the memory.
_AS_IN_SCIPY = {
    "rtol": 0.01,
    "scaled_test": False,
    "error_test": False,
    "memory_budget_mb": 2**40,
    "keep_tiny_pivots": True,
}
_ORDERS = ("NATURAL", "MMD_ATA", "MMD_AT_PLUS_A", "COLAMD")
_COLUMNS_AT_ONCE = 64


def _is_natural(permc_spec: Any) -> bool:
    if permc_spec is None:
        return False
    name = str(permc_spec).upper()
    require(name in _ORDERS, f"permc_spec must be one of {', '.join(_ORDERS)}, not {permc_spec!r}")
    return name == "NATURAL"


def _square(A: Any) -> Any:
    A = as_operand(A, "A")
    require(has_entries(A), "A must be a matrix with entries, not a LinearOperator")
    require(A.shape[0] == A.shape[1], f"can only factor square matrices, but A has the shape {A.shape}")
    return A


def _singular() -> SingularMatrixError:
    return SingularMatrixError("Factor is exactly singular")


def _verified(factors: _native.Factors, b: Array, trans: str, stacklevel: int) -> Array | None:
    """None, with a warning, if A is too nearly singular. Where b is not finite, x is not either, as in SciPy."""
    try:
        return _native.solve(factors.solver, b, None, trans, None, None, None, stacklevel + 1)
    except (InvalidInputError, NotSolvedError) as error:
        if b.dtype.kind in "fc" and not library(b).isfinite(b).all():
            return factors.substitute("A", b, trans)
        if isinstance(error, InvalidInputError):
            raise
        warnings.warn(f"x is not verified: {error}", PrecisionWarning, stacklevel + 1)
        return None


class SuperLU(abc.ABC):
    """Factors ``Pr @ A @ Pc == L @ U`` as `splu` and `spilu` give them, with the attributes of SciPy's class.

    Row i of A is row ``perm_r[i]`` of the product, and column j its column ``perm_c[j]``. The first use of any
    attribute but `shape` copies the factors out. Unlike SciPy's, it can be pickled, and is then factored again.
    """

    shape: tuple[int, int]
    _dtype: np.dtype[Any]

    @abc.abstractmethod
    def _solve(self, b: Array, trans: str) -> Array: ...

    @abc.abstractmethod
    def _copy_out(self) -> LU: ...

    def solve(self, rhs: Any, trans: Literal["N", "T", "H"] = "N") -> Array:
        """Solves with A, its transpose or its conjugate transpose, for `rhs` of shape (n,) or (n, k)."""
        b = as_array(rhs)
        if b.dtype.kind == "c" and self._dtype.kind != "c":
            raise TypeError(f"Cannot cast array data from {b.dtype} to {self._dtype}: factor a complex matrix")
        if not 1 <= b.ndim <= 2:
            problem = "too deep" if b.ndim else "of too small depth"
            raise InvalidInputError(f"object {problem} for desired array: b has the shape {b.shape}")
        if len(b) != self.shape[0]:
            raise InvalidInputError(f"b is of incompatible size: it has {len(b)} rows, but A has {self.shape[0]}")
        return self._solve(b, trans.upper() if isinstance(trans, str) else trans)

    def __repr__(self) -> str:
        return f"<{self.shape[0]}x{self.shape[1]} SuperLU with dtype={self._dtype}>"

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_lu"}

    @functools.cached_property
    def _lu(self) -> LU:
        return self._copy_out()

    @property
    def L(self) -> scipy.sparse.csc_array:
        """The lower triangle, with its unit diagonal."""
        return self._lu.lower

    @property
    def U(self) -> scipy.sparse.csc_array:
        """The upper triangle."""
        return self._lu.upper

    @property
    def perm_r(self) -> NDArray[np.int32]:
        """For each row of A, its place in the factors."""
        return self._lu.row_places

    @property
    def perm_c(self) -> NDArray[np.int32]:
        """For each column of A, its place in the factors."""
        return self._lu.column_places

    @property
    def nnz(self) -> int:
        """The entries of L and U."""
        return int(self.L.nnz + self.U.nnz)


class _Complete(SuperLU):
    def __init__(self, A: Any, is_natural: bool) -> None:
        self._factors = Factors(A, **_AS_IN_SCIPY)
        self._is_natural = is_natural
        singularity = self._factors._factors.singularity()
        if singularity == "exact":
            raise _singular()
        self._is_regular = singularity is None
        self.shape = self._factors.shape
        self._dtype = self._factors.dtype

    def _solve(self, b: Array, trans: str) -> Array:
        factors = self._factors._factors
        if self._is_regular and (x := _verified(factors, b, trans, 3)) is not None:
            return x
        # Most loads then have no solution to verify, and inverse iteration needs one fixed linear map.
        self._is_regular = False
        return factors.substitute("A", b, trans)

    def _copy_out(self) -> LU:
        if self._is_natural:
            # Solves gain nothing from that order, so only those who look at it pay for it.
            A = csr_from_rows(self._factors._handle.matrices()[0])
            return from_incomplete(_native.Incomplete(A, 0.0, sys.maxsize, False))
        return from_ldu(self._factors)


class _Incomplete(SuperLU):
    def __init__(self, A: Any, drop_tolerance: float, fill_limit: float, reorder: bool) -> None:
        try:
            self._factors = _native.Incomplete(A, drop_tolerance, fill_limit, reorder)
        except NotSolvedError as error:
            if error.reason == "zero_pivot":
                raise _singular() from error
            raise
        self._options = (drop_tolerance, fill_limit, reorder)
        self.shape = (int(A.shape[0]), int(A.shape[1]))
        self._dtype = _native.scalar_type(A.dtype)

    def _solve(self, b: Array, trans: str) -> Array:
        return self._factors.solve(b, trans)

    def _copy_out(self) -> LU:
        return from_incomplete(self._factors)

    def __reduce__(self) -> tuple[Any, ...]:
        return _Incomplete, (csr_from_rows(self._factors.matrix()), *self._options)


def _spsolve_sparse(A: Any, b: Any) -> Any:
    """A few columns at a time, since all of x may be far too large to hold densely."""
    require(b.shape[0] == A.shape[0], f"matrix - rhs dimension mismatch ({A.shape} - {b.shape[0]})")
    dtype = _native.scalar_type(A.dtype, b.dtype)
    solve = splu(A.astype(dtype, copy=False)).solve
    b = scipy.sparse.csc_array(b)
    firsts = range(0, max(b.shape[1], 1), _COLUMNS_AT_ONCE)
    parts = [scipy.sparse.csc_array(solve(b[:, first : first + _COLUMNS_AT_ONCE].toarray("F"))) for first in firsts]
    return scipy.sparse.hstack(parts, format="csc")


def spsolve(A: Any, b: Any, permc_spec: str | None = None, use_umfpack: bool = True) -> Any:
    """Solves A x = b with the direct solver and refines x, as `scipy.sparse.linalg.spsolve`.

    x is a vector if b has one column, and sparse if b is a sparse matrix of several. For an exactly singular A it is
    NaN, with a `MatrixRankWarning`. The order is always chosen from A: the last two arguments have no effect.
    """
    _is_natural(permc_spec)
    if type(b) is not np.ndarray:
        if scipy.sparse.issparse(b) and b.ndim == 2 and b.shape[1] != 1:
            keeps_type = scipy.sparse.issparse(A) and A.format in ("csr", "csc")
            x = _spsolve_sparse(_square(A), b)
            return type(A)(x) if keeps_type else x
        b = as_array(b)
    if b.ndim == 2 and b.shape[1] == 1:
        b = b.reshape(-1)
    factors = _native.build_factors(A, _AS_IN_SCIPY, b)
    if factors.singularity() != "exact":
        x = _verified(factors, b, "N", 2)
        return factors.substitute("A", b, "N") if x is None else x
    x = factors.substitute("A", b, "N")
    x.fill(np.nan)
    warnings.warn("Matrix is exactly singular", MatrixRankWarning, stacklevel=2)
    return x


def splu(
    A: Any,
    permc_spec: str | None = None,
    diag_pivot_thresh: float | None = None,
    relax: int | None = None,
    panel_size: int | None = None,
    options: Mapping[str, Any] | None = None,
) -> SuperLU:
    """Factors A with the direct solver, as `scipy.sparse.linalg.splu`. Its solves are refined.

    With ``permc_spec="NATURAL"`` the columns of `L` and `U` keep their order, unless a pivot is too small. The other
    arguments tune SuperLU, and have no effect here.

    Raises
    ------
    SingularMatrixError
        If a pivot is exactly zero. It is a `RuntimeError`.
    """
    return _Complete(_square(A), _is_natural((options or {}).get("ColPerm", permc_spec)))


def spilu(
    A: Any,
    drop_tol: float | None = None,
    fill_factor: float | None = None,
    drop_rule: Any = None,
    permc_spec: str | None = None,
    diag_pivot_thresh: float | None = None,
    relax: int | None = None,
    panel_size: int | None = None,
    options: Mapping[str, Any] | None = None,
) -> SuperLU:
    """Threshold ILU, as `scipy.sparse.linalg.spilu`.

    `drop_tol` (1e-4) and `fill_factor` (10) are the `drop_tolerance` and `fill_limit` of the preconditioner ``"ilut"``.
    `permc_spec` is as for `splu`, and the other arguments have no effect.

    Raises
    ------
    SingularMatrixError
        If A is singular by its pattern.
    """
    given = {"ILU_DropTol": drop_tol, "ILU_FillFactor": fill_factor, "ColPerm": permc_spec, **(options or {})}
    drop_tolerance = 1e-4 if given["ILU_DropTol"] is None else given["ILU_DropTol"]
    fill_limit = 10.0 if given["ILU_FillFactor"] is None else given["ILU_FillFactor"]
    require(0 <= drop_tolerance <= 1, f"drop_tol must be from 0 to 1, not {drop_tolerance}")
    require(fill_limit > 0, f"fill_factor must be positive, not {fill_limit}")
    # The library's ranges lack their ends.
    drop_tolerance = min(float(drop_tolerance), 1 - sys.float_info.epsilon)
    fill_limit = min(max(fill_limit, 1), sys.maxsize)
    return _Incomplete(_square(A), drop_tolerance, fill_limit, not _is_natural(given["ColPerm"]))


def factorized(A: Any) -> Callable[..., Array]:
    """Factors A, and gives a function that solves with it, as `scipy.sparse.linalg.factorized`."""
    return splu(A).solve
