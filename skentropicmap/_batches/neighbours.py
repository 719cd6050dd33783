"""Move the rows that a map knows nothing about as their nearest matched rows move.

A map that gave a population no weight is not determined there, and could send it anywhere.
"""

from typing import NamedTuple

import numpy as np

from .._backends import Logits, host_backend
from .._utils.linalg import squared_norms
from .._utils.typing import Array

MOST_LANDMARKS = 2000
# A row follows so many landmarks, and their mean distance says how far out it lies.
_NEIGHBOURS = 15
# The map alone moves rows that lie within this quantile of the landmarks' own distances.
_INSIDE = 0.99


class Landmarks(NamedTuple):
    """Some matched rows of a batch, and their images."""

    rows: Array
    images: Array
    inside: float
    """The distance up to which the map alone counts."""
    outside: float
    """The distance from which the landmarks alone count."""

    @classmethod
    def of(cls, rows: Array, images: Array) -> "Landmarks":
        # A landmark's nearest is itself.
        distances = _nearest(rows, rows, _NEIGHBOURS + 1)[0][:, 1:]
        usual, inside = np.quantile(distances.mean(axis=1), [0.5, _INSIDE])
        return cls(rows, images, float(inside), float(2 * inside - usual))

    def blend(self, points: Array, images: Array) -> Array:
        """Return the map's images of some points, or their neighbours' shift where they are far."""
        distances, nearest = _nearest(points, self.rows, _NEIGHBOURS)
        distance = distances.mean(axis=1)
        far = np.flatnonzero(distance > self.inside)
        start, end = (sum(own[k] for k in nearest[far].T) / nearest.shape[1] for own in self[:2])
        followed = end + self._gain() * (points[far] - start)
        share = np.interp(distance[far], [self.inside, self.outside], [0.0, 1.0])[:, None]
        images[far] += share * (followed - images[far])
        return images

    def _gain(self) -> float:
        """Return the ratio of the spreads, in medians that a rare far population can't move."""
        before, after = (np.median(squared_norms(own - own.mean(axis=0))) for own in self[:2])
        return float(np.sqrt(after / before)) if before > 0 else 1.0


def _nearest(points: Array, landmarks: Array, count: int) -> tuple[Array, Array]:
    """Return each point's distances to its nearest landmarks, and their positions."""
    origin = landmarks.mean(axis=0, dtype=np.float64)
    x, y = (np.subtract(own, origin, order="C") for own in (points, landmarks))
    scores, nearest = host_backend().select(x, y, Logits(2.0, -squared_norms(y), np.float64), count)
    return np.sqrt(np.maximum(squared_norms(x)[:, None] - scores, 0.0)), nearest
