"""A map that works in another space, between a transformer and its inverse."""

from collections.abc import Callable
from typing import Any, NamedTuple, cast

import numpy as np
from scipy import sparse
from sklearn.utils.sparsefuncs import mean_variance_axis

from .._utils.typing import Array
from .plan import EntropicPlan
from .protocol import Model, PlanModel, PointMap

_DERIVATIVES_AT_ONCE = 2**18


class _Conjugate(NamedTuple):
    """One direction of the inner map, between the transformer and its inverse."""

    inner: PointMap
    encode: Callable[[Array], Array]
    decode: Callable[[Array], Array]
    steps: tuple[Array, Array]
    keeps_residual: bool

    def __call__(self, points: Array) -> Array:
        start, encoded = np.asarray(points), self.encode(points)
        images = self.decode(self.inner(encoded))
        return images + (start - self.decode(encoded)) if self.keeps_residual else images

    def fill_jacobian(self, points: Array, out: Array) -> None:
        d, k = map(len, self.steps)
        step = max(1, _DERIVATIVES_AT_ONCE // max(d, k) ** 2)
        for start in range(0, len(points), step):
            rows = np.asarray(points[start : start + step], np.float64)
            part = out[start : start + step]
            encoded, middle = self.encode(rows), np.empty((len(rows), k, k))
            self.inner.fill_jacobian(encoded, middle)
            outward = derivative(self.decode, self.inner(encoded), self.steps[1]) @ middle
            if self.keeps_residual:
                outward -= derivative(self.decode, encoded, self.steps[1])
            np.matmul(outward, derivative(self.encode, rows, self.steps[0]), out=part)
            part[:, range(d), range(d)] += self.keeps_residual


class ConjugateModel(NamedTuple):
    """The inner model's plan stands for this one's, if it has one."""

    inner: Model
    encode: Callable[[Array], Array]
    decode: Callable[[Array], Array]
    space: object
    steps: tuple[Array, Array]
    """The steps of the central differences, outside and inside."""
    target: Array | None
    """The target's rows as they came, or None if the transformer's residual is dropped."""

    @property
    def forward(self) -> PointMap:
        return self._around(self.inner.forward)

    @property
    def backward(self) -> PointMap:
        return self._around(self.inner.backward)

    @property
    def backend(self) -> str:
        return self.inner.backend

    @property
    def plan(self) -> EntropicPlan:
        return cast(PlanModel, self.inner).plan

    def to_plan(self, points: Array) -> Array:
        return cast(PlanModel, self.inner).to_plan(self.encode(points))

    def target_rows(self, positions: Array) -> Array:
        if self.target is None:
            return self.decode(cast(PlanModel, self.inner).target_rows(positions))
        return self.target[positions]

    def _around(self, inner: PointMap) -> PointMap:
        return _Conjugate(inner, self.encode, self.decode, self.steps, self.target is not None)


def difference_steps(rows: Any) -> Array:
    """Return a step for each feature's central differences. The rows may be sparse."""
    if sparse.issparse(rows):
        deviations = np.sqrt(mean_variance_axis(rows, 0)[1], dtype=np.float64)
    else:
        deviations = rows.std(axis=0, dtype=np.float64)
    return 1e-5 * np.where(deviations > 0, deviations, 1.0)


def derivative(function: Callable[[Array], Array], points: Array, steps: Array) -> Array:
    """Return the Jacobian at each point by central differences, for many features in each call."""
    (n, d), parts = points.shape, []
    width = max(1, _DERIVATIVES_AT_ONCE // points.size)
    for first in range(0, d, width):
        features = np.arange(first, min(d, first + width))
        above, below = np.repeat(points[None, :, None], len(features), axis=2).repeat(2, axis=0)
        moved = slice(None), features - first, features
        above[moved] += steps[features]
        below[moved] -= steps[features]
        rise = function(above.reshape(-1, d)) - function(below.reshape(-1, d))
        parts.append(rise.reshape(n, len(features), -1) / (above[moved] - below[moved])[..., None])
    return np.concatenate(parts, axis=1).transpose(0, 2, 1)
