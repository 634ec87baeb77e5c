"""Runs the installed SciPy's own tests with our functions in place of its, and prints the counts.

test_programs.py starts it. It fails on any failure but the known differences, and on a known difference that is gone.
"""

import functools
import os
import sys
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
import pytest
import scipy
import scipy.sparse.linalg

import krylith

REPLACED = {
    "bicgstab": ["_isolve/tests/test_iterative.py"],
    "cg": ["_isolve/tests/test_iterative.py"],
    "factorized": ["_dsolve/tests/test_linsolve.py"],
    "gmres": ["_isolve/tests/test_iterative.py"],
    "lsmr": ["_isolve/tests/test_lsmr.py"],
    "lsqr": ["_isolve/tests/test_lsqr.py"],
    "minres": ["_isolve/tests/test_iterative.py", "_isolve/tests/test_minres.py"],
    "spilu": ["_dsolve/tests/test_linsolve.py"],
    "splu": ["_dsolve/tests/test_linsolve.py"],
    "spsolve": ["_dsolve/tests/test_linsolve.py"],
    "spsolve_triangular": ["_dsolve/tests/test_linsolve.py"],
}
"""Each function, with the modules that test it."""

DIFFERENCES = {
    "test_iterative.py::TestGMRES::test_callback",
    "test_iterative.py::test_convergence[sym-nonpd-bicgstab]",
    "test_linsolve.py::TestSplu::test_lu_attr",
    "test_linsolve.py::TestSplu::test_lu_refcount",
    "test_linsolve.py::TestSplu::test_spilu_smoketest",
    "test_linsolve.py::TestSplu::test_threads_parallel",
}
"""The tests that fail by design. docs/python.md gives the reasons."""


class Replacement:
    """A plug-in of pytest that counts each test for those of our functions that it calls."""

    def __init__(self):
        self.called = set()
        self.counts = defaultdict(Counter)
        self.failed = set()

    def noting_calls(self, name):
        ours = getattr(krylith, name)

        @functools.wraps(ours)
        def function(*arguments, **keywords):
            self.called.add(name)
            return ours(*arguments, **keywords)

        return function

    def pytest_sessionstart(self):
        modules = [module for name, module in sys.modules.items() if name.startswith("scipy.sparse.linalg")]
        for name, ours in [*((name, self.noting_calls(name)) for name in REPLACED), ("SuperLU", krylith.SuperLU)]:
            theirs = getattr(scipy.sparse.linalg, name)
            for module in modules:
                if vars(module).get(name) is theirs:
                    setattr(module, name, ours)

    def pytest_collectstart(self):
        # The tests of lsqr and lsmr draw their problem at import, without a seed.
        np.random.seed(0)

    def pytest_runtest_setup(self):
        self.called.clear()

    def pytest_runtest_logreport(self, report):
        if report.failed:
            self.failed.add(report.nodeid.rpartition("/")[2])
        if report.when == "call":
            for name in [*self.called, "all"] if self.called else []:
                self.counts[name]["xfailed" if hasattr(report, "wasxfail") and report.skipped else report.outcome] += 1


def main():
    folder = Path(scipy.sparse.linalg.__file__).parent
    modules = sorted({str(folder / module) for modules in REPLACED.values() for module in modules})
    replacement = Replacement()
    # SciPy's own configuration needs packages that its wheel does not install.
    options = ["-q", "--noconftest", "-c", os.devnull, f"--rootdir={folder}", "-p", "no:cacheprovider", "--tb=line"]
    warnings = ["-W", "error", "-W", "ignore::pytest.PytestUnknownMarkWarning"]
    status = pytest.main([*options, *warnings, *modules, *sys.argv[1:]], [replacement])
    print(f"The tests of SciPy {scipy.__version__} that call each function:")
    for name in [*REPLACED, "all"]:
        print(f"{name:20}", ", ".join(f"{count} {outcome}" for outcome, count in replacement.counts[name].items()))
    assert status in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED), status
    assert all(replacement.counts[name]["passed"] for name in REPLACED), "a function was not put in"
    assert replacement.failed == DIFFERENCES, f"unexpected: {sorted(replacement.failed ^ DIFFERENCES)}"


if __name__ == "__main__":
    main()
