"""A map whose matching is done in another space, from which there is no way back."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from .._utils.typing import Array
from .conditional_means import ConditionalMeans
from .conjugate import derivative, difference_steps
from .plan import EntropicPlan
from .projection import BarycentricProjection
from .protocol import PlanModel, PointMap


class _MeanOfRows:
    """Each point goes to the mean of the other sample's own rows, under its conditional."""

    def __init__(self, model: "SteeredModel", projection: BarycentricProjection, ends: Any) -> None:
        self._to_plan, (self._start, end) = model.to_plan, ends
        self._means = ConditionalMeans(projection, _numbers(end), [])

    def __call__(self, points: Array) -> Array:
        return self._means(self._to_plan(points))

    def fill_jacobian(self, points: Array, out: Array) -> None:
        steps = difference_steps(_numbers(self._start))
        out[:] = derivative(self, np.asarray(points, np.float64), steps)


class SteeredModel(NamedTuple):
    """The inner model's plan, between rows that are kept as they came."""

    inner: PlanModel
    encode: Callable[[Array], Array]
    space: object
    source: Any
    target: Any

    @property
    def forward(self) -> PointMap:
        return _MeanOfRows(self, self.plan.forward, (self.source, self.target))

    @property
    def backward(self) -> PointMap:
        return _MeanOfRows(self, self.plan.backward, (self.target, self.source))

    @property
    def backend(self) -> str:
        return self.inner.backend

    @property
    def plan(self) -> EntropicPlan:
        return self.inner.plan

    def to_plan(self, points: Array) -> Array:
        return self.inner.to_plan(self.encode(points))

    def target_rows(self, positions: Array) -> Any:
        return self.target[positions]


def _numbers(rows: Any) -> Any:
    """Return rows as an array, or as the sparse matrix that they hold."""
    return rows.data if sparse.issparse(rows.data) else np.asarray(rows)
