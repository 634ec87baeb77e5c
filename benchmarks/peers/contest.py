"""Runs both sides on one system."""

import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sparse

from .launch import MPI_ON_ONE_NODE, petsc_command, report, worker
from .results import Kernel, Race, Solve
from .systems import Saved, Sparse

RTOL = 1e-8
# PETSc stops on its recurrence, which can drift a little from the true residual.
OUR_LIMIT, PEER_LIMIT = 1.05 * RTOL, 2 * RTOL
STOPPING = f"-ksp_rtol {RTOL} -ksp_norm_type unpreconditioned -ksp_max_it 5000"
BOOMER = {"agg_nl": 1, "coarsen_type": "HMIS", "interp_type": "ext+i", "P_max": 4, "strong_threshold": 0.25}


def boomer(prefix: str = "", **changes: object) -> str:
    settings = (f"-{prefix}pc_hypre_boomeramg_{key} {value}" for key, value in (BOOMER | changes).items())
    return f"-{prefix}pc_type hypre {' '.join(settings)}"


HYPRE = boomer()
ICC = "-ksp_type cg -pc_type bjacobi -sub_pc_type icc"


def relative_residual(matrix: Sparse, b: Any, solution: Path) -> float:
    return float(np.linalg.norm(b - matrix @ np.load(solution).ravel()) / np.linalg.norm(b))


def reported_solve(found: dict[str, Any]) -> Solve:
    """What the JSON of `krylith solve` tells."""
    solver = f"{found['method']} + {found['preconditioner']}".removesuffix(" + none")
    return Solve(found["setup_seconds"] + found["solve_seconds"], found["iterations"], solver)


@dataclass
class Contest:
    saved: Saved
    program: str
    cores: int
    rounds: int
    mkl: Path | None
    versions: dict[str, str] = field(default_factory=dict)

    def krylith(self, verb: str, *words: object) -> dict[str, Any]:
        return report([self.program, verb, self.saved.path, *words, "--threads", self.cores, "--json"])

    def petsc(self, job: str, options: str, ranks: int) -> dict[str, Any]:
        files = {"coordinates": self.saved.coordinates} if self.saved.coordinates and "gamg" in options else {}
        found = report(petsc_command(self.saved.path, job, options, ranks, files), MPI_ON_ONE_NODE)
        self.versions["PETSc"] = found["version"]
        return found

    def stored_as(self, kind: str) -> str:
        size = self.saved.system.block_size
        return f"-mat_type {kind} -matload_block_size {size}" if size > 1 else ""

    def kernels(self) -> tuple[Kernel, Kernel | None, Kernel]:
        """The product, the lower solve if there is MKL, and ILU(0)."""
        ours = self.krylith("bench", "--block-size", self.saved.system.block_size)
        products, lower = {"PETSc": self.petsc("product", self.stored_as("baij"), self.cores)["seconds"]}, None
        ilu = self.petsc("preconditioner", f"-pc_type ilu {self.stored_as('baij')}", ranks=1)["seconds"]
        if self.mkl:
            path = self.saved.path.with_suffix(".npz")
            sparse.save_npz(path, self.saved.matrix, compressed=False)
            threads = {"MKL_NUM_THREADS": str(self.cores), "MKL_THREADING_LAYER": "GNU"}
            mkl = report([*worker("mkl"), self.mkl, path], threads)
            products["MKL"], self.versions["MKL"] = mkl["product"], mkl["version"]
            lower = Kernel(ours["lower_solve_seconds"], {"MKL": mkl["lower_solve"]})
        return Kernel(ours["spmv_seconds"], products), lower, Kernel(ours["ilu0_apply_seconds"], {"PETSc": ilu})

    def our_solve(self, words: list[object]) -> Solve:
        saved, out = self.saved, self.saved.path.with_name("x.npy")
        found = self.krylith("solve", *words, "--rtol", RTOL, "--out", out)
        residual = relative_residual(saved.matrix, saved.b, out)
        if not residual <= OUR_LIMIT:
            sys.exit(f"Krylith reported success, but the relative residual is {residual:.1e}")
        return reported_solve(found)

    def race(self, words: list[object], settings: dict[str, str]) -> Race:
        """After the first round, only PETSc's fastest setting runs again."""
        ours, peers = [], []
        for _ in range(self.rounds):
            ours.append(self.our_solve(words))
            for name, options in settings.items():
                found = self.petsc("solve", f"{options} {STOPPING}", self.cores)
                if found["residual"] <= PEER_LIMIT:
                    peers.append(Solve(found["seconds"], found["iterations"], name))
            if not peers:
                sys.exit(f"PETSc did not solve the system with {' or '.join(settings)}")
            settings = {min(peers).solver: settings[min(peers).solver]}
        return Race(min(ours), min(peers))

    def same_method(self) -> Race:
        system = self.saved.system
        method, ksp = ("cg", "cg") if system.symmetric else ("bicgstab", "bcgs")
        pc = "pbjacobi" if system.block_size > 1 else "jacobi"
        words: list[object] = ["--method", method, "--pc", pc, "--block-size", system.block_size]
        return self.race(words, {f"{ksp} + {pc}": f"-ksp_type {ksp} -pc_type {pc} {self.stored_as('baij')}"})

    def no_options(self) -> Race:
        system, coordinates = self.saved.system, self.saved.coordinates
        ilu = {"bcgs + ILU(0)": f"-ksp_type bcgs -pc_type bjacobi {self.stored_as('baij')}"}
        if coordinates:
            settings = {
                "cg + ICC(0)": f"{ICC} {self.stored_as('sbaij')} -mat_ignore_lower_triangular 1",
                "cg + GAMG": f"-ksp_type cg -pc_type gamg {self.stored_as('aij')}",
            }
        elif system.symmetric:
            settings = {"cg + ICC(0)": ICC, "cg + BoomerAMG": f"-ksp_type cg {HYPRE}"}
        elif system.block_size > 1:
            settings = ilu
        else:
            settings = {**ilu, "bcgs + BoomerAMG": f"-ksp_type bcgs {HYPRE}"}
        return self.race(["--coordinates", coordinates] if coordinates else [], settings)
