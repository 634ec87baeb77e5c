"""The program that test_programs.py starts: it does one job under ever wider limits on its address space."""

import os
import resource
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp
from problems import chain, poisson

import krylith

REFUSED = 40


def solving(A: Any, trans: Any = "N", **settings: Any) -> Callable[[], None]:
    b = np.ones(A.shape[0])

    def job() -> None:
        x = krylith.Solver(A, threads=3, **settings).solve(b, trans=trans)
        assert np.abs((A if trans == "N" else A.T) @ x - b).max() < 1e-4

    return job


def reducing(points: Any) -> Callable[[], None]:
    def job() -> None:
        assert np.array_equal(krylith.reduce(points, "maximum", elementwise=True, threads=3), points)

    return job


def skewed(A: Any) -> Any:
    return sp.csr_array(A + sp.eye_array(A.shape[0], k=1) / 2)


def saddle_point(rows: int) -> Any:
    constraints = sp.eye_array(rows // 2, rows)
    return sp.block_array([[1e4 * sp.eye_array(rows), constraints.T], [constraints, None]], format="csr")


JOBS: dict[str, Callable[[], Callable[[], None]]] = {
    "amg": lambda: solving(chain(150_000, 4), pc="amg", rtol=1e-7),
    "ilu0": lambda: solving(skewed(chain(150_000, 4)), "T", pc="ilu0"),
    "ilut": lambda: solving(skewed(chain(100_000, 4)), "T", pc="ilut"),
    "schur": lambda: solving(saddle_point(100_000), pc="schur"),
    "cholesky": lambda: solving(poisson(100), method="direct"),
    "lu": lambda: solving(skewed(poisson(80)), method="direct"),
    "reduce": lambda: reducing(np.arange(300_000.0)),
}


def status_with(room: int, job: Callable[[], None]) -> int:
    if child := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    limit = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize() + room
    resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
    try:
        job()
    except MemoryError:
        os._exit(REFUSED)
    os._exit(0)


def sweep(job: Callable[[], None]) -> None:
    room = 0
    while (status := status_with(room, job)) == REFUSED and room < 1 << 32:
        room += (1 << 20) + room // 8
    assert status == 0 and room > 0, f"status {status} with {room} bytes of room"


if __name__ == "__main__":
    sweep(JOBS[sys.argv[1]]())
