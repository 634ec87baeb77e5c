"""What a solve did."""

import dataclasses
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._html import as_html


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class Report:
    """What ran, how it ended and what it cost. ``print(report)`` gives a summary, and a notebook shows a table.

    The attributes are the keys of ``krylith solve --json``. With several right-hand sides they give
    the worst outcome, residuals and error, the most iterations, and the total cost.
    """

    converged: bool
    """Whether the recomputed residual meets the tolerance, and the estimated error is small."""
    reason: str
    """Why the solve ended: ``"converged"``, ``"precision_limit"``, ``"iteration_limit"`` and so on."""
    iterations: int
    """Iterations of the method that ran last."""
    relative_residual: float
    """‖b - Ax‖₂ / ‖b‖₂, recomputed from the delivered x; NaN if it is not finite."""
    scaled_residual: float | None
    """The same after dividing each row by its largest entry, if that test applied."""
    error_estimate: float | None
    """Of x: relative, in the maximum norm, and the worst over the fields. None if the error test is off, or if the
    iteration failed short of the tolerance."""
    method: str
    preconditioner: str
    """The one that ran; ``"custom"`` for the caller's ``M``."""
    device: str
    ranks: int
    threads: int
    levels: int
    """Multigrid levels, or 0 without multigrid."""
    setup_seconds: float
    """Time to choose and to build preconditioners since the last solve."""
    solve_seconds: float
    """Time to iterate and to verify."""
    flops: int
    bytes: int
    """The least bytes that this rank's kernels had to move."""
    notes: list[str] = dataclasses.field(repr=False)
    """What was chosen and why, shifted pivots, and fallbacks."""
    options: str = dataclasses.field(repr=False)
    """The options that repeat this solve, as TOML for ``options=``."""
    hierarchy: list[dict[str, int]] = dataclasses.field(repr=False)
    """The ``rows`` and ``entries`` of each multigrid level, finest first."""
    stages: list[dict[str, Any]] = dataclasses.field(repr=False)
    """The ``name``, ``seconds`` and counters of each stage."""
    history: NDArray[np.float64] = dataclasses.field(repr=False)
    """The method's own estimate of the relative residual, at the start and after each iteration."""
    _summary: str = dataclasses.field(repr=False)

    def __str__(self) -> str:
        return self._summary

    def _repr_pretty_(self, printer: Any, _cycle: bool) -> None:
        printer.text(self._summary)

    def _repr_html_(self) -> str:
        return as_html(self._summary, self.history, self.options)

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}


class _Unread:
    """An attribute that is still in the library's report, which the native module puts in `_source`.

    Once it has been read, the instance's own attribute hides this.
    """

    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, report: Report | None, _owner: type) -> Any:
        if report is None:
            return self
        own = report.__dict__
        return own.setdefault(self._name, own["_source"].field(self._name))


for _field in dataclasses.fields(Report):
    setattr(Report, _field.name, _Unread(_field.name))
