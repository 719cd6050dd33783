"""A weighted sample, in the form that the solver takes."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from .._utils.jit import jit
from .._utils.linalg import dot, second_moment
from .._utils.typing import Array
from .kdtree import Ordering, kd_order


@dataclass(frozen=True)
class Measure:
    """Distinct points of positive weight: point i is mean + spread·unit[i].

    The balanced plan ignores each sample's offset, and scales with its spread. Removing both
    keeps the arithmetic accurate whatever the units of the data.
    """

    unit: Array
    weights: Array
    mean: Array
    spread: float
    """The root mean square distance to the mean, which is 0 for a single point."""
    notes: dict[Any, Any] = field(default_factory=dict, repr=False, compare=False)
    """What has been worked out about it elsewhere, so that it is worked out once."""

    @classmethod
    def from_rows(cls, rows: Array, weights: Array | None = None) -> tuple["Measure", Array]:
        """Merge equal rows and drop weightless ones. Also return each row's point, or −1."""
        points, weights, point_of_row = distinct_points(rows, weights)
        return cls.from_points(points, weights), point_of_row

    @classmethod
    def from_points(cls, points: Array, weights: Array) -> "Measure":
        """Take over an array of float64 points, with weights that sum to 1."""
        return cls(points, weights, *_standardise(points, weights))

    @property
    def unit_length(self) -> float:
        """The length that `unit` counts in."""
        return self.spread or 1.0

    @cached_property
    def covariance(self) -> Array:
        """The weighted covariance of `unit`."""
        return second_moment(self.unit, self.weights)

    @cached_property
    def tree(self) -> Ordering:
        """The points' k-d order."""
        return kd_order(self.unit, self.weights, 1)

    @property
    def effective_size(self) -> float:
        return 1.0 / dot(self.weights, self.weights)

    @cached_property
    def effective_dimension(self) -> float:
        """tr(Cov)²/tr(Cov²): the number of equal directions that would spread alike."""
        return 1.0 / covariance_product(self, self) if self.spread else 1.0

    def shuffled(self, seed: int) -> Array:
        """Return a random order of the points that ignores the order in which they came."""
        random = np.random.default_rng(seed)
        return random.permutation(self._along(random.normal(size=len(self.mean))))

    def representatives(self, count: int) -> tuple[Array, Array]:
        """Return at most `count` points in order along a line, with weights that stand for all."""
        order = self._along(np.sin(np.arange(1.0, self.unit.shape[1] + 1) ** 2))
        if len(order) <= count:
            return self.unit[order], self.weights[order]
        drawn = np.searchsorted(np.cumsum(self.weights[order]), (np.arange(count) + 0.5) / count)
        places, repeats = np.unique(drawn, return_counts=True)
        return self.unit[order[places]], repeats / count

    def _along(self, direction: Array) -> Array:
        return np.argsort(np.einsum("ij,j->i", self.unit, direction))

    def part(self, chosen: Array) -> "Measure":
        """Return the measure of some of the points."""
        weights = self.weights[chosen]
        part = Measure.from_points(self.unit[chosen], weights / weights.sum())
        return Measure(
            part.unit, part.weights, self.mean + self.spread * part.mean, self.spread * part.spread
        )

    def to_unit(self, points: Array) -> Array:
        """Express other points in this measure's coordinates."""
        offsets = np.subtract(points, self.mean, order="C")
        offsets /= self.unit_length
        return offsets


def distinct_points(rows: Array, weights: Array | None = None) -> tuple[Array, Array, Array]:
    """Return the distinct rows of positive weight, their shares, and each row's point, or −1."""
    weights = np.ones(len(rows)) if weights is None else weights / weights.max()
    # Adding zero copies the rows, and turns −0.0 into 0.0.
    points = np.add(rows, 0.0, dtype=np.float64, order="C")
    point_of_row, merged = _merge(points.view(np.uint64), weights)
    if len(merged) < len(points):
        points = points[: len(merged)].copy()
    return points, merged / merged.sum(), point_of_row


def natural_epsilon(source: Measure, target: Measure) -> float:
    """Return s = √tr(Cov X·Cov Y), the standard deviation of ⟨x − μ_X, y − μ_Y⟩.

    Where s is 0 the plan doesn't depend on ε, and the larger variance, or else 1, stands in.
    """
    square = covariance_product(source, target)
    if square > 1e-14:
        return source.spread * target.spread * float(np.sqrt(square))
    return max(source.spread, target.spread) ** 2 or 1.0


def covariance_product(first: Measure, second: Measure) -> float:
    """Return tr(Cov·Cov) of the unit points, from the covariances, or the pairs if fewer."""
    (n, d), m = first.unit.shape, len(second.unit)
    if d * (n + m) <= n * m or d <= 100:
        return float(np.einsum("ij,ij", first.covariance, second.covariance))
    return float(first.weights @ (first.unit @ second.unit.T) ** 2 @ second.weights)


@jit
def _merge(rows: Array, weights: Array) -> tuple[Array, Array]:
    """Move the distinct rows to the front, in order of first appearance, by a hash table."""
    n, d = rows.shape
    bits = 1
    while 1 << bits < 2 * n:
        bits += 1
    slots, point_of_row, merged = np.empty(1 << bits, np.intp), np.empty(n, np.intp), np.zeros(n)
    for slot in range(len(slots)):
        slots[slot] = -1
    count, odd = 0, np.uint64(0x9E3779B97F4A7C15)
    for i in range(n):
        point_of_row[i] = -1
        if weights[i] == 0.0:
            continue
        code = np.uint64(0)
        for k in range(d):
            code = (
                code ^ (code >> np.uint64(29)) ^ rows[i, k] ^ (rows[i, k] >> np.uint64(32))
            ) * odd
        slot = int(np.intp(code >> np.uint64(64 - bits)))
        while slots[slot] >= 0:
            k = 0
            while k < d and rows[slots[slot], k] == rows[i, k]:
                k += 1
            if k == d:
                break
            slot = (slot + 1) % len(slots)
        if slots[slot] < 0:
            for k in range(d):
                rows[count, k] = rows[i, k]
            slots[slot] = count
            count += 1
        point_of_row[i] = slots[slot]
        merged[slots[slot]] += weights[i]
    return point_of_row, merged[:count]


@jit
def _standardise(points: Array, weights: Array) -> tuple[Array, float]:
    """Centre and scale in place, and return the mean and the spread."""
    n, d = points.shape
    mean, squares = np.zeros(d), np.zeros(d)
    # Summing offsets from a point keeps the mean exact under a large common offset.
    for i in range(n):
        for k in range(d):
            mean[k] += weights[i] * (points[i, k] - points[0, k])
    for k in range(d):
        mean[k] += points[0, k]
    for i in range(n):
        for k in range(d):
            points[i, k] -= mean[k]
            squares[k] += weights[i] * points[i, k] * points[i, k]
    spread = np.sqrt(squares.sum())
    factor = 1.0 / spread if spread > 0.0 else 1.0
    for i in range(n):
        for k in range(d):
            points[i, k] *= factor
    return mean, spread
