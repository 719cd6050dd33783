"""Find where points started, given where they are part of the way along a map."""

import warnings
from collections.abc import Callable

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from .._utils.linalg import squared_norms
from .._utils.typing import Array

# A start is found once it leads to within this share of a typical point's move.
_ACCURACY, _MOST_STEPS = 1e-5, 200
# The search gives up in silence within this share, which is the map's own accuracy.
_PROMISED = 1e-3
# A step may leave this multiple of the best gap so far. A worse one is taken back, and halved.
_LEEWAY = 2.0


def starts_of(move: Callable[[Array], Array], points: Array, t: float) -> Array:
    """Solve move(x) = points, where move is (1 − t)·x + t·T(x).

    It is monotone, as T is the gradient of a convex function, so each point can take secant steps
    along its own gap (Barzilai and Borwein, 1988).
    """
    x = points.copy()
    gaps = move(x) - points
    best, lengths = squared_norms(gaps), np.ones(len(x))
    unit = np.maximum(best, np.median(best))
    for _ in range(_MOST_STEPS):
        if not len(rows := np.flatnonzero(squared_norms(gaps) > _ACCURACY**2 * unit)):
            return x
        step = -lengths[rows, None] * gaps[rows]
        found = move(x[rows] + step) - points[rows]
        change = found - gaps[rows]
        secant = np.einsum("ij,ij->i", step, change) / np.maximum(squared_norms(change), 1e-300)
        taken = squared_norms(found) <= _LEEWAY**2 * best[rows]
        usable = taken & (secant > 0)
        lengths[rows] = np.where(usable, np.minimum(secant, 1 / (1 - t)), lengths[rows] / 2)
        x[rows[taken]] += step[taken]
        gaps[rows[taken]] = found[taken]
        best[rows] = np.minimum(best[rows], squared_norms(found))
    if lost := np.count_nonzero(squared_norms(gaps) > _PROMISED**2 * unit):
        warnings.warn(
            f"No path of the map passes exactly through {lost} of the points at their start time, "
            "so they follow the nearest that was found. A larger epsilon gives smoother paths.",
            ConvergenceWarning,
            stacklevel=2,
        )
    return x
