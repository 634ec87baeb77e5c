"""Compiles every program in a kernel cache again: with a given NVRTC, and with clang for an AMD GPU."""

import argparse
import ctypes
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path


def nvrtc_faults(nvrtc: ctypes.CDLL, source: bytes) -> str:
    """For the oldest architecture that Krylith takes."""
    program = ctypes.c_void_p()
    if status := nvrtc.nvrtcCreateProgram(ctypes.byref(program), source, b"krylith.cu", 0, None, None):
        return f"NVRTC gave the status {status}"
    options = (ctypes.c_char_p * 2)(b"--gpu-architecture=sm_70", b"--fmad=false")
    status = nvrtc.nvrtcCompileProgram(program, len(options), options)
    size = ctypes.c_size_t()
    nvrtc.nvrtcGetProgramLogSize(program, ctypes.byref(size))
    log = ctypes.create_string_buffer(size.value)
    nvrtc.nvrtcGetProgramLog(program, log)
    nvrtc.nvrtcDestroyProgram(ctypes.byref(program))
    return f"NVRTC gave the status {status}: {log.value.decode()}" if status else ""


def clang_faults(source: bytes) -> str:
    """Machine code for an MI200, with ROCm's library, in the language version that ROCm's OpenCL offers."""
    library = next(Path("/usr/lib").glob("*/amdgcn/bitcode"))
    target = ["--target=amdgcn-amd-amdhsa", "-mcpu=gfx90a", f"--rocm-device-lib-path={library}"]
    language = ["-x", "cl", "-cl-std=CL2.0", "-cl-fp32-correctly-rounded-divide-sqrt"]
    command = ["clang-15", *target, *language, "-w", "-O2", "-c", "-o", os.devnull, "-"]
    done = subprocess.run(command, input=source, capture_output=True)
    return f"clang gave the status {done.returncode}: {done.stderr.decode()}" if done.returncode else ""


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cache", type=Path)
    parser.add_argument("--nvrtc", required=True, help="the path of libnvrtc")
    arguments = parser.parse_args()
    nvrtc = ctypes.CDLL(arguments.nvrtc)

    def faults(path: Path) -> str:
        source = path.read_bytes().partition(b"\0")[0]
        found = nvrtc_faults(nvrtc, source) + clang_faults(source)
        return found and f"{path.name}: {found}"

    paths = sorted(arguments.cache.glob("*.kernel"))
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as threads:
        failures = list(filter(None, threads.map(faults, paths)))
    print(*failures, f"Both compiled {len(paths) - len(failures)} of {len(paths)} programs.", sep="\n")
    return 1 if failures or not paths else 0


if __name__ == "__main__":
    sys.exit(main())
