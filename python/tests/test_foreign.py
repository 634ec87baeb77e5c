"""The sparse matrices of PyTorch and JAX as input."""

import jax
import numpy as np
import pytest
import torch
from jax.experimental import sparse
from problems import random, solves, unsymmetric

import krylith

pytestmark = pytest.mark.filterwarnings("ignore:Sparse:UserWarning")

A = unsymmetric(np.complex64).toarray()
b = random(64, dtype=np.complex64)
FORMS = {
    "torch coo": lambda: torch.tensor(A).to_sparse(),
    "torch csr": lambda: torch.tensor(A).to_sparse_csr(),
    "torch csc": lambda: torch.tensor(A).to_sparse_csc(),
    "torch bsr": lambda: torch.tensor(A).to_sparse_bsr((2, 2)),
    "torch bsc": lambda: torch.tensor(A).to_sparse_bsc((2, 2)),
    "torch hybrid": lambda: torch.tensor(A).to_sparse(1),
    "torch conjugated": lambda: torch.tensor(A.conj()).to_sparse().conj(),
    "torch repeated": lambda: torch.sparse_coo_tensor(np.tile(A.nonzero(), 2), np.tile(A[A != 0], 2) / 2),
    "jax bcoo": lambda: sparse.BCOO.fromdense(A),
    "jax padded": lambda: sparse.BCOO.fromdense(A, nse=400),
    "jax repeated": lambda: sparse.BCOO.fromdense(A / 2) + sparse.BCOO.fromdense(A / 2),
    "jax batched rows": lambda: sparse.BCOO.fromdense(A, n_batch=1),
    "jax dense rows": lambda: sparse.BCOO.fromdense(A, n_dense=1),
    "jax bcsr": lambda: sparse.BCSR.fromdense(A, nse=400),
    "jax coo": lambda: sparse.COO.fromdense(A),
    "jax csr": lambda: sparse.CSR.fromdense(A),
    "jax csc": lambda: sparse.CSC.fromdense(A),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_layout_is_read(form):
    matrix = FORMS[form]()
    assert solves(A, krylith.solve(matrix, b), b) and solves(A, krylith.splu(matrix).solve(b), b)
    solver = krylith.Solver(2 * A, M=matrix, method="gmres", restart=64)
    solver.update(matrix)
    assert solves(A, solver.solve(b), b)


@pytest.mark.parametrize("make", [lambda b: torch.tensor(b).to_sparse(), sparse.BCOO.fromdense])
def test_b_may_be_sparse_but_a_needs_two_dimensions(make):
    assert solves(A, krylith.solve(A, make(b)), b)
    with pytest.raises(krylith.InvalidInputError, match="two dimensions"):
        krylith.solve(make(np.stack([A, A])), b)


def test_a_gradient_is_not_lost_in_silence():
    with pytest.raises(krylith.InvalidInputError, match="krylith.torch.solve"):
        krylith.solve(FORMS["torch coo"]().requires_grad_(), b)
    with pytest.raises(krylith.InvalidInputError, match="krylith.jax.solve"):
        jax.jit(lambda matrix: krylith.solve(matrix, b))(FORMS["jax bcoo"]())
