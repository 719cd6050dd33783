"""The first duals and candidate edges, from a rough entropic solution."""

import math

import numpy as np
from scipy.spatial.distance import cdist

from ..._backends import Logits, backend_for_queries, host_backend
from ..._geometry.measure import Measure, natural_epsilon
from ..._utils.typing import Array
from ..forecast import job_of
from ..problem import Problem, own_cost
from ..solve import COOLING, Start, solve
from .cloud import Cloud
from .pricing import edges_below, price

# So many edges for each point hold nearly all of an optimal plan, and keep the simplex quick.
_CANDIDATES = 12
# A gap is empty space if it is this many times the radius that holds one point in so many, and at
# least a few. A handful of probes give that radius.
_WIDEST_GAP, _POINTS_PER_NEIGHBOUR, _FEWEST_NEIGHBOURS, _PROBES = 5.0, 50, 3, 8
# Closing the gaps distorts the costs, so it must leave less than this share of a sample's variance.
_WORTH_CLOSING = 0.25
# The rough solution begins at this multiple of s, and only has to rank the edges.
_FIRST_MULTIPLE, _ROUGH_TOL, _USUAL_SWEEPS, _MOST_SWEEPS = 0.01, 1e-2, 12, 200
# It cools until so many rows have this much mass on half their candidates, or so many times.
_WATCHED_ROWS, _ENOUGH_MASS, _MOST_STAGES = 500, 0.6, 8


def first_guess(source: Cloud, target: Cloud, backend: str) -> tuple[Array, Array, Array]:
    """Return u, v and the candidate edges."""
    x, y = _without_gaps(source.points, target.points)
    start, end = Cloud(x, source.weights).measure(), Cloud(y, target.weights).measure()
    phi, psi = _rough_potentials(start, end, backend)
    unit = start.unit_length * end.unit_length
    u = 2 * (own_cost(start.unit, start, end) - unit * phi)
    v = 2 * (own_cost(end.unit, end, start) - unit * psi)
    prices = price(x, u, y, v, _CANDIDATES, math.inf), price(y, v, x, u, _CANDIDATES, math.inf)
    return u, v, edges_below(math.inf, *prices)


def _without_gaps(x: Array, y: Array) -> tuple[Array, Array]:
    """Close the empty space around far rows and clusters, where it would swamp ε.

    That keeps the costs within each group and lowers the others, so the duals stay feasible.
    """
    widest, pooled = _WIDEST_GAP * max(_radius(x), _radius(y)), np.concatenate([x, y])
    for k in np.flatnonzero(np.ptp(pooled, axis=0) > widest):
        order = np.argsort(pooled[:, k])
        pooled[order, k] = np.cumsum(np.minimum(np.diff(pooled[order, k], prepend=-np.inf), widest))
    closed = pooled[: len(x)], pooled[len(x) :]
    pays = any(
        new.var(axis=0).sum() < _WORTH_CLOSING * old.var(axis=0).sum()
        for new, old in zip(closed, (x, y), strict=True)
    )
    return closed if pays else (x, y)


def _radius(points: Array) -> float:
    rank = min(len(points) - 1, max(_FEWEST_NEIGHBOURS, len(points) // _POINTS_PER_NEIGHBOUR))
    distances = cdist(points[:: max(1, len(points) // _PROBES)], points)
    return float(np.median(np.partition(distances, rank, axis=1)[:, rank]))


def _rough_potentials(source: Measure, target: Measure, backend: str) -> tuple[Array, Array]:
    """Return φ and ψ with φᵢ + ψⱼ ≥ ⟨xᵢ, yⱼ⟩ on the unit points.

    ε falls until most of a typical row's mass lies on its candidate edges.
    """
    problem, guess = (
        Problem.between(source, target, _FIRST_MULTIPLE * natural_epsilon(source, target)),
        None,
    )
    # Each row of the smaller sample spreads over several columns, so watch the larger sample.
    flipped = len(source.unit) < len(target.unit)
    problem = problem.reversed() if flipped else problem
    rows, columns = problem.source.measure, problem.target.measure
    watched = slice(None, None, max(1, len(rows.unit) // _WATCHED_ROWS))
    engine = backend_for_queries(backend, job_of(problem, _USUAL_SWEEPS))
    for _ in range(_MOST_STAGES):
        solution = solve(problem, engine, _ROUGH_TOL, _MOST_SWEEPS, guess)
        logits = Logits(problem.scale, np.log(columns.weights) + solution.u, np.float64)
        best, _ = host_backend().select(rows.unit[watched], columns.unit, logits, _CANDIDATES // 2)
        found = solution.lse / problem.scale, -solution.u / problem.scale
        with np.errstate(over="ignore"):
            if np.exp(best - solution.lse[watched, None]).sum(axis=1).mean() > _ENOUGH_MASS:
                break
        problem = problem.at(COOLING * problem.scale)
        guess = Start(problem.scale, COOLING * solution.u)
    return found[::-1] if flipped else found
