"""Matrices and matrix-free operators, in the forms that the native module reads."""

from typing import Any

import numpy as np
import scipy.sparse
from scipy.sparse.linalg import aslinearoperator

from ._arrays import Array, as_array, cupy, gpu_of, is_foreign_sparse, is_from, shares_memory, working_on
from ._errors import InvalidInputError, require
from ._foreign import as_csr, gpu_of_sparse
from ._native import scalar_type

BY_COLUMNS: dict[type, bool] = {
    scipy.sparse.csr_array: False,
    scipy.sparse.csr_matrix: False,
    scipy.sparse.csc_array: True,
    scipy.sparse.csc_matrix: True,
}
"""The types that are read as they are."""


def has_entries(operand: Any) -> bool:
    return not hasattr(operand, "matvec")


def gpu_holding(operand: Any) -> int | None:
    """The CUDA device that a CuPy matrix or an array is on. For a CuPy operator it is the current one."""
    if is_foreign_sparse(operand):
        return gpu_of_sparse(operand)
    if is_from(operand, "cupyx"):
        return gpu_of(operand.data) if has_entries(operand) else int(cupy().cuda.Device().id)
    return gpu_of(as_array(operand)) if shares_memory(operand) else None


def gpu_for(A: Any, b: Any) -> int | None:
    """The CUDA device of a system. An operator has no arrays that could outweigh b."""
    found = map(gpu_holding, (A, b) if has_entries(A) else (b, A))
    return next((gpu for gpu in found if gpu is not None), None)


def as_operand(given: Any, what: str) -> Any:
    """One of `BY_COLUMNS`, or else a CSR matrix or a `LinearOperator`, of SciPy or of CuPy."""
    if type(given) in BY_COLUMNS or (has_entries(given) and hasattr(given, "tocsr")):
        if len(given.shape) != 2:
            raise InvalidInputError(f"{what} has the shape {given.shape}, but needs two dimensions")
        if type(given) in BY_COLUMNS:
            return given
        with working_on(gpu_holding(given)):
            return given.tocsr()
    if is_foreign_sparse(given):
        return as_csr(given, what)
    if not has_entries(given):
        return given if gpu_holding(given) is not None else aslinearoperator(given)
    dense = as_array(given)
    require(
        dense.ndim == 2 and gpu_of(dense) is None,
        f"{what} must be a sparse matrix, a LinearOperator or a 2-D host array, not {type(given).__name__}",
    )
    return scipy.sparse.csr_array(dense.astype(scalar_type(dense.dtype), copy=False))


def csr_from_rows(rows: Any) -> scipy.sparse.csr_array:
    """From what the native module gives for a matrix of the library's."""
    values, columns, starts, width = rows
    # Some of SciPy's solvers take only 32-bit indices.
    index = np.int32 if max(width, len(values)) < 2**31 else np.int64
    arrays = (values, columns.astype(index, copy=False), starts.astype(index, copy=False))
    return scipy.sparse.csr_array(arrays, shape=(len(starts) - 1, width))


def image(operator: Any, x: Array, trans: str) -> Array:
    if trans == "N":
        return operator.matvec(x)
    return operator.rmatvec(x) if trans == "H" else operator.rmatvec(x.conj()).conj()
