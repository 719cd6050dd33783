"""The cosine: between rows of length 1, the cost ½‖x − y‖² is 1 − cos."""

from typing import NamedTuple, cast

import numpy as np

from .._utils.linalg import squared_norms
from .._utils.typing import Array
from .plan import EntropicPlan
from .protocol import Model, PlanModel, PointMap

# Stretching an image this short to length 1 would magnify float32's rounding too much.
_SHORT = 0.01


def unit_rows(rows: Array) -> Array:
    """Return each row over its length, in its own dtype."""
    rows = np.asarray(rows)
    largest = np.abs(rows).max(axis=1, keepdims=True)
    if not largest.all():
        raise ValueError(
            "With metric='cosine' each row needs a direction, and one is all zero: drop such rows."
        )
    scaled = np.divide(rows, largest, dtype=np.float64)  # its squares can't underflow
    return (scaled / _lengths(scaled)).astype(rows.dtype, copy=False)


def directions(images: Array, otherwise: Array) -> Array:
    """Return images at length 1. One that has cancelled to nothing stays where it was."""
    return unit_rows(np.where(images.any(axis=1, keepdims=True), images, otherwise))


def _lengths(rows: Array) -> Array:
    return np.sqrt(squared_norms(rows))[:, None]


class _OnSphere(NamedTuple):
    inner: PointMap

    def __call__(self, points: Array) -> Array:
        unit = unit_rows(points)
        images = self.inner(unit)
        if unit.dtype == np.float32 and (short := _lengths(images)[:, 0] < _SHORT).any():
            images[short] = self.inner(unit_rows(points[short].astype(np.float64)))
        return directions(images, unit)

    def fill_jacobian(self, points: Array, out: Array) -> None:
        """v ↦ v/‖v‖ has the derivative (I − uuᵀ)/‖v‖, and comes before and after."""
        points = points.astype(np.float64)
        start = unit_rows(points)
        images = self.inner(start)
        end, lengths = directions(images, start), (points * start).sum(axis=1) * _lengths(images).T
        self.inner.fill_jacobian(start, out)
        out -= (out @ start[:, :, None]) * start[:, None]
        out -= end[:, :, None] * (end[:, None] @ out)
        out /= lengths.reshape(-1, 1, 1)


class SphereModel(NamedTuple):
    """A model between unit rows, which takes any rows and gives unit rows."""

    inner: Model

    @property
    def forward(self) -> PointMap:
        return _OnSphere(self.inner.forward)

    @property
    def backward(self) -> PointMap:
        return _OnSphere(self.inner.backward)

    @property
    def backend(self) -> str:
        return self.inner.backend

    @property
    def plan(self) -> EntropicPlan:
        return cast(PlanModel, self.inner).plan

    @property
    def space(self) -> str:
        return "sphere"

    def to_plan(self, points: Array) -> Array:
        return unit_rows(points)

    def target_rows(self, positions: Array) -> Array:
        return cast(PlanModel, self.inner).target_rows(positions)
