"""A sparse solve that PyTorch can differentiate."""

from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
import torch
from torch.autograd import forward_ad

from ._arrays import Array, as_array, gpu_of, working_on
from ._errors import require
from ._gradients import Entries, check_system, plain_entries, set_up
from ._solver import Solver

__all__ = ["solve"]

_Trans = Literal["N", "H"]


def solve(A: Any, b: Any, **settings: Any) -> torch.Tensor:
    """Solves A x = b as `krylith.solve` does, with gradients for b and for the values of A.

    All derivatives use the set-up of this solve, which lives as long as its graph. Under `torch.compile` the solve
    runs between two compiled graphs.

    Parameters
    ----------
    A : sparse tensor, SciPy sparse matrix, or ``(values, (rows, columns))``
        Duplicates are summed. In the last form the indices count from 0, and b gives the size.
    b : (n,) or (n, k) tensor
    **settings
        The keywords of `krylith.Solver`, except `comm`, `dtype` and `atol`. They get no gradients.

    Returns
    -------
    x : tensor
        In the shape of b, on its device, and in the type that holds both A and b.

    Raises
    ------
    NotSolvedError
        From this call, or from the backward pass if the adjoint system is not solved.
    """
    return _solve(A, b, settings)


@torch.compiler.disable  # type: ignore[untyped-decorator]
def _solve(A: Any, b: Any, settings: Mapping[str, Any]) -> torch.Tensor:
    entries, shape = _entries(A)
    if not torch.is_tensor(b):
        b = _tensor(b, entries.values.device if torch.is_tensor(entries.values) else None)
    require(b.layout == torch.strided, "b must be a dense tensor")
    values, rows, columns = (_tensor(array, b.device) for array in entries)
    check_system(Entries(values, rows, columns), shape, b, settings)

    dtype = torch.promote_types(values.dtype, b.dtype)
    dtype = torch.promote_types(dtype, torch.float32) if dtype.is_floating_point or dtype.is_complex else torch.float64
    right = (b.unsqueeze(1) if b.ndim == 1 else b).to(dtype)
    x = _Solve.apply(values.to(dtype), rows, columns, right, _Inverse(settings), "N")
    return x.reshape(b.shape)


def _tensor(array: Any, device: torch.device | None) -> torch.Tensor:
    # PyTorch would round a list to single precision, and would not notice a later change to NumPy's memory.
    return torch.as_tensor(np.array(array) if isinstance(array, list | tuple | np.ndarray) else array, device=device)


def _entries(A: Any) -> tuple[Entries, tuple[int, ...] | None]:
    if not torch.is_tensor(A):
        return plain_entries(A, "PyTorch")
    require(A.layout != torch.strided, "A is a dense tensor: give A.to_sparse(), or use torch.linalg.solve")
    require(
        A.ndim == 2 and A.dense_dim() == 0,
        f"A has the shape {tuple(A.shape)}, but needs two sparse dimensions and no others",
    )
    if A.layout == torch.sparse_coo:
        # Only a coalesced tensor gives its values with their gradient.
        A = A.coalesce()
        return Entries(A.values(), *A.indices()), tuple(A.shape)

    values = A.values()
    if A.layout in (torch.sparse_csr, torch.sparse_bsr):
        rows = torch.repeat_interleave(A.crow_indices().diff())
        columns = A.col_indices()
    else:
        rows = A.row_indices()
        columns = torch.repeat_interleave(A.ccol_indices().diff())
    if values.ndim == 3:
        _, height, width = values.shape
        rows = (height * rows[:, None, None] + torch.arange(height, device=A.device)[:, None]).expand_as(values)
        columns = (width * columns[:, None, None] + torch.arange(width, device=A.device)).expand_as(values)
    return Entries(values.flatten(), rows.flatten(), columns.flatten()), tuple(A.shape)


class _Inverse:
    """The set-up for one matrix, which a solve makes and its derivatives use."""

    def __init__(self, settings: Mapping[str, Any]) -> None:
        self._settings = settings
        self._solver: Solver | None = None
        self._members: dict[int, _Inverse] = {}

    def member(self, index: int) -> "_Inverse":
        """That of one matrix of a batch."""
        return self._members.setdefault(index, _Inverse(self._settings))

    def apply(self, entries: Entries, b: torch.Tensor, trans: _Trans) -> torch.Tensor:
        stays = b.is_cuda and self._settings.get("device") in (None, "cuda")
        if self._solver is None:
            arrays = Entries(*(_array(tensor, stays) for tensor in entries))
            settings = {key: _array(it, False) if torch.is_tensor(it) else it for key, it in self._settings.items()}
            self._solver = set_up(arrays, len(b), settings)
        x = self._solver.solve(_array(b, stays), trans=trans)
        with working_on(gpu_of(x)):
            return (torch.from_dlpack(x) if stays else torch.from_numpy(x)).to(b.device)


def _array(tensor: torch.Tensor, on_gpu: bool) -> Array:
    return as_array(tensor.detach().resolve_conj().resolve_neg().contiguous()) if on_gpu else tensor.numpy(force=True)


class _Solve(torch.autograd.Function):  # type: ignore[misc]
    """x = op(A)⁻¹ b. Each derivative is such a solve again, so derivatives of any order exist."""

    @staticmethod
    def forward(
        values: torch.Tensor,
        rows: torch.Tensor,
        columns: torch.Tensor,
        b: torch.Tensor,
        inverse: _Inverse,
        trans: _Trans,
    ) -> torch.Tensor:
        return inverse.apply(Entries(values, rows, columns), b, trans)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: torch.Tensor) -> None:
        values, rows, columns, _, ctx.inverse, ctx.trans = inputs
        ctx.save_for_backward(values, rows, columns, output)
        ctx.save_for_forward(values, rows, columns, output)

    # The compiler would trace this if a compiled function runs the backward pass.
    @staticmethod
    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def backward(ctx: Any, gradient: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        values, rows, columns, x = ctx.saved_tensors
        adjoint = _Solve.apply(values, rows, columns, gradient, ctx.inverse, "H" if ctx.trans == "N" else "N")
        for_values = None
        if ctx.needs_input_grad[0]:
            left, right = (adjoint, x) if ctx.trans == "N" else (x, adjoint)
            for_values = -(left[rows.long()] * right[columns.long()].conj()).sum(1)
        return for_values, None, None, adjoint, None, None

    @staticmethod
    def jvp(ctx: Any, *tangents: torch.Tensor) -> torch.Tensor:
        values, rows, columns, x = ctx.saved_tensors
        d_values, _, _, d_b, _, _ = tangents
        # PyTorch turns the forward mode off here, so an outer `jvp` would take the result for a constant.
        with forward_ad._set_fwd_grad_enabled(True):
            values = forward_ad.unpack_dual(values).primal
            change = Entries(d_values, rows, columns) if ctx.trans == "N" else Entries(d_values.conj(), columns, rows)
            right = d_b.index_add(0, change.rows.long(), -change.values[:, None] * x[change.columns.long()])
            return _Solve.apply(values, rows, columns, right, ctx.inverse, ctx.trans)

    @staticmethod
    def vmap(info: Any, in_dims: tuple[int | None, ...], *inputs: Any) -> tuple[torch.Tensor, int]:
        *tensors, inverse, trans = inputs
        if in_dims[:3] == (None, None, None):
            # With one matrix, the batch is more columns.
            *entries, b = tensors
            b = b.movedim(in_dims[3], 1)
            return _Solve.apply(*entries, b.flatten(1), inverse, trans).reshape(b.shape), 1
        batched = list(zip(tensors, in_dims[:4], strict=True))
        solutions = []
        for index in range(info.batch_size):
            member = (tensor if dim is None else tensor.select(dim, index) for tensor, dim in batched)
            solutions.append(_Solve.apply(*member, inverse.member(index), trans))
        return torch.stack(solutions), 0
