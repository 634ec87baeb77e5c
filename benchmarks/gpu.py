#!/usr/bin/env python3
"""Runs Krylith's self-test on a GPU, and times a whole solve with no options. On an NVIDIA GPU it also times kernels
beside cuSPARSE, cuBLAS and CuPy's CG, for which it needs CuPy.

The `krylith` binary can be built on another machine. It exits with 1 if the self-test or the solve fails, and with 3
if a result misses its target.
"""

import argparse
import ctypes
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

try:
    import cupy
    import cupy.cublas
    import cupyx.scipy.sparse as sparse
    import cupyx.scipy.sparse.linalg as sparse_linalg
    import numpy as np
except ImportError:
    HAS_CUPY = False
else:
    HAS_CUPY = True

# Set-up and solve of 3D diffusion on an H100, in ms for each million unknowns: our goal, and hypre's published time.
SOLVE_TARGET = 20
HYPRE_PUBLISHED = 39
SOLVE_TIMINGS = 5
# As in `krylith bench`.
TIMINGS, QUEUED_CALLS = 31, 8
# An iteration's time is the difference between two solves, which leaves out all set-up.
FEW_ITERATIONS, MANY_ITERATIONS = 20, 220
# From cusparse.h and library_types.h.
INDEX_32I, BASE_ZERO, REAL_64F, NON_TRANSPOSE, DEFAULT_ALGORITHM, FILL_MODE, LOWER = 2, 0, 1, 0, 0, 0, 0


def loaded_library(name: str) -> Path:
    """The copy of one of NVIDIA's libraries that CuPy has loaded."""
    mapped = (Path(line.split(maxsplit=5)[-1]) for line in Path("/proc/self/maps").read_text().splitlines())
    return next(path for path in mapped if path.name.startswith(f"lib{name}.so"))


class Krylith:
    """The command, on the first device of a kind, and with CuPy's NVRTC if there is one."""

    def __init__(self, program: str, device: str) -> None:
        self.program = program
        self.device = device
        self.environment = dict(os.environ)
        if device == "cuda" and HAS_CUPY:
            cupy.cuda.nvrtc.getVersion()
            folders = [str(loaded_library("nvrtc").parent), os.environ.get("LD_LIBRARY_PATH")]
            self.environment["LD_LIBRARY_PATH"] = ":".join(filter(None, folders))

    def run(self, *words: object) -> None:
        if subprocess.run([self.program, *map(str, words)], env=self.environment).returncode != 0:
            sys.exit(f"krylith {words[0]} failed")

    def report(self, *words: object) -> Any:
        command = [self.program, *map(str, words), "--device", self.device, "--json"]
        done = subprocess.run(command, env=self.environment, capture_output=True, text=True)
        # A solve that stops at its iteration limit still reports.
        return json.loads(done.stdout) if done.stdout else sys.exit(done.stderr)

    def matrix(self, name: str) -> Any:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "a.petsc"
            self.run("convert", name, path)
            with path.open("rb") as file:
                _, rows, width, entries = np.fromfile(file, ">i4", 4).tolist()
                starts = np.concatenate([[0], np.fromfile(file, ">i4", rows).cumsum()]).astype(np.int32)
                columns = np.fromfile(file, ">i4", entries).astype(np.int32)
                values = np.fromfile(file, ">f8", entries).astype(np.float64)
        return sparse.csr_matrix(tuple(map(cupy.asarray, (values, columns, starts))), shape=(rows, width))

    def cg(self, name: str, most: int) -> tuple[int, float]:
        report = self.report("solve", name, "--method", "cg", "--pc", "jacobi", "--max-iters", most)
        return report["iterations"], next(stage["seconds"] for stage in report["stages"] if stage["name"] == "iterate")


def median_seconds(call: Callable[[], object]) -> float:
    def timing() -> float:
        start = time.perf_counter()
        for _ in range(QUEUED_CALLS):
            call()
        cupy.cuda.Device().synchronize()
        return (time.perf_counter() - start) / QUEUED_CALLS

    timing()
    return statistics.median(timing() for _ in range(TIMINGS))


def iteration_seconds(solve: Callable[[int], tuple[int, float]]) -> float:
    solve(FEW_ITERATIONS)
    runs = ((solve(FEW_ITERATIONS), solve(MANY_ITERATIONS)) for _ in range(3))
    return statistics.median((many[1] - few[1]) / (many[0] - few[0]) for few, many in runs)


class Cusparse:
    """Direct calls, because CuPy has no SpSV, and repeats the set-up in each of its products."""

    def __init__(self) -> None:
        self.handle = ctypes.c_void_p(cupy.cuda.Device().cusparse_handle)
        self.library = ctypes.CDLL(str(loaded_library("cusparse")))
        self.one, self.zero = ctypes.pointer(ctypes.c_double(1)), ctypes.pointer(ctypes.c_double(0))

    def call(self, name: str, *arguments: object) -> None:
        if status := getattr(self.library, f"cusparse{name}")(*arguments):
            sys.exit(f"cusparse{name} failed with status {status}")

    def create(self, name: str, *arguments: object) -> ctypes.c_void_p:
        descriptor = ctypes.c_void_p()
        self.call(name, ctypes.byref(descriptor), *arguments)
        return descriptor

    def describe(self, a: Any, x: Any, y: Any) -> list[ctypes.c_void_p]:
        sizes = map(ctypes.c_int64, (*a.shape, a.nnz))
        arrays = (ctypes.c_void_p(array.data.ptr) for array in (a.indptr, a.indices, a.data))
        matrix = self.create("CreateCsr", *sizes, *arrays, INDEX_32I, INDEX_32I, BASE_ZERO, REAL_64F)
        vectors = [(ctypes.c_int64(vector.size), ctypes.c_void_p(vector.data.ptr), REAL_64F) for vector in (x, y)]
        return [matrix, *(self.create("CreateDnVec", *vector) for vector in vectors)]

    def workspace(self, operation: str, arguments: tuple[object, ...]) -> Any:
        size = ctypes.c_size_t()
        self.call(f"{operation}_bufferSize", *arguments, ctypes.byref(size))
        return cupy.empty(size.value + 1, cupy.uint8)

    def product_seconds(self, a: Any, x: Any) -> float:
        y = cupy.zeros_like(x)
        matrix, source, target = self.describe(a, x, y)
        arguments = (self.handle, NON_TRANSPOSE, self.one, matrix, source, self.zero, target, REAL_64F)
        room = self.workspace("SpMV", (*arguments, DEFAULT_ALGORITHM))
        complete = (*arguments, DEFAULT_ALGORITHM, ctypes.c_void_p(room.data.ptr))
        # New in CUDA 12.4.
        if hasattr(self.library, "cusparseSpMV_preprocess"):
            self.call("SpMV_preprocess", *complete)
        seconds = median_seconds(lambda: self.call("SpMV", *complete))
        check_close(y, a @ x)
        return seconds

    def lower_solve_seconds(self, a: Any, x: Any) -> float:
        lower, y = sparse.tril(a, format="csr"), cupy.zeros_like(x)
        matrix, source, target = self.describe(lower, x, y)
        self.call("SpMatSetAttribute", matrix, FILL_MODE, ctypes.byref(ctypes.c_int(LOWER)), ctypes.c_size_t(4))
        analysis = self.create("SpSV_createDescr")
        arguments = (self.handle, NON_TRANSPOSE, self.one, matrix, source, target, REAL_64F, DEFAULT_ALGORITHM)
        room = self.workspace("SpSV", (*arguments, analysis))
        self.call("SpSV_analysis", *arguments, analysis, ctypes.c_void_p(room.data.ptr))
        seconds = median_seconds(lambda: self.call("SpSV_solve", *arguments, analysis))
        check_close(lower @ y, x)
        return seconds


def check_close(found: Any, expected: Any) -> None:
    if not float(cupy.linalg.norm(found - expected)) <= 1e-8 * float(cupy.linalg.norm(expected)):
        sys.exit("cuSPARSE's result is wrong, so its time means nothing")


def cupy_cg(a: Any, most: int) -> tuple[int, float]:
    b, weights, steps = a @ cupy.ones(a.shape[0]), 1 / a.diagonal(), list[None]()
    jacobi = sparse_linalg.LinearOperator(a.shape, matvec=lambda r: weights * r, dtype=a.dtype)
    cupy.cuda.Device().synchronize()
    start = time.perf_counter()
    sparse_linalg.cg(a, b, maxiter=most, M=jacobi, callback=lambda _: steps.append(None))
    return len(steps), time.perf_counter() - start


def time_whole_solve(krylith: Krylith, side: int) -> bool:
    """Prints the median of some solves with no options, and says whether it meets the target."""
    name = f"diffusion:{side}"

    def solve() -> Any:
        report = krylith.report("solve", name)
        if not report["converged"]:
            sys.exit(f"{name} was not solved: {report['reason']}")
        return report

    def seconds(report: Any) -> float:
        return float(report["setup_seconds"] + report["solve_seconds"])

    # The first fills the cache of kernels.
    solve()
    median = sorted((solve() for _ in range(SOLVE_TIMINGS)), key=seconds)[SOLVE_TIMINGS // 2]
    unknowns = side**3
    per_million = 1e3 * seconds(median) / (unknowns / 1e6)
    is_met = per_million <= SOLVE_TARGET
    print(
        f"\n{name} ({unknowns:,} unknowns) with no options, on {krylith.device}: "
        f"{median['method']} with {median['preconditioner']}, {median['iterations']} iterations\n"
        f"set-up {1e3 * median['setup_seconds']:.1f} ms, solve {1e3 * median['solve_seconds']:.1f} ms\n"
        f"{per_million:.1f} ms for each million unknowns; on an H100 the target is {SOLVE_TARGET}, "
        f"and hypre's published figure about {HYPRE_PUBLISHED}{'' if is_met else '  SLOWER THAN TARGET'}",
        flush=True,
    )
    return is_met


def time_kernels(krylith: Krylith, name: str) -> bool:
    """Prints each kernel's time beside its peer's, and says whether all meet their targets."""
    ours, by_blocks = krylith.report("bench", name), krylith.report("bench", name, "--block-size", 4)
    our_cg = iteration_seconds(lambda most: krylith.cg(name, most))
    a, cusparse = krylith.matrix(name), Cusparse()
    x, y, dot = cupy.random.rand(a.shape[0]), cupy.random.rand(a.shape[0]), cupy.zeros(())
    spare = cupy.empty_like(a.data)
    their_copy = 2 * spare.nbytes / median_seconds(lambda: cupy.copyto(spare, a.data))
    copy = max(their_copy, ours["copy_bytes_per_second"])

    def share(report: Any, kernel: str) -> float:
        return float(report[f"{kernel}_share_of_copy"] * report["copy_bytes_per_second"] / copy)

    shares = [
        ("axpy", ours["axpy_seconds"], median_seconds(lambda: cupy.cublas.axpy(2.0, x, y)), share(ours, "axpy")),
        ("dot", ours["dot_seconds"], median_seconds(lambda: cupy.cublas.dot(x, y, out=dot)), share(ours, "dot")),
        ("point-block Jacobi", by_blocks["pbjacobi_apply_seconds"], None, share(by_blocks, "pbjacobi_apply")),
    ]
    races = [
        ("product", ours["spmv_seconds"], cusparse.product_seconds(a, x), "cuSPARSE SpMV", 1.2),
        ("lower solve", ours["lower_solve_seconds"], cusparse.lower_solve_seconds(a, x), "cuSPARSE SpSV", 1.5),
        ("CG + Jacobi, a step", our_cg, iteration_seconds(lambda most: cupy_cg(a, most)), "CuPy's cg", 2.0),
    ]
    rows = [(kernel, own, peer, ratio, "copy bandwidth", 0.85) for kernel, own, peer, ratio in shares]
    rows += [(kernel, own, peer, peer / own, rival, target) for kernel, own, peer, rival, target in races]

    device = cupy.cuda.runtime.getDeviceProperties(0)["name"].decode()
    print(f"\n{name} ({a.shape[0]:,} rows) on {device}; CuPy {cupy.__version__}; a copy moves {copy / 1e9:.0f} GB/s")
    print(f"{'':21}{'Krylith ms':>11}{'peer ms':>10}{'ratio':>8}{'target':>8}  relative to")
    for kernel, own, peer, ratio, basis, target in rows:
        theirs, verdict = f"{1e3 * peer:.4f}" if peer else "", "" if ratio >= target else "  BELOW TARGET"
        print(f"{kernel:21}{1e3 * own:11.4f}{theirs:>10}{ratio:8.2f}{target:8.2f}  {basis}{verdict}")
    return all(row[3] >= row[5] for row in rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--krylith", default="krylith", help="the binary (default: the one on PATH)")
    parser.add_argument("--device", choices=["cuda", "opencl"], default="cuda", help="opencl has no peers to time")
    parser.add_argument("--matrix", default="diffusion:200", help="real, positive definite, with rows a multiple of 4")
    parser.add_argument("--side", type=int, default=200, help="of the whole solve's cube (default: 200)")
    parser.add_argument("--solve-only", action="store_true", help="leave out the self-test and the kernels")
    arguments = parser.parse_args()
    has_peers = arguments.device == "cuda" and not arguments.solve_only
    if has_peers and not HAS_CUPY:
        parser.error("timing the kernels needs CuPy and NumPy: install them, or give --solve-only")
    if shutil.which(arguments.krylith) is None:
        parser.error(f"there is no program {arguments.krylith}: give the binary with --krylith")
    krylith = Krylith(arguments.krylith, arguments.device)
    if not arguments.solve_only:
        selftest = ("selftest", "--device", arguments.device)
        krylith.run(*selftest)
        krylith.run(*selftest, "--scalar", "f64", "--rows", 2_000_000, "reductions", "triangles")
    met = [time_whole_solve(krylith, arguments.side)]
    if has_peers:
        met.append(time_kernels(krylith, arguments.matrix))
    sys.exit(0 if all(met) else 3)


if __name__ == "__main__":
    main()
