"""Operators on grids and graphs, and their assembly."""

from collections.abc import Sequence
from functools import reduce

import numpy as np
import scipy.sparse as sparse
from scipy.ndimage import gaussian_filter

from ...systems import Sparse
from ..problem import Array, Random

Shape = tuple[int, ...]


def scaled(scale: float, *sides: int) -> Shape:
    """The sides of a box with `scale` times the cells."""
    return tuple(max(3, round(side * scale ** (1 / len(sides)))) for side in sides)


def noise(random: Random, shape: Shape, width: float | Sequence[float]) -> Array:
    """A Gaussian field of unit variance, correlated over so many cells."""
    field = gaussian_filter(random.standard_normal(shape), width)
    return (field - field.mean()) / field.std()


def centres(shape: Shape) -> Array:
    """A row for each cell, in the unit box."""
    return (np.indices(shape).reshape(len(shape), -1).T + 0.5) / shape


def diagonal(values: Array) -> Sparse:
    return sparse.diags_array(np.ravel(values))


def on_axis(shape: Sequence[int], axis: int, factor: Sparse) -> Sparse:
    factors = [factor if other == axis else sparse.eye_array(side) for other, side in enumerate(shape)]
    return reduce(lambda a, b: sparse.kron(a, b, "csr"), factors)


def difference(points: int) -> Sparse:
    """From the points of a line to the gaps between them."""
    return sparse.eye_array(points - 1, points, k=1, format="csr") - sparse.eye_array(points - 1, points)


def neighbours(shape: Shape) -> tuple[Array, Array, Array]:
    """For each inner face: the cell behind, the cell ahead, and the axis."""
    cells = np.arange(np.prod(shape)).reshape(shape)
    tails = [cells.take(range(side - 1), axis).ravel() for axis, side in enumerate(shape)]
    axes = np.repeat(range(len(shape)), [len(each) for each in tails])
    behind = np.concatenate(tails)
    return behind, behind + np.array(cells.strides)[axes] // cells.itemsize, axes


def assemble(unknowns: Array, elements: Array) -> Sparse:
    """Sums element matrices. `unknowns` has a row for each element."""
    width = unknowns.shape[1]
    unknowns = unknowns.astype(np.int32)
    places = (unknowns.repeat(width, axis=1).ravel(), np.tile(unknowns, width).ravel())
    return sparse.coo_array((elements.ravel(), places)).tocsr()


def unknowns_of(nodes: Array, size: int) -> Array:
    """The unknowns of each row of nodes, with `size` of them in a node."""
    return (size * nodes[:, :, None] + np.arange(size)).reshape(len(nodes), -1)


def conservation(tails: Array, heads: Array, by_tail: Array, by_head: Array) -> Sparse:
    """The Jacobian of the net outflow, from the derivatives of each edge's flux: numbers or square blocks."""
    if by_tail.ndim == 1:
        return conservation(tails, heads, by_tail[:, None, None], by_head[:, None, None])
    elements = np.block([[by_tail, by_head], [-by_tail, -by_head]])
    return assemble(unknowns_of(np.column_stack([tails, heads]), by_tail.shape[1]), elements)


def block_diagonal(blocks: Array) -> Sparse:
    return sparse.bsr_array((blocks, np.arange(len(blocks)), np.arange(len(blocks) + 1))).tocsr()


def fixed(matrix: Sparse, held: Array) -> Sparse:
    """Replaces the rows and columns of held unknowns by their diagonal entries."""
    free = diagonal(1.0 - held)
    return free @ matrix @ free + diagonal(held * matrix.diagonal())


def part(matrix: Sparse, unknowns: Array) -> Sparse:
    return sparse.csr_array(matrix)[unknowns][:, unknowns]


def staggered(shape: Shape) -> tuple[list[Shape], list[Sparse], Array]:
    """The shapes of the faces along each axis, their parts of the divergence, and an order of faces and cells.

    That order goes plane by plane, so that ranks which split the rows also split the box.
    """
    faces = [tuple(side + (other == axis) for other, side in enumerate(shape)) for axis in range(len(shape))]
    divergence = [on_axis(shape, axis, difference(side + 1)) for axis, side in enumerate(shape)]
    planes = np.concatenate([np.indices(each)[0].ravel() for each in (*faces, shape)])
    return faces, divergence, np.argsort(planes, kind="stable")
