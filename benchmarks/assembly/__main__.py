"""Times assembly beside PETSc's, checks that all matrices have the same bits, and prints a table for each mesh."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from .meshes import MESHES

MEBIBYTE = 2**20


@dataclass
class Figures:
    first: float
    again: float
    peak: int
    digests: set[tuple[int, ...]]


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="benchmarks/assembly/run", description=__doc__)
    parser.add_argument("--mesh", action="append", choices=list(MESHES), help="only this one; may be repeated")
    parser.add_argument("--side", type=int, default=40, help="cells along a side, doubled if scalar (default: 40)")
    parser.add_argument("--threads", type=int, default=2, help="ours, beside one (default: %(default)s)")
    parser.add_argument("--rounds", type=int, default=3, help="a time is the best of so many runs (default: 3)")
    parser.add_argument("--clock", choices=["wall", "cpu"], default="wall", help="cpu sums all threads (default: wall)")
    chosen = parser.parse_args()
    if min(chosen.side, chosen.threads, chosen.rounds) < 1:
        parser.error("--side, --threads and --rounds must be at least 1")
    return chosen


def compile_petsc(folder: Path) -> str:
    program = str(folder / "petsc")
    source = str(Path(__file__).with_name("petsc.c"))
    libraries = [f"-L{sys.prefix}/lib", f"-Wl,-rpath,{sys.prefix}/lib", "-lpetsc", "-lmpi"]
    subprocess.run(["cc", "-O3", f"-I{sys.prefix}/include", source, *libraries, "-o", program], check=True)
    return program


def measure(command: list[str], rounds: int, clock: str) -> Figures:
    runs = [json.loads(subprocess.check_output(command)) for _ in range(rounds)]
    return Figures(
        first=min(run["first"][clock] for run in runs),
        again=min(times[clock] for run in runs for times in run["again"]),
        peak=max(run["peak"] for run in runs),
        digests={tuple(run["digests"]) for run in runs},
    )


def compare(name: str, chosen: argparse.Namespace, petsc: str, path: Path) -> None:
    mesh = MESHES[name](chosen.side)
    csr = mesh.write(path)
    ours = [os.environ["KRYLITH_ASSEMBLY"], str(path)]
    commands = {"PETSc, `MatSetValues`": [petsc, str(path), "aij"]}
    if mesh.block_size > 1:
        commands["PETSc, `MatSetValuesBlocked` on BAIJ"] = [petsc, str(path), "baij"]
    commands["`Assembly`, 1 thread"] = [*ours, "calls", "1"]
    commands["`ElementAssembly`, 1 thread"] = [*ours, "elements", "1"]
    if chosen.threads > 1:
        commands[f"`ElementAssembly`, {chosen.threads} threads"] = [*ours, "elements", str(chosen.threads)]

    print(f"\n{name}: {len(mesh.elements):,} elements, block size {mesh.block_size}, {csr / MEBIBYTE:.0f} MiB as CSR\n")
    print("| | First (s) | Again (s) | Peak (MiB) | Peak / CSR |\n|---|--:|--:|--:|--:|")
    digests: set[tuple[int, ...]] = set()
    for label, command in commands.items():
        found = measure(command, chosen.rounds, chosen.clock)
        memory = f"{found.peak / MEBIBYTE:.0f} | {found.peak / csr:.2f}"
        print(f"| {label} | {found.first:.3f} | {found.again:.3f} | {memory} |", flush=True)
        digests |= found.digests
        if len(digests) > 1:
            sys.exit(f"{name}: the matrices of {label} differ from those before")


def main() -> None:
    chosen = arguments()
    with tempfile.TemporaryDirectory() as folder:
        petsc = compile_petsc(Path(folder))
        for name in chosen.mesh or MESHES:
            compare(name, chosen, petsc, Path(folder, "mesh"))
    print("\nAll matrices have the same bits as PETSc's.")


if __name__ == "__main__":
    main()
