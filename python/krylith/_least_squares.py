"""Least squares: the verified solve, and the replacements for SciPy's `lsqr` and `lsmr`."""

import math
import numbers
from typing import Any, Literal, NamedTuple, overload

from . import _native
from ._arrays import Array, as_array
from ._errors import require
from ._report import Report

_DEFAULT_TOLERANCE = 1e-6


@overload
def lstsq(A: Any, b: Any, *, return_report: Literal[False] = False, **keywords: Any) -> Array: ...
@overload
def lstsq(A: Any, b: Any, *, return_report: Literal[True], **keywords: Any) -> tuple[Array, Report]: ...
def lstsq(  # type: ignore[misc]
    A: Any,
    b: Any,
    *,
    damp: float = 0.0,
    rtol: float | None = None,
    max_iters: int | None = None,
    pc: str = "auto",
    memory_budget_mb: int | None = None,
    device: str | None = None,
    threads: int | None = None,
    comm: Any = None,
    return_report: bool = False,
) -> Array | tuple[Array, Report]:
    """The x of least norm that minimises ``|b - A x|² + damp² |x|²``, for a matrix of any shape and rank.

    The answer is verified by its residual and an estimate of its error.

    Parameters
    ----------
    A : (m, n) sparse matrix of SciPy or CuPy, 2-D array, or LinearOperator
        An operator needs `rmatvec`, is solved in double precision, and gets no preconditioner.
    b : (m,) or (m, k) array
    damp : float
    rtol : float, optional
        The iteration goes on until the normal equations hold within this, and the estimated error is under 100 times
        it. By default 1e-8, or 1e-4 in single precision.
    max_iters : int, optional
        For each preconditioner and right-hand side. By default 10,000.
    pc : {"auto", "jacobi", "amg", "cholesky", "qr"}
        The preconditioner. One that is named is never replaced.
    memory_budget_mb : int, optional
        The most memory for factors. By default 4096.
    device, threads, comm : optional
        As for `Solver`. With `comm`, A and b hold this rank's rows, and the ranks get even shares of x; if A is square,
        the shares of its rows.
    return_report : bool
        Whether to return ``(x, report)``.

    Returns
    -------
    x : (n,) or (n, k) array
        On the GPU if b is. At the limit of precision it comes with a `PrecisionWarning`.

    Raises
    ------
    NotSolvedError
        With the `reason`, the `report` and the best iterate `x`.
    """
    keywords = {
        "damp": damp,
        "rtol": rtol,
        "max_iters": _count(max_iters, "max_iters"),
        "pc": pc,
        "memory_budget_mb": _count(memory_budget_mb, "memory_budget_mb"),
    }
    x, report = _native.lstsq(A, b, keywords, (device, threads, comm))
    return (x, report) if return_report else x


def _count(given: float | None, name: str) -> int | None:
    """Programs write limits as 1e4 or as infinity too."""
    if given is None:
        return None
    require(isinstance(given, numbers.Real) and given >= 0, f"{name} must be a number that is not negative: {given!r}")
    return math.ceil(min(given, 2**62))


def _vector(given: Any) -> Array:
    """SciPy takes a scalar, a row or a column."""
    array = as_array(given)
    return array.reshape(-1) if array.size == max(array.shape, default=1) else array


class _State(NamedTuple):
    istop: int
    itn: int
    r1norm: float
    r2norm: float
    anorm: float
    acond: float
    arnorm: float
    xnorm: float


def _log(numbers: tuple[Any, ...]) -> None:
    """Shows the first ten iterations, the last, and ever fewer between."""
    state = _State(*numbers)
    if state.itn == 1:
        print(f"{'itn':>8}" + "".join(f"{name:>12}" for name in _State._fields[2:]))
    if state.istop or state.itn % 10 ** (len(str(state.itn)) - 1) == 0:
        print(f"{state.itn:8}" + "".join(f"{number:12.3e}" for number in state[2:]))


def _iterate(
    A: Any, b: Any, x0: Any, show: bool, place: tuple[Any, ...], *, conlim: float, **rules: Any
) -> tuple[Array, _State, Array]:
    for name in ("atol", "btol"):
        rules[name] = _DEFAULT_TOLERANCE if rules[name] is None else rules[name]
    # A call without comm never runs on several ranks, so it need not have their bits.
    rules |= {"conlim": max(conlim, 0), "one_pass": place[-1] is None, "log": _log if show else None}
    x, numbers, words, variances = _native.bidiagonalise(
        A, _vector(b), None if x0 is None else _vector(x0), rules, place
    )
    state = _State(*numbers)
    if show:
        print(f"istop = {state.istop} after {state.itn} iterations: {words}")
    return x, state, variances


def lsqr(
    A: Any,
    b: Any,
    damp: float = 0.0,
    atol: float | None = _DEFAULT_TOLERANCE,
    btol: float | None = _DEFAULT_TOLERANCE,
    conlim: float = 1e8,
    iter_lim: int | None = None,
    show: bool = False,
    calc_var: bool = False,
    x0: Any = None,
    *,
    device: str | None = None,
    threads: int | None = None,
    comm: Any = None,
) -> tuple[Array, int, int, float, float, float, float, float, float, Array]:
    """As `scipy.sparse.linalg.lsqr`, with its stopping rules. Nothing is verified; `lstsq` does that.

    Returns ``(x, istop, itn, r1norm, r2norm, anorm, acond, arnorm, xnorm, var)``. The last three keywords are those of
    `lstsq`.
    """
    x, state, variances = _iterate(
        A,
        b,
        x0,
        show,
        (device, threads, comm),
        is_lsmr=False,
        damp=damp,
        atol=atol,
        btol=btol,
        conlim=conlim,
        max_iters=_count(iter_lim, "iter_lim"),
        wants_variances=bool(calc_var),
    )
    return (x, *state, variances.real)


def lsmr(
    A: Any,
    b: Any,
    damp: float = 0.0,
    atol: float | None = _DEFAULT_TOLERANCE,
    btol: float | None = _DEFAULT_TOLERANCE,
    conlim: float = 1e8,
    maxiter: int | None = None,
    show: bool = False,
    x0: Any = None,
    *,
    device: str | None = None,
    threads: int | None = None,
    comm: Any = None,
) -> tuple[Array, int, int, float, float, float, float, float]:
    """As `scipy.sparse.linalg.lsmr`, with its stopping rules. Nothing is verified; `lstsq` does that.

    Returns ``(x, istop, itn, normr, normar, norma, conda, normx)``. The last three keywords are those of `lstsq`.
    """
    x, state, _ = _iterate(
        A,
        b,
        x0,
        show,
        (device, threads, comm),
        is_lsmr=True,
        damp=damp,
        atol=atol,
        btol=btol,
        conlim=conlim,
        max_iters=_count(maxiter, "maxiter"),
        wants_variances=False,
    )
    return x, state.istop, state.itn, state.r2norm, state.arnorm, state.anorm, state.acond, state.xnorm
