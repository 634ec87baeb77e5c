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


def projected(runs: dict[int, Traffic], ranks: int, row_ratio: float) -> Traffic:
    """From runs with equally many rows on a rank, for a job with `row_ratio` times as many on each.

    Levels and partial sums grow with the logarithm of the size, so each count follows a straight line in log2 of the
    ranks, fitted by least squares. No count is taken to fall, and halos grow at most in proportion to the rows.
    """

    def line(counts: tuple[float, ...]) -> float:
        slope, intercept = linear_regression([math.log2(size) for size in runs], counts)
        return max(intercept + slope * math.log2(ranks), *counts)

    traffic = Traffic(*map(line, zip(*map(astuple, runs.values()), strict=True)))
    traffic.message_bytes *= row_ratio
    return traffic
