"""Improve a plan and its duals until they certify each other."""

import math
from collections.abc import Callable

import numpy as np

from ..._utils.jit import jit
from ..._utils.linalg import dot
from ..._utils.typing import Array
from .cloud import Cloud, edge_costs, union
from .flows import ForestPlan, staircase
from .pricing import cost_rounding, edges_below, price
from .simplex import simplex
from .start import first_guess

# With so few edges, the simplex on all of them is quicker than choosing some.
_ALL_EDGES_UP_TO = 10_000
# A round adds up to so many edges for each point: more slow the simplex, and fewer add rounds.
_ADDITIONS = 6
# The relative error of W₂² that is aimed at, and the largest that rounding may leave.
_GOAL, _WORST_ERROR = 1e-10, 1e-6
# The cap on slacks starts this far above a typical one, and rises by the same factor.
_HEADROOM = 1e3
# Slacks may be negative by this share of the allowed gap, which leaves the rest for rounding.
_PRICING_SHARE = 0.25
# The duals are found afresh if their rounding comes within this factor of the worst error.
_RESTART_MARGIN = 10.0
# For the progress bar: the share of the work left after the start, and after each round.
_LEFT_AT_FIRST, _LEFT_AFTER_A_ROUND = 0.5, 0.6


def squared_wasserstein(
    source: Cloud, target: Cloud, backend: str, report: Callable[[float], None] | None = None
) -> float:
    """Return W₂², or raise if it can't be certified. `report` hears the share of the work done."""
    extent = np.maximum(source.points.max(axis=0), target.points.max(axis=0))
    extent -= np.minimum(source.points.min(axis=0), target.points.min(axis=0))
    unit = 2.0 ** math.frexp(extent.max())[1]  # a power of two rounds nothing
    source, target = (Cloud(side.points / unit, side.weights) for side in (source, target))
    (n, d), m = source.points.shape, len(target.points)
    if d == 1 or min(n, m) == 1:
        plan, error = ForestPlan.on(staircase(source, target), source, target), 0.0
    else:
        plan, error = _Search(source, target, backend).run(report or (lambda share: None))
    error += plan.unplaced * float(np.sum((extent / unit) ** 2))
    if not error <= _WORST_ERROR * plan.cost:
        raise FloatingPointError(
            f"W₂ is about {unit * math.sqrt(plan.cost):.3g}, but float64 can't certify six digits: "
            "it is too small beside the distances between some rows. Drop the rows that lie far "
            "from the rest, such as placeholders for missing values. If the weights are meant to "
            "be equal, pass the same ones."
        )
    return plan.cost * unit * unit


class _Search:
    """Each round solves for the slacks in place of the costs, which refines the duals.

    Slacks are capped, so that an edge to a far row that carries nothing leaves no trace in them.
    A cap only lowers costs, so the duals stay feasible, and it rises if mass does cross it.
    """

    def __init__(self, source: Cloud, target: Cloud, backend: str) -> None:
        self.source, self.target = source, target
        n, m = len(source.points), len(target.points)
        self.complete = n * m <= _ALL_EDGES_UP_TO
        if self.complete:
            self.u, self.v, self.edges = np.zeros(n), np.zeros(m), np.arange(n * m)
        else:
            self.u, self.v, candidates = first_guess(source, target, backend)
            self.edges = union(staircase(source, target), candidates)
        # Give each point an edge without slack, also one that is far from all others.
        for duals, ends in zip((self.u, self.v), np.divmod(self.edges, m), strict=True):
            duals += _least_at(ends, self._slacks(self.edges), np.full(len(duals), np.inf))

    def run(self, report: Callable[[float], None]) -> tuple[ForestPlan, float]:
        """Return the plan, and a bound on the error of its cost."""
        source, target = self.source, self.target
        slacks, nodes = self._slacks(self.edges), len(self.u) + len(self.v)
        cap = limit = _HEADROOM * _typical(slacks[slacks > 0], nodes)
        restarted_at = last_gap = math.inf
        remaining = _LEFT_AT_FIRST
        while True:
            report(1.0 - remaining)
            plan, du, dv = simplex(source, target, self.edges, np.minimum(slacks, limit))
            if plan.cost == 0.0:
                return plan, 0.0
            crossed = limit == cap and self._slacks(plan.edges).max() > cap
            self._move(du, dv)

            sizes = dot(source.weights, np.abs(self.u)) + dot(target.weights, np.abs(self.v))
            rounding = cost_rounding(source.points.shape[1]) * (sizes + plan.cost)
            allowed, own = max(_GOAL * plan.cost, rounding), self._slacks(plan.edges)
            least, additions = self._price(_PRICING_SHARE * allowed)
            # The duality gap, in a form in which no large duals cancel.
            gap = dot(plan.flows, np.abs(own)) + dot(source.weights, np.maximum(-least, 0.0))
            edges, solved = union(self.edges, additions), gap <= allowed
            if not solved and len(edges) > len(self.edges):
                self.edges, last_gap = edges, math.inf
            elif not solved and crossed:
                cap, last_gap = _HEADROOM * cap, math.inf
            elif not solved and gap < last_gap / 2:
                last_gap = gap
            elif (
                gap + rounding > _WORST_ERROR / _RESTART_MARGIN * plan.cost
                and plan.cost < restarted_at / 2
            ):
                # The duals are too large for their rounding to resolve this cost: find small ones.
                self.u[:], self.v[:], restarted_at, last_gap = 0.0, 0.0, plan.cost, math.inf
                cap = _HEADROOM * plan.cost
            else:
                return plan, gap + rounding

            # If no slack is off by more than δ, no optimal plan uses a slack above δ·nodes.
            slacks, remaining = self._slacks(self.edges), _LEFT_AFTER_A_ROUND * remaining
            limit = min(cap, 2 * nodes * max(-slacks.min(), np.abs(self._slacks(plan.edges)).max()))

    def _slacks(self, edges: Array) -> Array:
        rows, columns = np.divmod(edges, len(self.v))
        costs = edge_costs(self.source.points, self.target.points, edges)
        return costs - self.u[rows] - self.v[columns]

    def _move(self, du: Array, dv: Array) -> None:
        """Add to the duals, and pass between them the constant that keeps most of them small."""
        u = self.u + du
        order = np.argsort(u)
        median = u[order[np.searchsorted(np.cumsum(self.source.weights[order]), 0.5)]]
        self.u, self.v = u - median, self.v + dv + median

    def _price(self, tolerance: float) -> tuple[Array, Array]:
        """Return a lower bound on each row's slacks, and the edges that could help."""
        x, y, none = self.source.points, self.target.points, self.edges[:0]
        if self.complete:
            return self._slacks(self.edges).reshape(len(x), len(y)).min(axis=1), none
        by_row = price(x, self.u, y, self.v, _ADDITIONS, tolerance)
        if by_row.slacks.min() >= -tolerance:
            return by_row.least, none
        by_column = price(y, self.v, x, self.u, _ADDITIONS, tolerance)
        return by_row.least, edges_below(-tolerance, by_row, by_column)


@jit
def _least_at(ends: Array, slacks: Array, least: Array) -> Array:
    """`np.minimum.at` takes longer than a small simplex."""
    for e in range(len(ends)):
        least[ends[e]] = min(least[ends[e]], slacks[e])
    return least


def _typical(slacks: Array, nodes: int) -> float:
    """Return the slack below which each point has about two edges."""
    rank = min(nodes, len(slacks) - 1)
    return float(np.partition(slacks, rank)[rank]) if len(slacks) else 1.0
