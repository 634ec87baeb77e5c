"""Times a first solve by PARDISO: LIBRARY KIND MATRIX.npz B.npy OUT.npy [matching]. Prints JSON."""

import ctypes
import json
import sys
from typing import Any

import numpy as np
import scipy.sparse as sparse

from . import pardiso
from .mkl_worker import version
from .timing import seconds


def main(library: str, kind: str, matrix: str, load: str, out: str, option: str = "") -> None:
    mkl = ctypes.CDLL(library)

    def solve(a: Any, b: Any) -> float:
        solver = pardiso.Pardiso(mkl, int(kind))
        if option == "matching":
            solver.settings[[pardiso.SCALING, pardiso.MATCHING]] = 1
        arrays = pardiso.stored(a, int(kind))
        found = []
        time = seconds(lambda: solver.run(pardiso.ANALYSE, arrays, b))
        time += seconds(lambda: found.append(solver.run(pardiso.FACTOR_AND_SOLVE, arrays, b)))
        np.save(out, found[0])
        return time

    b = np.load(load)
    # A small system first loads the code and starts the threads.
    line = sparse.diags_array([-1.0, 3.0, -1.0], offsets=[-1, 0, 1], shape=(40, 40), dtype=b.dtype)
    solve(sparse.kron(line, line, "csr"), np.ones(40**2, b.dtype))
    print(json.dumps({"seconds": solve(sparse.load_npz(matrix), b), "iterations": 1, "version": version(mkl)}))


if __name__ == "__main__":
    main(*sys.argv[1:])
