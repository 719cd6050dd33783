"""Partial transport between two small samples, in dense arrays: mass may stay behind.

The kernel is divided by each sample's own density, through its self-potential. A point's affinity,
which is its kernel's mean over the other sample, is then about √(their density/our density). It is
1 wherever the samples agree, whatever the dimension, and falls to 0 where the other has nothing.
"""

from typing import NamedTuple

import numpy as np

from .._utils.linalg import squared_norms
from .._utils.typing import Array

_SELF_ITERATIONS = 6
# Exponents stay within this, so that their products are finite and not denormal.
_WIDEST_EXPONENT = 150.0
# A self-potential is at most so far above this quantile. Else two lone points would always match.
_USUAL_SHARE, _MOST_ABOVE_USUAL = 0.95, 3.0


class Points(NamedTuple):
    """A few points, with weights that sum to 1."""

    points: Array
    weights: Array


class PartialPlan(NamedTuple):
    """The plan aᵢ·bⱼ·exp(fᵢ + gⱼ − cᵢⱼ/ε)."""

    f: Array
    g: Array
    sent: Array
    """The share of each row's mass that it carries."""
    received: Array


def costs(x: Array, y: Array) -> Array:
    """Return ½‖xᵢ − yⱼ‖²."""
    result = x @ -y.T
    result += squared_norms(x)[:, None] / 2
    result += squared_norms(y) / 2
    return result


def self_potential(sample: Points, epsilon: float) -> Array:
    """Return α/ε. A point's own term is left out: in high dimension it would be all there is."""
    logits = costs(sample.points, sample.points) / -epsilon
    np.fill_diagonal(logits, -np.inf)
    start = -logits.max(axis=1) / 2
    kernel, scaling = _kernel(logits, start, start), np.ones(len(start))
    for _ in range(_SELF_ITERATIONS):
        scaling = np.sqrt(scaling / (kernel @ (sample.weights * scaling)))
    potential = start + np.log(scaling)
    return np.asarray(np.minimum(potential, ceiling(potential)))


def ceiling(potential: Array) -> float:
    """Return the highest self-potential that any point may have."""
    return float(np.quantile(potential, _USUAL_SHARE, method="lower")) + _MOST_ABOVE_USUAL


def solve_partial(
    source: Points, target: Points, epsilon: float, alpha: Array, beta: Array, iterations: int
) -> PartialPlan:
    """Run Sinkhorn from two self-potentials, where an update may only lower a point's mass."""
    kernel = _kernel(costs(source.points, target.points) / -epsilon, alpha, beta)
    v = np.ones(len(beta))
    for _ in range(iterations):
        u = 1.0 / np.maximum(1.0, kernel @ (target.weights * v))
        offered = (source.weights * u) @ kernel
        v = 1.0 / np.maximum(1.0, offered)
    sent = u * (kernel @ (target.weights * v))
    return PartialPlan(alpha + np.log(u), beta + np.log(v), sent, v * offered)


def _kernel(logits: Array, f: Array, g: Array) -> Array:
    logits += f[:, None]
    logits += g
    return np.exp(np.clip(logits, -_WIDEST_EXPONENT, _WIDEST_EXPONENT, out=logits), out=logits)
