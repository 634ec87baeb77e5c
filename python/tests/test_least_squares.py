"""`lstsq` against dense references, and `lsqr` and `lsmr` against SciPy's."""

import numpy as np
import pytest
import scipy.sparse as sp
import scipy.sparse.linalg as sla

import krylith


def random(rows, columns, seed=0, dtype=float):
    rng = np.random.default_rng(seed)
    values = rng.standard_normal((rows, columns))
    if np.dtype(dtype).kind == "c":
        values = values + 1j * rng.standard_normal((rows, columns))
    return values.astype(dtype)


def sparse(rows, columns, dtype=float):
    keep = np.random.default_rng(7).random((rows, columns)) < 0.3
    return sp.csr_array(random(rows, columns, 1, dtype) * keep)


def error(x, exact):
    return abs(x - exact).max() / abs(exact).max()


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.complex64, np.complex128])
@pytest.mark.parametrize("shape", [(40, 15), (15, 40)])
def test_lstsq_gives_numpys_answer_in_the_callers_type(shape, dtype):
    A = sparse(*shape, dtype)
    A = sp.vstack([A, A[:2]]).tocsc()[:, [*range(shape[1]), 0, 1]]
    b = random(A.shape[0], 3, 2, dtype)
    x, report = krylith.lstsq(A, b, return_report=True)
    assert x.dtype == dtype and report.converged
    assert error(x, np.linalg.lstsq(A.toarray().astype(complex), b, rcond=1e-10)[0]) < 1000 * np.finfo(dtype).eps
    assert any("rank-deficient" in note for note in report.notes)
    assert np.array_equal(krylith.lstsq(A, b[:, 1]), x[:, 1])


@pytest.mark.parametrize("dtype", [np.float32, np.complex128])
@pytest.mark.parametrize("shape", [(40, 15), (15, 40)])
@pytest.mark.parametrize("damp", [0, 0.3])
def test_lstsq_takes_an_operator(shape, dtype, damp):
    A = sparse(*shape, dtype)[[*range(shape[0]), 0]][:, [*range(shape[1]), 0]]
    b = random(A.shape[0], 2, 2, dtype)
    x, report = krylith.lstsq(sla.aslinearoperator(A), b, damp=damp, return_report=True)
    stacked = np.vstack([A.toarray(), damp * np.eye(A.shape[1])])
    exact = np.linalg.lstsq(stacked, np.vstack([b, np.zeros_like(x)]), rcond=1e-10)[0]
    assert report.converged and report.preconditioner == "none" and x.dtype == exact.dtype
    assert error(x, exact) < report.error_estimate < 1e-6
    assert any("rank-deficient" in note for note in report.notes) == (damp == 0)


def test_lstsq_takes_lists_damping_and_empty_matrices():
    assert np.allclose(krylith.lstsq([[1], [1]], [1, 3]), [2])
    assert np.allclose(krylith.lstsq([[1], [1]], [1j, 3j], damp=2**0.5), [1j])
    assert krylith.lstsq(np.zeros((0, 2)), []).tolist() == [0, 0]
    assert krylith.lstsq(np.zeros((2, 0)), [1, 2]).shape == (0,)
    assert krylith.lstsq(np.zeros((2, 3)), [1, 2]).tolist() == [0, 0, 0]


def test_lstsq_warns_at_the_limit_of_precision_and_raises_beyond():
    points = np.linspace(0, 1, 60)
    with pytest.warns(krylith.PrecisionWarning):
        krylith.lstsq(np.vander(points, 13).astype(np.float32), np.cos(points).astype(np.float32))
    with pytest.raises(krylith.NotSolvedError) as raised:
        krylith.lstsq(sparse(40, 15), np.ones(40), pc="jacobi", max_iters=2)
    assert raised.value.reason == "iteration_limit" and raised.value.x.shape == (15,)


@pytest.mark.parametrize(
    ("solve", "words"),
    [
        (lambda A, b: krylith.lstsq(A, b[1:]), "b has the shape"),
        (lambda A, b: krylith.lstsq(A, b * np.nan), "row 1 of the right-hand side"),
        (lambda A, b: krylith.lstsq(A, b, damp=-1), "damp must be"),
        (lambda A, b: krylith.lstsq(A, b, pc="ilu0"), "known: auto, jacobi"),
        (lambda A, b: krylith.lstsq(sla.aslinearoperator(A), b, pc="qr"), "needs the entries"),
        (lambda A, b: krylith.lstsq(sla.aslinearoperator(A * np.nan), b), "not finite"),
        (lambda A, b: krylith.lstsq(sla.LinearOperator(A.shape, A.dot, (1.001 * A).T.dot), b), "adjoint does not"),
        (lambda A, b: krylith.lsqr(A, b * np.inf), "row 1 of the right-hand side"),
        (lambda A, b: krylith.lsqr(A, b, x0=b), "x0 has the shape"),
        (lambda A, b: krylith.lsqr(A, b, iter_lim=-1), "iter_lim must be"),
        (lambda A, b: krylith.lsmr(A, np.ones((8, 2))), "b has the shape"),
        (lambda A, b: krylith.lsmr(A, b, atol=np.nan), "atol must be"),
    ],
)
def test_bad_input_is_named(solve, words):
    with pytest.raises(krylith.InvalidInputError, match=words):
        solve(sparse(8, 5), np.ones(8))


@pytest.mark.parametrize("name", ["lsqr", "lsmr"])
@pytest.mark.parametrize("dtype", [float, complex])
@pytest.mark.parametrize("shape", [(200, 40), (40, 200)])
@pytest.mark.parametrize("form", [lambda A: A, sla.aslinearoperator])
def test_the_results_are_scipys(name, dtype, shape, form):
    A = form(sparse(*shape, dtype))
    b = random(shape[0], 1, 2, dtype)[:, 0]
    x0 = random(shape[1], 1, 3, dtype)[:, 0]
    limit = "iter_lim" if name == "lsqr" else "maxiter"
    cases = [{}, {"damp": 0.7}, {"x0": x0}, {"x0": x0, "damp": 3.0}, {limit: 3}, {limit: 0}, {"conlim": 1.5}]
    if name == "lsqr" and dtype is float:
        cases.append({"calc_var": True})
    for case in cases:
        ours = getattr(krylith, name)(A, b, **case)
        theirs = getattr(sla, name)(A, b, **case)
        assert ours[1:3] == theirs[1:3], case
        for own, other in zip(ours, theirs, strict=True):
            np.testing.assert_allclose(own, other, rtol=1e-5, atol=1e-10, err_msg=str(case))


def test_show_prints_a_log(capsys):
    iterations = krylith.lsmr(sparse(40, 15), np.ones(40), show=True)[2]
    assert f"istop = 2 after {iterations} iterations" in capsys.readouterr().out


def test_an_operators_exception_comes_through():
    for solve in (krylith.lsqr, krylith.lstsq):
        with pytest.raises(NotImplementedError):
            solve(sla.LinearOperator((3, 2), matvec=lambda x: np.r_[x, 0]), np.ones(3))
    with pytest.raises(krylith.NotSolvedError, match="not finite"):
        krylith.lsqr(sla.aslinearoperator(np.full((3, 2), np.nan)), np.ones(3))


@pytest.mark.parametrize("pc", ["jacobi", "amg", "cholesky"])
def test_opencl_gives_the_cpus_answer(pc):
    A = sparse(15, 40)[[*range(15), 0]]
    b = random(16, 1)[:, 0]
    exact = np.linalg.lstsq(A.toarray(), b, rcond=1e-10)[0]
    x, report = krylith.lstsq(A, b, pc=pc, device="opencl", return_report=True)
    assert report.device == "opencl" and error(x, exact) < 1e-6
    assert error(krylith.lsqr(A, b, atol=1e-10, device="opencl")[0], exact) < 1e-6
