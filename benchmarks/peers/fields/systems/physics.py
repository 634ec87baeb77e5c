"""Charges, light and heat."""

import numpy as np
import scipy.sparse as sparse
from scipy.ndimage import gaussian_filter
from scipy.special import exprel

from ...pardiso import COMPLEX_GENERAL, DEFINITE, GENERAL
from ...systems import Sparse
from ..problem import Problem, Random
from ..settings import CHOLMOD, PARDISO, ilu
from .elements import Bricks, lattice
from .grids import block_diagonal, centres, conservation, diagonal, neighbours, noise, on_axis, part, scaled


def transistor(random: Random, scale: float) -> Problem:
    """Semiconductors: drift and diffusion by Scharfetter and Gummel, unscaled, in volts and carriers per cm³."""
    shape = scaled(scale, 280, 180)
    tails, heads, _ = neighbours(shape)
    x, depth = centres(shape).T
    volt, intrinsic, charge, area, lifetime = 0.02585, 1e10, 1.602e-19, 2e-4**2 / shape[0] ** 2, 1e-7
    doping = 1e19 * np.exp(-((depth / 0.08) ** 2) - ((0.5 - abs(x - 0.5)) / 0.12) ** 4) - 1e17
    level = gaussian_filter(np.arcsinh(doping / (2 * intrinsic)).reshape(shape), shape[0] / 70).ravel()
    densities = intrinsic * np.exp(np.outer(level, [1, -1]))
    by_tail, by_head = np.zeros((2, len(tails), 3, 3))
    by_tail[:, 0, 0] = 1.04e-12
    for row, sign, mobility in ((1, 1, 1400), (2, -1, 450)):
        rise = sign * (level[heads] - level[tails])
        by_tail[:, row, row] = charge * mobility * volt / exprel(-rise)
        by_head[:, row, row] = -charge * mobility * volt / exprel(rise)
        # Drift and diffusion cancel in equilibrium, which gives the derivative by the potential.
        by_tail[:, row, 0] = -sign * by_tail[:, row, row] * densities[tails, row - 1] / volt
    by_head[:, :, 0] = -by_tail[:, :, 0]
    own = np.zeros((len(x), 3, 3))
    own[:, 0, 1:] = [1, -1]
    own[:, 1:, 1:] = (densities[:, ::-1] / (lifetime * (densities.sum(axis=1) + 2 * intrinsic))[:, None])[:, None]
    matrix = conservation(tails, heads, by_tail, by_head) + block_diagonal(charge * area * own)
    contacts = ((depth == depth.min()) & (abs(x - 0.5) > 0.42)) | (depth == depth.max())
    matrix = part(matrix, np.flatnonzero(~contacts.repeat(3)))
    # The load is that of a correction of about a hundredth of each unknown's own size.
    sizes = np.column_stack([np.full_like(x, volt), densities])
    step = 0.01 * sizes * np.column_stack([noise(random, shape, 5).ravel() for _ in range(3)])
    return Problem(matrix, matrix @ step[~contacts].ravel(), GENERAL, [PARDISO, ilu(3, 2)])


def photonics(random: Random, scale: float) -> Problem:
    """Photonics: Maxwell's equations on Yee's grid around a rough waveguide, with perfectly matched layers."""
    shape = scaled(scale, 32, 22, 18)
    wavenumber = 2 * np.pi / 36
    forward: list[Sparse] = []
    backward: list[Sparse] = []
    for axis, side in enumerate(shape):
        slope = sparse.eye_array(side, k=1) - sparse.eye_array(side)
        for slopes, line, offset in ((forward, slope, 1), (backward, -slope.T, 0.5)):
            within = (abs(2 * (np.arange(side) + offset) / side - 1) - 0.6).clip(min=0) / 0.4
            slopes.append(on_axis(shape, axis, diagonal(1 / (1 + 12j * within**3)) @ line))
    curls = [sparse.block_array([[None, -z, y], [z, None, -x], [-y, x, None]]) for x, y, z in (backward, forward)]
    x, y, z = centres(shape).T
    core = (abs(y - 0.5) < 0.2 + 0.02 * noise(random, shape, 2).ravel()) & (abs(z - 0.5) < 0.15)
    matrix = curls[0] @ curls[1] - wavenumber**2 * diagonal(np.tile(np.where(core, 12.1, 2.1), 3))
    source = core & (np.floor(x * shape[0]) == shape[0] // 3)
    return Problem(matrix, 1j * wavenumber * np.outer([0, 1, 0], source).ravel(), COMPLEX_GENERAL, [PARDISO])


def plasma(random: Random, scale: float) -> Problem:
    """Fusion: a step of heat flow, a million times faster along a field with islands, on a mesh that ignores it."""
    cells = scaled(scale, 560, 560)
    x, y = lattice(cells)
    mesh = Bricks(np.array([x, 1.6 * y]))
    flux = np.sin(np.pi * x) * np.sin(np.pi * y) * (1 + 0.06 * noise(random, x.shape, cells[0] / 16))
    gradient = np.einsum("en,eqna->eqa", flux.ravel()[mesh.nodes], mesh.slopes)
    field = gradient[:, :, ::-1] * [1, -1] / np.hypot(np.linalg.norm(gradient, axis=2, keepdims=True), 0.01)
    along = np.einsum("eqa,eqna->eqn", field, mesh.slopes)
    # In one step, heat crosses the field by about a cell.
    storage = cells[0] ** 2 * mesh.integral(mesh.values, mesh.values)
    matrix = mesh.matrix(storage + 1e6 * mesh.integral(along, along) + mesh.laplacian())
    inner = np.flatnonzero((x % 1 > 0) & (y % 1 > 0))
    heat = (flux**2 + np.exp(-((x - 0.4) ** 2 + (y - 0.5) ** 2) / 0.03**2)).ravel()
    return Problem(part(matrix, inner), heat[inner], DEFINITE, [PARDISO, CHOLMOD])
