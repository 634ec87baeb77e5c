"""Stand-ins for CuPy that keep their arrays in OpenCL buffers, which the library borrows as it does CUDA memory."""

import ctypes
from ctypes import byref, c_size_t, c_uint64, c_void_p
from types import SimpleNamespace
from typing import Any

import numpy as np

GPU = 3
CL_QUEUE_CONTEXT = 0x1090
CL_MEM_READ_WRITE = 1


class Cupy:
    """The module, on an OpenCL command queue."""

    def __init__(self, queue: int) -> None:
        self.cl = ctypes.CDLL("libOpenCL.so.1")
        self.cl.clCreateBuffer.restype = c_void_p
        self.queue = c_void_p(queue)
        self.context = c_void_p()
        assert self.cl.clGetCommandQueueInfo(self.queue, CL_QUEUE_CONTEXT, c_size_t(8), byref(self.context), None) == 0
        self.cuda = SimpleNamespace(
            get_current_stream=lambda: SimpleNamespace(ptr=queue), Device=lambda: SimpleNamespace(id=GPU)
        )

    def from_dlpack(self, array: Any) -> Any:
        return array.__dlpack__()

    def asarray(self, array: Any) -> "DeviceArray":
        return array if isinstance(array, DeviceArray) else DeviceArray(self, array)

    def zeros(self, *how: Any) -> "DeviceArray":
        return DeviceArray(self, np.zeros(*how))

    def array_equal(self, first: "DeviceArray", second: "DeviceArray") -> bool:
        return np.array_equal(first.hidden(), second.hidden())


class DeviceArray:
    """Has CuPy's attributes, but not its way to the host. One dimension only: a buffer's handle takes no offset."""

    def __init__(self, cupy: Cupy, values: Any) -> None:
        self.cupy = cupy
        self.dtype = values.dtype
        self.shape = values.shape
        self.device = SimpleNamespace(id=GPU)
        self.flags = SimpleNamespace(f_contiguous=True)
        size = c_size_t(max(values.nbytes, 1))
        self.data = SimpleNamespace(
            ptr=cupy.cl.clCreateBuffer(cupy.context, c_uint64(CL_MEM_READ_WRITE), size, None, None)
        )
        self[...] = values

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
        self._transfer(self.cupy.cl.clEnqueueWriteBuffer, values)

    def __getitem__(self, index: int) -> Any:
        return self.hidden()[index]

    def astype(self, dtype: Any, order: str) -> "DeviceArray":
        return DeviceArray(self.cupy, self.hidden().astype(dtype, order))

    def __dlpack__(self) -> "DeviceArray":
        return self

    def __dlpack_device__(self) -> tuple[int, int]:
        return 2, GPU


class DeviceMatrix:
    __module__ = "cupyx.scipy.sparse"

    def __init__(self, cupy: Cupy, csr: Any) -> None:
        self.indptr, self.indices, self.data = map(cupy.asarray, (csr.indptr, csr.indices, csr.data))
        self.shape = csr.shape
        self.dtype = csr.dtype

    def tocsr(self) -> "DeviceMatrix":
        return self


class DeviceOperator:
    __module__ = "cupyx.scipy.sparse.linalg"

    def __init__(self, matrix: Any) -> None:
        self.matrix = matrix
        self.shape = matrix.shape
        self.dtype = matrix.dtype

    def matvec(self, x: DeviceArray) -> DeviceArray:
        return DeviceArray(x.cupy, self.matrix @ x.hidden())
