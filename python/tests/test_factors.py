"""The factors as an object, against NumPy's dense results."""

from typing import Any

import numpy as np
import pytest
import scipy.sparse as sp
import scipy.sparse.linalg as sla
from problems import SCALARS, chain, poisson, random, solves, unsymmetric

import krylith

KINDS = ["definite", "indefinite", "saddle", "symmetric", "unsymmetric", "shuffled", "reducible"]
OPS = {"N": lambda a: a, "T": lambda a: a.T, "H": lambda a: a.conj().T}


def matrix(kind: str, dtype: Any) -> Any:
    unit = 1j if np.dtype(dtype).kind == "c" else 1
    band = 0.25 * unit * sp.eye_array(64, k=1)
    hermitian = poisson() + band + band.conj().T
    constraints = unit * sp.csr_array(chain(64, 3.0))[::4]
    general = unsymmetric(dtype)
    made = {
        "definite": lambda: hermitian + sp.eye_array(64),
        "indefinite": lambda: hermitian - 2.6 * sp.eye_array(64),
        "saddle": lambda: sp.block_array([[poisson() / 1024, constraints.conj().T], [constraints, None]]),
        "symmetric": lambda: poisson() + band + band.T - 1.5 * unit * sp.eye_array(64),
        "unsymmetric": lambda: general,
        "shuffled": lambda: sp.diags_array(np.linspace(1, 30, 64)) @ general[np.argsort(random(64))],
        "reducible": lambda: sp.block_array([[general, sp.eye_array(64)], [None, -general.T]]),
    }
    return sp.csr_array(made[kind]().astype(dtype))


def is_near(found: Any, expected: Any, dtype: Any) -> bool:
    tolerance = 1e-4 if np.dtype(dtype).char in "fF" else 1e-10
    return np.shape(found) == np.shape(expected) and bool(
        np.abs(found - expected).max() <= tolerance * np.abs(expected).max()
    )


def assert_describes(factors: krylith.Factors, A: Any) -> None:
    dense = A.toarray().astype(np.result_type(A.dtype, np.float64))
    sign, logarithm = np.linalg.slogdet(dense)
    found = factors.slogdet()
    assert found.sign.dtype == A.dtype and is_near(found.sign, sign, A.dtype)
    assert found.logabsdet == pytest.approx(logarithm, abs=1e-9)
    assert 0.3 < factors.condition() / np.linalg.cond(dense, 1) < 1.001
    diagonal = factors.inverse_diagonal()
    assert diagonal.dtype == A.dtype and is_near(diagonal, np.linalg.inv(dense).diagonal(), A.dtype)

    scaled = factors.row_scales[:, None] * dense * factors.column_scales
    L, D, U = factors.L, factors.D, factors.U
    assert all(isinstance(factor, sp.csr_array) and factor.dtype == A.dtype for factor in (L, D, U))
    assert is_near((L @ D @ U).toarray(), scaled[factors.row_order][:, factors.column_order], A.dtype)
    for triangle in (L, U.T):
        assert (np.triu(triangle.toarray()) == np.eye(len(dense))).all()
    assert sp.triu(D, 2).nnz == sp.tril(D, -2).nnz == 0


@pytest.mark.parametrize("dtype", SCALARS)
@pytest.mark.parametrize("kind", KINDS)
def test_factors_describe_their_matrix_and_the_next(kind: str, dtype: Any) -> None:
    A = matrix(kind, dtype)
    factors = krylith.factorize(A)
    assert factors.dtype == dtype
    assert_describes(factors, A)
    corner = sp.coo_array(([0.5], ([0], [A.shape[0] - 1])), A.shape, dtype)
    for following in (-2 * A, A + corner):
        factors.update(following)
        assert_describes(factors, following)


@pytest.mark.parametrize("dtype", SCALARS)
@pytest.mark.parametrize("kind", KINDS)
def test_solves_with_the_matrix_and_with_each_triangle(kind: str, dtype: Any) -> None:
    A = matrix(kind, dtype)
    factors = krylith.factorize(A)
    for columns in [(), (1,), (19,)]:
        b = random(A.shape[0], *columns, dtype=dtype)
        for trans, op in OPS.items():
            assert solves(op(A), factors.solve(b, trans=trans), b)
            assert factors.report and factors.report.method == "direct"
            for solve, name in [(factors.solve_lower, "L"), (factors.solve_upper, "U")]:
                x = solve(b, trans=trans)
                expected = np.linalg.solve(op(getattr(factors, name).toarray()), b)
                assert x.dtype == dtype and is_near(x, expected, dtype)


@pytest.mark.parametrize("dtype", SCALARS)
@pytest.mark.parametrize("kind", ["definite", "indefinite", "saddle"])
def test_inertia_counts_the_eigenvalues(kind: str, dtype: Any) -> None:
    A = matrix(kind, dtype)
    factors = krylith.factorize(A)
    values = np.linalg.eigvalsh(A.toarray().astype(complex))
    assert factors.inertia()._asdict() == {"positive": (values > 0).sum(), "negative": (values < 0).sum(), "zero": 0}
    assert (factors.U - factors.L.conj().T).nnz == 0


def test_a_singular_matrix_is_told() -> None:
    A = chain(9).tolil()
    A[0, 0] = A[8, 8] = 1
    factors = krylith.factorize(A)
    assert factors.inertia() == (8, 0, 1)
    assert factors.slogdet() == (0, -np.inf)
    assert factors.condition() == np.inf
    with pytest.raises(krylith.NotSolvedError, match="singular"):
        factors.inverse_diagonal()


def test_an_empty_row_and_an_empty_matrix_have_determinants() -> None:
    assert krylith.factorize(np.diag([1.0, 0.0, -2.0])).slogdet() == (0, -np.inf)
    nothing = krylith.factorize(sp.csr_array((0, 0)))
    assert nothing.slogdet() == (1, 0)
    assert nothing.L.shape == (0, 0) and nothing.row_order.size == 0


def test_it_takes_what_a_solver_takes() -> None:
    A = unsymmetric()
    expected = krylith.factorize(A).slogdet()
    for given in (A.tocsc(), A.tocoo(), sp.csr_matrix(A), A.toarray(), A.toarray().tolist()):
        assert krylith.factorize(given, threads=1, options="rtol = 1e-10").slogdet() == expected
    assert krylith.factorize(poisson().astype(int)).dtype == np.float64
    factors = krylith.factorize(A, dtype=complex)
    b = random(64, dtype=complex)
    out = np.empty_like(b)
    factors.set_tolerances(1e-12)
    assert factors.solve(b, out=out) is out and solves(A, out, b, 1e-12)
    assert factors.solve_lower(np.empty((64, 0))).shape == (64, 0)


def test_bad_input_is_refused_and_leaves_the_factors() -> None:
    A = unsymmetric()
    factors = krylith.factorize(A)
    for words, call in [
        ("LinearOperator", lambda: krylith.factorize(sla.aslinearoperator(A))),
        ("A alone", lambda: krylith.factorize(A, M=A)),
        ("A alone", lambda: krylith.factorize(A, pc_matrix=A)),
        ("square", lambda: krylith.factorize(A[:5])),
        ("rtoll", lambda: krylith.factorize(A, rtoll=1)),
        ("Hermitian", factors.inertia),
        ("b has the shape", lambda: factors.solve_lower(np.ones(5))),
        ("complex", lambda: factors.solve_upper(np.ones(64, complex))),
        ("trans", lambda: factors.solve_lower(np.ones(64), trans="C")),
        ("new matrix", lambda: factors.update(chain(5))),
        ("row 1", lambda: factors.update(A * np.nan)),
        ("cannot use the solver", lambda: factors.solve(np.ones(64), callback=lambda *_: factors.condition())),
    ]:
        with pytest.raises(krylith.InvalidInputError, match=words):
            call()
    with pytest.raises(krylith.OutOfMemoryError, match="memory_budget_mb"):
        krylith.factorize(poisson(40), memory_budget_mb=0)
    assert_describes(factors, A)


@pytest.mark.parametrize("precision", ["auto", "single", "double"])
def test_the_factors_precision_leaves_the_answer_accurate(precision: str) -> None:
    A, b = poisson(40), random(1600)
    x, report = krylith.solve(A, b, method="direct", factor_precision=precision, rtol=1e-12, return_report=True)
    assert solves(A, x, b, 1e-12)
    assert precision == "auto" or f'factor_precision = "{precision}"' in report.options
