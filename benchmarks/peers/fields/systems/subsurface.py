"""Flow through soil and rock."""

import numpy as np
import scipy.sparse as sparse

from ...pardiso import GENERAL, INDEFINITE
from ..problem import Array, Problem, Random
from ..settings import BIOT, CPR, DARCY, PARDISO, PARDISO_MATCHING, ilu
from .elements import Bricks, lattice
from .grids import block_diagonal, conservation, diagonal, fixed, neighbours, noise, part, scaled, staggered


def biot(random: Random, scale: float) -> Problem:
    """Geomechanics: a step of the consolidation of clay under a footing, in megapascals, with four unknowns a node."""
    cells = scaled(scale, 32, 32, 20)
    x, y, z = lattice(cells)
    mesh = Bricks(np.array([30 * x**1.3, 30 * y**1.3, 15 * z**1.3]))
    young = 20 * np.exp(0.5 * noise(random, cells, (6, 6, 1)))
    seepage = 1e-3 * np.exp(2 * noise(random, cells, (6, 6, 1))).reshape(-1, 1, 1)
    coupling = -mesh.integral(mesh.divergence(), mesh.values)
    # Equal orders are stable only with a penalty on the pressure's variation within an element.
    varying = mesh.values - 1 / 8
    storage = 2e-4 * mesh.integral(mesh.values, mesh.values)
    storage += mesh.integral(varying, varying) / young.reshape(-1, 1, 1)
    solid = mesh.elasticity(young, 0.3)
    elements = np.block([[solid, coupling], [coupling.transpose(0, 2, 1), -storage - seepage * mesh.laplacian()]])
    by_node = np.column_stack([np.arange(24).reshape(8, 3), np.arange(24, 32)]).ravel()
    held = np.stack([x % 1 == 0, y % 1 == 0, z == 1, z == 0], axis=-1).ravel()
    matrix = fixed(mesh.matrix(elements[:, by_node][:, :, by_node]), held)
    b = np.outer((z == 0) & (x < 0.3) & (y < 0.3), [0, 0, 0.02, 0]).ravel()
    return Problem(matrix, b, INDEFINITE, [BIOT, ilu(4), PARDISO])


def darcy(random: Random, scale: float) -> Problem:
    """Hydrogeology: mixed Raviart-Thomas elements with a log-normal permeability, and a head at two ends."""
    shape = scaled(scale, 64, 48, 32)
    faces, divergence, order = staggered(shape)
    resistance = np.exp(1.5 * noise(random, shape, (4, 4, 2)))
    masses = []
    for slope, factor in zip(divergence, (1, 1, 5), strict=True):
        weight = diagonal(factor * resistance)
        masses.append(abs(slope).T @ weight @ abs(slope) / 4 + slope.T @ weight @ slope / 12)
    outflow = -sparse.hstack(divergence)
    matrix = sparse.block_array([[sparse.block_diag(masses), outflow.T], [outflow, None]])
    walls = [(np.indices(faces[axis])[axis] % shape[axis] == 0).ravel() & (axis > 0) for axis in range(3)]
    kept = order[~np.concatenate([*walls, np.zeros(resistance.size, bool)])[order]]
    inlet = kept < shape[1] * shape[2]
    labels = (kept >= outflow.shape[1]).astype(int)
    return Problem(part(matrix, kept), 10.0 * inlet, INDEFINITE, [DARCY, PARDISO_MATCHING], labels=labels)


def mobilities(water: Array, gas: Array) -> tuple[Array, Array]:
    """Those of water, oil and gas by Corey's law, and their derivatives by pressure and the two saturations."""
    saturations = np.column_stack([water, 1 - water - gas, gas])
    fluidity = np.array([2, 0.5, 20])
    return fluidity * saturations**2, (2 * fluidity * saturations)[:, :, None] * [[0, 1, 0], [0, -1, -1], [0, 0, 1]]


def blackoil(random: Random, scale: float) -> Problem:
    """Reservoir simulation: a Newton step for water, oil and dissolving gas, in bars. Each well is one more node."""
    shape = scaled(scale, 90, 70, 20)
    tails, heads, axes = neighbours(shape)
    count = int(np.prod(shape))
    permeability = 5 * np.exp(1.8 * noise(random, shape, (5, 5, 0.7))).ravel()
    links = np.where(axes == 2, 10, 1) * 2 / (1 / permeability[tails] + 1 / permeability[heads])
    columns = random.choice(shape[0] * shape[1], 12, replace=False)
    perforated = (shape[2] * columns[:, None] + np.arange(shape[2])).ravel()
    tails = np.concatenate([tails, perforated])
    heads = np.concatenate([heads, count + np.arange(12).repeat(shape[2])])
    links = np.concatenate([links, 2 * permeability[perforated]])
    pressure = 250 + 8 * noise(random, shape, (12, 12, 40)).ravel()
    pressure = np.concatenate([pressure, pressure[shape[2] * columns] + np.tile([20, -20], 6)])
    water = np.append(0.4 + 0.2 * np.tanh(2 * noise(random, shape, 4)), np.tile([0.85, 0.4], 6))
    gas = np.append(0.1 + 0.08 * np.tanh(noise(random, shape, 4)), np.full(12, 0.05))
    mobility, slopes = mobilities(water, gas)
    # Gravity can drive the phases through one face in opposite directions.
    sinking = np.append(axes == 2, np.zeros(len(perforated)))[:, None] * [0.03, 0, -0.12]
    drop = (pressure[tails] - pressure[heads])[:, None] + sinking
    upwind = np.where(drop > 0, tails[:, None], heads[:, None])
    by_pressure = (links[:, None] * mobility[upwind, range(3)])[:, :, None] * [1, 0, 0]
    carried = (links[:, None] * drop)[:, :, None] * slopes[upwind, range(3)]
    forward = (drop > 0)[:, :, None]
    # The equations are the total volume, as CPR wants it, the water, and the gas with its dissolved part.
    mix = np.array([[1, 1, 1], [1, 0, 0], [0, 0.4, 1]])
    flow = conservation(tails, heads, mix @ (forward * carried + by_pressure), mix @ (~forward * carried - by_pressure))
    stored = np.array([[2e-5, 1, 0], [8e-5, -1, -1], [4e-4, 0, 1]])
    volumes = 60 * random.uniform(0.7, 1.3, (count + 12, 1, 1))
    rates = np.concatenate([0.1 * random.standard_normal((count, 3)), np.outer(np.tile([50, -50], 6), [1, 0.6, 0.1])])
    return Problem(flow + block_diagonal(volumes * (mix @ stored)), rates.ravel(), GENERAL, [CPR, ilu(3), ilu(3, 1)])
