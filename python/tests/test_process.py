"""How a solve lives in its process: copies, the GIL, Ctrl-C and leaks."""

import ctypes
import gc
import multiprocessing
import signal
import sys
import threading
import time
import tracemalloc
import weakref
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import pytest
import scipy.sparse as sp
import scipy.sparse.linalg as sla
from problems import CG, chain, poisson, random, solves

import krylith


def test_contiguous_vectors_are_not_copied() -> None:
    rows = 20_000
    solver, b, x = krylith.Solver(chain(rows, 1e5), options=CG), random(rows), np.zeros(rows)
    solver.solve(b)
    tracemalloc.start()
    solver.solve(b, out=x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < b.nbytes / 2

    # Nor by the native module: a change to either array during the solve is one to the system.
    for array in (b, x):
        with pytest.raises(krylith.NotSolvedError):
            solver.solve(b, out=x, callback=lambda *_, array=array: array.fill(1e3) is None)
        assert solver.report and solver.report.relative_residual > 0.5


class Interrupter(threading.Thread):
    """Sends Ctrl-C from a Python thread once the main one is in a native call, which so must have released the GIL."""

    def __init__(self, call: str) -> None:
        super().__init__(daemon=True)
        self.call, self.inside = call, threading.Event()

    def watch(self, _frame: Any, event: str, function: Any) -> None:
        if event == "c_call" and function.__qualname__ == self.call:
            self.inside.set()

    def run(self) -> None:
        self.inside.wait()
        time.sleep(0.02)
        signal.raise_signal(signal.SIGINT)

    def __enter__(self) -> None:
        # A test run in the background starts with Ctrl-C ignored.
        self.handler = signal.signal(signal.SIGINT, signal.default_int_handler)
        self.start()
        sys.setprofile(self.watch)

    def __exit__(self, *_: object) -> None:
        sys.setprofile(None)
        signal.signal(signal.SIGINT, self.handler)


def test_ctrl_c_stops_a_solve() -> None:
    solver, b = krylith.Solver(chain(20_000), options=CG, max_iters=5000), np.eye(1, 20_000)[0]
    out = np.zeros(20_000)
    with pytest.raises(KeyboardInterrupt), Interrupter("solve"):
        solver.solve(b, out=out)
    # Each iteration carries the load one row further.
    assert 0 < np.count_nonzero(out) < 5000
    solver.set_tolerances(1.0)
    solver.solve(b)


def test_ctrl_c_and_other_threads_reach_a_small_solve_that_goes_on() -> None:
    solver = krylith.Solver(chain(240), method="gmres", pc="none", restart=1, rtol=1e-11, max_iters=10**9)
    with pytest.raises(KeyboardInterrupt), Interrupter("solve"):
        solver.solve(np.ones(240))
    assert solver.report is None


def full_of_fill(rows: int = 3000) -> Any:
    """Quick to order and slow to factor."""
    links = sp.random_array((rows, rows), density=20 / rows, random_state=np.random.default_rng(0))
    return sp.csr_array(100 * sp.eye_array(rows) + links)


def wait_for_set_ups() -> None:
    def is_set_up(task: Path) -> bool:
        try:
            return task.read_text() == "krylith-setup\n"
        except OSError:
            return False

    while any(map(is_set_up, Path("/proc/self/task").glob("*/comm"))):
        time.sleep(0.01)


@pytest.mark.parametrize(
    ("call", "build"),
    [
        ("build_solver", lambda A: krylith.solve(A, np.ones(A.shape[0]), method="direct")),
        ("build_factors", krylith.factorize),
        ("build_preconditioner", lambda A: krylith.Preconditioner(A, "direct")),
    ],
)
def test_ctrl_c_reaches_a_set_up_and_leaves_no_thread(call: str, build: Any) -> None:
    A = full_of_fill()
    with pytest.raises(KeyboardInterrupt), Interrupter(call):
        build(A)
    wait_for_set_ups()


@pytest.mark.parametrize("threads", [1, 3])
def test_ctrl_c_ends_the_factorisation_of_an_update_and_leaves_it_to_the_next_call(threads: int) -> None:
    A = full_of_fill()
    b = random(A.shape[0])
    factors = krylith.factorize(sp.eye_array(A.shape[0]), threads=threads)
    with pytest.raises(KeyboardInterrupt), Interrupter("Solver.update"):
        factors.update(A)
    wait_for_set_ups()
    out = np.zeros_like(b)
    with pytest.raises(KeyboardInterrupt), Interrupter("solve"):
        factors.solve(b, out=out)
    # Had the factors been finished, the solution would be there.
    assert not out.any()
    assert solves(A, factors.solve(b), b)


def test_threads_get_the_bits_of_one() -> None:
    A, b = poisson(), random(64, 8)
    shared = krylith.Solver(A, options=CG)
    with ThreadPoolExecutor(4) as pool:
        for solve in (shared.solve, lambda column: krylith.solve(A, column, options=CG)):
            assert (np.column_stack(list(pool.map(solve, b.T))) == shared.solve(b)).all()


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_gets_threads_of_its_own() -> None:
    points = np.ones(1 << 18)
    assert krylith.reduce(points, "sum", threads=2) == len(points)
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        assert pool.submit(krylith.reduce, points, "sum", threads=2).result(60) == len(points)


def test_a_cycle_through_an_operator_is_collected() -> None:
    class Model:
        def __init__(self) -> None:
            self.solver = krylith.Solver(sla.LinearOperator((3, 3), self.matvec, dtype=float))

        def matvec(self, x: Any) -> Any:
            return x

    model = weakref.ref(Model())
    gc.collect()
    assert model() is None


def growth_in_a_thousand_rounds() -> Any:
    class MallocInfo(ctypes.Structure):
        _fields_ = [("counts", ctypes.c_size_t * 10)]

    mallinfo = ctypes.CDLL(None).mallinfo2
    mallinfo.restype = MallocInfo
    A, b = chain(8, 1e5), random(8)
    operator = sla.aslinearoperator(A)

    def use_after(rounds: int) -> Any:
        for count in range(rounds):
            M = krylith.Preconditioner(A, "jacobi") if count % 10 == 0 else None
            krylith.solve(operator if count % 2 else A, b, M=M, method="cg", callback=lambda *_: None)
            if count % 10 == 1:
                with pytest.raises(krylith.NotSolvedError):
                    krylith.solve(A, b, method="cg", pc="none", max_iters=0)
        # The interpreter keeps the names of attributes that it has looked up, in a cache of bounded size.
        getattr(sys, "_clear_internal_caches", sys._clear_type_cache)()
        gc.collect()
        counts = mallinfo().counts
        return np.array([counts[4] + counts[7], sys.getallocatedblocks(), sys.getrefcount(b)])

    before = use_after(100)
    return use_after(1000) - before


def test_a_thousand_rounds_leak_nothing(monkeypatch: pytest.MonkeyPatch) -> None:
    # glibc counts the freed chunks in its per-thread caches as in use, and those fill over thousands of rounds.
    monkeypatch.setenv("GLIBC_TUNABLES", "glibc.malloc.tcache_count=0")
    # In a process of its own, where no abandoned set-up of another test frees memory meanwhile.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        heap_bytes, objects, references = pool.submit(growth_in_a_thousand_rounds).result()
    assert heap_bytes < 8000 and objects < 100 and references == 0
