"""The benchmark's linear systems. `side` is the number of cells along the scalar problems' cube."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sparse
from numpy.typing import NDArray
from scipy.spatial import KDTree

Floats = NDArray[np.float64]
Sparse = Any


@dataclass(frozen=True)
class System:
    description: str
    matrix: Sparse
    symmetric: bool
    block_size: int = 1
    coordinates: Floats | None = None


def seeded() -> np.random.Generator:
    return np.random.default_rng(2718)


def along(axis: int, side: int, factor: Sparse) -> Sparse:
    """A one-dimensional operator, applied along one axis of a cube."""
    factors = [factor if other == axis else sparse.eye_array(side) for other in range(3)]
    return reduce(lambda a, b: sparse.kron(a, b, "csr"), factors)


def balance(conductivity: Floats, speeds: Callable[[int, Floats], Floats] | None = None) -> Sparse:
    """The net flux out of each cell of a cube with zero outside, by diffusion and upwinded flow.

    `speeds` gives the velocity along an axis at the cell faces, whose coordinates run from 0 to 1.
    """
    side = len(conductivity)
    terms = []
    for axis in range(3):
        behind, ahead = (along(axis, side, sparse.eye_array(side + 1, side, k=k)) for k in (-1, 0))
        beside = behind + ahead
        faces = beside.sum(axis=1) / (beside @ (1 / conductivity.ravel()))
        flux = sparse.diags_array(faces) @ (behind - ahead)
        if speeds:
            shape = [side + (other == axis) for other in range(3)]
            speed = speeds(axis, np.indices(shape).reshape(3, -1) / side)
            flux += sparse.diags_array(speed.clip(min=0)) @ behind + sparse.diags_array(speed.clip(max=0)) @ ahead
        terms.append((behind - ahead).T.tocsr() @ flux)
    return sum(terms)


def patches(shape: tuple[int, ...], patch: tuple[int, ...], decades: float) -> Floats:
    """A field whose boxes of cells have random sizes, spread over so many powers of ten."""
    coarse = seeded().uniform(0, decades, [-(-n // p) for n, p in zip(shape, patch, strict=True)])
    exponents = np.kron(coarse, np.ones(patch))[tuple(slice(n) for n in shape)]
    return np.asarray(10**exponents * seeded().uniform(0.8, 1.25, shape), dtype=np.float64)


def poisson(side: int) -> System:
    return System("7-point Laplacian with constant coefficients", balance(np.ones((side,) * 3)), symmetric=True)


def porous(side: int) -> System:
    matrix = balance(patches((side,) * 3, (3, 10, 10), decades=3))
    return System("7-point flow through layered rock, with jumps of up to 1,000", matrix, symmetric=True)


def cloud(side: int) -> System:
    points = seeded().random((side**3 * 2 // 5, 3))
    count = len(points)
    distances, nearest = (found[:, 1:] for found in KDTree(points).query(points, k=13, workers=-1))
    weights = np.exp(-((distances / distances.mean()) ** 2))
    links = sparse.csr_array((weights.ravel(), nearest.ravel(), np.arange(count + 1) * 12), (count, count))
    links = links.maximum(links.T)
    grounded = np.abs(points - 0.5).max(axis=1) > 0.5 - 1 / side
    matrix = (sparse.diags_array(links.sum(axis=1) + grounded) - links).tocsr()
    order = sparse.csgraph.reverse_cuthill_mckee(matrix, symmetric_mode=True)
    description = "Laplacian of random points' 12 nearest neighbours, in reverse Cuthill-McKee order"
    return System(description, matrix[order][:, order], symmetric=True)


def brick_stiffness() -> Floats:
    """A unit trilinear element with Poisson's ratio 1/4, as (node, node, direction, direction)."""
    mass, mixed = np.array([[2, 1], [1, 2]]) / 6, np.array([[-1, -1], [1, 1]]) / 2
    integrals = [[mass, mixed.T], [mixed, np.array([[1, -1], [-1, 1]])]]

    def slopes(i: int, j: int) -> Any:
        return reduce(np.kron, [integrals[axis == i][axis == j] for axis in range(3)])

    shear = sum(slopes(axis, axis) for axis in range(3))
    entries = [[slopes(i, j) + slopes(j, i) + (i == j) * shear for j in range(3)] for i in range(3)]
    return np.array(entries).transpose(2, 3, 0, 1)


def bracket(side: int) -> System:
    cells = (side * 2 // 5, side * 17 // 50, side * 17 // 50)
    nodes = np.arange(np.prod(np.add(cells, 1))).reshape(np.add(cells, 1))
    corners = np.lib.stride_tricks.sliding_window_view(nodes, (2, 2, 2)).reshape(-1, 8).astype(np.int32)
    pairs = (corners.repeat(8, axis=1).ravel(), np.tile(corners, 8).ravel())
    moduli, element, clamped = patches(cells, (4, 4, 4), decades=1), brick_stiffness(), nodes[0].size
    parts = [
        sparse.coo_array((np.outer(moduli, element[:, :, i, j]).ravel(), pairs)).tocsr()[clamped:, clamped:]
        for i, j in np.ndindex(3, 3)
    ]
    blocks = np.stack([part.data for part in parts], axis=1).reshape(-1, 3, 3)
    matrix = sparse.bsr_array((blocks, parts[0].indices, parts[0].indptr))
    coordinates = np.argwhere(nodes >= clamped).astype(np.float64)
    description = "elasticity of a composite block on trilinear bricks, clamped at one end"
    return System(description, (matrix + matrix.T) / 2, symmetric=True, block_size=3, coordinates=coordinates)


def vortices(axis: int, place: Floats) -> Floats:
    """The Arnold-Beltrami-Childress flow, which has no divergence."""
    angles = 2 * np.pi * place
    speeds: Floats = 1.5 * (np.sin(angles[axis - 1]) + np.cos(angles[axis - 2]))
    return speeds


def plume(side: int) -> System:
    matrix = balance(patches((side,) * 3, (8, 8, 8), decades=0.5) / 2, vortices)
    return System("7-point convection and diffusion in a field of vortices", matrix, symmetric=False)


def reactor(side: int) -> System:
    species, shape = 5, (side * 11 // 25,) * 3
    transport = balance(patches(shape, (4, 4, 4), decades=1), vortices)
    mobility = np.diag(np.geomspace(0.3, 3, species)) + 0.01
    count = transport.shape[0]
    rates = seeded().uniform(0, 20, (count, species, species))
    exchange = -rates
    exchange[:, range(species), range(species)] += rates.sum(axis=1)
    reactions = sparse.bsr_array((exchange, np.arange(count), np.arange(count + 1)))
    matrix = sparse.kron(transport, mobility, "bsr") + reactions
    return System("five species that flow, diffuse and react", matrix, symmetric=False, block_size=species)


SYSTEMS = {make.__name__: make for make in (poisson, porous, cloud, bracket, plume, reactor)}


@dataclass(frozen=True)
class Saved:
    """A system on disk: `path` holds the matrix and then b, in PETSc's binary format."""

    system: System
    matrix: Sparse
    b: Floats
    path: Path
    coordinates: Path | None


def write_petsc(matrix: Sparse, b: Floats, path: Path) -> None:
    rows = matrix.shape[0]
    matrix_class, vector_class = 1211216, 1211214
    head = [[matrix_class, rows, rows, matrix.nnz], np.diff(matrix.indptr), matrix.indices]
    with path.open("wb") as file:
        for integers, reals in ((np.concatenate(head), matrix.data), (np.array([vector_class, rows]), b)):
            integers.astype(">i4").tofile(file)
            reals.astype(">f8").tofile(file)


def save(system: System, folder: Path) -> Saved:
    matrix = sparse.csr_array(system.matrix)
    matrix.sort_indices()
    b, path = seeded().random(matrix.shape[0]), folder / "system.petsc"
    write_petsc(matrix, b, path)
    if system.coordinates is None:
        return Saved(system, matrix, b, path, None)
    np.save(folder / "coordinates.npy", np.ascontiguousarray(system.coordinates))
    return Saved(system, matrix, b, path, folder / "coordinates.npy")
