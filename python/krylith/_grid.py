"""Structured grids across ranks."""

import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from . import _native
from ._arrays import cupy
from ._errors import InvalidInputError, require
from ._place import context_for


class Choices(NamedTuple):
    shape: list[int]
    ghosts: list[int]
    periodic: list[bool]
    ranks: list[int]
    owned: list[tuple[int, int]] | None


def _counts(given: Any, dimensions: int, what: str) -> list[int]:
    """One number stands for all directions."""
    try:
        counts = [operator.index(count) for count in ([given] * dimensions if np.ndim(given) == 0 else given)]
    except (TypeError, ValueError):
        raise InvalidInputError(f"{what} must be an integer or a sequence of them, not {given!r}") from None
    require(all(0 <= count < 2**63 for count in counts), f"{what} must be from 0 to below 2**63, but is {given!r}")
    return counts


def _box(owned: Any, shape: list[int]) -> list[tuple[int, int]]:
    require(
        isinstance(owned, Sequence)
        and len(owned) == len(shape)
        and all(isinstance(part, slice | range) and part.step in (None, 1) for part in owned),
        f"owned must have a slice or a range, without a step, for each of the {len(shape)} directions, not {owned!r}",
    )
    starts = _counts([part.start or 0 for part in owned], 0, "each start in owned")
    stops = [side if part.stop is None else part.stop for part, side in zip(owned, shape, strict=True)]
    return list(zip(starts, _counts(stops, 0, "each stop in owned"), strict=True))


def read_choices(arguments: dict[str, Any]) -> Choices:
    """The native module calls this, and makes a refusal one of every rank."""
    shape = _counts(arguments["shape"], 1, "shape")
    periodic = np.asarray(arguments["periodic"])
    require(periodic.ndim <= 1 and periodic.dtype.kind in "biu", "periodic must be a bool or a sequence of them")
    return Choices(
        shape,
        _counts(arguments["ghosts"], len(shape), "ghosts"),
        [bool(flag) for flag in (periodic if periodic.ndim else [periodic] * len(shape))],
        _counts(arguments["ranks"], len(shape), "ranks"),
        None if arguments["owned"] is None else _box(arguments["owned"], shape),
    )


class Grid:
    """A structured grid that is cut into a box per rank, and fills the ghost layers of fields.

    A field is an array of your own, with the shape `local_shape`. Making a grid and `exchange` are collective.

    Parameters
    ----------
    shape : int or sequence of int
        The points of the whole grid in each direction.
    ghosts : int or sequence of int
        The width of the ghost layers, which may exceed a neighbour's box.
    periodic : bool or sequence of bool
        Whether the first point follows the last.
    ranks : int or sequence of int
        The number of boxes in each direction; 0 chooses one that keeps the boxes even and their surfaces small.
    owned : sequence of slices or ranges, optional
        This rank's box, in place of an even cut. The boxes must cover each point once, and may be empty.
    device : {"cpu", "cuda"}, optional
        ``"cuda"`` is for fields on CuPy's current device, which then stay there.
    comm : mpi4py communicator, optional

    Examples
    --------
    >>> import krylith
    >>> grid = krylith.Grid(3, ghosts=1, periodic=True)
    >>> u = grid.zeros()
    >>> u[grid.interior] = [1, 2, 3]
    >>> grid.exchange(u)
    >>> u
    array([3., 1., 2., 3., 1.])
    """

    shape: tuple[int, ...]
    ghosts: tuple[int, ...]
    """As `reduce` takes them."""
    owned: tuple[slice, ...]
    """This rank's box, as an index into an array of the whole grid."""
    interior: tuple[slice, ...]
    """The same points, as an index into a field."""
    local_shape: tuple[int, ...]
    """The box with its ghost layers, or zeros if the rank owns nothing."""

    def __init__(
        self,
        shape: int | Sequence[int],
        *,
        ghosts: int | Sequence[int] = 0,
        periodic: bool | Sequence[bool] = False,
        ranks: int | Sequence[int] = 0,
        owned: Sequence[slice | range] | None = None,
        device: str | None = None,
        comm: Any = None,
    ) -> None:
        arguments = {"shape": shape, "ghosts": ghosts, "periodic": periodic, "ranks": ranks, "owned": owned}
        gpu = int(cupy().cuda.Device().id) if device == "cuda" else None
        self._handle = _native.Grid(context_for(device, gpu, None, comm), arguments)
        choices = read_choices(arguments)
        self.shape = tuple(choices.shape)
        self.ghosts = tuple(choices.ghosts)
        self.local_shape = tuple(self._handle.local_shape)
        # A box that is empty in one direction is so in all, so that `field[interior] = whole[owned]` holds there too.
        box = self._handle.owned if all(self.local_shape) else [(start, start) for start, _ in self._handle.owned]
        self.owned = tuple(slice(start, stop) for start, stop in box)
        self.interior = tuple(
            slice(width, width + stop - start) for width, (start, stop) in zip(self.ghosts, box, strict=True)
        )

    def zeros(self, dtype: DTypeLike = np.float64) -> NDArray[Any]:
        """A new field on the host."""
        return np.zeros(self.local_shape, dtype)

    def exchange(self, *fields: Any) -> None:
        """Fills the ghosts of each field in place, edges and corners too.

        Ghosts past an end that is not periodic keep their values, so they can hold a boundary condition. The ranks give
        the same types. A field in C's order is not copied.
        """
        for field in fields:
            self._handle.exchange(field)

    def __repr__(self) -> str:
        return f"<Grid of shape {self.shape} with ghosts {self.ghosts}, and {self.local_shape} on this rank>"
