"""What rank 0 sends in a solve, and a model of the time that it takes."""

import math
from dataclasses import astuple, dataclass, fields
from statistics import linear_regression
from typing import Any


@dataclass
class Traffic:
    messages: float
    message_bytes: float
    collectives: float
    collective_bytes: float

    @classmethod
    def of(cls, report: dict[str, Any], stages: list[str], repeats: int = 1) -> "Traffic":
        chosen = [stage for stage in report["stages"] if stage["name"] in stages]
        return cls(*(sum(stage[count.name] for stage in chosen) / repeats for count in fields(cls)))

    def latencies(self, ranks: int) -> float:
        """As if no message overlapped another or any work."""
        return self.messages + self.collectives * tree_steps(ranks)

    def seconds(self, ranks: int, latency: float, bandwidth: float) -> float:
        sent = self.message_bytes + self.collective_bytes * tree_steps(ranks)
        return self.latencies(ranks) * latency + sent / bandwidth

    def cells(self) -> list[str]:
        return [f"{count:,.1f}" if count < 100 else f"{count:,.0f}" for count in astuple(self)]


def tree_steps(ranks: int) -> int:
    """A collective goes up a binary tree and down again."""
    return 2 * math.ceil(math.log2(ranks))


def projected(runs: dict[int, Traffic], ranks: int, row_ratio: float, as_power: bool) -> Traffic:
    """From runs with equally many rows on a rank, for a job with `row_ratio` times as many on each.

    Levels and partial sums grow with log2 of the ranks, and the neighbours of ever thinner slabs as a power of them.
    Each count follows one such law, fitted by least squares. No count is taken to fall, and halos grow at most in
    proportion to the rows.
    """

    def fitted(counts: tuple[float, ...]) -> float:
        heights = [math.log1p(count) for count in counts] if as_power else counts
        slope, intercept = linear_regression([math.log2(size) for size in runs], heights)
        height = intercept + slope * math.log2(ranks)
        return max(math.expm1(height) if as_power else height, *counts)

    traffic = Traffic(*map(fitted, zip(*map(astuple, runs.values()), strict=True)))
    traffic.message_bytes *= row_ratio
    return traffic
