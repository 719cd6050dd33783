"""Weigh the rows of two batches so that they hold the same mix of populations.

The batches are laid over each other, and the weights are the marginals of a partial plan between
them. All choices are made on subsamples. The marginals are then summed over all pairs, because any
mass that one population had in excess would have to cross into another.
"""

import functools
import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from sklearn.utils.extmath import randomized_svd

from .._backends import Job, Logits, backend_for_queries
from .._geometry.locality import bulk
from .._geometry.measure import Measure, natural_epsilon
from .._solver.partial import PartialPlan, Points, ceiling, costs, self_potential, solve_partial
from .._utils.linalg import dot, squared_norms
from .._utils.typing import Array
from .overlay import overlay

# With fewer distinct rows than this, a batch says nothing of its mix.
_FEWEST_POINTS = 20
# The subsamples' sizes, for the overlay and for the plan.
_FOR_THE_OVERLAY, _FOR_THE_PLAN = 600, 1500
# With more features than the first, populations are told apart on so many principal components.
_MOST_FEATURES, _COMPONENTS = 64, 30
# ε as multiples of s: for the overlay, and the range for the plan.
_OVERLAY_MULTIPLE, _PLAN_MULTIPLES = 0.05, (0.02, 0.03, 0.045, 0.07, 0.1)
# The plan's ε rises while that multiplies its mass by this, as the overlay's misfit gets covered.
_WORTHWHILE = 1.1
# ε is at least this share of the cost from a point's nearest neighbour on to its tenth.
_NEIGHBOUR, _LEAST_SHARE = 10, 0.4
# Taking this off each potential keeps an abundant population from spilling into the next.
_RELUCTANCE, _PLAN_ITERATIONS = 0.25, 25
# A point that carries less than this share of what a typical one does has no counterpart.
_UNMATCHED = 0.1
# Dropping those can leave their partners with less than this, which would only slow the map's fit.
_NEGLIGIBLE = 0.01
# Pairs below this density may be skipped.
_SKIP = 1e-6
# Up to logits of this size, float32 gives the weights three digits.
_LARGEST_SINGLE_LOGIT = 5000.0


def counterpart_weights(
    source: Array, target: Array, backend: str, seed: int
) -> tuple[Array | None, Array | None]:
    """Return each row's weight: about 1 if it has a counterpart, and 0 if it has none."""
    (start, start_rows), (end, end_rows) = Measure.from_rows(source), Measure.from_rows(target)
    if min(len(start.unit), len(end.unit)) < _FEWEST_POINTS:
        return None, None
    orders = start.shuffled(seed), end.shuffled(seed)
    x, y = _common_coordinates(start, end, orders, seed)
    few = _first(x, _FOR_THE_OVERLAY), _first(y, _FOR_THE_OVERLAY)
    count = min(len(side.points) for side in few)
    radii = [_neighbour_costs(_first(side, count))[0] for side in few]
    gain = math.sqrt(radii[1] / radii[0])
    scaled = few[0]._replace(points=gain * few[0].points)
    affine = overlay(*few, _epsilons(scaled, few[1], [_OVERLAY_MULTIPLE])[0], gain)
    x = x._replace(points=affine(x.points))

    weights = _marginals(x, y, backend)
    first, second = (
        own[np.argsort(order)][rows]
        for own, order, rows in zip(weights, orders, (start_rows, end_rows), strict=True)
    )
    return first, second


def _common_coordinates(
    start: Measure, end: Measure, orders: tuple[Array, Array], seed: int
) -> list[Points]:
    """Return both samples' points in these orders, about the target's bulk, and not too wide."""
    unit, origin = bulk(end, split=False).measure.unit_length, np.median(end.unit, axis=0)
    points = [
        (end.to_unit(start.mean) + start.unit[orders[0]] * (start.spread / end.spread) - origin),
        end.unit[orders[1]] - origin,
    ]
    if len(origin) > _MOST_FEATURES:
        parts = [
            own[:_FOR_THE_PLAN][bulk(side, split=False).kept[order[:_FOR_THE_PLAN]]]
            for own, side, order in zip(points, (start, end), orders, strict=True)
        ]
        pooled = np.concatenate([(own - own.mean(axis=0)) / own.std(axis=0).sum() for own in parts])
        axes = randomized_svd(pooled, min(_COMPONENTS, len(pooled)), random_state=seed)[2]
        points = [own @ axes.T for own in points]
    return [
        Points(own * (end.spread / unit), side.weights[order])
        for own, side, order in zip(points, (start, end), orders, strict=True)
    ]


def _first(sample: Points, count: int) -> Points:
    return Points(sample.points[:count], sample.weights[:count] / sample.weights[:count].sum())


def _neighbour_costs(sample: Points) -> tuple[float, float]:
    """Return the typical cost to a near neighbour, and how far that is above the nearest's."""
    ranked = np.partition(costs(sample.points, sample.points), (1, _NEIGHBOUR))
    near, rise = ranked[:, _NEIGHBOUR], ranked[:, _NEIGHBOUR] - ranked[:, 1]
    return max(float(np.median(near)), np.finfo(float).eps), float(np.median(rise))


def _epsilons(x: Points, y: Points, multiples: Iterable[float]) -> list[float]:
    """Return multiples of s without far rows, but none at which a point sees only its nearest."""
    bulks = (bulk(Measure.from_points(s.points.copy(), s.weights), split=False) for s in (x, y))
    s = natural_epsilon(*(own.measure for own in bulks))
    least = _LEAST_SHARE * max(_neighbour_costs(side)[1] for side in (x, y))
    return sorted({max(least, multiple * s) for multiple in multiples})


class _Scaled(NamedTuple):
    """Points, and their part of a plan's logits."""

    sample: Points
    potential: Array


def _marginals(x: Points, y: Points, backend: str) -> list[Array]:
    """Return the share of its mass that each point carries, over a typical point's."""
    some = _first(x, _FOR_THE_PLAN), _first(y, _FOR_THE_PLAN)
    epsilon, alpha, beta, plan = _settled_plan(*some)
    log_sums = functools.partial(_log_sums, backend, epsilon)

    def matched(whole: Points, own: _Scaled, other: _Scaled, alone: Array, shares: Array) -> Array:
        """Extend a potential from a subsample, with −∞ at the points that have no counterpart."""
        potential, rest = own.potential, whole.points[len(alone) :]
        if len(rest):
            offered = log_sums(rest, other)
            most = np.minimum(-log_sums(rest, own._replace(potential=alone)), ceiling(alone))
            extended = np.minimum(most - _RELUCTANCE, -offered)
            potential, shares = (
                np.r_[potential, extended],
                np.r_[shares, np.exp(extended + offered)],
            )
        return np.where(shares >= _UNMATCHED * _typical(shares, whole.weights), potential, -np.inf)

    rows, columns = _Scaled(some[0], plan.f), _Scaled(some[1], plan.g)
    rows, columns = (
        _Scaled(x, matched(x, rows, columns, alpha, plan.sent)),
        _Scaled(y, matched(y, columns, rows, beta, plan.received)),
    )
    # Among all points, some lie closer than any in the subsamples did, and would carry too much.
    rows = rows._replace(potential=np.minimum(rows.potential, -log_sums(x.points, columns)))
    offered = log_sums(y.points, rows)
    columns = columns._replace(potential=np.minimum(columns.potential, -offered))
    sent, received = rows.potential + log_sums(x.points, columns), columns.potential + offered
    shares = [np.exp(sent), np.exp(received)]
    weights = [own / _typical(own, side.weights) for own, side in zip(shares, (x, y), strict=True)]
    return [own * (own >= _NEGLIGIBLE) for own in weights]


def _settled_plan(x: Points, y: Points) -> tuple[float, Array, Array, PartialPlan]:
    """Raise ε until the plan's mass levels off. Also return it, and both self-potentials."""
    found, carried = [], 0.0
    for epsilon in _epsilons(x, y, _PLAN_MULTIPLES):
        alpha, beta = self_potential(x, epsilon), self_potential(y, epsilon)
        plan = solve_partial(
            x, y, epsilon, alpha - _RELUCTANCE, beta - _RELUCTANCE, _PLAN_ITERATIONS
        )
        if dot(x.weights, plan.sent) <= _WORTHWHILE * carried:
            break
        found.append((epsilon, alpha, beta, plan))
        carried = dot(x.weights, plan.sent)
    return found[-1]


def _typical(shares: Array, weights: Array) -> float:
    """Return the mean share, as the carried mass sees it."""
    return dot(weights * shares, shares) / dot(weights, shares)


def _log_sums(backend: str, epsilon: float, x: Array, other: _Scaled) -> Array:
    """Return log Σⱼ bⱼ·exp(potentialⱼ − c(x, yⱼ)/ε)."""
    kept = other.potential > -np.inf
    y, log_weights = other.sample.points[kept], np.log(other.sample.weights[kept])
    bias = log_weights + other.potential[kept] - squared_norms(y) / (2 * epsilon)
    mild = max(squared_norms(side).max() for side in (x, y)) < _LARGEST_SINGLE_LOGIT * epsilon
    logits = Logits(
        1 / epsilon, bias, np.float32 if mild else np.float64, log_weights + math.log(_SKIP)
    )
    engine = backend_for_queries(backend, Job.at(x, y, logits))
    lse, _ = engine.averager(y, logits, np.empty((len(y), 0)))(x)
    return lse - squared_norms(x) / (2 * epsilon)
