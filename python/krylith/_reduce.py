"""Grid reductions over NumPy arrays."""

from collections.abc import Sequence
from typing import Any

from numpy.typing import DTypeLike

from . import _native
from ._place import context_for


def reduce(
    field: Any,
    statistics: str | Sequence[str],
    *,
    weights: Any = None,
    ghosts: int | Sequence[int] = 0,
    elementwise: bool = False,
    dtype: DTypeLike | None = None,
    root: int | None = None,
    threads: int | None = None,
    comm: Any = None,
) -> Any:
    """Reduces fields over threads and ranks, in one pass, with the same bits for any decomposition.

    Parameters
    ----------
    field : array, number, or mapping of them
        This rank's points: booleans, integers, floats or complex numbers. Every rank holds a number, which is counted
        once. The ranks give the same types. A contiguous array is not copied.
    statistics : str or sequence of str
        ``"count"``, ``"sum"``, ``"mean"``, ``"minimum"``, ``"maximum"``, ``"norm1"`` to ``"norm4"``, ``"norm_inf"``.
        The norms are means: ``"norm2"`` is the root of the mean square.
    weights : array, optional
        In the shape of each field. A point of weight 0 is skipped, even if it is NaN.
    ghosts : int or sequence of int
        The layers at both ends of each dimension to leave out.
    elementwise : bool
        Reduces each point across the ranks, and gives arrays.
    dtype : optional
        The type of the results, by default one of 64 bits. A result that does not fit is an error.
    root : int, optional
        The one rank that gets the results. The others get None.
    threads, comm
        As for `Solver`.

    Returns
    -------
    A result for one statistic, or a tuple for a sequence; for a mapping, a dict of those.
    """
    context = context_for(None, None, threads, comm)
    return _native.reduce(context, field, statistics, weights, ghosts, bool(elementwise), dtype, root)
