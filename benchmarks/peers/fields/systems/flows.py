"""Fluids and mixtures."""

from itertools import combinations

import numpy as np
import scipy.sparse as sparse
from scipy.spatial import KDTree

from ...pardiso import GENERAL, INDEFINITE
from ..problem import Array, Problem, Random
from ..settings import BORDERED, PARDISO, STOKES, ilu
from .grids import (
    block_diagonal,
    centres,
    conservation,
    diagonal,
    difference,
    neighbours,
    noise,
    on_axis,
    part,
    scaled,
    staggered,
)

GAMMA = 1.4


def mantle(random: Random, scale: float) -> Problem:
    """Geodynamics: staggered Stokes flow whose viscosity varies by 1,000, with free slip and an open top."""
    shape = scaled(scale, 36, 36, 24)
    faces, divergence, order = staggered(shape)
    heat = np.tanh(noise(random, shape, shape[2] / 6)).ravel()
    viscosity = 10 ** (-1.5 * heat)
    viscous = sparse.block_diag([slope.T @ diagonal(2 * viscosity) @ slope for slope in divergence], "csr")
    for i, j in combinations(range(3), 2):
        # Shear is taken on the inner edges only, which is free slip.
        inner = {axis: sparse.eye_array(shape[axis] - 1, shape[axis] + 1, k=1) for axis in (i, j)}
        lines = {axis: tuple(side - (other == axis) for other, side in enumerate(shape)) for axis in (i, j)}
        across = {a: on_axis(lines[a], b, difference(shape[b])) for a, b in ((i, j), (j, i))}
        parts = [sparse.csr_array((across[i].shape[0], int(np.prod(face)))) for face in faces]
        for axis in (i, j):
            parts[axis] = across[axis] @ on_axis(shape, axis, inner[axis])
        shear = sparse.hstack(parts)
        on_edges = abs(across[i]) @ on_axis(shape, i, abs(difference(shape[i]))) @ viscosity / 4
        viscous += shear.T @ diagonal(on_edges) @ shear
    outflow = -sparse.hstack(divergence)
    matrix = sparse.block_array([[viscous, outflow.T], [outflow, None]])
    layers = [np.indices(face)[axis].ravel() for axis, face in enumerate(faces)]
    moving = [layers[0] % shape[0] > 0, layers[1] % shape[1] > 0, layers[2] > 0, np.ones(len(heat), bool)]
    kept = order[np.concatenate(moving)[order]]
    b = np.concatenate([0 * layers[0], 0 * layers[1], abs(divergence[2]).T @ heat / 2, 0 * heat])
    labels = (kept >= outflow.shape[1]).astype(int)
    return Problem(part(matrix, kept), b[kept], INDEFINITE, [STOKES, PARDISO], labels=labels)


def bubbles(random: Random, scale: float) -> Problem:
    """Two-phase flow: the pressure of air in water in a closed tank. A multiplier fixes its mean with a dense row."""
    shape = scaled(scale, 110, 64, 64)
    distance = KDTree(random.random((40, 3)) * shape).query(centres(shape) * shape)[0]
    density = 1.2 + 499 * (1 + np.tanh(1.5 * (distance - shape[1] / 11)))
    tails, heads, _ = neighbours(shape)
    ease = 2 / (density[tails] + density[heads])
    mean = sparse.csr_array(np.full((1, len(density)), 1 / len(density)))
    matrix = sparse.block_array([[conservation(tails, heads, ease, -ease), mean.T], [mean, None]])
    b = np.append(noise(random, shape, 1.5), 0)
    return Problem(matrix, b, INDEFINITE, [BORDERED], labels=np.append(np.zeros(len(density), int), 1))


def euler(velocity: Array, sound: Array, normal: Array) -> tuple[Array, Array]:
    """The Jacobian of a perfect gas's flux through unit normals, and its absolute value with an entropy fix."""
    speed = (velocity * normal).sum(axis=1)
    kinetic = (velocity**2).sum(axis=1) / 2
    one = np.ones_like(speed)
    carried = np.column_stack([one, velocity, sound**2 / (GAMMA - 1) + kinetic])[:, :, None]
    pushed = np.column_stack([0 * one, normal, speed])[:, :, None]
    by_speed = np.column_stack([-speed, normal, 0 * one])[:, None]
    by_pressure = (GAMMA - 1) * np.column_stack([kinetic, -velocity, one])[:, None]
    u, c = speed[:, None, None], sound[:, None, None]
    acoustic = carried * by_speed + pushed * by_pressure
    slow, middle, fast = (np.hypot(u + sign * c, 0.05 * c) for sign in (-1, 0, 1))
    # The eigenvalues are u and u ± c, so a quadratic through them gives the absolute value.
    curve = (fast + slow - 2 * middle) / (2 * c**2)
    absolute = middle * np.eye(5) + (fast - slow) / (2 * c) * acoustic + curve * (acoustic @ acoustic)
    return u * np.eye(5) + acoustic, absolute


def wing(random: Random, scale: float) -> Problem:
    """Aerodynamics: Roe's Jacobian of transonic flow on a grid stretched to a wall, at CFL 1000, in 5 x 5 blocks."""
    shape = scaled(scale, 64, 36, 32)
    tails, heads, axes = neighbours(shape)
    x, _, z = centres(shape).T
    widths = np.column_stack([np.ones_like(x), np.full_like(x, 2), 0.01 * 200**z])
    areas = widths.prod(axis=1)[:, None] / widths
    velocity = 0.03 * np.column_stack([noise(random, shape, 4).ravel() for _ in range(3)])
    velocity[:, 0] += 0.8 + 0.35 * np.exp(-((5 * x - 2.5) ** 2) - 3 * z)
    sound = np.sqrt(1.128 - (GAMMA - 1) / 2 * (velocity**2).sum(axis=1))
    behind, ahead = (euler(velocity[cells], sound[cells], np.eye(3)[axes]) for cells in (tails, heads))
    area = areas[tails, axes][:, None, None] / 2
    damping = (behind[1] + ahead[1]) / 2
    matrix = conservation(tails, heads, area * (behind[0] + damping), area * (ahead[0] - damping))
    radius = (areas * (np.abs(velocity) + sound[:, None])).sum(axis=1)
    own = radius[:, None, None] / 1000 * np.eye(5)
    index = np.indices(shape).reshape(3, -1)
    for axis, far in np.ndindex(3, 2):
        cells = np.flatnonzero(index[axis] == far * (shape[axis] - 1))
        normal = np.tile((2 * far - 1) * np.eye(3)[axis], (len(cells), 1))
        flux = np.mean(euler(velocity[cells], sound[cells], normal), axis=0)
        if (axis, far) == (2, 0):
            # The wall mirrors the state, and takes back the waves that leave.
            flux -= np.diag([1, 1, 1, -1, 1]) @ flux
        own[cells] += areas[cells, axis][:, None, None] * flux
    b = radius[:, None] * np.column_stack([noise(random, shape, 2).ravel() for _ in range(5)])
    return Problem(matrix + block_diagonal(own), b.ravel(), GENERAL, [ilu(5), ilu(5, 1)])


def alloy(random: Random, scale: float) -> Problem:
    """Materials science: a Newton step of Cahn and Hilliard's equations, for concentration and chemical potential."""
    shape = scaled(scale, 500, 500)
    tails, heads, _ = neighbours(shape)
    phase = np.tanh(3 * noise(random, shape, 6)).ravel()
    ones = np.ones(len(tails))
    mobility = 100 * (1.05 - ((phase[tails] + phase[heads]) / 2) ** 2)
    stiffness = 2 * conservation(tails, heads, ones, -ones)
    transport = conservation(tails, heads, mobility, -mobility)
    same = sparse.eye_array(len(phase))
    # Splitting off the concave part of the energy keeps any step solvable.
    matrix = sparse.block_array([[same, transport], [-stiffness - diagonal(3 * phase**2), same]])
    b = np.column_stack([0 * phase, phase**3 - phase + stiffness @ phase]).ravel()
    by_node = np.arange(len(b)).reshape(2, -1).T.ravel()
    return Problem(part(matrix, by_node), b, GENERAL, [PARDISO, ilu(2, 1), ilu(2, 3)])
