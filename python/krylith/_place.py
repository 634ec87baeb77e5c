"""Where work runs, and how its ranks keep in step."""

import contextlib
import ctypes
import functools
import importlib.util
import numbers
import os
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from . import _native
from ._arrays import Array, gpu_of
from ._errors import require


def _load_nvrtc() -> None:
    """NVIDIA's wheels put the CUDA compiler where the system's loader does not look."""
    package = importlib.util.find_spec("nvidia")
    for folder in (package and package.submodule_search_locations) or []:
        for library in sorted(Path(folder).glob("*/lib/libnvrtc*.so.*")):
            if ".alt." not in library.name:
                ctypes.CDLL(str(library))


class Place:
    """A device, threads and ranks."""

    def __init__(self, device: str, index: int | None, threads: int | None, comm: int | None) -> None:
        if device == "cuda":
            _load_nvrtc()
        self.context = _native.Context(device, index, threads, comm)

    @contextlib.contextmanager
    def together(self) -> Iterator[None]:
        """Makes a failure of the code inside, which must not communicate, one of every rank."""
        if self.context.size == 1:
            yield
            return
        complaint = None
        lacks_memory = False
        try:
            yield
        except Exception as error:
            complaint = f"rank {self.context.rank}: {error}"
            lacks_memory = isinstance(error, MemoryError)
        self.context.agree(complaint, lacks_memory)

    def everywhere(self, holds: bool) -> bool:
        return self.context.maximum([int(not holds)]) == [0]

    def require_alike(self, what: str, count: int) -> None:
        most, least = self.context.maximum([count, -count])
        require(most == -least, f"the ranks disagree on {what}: {-least} or {most}")

    def common_type(self, scalar: np.dtype[Any]) -> np.dtype[Any]:
        """The scalar type that holds those of all ranks."""
        is_complex, is_double = self.context.maximum([int(scalar.char in "FD"), int(scalar.char in "dD")])
        return np.dtype("fdFD"[2 * is_complex + is_double])

    def require_reach(self, array: Array, what: str) -> None:
        (device, index), gpu = self.context.device, gpu_of(array)
        require(
            gpu is None or (device, index) == ("cuda", gpu),
            f"{what} is on CUDA device {gpu}, but the solver runs on {device}{'' if index is None else f' {index}'}",
        )


@functools.lru_cache(maxsize=16)
def _alone(device: str, index: int | None, threads: int | None, _process: int, _thread: int) -> Place:
    """Kept, as threads and devices are slow to start. Threads do not share it, so that reports count their own work."""
    return Place(device, index, threads, None)


@functools.cache
def _attribute_key(comm_type: Any) -> Any:
    return comm_type.Create_keyval()


def place_for(device: str, index: int | None, threads: int | None, comm: Any) -> Place:
    require(isinstance(device, str), f"device must be 'cpu', 'cuda' or 'opencl', not {device!r}")
    require(
        threads is None or (isinstance(threads, numbers.Integral) and 0 < threads < 2**31),
        f"threads must be a positive integer, not {threads!r}",
    )
    if comm is None:
        return _alone(device, index, threads, os.getpid(), threading.get_ident())
    require(hasattr(comm, "py2f") and comm, f"comm must be an mpi4py communicator that is not null, not {comm!r}")
    # Our duplicates are attributes of the caller's communicator, and so are freed with it.
    key = _attribute_key(comm.__class__)
    places: dict[tuple[str, int | None, int | None], Place] | None = comm.Get_attr(key)
    if places is None:
        places = {}
        comm.Set_attr(key, places)
    if (device, index, threads) not in places:
        places[device, index, threads] = Place(device, index, threads, comm.py2f())
    return places[device, index, threads]
