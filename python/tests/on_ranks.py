"""The program that test_programs.py starts under mpirun."""

import copy

import numpy as np
import pytest
import scipy.sparse.linalg as sla
from mpi4py import MPI
from problems import CG, cavity, poisson, random

import krylith

comm = MPI.COMM_WORLD
A, b, last = poisson(), random(64), comm.rank == comm.size - 1
cuts = [0, 25, 64] if comm.size == 2 else [0, 25, 25, 64]
own = slice(cuts[comm.rank], cuts[comm.rank + 1])

expected = krylith.solve(A, b, options=CG)
x, report = krylith.solve(A[own], b[own], options=CG, comm=comm, return_report=True)
assert report.ranks == comm.size and x.tobytes() == expected[own].tobytes()

solver = krylith.Solver(A[own], options=CG, comm=comm)
for scale in (4, 16):
    solver.update(scale * A[own])
    assert (solver.solve(np.column_stack([b, b])[own], trans="T")[:, 1] == x / scale).all()
np.testing.assert_allclose(krylith.solve(A[own], b[own], comm=comm), x, atol=1e-6)

# One rank's complex entries make the solve complex on all.
assert krylith.solve(A[own], b[own] + 0j if last else b[own], options=CG, comm=comm).dtype == complex

product = sla.LinearOperator((len(x), len(x)), lambda x: A[own] @ np.concatenate(comm.allgather(x)), dtype=float)
M = krylith.Preconditioner(A[own], "jacobi", comm=comm)
np.testing.assert_allclose(krylith.solve(product, b[own], M=M, method="cg", comm=comm), x, atol=1e-6)

whole, factors = krylith.factorize(A), krylith.factorize(2 * A[own], comm=comm)
factors.update(A[own])
assert (factors.slogdet(), factors.inertia(), factors.condition()) == (whole.slogdet(), (64, 0, 0), whole.condition())
for name in ("L", "D", "U"):
    assert (getattr(factors, name) != getattr(whole, name)[own]).nnz == 0
for name in ("row_order", "column_order", "row_scales", "column_scales"):
    assert (getattr(factors, name) == getattr(whole, name)[own]).all()
assert (factors.inverse_diagonal() == whole.inverse_diagonal()[own]).all()
assert (factors.solve_lower(b[own], trans="H") == whole.solve_lower(b, trans="H")[own]).all()
np.testing.assert_allclose(factors.solve(b[own]), x, atol=1e-6)

# What goes wrong on one rank is raised on all.
with pytest.raises(krylith.InvalidInputError, match="b has the shape"):
    factors.solve_upper(b if last else b[own])
with pytest.raises(krylith.InvalidInputError, match=f"rank {comm.size - 1}: b has the shape"):
    solver.solve(b if last else b[own])
with pytest.raises(krylith.InvalidInputError, match="right-hand sides"):
    solver.solve(np.ones((len(x), 1 + last)))
assert (solver.solve(b[own], out=np.empty_like(x) if last else None) == x / 16).all()
with pytest.raises(krylith.InvalidInputError, match="columns of the coordinates: 0 or 1"):
    krylith.Solver(A[own], coordinates=b[own] if last else None, comm=comm)
with pytest.raises(krylith.InvalidInputError, match="row 26"):
    krylith.Solver(A[own] * (np.nan if last else 1), comm=comm)
with pytest.raises(krylith.InvalidInputError, match="columns of null_space"):
    krylith.Solver(A[own], null_space=b[own] if last else None, comm=comm)
with pytest.raises(ZeroDivisionError if last else krylith.NotSolvedError):
    solver.solve(b[own], callback=(lambda *_: 1 / 0) if last else None)
with pytest.raises(ZeroDivisionError if last else krylith.InvalidInputError):
    krylith.solve(
        A[own], b[own], M=sla.LinearOperator(product.shape, lambda x: 1 / 0 if last else x, dtype=float), comm=comm
    )
with pytest.raises(krylith.InvalidInputError, match="types"):
    krylith.reduce(b[own].astype(np.float32 if last else np.float64), "sum", comm=comm)
with pytest.raises(krylith.InvalidInputError, match="order"):
    krylith.reduce(dict.fromkeys("ab" if last else "ba", b[own]), "sum", comm=comm)
with pytest.raises(krylith.InvalidInputError, match="different tolerances"):
    solver.set_tolerances(0.1 if last else 1e-8)
with pytest.raises(krylith.InvalidInputError, match="reuse"):
    solver.update(A[own], reuse="typo" if last else "keep")

statistics = ["sum", "norm2", "maximum"]
assert krylith.reduce({"u": b[own], "dt": 2.0}, statistics, comm=comm) == krylith.reduce(
    {"u": b, "dt": 2.0}, statistics
)
greatest = krylith.reduce([[comm.rank, -comm.rank]], "maximum", elementwise=True, root=0, comm=comm)
assert greatest is None if comm.rank else greatest.tolist() == [[comm.size - 1, 0]]

# Copies and operators are collective too.
part = comm.Dup()
twin = copy.deepcopy(krylith.Solver(A[own], options=CG, comm=part))
assert (twin @ (b[own] + 0j if last else b[own]) == x).all()

for lower in (True, False):
    whole = krylith.spsolve_triangular(A, np.column_stack([b, -b]), lower)
    assert (krylith.spsolve_triangular(A[own], np.column_stack([b, -b])[own], lower, comm=comm) == whole[own]).all()
    spoilt = A.copy()
    spoilt[(62, 63) if lower else (63, 62)] = np.nan
    assert (krylith.spsolve_triangular(spoilt[own], b[own], lower, comm=comm) == whole[own, 0]).all()
    with pytest.raises(krylith.InvalidInputError, match="not finite"):
        krylith.spsolve_triangular(spoilt[own], b[own], not lower, comm=comm)
for arguments, words in [
    ((A[own], b), "b has the shape"),
    ((None, b[own]), "A must be"),
    ((A[own], b[own], 0), "lower"),
]:
    with pytest.raises(krylith.InvalidInputError, match=words):
        krylith.spsolve_triangular(*(arguments if last else (A[own], b[own])), comm=comm)

picture = b.reshape(8, 8)
padded = np.pad(np.pad(picture, [(2, 2), (0, 0)], "wrap"), [(0, 0), (1, 1)])
for cut in ({}, {"ranks": (1, 0)}, {"owned": [slice(own.start // 8, own.stop // 8), slice(None)]}):
    grid = krylith.Grid((8, 8), ghosts=(2, 1), periodic=(True, False), comm=comm, **cut)
    u = grid.zeros()
    u[grid.interior] = picture[grid.owned]
    grid.exchange(u)
    top, left = (side.start for side in grid.owned)
    assert (u == padded[top : top + u.shape[0], left : left + u.shape[1]]).all()
    assert krylith.reduce(u, "sum", ghosts=grid.ghosts, comm=comm) == krylith.reduce(b, "sum")
for field, words in [(u[1:], "has the shape"), (u.astype(np.int64), "type")]:
    with pytest.raises(krylith.InvalidInputError, match=words):
        grid.exchange(field if last else u)
with pytest.raises(krylith.InvalidInputError, match="ghosts must be"):
    krylith.Grid(8, ghosts=-last, comm=comm)

# The ranks share the vertices as they like.
curl_curl, gradient, xyz = cavity()
field = random(540)
edges = slice(cuts[comm.rank], None if last else cuts[comm.rank + 1])
vertices = slice(50 * comm.rank, None if last else 50 * (comm.rank + 1))
ams = {"pc": "ams", "gradient": gradient[edges], "coordinates": xyz[vertices], "rtol": 1e-10, "comm": comm}
found, report = krylith.solve(curl_curl[edges], curl_curl[edges] @ field, return_report=True, **ams)
assert report.iterations <= 20
np.testing.assert_allclose(found, field[edges], atol=1e-6)
for change, words in [
    ({"gradient": None}, "number of gradients"),
    ({"gradient": gradient}, "gradient has the shape"),
    ({"gradient": abs(gradient[edges])}, "row 26 of the gradient"),
    ({"coordinates": xyz}, "216 columns"),
    ({"coordinates": None}, "columns of the coordinates"),
]:
    with pytest.raises(krylith.InvalidInputError, match=words):
        krylith.Solver(curl_curl[edges], **(ams | change if last else ams))

# A solver outlives the communicator that it was made from.
part = comm.Split(comm.rank)
alone = krylith.Solver(A, options=CG, comm=part)
part.Free()
assert (alone.solve(b) == expected).all()
