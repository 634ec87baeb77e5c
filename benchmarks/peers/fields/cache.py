"""Keeps each system on disk, in files that the command reads."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import scipy.io
import scipy.sparse as sparse

from ..pardiso import DEFINITE, INDEFINITE
from .problem import Peer, Problem
from .systems import FIELDS


@dataclass(frozen=True)
class Stored:
    stem: Path
    rows: int
    kind: int
    peers: list[Peer]

    def file(self, ending: str) -> Path:
        return Path(f"{self.stem}{ending}")


def fingerprint() -> str:
    """It changes with the generators and the settings, so that no stale system is timed."""
    here = Path(__file__).parent
    sources = [*sorted(here.glob("systems/*.py")), here / "settings.py", here / "cache.py", here.parent / "contest.py"]
    return hashlib.sha256(b"".join(source.read_bytes() for source in sources)).hexdigest()


def write(problem: Problem, stem: Path) -> None:
    matrix = sparse.csr_array(problem.matrix)
    if problem.kind in (DEFINITE, INDEFINITE):
        # Some peers read one triangle, so all must agree on the other to the last bit.
        matrix = (matrix + matrix.T) / 2
    matrix.sum_duplicates()
    matrix = sparse.csr_array((matrix.data, matrix.indices.astype(np.int32), matrix.indptr.astype(np.int32)))
    sparse.save_npz(f"{stem}.npz", matrix, compressed=False)
    for name, array in {"b": problem.b, "modes": problem.modes, "labels": problem.labels}.items():
        if array is not None:
            np.save(f"{stem}_{name}.npy", array)
    Path(f"{stem}_xyz.mtx").unlink(missing_ok=True)
    if problem.coordinates is not None:
        scipy.io.mmwrite(f"{stem}_xyz.mtx", problem.coordinates)


def stored(name: str, scale: float, seed: int, cache: Path) -> Stored:
    stem = cache / f"scale-{scale:g}-seed-{seed}" / name
    index = stem.with_suffix(".json")
    if not index.exists() or json.loads(index.read_text())["fingerprint"] != fingerprint():
        stem.parent.mkdir(parents=True, exist_ok=True)
        # The index comes last, so an interrupted run leaves nothing that looks complete.
        index.unlink(missing_ok=True)
        problem = FIELDS[name](np.random.default_rng(seed), scale)
        write(problem, stem)
        facts = {"fingerprint": fingerprint(), "rows": len(problem.b), "kind": problem.kind, "peers": problem.peers}
        index.write_text(json.dumps(facts))
    found = json.loads(index.read_text())
    return Stored(stem, found["rows"], found["kind"], [Peer(*peer) for peer in found["peers"]])
