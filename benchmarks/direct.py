"""Times the direct solver beside MKL's PARDISO, and prints Markdown tables.

pip install . mkl && python benchmarks/direct.py

Each side runs in a process of its own, and a time is the best of several runs. Run nothing else meanwhile.

first solve      analysis, factorisation and one solve, with Krylith's default options
analysis         PARDISO's phase 11, and Krylith's stage `choose`, which also surveys the matrix for the verdict
operations       the real ones of the factorisation, as each side reports them
refactorisation  new values on the same pattern
further solve    with kept factors in double precision. Both sides refine where needed, and Krylith verifies
unrefined        the same solve of Krylith's, beside PARDISO with its refinement turned off
memory           the growth of the peak resident set during the first solve (Linux only), with each side's copy of
                 the matrix, if it needs one

PARDISO has its defaults. It is told the kind of matrix, and given one triangle of a symmetric one.
"""

import argparse
import ctypes
import json
import re
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from calls import diffusion, shown
from peers import pardiso
from peers.launch import report
from peers.pardiso import COMPLEX_SYMMETRIC, DEFINITE, GENERAL, INDEFINITE
from peers.systems import bracket, cloud, plume, seeded

import krylith

MOST_RESIDUAL = 1e-8
SOLVES = 5
GROWTH_ROWS = 60_000
# The heading of each figure, and what it is multiplied by.
COLUMNS = {
    "first": ("First solve, ms", 1e3),
    "analysis": ("Analysis, ms", 1e3),
    "operations": ("Operations, 10⁹", 1e-9),
    "update": ("Refactorisation, ms", 1e3),
    "solve": ("Further solve, ms", 1e3),
    "unrefined": ("Beside an unrefined one", 1e3),
    "memory": ("Memory, MB", 1e-6),
}


def side(rows: float, dimensions: int) -> int:
    return max(4, int(round(rows ** (1 / dimensions))))


def plane(rows: float) -> Any:
    return diffusion(*[side(rows, 2)] * 2, shift=1e-3)


def cube(rows: float) -> Any:
    return diffusion(*[side(rows, 3)] * 3, shift=1e-3)


def saddle(rows: float) -> Any:
    """Stokes flow in a square, on a staggered grid with one pressure left out."""
    cells = side(rows / 3, 2)
    slope = sp.eye_array(cells, cells - 1) - sp.eye_array(cells, cells - 1, k=-1)
    same = sp.eye_array(cells)
    divergence = sp.hstack([sp.kron(slope, same), sp.kron(same, slope)], "csr")[1:]
    viscous = sp.block_diag([diffusion(cells - 1, cells, shift=1e-2), diffusion(cells, cells - 1, shift=1e-2)])
    return sp.block_array([[viscous, divergence.T], [divergence, None]])


def waves(rows: float) -> Any:
    """Helmholtz's equation in a plane with some damping, at about twelve points to a wavelength."""
    A = plane(rows)
    return A - (0.27 + 0.005j) * sp.eye_array(A.shape[0])


def circuit(rows: float) -> Any:
    """Cells of ten nodes that drive later cells, on a few supply rails, with some voltage sources."""
    random = seeded()
    nodes = 10 * max(10, int(rows / 10))
    tails = np.tile(np.arange(nodes), 2)
    heads = tails // 10 * 10 + random.integers(10, size=2 * nodes)
    supplied = np.arange(5, nodes, 30)
    ends = (np.concatenate([tails, supplied]), np.concatenate([heads, supplied * 8 // nodes]))
    wires = sp.coo_array((10 ** random.uniform(-2, 2, len(ends[0])), ends), (nodes, nodes))
    wires = wires + wires.T
    driven = np.arange(10, nodes, 4)
    drivers = (driven - random.integers(10, 60, len(driven))).clip(min=0)
    gains = sp.coo_array((random.uniform(-0.01, 0.01, len(driven)), (driven, drivers)), (nodes, nodes))
    sources = sp.eye_array(nodes, format="csr")[::97]
    return sp.block_array([[sp.diags_array(wires.sum(axis=1) + 0.02) - wires + gains, sources.T], [sources, None]])


class System(NamedTuple):
    make: Callable[[float], Any]
    rows: int
    kind: int


SYSTEMS = {
    "plane": System(plane, 200_000, DEFINITE),
    "cube": System(cube, 60_000, DEFINITE),
    "cloud": System(lambda rows: cloud(side(2.5 * rows, 3)).matrix, 40_000, DEFINITE),
    "bracket": System(lambda rows: bracket(max(8, side(6 * rows, 3))).matrix, 30_000, DEFINITE),
    "saddle": System(saddle, 120_000, INDEFINITE),
    "waves": System(waves, 120_000, COMPLEX_SYMMETRIC),
    "plume": System(lambda rows: plume(side(rows, 3)).matrix, 40_000, GENERAL),
    "circuit": System(circuit, 200_000, GENERAL),
}


def resident_bytes(field: str) -> int:
    return 1024 * int(Path("/proc/self/status").read_text().partition(f"{field}:")[2].split()[0])


class Trial:
    """A system within one side's process, and the best figures so far."""

    def __init__(self, A: Any) -> None:
        self.A = A
        self.changed = A * 1.25
        self.b = A @ seeded().standard_normal(A.shape[0])
        self.figures: dict[str, float] = {}

    @contextmanager
    def timing(self, name: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.keep_least(name, time.perf_counter() - start)

    def keep_least(self, name: str, figure: float) -> None:
        self.figures[name] = min(figure, self.figures.get(name, np.inf))

    @contextmanager
    def first_solve(self, held: int = 0) -> Iterator[None]:
        """Only the first run counts for memory, since later ones reuse what it has freed."""
        # This brings the peak down to the present.
        Path("/proc/self/clear_refs").write_text("5")
        before = resident_bytes("VmRSS")
        with self.timing("first"):
            yield
        self.figures.setdefault("memory", held + resident_bytes("VmHWM") - before)

    def check(self, A: Any, x: Any) -> None:
        residual = np.linalg.norm(self.b - A @ x) / np.linalg.norm(self.b)
        if not residual <= MOST_RESIDUAL:
            sys.exit(f"the relative residual is {residual:.1e}")

    def solve_further(self, name: str, solve: Callable[[Any], Any]) -> None:
        for _ in range(SOLVES):
            with self.timing(name):
                x = solve(self.b)
            self.check(self.changed, x)


def run_krylith(trial: Trial, threads: int) -> None:
    with trial.first_solve():
        solver = krylith.Solver(trial.A, method="direct", threads=threads)
        x = solver.solve(trial.b)
    trial.check(trial.A, x)
    assert solver.report
    trial.keep_least("analysis", next(stage["seconds"] for stage in solver.report.stages if stage["name"] == "choose"))
    work = re.search(r"(\S+) multiply-adds", " ".join(solver.report.notes))
    assert work, solver.report.notes
    trial.figures["operations"] = float(work[1]) * (8 if np.iscomplexobj(x) else 2)
    with trial.timing("update"):
        solver.update(trial.changed)
    trial.check(trial.changed, solver.solve(trial.b))
    del solver
    solver = krylith.Solver(trial.changed, method="direct", threads=threads, factor_precision="double")
    trial.solve_further("solve", solver.solve)
    trial.figures["unrefined"] = trial.figures["solve"]


def run_pardiso(trial: Trial, mkl: ctypes.CDLL, kind: int) -> None:
    solver = pardiso.Pardiso(mkl, kind)
    first = pardiso.stored(trial.A, kind)
    changed = pardiso.stored(trial.changed, kind)
    with trial.first_solve(held=0 if kind == GENERAL else sum(array.nbytes for array in first)):
        with trial.timing("analysis"):
            solver.run(pardiso.ANALYSE, first, trial.b)
        x = solver.run(pardiso.FACTOR_AND_SOLVE, first, trial.b)
    trial.check(trial.A, x)
    with trial.timing("update"):
        solver.run(pardiso.FACTOR, changed, trial.b)
    trial.solve_further("solve", lambda b: solver.run(pardiso.SOLVE, changed, b))
    solver.settings[pardiso.REFINEMENTS] = 0
    trial.solve_further("unrefined", lambda b: solver.run(pardiso.SOLVE, changed, b))
    solver.run(pardiso.RELEASE, first, trial.b)
    if "operations" not in trial.figures:
        solver.settings[pardiso.MEGAFLOPS] = -1
        solver.run(pardiso.ANALYSE, first, trial.b)
        trial.figures["operations"] = 1e6 * int(solver.settings[pardiso.MEGAFLOPS])
        solver.run(pardiso.RELEASE, first, trial.b)


def work(arguments: argparse.Namespace) -> None:
    """One side's process. Prints its figures as JSON."""
    solver, path, kind = arguments.worker
    A = sp.load_npz(path)

    def run(trial: Trial) -> None:
        if solver == "Krylith":
            run_krylith(trial, arguments.cores)
        else:
            run_pardiso(trial, ctypes.CDLL(str(arguments.library)), int(kind))

    # A small system first loads the code and starts the threads.
    run(Trial(cube(1000).astype(A.dtype)))
    trial = Trial(A)
    for _ in range(arguments.runs):
        run(trial)
    print(json.dumps(trial.figures))


def measure(A: Any, kind: int, arguments: argparse.Namespace) -> list[dict[str, float]]:
    """Krylith's figures, and PARDISO's."""
    A = sp.csr_array(A)
    A.sum_duplicates()
    A = sp.csr_array((A.data, A.indices.astype(np.int32), A.indptr.astype(np.int32)), A.shape)
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "matrix.npz")
        sp.save_npz(path, A, compressed=False)
        command = [sys.executable, "-B", __file__, *sys.argv[1:], "--worker"]
        threads = {"MKL_NUM_THREADS": str(arguments.cores)}
        return [report([*command, solver, path, kind], threads) for solver in ("Krylith", "PARDISO")]


def print_row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def shown_ratio(pairs: Sequence[Sequence[float]]) -> str:
    """The geometric mean of the second over the first. At tiny sizes a figure may not be positive."""
    if min(map(min, pairs)) <= 0:
        return "-"
    return f"{statistics.geometric_mean(second / first for first, second in pairs):.2f}x"


def print_systems(arguments: argparse.Namespace) -> None:
    print("Each cell has Krylith's figure, PARDISO's, and the second over the first.\n")
    print_row("System", "Rows", *(heading for heading, _ in COLUMNS.values()))
    print(f"|---|{'--:|' * (1 + len(COLUMNS))}")
    pairs: dict[str, list[list[float]]] = {figure: [] for figure in COLUMNS}
    for name in filter(SYSTEMS.__contains__, arguments.names):
        make, rows, kind = SYSTEMS[name]
        A = make(rows * arguments.scale)
        sides = measure(A, kind, arguments)
        cells = []
        for figure, (_, unit) in COLUMNS.items():
            pair = [unit * figures[figure] for figures in sides]
            pairs[figure].append(pair)
            cells.append(f"{shown(pair[0])} / {shown(pair[1])} ({shown_ratio([pair])})")
        print_row(name, f"{A.shape[0]:,}", *cells)
    print_row("Geometric mean", "", *map(shown_ratio, pairs.values()))
    print()


def print_growth(arguments: argparse.Namespace) -> None:
    matrices = [plane(factor * GROWTH_ROWS * arguments.scale) for factor in (1, 10)]
    small, large = (measure(A, DEFINITE, arguments) for A in matrices)
    rows = " to ".join(f"{A.shape[0]:,}" for A in matrices)
    print_row(f"`plane` from {rows} rows", "First solve, ms", "Its growth", "That of the operations")
    print("|---|--:|--:|--:|")
    for solver, *sizes in zip(("Krylith", "PARDISO"), small, large, strict=True):
        times = " to ".join(shown(1e3 * figures["first"]) for figures in sizes)
        print_row(solver, times, *(shown_ratio([[each[name] for each in sizes]]) for name in ("first", "operations")))


def main() -> None:
    parts = [*SYSTEMS, "growth"]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", default=parts, help=f"of {', '.join(parts)} (default: all)")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the rows (default: 1)")
    parser.add_argument("--runs", type=int, default=3, help="a time is the best of so many (default: 3)")
    parser.add_argument("--cores", type=int, default=2, help="each side's threads (default: 2)")
    parser.add_argument("--mkl", type=Path, help="the folder with libmkl_rt (default: the environment's)")
    parser.add_argument("--worker", nargs=3, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    folder = arguments.mkl or Path(sys.prefix, "lib")
    arguments.library = min(folder.glob("libmkl_rt.so*"), default=None)
    if not arguments.library:
        parser.error(f"there is no libmkl_rt.so in {folder}")
    if unknown := set(arguments.names) - set(parts):
        parser.error(f"there is no system named {min(unknown)}")
    if min(arguments.scale, arguments.runs, arguments.cores) <= 0:
        parser.error("--scale, --runs and --cores must be positive")
    if arguments.worker:
        return work(arguments)
    print(f"Krylith {krylith.__version__} beside PARDISO, on {arguments.cores} threads.\n")
    if set(arguments.names) & set(SYSTEMS):
        print_systems(arguments)
    if "growth" in arguments.names:
        print_growth(arguments)


if __name__ == "__main__":
    main()
