"""Lay one batch over another by an affine map, judged only by the parts that they share.

Each step finds a partial plan, and then matches the moments of the mass that it carries.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from .._geometry.covariance import entropic_gain
from .._solver.partial import PartialPlan, Points, costs, self_potential, solve_partial
from .._utils.linalg import dot, second_moment, squared_norms
from .._utils.typing import Array

# Steps that only shift, that also scale, and that also stretch. Each goes this much further than
# the moments ask, since a plan favours the overlay that it was found under.
_SHIFTS, _SCALINGS, _STRETCHES, _OVERSHOOT = 8, 4, 4, 1.5
_PLAN_ITERATIONS = 8
# Covariances get this multiple of their mean variance added. A free stretch would pull a few
# populations over many.
_STIFFNESS = 5.0
# One step changes the scale by at most this factor.
_WIDEST_SCALING = 1.5
# A point counts as covered once this share of its mass is carried.
_COVERED = 1 / 3
# An overlay's merit is the better-covered batch's cover plus a share of the other's, and up to
# so much less in its logarithm for a long move and a change of scale: look-alikes also fit.
_OTHER_COVER, _COST_OF_MOVING, _COST_OF_SCALING = 0.1, 0.4, 0.3
# An overlay that needs no difference in the mixes is the simpler story. It gains up to this share,
# times this power of the mass that it carries.
_SAME_MIX_BONUS, _NEARLY_ALL = 1.5, 4
# The shifts between so many points of each batch are tried, on so many points.
_ANCHORS, _PROBES = 24, 96
# The batches' mixes are evened out in so many rounds, by shares smoothed at this multiple of ε.
_EVENING_ROUNDS, _SMOOTHING = 3, 2.0
# Anchoring is tried if the batches carry so much mass as they lie, and the best overlay gives the
# points that carry it less than it gives to others: much less, if it carries the second mass.
_TOUCHING, _GOOD_FIT, _LEFT_OUT_OF_A_GOOD_FIT = 0.04, 0.6, 0.5
# At even mixes it must carry the first mass, and the second share of the best overlay's.
_LEAST_ANCHORED, _NEARLY = 0.35, 0.65


class Affine(NamedTuple):
    """x ↦ x·matrix + offset."""

    matrix: Array
    offset: Array

    def __call__(self, points: Array) -> Array:
        return np.asarray(points @ self.matrix + self.offset)


def overlay(source: Points, target: Points, epsilon: float, gain: float) -> Affine:
    """Return the best overlay from a few starts.

    The target has a spread of about 1, and `gain` is a guess at its scale over the source's.
    """
    search, identity = _Search(source, target, epsilon), np.eye(source.points.shape[1])
    start, end = (np.median(side.points, axis=0) for side in (source, target))
    unmoved = Affine(identity, np.zeros_like(start))
    starts = unmoved, Affine(gain * identity, end - gain * start), Affine(identity, search.shift())
    found = [search.reshaped(search.shifted(own), _SCALINGS, np.inf) for own in starts]
    best = search.reshaped(max(found, key=search.merit), _STRETCHES, _STIFFNESS)

    # A lone population slides off its rare counterpart onto an abundant neighbour, which carries
    # more of it. So also try the populations beside which it lies, and compare at even mixes.
    if search.mass(unmoved) < _TOUCHING:
        return best
    wider = search.less_covered(unmoved)
    beside = search.evened(unmoved, wider)
    left_out = _LEFT_OUT_OF_A_GOOD_FIT if search.mass(best) > _GOOD_FIT else 1.0
    if search.share_at(beside, best, wider) > left_out:
        return best
    anchored = beside.shifted(unmoved)
    stayed, slid = (search.evened(own, wider).mass(own) for own in (anchored, best))
    return anchored if stayed >= max(_LEAST_ANCHORED, _NEARLY * slid) else best


class _Search:
    def __init__(self, source: Points, target: Points, epsilon: float) -> None:
        self.source, self.target, self._epsilon = source, target, epsilon
        self._beta = self_potential(target, epsilon)

    def shift(self) -> Array:
        """Try the shifts between some pairs of points, and return the one that fits best."""
        x, y = self.source.points[:_PROBES], self.target.points[:_PROBES]
        shifts = (y[:_ANCHORS] - x[:_ANCHORS, None]).reshape(-1, x.shape[1])
        plain = costs(x, y)

        def closeness(shift: Array) -> float:
            moved = plain + (x @ shift)[:, None] - y @ shift
            nearest = (moved.min(axis=axis) - moved.min() for axis in (0, 1))
            return sum(float(np.mean(1 / (1 + own / self._epsilon))) for own in nearest)

        return np.asarray(max(shifts, key=closeness))

    def shifted(self, affine: Affine) -> Affine:
        """Match the means of the carried masses."""
        alpha = self_potential(self._moved(affine), self._epsilon)
        for _ in range(_SHIFTS):
            start, end = self._carried(self.plan(affine, alpha))
            step = _OVERSHOOT * (_mean(end) - affine(_mean(start)))
            affine = affine._replace(offset=affine.offset + step)
        return affine

    def reshaped(self, affine: Affine, steps: int, stiffness: float) -> Affine:
        """Match their means and spreads, and unless infinitely stiff, some of their shapes."""
        identity = np.eye(len(affine.offset))
        for _ in range(steps):
            start, end = self._carried(self.plan(affine))
            covariances = _covariance(start), _covariance(end)
            own, other = (float(np.trace(covariance)) for covariance in covariances)
            if not min(own, other) > 0:
                break
            scale, shape = np.trace(affine.matrix) / len(identity), identity
            if stiffness < np.inf:
                stiffened = (c / np.trace(c) + stiffness * identity / len(c) for c in covariances)
                shape = entropic_gain(next(stiffened), next(stiffened), 0.0)
            factor = (np.sqrt(other / own) / scale) ** _OVERSHOOT
            matrix = scale * np.clip(factor, 1 / _WIDEST_SCALING, _WIDEST_SCALING) * shape
            image = affine(centre := _mean(start))
            affine = Affine(matrix, image + _OVERSHOOT * (_mean(end) - image) - centre @ matrix)
        return affine

    def less_covered(self, affine: Affine) -> int:
        """Return 0 if an overlay leaves more of the source uncovered, and 1 for the target."""
        plan, sides = self.plan(affine), (self.source, self.target)
        shares = map(self._smoothed, sides, (plan.sent, plan.received))
        evenness = [
            dot(side.weights, own) ** 2 / dot(side.weights, own**2)
            for side, own in zip(sides, shares, strict=True)
        ]
        return int(np.argmin(evenness))

    def evened(self, affine: Affine, side: int) -> "_Search":
        """Return the search in which one batch has less of what an overlay leaves behind."""
        search = self
        for _ in range(_EVENING_ROUNDS):
            plan, sides = search.plan(affine), [search.source, search.target]
            shares = self._smoothed(sides[side], (plan.sent, plan.received)[side])
            sides[side] = _reweighted(sides[side], shares)
            search = _Search(sides[0], sides[1], self._epsilon)
        return search

    def mass(self, affine: Affine) -> float:
        """Return the mass that an overlay lets a plan carry."""
        return dot(self.source.weights, self.plan(affine).sent)

    def share_at(self, evened: "_Search", affine: Affine, side: int) -> float:
        """Return what an overlay carries of the points that `evened` keeps, over all points'."""
        plan = self.plan(affine)
        whole, kept = ((own.source, own.target)[side] for own in (self, evened))
        shares = self._smoothed(whole, (plan.sent, plan.received)[side])
        return dot(kept.weights, shares) / dot(whole.weights, shares)

    def merit(self, affine: Affine) -> float:
        plan, target = self.plan(affine), self.target
        covers = [
            dot(side.weights, np.minimum(1.0, shares / _COVERED))
            for side, shares in [(self.source, plan.sent), (target, plan.received)]
        ]
        move = np.median(squared_norms(affine(self.source.points) - self.source.points))
        scaling = abs(np.log(affine.matrix[0, 0]))
        cost = _COST_OF_MOVING * move / (1 + move)
        cost += _COST_OF_SCALING * scaling / (1 + scaling)
        whole = 1 + _SAME_MIX_BONUS * dot(self.source.weights, plan.sent) ** _NEARLY_ALL
        return whole * (max(covers) + _OTHER_COVER * min(covers)) * math.exp(-cost)

    def _moved(self, affine: Affine) -> Points:
        return self.source._replace(points=affine(self.source.points))

    def plan(self, affine: Affine, alpha: Array | None = None) -> PartialPlan:
        moved, epsilon = self._moved(affine), self._epsilon
        alpha = self_potential(moved, epsilon) if alpha is None else alpha
        return solve_partial(moved, self.target, epsilon, alpha, self._beta, _PLAN_ITERATIONS)

    def _carried(self, plan: PartialPlan) -> tuple[Points, Points]:
        return _reweighted(self.source, plan.sent), _reweighted(self.target, plan.received)

    def _smoothed(self, sample: Points, values: Array) -> Array:
        logits = costs(sample.points, sample.points) / (-_SMOOTHING * self._epsilon)
        np.fill_diagonal(logits, -np.inf)
        return np.asarray(softmax(logits, axis=1) @ values)


def _reweighted(sample: Points, shares: Array) -> Points:
    weights = sample.weights * np.maximum(shares / shares.max(), np.finfo(float).eps)
    return Points(sample.points, weights / weights.sum())


def _mean(sample: Points) -> Array:
    return np.asarray(sample.weights @ sample.points)


def _covariance(sample: Points) -> Array:
    return second_moment(sample.points - _mean(sample), sample.weights)
