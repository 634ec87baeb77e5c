from collections.abc import Callable, Sequence
from typing import Any, final

import numpy as np
from numpy.typing import DTypeLike

from ._arrays import Array
from ._report import Report

VERSION: str

@final
class Context:
    def __new__(cls, device: str, index: int | None, threads: int | None, comm: int | None) -> Context: ...
    @property
    def stream(self) -> int | None: ...

@final
class Solver:
    @property
    def dtype(self) -> np.dtype[Any]: ...
    @property
    def report(self) -> Report | None: ...
    def update(self, a: Any, pc_matrix: Any, reuse: str, /) -> None: ...
    def set_tolerances(self, rtol: float, atol: float) -> None: ...

@final
class Preconditioner:
    @property
    def dtype(self) -> np.dtype[Any]: ...
    @property
    def rows(self) -> int: ...
    @property
    def notes(self) -> list[str]: ...
    def refresh(self, a: Any) -> None: ...
    def apply(self, trans: str, given: Any, /) -> Array: ...

def scalar_type(*dtypes: DTypeLike) -> np.dtype[Any]: ...
def build_solver(a: Any, settings: dict[str, Any], b: Any = None, /) -> Solver: ...
def build_preconditioner(a: Any, settings: dict[str, Any]) -> Preconditioner: ...
def solve(
    solver: Solver,
    b: Any,
    x0: Any,
    trans: str,
    out: Any,
    callback: Callable[[int, float], object] | None,
    iterates: tuple[Array, int] | None = None,
    stacklevel: int = 2,
    /,
) -> Array: ...
def solve_triangular(a: Any, b: Any, lower: bool, unit: bool, overwrite: bool) -> Array: ...
def reduce(
    context: Context,
    field: Any,
    statistics: str | Sequence[str],
    weights: Any,
    ghosts: int | Sequence[int],
    elementwise: bool,
    dtype: DTypeLike | None,
    root: int | None,
) -> Any: ...
