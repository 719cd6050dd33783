"""The Monge map between Gaussians that have two samples' means and covariances."""

from typing import NamedTuple

import numpy as np

from .._linalg import dot, eigh, second_moment, squared_norms, svd, times
from .._measure import Measure
from .._typing import Array

# A direction whose variance is below this share of the largest counts as constant.
_RANK_CUTOFF = 1e-12


class Stretch(NamedTuple):
    """A symmetric matrix: `gains` along orthonormal `axes`, and `rest` across all of them.

    With more features than points, this holds d×n numbers where the matrix has d×d.
    """

    axes: Array
    gains: Array
    rest: float

    def __call__(self, rows: Array) -> Array:
        if self.axes.shape[0] == self.axes.shape[1]:
            return times(times(rows, self.axes) * self.gains, self.axes.T)
        stretched = times(times(rows, self.axes) * (self.gains - self.rest), self.axes.T)
        return stretched + self.rest * rows

    def root(self) -> "Stretch":
        return Stretch(self.axes, np.sqrt(self.gains), float(np.sqrt(self.rest)))

    def matrix(self) -> Array:
        return self(np.eye(len(self.axes)))


def _monge_stretch(source: Measure, target: Measure) -> Stretch:
    """Return M, from the source's unit coordinates to the target's.

    Where the source doesn't vary, the data say nothing: new points keep that component, scaled
    like the samples' spreads.
    """
    d = source.unit.shape[1]
    pair = source, target
    if len(source.unit) + len(target.unit) < d:
        # Everything happens within the span of the points.
        basis = np.linalg.qr(np.concatenate([source.unit, target.unit]).T)[0]
        A, B = (second_moment(side.unit @ basis, side.weights) for side in pair)
    else:
        basis, A, B = None, source.covariance, target.covariance

    variances, axes = eigh(A)
    varying = variances > _RANK_CUTOFF * variances.max()
    axes, deviations = axes[:, varying], np.sqrt(variances[varying])
    # (A^½·B·A^½)^½ from the singular values of B^½·A^½, so that no condition number is squared.
    target_variances, target_axes = eigh(B)
    target_root = target_axes * np.sqrt(np.maximum(target_variances, 0.0))
    _, singular, right = svd(target_root.T @ axes * deviations)
    matrix = (right.T * singular) @ right / np.outer(deviations, deviations)
    gains, turn = eigh(matrix)
    axes = axes @ turn if basis is None else basis @ (axes @ turn)
    return Stretch(axes, np.maximum(gains, 0.0), float(target.spread > 0))


class LinearMap(NamedTuple):
    """x ↦ end + M·(x − start), in the units of the data."""

    start: Array
    end: Array
    stretch: Stretch

    @classmethod
    def between(cls, source: Measure, target: Measure, shrinkage: float = 0.0) -> "LinearMap":
        """Fit the Monge map, and move it a share of the way toward a uniform scaling."""
        axes, gains, rest = _monge_stretch(source, target)
        gains = (1 - shrinkage) * gains + shrinkage * rest
        ratio = target.spread / source.spread if source.spread else 1.0
        stretch = Stretch(axes, ratio * gains, ratio * rest if source.spread else 1.0)
        return cls(source.mean, target.mean, stretch)

    def __call__(self, points: Array) -> Array:
        return self.end + self.stretch(points - self.start)

    def jacobian(self, points: Array) -> Array:
        matrix = self.stretch.matrix()
        return np.broadcast_to(matrix, (len(points), *matrix.shape))


def automatic_shrinkage(source: Measure, target: Measure) -> float:
    """Return the share of M's departure from a uniform scaling that is sampling noise.

    This is the James-Stein rule. Two halves of the data give two independent estimates, and the
    square of their difference is four times the noise of the whole.
    """
    if min(len(source.unit), len(target.unit)) < 4:
        return 1.0

    def departure(start: Measure, end: Measure) -> Array:
        stretch = LinearMap.between(start, end).stretch
        return stretch(source.unit) - stretch.rest * source.unit

    noise, repeats = 0.0, 3
    for seed in range(repeats):
        rows, columns = source.shuffled(seed), target.shuffled(seed + repeats)
        first, second = (
            departure(source.part(rows[k::2]), target.part(columns[k::2])) for k in (0, 1)
        )
        noise += dot(source.weights, squared_norms(first - second)) / (4 * repeats)
    whole = dot(source.weights, squared_norms(departure(source, target)))
    return 1.0 if noise >= whole else noise / whole
