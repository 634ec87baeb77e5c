"""The meshes of a cube, and the file in which both programs get them."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import scipy.sparse
from numpy.typing import NDArray

Indices = NDArray[np.int64]

# Corners of a cell, by the bits of their offsets along the three axes.
HEXAHEDRON = [[0, 1, 3, 2, 4, 5, 7, 6]]
PRISMS = [[0, 1, 3, 4, 5, 7], [0, 3, 2, 4, 7, 6]]
TETRAHEDRA = [[0, 1, 3, 7], [0, 1, 5, 7], [0, 2, 3, 7], [0, 2, 6, 7], [0, 4, 5, 7], [0, 4, 6, 7]]


@dataclass
class Mesh:
    block_size: int
    # A row of nodes for each element, padded with -1.
    elements: Indices

    def shuffled(self) -> "Mesh":
        """With the elements in a random order, and the nodes numbered at random."""
        random = np.random.default_rng(1)
        numbers = np.append(random.permutation(int(self.elements.max()) + 1), -1)
        return Mesh(self.block_size, numbers[random.permutation(self.elements)])

    def write(self, path: Path) -> int:
        """Writes a header, the offsets, the nodes and PETSc's preallocation. Returns the matrix's bytes as CSR."""
        present = self.elements >= 0
        starts = np.append(0, present.sum(axis=1).cumsum())
        nodes = self.elements[present]
        incidence = scipy.sparse.csr_array((np.ones(len(nodes), dtype=bool), nodes, starts))
        neighbours = np.diff((incidence.T @ incidence).tocsr().indptr)
        header = [len(neighbours), self.block_size, *self.elements.shape]
        np.concatenate([header, starts, nodes, neighbours]).astype(np.int32).tofile(path)
        return 12 * int(neighbours.sum()) * self.block_size**2 + 8 * len(neighbours) * self.block_size


def cube(side: int, block_size: int, *splits: list[list[int]]) -> Mesh:
    """A cube of cells, whose slabs are split into elements in each of these ways."""
    nodes = np.arange((side + 1) ** 3).reshape((side + 1,) * 3)
    offsets = nodes[:2, :2, :2].ravel()
    cells = nodes[:-1, :-1, :-1].reshape(-1, 1) + offsets
    widest = max(len(split[0]) for split in splits)
    slabs = []
    for slab, split in zip(np.array_split(cells, len(splits)), splits, strict=True):
        elements = slab[:, split].reshape(-1, len(split[0]))
        slabs.append(np.pad(elements, ((0, 0), (0, widest - len(split[0]))), constant_values=-1))
    return Mesh(block_size, np.concatenate(slabs))


MESHES: dict[str, Callable[[int], Mesh]] = {
    "hexahedra": lambda side: cube(side, 3, HEXAHEDRON),
    "mixed-shuffled": lambda side: cube(side, 3, HEXAHEDRON, PRISMS, TETRAHEDRA).shuffled(),
    "scalar-hexahedra": lambda side: cube(2 * side, 1, HEXAHEDRON),
    "scalar-tetrahedra": lambda side: cube(2 * side, 1, TETRAHEDRA),
    "scalar-shuffled": lambda side: cube(2 * side, 1, TETRAHEDRA).shuffled(),
}
