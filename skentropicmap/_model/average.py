"""A weighted average of maps between the same two samples."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .._utils.typing import Array
from .entropic import CorrectedProjection, EntropicModel
from .plan import EntropicPlan
from .projection import BarycentricProjection


def images(maps: list[CorrectedProjection], points: Array) -> Iterator[Array]:
    """Yield each map's images. Maps that share a plan share that part of the work."""
    entropic: dict[BarycentricProjection, Array] = {}
    for projection, correction, weight in maps:
        if projection not in entropic:
            entropic[projection] = CorrectedProjection(projection, None, 0.0)(points)
        yield entropic[projection] + (0.0 if correction is None else weight * correction(points))


class _Average(NamedTuple):
    maps: list[CorrectedProjection]
    weights: list[float]

    def __call__(self, points: Array) -> Array:
        result = np.zeros(points.shape)
        for weight, found in zip(self.weights, images(self.maps, points), strict=True):
            result += weight * found
        return result

    def fill_jacobian(self, points: Array, out: Array) -> None:
        out[:] = 0.0
        for member, weight in zip(self.maps, self.weights, strict=True):
            member.add_jacobian(points, out, weight)


class AverageModel(NamedTuple):
    """The first member's plan stands for all."""

    members: list[EntropicModel]
    weights: list[float]

    @property
    def forward(self) -> _Average:
        return _Average([member.forward for member in self.members], self.weights)

    @property
    def backward(self) -> _Average:
        return _Average([member.backward for member in self.members], self.weights)

    @property
    def backend(self) -> str:
        return self.members[0].backend

    @property
    def plan(self) -> EntropicPlan:
        return self.members[0].plan

    @property
    def space(self) -> None:
        return None

    def to_plan(self, points: Array) -> Array:
        return points

    def target_rows(self, positions: Array) -> Array:
        return self.members[0].target_rows(positions)
