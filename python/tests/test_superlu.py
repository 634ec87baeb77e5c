"""The replacements for SciPy's direct solvers, where SciPy's own tests leave off."""

import pickle

import numpy as np
import pytest
import scipy.sparse as sp
import scipy.sparse.linalg as sla
from problems import SCALARS, chain, poisson, random, solves, unsymmetric

import krylith


def floating(side):
    A = poisson(side)
    return (A - sp.diags_array(A.sum(axis=1))) / 3


def scaled(A):
    scales = sp.diags_array(10.0 ** (3 * random(A.shape[0])))
    return scales @ A @ scales


MATRICES = {
    "definite": poisson(),
    "unsymmetric": unsymmetric(np.complex128),
    "pairs of pivots": sp.block_array([[None, unsymmetric()], [unsymmetric().T, 1e-3 * sp.eye_array(64)]]),
    "hermitian pairs": sp.block_array([[None, unsymmetric(complex)], [unsymmetric(complex).conj().T, None]]),
    "block triangular": sp.block_array([[unsymmetric(), None], [poisson(), poisson()]], format="csr")[::-1],
    "badly scaled": scaled(unsymmetric()),
}


def product(lu):
    return (lu.L @ lu.U).toarray()[lu.perm_r][:, lu.perm_c]


@pytest.mark.parametrize("permc_spec", [None, "NATURAL"])
@pytest.mark.parametrize("name", MATRICES)
@pytest.mark.parametrize("factor", [krylith.splu, lambda A, **more: krylith.spilu(A, 0, np.inf, **more)])
def test_the_attributes_are_triangles_whose_product_is_the_matrix(factor, name, permc_spec):
    A = MATRICES[name]
    lu, theirs = factor(A, permc_spec=permc_spec), sla.splu(sp.csc_array(A))
    sizes = abs(A.toarray())
    assert (abs(product(lu) - A) <= 1e-11 * np.sqrt(np.outer(sizes.max(axis=1), sizes.max(axis=0)))).all()
    assert sp.triu(lu.L, 1).nnz == sp.tril(lu.U, -1).nnz == 0 and (lu.L.diagonal() == 1).all()
    assert isinstance(lu, krylith.SuperLU) and lu.shape == theirs.shape and lu.nnz == lu.L.nnz + lu.U.nnz
    for attribute in ("L", "U", "perm_r", "perm_c"):
        ours, expected = getattr(lu, attribute), getattr(theirs, attribute)
        assert (type(ours), ours.dtype) == (type(expected), expected.dtype)


def test_the_natural_order_gives_the_cholesky_factor():
    lu = krylith.splu(poisson(), permc_spec="NATURAL", diag_pivot_thresh=0)
    assert (lu.perm_r == np.arange(64)).all() and (lu.perm_c == np.arange(64)).all()
    np.testing.assert_allclose(lu.L.toarray() * np.sqrt(lu.U.diagonal()), np.linalg.cholesky(poisson().toarray()))


@pytest.mark.parametrize("dtype", [*SCALARS, np.int32])
@pytest.mark.parametrize("form", [np.asarray, np.asmatrix, sp.csc_array, sp.csr_matrix])
@pytest.mark.parametrize("columns", [1, 70])
@pytest.mark.filterwarnings("ignore::scipy.sparse.SparseEfficiencyWarning", "ignore::PendingDeprecationWarning")
def test_spsolve_has_scipys_results(columns, form, dtype):
    A, b = sp.csr_matrix(unsymmetric(np.float32)), form((4 * random(64, columns, dtype=complex)).real.astype(dtype))
    x, expected = krylith.spsolve(A, b), sla.spsolve(A, b)
    assert (type(x), x.dtype, x.shape) == (type(expected), expected.dtype, expected.shape)
    assert abs(x - expected).max() < 100 * np.finfo(x.dtype).eps


def test_an_ill_conditioned_system_is_solved_as_accurately_and_in_silence():
    A, exact = sp.csc_array(chain(1000) @ chain(1000)), random(1000) + 100
    errors = [abs(module.spsolve(A, A @ exact) - exact).max() for module in (krylith, sla)]
    assert errors[0] < 10 * errors[1]
    x = krylith.spsolve(A, np.ones(1000))
    assert abs(A @ x - 1).max() < 20 * np.finfo(float).eps * abs(x).max()


@pytest.mark.parametrize("A", [[[1.0, 2.0], [2.0, 4.0]], [[1.0, 0.0], [3.0, 0.0]], [[1.0, 3.0], [0.0, 0.0]]])
def test_an_exactly_singular_matrix_fails_as_in_scipy(A):
    with pytest.warns(sla.MatrixRankWarning) as caught:
        assert np.isnan(krylith.spsolve(A, [1.0, 2.0])).all()
    assert caught[0].filename == __file__
    with pytest.raises(RuntimeError, match="exactly singular"):
        krylith.factorized(A)


def test_a_matrix_that_is_singular_to_rounding_is_solved_where_it_can_be():
    A = sp.csr_array([[1.0, 1.0], [1.0, 1.0 + 1e-15]])
    assert solves(A, krylith.spsolve(A, np.ones(2)), np.ones(2))
    A, b = floating(12), random(144) + 1
    with pytest.warns(krylith.PrecisionWarning) as caught:
        x = krylith.spsolve(A, b)
    assert caught[0].filename == __file__ and abs(x).min() > 1e13


@pytest.mark.parametrize("above", [1.0, 2.0, 1j])
@pytest.mark.parametrize("others", [0, 30])
@pytest.mark.parametrize("gap", [2.0**-51, 2.0**-47])
@pytest.mark.filterwarnings("ignore::krylith.PrecisionWarning")
def test_a_tiny_pivot_is_used_as_it_is(gap, others, above):
    dense = np.ones((others, others)) + np.eye(others)
    A = sp.block_diag([[[1, above], [1, above + gap]], dense], format="csc")
    b = np.r_[0, 1, np.ones(others)]
    lu = krylith.splu(A)
    for x in (krylith.spsolve(A, b), lu.solve(b)):
        np.testing.assert_allclose(x[:2], np.array([-above, 1]) / gap)
    assert abs(product(lu) - A).max() < 1e-14


@pytest.mark.parametrize("side", [12, 24])
@pytest.mark.filterwarnings("ignore::krylith.PrecisionWarning")
def test_a_shift_at_an_eigenvalue_finds_it(side):
    A = floating(side)
    inverse = sla.LinearOperator(A.shape, krylith.factorized(A))
    assert abs(sla.eigsh(A, 1, sigma=0, OPinv=inverse, v0=random(side**2) + 1)[0][0]) < 1e-14


@pytest.mark.parametrize("shift", [2e-16, 1e-15, 1e-14])
@pytest.mark.filterwarnings("ignore::krylith.PrecisionWarning")
def test_inverse_iteration_finds_a_null_vector(shift):
    solve = krylith.factorized(floating(12) + shift * sp.eye_array(144))
    x = solve(solve(random(144) + 1))
    np.testing.assert_allclose(x / x[0], 1)


def test_nan_passes_from_b_to_x():
    b = np.column_stack([np.full(64, np.nan), random(64)])
    for x in (krylith.spsolve(poisson(), b), krylith.splu(poisson()).solve(b)):
        assert np.isnan(x[:, 0]).all() and solves(poisson(), x[:, 1], b[:, 1])


def test_spilu_drops_and_preconditions():
    A, b = poisson(20) + 0.3 * sp.eye_array(400, k=1), random(400)
    loose, tight = krylith.spilu(A, drop_tol=0.05), krylith.spilu(A, options={"ILU_DropTol": 1e-3})
    assert loose.nnz < tight.nnz < krylith.splu(A).nnz and krylith.spilu(A, fill_factor=1).nnz <= A.nnz + 400
    np.testing.assert_allclose(product(loose).T @ loose.solve(b, "T"), b, atol=1e-12)
    x, info = sla.gmres(A, b, M=sla.LinearOperator(A.shape, tight.solve), restart=8, maxiter=2)
    assert info == 0 and solves(A, x, b, 1e-5)


@pytest.mark.parametrize("factor", [krylith.splu, krylith.spilu])
def test_factors_are_pickled(factor):
    lu = factor(unsymmetric())
    size = len(pickle.dumps(lu))
    assert lu.nnz and len(pickle.dumps(lu)) == size
    assert (pickle.loads(pickle.dumps(lu.solve))(random(64)) == lu.solve(random(64))).all()


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda A: krylith.splu(A, "BEST"), "permc_spec must be"),
        (lambda A: krylith.spilu(A, drop_tol=-1), "drop_tol must be"),
        (lambda A: krylith.spilu(A, fill_factor=0), "fill_factor must be"),
        (lambda A: krylith.spsolve(A, sp.eye_array(5)), "mismatch"),
        (lambda A: krylith.spsolve(A * np.nan, random(64)), "not finite"),
        (lambda A: krylith.spsolve(sla.aslinearoperator(A), random(64)), "entries"),
        (lambda A: krylith.spsolve(sla.aslinearoperator(A), A), "entries"),
        (lambda A: krylith.splu(A).solve(random(64), "X"), "trans must be"),
        (lambda A: krylith.splu(A).solve(["a"] * 64), "not supported"),
    ],
)
def test_bad_input(call, words):
    with pytest.raises(krylith.InvalidInputError, match=words):
        call(poisson())
