"""Starting points: the Gaussian potential, and a problem between centroids."""

import numpy as np
from scipy import sparse

from .._geometry.covariance import entropic_gain
from .._geometry.measure import Measure
from .._utils.linalg import LARGEST_SERIAL_ORDER, dot, squared_norms, times
from .._utils.typing import Array
from .problem import Problem, Side

# Above this dimension, covariances pay only with so many points for each: fewer give mostly noise.
_LOW_DIMENSION, _POINTS_PER_DIMENSION = 4, 60


def gaussian_start(problem: Problem) -> Array:
    """Guess u from the samples' means and covariances."""
    u = _balanced_gaussian(problem)
    own_cost = problem.target.own_cost
    if own_cost is None:
        return u
    # As ρ falls below the costs, the potential g = ε·u + q shrinks to 0.
    share = 1.0 / (1.0 + problem.target.rho + problem.source.rho)
    return (1.0 - share) * u - share * problem.scale * own_cost


def _balanced_gaussian(problem: Problem) -> Array:
    """Return u for Gaussians with the samples' covariances A and B: −½·scale·yᵀC(B, A)y."""
    source, target, epsilon = problem.source.measure, problem.target.measure, 1.0 / problem.scale
    (n, d), m = source.unit.shape, len(target.unit)
    if d > LARGEST_SERIAL_ORDER or (d > _LOW_DIMENSION and min(n, m) < _POINTS_PER_DIMENSION * d):
        # Covariances cost more than they save here: take both to be round.
        variance = float(source.spread > 0) / min(d, n)
        gain = variance / (np.hypot(variance, epsilon / 2) + epsilon / 2)
        return -0.5 * problem.scale * gain * squared_norms(target.unit)
    images = times(target.unit, entropic_gain(target.covariance, source.covariance, epsilon))
    return -0.5 * problem.scale * np.einsum("ij,ij->i", images, target.unit)


def centroids(side: Side, count: int) -> tuple[Side, float]:
    """Replace a side by about `count` centroids. Also return the variance that this loses."""
    measure = side.measure
    if 2 * count > len(measure.unit):
        return side, 0.0
    tree = measure.tree
    starts, weights = tree.cells(count), measure.weights[tree.order]
    totals, bounds = np.add.reduceat(weights, starts), np.append(starts, len(weights))
    shares = weights / np.repeat(totals, np.diff(bounds))
    means = sparse.csr_array((shares, tree.order, bounds), (len(starts), len(weights)))
    points = means @ measure.unit
    kept = dot(totals, squared_norms(points))
    whole = dot(measure.weights, squared_norms(measure.unit))
    coarse = Measure(points, totals, measure.mean, measure.spread)
    own_cost = None if side.own_cost is None else means @ side.own_cost
    return Side(coarse, side.rho, own_cost), whole - kept
