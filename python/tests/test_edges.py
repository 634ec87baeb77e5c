"""The `gradient` keyword."""

from typing import Any

import numpy as np
import pytest
import scipy.sparse as sp
import scipy.sparse.linalg as sla
from problems import SCALARS, cavity, random, solves

import krylith

A, G, XYZ = cavity()
X = random(A.shape[0])


@pytest.mark.parametrize("dtype", [np.int8, np.int64, np.float32])
@pytest.mark.parametrize("form", ["csr", "csc", "coo", "bsr", "dok", "lil"])
def test_every_format_and_type_of_gradient(form: str, dtype: Any) -> None:
    gradient = G.astype(dtype).asformat(form)
    x, report = krylith.solve(A, A @ X, pc="ams", gradient=gradient, coordinates=XYZ, rtol=1e-10, return_report=True)
    assert report.preconditioner == "ams" and report.iterations <= 20
    np.testing.assert_allclose(x, X, atol=1e-6)


@pytest.mark.parametrize("dtype", SCALARS)
def test_the_matrix_decides_the_type(dtype: Any) -> None:
    is_complex = np.dtype(dtype).kind == "c"
    matrix = cavity(mass=0.1 + 0.1j if is_complex else 0.1)[0].astype(dtype)
    b = matrix @ X.astype(dtype)
    method = "cocg" if is_complex else "cg"
    solver = krylith.Solver(matrix, method=method, pc="ams", gradient=G.astype(np.int64), coordinates=XYZ)
    assert solver.dtype == dtype
    assert solves(matrix, solver.solve(b), b) and solver.report.iterations <= 20


@pytest.mark.parametrize("reuse", ["refresh", "rebuild"])
def test_the_gradient_outlasts_an_update(reuse: Any) -> None:
    solver = krylith.Solver(A, pc="ams", gradient=G, coordinates=XYZ, rtol=1e-10)
    solver.update(2 * A, reuse=reuse)
    np.testing.assert_allclose(solver.solve(A @ X), X / 2, atol=1e-6)


def test_ams_serves_scipy() -> None:
    M = krylith.Preconditioner(A, "ams", method="cg", gradient=G, coordinates=XYZ)
    x, info = sla.cg(A, A @ X, M=M, rtol=1e-10, maxiter=25)
    assert info == 0
    np.testing.assert_allclose(x, X, atol=1e-6)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"gradient": None, "coordinates": None}, "`ams` needs the gradient"),
        ({"coordinates": None}, "needs the coordinates"),
        ({"coordinates": XYZ[1:]}, "216 columns, but the coordinates have 215"),
        ({"coordinates": XYZ[:, :0]}, "1 to 3 columns"),
        ({"gradient": G.T}, r"gradient has the shape \(216, 540\)"),
        ({"gradient": abs(G)}, "row 1 of the gradient does not sum to zero"),
        ({"gradient": G[:, :-1], "coordinates": XYZ[:-1]}, "does not sum to zero"),
        ({"gradient": sla.aslinearoperator(G)}, "with entries"),
        ({"gradient": "g.mtx"}, "gradient must be a sparse matrix"),
        ({"gradient": sp.csr_array(G * np.nan)}, "row 1, column 1"),
    ],
)
def test_a_bad_gradient_names_its_cause(change: dict[str, Any], words: str) -> None:
    with pytest.raises(krylith.InvalidInputError, match=words):
        krylith.solve(A, X, pc="ams", **({"gradient": G, "coordinates": XYZ} | change))
