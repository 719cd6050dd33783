"""Carry far groups of columns across the flat parts of the semi-dual.

A far row in each sample, with slightly different weights, must trade the difference with the rest.
Its column's potential may have to move by millions before any mass does, and a sweep shows nothing
of how far. But given each row's log-odds of going to the group, that is a problem in one unknown.
"""

import math
from functools import cached_property

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit

from .._backends import Backend, Logits, host_backend
from .._geometry.locality import bulk
from .._utils.linalg import dot, squared_norms
from .._utils.typing import Array
from .problem import Problem
from .semi_dual import Iterate

# Below the first logit, a line search crosses any flat part in a few sweeps. Beyond the second, it
# takes hundreds.
_WIDE_LOGIT, _HOPELESS_LOGIT = 300.0, 1e5
# Far points within so many of the bulk's spreads move as one. Only the farthest groups are watched.
_LINK, _MOST_GROUPS = 4.0, 64
# A group is stuck if a step changed its lack of mass by less than this share.
_UNCHANGED = 0.02
# It is left alone while that lack is below this share of the residual, or of its own mass.
_NOTICEABLE, _ROUNDING = 1e-3, 1e-9
# A move leaves this share of the lack, so that it stops at the near end of a flat optimum.
_LEFT = 1e-3
# Pairs below this density are skipped. Passes over fewer pairs than this stay on the host.
_SKIP, _FEWEST_FOR_A_DEVICE = 1e-12, 1e8
# Beyond this probability of the group, the rest of a row's mass is summed afresh.
_DOMINANT = 0.5
# Log-odds beyond this are certainties.
_CERTAIN = 50.0


def far_mass(problem: Problem) -> float:
    """Return both samples' mass in points that are so far out that no line search places them."""
    mass = 0.0
    for side in (problem.source.measure, problem.target.measure):
        beyond = problem.scale * squared_norms(side.unit) > _HOPELESS_LOGIT
        if beyond.any():
            mass += float(side.weights[beyond & ~bulk(side, split=True).kept].sum())
    return mass


class FarGroups:
    """The far points and far clusters of a balanced problem's target."""

    def __init__(self, problem: Problem, backend: Backend) -> None:
        self._problem, self._backend = problem, backend
        self._farthest = problem.farthest_product

    def stuck(self, scale: float, before: Iterate, iterate: Iterate, tol: float) -> Array:
        """Return the groups whose lack of mass the last step did nothing for."""
        if scale * self._farthest < _WIDE_LOGIT:
            return np.empty(0, np.intp)
        earlier, lack, mass = (
            np.bincount(self._labels, values)
            for values in (before.gradient, iterate.gradient, iterate.wanted)
        )
        noticeable = _NOTICEABLE * iterate.residual * (iterate.residual > tol)
        stuck = np.abs(lack) > np.maximum(noticeable, _ROUNDING * mass)
        stuck &= np.abs(lack - earlier) < _UNCHANGED * np.abs(lack)
        stuck[mass.argmax()] = False  # the others move against it
        return np.flatnonzero(stuck)

    def moved(self, scale: float, iterate: Iterate, groups: Array) -> Array:
        """Return u with each of some groups, in turn, moved to where it has its due."""
        source, target = self._problem.source.measure, self._problem.target.measure
        u, lse = iterate.u.copy(), iterate.lse
        for group in groups:
            members = self._labels == group
            inside = self._log_sums(scale, u, source.unit, members)
            taken = inside - lse > math.log(_DOMINANT)
            outside = lse + np.log1p(-np.exp(np.minimum(inside - lse, math.log(_DOMINANT))))
            if taken.any():
                outside[taken] = self._log_sums(scale, u, source.unit[taken], ~members)
            move = _balancing_move(inside - outside, source.weights, target.weights[members].sum())
            u[members] += move
            lse = np.logaddexp(outside, inside + move)
        return u - dot(target.weights, u)

    def _log_sums(self, scale: float, u: Array, rows: Array, columns: Array) -> Array:
        target = self._problem.target.measure
        log_weights = np.log(target.weights[columns])
        logits = Logits(scale, log_weights + u[columns], np.float64, log_weights + math.log(_SKIP))
        large = len(rows) * len(log_weights) >= _FEWEST_FOR_A_DEVICE
        backend = self._backend if large else host_backend()
        no_values = np.empty((len(log_weights), 0))
        return backend.averager(target.unit[columns], logits, no_values)(rows)[0]

    @cached_property
    def _labels(self) -> Array:
        """Each column's group."""
        target = self._problem.target.measure
        found = bulk(target, split=True)
        labels, far = found.groups.copy(), np.flatnonzero(~found.kept)
        far = far[np.argsort(-squared_norms(target.unit[far] - found.centres[labels[far]]))]
        link = _LINK * found.measure.unit_length / target.unit_length
        for label in range(len(found.centres), len(found.centres) + _MOST_GROUPS):
            if not len(far):
                break
            near = squared_norms(target.unit[far] - target.unit[far[0]]) <= link**2
            labels[far[near]], far = label, far[~near]
        return labels


def _balancing_move(log_odds: Array, weights: Array, due: float) -> float:
    """Return the δ for which Σᵢ aᵢ·σ(log-oddsᵢ + δ) is nearly the group's due."""

    def lack(move: float) -> float:
        return due - dot(weights, expit(log_odds + move))

    first = lack(0.0)
    if abs(first) <= _ROUNDING * due:
        return 0.0
    end = _CERTAIN - log_odds.min() if first > 0 else -_CERTAIN - log_odds.max()
    if (lack(end) - _LEFT * first) * first >= 0:  # lighter than the rounding of the rest
        return 0.0
    return float(brentq(lambda move: lack(move) - _LEFT * first, 0.0, end, disp=False))
