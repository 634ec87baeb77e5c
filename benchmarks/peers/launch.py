"""Starts the processes that are timed."""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

MPI_ON_ONE_NODE = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_pml": "ob1",
    "OMP_NUM_THREADS": "1",
}


def run(command: list[object], environment: dict[str, str] | None = None) -> subprocess.CompletedProcess[str]:
    words = [str(word) for word in command]
    variables = {**os.environ, "OPENBLAS_NUM_THREADS": "1", **(environment or {})}
    return subprocess.run(words, env=variables, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)


def report(command: list[object], environment: dict[str, str] | None = None) -> dict[str, Any]:
    """The JSON that the command prints. Its failure ends the benchmark."""
    done = run(command, environment)
    if done.returncode != 0:
        sys.exit(f"`{' '.join(done.args)}` ended with status {done.returncode}:\n{done.stderr or done.stdout}")
    return dict(json.loads(done.stdout))


def worker(name: str) -> list[object]:
    return [sys.executable, "-B", "-m", f"peers.{name}_worker"]


def petsc_command(path: Path, job: str, options: str, ranks: int, files: dict[str, Path]) -> list[object]:
    mpirun = [Path(sys.prefix, "bin/mpirun"), "--oversubscribe", "--bind-to", "none", "-n", ranks]
    return [*mpirun, *worker("petsc"), path, job, options, *(f"{name}={file}" for name, file in files.items())]
