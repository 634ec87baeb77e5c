"""A sparse solve that JAX can differentiate, compile and map."""

import functools
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import sparse
from numpy.typing import NDArray

from ._errors import require
from ._gradients import Entries, check_system, plain_entries, set_up
from ._set_ups import NO_TICKET, SetUps
from ._solver import Solver

__all__ = ["solve"]

_set_ups = SetUps(capacity=64)


class _System(NamedTuple):
    entries: Entries
    hints: dict[str, Any]
    """The settings that are JAX's arrays, and so may be traced."""


def solve(A: Any, b: Any, **settings: Any) -> jax.Array:
    """Solves A x = b as `krylith.solve` does, with gradients for b and for the values of A.

    It works under `jit`, `vmap` and differentiation in both modes and of any order. Derivatives use the set-up of
    the solve that they belong to. The arrays pass through the host.

    Parameters
    ----------
    A : matrix of `jax.experimental.sparse`, SciPy sparse matrix, or ``(values, (rows, columns))``
        Duplicates are summed. In the last form the indices count from 0, and b gives the size.
    b : (n,) or (n, k) array
    **settings
        The keywords of `krylith.Solver`, except `comm`, `dtype` and `atol`. They get no gradients. Arrays, such as
        `coordinates`, may be traced; options may not.

    Returns
    -------
    x : array
        In the shape of b, and in the type that holds both A and b.

    Raises
    ------
    NotSolvedError
        Under a transformation, JAX raises its own error instead, with the same message.
    """
    entries, shape = _entries(A)
    # Without a copy, JAX fails to differentiate under `jit` for an array of NumPy's that `vmap` was given.
    values, rows, columns, b = map(jnp.array, (*entries, b))
    check_system(Entries(values, rows, columns), shape, b, settings)

    dtype = jnp.result_type(values, b)
    dtype = jnp.promote_types(dtype, jnp.float32) if jnp.issubdtype(dtype, jnp.inexact) else jnp.result_type(float)
    hints = {key: jax.lax.stop_gradient(it) for key, it in settings.items() if isinstance(it, jax.Array)}
    fixed = {key: it for key, it in settings.items() if key not in hints}
    system = _System(Entries(values.astype(dtype), rows, columns), hints)
    right = (b[:, None] if b.ndim == 1 else b).astype(dtype)
    x, _ = _solve(_Host(fixed), False, system, right)
    return x.reshape(b.shape)


def _entries(A: Any) -> tuple[Entries, tuple[int, ...] | None]:
    if not isinstance(A, sparse.JAXSparse):
        return plain_entries(A, "JAX")
    require(
        A.ndim == 2 and A.data.ndim == 1,
        f"A has the shape {A.shape}, but needs two sparse dimensions and no others: use jax.vmap for a batch",
    )
    if isinstance(A, sparse.COO):
        rows, columns = A.row, A.col
    elif isinstance(A, sparse.BCOO):
        rows, columns = A.indices.T
    else:
        lines = jnp.zeros_like(A.indices).at[A.indptr[1:]].add(1, mode="drop").cumsum()
        rows, columns = (A.indices, lines) if isinstance(A, sparse.CSC) else (lines, A.indices)
    # JAX pads a matrix with entries past its last row or column.
    is_entry = (rows < A.shape[0]) & (columns < A.shape[1])
    return Entries(*(jnp.where(is_entry, array, 0) for array in (A.data, rows, columns))), A.shape


class _Host:
    """The solves themselves, on NumPy's arrays. Each `vmap` gives every array one more leading axis."""

    def __init__(self, settings: Mapping[str, Any]) -> None:
        self._settings = settings

    def solve(self, keep: bool, system: _System, b: NDArray[Any]) -> tuple[NDArray[Any], NDArray[np.int32]]:
        """Returns x, and the tickets of its set-ups if it is to `keep` them."""
        batch = _batch_shape((system, b), b.ndim - 2)
        b = np.broadcast_to(b, batch + b.shape[-2:])
        x = np.empty_like(b)
        tickets = np.full(batch, NO_TICKET, np.int32)
        for member, part in _members(system, len(batch)):
            solver = self._set_up(member, b.shape[-2])
            x[part] = _solve_columns(solver, b[part], "N")
            if keep:
                tickets[part] = _set_ups.keep(solver)
        return x, tickets

    def solve_again(
        self, trans: Literal["N", "T"], tickets: NDArray[np.int32], system: _System, b: NDArray[Any]
    ) -> NDArray[Any]:
        batch = _batch_shape((tickets, system, b), b.ndim - 2)
        b = np.broadcast_to(b, batch + b.shape[-2:])
        x = np.empty_like(b)
        for member, part in _members(system, len(batch)):
            solver = _set_ups.fetch(int(np.broadcast_to(tickets, batch)[part].flat[0]))
            if solver is None:
                solver = self._set_up(member, b.shape[-2])
            x[part] = _solve_columns(solver, b[part], trans)
        return x

    def _set_up(self, system: _System, size: int) -> Solver:
        _set_ups.drop_fetched()
        return set_up(system.entries, size, {**self._settings, **system.hints})


def _batch_shape(arrays: Any, axes: int) -> tuple[int, ...]:
    return np.broadcast_shapes(*(array.shape[:axes] for array in jax.tree.leaves(arrays)))


def _members(system: _System, axes: int) -> Iterator[tuple[_System, tuple[Any, ...]]]:
    """Each matrix of a batch, with the part of the batch that it serves."""
    batch = _batch_shape(system, axes)
    arrays, structure = jax.tree.flatten(system)
    arrays = [np.broadcast_to(array, batch + array.shape[axes:]) for array in arrays]
    for index in np.ndindex(batch):
        part = (slice(None) if length == 1 else at for at, length in zip(index, batch, strict=True))
        yield structure.unflatten(array[index] for array in arrays), (*part, ...)


def _solve_columns(solver: Solver, b: NDArray[Any], trans: Literal["N", "T"]) -> NDArray[Any]:
    """Solves for all the columns of a batch in one call."""
    if b.size == 0:
        return b
    columns = np.moveaxis(b, -2, 0)
    x: NDArray[Any] = solver.solve(columns.reshape(len(columns), -1), trans=trans)
    return np.moveaxis(x.reshape(columns.shape), 0, -2)


def _on_host(function: Callable[..., Any], results: Any, *arguments: Any) -> Any:
    def on_arrays(*given: Any) -> Any:
        return function(*jax.tree.map(np.asarray, given))

    if any(isinstance(array, jax.core.Tracer) for array in jax.tree.leaves(arguments)):
        return jax.pure_callback(on_arrays, results, *arguments, vmap_method="expand_dims")
    # A callback would be compiled for each call, and would hide the class of an error.
    b = arguments[-1]
    return jax.device_put(on_arrays(*arguments), b.device if b.committed and len(b.devices()) == 1 else None)


def _like(array: jax.Array) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct(array.shape, array.dtype)


def _product(entries: Entries, x: jax.Array) -> jax.Array:
    return jax.ops.segment_sum(entries.values[:, None] * x[entries.columns], entries.rows, len(x))


def _primal(host: _Host, keep: bool, system: _System, b: jax.Array) -> Any:
    results = (_like(b), jax.ShapeDtypeStruct((), np.int32))
    return _on_host(functools.partial(host.solve, keep), results, system, b)


def _jvp(host: _Host, _keep: bool, primals: tuple[_System, jax.Array], tangents: tuple[_System, jax.Array]) -> Any:
    """A dx = db - dA x. JAX gets the reverse mode by transposing this."""
    system, b = primals
    d_system, d_b = tangents
    x, ticket = _solve(host, True, system, b)

    def solve_again(trans: Literal["N", "T"], _matvec: Any, right: jax.Array) -> jax.Array:
        return _on_host(functools.partial(host.solve_again, trans), _like(right), ticket, system, right)

    d_x = jax.lax.custom_linear_solve(
        functools.partial(_product, system.entries),
        d_b - _product(system.entries._replace(values=d_system.entries.values), x),
        solve=functools.partial(solve_again, "N"),
        transpose_solve=functools.partial(solve_again, "T"),
    )
    return (x, ticket), (d_x, np.zeros((), jax.dtypes.float0))


_solve = jax.custom_jvp(_primal, nondiff_argnums=(0, 1))
_solve.defjvp(_jvp)
