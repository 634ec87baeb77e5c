"""Runs Krylith and the peers on one stored system, and checks every answer."""

import argparse
import json
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sparse

from ..contest import OUR_LIMIT, PEER_LIMIT, STOPPING, relative_residual, reported_solve
from ..launch import MPI_ON_ONE_NODE, petsc_command, run, worker
from ..results import Solve
from ..systems import write_petsc
from .cache import Stored
from .problem import Peer

TIMED_OUT = 124
# The command's status at the limit of precision. The residual then decides.
AT_THE_LIMIT = 3


@dataclass(frozen=True)
class Outcome:
    """A side is None if it gave no answer within the tolerance."""

    rows: int
    ours: Solve | None
    peer: Solve | None


class Trial:
    def __init__(self, system: Stored, scratch: Path, chosen: argparse.Namespace) -> None:
        self.system = system
        self.chosen = chosen
        self.matrix = sparse.load_npz(system.file(".npz"))
        self.b = np.load(system.file("_b.npy"))
        self.out = scratch / "x.npy"
        self.petsc_file = scratch / "system.petsc"
        self.versions: dict[str, str] = {}

    def log(self, name: str, text: str) -> None:
        print(f"{self.system.stem.name:14} {name:26} {text}", file=sys.stderr, flush=True)

    def attempt(
        self,
        name: str,
        command: list[object],
        environment: dict[str, str],
        limit: float,
        read: Callable[[dict[str, Any]], Solve],
    ) -> Solve | None:
        self.out.unlink(missing_ok=True)
        # Unlike a kill, the signal of `timeout` lets mpirun end its ranks.
        done = run(["timeout", "--foreground", "--kill-after=10", self.chosen.timeout, *command], environment)
        if done.returncode not in (0, AT_THE_LIMIT) or not self.out.exists():
            last = (done.stderr or done.stdout).strip()[-300:]
            self.log(name, "timed out" if done.returncode == TIMED_OUT else f"status {done.returncode}: {last}")
            return None
        solve = read(json.loads(done.stdout))
        residual = relative_residual(self.matrix, self.b, self.out)
        passed = residual <= limit
        figures = f"{solve.seconds:8.3f} s {solve.iterations:5} iterations, residual {residual:.1e}"
        self.log(name, figures if passed else f"{figures}: not solved")
        return solve if passed else None

    def ours(self) -> Solve | None:
        file = self.system.file
        command: list[object] = [os.environ["KRYLITH"], "solve", file(".npz"), "--rhs", file("_b.npy")]
        if file("_xyz.mtx").exists():
            command += ["--coordinates", file("_xyz.mtx")]
        command += ["--out", self.out, "--threads", self.chosen.cores, "--json"]
        return self.attempt("Krylith", command, {}, OUR_LIMIT, reported_solve)

    def pardiso(self, peer: Peer) -> tuple[list[object], dict[str, str]]:
        files = [self.system.file(".npz"), self.system.file("_b.npy"), self.out]
        command = [*worker("pardiso"), self.chosen.library, self.system.kind, *files, peer.options]
        return command, {"MKL_NUM_THREADS": str(self.chosen.cores)}

    def petsc(self, peer: Peer) -> tuple[list[object], dict[str, str]]:
        if not self.petsc_file.exists():
            write_petsc(self.matrix, self.b, self.petsc_file)
        files = {"out": self.out}
        if peer.needs:
            files[peer.needs] = self.system.file(f"_{peer.needs}.npy")
        if peer.engine == "ranks":
            options = f"{peer.options} {STOPPING}"
            return petsc_command(self.petsc_file, "solve", options, self.chosen.cores, files), MPI_ON_ONE_NODE
        threads = dict.fromkeys(("OMP_NUM_THREADS", "OMP_THREAD_LIMIT", "OPENBLAS_NUM_THREADS"), str(self.chosen.cores))
        return petsc_command(self.petsc_file, "solve", peer.options, 1, files), MPI_ON_ONE_NODE | threads

    def theirs(self, peer: Peer) -> Solve | None:
        mkl = peer.engine == "pardiso"
        if mkl and not self.chosen.library:
            self.log(peer.name, "left out: there is no MKL")
            return None

        def read(found: dict[str, Any]) -> Solve:
            self.versions["MKL" if mkl else "PETSc"] = found["version"]
            return Solve(found["seconds"], found["iterations"], peer.name)

        command, environment = self.pardiso(peer) if mkl else self.petsc(peer)
        return self.attempt(peer.name, command, environment, PEER_LIMIT, read)

    def race(self) -> Outcome:
        """After the first round, only the fastest peer runs again. Krylith must succeed in every round."""
        ours = [self.ours()]
        solved = {solve: peer for peer in self.system.peers if (solve := self.theirs(peer))}
        best = min(solved, default=None)
        theirs = [best]
        for _ in range(1, self.chosen.rounds):
            if all(ours):
                ours.append(self.ours())
            if best:
                theirs.append(self.theirs(solved[best]))
        fastest = min(filter(None, ours)) if all(ours) else None
        return Outcome(self.system.rows, fastest, min(filter(None, theirs), default=None))
