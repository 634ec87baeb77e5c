"""The solves of PyTorch and JAX, against finite differences. scripts/test-gradients.sh installs both and runs this."""

import gc
import re
import subprocess
import sys
import weakref
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse as sp
import torch
from jax.experimental import sparse
from jax.test_util import check_grads
from problems import SCALARS, poisson, random, solves

import krylith
import krylith.jax
import krylith.torch
from krylith import _gradients, _set_ups

jax.config.update("jax_enable_x64", True)

pytestmark = [
    pytest.mark.filterwarnings("ignore:Sparse .* tensor support is in beta"),
    pytest.mark.filterwarnings("ignore:Sparse invariant checks"),
    pytest.mark.filterwarnings("ignore::DeprecationWarning:torch"),
    # The compiler looks at the gradient of each tensor that crosses a break in its graph.
    pytest.mark.filterwarnings("ignore:The .grad attribute of a Tensor"),
    pytest.mark.filterwarnings("ignore:Dynamo does not know how to trace the builtin .*sparse_coo_tensor"),
]

# Sorted by row, with two pairs of duplicates. Neither the values nor the pattern are symmetric.
ROWS = np.array([0, 0, 0, 1, 1, 2, 2, 2, 3, 3, 3])
COLUMNS = np.array([0, 2, 0, 1, 0, 2, 3, 3, 1, 3, 0])
STARTS = np.searchsorted(ROWS, np.arange(5))
DOUBLES = [np.float64, np.complex128]
AMG = {"method": "bicgstab", "pc": "amg", "rtol": 1e-12}


def entries(dtype=np.float64):
    return (random(len(ROWS), dtype=dtype) + 6 * (ROWS == COLUMNS)).astype(dtype)


def matrix(values):
    return sp.coo_array((np.asarray(values), (ROWS, COLUMNS)))


def differences(values, b):
    """The gradients of Σ x² for real input, by central differences of dense solves."""

    def loss(both):
        return np.sum(np.linalg.solve(matrix(both[: len(ROWS)]).toarray(), both[len(ROWS) :]) ** 2)

    both = np.concatenate([values, b])
    gradient = [(loss(both + step) - loss(both - step)) / 2e-6 for step in 1e-6 * np.eye(len(both))]
    return np.split(np.array(gradient), [len(ROWS)])


def close(found, expected):
    return all(np.allclose(one, other, rtol=1e-6, atol=1e-9) for one, other in zip(found, expected, strict=True))


@pytest.fixture
def solvers(monkeypatch):
    """A weak reference to each solver that is set up."""
    made = []

    def counted(*arguments, **settings):
        solver = krylith.Solver(*arguments, **settings)
        made.append(weakref.ref(solver))
        return solver

    monkeypatch.setattr(_gradients, "Solver", counted)
    monkeypatch.setattr(krylith.jax, "_set_ups", _set_ups.SetUps(capacity=4))
    return made


def alive(solvers):
    gc.collect()
    return sum(solver() is not None for solver in solvers)


def test_krylith_imports_neither():
    program = "import sys, krylith; assert not {'torch', 'jax'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", program], check=True)


def test_the_manuals_examples_run():
    page = (Path(__file__).parents[2] / "docs" / "gradients.md").read_text()
    blocks = re.findall(r"^```py\n(.*?)^```$", page, flags=re.MULTILINE | re.DOTALL)
    assert blocks
    exec("\n".join(blocks), {})


def torch_solve(values, b, **settings):
    return krylith.torch.solve((values, (ROWS, COLUMNS)), b, **settings)


def jax_solve(values, b, **settings):
    return krylith.jax.solve((values, (ROWS, COLUMNS)), b, **settings)


def torch_loss(values, b):
    return torch_solve(values, b).square().sum()


def jax_loss(values, b):
    return jnp.sum(jax_solve(values, b) ** 2)


def leaves(*arrays, device="cpu"):
    return [torch.tensor(array, device=device, requires_grad=True) for array in arrays]


LIBRARIES = pytest.mark.parametrize("solve", [krylith.torch.solve, krylith.jax.solve], ids=["torch", "jax"])


@LIBRARIES
@pytest.mark.parametrize("dtype", SCALARS)
def test_each_scalar_type_is_kept(solve, dtype):
    A, b = matrix(entries(dtype)), random(4, 2, dtype=dtype)
    x = np.asarray(solve(A, b))
    assert x.dtype == dtype and solves(A, x, b)


@LIBRARIES
def test_integers_are_solved_in_double_precision(solve):
    x = np.asarray(solve(([1, 2, 4], ([0, 0, 1], [0, 0, 1])), [1, 1]))
    assert x.dtype == np.float64 and np.allclose(x, [1 / 3, 1 / 4], rtol=1e-14)


@LIBRARIES
def test_no_right_hand_sides(solve):
    assert solve(matrix(entries()), np.ones((4, 0))).shape == (4, 0)


@LIBRARIES
@pytest.mark.parametrize(
    ("A", "b", "message"),
    [
        (sp.eye_array(3), np.ones(4), "b has 4 rows, but A has 3"),
        (sp.eye_array(4, 3), np.ones(4), "must be square"),
        (sp.eye_array(4), np.ones((4, 1, 1)), "one or two dimensions"),
        (np.eye(2), np.ones(2), "must be a sparse matrix"),
        (([1.0, 1.0], ([0, 2], [0, 1])), np.ones(2), "row index 2 is outside"),
        (([1.0, 1.0], ([0, 1], [-1, 1])), np.ones(2), "column index -1 is outside"),
        (([1.0, 1.0], ([0.0, 1.0], [0, 1])), np.ones(2), "must be integers"),
        (([1.0], ([0, 1], [0, 1])), np.ones(2), "vectors of one length"),
        (([1.0, np.nan], ([0, 1], [0, 1])), np.ones(2), "row 2"),
    ],
)
def test_bad_input_is_refused(solve, A, b, message):
    with pytest.raises(krylith.InvalidInputError, match=message):
        solve(A, b)


@LIBRARIES
def test_failures_and_settings_are_those_of_a_solver(solve):
    with pytest.raises(krylith.NotSolvedError) as failure:
        solve(poisson(), random(64), method="cg", pc="none", max_iters=2)
    assert failure.value.reason == "iteration_limit"
    with pytest.raises(krylith.UnsupportedError, match="`comm`"):
        solve(poisson(), random(64), comm=object())


@LIBRARIES
def test_an_absolute_tolerance_is_refused(solve):
    # A small gradient of the loss would meet it at once, and so become zero.
    for settings in ({"atol": 1e-6}, {"options": "atol = 1e-6"}, {"options": {"atol": 1e-6}}):
        with pytest.raises(krylith.UnsupportedError, match="`atol`"):
            solve(poisson(), random(64), **settings)
    assert solves(poisson(), np.asarray(solve(poisson(), random(64), options="atol = 0.0")), random(64))


@LIBRARIES
def test_lists_and_reversed_arrays_keep_their_digits(solve):
    x = solve(([0.1, 0.3], (np.arange(2)[::-1], [1, 0])), [0.7, 0.9])
    assert np.allclose(np.asarray(x), [0.7 / 0.3, 9], rtol=1e-14, atol=0)


@pytest.mark.parametrize(
    ("for_values", "for_b", "shape"),
    [(float, float, (4,)), (complex, complex, (4, 2)), (float, complex, (4,)), (complex, float, (4,))],
)
def test_torch_derivatives_match_finite_differences(for_values, for_b, shape):
    inputs = leaves(entries(for_values), random(*shape, dtype=for_b))
    assert torch.autograd.gradcheck(torch_solve, inputs, check_forward_ad=True)
    assert torch.autograd.gradgradcheck(torch_solve, inputs, check_fwd_over_rev=True, fast_mode=True)


def test_torch_duplicates_each_get_the_gradient():
    expected = differences(entries(), random(4))
    values, b = leaves(entries(), random(4))
    x = krylith.torch.solve(torch.sparse_coo_tensor(np.array([ROWS, COLUMNS]), values), b)
    assert close(torch.autograd.grad(x.square().sum(), [values, b]), expected)

    # PyTorch cannot differentiate the making of a CSR tensor with duplicates, so that is the leaf.
    A = torch.sparse_csr_tensor(STARTS, COLUMNS, entries(), (4, 4), requires_grad=True)
    for_A, for_b = torch.autograd.grad(krylith.torch.solve(A, b).square().sum(), [A, b])
    assert close([for_A.values(), for_b], expected)


@pytest.mark.parametrize("dtype", DOUBLES)
@pytest.mark.parametrize("layout", ["coo", "csr", "csc", "bsr", "bsc"])
def test_torch_sparse_leaves_get_sparse_gradients(layout, dtype):
    dense, b = leaves(matrix(entries(dtype)).toarray(), random(4, dtype=dtype))
    blocks = (2, 1) if layout[0] == "b" else None
    A = dense.detach().to_sparse(layout=getattr(torch, f"sparse_{layout}"), blocksize=blocks).requires_grad_()
    (found,) = torch.autograd.grad(krylith.torch.solve(A, b).abs().sum(), A)
    (expected,) = torch.autograd.grad(torch.linalg.solve(dense, b).abs().sum(), dense)
    stored = (dense if blocks is None else dense.reshape(2, 2, 4).abs().sum(1).repeat_interleave(2, 0)) != 0
    assert found.layout == A.layout and torch.allclose(found.to_dense(), expected * stored)


def test_torch_sets_up_once_and_frees_that_with_the_graph(solvers):
    values, b = leaves(entries(), random(4))
    loss = torch_loss(values, b)
    (first,) = torch.autograd.grad(loss, values, create_graph=True)
    first.sum().backward()
    assert len(solvers) == alive(solvers) == 1
    del loss, first
    assert alive(solvers) == 0


def test_torch_gradients_are_of_the_matrix_that_was_solved():
    values, b = leaves(entries(), random(4))
    rows = ROWS.copy()
    loss = krylith.torch.solve((values, (rows, COLUMNS)), b).square().sum()
    rows[:] = 0
    for _ in range(2):
        assert close(torch.autograd.grad(loss, [values, b], retain_graph=True), differences(entries(), random(4)))
    values.detach().mul_(2)
    with pytest.raises(RuntimeError, match="inplace"):
        loss.backward()


@pytest.mark.parametrize("outer", [torch.func.jacfwd, torch.func.jacrev])
@pytest.mark.parametrize("inner", [torch.func.jacfwd, torch.func.jacrev])
def test_torch_second_derivatives_in_each_order_of_the_modes(outer, inner):
    values, b = torch.tensor(entries()), torch.tensor(random(4))
    gradient = torch.func.grad(torch_loss)
    steps = 1e-5 * torch.eye(len(values), dtype=values.dtype)
    expected = [(gradient(values + step, b) - gradient(values - step, b)) / 2e-5 for step in steps]
    assert close(outer(inner(torch_loss))(values, b), expected)


def test_torch_transforms(solvers):
    values = torch.tensor(np.array([entries(), 2 * entries() + 1]))
    b = torch.tensor(random(3, 4))
    over_b = torch.func.vmap(torch.func.grad(torch_loss, (0, 1)), (None, 0))
    found = torch.func.vmap(over_b, (0, None))(values, b)
    assert len(solvers) == 2
    for i, j in np.ndindex(2, 3):
        assert close([each[i, j] for each in found], differences(values[i].numpy(), b[j].numpy()))
    for jacobian in (torch.func.jacrev, torch.func.jacfwd):
        assert close([jacobian(torch_solve, 1)(values[0], b[0])], [np.linalg.inv(matrix(entries()).toarray())])


@pytest.mark.parametrize("form", ["entries", "sparse"])
def test_torch_compile(form, solvers):
    indices = torch.tensor(np.array([ROWS, COLUMNS]))

    # This backend traces as the default one does, but needs no C++ compiler.
    @torch.compile(backend="aot_eager")
    def step(half, b):
        A = (2 * half, tuple(indices)) if form == "entries" else torch.sparse_coo_tensor(indices, 2 * half)
        krylith.torch.solve(A, b, rtol=1e-12).square().sum().backward()

    for values in (entries(), entries() + 1):
        half, b = leaves(values / 2, random(4))
        step(half, b)
        assert close([half.grad / 2, b.grad], differences(values, random(4)))
    assert len(solvers) == 2


def convection():
    """A system that takes iterations, with a direction for its values and the slope of Σ x² along that."""
    A = sp.coo_array(poisson(24) + 0.3 * sp.eye_array(576, k=1))
    b, direction = random(576), random(A.nnz)

    def loss(step):
        return np.sum(sp.linalg.spsolve(sp.csc_array((A.data + step * direction, (A.row, A.col))), b) ** 2)

    return A, b, direction, (loss(1e-7) - loss(-1e-7)) / 2e-7


def check_torch_iterations(place, **settings):
    A, b, direction, slope = convection()
    values, b = leaves(A.data, b, device=place)
    indices = torch.tensor(np.array([A.row, A.col]), device=place)
    for given in ((values, tuple(indices)), torch.sparse_coo_tensor(indices, values)):
        x = krylith.torch.solve(given, b, **AMG, **settings)
        (gradient,) = torch.autograd.grad(x.square().sum(), values)
        assert x.device == gradient.device == b.device
        assert gradient.numpy(force=True) @ direction == pytest.approx(slope, rel=1e-5)


def check_jax_iterations(place, **settings):
    A, b, direction, slope = convection()
    values, b = jax.device_put((A.data, b), place)

    def loss(values, b):
        return jnp.sum(krylith.jax.solve((values, (A.row, A.col)), b, **AMG, **settings) ** 2)

    assert loss(values, b).devices() == {place}
    gradient = jax.jit(jax.grad(loss))(values, b)
    assert gradient.devices() == {place} and gradient @ direction == pytest.approx(slope, rel=1e-5)


def test_torch_with_multigrid():
    check_torch_iterations("cpu", near_null=torch.ones(576, dtype=torch.float64, requires_grad=True))


def test_jax_with_multigrid():
    check_jax_iterations(jax.devices("cpu")[0])


@pytest.mark.skipif(not torch.cuda.is_available(), reason="PyTorch finds no GPU")
@pytest.mark.parametrize("device", ["cpu", None])
def test_torch_on_a_gpu(device):
    check_torch_iterations("cuda", device=device)
    inputs = leaves(entries(complex), random(4, 2, dtype=complex), device="cuda")
    assert torch.autograd.gradcheck(lambda *given: torch_solve(*given, device=device), inputs, nondet_tol=1e-10)


@pytest.mark.skipif(jax.default_backend() != "gpu", reason="JAX finds no GPU")
@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_jax_on_a_gpu(device):
    check_jax_iterations(jax.devices()[0], device=device)


@pytest.mark.parametrize(
    ("for_values", "for_b", "shape", "order"),
    [(float, float, (4,), 1), (complex, complex, (4, 2), 2), (float, complex, (4,), 1)],
)
def test_jax_derivatives_match_finite_differences(for_values, for_b, shape, order):
    check_grads(jax.jit(jax_solve), (entries(for_values), random(*shape, dtype=for_b)), order)


def padded(array, padding):
    return jnp.concatenate([jnp.asarray(array), jnp.array([padding])])


JAX_MATRICES = {
    "bcoo": lambda values: sparse.BCOO((values, np.column_stack([ROWS, COLUMNS])), shape=(4, 4)),
    "padded bcoo": lambda values: JAX_MATRICES["bcoo"](values).sum_duplicates(nse=14),
    "bcsr": lambda values: sparse.BCSR((values, COLUMNS, STARTS), shape=(4, 4)),
    "padded bcsr": lambda values: sparse.BCSR((padded(values, 9.0), padded(COLUMNS, 0), STARTS), shape=(4, 4)),
    "coo": lambda values: sparse.COO((values, ROWS, COLUMNS), shape=(4, 4)),
    "csr": lambda values: sparse.CSR((values, COLUMNS, STARTS), shape=(4, 4)),
}


@pytest.mark.parametrize("kind", JAX_MATRICES)
def test_jax_matrices_under_jit(kind, solvers):
    def loss(values, b):
        return jnp.sum(krylith.jax.solve(JAX_MATRICES[kind](values), b) ** 2)

    assert close(jax.jit(jax.grad(loss, (0, 1)))(entries(), random(4)), differences(entries(), random(4)))
    assert len(solvers) == 1


def test_jax_matrix_as_an_argument():
    A = sparse.CSC((entries(), COLUMNS, STARTS), shape=(4, 4))
    assert solves(matrix(entries()).T, np.asarray(jax.jit(krylith.jax.solve)(A, random(4))), random(4))


def test_jax_without_jit_and_to_second_order_sets_up_once(solvers):
    assert close(jax.grad(jax_loss, (0, 1))(entries(), random(4)), differences(entries(), random(4)))
    hessian = jax.jit(jax.hessian(jax_loss, 1))(entries(), random(4))
    inverse = np.linalg.inv(matrix(entries()).toarray())
    assert close([hessian], [2 * inverse.T @ inverse]) and len(solvers) == 2


def test_jax_vmap_sets_each_matrix_up_once(solvers):
    values, b = np.array([entries(), 2 * entries() + 1]), random(3, 4)
    found = jax.jit(jax.vmap(jax.vmap(jax.grad(jax_loss, (0, 1)), (0, None)), (None, 0)))(values, b)
    for i, j in np.ndindex(3, 2):
        assert close([each[i, j] for each in found], differences(values[j], b[i]))
    assert len(solvers) == 2


def test_jax_vmap_over_constants_under_jit():
    values, b = np.array([entries(), entries() + 1]), random(2, 4)
    found = jax.jit(lambda: jax.vmap(jax.grad(jax_loss, (0, 1)))(values, b))()
    assert close([each[1] for each in found], differences(values[1], b[1]))


@pytest.mark.parametrize(("steps", "set_ups"), [(4, 4), (6, 8)])
def test_jax_steps_past_the_kept_set_ups_set_up_again(steps, set_ups, solvers):
    def stepped(values, b):
        return jax.lax.scan(lambda x, shift: (5 * jax_solve(values + shift, x), None), b, jnp.arange(steps) / 9)[
            0
        ].sum()

    found = jax.jit(jax.grad(stepped))(entries(), random(4)) @ random(11)
    assert len(solvers) == set_ups
    loss = jax.jit(lambda step: stepped(entries() + step * random(11), random(4)))
    assert found == pytest.approx((loss(1e-6) - loss(-1e-6)) / 2e-6, rel=1e-6)


def test_jax_keeps_only_the_last_set_up_of_a_loop(solvers):
    gradient = jax.jit(jax.grad(jax_loss))
    for step in range(3):
        gradient(entries() + step, random(4)).block_until_ready()
    assert alive(solvers) == 1
    jax_loss(entries(), random(4))
    assert alive(solvers) == 0


def test_jax_traced_null_space():
    A = poisson() - sp.diags_array(poisson().sum(1))

    def loss(b, constant):
        return krylith.jax.solve(A, b, null_space=constant, project_rhs=True, rtol=1e-12)[0]

    assert close([jax.jit(jax.grad(loss))(random(64), np.ones(64))], [np.linalg.pinv(A.toarray(), 1e-10)[0]])


def test_jax_failure_under_jit_names_its_cause():
    with pytest.raises(Exception, match="NotSolvedError.*singular"):
        jax.jit(jax_solve)(entries() * (ROWS != 1), random(4)).block_until_ready()
