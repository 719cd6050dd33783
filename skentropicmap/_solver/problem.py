"""The transport problem, in the solver's units.

With each sample centred, c(x, y) = p(x) + q(y) − ⟨x − μ_X, y − μ_Y⟩. Costs are counted in the
product of the two spreads, so that `scale` is that product over ε. The unknown is
u = (g − q)/ε, and a pair's logit is scale·⟨x, y⟩ + log b + u, on the unit points.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from .._geometry.measure import Measure
from .._utils.linalg import squared_norms
from .._utils.typing import Array

# Beyond this the plan no longer changes in float64, and logits could overflow.
_WIDEST_SCALE = 1e100


class Side(NamedTuple):
    """One marginal."""

    measure: Measure
    rho: float = math.inf
    """The weight of its KL penalty."""
    own_cost: Array | None = None
    """p or q. Only a penalised marginal feels it."""


@dataclass(frozen=True)
class Problem:
    """Entropic transport between two measures."""

    source: Side
    target: Side
    scale: float

    @classmethod
    def between(
        cls,
        source: Measure,
        target: Measure,
        epsilon: float,
        rho: tuple[float, float] = (math.inf, math.inf),
    ) -> "Problem":
        """State a problem given in the units of the data."""
        cost_unit = source.unit_length * target.unit_length
        sides = [
            Side(own, penalty / cost_unit, own_cost(own.unit, own, other) / cost_unit)
            if math.isfinite(penalty)
            else Side(own)
            for own, other, penalty in [(source, target, rho[0]), (target, source, rho[1])]
        ]
        return cls(
            sides[0], sides[1], min(max(cost_unit / epsilon, 1 / _WIDEST_SCALE), _WIDEST_SCALE)
        )

    def at(self, scale: float) -> "Problem":
        """Return the same problem at another ε."""
        return replace(self, scale=scale)

    def reversed(self) -> "Problem":
        """Return the problem from the target to the source."""
        return Problem(self.target, self.source, self.scale)

    @property
    def epsilon(self) -> float:
        """ε in the units of the data, as far as `scale` can follow it."""
        return self.source.measure.unit_length * self.target.measure.unit_length / self.scale

    @property
    def balanced(self) -> bool:
        return self.source.own_cost is None and self.target.own_cost is None

    @property
    def sharpness(self) -> float:
        """The size of a typical scale·‖x‖·‖y‖: the scale, or 0 if a side is a single point."""
        return self.scale if self.source.measure.spread and self.target.measure.spread else 0.0

    @property
    def farthest_product(self) -> float:
        """The largest ‖x‖·‖y‖ on the unit points."""
        sides = self.source.measure, self.target.measure
        return math.sqrt(math.prod(float(squared_norms(side.unit).max()) for side in sides))

    @property
    def row_damping(self) -> float:
        """ε/(ρ₁ + ε): a row's log-mass grows by this much of its log-sum-exp."""
        return 1.0 / (1.0 + self.source.rho * self.scale)

    @property
    def column_damping(self) -> float:
        """ε/ρ₂: the log-mass wanted of a column falls by this much of u."""
        return 1.0 / (self.target.rho * self.scale)

    def log_masses(self) -> tuple[Array, Array]:
        """Return the log-masses of the rows where lse = 0, and of the columns where u = 0."""
        rows, columns = np.log(self.source.measure.weights), np.log(self.target.measure.weights)
        if self.source.own_cost is not None:
            rows -= self.row_damping * self.scale * self.source.own_cost
        if self.target.own_cost is not None:
            columns -= self.column_damping * self.scale * self.target.own_cost
        return rows, columns

    def best_response(self, column_lse: Array, points: Array | None = None) -> Array:
        """Return the u that gives each column its due, given its log-sum-exp over the rows.

        The columns are the target's points, or others in the same coordinates.
        """
        cost, source, target = self.target.own_cost, self.source.measure, self.target.measure
        if cost is None:
            return -column_lse
        if points is not None:
            cost = own_cost(points, target, source) / (source.unit_length * target.unit_length)
        return -(column_lse + self.column_damping * self.scale * cost) / (1.0 + self.column_damping)


def own_cost(unit: Array, own: Measure, other: Measure) -> Array:
    """Return p or q for points in `own`'s coordinates, in the units of the data.

    Each side takes half of the constant ½‖μ_X − μ_Y‖².
    """
    gap, length = own.mean - other.mean, own.unit_length
    along = np.einsum("ij,j->i", unit, gap)
    return 0.5 * length**2 * squared_norms(unit) + length * along + 0.25 * float(gap @ gap)
