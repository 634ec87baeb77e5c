"""Finite elements: multilinear ones on mapped grids, and linear triangles."""

from functools import reduce

import numpy as np
from scipy.spatial import Delaunay

from ...systems import Sparse
from ..problem import Array, Random
from .grids import Shape, assemble, unknowns_of


def lattice(cells: Shape) -> Array:
    """The nodes of the unit box, as (axis, i, j, ...)."""
    return np.array(np.meshgrid(*(np.linspace(0, 1, side + 1) for side in cells), indexing="ij"))


class Bricks:
    """Quadrilaterals or hexahedra with two Gauss points an axis. `places` is laid out like `lattice`."""

    def __init__(self, places: Array) -> None:
        dimensions = len(places)
        self.points = places.reshape(dimensions, -1).T
        numbers = np.arange(len(self.points)).reshape(places.shape[1:])
        windows = np.lib.stride_tricks.sliding_window_view(numbers, (2,) * dimensions)
        self.nodes = windows.reshape(-1, 2**dimensions)
        line = (1 + np.array([[1, -1], [-1, 1]]) / np.sqrt(3)) / 2
        slope = np.array([[-1, 1], [-1, 1]])
        axes = range(dimensions)
        reference = np.stack([reduce(np.kron, [slope if a == b else line for b in axes]) for a in axes], axis=2)
        jacobians = self.points[self.nodes].transpose(0, 2, 1)[:, None] @ reference
        # Indexed by Gauss point and node; by element and Gauss point; and by element, Gauss point, node and axis.
        self.values = reduce(np.kron, [line] * dimensions)
        self.weights = np.abs(np.linalg.det(jacobians)) / 2**dimensions
        self.slopes = reference @ np.linalg.inv(jacobians)

    def integral(self, left: Array, right: Array) -> Array:
        """Element matrices from factors that are indexed by element, Gauss point and unknown."""
        return (self.weights[:, :, None] * left).transpose(0, 2, 1) @ right

    def laplacian(self) -> Array:
        return sum(self.integral(slope, slope) for slope in np.moveaxis(self.slopes, 3, 0))

    def divergence(self) -> Array:
        return self.slopes.reshape(*self.weights.shape, -1)

    def elasticity(self, young: Array, poisson: float) -> Array:
        """The change of volume is averaged over each element, which keeps it from locking."""
        divergence = self.divergence()
        products = self.integral(divergence, divergence)
        crossed = products.reshape(-1, 8, 3, 8, 3).transpose(0, 1, 4, 3, 2).reshape(products.shape)
        shear = np.kron(self.laplacian(), np.eye(3)) + crossed - 2 / 3 * products
        swelling = (self.weights[:, :, None] * divergence).sum(axis=1)
        bulk = swelling[:, :, None] * swelling[:, None] / self.weights.sum(axis=1)[:, None, None]
        return np.reshape(young, (-1, 1, 1)) * (shear / (2 + 2 * poisson) + bulk / (3 - 6 * poisson))

    def matrix(self, elements: Array) -> Sparse:
        return assemble(unknowns_of(self.nodes, elements.shape[1] // self.nodes.shape[1]), elements)


def rigid_modes(points: Array, kept: Array) -> Array:
    """Orthonormal rows, over the unknowns that are kept."""
    shifts = [np.tile(axis, len(points)) for axis in np.eye(3)]
    turns = [np.cross(axis, points).ravel() for axis in np.eye(3)]
    return np.linalg.qr(np.column_stack(shifts + turns)[kept])[0].T


def triangles(random: Random, shape: Shape) -> tuple[Array, Array]:
    """Points about one apart, and their Delaunay triangles. Points stay on the sides, which avoids slivers."""
    points = np.indices(shape).reshape(2, -1).T.astype(float)
    inner = (points > 0) & (points < np.subtract(shape, 1))
    points += inner * random.uniform(-0.4, 0.4, points.shape)
    return points, Delaunay(points).simplices
