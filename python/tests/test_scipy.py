"""The replacements for SciPy's functions, beside the originals."""

import inspect
from typing import Any

import numpy as np
import pytest
import scipy.sparse as sp
import scipy.sparse.linalg as sla
from problems import SCALARS, chain, poisson, random, solves, unsymmetric

import krylith

METHODS = ["cg", "gmres", "bicgstab", "minres"]


@pytest.mark.parametrize("name", [*METHODS, "spsolve_triangular", "spsolve", "splu", "spilu", "factorized"])
def test_signatures_are_scipys(name: str) -> None:
    ours, theirs = (inspect.signature(getattr(module, name)).parameters.values() for module in (krylith, sla))
    if name == "spsolve_triangular":
        ours = [p for p in ours if p.name not in ("device", "threads", "comm")]
    assert [(p.name, p.kind, p.default) for p in ours] == [(p.name, p.kind, p.default) for p in theirs]


@pytest.mark.parametrize("dtype", [*SCALARS, np.int32])
@pytest.mark.parametrize("name", METHODS)
def test_results_have_scipys_form(name: str, dtype: Any) -> None:
    A, b = poisson().astype(dtype), np.arange(64).astype(dtype)[:, None]
    M = sp.eye_array(64, dtype=np.float32) / 4
    expected, _ = sla.cg(A, b, rtol=1e-4)
    for matrix, x0 in ((A, None), (A.toarray(), b), (sla.aslinearoperator(A), "Mb")):
        x, info = getattr(krylith, name)(matrix, b, x0, M=M, rtol=1e-4)
        assert (info, x.shape, x.dtype) == (0, expected.shape, expected.dtype) and solves(A, x, b[:, 0], 1e-4)


@pytest.mark.parametrize("name", METHODS)
def test_the_iteration_limit_is_scipys(name: str) -> None:
    A, b = chain(200), random(200)
    (x, info), (expected, their_info) = (getattr(module, name)(A, b, maxiter=2) for module in (krylith, sla))
    assert info == their_info == 2
    np.testing.assert_allclose(x, expected, atol=1e-8)


@pytest.mark.parametrize(
    ("name", "more"),
    [("cg", {}), ("bicgstab", {}), ("minres", {})]
    + [("gmres", {"callback_type": kind, "restart": 4}) for kind in ("x", "pr_norm", "legacy")],
)
def test_callbacks_see_what_scipys_see(name: str, more: dict[str, Any]) -> None:
    def seen(module: Any) -> list[Any]:
        values: list[Any] = []
        getattr(module, name)(poisson(), random(64), maxiter=3, callback=lambda x: values.append(np.copy(x)), **more)
        return values

    np.testing.assert_allclose(seen(krylith), seen(sla), atol=1e-10)


def test_info_is_zero_only_for_a_verified_solution() -> None:
    A, b = poisson(), random(64)
    assert krylith.cg(sp.diags_array(np.resize([1.0, -1.0], 64)), np.ones(64))[1] < 0
    with pytest.warns(krylith.PrecisionWarning) as caught:
        assert krylith.cg(A, b, rtol=1e-30)[1] > 0
    assert caught[0].filename == __file__
    x, info = krylith.cg(A, np.zeros(64), b)
    assert info == 0 and not x.any()


def test_cg_goes_on_with_an_indefinite_matrix():
    A, b = poisson() - 1.3 * sp.eye_array(64), random(64)
    x, info = krylith.cg(A, b)
    assert info == 0 and solves(A, x, b, 1e-5)
    np.testing.assert_allclose(krylith.cg(A, b, maxiter=8)[0], sla.cg(A, b, maxiter=8)[0], atol=1e-8)
    with pytest.raises(krylith.NotSolvedError, match="definite"):
        krylith.solve(A, b, method="cg", pc="none")


@pytest.mark.parametrize("name", METHODS)
def test_psolve_is_the_default_preconditioner(name):
    A, b = sla.aslinearoperator(poisson()), random(64)
    A.psolve = sla.factorized(poisson().tocsc())
    x, info = getattr(krylith, name)(A, b, maxiter=1)
    assert info == 0 and solves(A, x, b, 1e-12)


def test_minres_shifts_checks_and_shows(capsys: pytest.CaptureFixture[str]) -> None:
    A, b = poisson(), random(64)
    for matrix in (A, sla.aslinearoperator(A)):
        x, info = krylith.minres(matrix, b, shift=1.3, check=True, show=True)
        assert info == 0 and solves(A - 1.3 * sp.eye_array(64), x, b, 1e-5) and "minres" in capsys.readouterr().out
    with pytest.raises(ValueError, match="non-symmetric matrix"):
        krylith.minres(unsymmetric(), b, check=True)


@pytest.mark.parametrize("dtype", SCALARS)
@pytest.mark.parametrize("unit", [False, True])
@pytest.mark.parametrize("lower", [False, True])
def test_triangular_solves_agree(lower: bool, unit: bool, dtype: Any) -> None:
    A = unsymmetric(dtype) / 4
    for b in (random(64, dtype=dtype), random(64, 2, dtype=np.float32)):
        expected = sla.spsolve_triangular(
            (sp.tril if lower else sp.triu)(A, format="csr"), b, lower, unit_diagonal=unit
        )
        given = b.copy()
        x = krylith.spsolve_triangular(A, given, lower, unit_diagonal=unit)
        assert x.dtype == expected.dtype and (given == b).all()
        np.testing.assert_allclose(x, expected, atol=100 * np.finfo(dtype).eps)


def test_triangular_solve_on_a_device():
    x = krylith.spsolve_triangular(unsymmetric(), random(64), device="opencl")
    np.testing.assert_allclose(x, krylith.spsolve_triangular(unsymmetric(), random(64)), atol=1e-14)
    with pytest.raises(ValueError, match="abacus"):
        krylith.spsolve_triangular(unsymmetric(), random(64), device="abacus")


def test_triangular_solve_overwrites_or_fails() -> None:
    b = random(64)
    assert np.shares_memory(krylith.spsolve_triangular(poisson(), b, overwrite_b=True), b)
    with pytest.raises(np.linalg.LinAlgError, match="row 1"):
        krylith.spsolve_triangular(chain(64, 0.0), b)
    with pytest.raises(ValueError, match="square"):
        krylith.spsolve_triangular(poisson()[:, :60], b)


@pytest.mark.parametrize("dtype", ["f", "u1"])
def test_a_shift_is_subtracted_in_the_type_of_the_solve(dtype):
    A, b = sp.diags_array([1.0, 2.0, 1.0], offsets=[-1, 0, 1], shape=(20, 20)), np.arange(1.0, 21.0)
    x, info = krylith.minres(A.astype(dtype), b, shift=5.1, rtol=1e-12)
    assert info == 0 and np.linalg.norm(A @ x - 5.1 * x - b) < 1e-11 * np.linalg.norm(b)


def test_an_operator_may_keep_its_argument():
    seen = []
    A = sla.LinearOperator((3, 3), lambda x: seen.append((x, x.copy())) or [1, 2, 3] * x, dtype=float)
    assert krylith.gmres(A, np.ones(3))[1] == 0
    assert len(seen) > 1 and all(np.array_equal(kept, copy) for kept, copy in seen)


def test_what_a_triangular_solve_ignores_may_be_nan():
    A = sp.csr_array([[np.nan, np.nan], [2.0, np.nan]])
    assert list(krylith.spsolve_triangular(A, [1.0, 5.0], unit_diagonal=True)) == [1.0, 3.0]


@pytest.mark.parametrize("name", METHODS)
def test_a_guess_that_meets_the_tolerance_is_returned_as_it_is(name: str) -> None:
    A, b = poisson(), random(64)
    guess = sla.spsolve(sp.csc_array(A), b) + 1e-8
    x, info = getattr(krylith, name)(A, b, guess)
    assert info == 0 and (x == guess).all()
