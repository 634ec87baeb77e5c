"""What the differentiable solves of PyTorch and JAX share. Nothing here imports either.

A matrix is its entries: values with their rows and columns, in any order, with duplicates summed. Vectors always have
two dimensions, with a column for each right-hand side.
"""

import importlib
import tomllib
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from ._arrays import Array, gpu_of, working_on
from ._errors import InvalidInputError, UnsupportedError, require
from ._solver import Solver


class Entries(NamedTuple):
    values: Any
    rows: Any
    columns: Any


def plain_entries(A: Any, library: str) -> tuple[Entries, tuple[int, ...] | None]:
    """The entries of a matrix that is not one of the library's sparse types, and its shape if it has one."""
    if scipy.sparse.issparse(A) and A.ndim == 2:
        coo = A.tocoo()
        return Entries(coo.data, coo.row, coo.col), coo.shape
    match A:
        case (values, (rows, columns)):
            return Entries(values, rows, columns), None
    raise InvalidInputError(
        f"A must be a sparse matrix of {library} or SciPy, or (values, (rows, columns)), not {type(A).__name__}"
    )


def check_system(entries: Entries, shape: tuple[int, ...] | None, b: Any, settings: Mapping[str, Any]) -> None:
    """Checks what is known before the numbers are."""
    require(b.ndim in (1, 2), f"b has the shape {tuple(b.shape)}, but needs one or two dimensions")
    if shape is not None:
        require(shape[0] == shape[1], f"A has the shape {shape}, but must be square")
        require(shape[0] == b.shape[0], f"b has {b.shape[0]} rows, but A has {shape[0]}")
    shapes = [tuple(array.shape) for array in entries]
    require(
        len(shapes[0]) == 1 and len(set(shapes)) == 1,
        f"the values, rows and columns must be vectors of one length, but have the shapes {shapes}",
    )
    for name in ("comm", "dtype", "x0", "callback", "return_report"):
        if settings.get(name) is not None:
            raise UnsupportedError(f"a differentiable solve does not take `{name}`")
    if settings.get("atol", _atol_in(settings.get("options"))):
        raise UnsupportedError(
            "a differentiable solve does not take `atol`, since a derivative's right-hand side has another scale than "
            "b: give `rtol`"
        )


def _atol_in(options: Any) -> Any:
    try:
        table = tomllib.loads(options) if isinstance(options, str) else options
    except tomllib.TOMLDecodeError:
        # The solver says what is wrong with them.
        return None
    return table.get("atol") if isinstance(table, Mapping) else None


def set_up(entries: Entries, size: int, settings: Mapping[str, Any]) -> Solver:
    """A solver for entries in arrays of NumPy or CuPy."""
    gpu = gpu_of(entries.values)
    sparse = scipy.sparse if gpu is None else importlib.import_module("cupyx.scipy.sparse")
    with working_on(gpu):
        _check_indices(entries.rows, size, "row")
        _check_indices(entries.columns, size, "column")
        A = sparse.coo_matrix((entries.values, (entries.rows, entries.columns)), shape=(size, size))
        return Solver(A, **settings)


def _check_indices(indices: Array, size: int, what: str) -> None:
    if indices.size == 0:
        return
    require(np.issubdtype(indices.dtype, np.integer), f"{what} indices must be integers, not {indices.dtype}")
    for index in (int(indices.min()), int(indices.max())):
        require(0 <= index < size, f"the {what} index {index} is outside a system of {size} rows")
