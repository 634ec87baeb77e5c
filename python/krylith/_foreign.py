"""The sparse matrices of PyTorch and JAX, which are read without importing either."""

import importlib
from typing import Any

import scipy.sparse

from ._arrays import Array, as_array, gpu_of, is_from, library, working_on
from ._errors import require

Triplets = tuple[Array, Array, Array]
"""Values, rows and columns."""


def _torch_triplets(tensor: Any, what: str) -> Triplets:
    require(
        not tensor.requires_grad,
        f"{what} requires a gradient, which only krylith.torch.solve gives: use that, or {what}.detach()",
    )
    if tensor.dense_dim():
        tensor = tensor.to_dense()
    tensor = tensor.to_sparse_coo().coalesce()
    rows, columns = as_array(tensor.indices())
    return as_array(tensor.values().resolve_conj()), rows, columns


def _is_traced(matrix: Any) -> bool:
    return isinstance(matrix.data, importlib.import_module("jax.core").Tracer)


def _jax_triplets(matrix: Any, what: str) -> Triplets:
    sparse = importlib.import_module("jax.experimental.sparse")
    require(not _is_traced(matrix), f"{what} is being traced by JAX: under jit, grad or vmap, use krylith.jax.solve")
    if isinstance(matrix, sparse.COO):
        return as_array(matrix.data), as_array(matrix.row), as_array(matrix.col)
    if isinstance(matrix, sparse.CSC):
        values, columns, rows = _jax_triplets(matrix.T, what)
        return values, rows, columns
    if isinstance(matrix, sparse.CSR):
        matrix = sparse.BCSR((matrix.data, matrix.indices, matrix.indptr), shape=matrix.shape)
    if isinstance(matrix, sparse.BCSR):
        matrix = matrix.to_bcoo()
    if matrix.n_batch or matrix.n_dense:
        matrix = matrix.update_layout(n_batch=0, n_dense=0)
    rows, columns = as_array(matrix.indices).T
    return as_array(matrix.data), rows, columns


def gpu_of_sparse(given: Any) -> int | None:
    if is_from(given, "torch"):
        return int(given.device.index) if given.is_cuda else None
    return None if _is_traced(given) else gpu_of(as_array(given.data))


def as_csr(given: Any, what: str) -> Any:
    """As a matrix of SciPy, or of CuPy if it is on a CUDA device. Repeated entries add up."""
    shape = tuple(given.shape)
    require(len(shape) == 2, f"{what} has the shape {shape}, but needs two dimensions")
    values, rows, columns = _torch_triplets(given, what) if is_from(given, "torch") else _jax_triplets(given, what)
    with working_on(gpu_of(values)):
        # JAX pads with indices past the end, and counts negative ones from there.
        rows = library(rows).where(rows < 0, rows + shape[0], rows)
        columns = library(columns).where(columns < 0, columns + shape[1], columns)
        kept = (rows < shape[0]) & (columns < shape[1])
        triplets = (values[kept], (rows[kept], columns[kept]))
        if gpu_of(values) is None:
            return scipy.sparse.csr_array(triplets, shape=shape)
        return importlib.import_module("cupyx.scipy.sparse").csr_matrix(triplets, shape=shape)
