"""What a generator gives."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..systems import Sparse

Array = Any
Random = np.random.Generator


class Peer(NamedTuple):
    """A solver and its setting. `engine` is `pardiso`, `ranks` for PETSc on MPI, or `threads` for it on one rank.

    `needs` names the array of the problem that PETSc gets as well: `modes` or `labels`.
    """

    name: str
    engine: str
    options: str = ""
    needs: str = ""


@dataclass(frozen=True)
class Problem:
    """`kind` is PARDISO's number for the matrix. Krylith is told only the matrix, b and the coordinates."""

    matrix: Sparse
    b: Array
    kind: int
    peers: list[Peer]
    coordinates: Array | None = None
    modes: Array | None = None
    labels: Array | None = None


# Its second argument multiplies the rows.
Generator = Callable[[Random, float], Problem]
