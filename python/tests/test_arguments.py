"""What the native module reads for itself: compressed arrays, types, options and the report."""

import copy
import dataclasses
import itertools
import pickle
from types import MappingProxyType
from typing import Any

import numpy as np
import pytest
import scipy.sparse as sp
import scipy.sparse.linalg as sla
from problems import CG, chain, poisson, random, solves, unsymmetric

import krylith


@pytest.mark.parametrize("form", ["csr", "csc"])
def test_changes_in_place_are_seen(form: str) -> None:
    A = sp.csr_array([[4.0, 1.0, 0.0], [0.0, 5.0, 0.0], [0.0, 0.0, 6.0]]).asformat(form)
    b = np.array([1.0, 2.0, 3.0])
    solver = krylith.Solver(A, method="direct")
    other = sp.csr_array([[4.0, 0.0, 0.0], [0.0, 5.0, 0.0], [1.0, 0.0, 6.0]]).asformat(form)
    moved = sp.csr_array([[4.0, 0.0, 0.0], [0.0, 5.0, 0.0], [0.0, 1.0, 6.0]]).asformat(form)
    for model in (A.copy(), 2 * A, other, moved, 3 * moved, A.copy()):
        A.data[:], A.indices[:], A.indptr[:] = model.data, model.indices, model.indptr
        solver.update(A)
        assert solves(model, solver.solve(b), b) and solves(model, krylith.solve(A, b), b)


def test_the_same_arrays_may_mean_the_transpose() -> None:
    A, b = unsymmetric(), random(64)
    solver = krylith.Solver(A)
    for matrix in (A, A.T, A.T, A):
        solver.update(matrix)
        assert solves(matrix, solver.solve(b), b)


@pytest.mark.parametrize("index", [np.int32, np.int64])
def test_untidy_columns_give_the_bits_of_rows(index: Any) -> None:
    arrays = ([1.0, 0.1, 3.0, 0.2, 4.0, 9.0], [1, 0, 0, 0, 1, 0], [0, 4, 5])
    A = sp.csc_array((2, 2))
    A.data, A.indices, A.indptr = np.array(arrays[0]), np.array(arrays[1], index), np.array(arrays[2], index)
    assert (krylith.solve(A, [1.0, 2.0]) == krylith.solve(A.tocsr(), [1.0, 2.0])).all()


@pytest.mark.parametrize("form", ["csr", "csc"])
@pytest.mark.parametrize(
    ("array", "at", "value", "words"),
    [
        ("indptr", 0, 1, "damaged indptr"),
        ("indptr", -1, -1, "damaged indptr"),
        ("indptr", -1, 99, "damaged indptr|offset"),
        ("indptr", 2, 99, "damaged indptr|offset"),
        ("indptr", 2, -1, "damaged indptr|offset"),
        ("indices", 3, 5, "index 5"),
        ("indices", 3, -1, "index -1"),
    ],
)
def test_damaged_arrays_are_refused(form: str, array: str, at: int, value: int, words: str) -> None:
    A = chain(5).asformat(form)
    getattr(A, array)[at] = value
    with pytest.raises(krylith.InvalidInputError, match=words):
        krylith.solve(A, np.ones(5))


def test_types_are_promoted_as_numpy_does() -> None:
    for pair in itertools.combinations_with_replacement("?bBhHiIlLefdFD", 2):
        common = np.result_type(*pair)
        expected = np.promote_types(common, np.float32) if common.kind in "fc" else np.float64
        assert krylith._native.scalar_type(*pair) == expected, pair


def test_options_come_in_pythons_and_numpys_types() -> None:
    amg = MappingProxyType({"sweeps": np.int8(2), "coarse_rows": 1e1})
    given = {"pc": {"kind": np.str_("amg"), "amg": amg, "overlap": None}, "rtol": np.array(0.5), "atol": 0}
    table = {"method": "cg", "pc": "jacobi", "scaled_test": np.False_}
    report = krylith.solve(poisson(), random(64), options=table, **given, return_report=True)[1]
    for line in (
        'method = "cg"',
        'kind = "amg"',
        "sweeps = 2",
        "coarse_rows = 10",
        "rtol = 0.5",
        "scaled_test = false",
    ):
        assert line in report.options
    assert table["pc"] == "jacobi"


@pytest.mark.parametrize("sequence", [list, tuple])
def test_lists_of_names_and_tables_are_options(sequence: Any) -> None:
    A, b = poisson(), random(64)
    solvers = sequence(["amg", {"method": "cg", "max_iters": np.int64(5)}])
    x, report = krylith.solve(A, b, pc={"kind": "stages", "stages": {"solvers": solvers}}, return_report=True)
    assert solves(A, x, b) and "max_iters = 5" in report.options
    assert (krylith.solve(A, b, options=report.options) == x).all()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"pc": {"stages": {"solvers": ["amg", {"method": "gc"}]}}}, r"^pc\.stages\.solvers\[1\]\.method: unknown"),
        ({"pc": {"amg": {"sweep": 1}}}, r"^pc\.amg\.sweep: unknown option `sweep`; did you mean `sweeps`"),
        ({"pc": "ilu"}, "^pc: unknown name `ilu`; did you mean `ilu"),
        ({"pc": {"amg": {"sweeps": {1}}}}, r"^option pc\.amg\.sweeps cannot be of type set$"),
        ({"max_iters": 2.5}, "^max_iters: invalid type"),
        ({"max_iters": -1}, "^max_iters: invalid value"),
        ({"max_iters": 10**400}, "^max_iters: .*too large"),
        ({"method": 3}, "^method: invalid type"),
        ({"rtol": [0.1]}, "^rtol: invalid type"),
        ({"options": "maxiter = 3"}, "^maxiter: unknown option"),
        ({"options": 3}, "TOML text or a mapping"),
    ],
)
def test_a_bad_option_is_named_by_its_path(options: dict[str, Any], words: str) -> None:
    with pytest.raises(krylith.InvalidInputError, match=words):
        krylith.Solver(chain(5), **options)


def test_options_that_hold_themselves_are_refused() -> None:
    pc: dict[str, Any] = {}
    pc["schur"] = {"primary": {"pc": pc}}
    with pytest.raises(krylith.InvalidInputError, match="too deeply"):
        krylith.Solver(chain(5), pc=pc)


def test_a_report_that_is_read_late_is_that_of_its_solve() -> None:
    solver = krylith.Solver(poisson(), options=CG)
    solver.solve(random(64))
    first = solver.report
    assert solver.report is first
    solver.set_tolerances(0.5)
    solver.solve(random(64))
    assert first.iterations > solver.report.iterations and len(first.history) == first.iterations + 1
    assert "rtol = 0.5" not in first.options and "rtol = 0.5" in solver.report.options
    for same in (pickle.loads(pickle.dumps(first)), copy.deepcopy(first), dataclasses.replace(first)):
        np.testing.assert_equal(dataclasses.asdict(same), dataclasses.asdict(first))
    assert {"name", "seconds"} <= first.stages[0].keys() and "iterations=" in repr(first)
    with pytest.raises(dataclasses.FrozenInstanceError):
        first.iterations = 0


def test_a_column_that_fails_leaves_the_others_solved() -> None:
    A = sp.diags_array(np.arange(1.0, 65.0))
    b = np.column_stack([np.ones(64), np.eye(64)[5]])
    with pytest.raises(krylith.NotSolvedError, match="right-hand side 1") as caught:
        krylith.solve(A, b, method="cg", pc="none", max_iters=3, error_test=False)
    assert solves(A, caught.value.x[:, 1], b[:, 1])


@pytest.mark.parametrize("name", ["jacobi", "ilu0", "amg"])
def test_a_preconditioner_gives_a_block_what_it_gives_each_column(name: str) -> None:
    M = krylith.Preconditioner(unsymmetric(), name)
    block = random(64, 19)
    plain = np.column_stack([M @ column for column in block.T])
    np.testing.assert_allclose(M @ block, plain, rtol=1e-5, atol=1e-6)
    np.testing.assert_allclose(M.rmatmat(block)[:, 18], M.rmatvec(block[:, 18]), rtol=1e-5, atol=1e-6)
    for method in ("matvec", "rmatvec", "dot"):
        for x in (block[:, 0], block[:, :1], 1j * block[:, 0], list(block[:, 0])):
            np.testing.assert_array_equal(getattr(M, method)(x), getattr(sla.LinearOperator, method)(M, x), strict=True)
    with pytest.raises(ValueError, match="(?i)dimension"):
        M @ np.ones(63)
