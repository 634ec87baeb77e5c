"""`solve`, `Solver` and `Preconditioner` on every kind of input."""

import pickle
from typing import Any

import numpy as np
import pytest
import scipy.sparse as sp
import scipy.sparse.linalg as sla
from problems import CG, SCALARS, chain, poisson, random, solves, unsymmetric

import krylith


@pytest.mark.parametrize("form", ["csr", "csc", "coo", "bsr", "dia", "dok", "lil"])
@pytest.mark.parametrize("kind", [sp.csr_array, sp.csr_matrix])
def test_every_sparse_format(kind: Any, form: str) -> None:
    A, b = unsymmetric(), random(64)
    assert solves(A, krylith.solve(kind(A).asformat(form), b), b)


@pytest.mark.parametrize("index", [np.int32, np.int64])
@pytest.mark.parametrize("dtype", SCALARS)
def test_every_type_and_form(dtype: Any, index: Any) -> None:
    A, b = unsymmetric(dtype), random(64, 3, dtype=dtype)
    A.indptr, A.indices = A.indptr.astype(index), A.indices.astype(index)
    solver = krylith.Solver(A, method="bicgstab", pc="jacobi")
    assert solver.solve(b).dtype == solver.dtype == dtype
    assert solves(A, solver.solve(b), b)
    assert solves(A.T, solver.solve(b, trans="T"), b)
    assert solves(A.conj().T, solver.solve(b[:, 1], trans="H"), b[:, 1])


@pytest.mark.parametrize(
    ("of_a", "of_b", "of_x"),
    [
        ("i8", "i8", "f8"),
        ("f4", "f8", "f8"),
        ("f4", "f2", "f4"),
        ("f8", "c8", "c16"),
        ("c8", "f4", "c8"),
        ("f8", ">f8", "f8"),
    ],
)
def test_the_type_holds_both_inputs(of_a: str, of_b: str, of_x: str) -> None:
    A, b = poisson().astype(of_a), np.arange(64).astype(of_b)
    x = krylith.solve(A, b)
    assert x.dtype == of_x and solves(A, x, b.astype(of_x))


def test_untidy_inputs_are_read_and_left_alone() -> None:
    A = sp.csr_array(([1.0, 1.0, 1.0, 4.0], [1, 0, 0, 1], [0, 3, 4]), shape=(2, 2))
    b = np.array([4.0, 0.0, 8.0])[::2]
    b.flags.writeable = False
    for matrix in (A, A.toarray(), A.toarray().tolist()):
        np.testing.assert_allclose(krylith.solve(matrix, b), [1, 2])
    np.testing.assert_allclose(krylith.solve(A, sp.csc_array(b[:, None])), [[1], [2]])
    assert A.indices.tolist() == [1, 0, 0, 1]
    assert krylith.solve(A, np.ones((2, 0))).shape == (2, 0)
    assert krylith.solve(sp.csr_array((0, 0)), np.ones(0)).shape == (0,)


def test_guesses_and_outputs() -> None:
    A, b = poisson(), random(64)
    solver, out = krylith.Solver(A, options=CG), np.full(64, np.nan)
    assert solver.solve(b, out=out) is out and solves(A, out, b)
    assert solver.solve(b, out, out=out) is out and solver.report
    assert 100 * solver.report.relative_residual <= solver.report.history[0] <= 1e-8
    in_place, guess = b.copy(), np.ones(64)
    assert solves(A, solver.solve(in_place, guess, out=in_place), b) and (guess == 1).all()
    for wrong in (np.zeros(64, np.float32), np.zeros(128)[::2], np.zeros(63), [0.0] * 64):
        with pytest.raises(krylith.InvalidInputError, match="out must be"):
            solver.solve(b, out=wrong)


@pytest.mark.parametrize("reuse", ["keep", "refresh", "rebuild"])
def test_new_values_and_new_patterns(reuse: Any) -> None:
    A, b = poisson(), random(64)
    solver = krylith.Solver(A, method="cg", pc="amg")
    for _ in range(3):
        A.setdiag(A.diagonal() + 1)
        solver.update(A, reuse=reuse)
        assert solves(A, solver.solve(b), b)
    solver.update(chain(64).tocsc(), reuse=reuse)
    assert solves(chain(64), solver.solve(b), b)
    with pytest.raises(krylith.InvalidInputError, match="63 rows"):
        solver.update(chain(63))
    solver.update(A, reuse=reuse)
    assert solves(A, solver.solve(b), b)


def test_the_report_and_its_options_repeat_the_solve() -> None:
    A, b = poisson(30), random(900)
    x, report = krylith.solve(A, b, pc={"kind": "amg", "amg": {"coarse_rows": 50}}, threads=2, return_report=True)
    assert (report.converged, report.reason, report.method, report.threads) == (True, "converged", "cg", 2)
    assert report.levels == len(report.hierarchy) > 1 and len(report.history) == report.iterations + 1
    assert "cg + amg" in str(report) and report.relative_residual <= 1e-8
    assert (krylith.solve(A, b, options=report.options, threads=1) == x).all()
    solver = krylith.Solver(A, options=report.options, rtol=np.float32(0.25), max_iters=1e3)
    assert not solves(A, solver.solve(b), b, 1e-4)
    solver.set_tolerances(1e-11)
    assert solves(A, solver.solve(b), b, 1e-11)


@pytest.mark.parametrize("dtype", [np.float64, np.complex64])
def test_operators_as_matrix_and_preconditioner(dtype: Any) -> None:
    A, b = unsymmetric(dtype), random(64, dtype=dtype)
    inverse = np.linalg.inv(A.toarray())
    for M in (sla.aslinearoperator(inverse), inverse, krylith.Preconditioner(A, "pbjacobi", block_size=64)):
        solver = krylith.Solver(sla.aslinearoperator(A), M=M)
        assert solves(A, solver.solve(b), b) and solves(A.T, solver.solve(b, trans="T"), b)
        assert solves(A.conj().T, solver.solve(b, trans="H"), b)
        assert solver.report and solver.report.iterations == 1 and solver.report.preconditioner == "custom"
    x, report = krylith.solve(sla.aslinearoperator(A), b, pc_matrix=A, pc="ilut", return_report=True)
    assert solves(A, x, b) and report.preconditioner == "ilut"


def test_further_inputs() -> None:
    floating, b = chain(20).tolil(), np.linspace(-1, 1, 20)
    floating[0, 0] = floating[-1, -1] = 1
    x = krylith.solve(floating, b, np.ones(20), null_space=np.ones(20), options=CG)
    assert solves(floating, x, b) and abs(x.sum()) < 1e-9

    A = chain(20)
    solver = krylith.Solver(A, method="cg", pc="pbjacobi", block_sizes=[20], pc_matrix=chain(20, 3.0))
    assert solves(A, solver.solve(b), b) and solver.report and solver.report.iterations > 1
    solver.update(2 * A, pc_matrix=A)
    assert solves(2 * A, solver.solve(b), b) and solver.report.iterations == 1
    assert solves(A, krylith.solve(A, b, pc="amg", near_null=np.ones((20, 1)), symmetry="symmetric"), b)
    assert solves(A, krylith.solve(A, b, pc="schur", fields=np.arange(20) % 5 == 0), b)
    assert "block_size = 4" in krylith.solve(A.tobsr((4, 4)), b, pc="pbjacobi", return_report=True)[1].options


@pytest.mark.parametrize("name", ["jacobi", "pbjacobi", "chebyshev", "ilu0", "ic0", "ilut", "amg", None])
def test_preconditioners_serve_in_scipy(name: str | None) -> None:
    A, b = poisson(), random(64, dtype=complex)
    M = krylith.Preconditioner(A, name)
    for method in (sla.gmres, sla.bicg, krylith.gmres):
        x, info = method(A, b, M=M, rtol=1e-8)
        assert info == 0 and solves(A, x, b)
    before = M @ np.eye(64, 2)
    M.refresh(4 * A)
    np.testing.assert_allclose(M @ np.eye(64, 2), before / 4, rtol=1e-5, atol=1e-12)
    assert all(isinstance(note, str) for note in M.notes)


def test_failure_carries_the_report_and_the_iterate() -> None:
    solver = krylith.Solver(poisson(), options=CG, max_iters=3)
    with pytest.raises(krylith.NotSolvedError) as caught:
        solver.solve(random(64))
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.reason, error.report.iterations) == ("iteration_limit", 3) and solver.report is caught.value.report
    assert solves(poisson(), error.x, random(64), error.report.relative_residual)
    with pytest.raises(np.linalg.LinAlgError, match="row 2") as pivot:
        krylith.Solver(np.array([[1.0, 1.0], [1.0, 0.0]]), method="gmres", pc="jacobi")
    assert isinstance(pivot.value, krylith.NotSolvedError) and pivot.value.row == 1


def test_the_limit_of_precision_warns_at_the_callers_line() -> None:
    with pytest.warns(krylith.PrecisionWarning) as caught:
        x = krylith.solve(poisson(), random(64), options=CG, rtol=1e-30)
    assert solves(poisson(), x, random(64), 1e-14) and caught[0].filename == __file__


def test_callbacks_stop_or_raise() -> None:
    solver, b = krylith.Solver(poisson(), options=CG), random(64)
    with pytest.raises(krylith.NotSolvedError, match="request"):
        solver.solve(b, callback=lambda iteration, residual: iteration == 2)
    assert solver.report and solver.report.iterations == 2
    with pytest.raises(krylith.InvalidInputError, match="cannot use the solver"):
        solver.solve(b, callback=lambda *_: solver.solve(b))
    with pytest.raises(ZeroDivisionError):
        krylith.solve(sla.LinearOperator((64, 64), lambda x: 1 / 0, dtype=float), b)
    assert solves(poisson(), solver.solve(b), b)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"A": poisson()[:60]}, "must be square"),
        ({"A": "a.mtx"}, "must be a sparse matrix"),
        ({"A": poisson() * np.nan}, "row 1, column 1"),
        # On Windows and on Apple's processors, a long double is a double.
        *[({"A": poisson().astype(np.longdouble)}, "not supported")] * (np.dtype(np.longdouble).itemsize > 8),
        ({"A": sla.LinearOperator((64, 64), lambda x: 1j * x, dtype=float)}, "result of A is complex"),
        ({"b": np.ones(63)}, r"shape \(63,\)"),
        ({"b": np.ones((64, 1, 1))}, "shape"),
        ({"b": np.full(64, np.inf)}, "row 1 of the right-hand side"),
        ({"b": ["one"] * 64}, "not supported"),
        ({"b": np.ones(64, complex), "dtype": float}, "dtype=complex"),
        ({"x0": np.ones(3)}, "x0 has the shape"),
        ({"M": chain(3)}, "M has the shape"),
        ({"M": poisson(), "pc": "amg"}, "own preconditioner"),
        ({"pc": poisson()}, "as M"),
        ({"pc_matrix": sla.aslinearoperator(poisson())}, "with entries"),
        ({"null_space": np.ones((1, 64))}, "null_space has the shape"),
        ({"coordinates": np.ones((2, 64))}, "1 to 3 columns"),
        ({"fields": -np.ones(64, int)}, "not negative"),
        ({"maxiter": 5}, "did you mean `max_iters`"),
        ({"method": "cgg"}, "method: unknown name `cgg`"),
        ({"pc": {"amg": {"sweeps": "two"}}}, "pc.amg.sweeps"),
        ({"rtol": float("nan")}, "rtol must be finite"),
        ({"options": "rtol ="}, "TOML"),
        ({"threads": 0}, "threads"),
        ({"device": "gpu"}, "unknown device"),
        ({"comm": 2}, "mpi4py"),
    ],
)
def test_bad_input_names_its_cause(change: dict[str, Any], words: str) -> None:
    with pytest.raises(krylith.InvalidInputError, match=words):
        krylith.solve(**({"A": poisson(), "b": np.ones(64)} | change))


def test_a_right_hand_side_that_rounds_to_zero_is_refused():
    with pytest.raises(krylith.InvalidInputError, match="too small"):
        krylith.Solver(np.eye(2, dtype="f")).solve([1e-60, 1e-60])


def test_a_refused_update_changes_nothing():
    solver = krylith.Solver(np.eye(2), pc_matrix=np.eye(2), pc="jacobi")
    with pytest.raises(krylith.InvalidInputError):
        solver.update(2 * np.eye(2), pc_matrix=np.eye(3))
    assert np.allclose(solver.solve([1.0, 2.0]), [1.0, 2.0])


@pytest.mark.parametrize("shape", [(64,), (64, 3)])
def test_a_refusal_leaves_out_alone(shape: tuple[int, ...]) -> None:
    A = poisson()
    good = np.asfortranarray(random(*shape))
    bad = good.copy(order="F")
    bad.flat[-1] = np.nan
    solver = krylith.Solver(A)
    one_way = krylith.Solver(sla.LinearOperator(A.shape, lambda x: A @ x, dtype=float), method="gmres")
    for before, solve in [
        (good, lambda out: solver.solve(bad, out=out)),
        (good, lambda out: solver.solve(bad, out, out=out)),
        (good, lambda out: solver.solve(out, bad, out=out)),
        (bad, lambda out: solver.solve(out, out=out)),
        (bad, lambda out: solver.solve(good, out, out=out)),
        (good, lambda out: one_way.solve(good, trans="T", out=out)),
    ]:
        out = before.copy(order="F")
        with pytest.raises((krylith.InvalidInputError, NotImplementedError)):
            solve(out)
        np.testing.assert_array_equal(out, before)


def test_out_may_overlap_the_guess_in_part() -> None:
    A, b = poisson(), random(64)
    solver = krylith.Solver(A, method="cg", pc="jacobi")
    both = random(65)
    expected = solver.solve(b, both[:64])
    assert (solver.solve(b, both[:64], out=both[1:]) == expected).all()


def test_the_report_estimates_the_error() -> None:
    A, exact = poisson() @ poisson(), random(64)
    x, report = krylith.solve(A, A @ exact, options=CG, return_report=True)
    assert abs(x - exact).max() / 30 <= report.error_estimate <= 1e-6 and "estimated" in str(report)
    assert krylith.solve(A, A @ exact, error_test=False, return_report=True)[1].error_estimate is None


def test_a_system_without_a_solution_is_called_singular() -> None:
    A = poisson() - sp.diags_array(poisson() @ np.ones(64))
    with pytest.raises(krylith.NotSolvedError, match="singular") as caught:
        krylith.solve(A, np.ones(64) + random(64))
    assert caught.value.reason == "singular" and caught.value.x.shape == (64,)
    b = random(64)
    assert solves(A, krylith.solve(A, b, null_space=np.ones(64), project_rhs=True), b - b.mean())
