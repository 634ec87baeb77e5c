"""Optimisation, finance and statistics."""

from itertools import combinations

import numpy as np
import scipy.sparse as sparse

from ...pardiso import DEFINITE, GENERAL
from ..problem import Problem, Random
from ..settings import BCGS_BOOMER, CHOLMOD, PARDISO, ilu
from .elements import triangles
from .grids import assemble, diagonal, on_axis, scaled


def planning(random: Random, scale: float) -> Problem:
    """Linear programming: the normal equations of a production plan over many periods, late in an interior method."""
    items, machines, periods = 300, 24, max(3, round(150 * scale))
    assemblies = np.arange(items - 50).repeat(2)
    parts = np.minimum(assemblies + random.geometric(0.02, len(assemblies)), items - 1)
    recipe = sparse.coo_array((random.uniform(0.1, 0.6, len(parts)), (parts, assemblies)), (items, items))
    jobs = (random.integers(machines, size=items), np.arange(items))
    hours = sparse.coo_array((random.uniform(0.5, 4, items), jobs), (machines, items))
    each = sparse.eye_array(periods)
    made = sparse.kron(each, sparse.vstack([sparse.eye_array(items) - recipe, hours]))
    stock = sparse.kron(sparse.eye_array(periods, k=-1) - each, sparse.eye_array(items + machines, items))
    constraints = sparse.hstack([made, stock, sparse.eye_array(made.shape[0])], "csr")
    # The weights of basic variables grow as those of the others vanish.
    columns = constraints.shape[1]
    weights = 10 ** (np.where(random.random(columns) < 0.4, 4, -4) + random.standard_normal(columns))
    b = constraints @ (np.sqrt(weights) * random.standard_normal(columns))
    return Problem(constraints @ diagonal(weights) @ constraints.T, b, DEFINITE, [CHOLMOD, PARDISO])


def options(random: Random, scale: float) -> Problem:
    """Finance: an implicit step of a quarter year for a put on three correlated assets, with mixed derivatives."""
    shape = scaled(scale, 80, 80, 80)
    rate, step = 0.03, 0.25
    volatility = random.uniform(0.2, 0.45, 3)
    # The nodes crowd around the strike.
    prices = 100 + 20 * np.sinh(np.linspace(np.arcsinh(-5), np.arcsinh(15), shape[0] + 2))
    below, above, inner = np.diff(prices)[:-1], np.diff(prices)[1:], prices[1:-1]
    stencils = np.array(
        [[-above / below, above / below - below / above, below / above], [2 / below, 0 * below, 2 / above]]
    )
    stencils[1, 1] = -stencils[1].sum(axis=0)
    stencils *= np.array([inner, inner**2])[:, None] / (below + above)
    first, second = (sparse.diags_array([a[1:], b, c[:-1]], offsets=[-1, 0, 1]) for a, b, c in stencils)
    slopes = [on_axis(shape, axis, first) for axis in range(3)]
    generator = sum(on_axis(shape, axis, volatility[axis] ** 2 / 2 * second + rate * first) for axis in range(3))
    for i, j in combinations(range(3), 2):
        generator += random.uniform(0.4, 0.7) * volatility[i] * volatility[j] * (slopes[i] @ slopes[j])
    payoff = (100 - np.mean(np.meshgrid(inner, inner, inner), axis=0)).clip(min=0).ravel()
    matrix = (1 + step * rate) * sparse.eye_array(len(payoff)) - step * generator
    return Problem(matrix, payoff, GENERAL, [ilu(), BCGS_BOOMER])


def geostatistics(random: Random, scale: float) -> Problem:
    """Spatial statistics: the posterior precision of a Matérn field on triangles, seen at scattered sites."""
    points, corners = triangles(random, scaled(scale, 440, 360))
    sides = points[np.roll(corners, 1, axis=1)] - points[np.roll(corners, 2, axis=1)]
    areas = np.abs(np.linalg.det(sides[:, :2])) / 2
    mass = np.bincount(corners.ravel(), areas.repeat(3) / 3)
    kappa = np.sqrt(8) / 60
    root = assemble(corners, sides @ sides.transpose(0, 2, 1) / (4 * areas[:, None, None])) + diagonal(kappa**2 * mass)
    count = len(points) // 100
    seen = corners[random.integers(len(corners), size=count)].ravel()
    shares = random.dirichlet(np.ones(3), count).ravel()
    sites = sparse.csr_array((shares, seen, 3 * np.arange(count + 1)), (count, len(points)))
    matrix = root @ diagonal(1 / mass) @ root / (4 * np.pi * kappa**2) + 25 * sites.T @ sites
    values = sites @ np.sin(points / 25).sum(axis=1) + 0.2 * random.standard_normal(count)
    return Problem(matrix, 25 * sites.T @ values, DEFINITE, [CHOLMOD, PARDISO])
