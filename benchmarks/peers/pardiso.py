"""MKL's PARDISO, through ctypes."""

import ctypes
import sys
from typing import Any

import numpy as np
import scipy.sparse as sp

# Its numbers for the kinds of matrix, for its phases, and for some of its settings.
DEFINITE, INDEFINITE, COMPLEX_SYMMETRIC, GENERAL, COMPLEX_GENERAL = 2, -2, 6, 11, 13
ANALYSE, FACTOR, FACTOR_AND_SOLVE, SOLVE, RELEASE = 11, 22, 23, 33, -1
REFINEMENTS, SCALING, MATCHING, MEGAFLOPS, FROM_ZERO = 7, 10, 12, 18, 34


def stored(A: Any, kind: int) -> tuple[Any, Any, Any]:
    """PARDISO's arrays. A symmetric matrix is its upper triangle, with every place of the diagonal."""
    if kind not in (GENERAL, COMPLEX_GENERAL):
        upper = sp.triu(A, format="coo")
        lines = np.arange(A.shape[0])
        places = (np.concatenate([upper.row, lines]), np.concatenate([upper.col, lines]))
        A = sp.csr_array((np.concatenate([upper.data, 0 * lines]), places), A.shape)
    return A.data, A.indptr.astype(np.int32), A.indices.astype(np.int32)


def integer(value: int) -> Any:
    return ctypes.byref(ctypes.c_int(value))


class Pardiso:
    """It has its default settings, but does not count the operations, which would slow its analysis."""

    def __init__(self, mkl: ctypes.CDLL, kind: int) -> None:
        self.mkl = mkl
        self.kind = kind
        self.handle = np.zeros(64, np.int64)
        self.settings = np.zeros(64, np.int32)
        mkl.pardisoinit(self.handle.ctypes, integer(kind), self.settings.ctypes)
        self.settings[[MEGAFLOPS, FROM_ZERO]] = 0, 1

    def run(self, phase: int, matrix: tuple[Any, Any, Any], b: Any) -> Any:
        x = np.empty_like(b)
        error = ctypes.c_int()
        head = [self.handle.ctypes, integer(1), integer(1), integer(self.kind), integer(phase), integer(len(b))]
        tail = [None, integer(1), self.settings.ctypes, integer(0), b.ctypes, x.ctypes, ctypes.byref(error)]
        self.mkl.pardiso(*head, *(array.ctypes for array in matrix), *tail)
        if error.value:
            sys.exit(f"PARDISO's phase {phase} failed with error {error.value}")
        return x
