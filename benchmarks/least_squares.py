"""Times `lsqr` and `lsmr` beside SciPy's on a million rows, set-up included, and then `lstsq`.

pip install . && python benchmarks/least_squares.py

Both libraries run to the same tolerance. The status is 1 unless `lsqr` is three times as fast in the geometric mean.
"""

import argparse
import functools
import math
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy
import scipy.sparse as sp
import scipy.sparse.linalg as sla

import krylith

TOLERANCE = 1e-8


def differences(side: int) -> Any:
    step = sp.diags_array([-1.0, 1.0], offsets=[0, 1], shape=(side - 1, side))
    return sp.vstack([sp.kron(step, sp.eye_array(side)), sp.kron(sp.eye_array(side), step)])


def smoothing(rows: int, rng: np.random.Generator) -> Any:
    """An image's differences, above a small multiple of the identity."""
    side = math.ceil(math.sqrt(rows / 3)) + 1
    return sp.vstack([differences(side), 0.1 * sp.eye_array(side**2)])


def surface(rows: int, rng: np.random.Generator) -> Any:
    """Bilinear interpolation from a grid to scattered points, which come in no order."""
    side = math.isqrt(rows // 8)
    cell = rng.integers(0, side - 1, (2, rows))
    s, t = rng.random((2, rows))
    values = np.column_stack([(1 - s) * (1 - t), (1 - s) * t, s * (1 - t), s * t])
    columns = (cell[0] * side + cell[1])[:, None] + [0, 1, side, side + 1]
    return sp.csr_array((values.ravel(), columns.ravel(), 4 * np.arange(rows + 1)), shape=(rows, side**2))


def regression(rows: int, rng: np.random.Generator) -> Any:
    """Five features at random in each row, with weights of different sizes."""
    width = rows // 10
    columns = rng.integers(0, width, 5 * rows)
    values = rng.standard_normal(5 * rows) * rng.uniform(0.1, 1, width)[columns]
    return sp.coo_array((values, (np.repeat(np.arange(rows), 5), columns)), shape=(rows, width))


def timed(solve: Callable[[], Any], runs: int) -> tuple[float, Any]:
    best = math.inf
    for _ in range(runs):
        start = time.perf_counter()
        result = solve()
        best = min(best, time.perf_counter() - start)
    return best, result


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rows", type=int, default=1_000_000, help="rows of each matrix (default 1,000,000)")
    parser.add_argument("--runs", type=int, default=3, help="runs of each solver, of which the best counts (default 3)")
    arguments = parser.parse_args()
    print(f"Krylith {krylith.__version__}, SciPy {scipy.__version__}; seconds: Krylith's / SciPy's (ratio)\n")
    print("| Problem | Shape | Iterations of `lsqr` | `lsqr` | `lsmr` | `lstsq` |\n|---|---|--:|--:|--:|--:|")
    gains: dict[str, list[float]] = {"lsqr": [], "lsmr": []}
    for problem in (smoothing, surface, regression):
        rng = np.random.default_rng(0)
        A = sp.csr_array(problem(arguments.rows, rng))
        # SciPy's products are fastest with these.
        A = sp.csr_array((A.data, A.indices.astype(np.int32), A.indptr.astype(np.int32)), shape=A.shape)
        b = rng.standard_normal(A.shape[0])
        cells = []
        for name, ratios in gains.items():
            (ours, result), (theirs, expected) = (
                timed(functools.partial(getattr(library, name), A, b, atol=TOLERANCE, btol=TOLERANCE), arguments.runs)
                for library in (krylith, sla)
            )
            if result[1] != expected[1] or np.linalg.norm(result[0] - expected[0]) > 1e-3 * np.linalg.norm(expected[0]):
                sys.exit(f"{name} differs from SciPy's on {problem.__name__}")
            ratios.append(theirs / ours)
            if name == "lsqr":
                cells.append(f"{result[2]} / {expected[2]}")
            cells.append(f"{ours:.2f} / {theirs:.2f} ({theirs / ours:.1f}x)")
        seconds, (_, report) = timed(functools.partial(krylith.lstsq, A, b, return_report=True), arguments.runs)
        cells.append(f"{seconds:.2f} ({report.preconditioner})")
        print(f"| {problem.__name__} | {A.shape[0]:,} × {A.shape[1]:,} | {' | '.join(cells)} |", flush=True)
    lsqr, lsmr = map(statistics.geometric_mean, gains.values())
    print(f"\nIn the geometric mean `lsqr` is {lsqr:.1f}x SciPy's, and `lsmr` {lsmr:.1f}x.")
    return 0 if lsqr >= 3 else 1


if __name__ == "__main__":
    sys.exit(main())
