"""Dense arrays on the host or on a GPU: what the native module calls for those that it cannot read as they are."""

import contextlib
import importlib
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ._errors import DeviceError, require

Array: TypeAlias = Any
"""A NumPy or CuPy array."""

_DLPACK_CUDA = (2, 13)  # kDLCUDA and kDLCUDAManaged


class OnDevice(NamedTuple):
    gpu: int
    address: int
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    c_contiguous: bool
    f_contiguous: bool


def cupy() -> Any:
    try:
        return importlib.import_module("cupy")
    except ImportError as cause:
        raise DeviceError("arrays on a GPU need CuPy: pip install cupy-cuda13x, or cupy-cuda12x") from cause


def working_on(gpu: int | None) -> contextlib.AbstractContextManager[Any]:
    """Makes a device CuPy's current one, on which it allocates, runs its kernels and looks for its stream."""
    return contextlib.nullcontext() if gpu is None else cupy().cuda.Device(gpu)


def shares_memory(given: Any) -> bool:
    return hasattr(given, "__dlpack__") or hasattr(given, "__cuda_array_interface__")


def is_from(given: Any, package: str) -> bool:
    return any(base.__module__.partition(".")[0] == package for base in type(given).__mro__)


def is_foreign_sparse(given: Any) -> bool:
    """Whether it is a sparse array of PyTorch or of JAX."""
    if hasattr(given, "nse"):
        return is_from(given, "jax")
    return hasattr(given, "is_sparse") and is_from(given, "torch") and str(given.layout).startswith("torch.sparse")


def as_array(given: Any) -> Array:
    """A NumPy or CuPy array, on the same memory if that can be."""
    if isinstance(given, np.ndarray):
        return np.asarray(given)
    if is_foreign_sparse(given):
        return as_array(given.to_dense() if is_from(given, "torch") else given.todense())
    if hasattr(given, "__dlpack_device__") and given.__dlpack_device__()[0] in _DLPACK_CUDA:
        with working_on(given.__dlpack_device__()[1]):
            return cupy().from_dlpack(given)
    if hasattr(given, "__cuda_array_interface__"):
        # The interface names no device, and an empty array has no address.
        address = given.__cuda_array_interface__["data"][0]
        with working_on(cupy().cuda.runtime.pointerGetAttributes(address).device if address else None):
            return cupy().asarray(given)
    if hasattr(given, "__dlpack__") and not hasattr(given, "__array__"):
        return np.from_dlpack(given)
    return as_array(given.toarray()) if hasattr(given, "toarray") else np.asarray(given)


def gpu_of(array: Array) -> int | None:
    return None if isinstance(array, np.ndarray) else int(array.device.id)


def library(array: Array) -> Any:
    return np if isinstance(array, np.ndarray) else cupy()


def on_host(given: Any) -> NDArray[Any]:
    array = as_array(given)
    with working_on(gpu_of(array)):
        return np.asarray(array if gpu_of(array) is None else array.get())


def on_device(array: Array) -> Array:
    return cupy().asarray(array)


def described(array: Array) -> OnDevice:
    flags = array.flags
    return OnDevice(array.device.id, array.data.ptr, array.shape, array.dtype, flags.c_contiguous, flags.f_contiguous)


def current_stream() -> int:
    return int(cupy().cuda.get_current_stream().ptr)


def as_counts(given: Any, what: str) -> NDArray[np.uint32]:
    array = on_host(given)
    require(
        array.ndim == 1
        and (array.size == 0 or (array.dtype.kind in "biu" and 0 <= array.min() <= array.max() < 2**32)),
        f"{what} must be a 1-D array of integers that are not negative",
    )
    return array.astype(np.uint32)


def as_points(given: Any) -> NDArray[np.float64]:
    array = on_host(given)
    require(array.ndim in (1, 2) and array.dtype.kind in "iuf", "coordinates must be real, with a row for each point")
    return np.require(array, np.float64, ["C", "A"])
