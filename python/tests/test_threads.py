"""The limits on threads."""

import os
import subprocess
import sys

import threadpoolctl
from problems import CG, poisson, random

import krylith

COUNTS = (
    "import krylith; print(*(krylith.solve([[2]], [1], threads=t, return_report=True)[1].threads for t in (None, 3)))"
)
LIMITED = """
import os, krylith, numpy, threadpoolctl
count = lambda: len(os.listdir("/proc/self/task"))
before = count()
with threadpoolctl.threadpool_limits(1):
    krylith.reduce(numpy.ones(10**6), "sum")
assert count() == before
krylith.reduce(numpy.ones(10**6), "sum")
assert count() == before + krylith.solve([[2]], [1], return_report=True)[1].threads - 1
"""


def counts(variable):
    environment = os.environ | {"OMP_NUM_THREADS": variable}
    return [int(word) for word in subprocess.check_output([sys.executable, "-c", COUNTS], env=environment).split()]


def test_omp_num_threads_limits_the_default():
    assert counts("1,4") == [1, 3]
    assert counts("100000") == counts("")


def test_threadpoolctl_limits_solvers_that_exist_but_not_threads_that_are_named():
    solvers = [krylith.Solver(poisson(), options=CG, threads=threads) for threads in (None, 3)]

    def threads():
        for solver in solvers:
            solver.solve(random(64))
        return [solver.report.threads for solver in solvers]

    before = threads()
    [info] = threadpoolctl.ThreadpoolController().select(user_api="krylith").info()
    assert (info["num_threads"], info["version"]) == (before[0], krylith.__version__)
    with threadpoolctl.threadpool_limits(1):
        assert threads() == [1, 3]
    assert threads() == before


def test_no_thread_starts_under_a_limit_of_one():
    subprocess.run([sys.executable, "-c", LIMITED], check=True)
