"""L-BFGS's steps, for a concave objective and a diagonal preconditioner."""

import numpy as np

from .._utils.jit import jit_sums
from .._utils.linalg import dot
from .._utils.typing import Array
from .semi_dual import Iterate

# As many steps are kept as fit in this much memory. More than the most no longer save sweeps.
_MEMORY_BYTES, _FEWEST_STEPS, _MOST_STEPS = 2**26, 5, 20


class QuasiNewton:
    """The latest steps, and how much each made the gradient fall."""

    def __init__(self, weights: Array) -> None:
        length = max(_FEWEST_STEPS, min(_MOST_STEPS, _MEMORY_BYTES // (2 * weights.nbytes)))
        self._steps, self._falls = np.empty((2, length, len(weights)))
        self._weights, self._curvatures, self._count = weights, np.empty(length), 0

    def clear(self) -> None:
        self._count = 0

    def record(self, step: Array, fall: Array, least_curvature: float) -> None:
        """Keep a step, unless the objective was flat along it."""
        curvature = dot(step, fall)
        if curvature > least_curvature:
            slot = self._count % len(self._steps)
            self._steps[slot], self._falls[slot], self._curvatures[slot] = step, fall, curvature
            self._count += 1

    def direction(self, iterate: Iterate, reach: float) -> Array:
        memory = self._steps, self._falls, self._curvatures, self._count
        direction = _two_loops(*memory, iterate.gradient.copy(), iterate.preconditioner)
        direction -= dot(self._weights, direction)
        longest = float(np.abs(direction).max())
        if longest <= reach:
            return direction
        clipped = np.clip(direction, -reach, reach)
        return clipped if dot(clipped, iterate.gradient) > 0 else direction * (reach / longest)


@jit_sums
def _two_loops(
    steps: Array, falls: Array, curvatures: Array, count: int, result: Array, diagonal: Array
) -> Array:
    length, size = steps.shape
    oldest, shares = max(0, count - length), np.empty(length)
    for age in range(count - 1, oldest - 1, -1):
        k, product = age % length, 0.0
        for j in range(size):
            product += steps[k, j] * result[j]
        share = shares[k] = product / curvatures[k]
        for j in range(size):
            result[j] -= share * falls[k, j]

    gain = 1.0
    if count:
        k, product = (count - 1) % length, 0.0
        for j in range(size):
            product += falls[k, j] * diagonal[j] * falls[k, j]
        gain = curvatures[k] / product
    for j in range(size):
        result[j] *= gain * diagonal[j]

    for age in range(oldest, count):
        k, product = age % length, 0.0
        for j in range(size):
            product += falls[k, j] * result[j]
        share = shares[k] - product / curvatures[k]
        for j in range(size):
            result[j] += share * steps[k, j]
    return result
