"""Where work runs."""

import contextlib
import ctypes
import functools
import importlib.util
import numbers
import os
import sys
import threading
from pathlib import Path
from typing import Any

from ._errors import require
from ._native import Context


def _load_nvrtc() -> None:
    """NVIDIA's wheels put the CUDA compiler where the system's loader does not look.

    Once loaded, each version is found by its name, and the library takes the one that suits the driver.
    """
    package = importlib.util.find_spec("nvidia")
    pattern = "*/bin/**/nvrtc*.dll" if sys.platform == "win32" else "*/lib/libnvrtc*.so.*"
    for folder in (package and package.submodule_search_locations) or []:
        for library in sorted(Path(folder).glob(pattern)):
            if ".alt." not in library.name:
                # One that is damaged, or is for another processor, must not hide the others.
                with contextlib.suppress(OSError):
                    ctypes.CDLL(str(library))


def _new_context(device: str, index: int | None, threads: int | None, comm: int | None) -> Context:
    if device == "cuda":
        _load_nvrtc()
    return Context(device, index, threads, comm)


_process = os.getpid()


def _note_fork() -> None:
    """A child has none of the threads of its parent's contexts."""
    global _process
    _process = os.getpid()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_note_fork)


@functools.lru_cache(maxsize=16)
def _alone(device: str, index: int | None, threads: int | None, process: int, thread: int) -> Context:
    """Kept, as threads and devices are slow to start. Threads do not share it, so that reports count their own work."""
    return _new_context(device, index, threads, None)


@functools.cache
def _attribute_key(comm_type: Any) -> Any:
    return comm_type.Create_keyval()


def context_for(device: str | None, gpu: int | None, threads: int | None, comm: Any) -> Context:
    """By default it is on `gpu`, the CUDA device that the caller's arrays are on, if there is one."""
    if not device:
        device = "cpu" if gpu is None else "cuda"
    else:
        require(isinstance(device, str), f"device must be 'cpu', 'cuda' or 'opencl', not {device!r}")
    index = gpu if device == "cuda" else None
    if threads is not None:
        require(
            isinstance(threads, int | numbers.Integral) and 0 < threads < 2**31,
            f"threads must be a positive integer, not {threads!r}",
        )
    if comm is None:
        return _alone(device, index, threads, _process, threading.get_ident())
    require(hasattr(comm, "py2f") and comm, f"comm must be an mpi4py communicator that is not null, not {comm!r}")
    # Our duplicates are attributes of the caller's communicator, and so are freed with it.
    key = _attribute_key(comm.__class__)
    contexts: dict[tuple[str, int | None, int | None], Context] | None = comm.Get_attr(key)
    if contexts is None:
        contexts = {}
        comm.Set_attr(key, contexts)
    if (device, index, threads) not in contexts:
        contexts[device, index, threads] = _new_context(device, index, threads, comm.py2f())
    return contexts[device, index, threads]


def require_reach(gpu: int, device: str, index: int | None, what: str) -> None:
    """For an array on this CUDA device, and a context with that device and index."""
    require(
        (device, index) == ("cuda", gpu),
        f"{what} is on CUDA device {gpu}, but the solver runs on {device}{'' if index is None else f' {index}'}",
    )
