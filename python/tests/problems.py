"""Small systems for the tests."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import DTypeLike, NDArray

SCALARS = [np.float32, np.float64, np.complex64, np.complex128]
CG = {"method": "cg", "pc": "jacobi"}


def chain(rows: int, diagonal: float = 2.0) -> Any:
    return sp.diags_array([-1.0, diagonal, -1.0], offsets=[-1, 0, 1], shape=(rows, rows), format="csr")


def poisson(side: int = 8) -> Any:
    return sp.csr_array(sp.kronsum(chain(side), chain(side), format="csr"))


def unsymmetric(dtype: DTypeLike = np.float64) -> Any:
    skew = 0.5 + 0.5j if np.dtype(dtype).kind == "c" else 0.5
    return sp.csr_array((poisson() + sp.eye_array(64) + skew * sp.eye_array(64, k=1)).astype(dtype))


def cavity(side: int = 6, mass: complex = 0.01) -> tuple[Any, Any, NDArray[Any]]:
    """Curl curl plus mass on a Yee grid, with its gradient and its vertices."""
    step = sp.eye_array(side - 1, side, k=1) - sp.eye_array(side - 1, side)

    def along(axis: int, across: int | None = None) -> Any:
        """Differences of values on the vertices, or on the edges that lie along `across`."""
        x, y, z = (step if each == axis else sp.eye_array(side - (each == across)) for each in range(3))
        return sp.kron(x, sp.kron(y, z, format="csr"), format="csr")

    curl = sp.block_array(
        [[None, -along(2, 1), along(1, 2)], [along(2, 0), None, -along(0, 2)], [-along(1, 0), along(0, 1), None]]
    )
    A = sp.csr_array(curl.T @ curl + mass * sp.eye_array(curl.shape[1]))
    gradient = sp.csr_array(sp.vstack([along(axis) for axis in range(3)]))
    return A, gradient, np.argwhere(np.ones((side, side, side)))


def random(*shape: int, dtype: DTypeLike = np.float64) -> NDArray[Any]:
    real, imaginary = np.random.default_rng(shape).standard_normal((2, *shape))
    return np.array(real + 1j * imaginary if np.dtype(dtype).kind == "c" else real, dtype)


def solves(A: Any, x: Any, b: Any, rtol: float | None = None) -> bool:
    rtol = rtol or (1e-4 if x.dtype.char in "fF" else 1e-8)
    return x.shape == b.shape and bool(
        np.all(np.linalg.norm(b - A @ x, axis=0) <= 1.05 * rtol * np.linalg.norm(b, axis=0))
    )
