"""Graphs without a mesh."""

import numpy as np
import scipy.sparse as sparse

from ...pardiso import GENERAL
from ..problem import Problem, Random
from ..settings import BCGS_JACOBI, GMRES_SOR, KLU, PARDISO, ilu
from .elements import triangles
from .grids import conservation, diagonal, part, scaled


def powerflow(random: Random, scale: float) -> Problem:
    """Power systems: the polar Jacobian of a grid with 1.3 lines a bus, where a tenth of the buses hold a voltage."""
    shape = scaled(scale, 500, 400)
    points, corners = triangles(random, shape)
    count = len(points)
    near = sparse.coo_array((np.ones(corners.size), (corners.ravel(), np.roll(corners, 1, axis=1).ravel())))
    near = sparse.triu(near + near.T, format="coo")
    near.data = random.uniform(1, 2, near.nnz)
    tree = sparse.csgraph.minimum_spanning_tree(near).tocoo()
    loops = random.choice(near.nnz, count * 45 // 100, replace=False)
    tails = np.concatenate([tree.row, near.row[loops]])
    heads = np.concatenate([tree.col, near.col[loops]])
    lines = 1 / (10 ** random.uniform(-3, -1, len(tails)) * (random.uniform(0.05, 0.5, len(tails)) + 1j))
    admittance = conservation(tails, heads, lines, -lines)
    # Small differences between neighbours, as near a solution.
    voltage = (1 + 1e-5 * random.standard_normal(count)) * np.exp(0.2j * np.sin(points / 100).sum(axis=1))
    power = diagonal(voltage * (admittance @ voltage).conj())
    mutual = diagonal(voltage) @ (admittance @ diagonal(voltage)).conj()
    by_angle, by_size = 1j * (power - mutual), (power + mutual) @ diagonal(1 / abs(voltage))
    matrix = sparse.block_array([[by_angle.real, by_size.real], [by_angle.imag, by_size.imag]])
    buses = np.delete(np.arange(count), count // 2)
    kept = np.concatenate([buses, count + buses[random.random(count - 1) > 0.1]])
    return Problem(part(matrix, kept), 0.01 * random.standard_normal(len(kept)), GENERAL, [KLU, PARDISO])


def pagerank(random: Random, scale: float) -> Problem:
    """Web search: PageRank with damping 0.95. Most links stay within a site, and the rest favour a few pages."""
    count = round(600_000 * scale)
    sizes = (5 * (1 + random.pareto(1.2, count))).astype(int).clip(max=count // 50)
    sizes = np.diff(np.minimum(np.cumsum(sizes), count), prepend=0)
    first, size = np.repeat(np.cumsum(sizes) - sizes, sizes), np.repeat(sizes, sizes)
    tails = np.repeat(np.arange(count), random.geometric(1 / 9, count) - 1)
    local = first[tails] + (size[tails] * random.random(len(tails)) ** 2).astype(int)
    remote = random.permutation(count)[(count * random.random(len(tails)) ** 4).astype(int)]
    leaving = (random.random(count) ** 4 * 0.5)[first[tails]]
    heads = np.where(random.random(len(tails)) < leaving, remote, local)
    steps = sparse.coo_array((1 / np.bincount(tails)[tails], (heads, tails)), (count, count))
    matrix = sparse.eye_array(count) - 0.95 * steps
    return Problem(matrix, np.full(count, 0.05 / count), GENERAL, [BCGS_JACOBI, GMRES_SOR, ilu()])
