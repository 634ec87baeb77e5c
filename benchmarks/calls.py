"""Times small calls from Python, C and Rust beside SciPy, and prints the tables of docs/calls.md.

pip install . && python benchmarks/calls.py

It builds its Rust and C programs with `cargo` and `cc`. Run nothing else meanwhile.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import timeit
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import scipy
import scipy.sparse as sp
import scipy.sparse.linalg as sla

import krylith

ROOT = Path(__file__).resolve().parents[1]
RTOL = 1e-8
# C has neither preconditioners on their own nor reductions.
NOT_IN_C = ("jacobi", "sum")


class Call(NamedTuple):
    title: str
    ours: Callable[[], Any]
    scipys: Callable[[], Any]


def diffusion(*sides: int, shift: float) -> Any:
    """On a grid, with a random conductivity for each edge."""
    points = np.arange(np.prod(sides)).reshape(sides)
    tails = np.concatenate([np.delete(points, -1, axis).ravel() for axis in range(len(sides))])
    heads = np.concatenate([np.delete(points, 0, axis).ravel() for axis in range(len(sides))])
    edges = sp.coo_array((np.random.default_rng(0).uniform(0.2, 2, len(tails)), (tails, heads)), (points.size,) * 2)
    edges = edges + edges.T
    A = sp.csr_array(sp.diags_array(edges.sum(axis=1) + shift) - edges)
    return sp.csr_array((A.data, A.indices.astype(np.int32), A.indptr.astype(np.int32)), A.shape)


def small_calls(A: Any, b: Any) -> dict[str, Call]:
    """By their names in the compiled programs."""
    csc = sp.csc_array(A)
    solver = krylith.Solver(A, method="direct")
    factors = sla.splu(csc)
    jacobi = krylith.Preconditioner(A, "jacobi")
    inverse_diagonal = sla.aslinearoperator(sp.diags_array(1 / A.diagonal()))

    def update() -> Any:
        solver.update(A)
        return solver.solve(b)

    return {
        "solve": Call("one solve", lambda: krylith.solve(A, b), lambda: sla.spsolve(csc, b)),
        "kept": Call("solve with kept factors", lambda: solver.solve(b), lambda: factors.solve(b)),
        "update": Call("new values and solve", update, lambda: sla.splu(csc).solve(b)),
        "cg": Call("CG", lambda: krylith.cg(A, b, rtol=RTOL)[0], lambda: sla.cg(A, b, rtol=RTOL)[0]),
        "jacobi": Call("apply Jacobi", lambda: jacobi.matvec(b), lambda: inverse_diagonal.matvec(b)),
        "sum": Call("sum of a vector", lambda: krylith.reduce(b, "sum"), lambda: np.sum(b)),
    }


def seconds(call: Callable[[], Any]) -> float:
    """The best of five rounds of at least 50 ms."""
    calls = 1
    while timeit.timeit(call, number=calls) < 0.05:
        calls *= 2
    return min(timeit.repeat(call, number=calls, repeat=5)) / calls


def require_agreement(title: str, found: Any, expected: Any) -> None:
    if not np.linalg.norm(found - expected) <= 1e-5 * np.linalg.norm(expected):
        sys.exit(f"{title}: the answers differ")


def build(profile: str, scratch: Path) -> dict[str, Path]:
    """The programs, by their language."""
    built = ROOT / os.environ.get("CARGO_TARGET_DIR", "target") / ("debug" if profile == "dev" else profile)
    targets = ["--package", "krylith-c", "--lib", "--package", "krylith", "--example", "calls_benchmark"]
    subprocess.run(["cargo", "build", "--quiet", "--profile", profile, *targets], cwd=ROOT, check=True)
    flags = ["-O2", f"-I{ROOT}/crates/krylith-c/include", f"-L{built}", f"-Wl,-rpath,{built}", "-lkrylith", "-lm"]
    subprocess.run(["cc", f"{ROOT}/benchmarks/calls.c", *flags, "-o", f"{scratch}/calls"], check=True)
    return {"C": scratch / "calls", "Rust": built / "examples/calls_benchmark"}


def compiled_seconds(program: Path, A: Any, b: Any, names: Sequence[str]) -> dict[str, float]:
    sizes = np.array([A.shape[0], A.nnz, b.size // A.shape[0]], np.int64)
    with tempfile.NamedTemporaryFile() as file:
        file.writelines(array.tobytes("F") for array in (sizes, A.indptr, A.indices, A.data, b))
        file.flush()
        printed = subprocess.run([str(program), file.name, *names], check=True, stdout=subprocess.PIPE).stdout
    return dict(zip(names, map(float, printed.split()), strict=True))


def shown(number: float | None) -> str:
    """To three digits."""
    return "" if number is None else f"{float(f'{number:.3g}'):,g}"


def print_small_calls(programs: dict[str, Path], sides: Sequence[int]) -> None:
    print(f"| Call | Rows | SciPy, µs | Python, µs |{''.join(f' {name}, µs |' for name in programs)} SciPy / Python |")
    print(f"|---|{'--:|' * (4 + len(programs))}")
    for side in sides:
        A = diffusion(side, side, shift=0.1)
        b = np.random.default_rng(1).standard_normal(side * side)
        calls = small_calls(A, b)
        compiled = [
            compiled_seconds(program, A, b, [name for name in calls if language != "C" or name not in NOT_IN_C])
            for language, program in programs.items()
        ]
        for name, call in calls.items():
            require_agreement(call.title, call.ours(), call.scipys())
            theirs = seconds(call.scipys)
            ours = seconds(call.ours)
            cells = [shown(time and 1e6 * time) for time in (theirs, ours, *(each.get(name) for each in compiled))]
            print(f"| {call.title} | {len(b):,} | {' | '.join(cells)} | {theirs / ours:.1f} |", flush=True)


def print_columns(programs: dict[str, Path], side: int) -> None:
    A = diffusion(side, side, side, shift=1e-3)
    b = np.asfortranarray(np.random.default_rng(1).standard_normal((side**3, 32)))
    solver = krylith.Solver(A, method="cg", pc="amg")
    require_agreement("32 right-hand sides", A @ solver.solve(b), b)
    in_python = {
        "in_turn": seconds(lambda: [solver.solve(column) for column in b.T]),
        "together": seconds(lambda: solver.solve(b)),
    }
    compiled = {language: compiled_seconds(program, A, b, list(in_python)) for language, program in programs.items()}
    print(f"| 32 right-hand sides of {side**3:,} rows | One by one, ms | At once, ms | Gain |\n|---|--:|--:|--:|")
    for language, times in ({"Python": in_python} | compiled).items():
        cells = " | ".join(shown(1e3 * time) for time in times.values())
        print(f"| {language} | {cells} | {times['in_turn'] / times['together']:.1f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--sides", type=int, nargs="+", default=[3, 10, 32, 100], help="of the 2D grids")
    parser.add_argument("--cube", type=int, default=36, help="the side of the 3D grid for 32 right-hand sides")
    parser.add_argument("--profile", default="release", help="Cargo's profile (default release)")
    parser.add_argument("--only-python", action="store_true", help="build nothing, and leave out C and Rust")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        programs = {} if arguments.only_python else build(arguments.profile, Path(scratch))
        print(f"Krylith {krylith.__version__}, SciPy {scipy.__version__}, NumPy {np.__version__}\n")
        print_small_calls(programs, arguments.sides)
        print()
        print_columns(programs, arguments.cube)


if __name__ == "__main__":
    main()
