"""The library's factors in SuperLU's form: two triangles and two permutations, with no scaling and no D."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
from numpy.typing import NDArray

from . import _native
from ._factors import Factors
from ._operators import csr_from_rows


class LU(NamedTuple):
    lower: scipy.sparse.csc_array
    upper: scipy.sparse.csc_array
    row_places: NDArray[np.int32]
    column_places: NDArray[np.int32]


def _places(order: NDArray[Any]) -> NDArray[np.int32]:
    places = np.empty(len(order), np.int32)
    places[order] = np.arange(len(order))
    return places


def _by_columns(matrix: Any, dtype: np.dtype[Any]) -> scipy.sparse.csc_array:
    columns = scipy.sparse.csc_array(matrix, dtype=dtype)
    if columns.nnz < 2**31:
        columns.indices = columns.indices.astype(np.int32, copy=False)
        columns.indptr = columns.indptr.astype(np.int32, copy=False)
    return columns


def from_incomplete(factors: _native.Incomplete) -> LU:
    both = csr_from_rows(factors.triangles())
    lower = scipy.sparse.tril(both, -1) + scipy.sparse.eye_array(both.shape[0], dtype=both.dtype)
    return LU(
        _by_columns(lower, both.dtype),
        _by_columns(scipy.sparse.triu(both), both.dtype),
        _places(factors.order(True)),
        _places(factors.order(False)),
    )


def _split_pivots(D: Any) -> tuple[NDArray[np.intp], Any, Any]:
    """LU with partial pivoting of each 2 x 2 block: ``D[exchange] == lower @ upper``."""
    size = D.shape[0]
    firsts = np.flatnonzero(D.diagonal(-1))
    weak = firsts[abs(D.diagonal(-1)[firsts]) > abs(D.diagonal()[firsts])]
    exchange = np.arange(size)
    exchange[weak] = weak + 1
    exchange[weak + 1] = weak
    D = D[exchange]
    multipliers = D.diagonal(-1)[firsts] / D.diagonal()[firsts]
    below = scipy.sparse.csr_array((multipliers, (firsts + 1, firsts)), shape=D.shape)
    return exchange, scipy.sparse.eye_array(size) + below, scipy.sparse.triu(D - below @ D, format="csr")


def from_ldu(factors: Factors) -> LU:
    exchange, lower, upper = _split_pivots(factors.D)
    rows = factors.row_order[exchange]
    columns = factors.column_order
    # L has nothing within a block of D, so the exchange leaves it a triangle.
    lower = factors.L[exchange][:, exchange] @ lower
    upper = upper @ factors.U
    # The scales are powers of two, so removing them is exact.
    row_scales = factors.row_scales[rows]
    unscale_rows = scipy.sparse.diags_array(1 / row_scales)
    lower = unscale_rows @ lower @ scipy.sparse.diags_array(row_scales)
    upper = unscale_rows @ upper @ scipy.sparse.diags_array(1 / factors.column_scales[columns])
    return LU(_by_columns(lower, factors.dtype), _by_columns(upper, factors.dtype), _places(rows), _places(columns))
