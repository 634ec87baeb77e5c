"""Stand-ins for CuPy that keep their arrays in OpenCL buffers, which the library borrows as it does CUDA memory."""

import ctypes
from ctypes import byref, c_size_t, c_uint64, c_void_p
from types import SimpleNamespace
from typing import Any

import numpy as np

GPU = 3
"""The device of all arrays. CuPy's current one is 0 until it is changed."""
CL_QUEUE_CONTEXT = 0x1090
CL_MEM_READ_WRITE = 1


class Device:
    def __init__(self, cupy: "Cupy", id: int) -> None:
        self.cupy = cupy
        self.id = id

    def __enter__(self) -> None:
        self.cupy.devices.append(self.id)

    def __exit__(self, *raised: Any) -> None:
        self.cupy.devices.pop()


class Cupy:
    """The module, on an OpenCL command queue. It refuses to work unless `GPU` is its current device."""

    def __init__(self, queue: int) -> None:
        self.cl = ctypes.CDLL("libOpenCL.so.1")
        self.cl.clCreateBuffer.restype = c_void_p
        self.queue = c_void_p(queue)
        self.context = c_void_p()
        assert self.cl.clGetCommandQueueInfo(self.queue, CL_QUEUE_CONTEXT, c_size_t(8), byref(self.context), None) == 0
        self.devices = [0]
        self.cuda = SimpleNamespace(
            get_current_stream=lambda: self.here(SimpleNamespace(ptr=queue)),
            Device=lambda id=None: Device(self, self.devices[-1] if id is None else id),
            runtime=SimpleNamespace(pointerGetAttributes=lambda address: SimpleNamespace(device=GPU)),
        )

    def here(self, result: Any) -> Any:
        assert self.devices[-1] == GPU, f"the current device is {self.devices[-1]}"
        return result

    def from_dlpack(self, array: Any) -> Any:
        return self.here(array.__dlpack__())

    def asarray(self, array: Any) -> "DeviceArray":
        if isinstance(array, OnlyCudaInterface):
            array = array.hidden
        return self.here(array if isinstance(array, DeviceArray) else DeviceArray(self, array))

    def zeros(self, *how: Any) -> "DeviceArray":
        return self.asarray(np.zeros(*how))

    empty = zeros

    def array_equal(self, first: "DeviceArray", second: "DeviceArray") -> bool:
        return self.here(np.array_equal(first.hidden(), second.hidden()))


class DeviceArray:
    """Has CuPy's attributes, but not its way to the host. One dimension only: a buffer's handle takes no offset."""

    def __init__(self, cupy: Cupy, values: Any) -> None:
        self.cupy = cupy
        self.dtype = values.dtype
        self.shape = values.shape
        self.device = SimpleNamespace(id=GPU)
        self.flags = SimpleNamespace(c_contiguous=True, f_contiguous=True)
        size = c_size_t(max(values.nbytes, 1))
        self.data = SimpleNamespace(
            ptr=cupy.cl.clCreateBuffer(cupy.context, c_uint64(CL_MEM_READ_WRITE), size, None, None)
        )
        self._transfer(cupy.cl.clEnqueueWriteBuffer, np.ascontiguousarray(values))

    def _transfer(self, function: Any, host: Any) -> None:
        if host.size:
            span = (c_size_t(0), c_size_t(host.nbytes), c_void_p(host.ctypes.data))
            assert function(self.cupy.queue, c_void_p(self.data.ptr), 1, *span, 0, None, None) == 0

    def hidden(self) -> Any:
        values = np.empty(self.shape, self.dtype)
        self._transfer(self.cupy.cl.clEnqueueReadBuffer, values)
        return values

    def __setitem__(self, index: Any, given: Any) -> None:
        values = np.empty(self.shape, self.dtype)
        values[index] = given.hidden() if isinstance(given, DeviceArray) else given
        self._transfer(self.cupy.cl.clEnqueueWriteBuffer, self.cupy.here(values))

    def __getitem__(self, index: int) -> Any:
        return self.cupy.here(self.hidden()[index])

    def astype(self, dtype: Any, order: str = "K") -> "DeviceArray":
        return self.cupy.asarray(self.hidden().astype(dtype, order))

    def copy(self) -> "DeviceArray":
        return self.astype(self.dtype)

    def __dlpack__(self) -> "DeviceArray":
        return self

    def __dlpack_device__(self) -> tuple[int, int]:
        return 2, GPU


class OnlyCudaInterface:
    """As Numba's arrays are."""

    def __init__(self, array: DeviceArray) -> None:
        self.hidden = array
        self.__cuda_array_interface__ = {
            "version": 3,
            "shape": array.shape,
            "typestr": array.dtype.str,
            "data": (array.data.ptr, False),
        }


class DeviceMatrix:
    __module__ = "cupyx.scipy.sparse"

    def __init__(self, cupy: Cupy, csr: Any) -> None:
        self.indptr, self.indices, self.data = (
            DeviceArray(cupy, array) for array in (csr.indptr, csr.indices, csr.data)
        )
        self.shape = csr.shape
        self.dtype = csr.dtype

    def tocsr(self) -> "DeviceMatrix":
        return self.data.cupy.here(self)


class DeviceOperator:
    __module__ = "cupyx.scipy.sparse.linalg"

    def __init__(self, matrix: Any) -> None:
        self.matrix = matrix
        self.shape = matrix.shape
        self.dtype = matrix.dtype

    def matvec(self, x: DeviceArray) -> DeviceArray:
        return x.cupy.asarray(self.matrix @ x.hidden())
