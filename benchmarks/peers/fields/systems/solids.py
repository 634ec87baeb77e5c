"""Structures, in newtons and millimetres."""

import numpy as np

from ...pardiso import DEFINITE
from ..problem import Array, Problem, Random
from ..settings import CG_GAMG, CG_ICC, CHOLMOD, PARDISO, block_icc
from .elements import Bricks, lattice, rigid_modes
from .grids import assemble, fixed, neighbours, noise, part, scaled, unknowns_of


def vessel(random: Random, scale: float) -> Problem:
    """Solid mechanics: an eighth of a thick steel pipe under pressure, with the rollers' unknowns condensed out."""
    cells = scaled(scale, 64, 44, 14)
    length, turn, depth = lattice(cells)
    radius = 200 + (60 + 50 * np.exp(-((4 * length) ** 2))) * depth**1.3
    mesh = Bricks(np.array([radius * np.cos(turn * np.pi / 2), radius * np.sin(turn * np.pi / 2), 600 * length]))
    matrix = mesh.matrix(mesh.elasticity(2.1e5 * np.exp(0.05 * noise(random, cells, 3)), 0.3))
    free = np.flatnonzero(np.abs(mesh.points) > 1e-9)
    load = depth.reshape(-1, 1) == 0
    b = (load * mesh.points * [1, 1, 0]).ravel()[free]
    peers = [CG_GAMG, CG_ICC, PARDISO]
    return Problem(part(matrix, free), b, DEFINITE, peers, mesh.points[free // 3], rigid_modes(mesh.points, free))


def rubber(random: Random, scale: float) -> Problem:
    """Elastomers: a barrel-shaped mount with Poisson's ratio 0.4995, bonded below, pressed and sheared above."""
    cells = scaled(scale, 20, 26, 26)
    z, x, y = lattice(cells)
    bulge = 100 * (1 + 0.6 * z * (1 - z))
    mesh = Bricks(np.array([bulge * (x - 0.5), bulge * (y - 0.5), 60 * z]))
    matrix = mesh.matrix(mesh.elasticity(3 * np.exp(0.1 * noise(random, cells, 3)), 0.4995))
    b = np.outer(z == 1, [0.3, 0, -1]).ravel()
    # ICC(0) breaks down here, and GAMG crawls.
    return Problem(fixed(matrix, (z == 0).repeat(3)), b, DEFINITE, [PARDISO, CHOLMOD], mesh.points)


def beam(length: float, area: float, inertia: float, axis: int) -> Array:
    """An Euler-Bernoulli steel beam along an axis. Each end has three displacements and three rotations."""
    bar = np.array([[1, -1], [-1, 1]]) / length
    bending = np.array([[12, 6, -12, 6], [6, 4, -6, 2], [-12, -6, 12, -6], [6, 2, -6, 4]]) * inertia / length**3
    local = np.zeros((12, 12))
    local[0::6, 0::6] = area * bar
    local[3::6, 3::6] = 0.02 * inertia * bar
    for unknowns, arm, share in (([1, 5, 7, 11], length, 1), ([2, 4, 8, 10], -length, 0.35)):
        arms = np.array([1, arm, 1, arm])
        local[np.ix_(unknowns, unknowns)] = share * bending * np.outer(arms, arms)
    turn = np.kron(np.eye(4), np.roll(np.eye(3), axis, axis=1))
    return 2.1e5 * turn.T @ local @ turn


def frame(random: Random, scale: float) -> Problem:
    """Civil engineering: the steel frame of a building under weight and wind, six unknowns a joint, no coordinates."""
    shape = scaled(scale, 48, 26, 18)
    tails, heads, axes = neighbours(shape)
    members = np.array([beam(3500, 3e4, 9e8, 0), beam(6000, 1e4, 4e8, 1), beam(8000, 1.2e4, 6e8, 2)])
    sections = random.choice([0.7, 1, 1.5], len(axes))
    matrix = assemble(unknowns_of(np.column_stack([tails, heads]), 6), sections[:, None, None] * members[axes])
    above = np.arange(6 * shape[1] * shape[2], matrix.shape[0])
    b = np.outer(random.uniform(0.5, 1.5, len(above) // 6), [-2e5, 4e3, 1e3, 0, 0, 0]).ravel()
    return Problem(part(matrix, above), b, DEFINITE, [PARDISO, CHOLMOD, block_icc(6)])
