"""Times MKL's inspector-executor product and lower solve: LIBRARY MATRIX.npz. Prints JSON."""

import ctypes
import json
import sys

import numpy as np
import scipy.sparse as sparse

from .timing import median_seconds

# From mkl_spblas.h.
PLAIN, GENERAL, TRIANGULAR, LOWER, NON_UNIT = 10, 20, 23, 40, 50
EXPECTED_CALLS = 1000


class Form(ctypes.Structure):
    _fields_ = (("type", ctypes.c_int), ("mode", ctypes.c_int), ("diag", ctypes.c_int))


def version(mkl: ctypes.CDLL) -> str:
    text = ctypes.create_string_buffer(256)
    mkl.MKL_Get_Version_String(text, len(text))
    return text.value.decode().partition("Version ")[2].replace("-", " ").split()[0]


def main(library: str, path: str) -> None:
    mkl, a = ctypes.CDLL(library), sparse.load_npz(path)

    def run(routine: str, *arguments: object) -> None:
        status = mkl[f"mkl_sparse_{routine}"](*arguments)
        if status != 0:
            raise RuntimeError(f"mkl_sparse_{routine} failed with status {status}")

    starts, columns = a.indptr.astype(np.int32), a.indices.astype(np.int32)
    x, y = np.linspace(1, 2, a.shape[0]), np.zeros(a.shape[0])
    whole, lower = Form(GENERAL, LOWER, NON_UNIT), Form(TRIANGULAR, LOWER, NON_UNIT)
    matrix, one, zero = ctypes.c_void_p(), ctypes.c_double(1), ctypes.c_double(0)
    arrays = [array.ctypes for array in (starts[:-1], starts[1:], columns, a.data)]
    run("d_create_csr", ctypes.byref(matrix), 0, *a.shape, *arrays)
    run("set_mv_hint", matrix, PLAIN, whole, EXPECTED_CALLS)
    run("set_sv_hint", matrix, PLAIN, lower, EXPECTED_CALLS)
    run("optimize", matrix)
    product = median_seconds(lambda: run("d_mv", PLAIN, one, matrix, whole, x.ctypes, zero, y.ctypes))
    np.testing.assert_allclose(y, a @ x, atol=1e-10 * abs(a.data).max())
    solve = median_seconds(lambda: run("d_trsv", PLAIN, one, matrix, lower, x.ctypes, y.ctypes))
    print(json.dumps({"product": product, "lower_solve": solve, "version": version(mkl)}))


if __name__ == "__main__":
    main(*sys.argv[1:])
