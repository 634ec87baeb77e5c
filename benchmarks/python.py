"""Times Krylith from Python beside PyAMG and SciPy, set-up included.

The iterative solvers get a 3D Poisson problem, and `spsolve` several kinds of matrix from 1,000 rows up.

pip install . pyamg && python benchmarks/python.py
"""

import argparse
import math
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import pyamg
import scipy
import scipy.sparse as sp
import scipy.sparse.linalg as sla
import scipy.spatial

import krylith

RTOL = 1e-8


def diffusion(rows: int, dimensions: int, flow: float = 0.0) -> Any:
    """Finite volumes on a grid, with random conductivities and perhaps an upwinded flow."""
    side = math.ceil(rows ** (1 / dimensions) - 1e-9)
    rng = np.random.default_rng(0)
    step = sp.eye_array(side + 1, side) - sp.eye_array(side + 1, side, k=-1)
    A = sp.csr_array((side**dimensions,) * 2)
    for axis in range(dimensions):
        before, after = sp.eye_array(side**axis), sp.eye_array(side ** (dimensions - 1 - axis))
        gradient = sp.kron(before, sp.kron(step, after, format="csr"), format="csr")
        A += gradient.T @ sp.diags_array(rng.uniform(0.5, 1.5, gradient.shape[0])) @ gradient
        A += flow * sp.kron(before, sp.kron(sp.csr_array(step)[:side], after, format="csr"), format="csr")
    return A


def triangles(rows: int) -> Any:
    """The graph Laplacian of an unstructured mesh, numbered at random, plus a mass."""
    cells = scipy.spatial.Delaunay(np.random.default_rng(0).random((rows, 2))).simplices
    edges = sp.csr_array((np.ones(cells.size), (cells.ravel(), np.roll(cells, 1, axis=1).ravel())), (rows, rows))
    edges += edges.T
    return sp.diags_array(edges.sum(axis=1) + 0.01) - edges


def elasticity(rows: int) -> Any:
    return pyamg.gallery.linear_elasticity((math.ceil(math.sqrt(rows / 2)),) * 2)[0]


def waves(rows: int) -> Any:
    A = diffusion(rows, 2)
    return A - (0.4 + 0.01j) * sp.eye_array(A.shape[0])


def saddle_point(rows: int) -> Any:
    """Two components of a flow, and a constraint at each point."""
    A = diffusion(math.ceil(rows / 3), 2)
    points = A.shape[0]
    B = sp.hstack([sp.eye_array(points) - sp.eye_array(points, k=k) for k in (1, math.isqrt(points))])
    return sp.block_array([[sp.block_diag([A, A]), B.T], [B, None]])


KINDS: dict[str, Callable[[int], Any]] = {
    "line": lambda rows: diffusion(rows, 1),
    "plane": lambda rows: diffusion(rows, 2),
    "convection in a plane": lambda rows: diffusion(rows, 2, flow=2.0),
    "triangles": triangles,
    "plane elasticity": elasticity,
    "complex waves": waves,
    "saddle point": saddle_point,
    "cube": lambda rows: diffusion(rows, 3),
}
# At 4,000 rows plane grids are too wide for a band, and too small for threads.
SIZES = (1_000, 4_000, 10_000, 100_000)
# Past this SciPy takes minutes.
LARGEST_CUBE = 30_000


def best_time(solve: Callable[[Any, Any], Any], A: Any, b: Any, runs: int) -> float:
    """Quick solves are repeated for a fifth of a second."""
    seconds: list[float] = []
    while len(seconds) < runs or sum(seconds) < 0.2:
        start = time.perf_counter()
        x = solve(A, b)
        seconds.append(time.perf_counter() - start)
    if not abs(b - A @ x).max() <= 1e-12 * sla.norm(A, np.inf) * abs(x).max():
        sys.exit(f"{solve.__module__}.spsolve is inaccurate on {A.shape[0]} rows")
    return min(seconds)


def compare_spsolve(sizes: list[int], runs: int) -> bool:
    print("\n`spsolve` in ms: Krylith's, SciPy's, and the second over the first.\n")
    print(f"| Matrix | {' | '.join(f'{rows:,} rows' for rows in sizes)} |\n|---|{'--:|' * len(sizes)}")
    ratios: dict[int, list[float]] = {rows: [] for rows in sizes}
    for kind, make in KINDS.items():
        cells = []
        for rows in sizes:
            if kind == "cube" and rows > LARGEST_CUBE:
                cells.append("")
                continue
            A = sp.csc_array(make(rows))
            b = np.random.default_rng(0).random(A.shape[0])
            ours, theirs = (best_time(module.spsolve, A, b, runs) for module in (krylith, sla))
            ratios[rows].append(theirs / ours)
            cells.append(f"{1e3 * ours:.3g} / {1e3 * theirs:.4g} ({theirs / ours:.1f}x)")
        print(f"| {kind} | {' | '.join(cells)} |", flush=True)
    means = [statistics.geometric_mean(ratios[rows]) for rows in sizes]
    print(f"| Geometric mean | {' | '.join(f'{mean:.1f}x' for mean in means)} |")
    print(f"| Least | {' | '.join(f'{min(ratios[rows]):.1f}x' for rows in sizes)} |")
    return min(means) >= 3


def compare_iterative(side: int, runs: int) -> bool:
    A = pyamg.gallery.poisson((side,) * 3, format="csr")
    b = np.random.default_rng(0).random(A.shape[0])
    print(f"\nPoisson's equation with {A.shape[0]} unknowns.")
    print("\n| Solver | Seconds | Relative residual |\n|---|---|---|")
    reports: list[krylith.Report] = []

    def timed(name: str, solve: Callable[[], Any]) -> list[float]:
        seconds = []
        for _ in range(runs):
            start = time.perf_counter()
            x = solve()
            seconds.append(time.perf_counter() - start)
        residual = np.linalg.norm(b - A @ x) / np.linalg.norm(b)
        print(f"| {name} | {min(seconds):.2f} | {residual:.1e} |", flush=True)
        if not residual <= 1.05 * RTOL:
            sys.exit(f"{name} did not reach the tolerance")
        return seconds

    def automatic() -> Any:
        x, report = krylith.solve(A, b, rtol=RTOL, return_report=True)
        reports.append(report)
        return x

    def with_jacobi(cg: Callable[..., Any]) -> Callable[[], Any]:
        return lambda: cg(A, b, rtol=RTOL, M=sp.diags_array(1 / A.diagonal()))[0]

    ours = timed("`krylith.solve`", automatic)
    theirs = timed(
        "PyAMG's smoothed aggregation with CG",
        lambda: pyamg.smoothed_aggregation_solver(A).solve(b, tol=RTOL, accel="cg"),
    )
    our_cg = timed("`krylith.cg` with Jacobi", with_jacobi(krylith.cg))
    their_cg = timed("SciPy's `cg` with Jacobi", with_jacobi(sla.cg))

    best = reports[ours.index(min(ours))]
    added = min(ours) / (best.setup_seconds + best.solve_seconds) - 1
    multigrid, plain = min(theirs) / min(ours), min(their_cg) / min(our_cg)
    print(f"\nThat is {multigrid:.1f}x PyAMG, and {plain:.1f}x SciPy's `cg`.")
    print(f"The binding, with its copy of the matrix, adds {added:.1%} to the set-up and solve times in the report.")
    return multigrid >= 6 and plain >= 2.5 and added < 0.1


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", choices=["iterative", "spsolve"], help="one of the two tables")
    parser.add_argument("--side", type=int, default=100, help="Poisson's grid points in each direction (default 100)")
    parser.add_argument("--rows", type=int, nargs="+", default=SIZES, help="the least sizes for spsolve")
    parser.add_argument("--runs", type=int, default=3, help="runs of each solver, of which the best counts (default 3)")
    arguments = parser.parse_args()
    print(f"Krylith {krylith.__version__}, PyAMG {pyamg.__version__}, SciPy {scipy.__version__}")
    holds = arguments.only == "spsolve" or compare_iterative(arguments.side, arguments.runs)
    holds &= arguments.only == "iterative" or compare_spsolve(arguments.rows, arguments.runs)
    return 0 if holds else 1


if __name__ == "__main__":
    sys.exit(main())
