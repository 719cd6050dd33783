"""Random hard problems, and the accuracy promise as a measurement."""

from typing import NamedTuple

import numpy as np

from . import reference


def gaussian(rng, n, d):
    return rng.normal(size=(n, d)) @ (np.eye(d) + 0.3 * rng.normal(size=(d, d)) / np.sqrt(d))


def two_clusters(rng, n, d, share=0.5):
    points = rng.normal(size=(n, d))
    points[: round(share * n), 0] += 50
    return points


def many_clusters(rng, n, d):
    centres = 30 * np.random.default_rng(d).normal(size=(12, d))
    return centres[rng.integers(12, size=n)] + rng.normal(size=(n, d))


def far_outlier(rng, n, d):
    points = rng.normal(size=(n, d))
    points[0] *= 10 ** rng.uniform(1.5, 4)
    return points


def heavy_tails(rng, n, d):
    return rng.standard_t(rng.choice([1, 2, 4]), size=(n, d))


def ties(rng, n, d):
    return rng.integers(4, size=(n, d)).astype(float)


def uneven_columns(rng, n, d):
    return rng.normal(size=(n, d)) * np.logspace(-4, 4, d)


def constant_columns(rng, n, d):
    return np.c_[rng.normal(size=(n, d))[:, : max(1, d // 2)], np.full((n, d), 7.0)][:, :d]


SHAPES = [
    gaussian,
    two_clusters,
    many_clusters,
    far_outlier,
    heavy_tails,
    ties,
    uneven_columns,
    constant_columns,
]


def some_zero(rng, n):
    return np.r_[1.0, rng.random(n - 1) < 0.7] * rng.uniform(1, 100, n)


def twelve_orders(rng, n):
    return 10 ** rng.uniform(-12, 0, n)


class Case(NamedTuple):
    X: np.ndarray
    Y: np.ndarray
    relative_epsilon: float
    a: np.ndarray | None = None
    b: np.ndarray | None = None

    @property
    def epsilon(self):
        scale = reference.natural_scale(self.X, self.Y, self.a, self.b)
        return self.relative_epsilon * (scale or 1.0)


def random_case(seed, largest=150):
    """Draw a problem that mixes the hard ingredients."""
    rng = np.random.default_rng(seed)
    n = int(rng.integers(largest // 8, largest))
    m = n if rng.random() < 0.4 else int(rng.integers(largest // 8, largest))
    d = int(rng.choice([1, 2, 2, 3, 5, 10, 30, 200]))
    shape = SHAPES[seed % len(SHAPES)]
    X = shape(rng, n, d)
    if shape is two_clusters:
        Y = two_clusters(rng, m, d, share=0.49)
    else:
        Y = (shape if rng.random() < 0.7 else SHAPES[rng.integers(len(SHAPES))])(rng, m, d)
    Y = Y * rng.choice([0.1, 1, 1, 3]) + rng.normal(size=d)
    factor, offset = [(1, 0), (1, 0), (1, 0), (1e-8, 0), (1e8, 0), (1, 1e7)][rng.integers(6)]
    X, Y = X * factor + offset, Y * factor + offset
    if rng.random() < 0.25:
        X, Y = X.astype(np.float32), Y.astype(np.float32)
    weigh = [None, None, None, some_zero, twelve_orders][rng.integers(5)]
    a, b = (weigh(rng, n), weigh(rng, m)) if weigh else (None, None)
    exponent = rng.choice([-3, rng.uniform(-3, -1), rng.uniform(-2, 0), rng.uniform(0, 12)])
    return Case(X, Y, 10.0**exponent, a, b)


def queries(case, seed=0):
    """Return new points among the source's, and points far from them."""
    rng = np.random.default_rng(seed)
    X, a = np.asarray(case.X, float), reference.normalised(case.a, len(case.X))
    width = reference.spread(X, a) or 1.0
    first, second = (X[rng.choice(len(X), 60, p=a)] for _ in range(2))
    noise = rng.normal(size=first.shape) * width / np.sqrt(X.shape[1])
    near = first + 0.1 * noise + rng.uniform(0, 0.5, (60, 1)) * (second - first)
    far = first + noise * 10 ** rng.uniform(1, 4, (60, 1))
    return near.astype(case.X.dtype), far.astype(case.X.dtype)


def promise_errors(case, transform, debiased):
    """Return the errors on training, new and far points, each over what is promised there."""
    X, Y, _, a, b = case
    build = reference.exact_sinkhorn_map if debiased else reference.ExactMap
    exact = build(X, Y, case.epsilon, a, b)
    unit = reference.spread(Y, b)
    if debiased or unit == 0:
        unit = max(unit, reference.spread(X, a)) or 1.0

    def errors(points):
        mapped, expected = transform(points), exact(points)
        if not np.isfinite(mapped).all():
            return np.full(mapped.shape, np.inf)
        rounding = 2 * np.spacing(np.abs(expected).astype(mapped.dtype))
        return np.maximum(np.abs(mapped - expected) - rounding, 0) / unit

    def determined(points):
        """Whether changes of 0.1% in the weights move the exact image by under 1e-3."""
        rng, moves = np.random.default_rng(0), []
        for _ in range(8):
            weights = [
                reference.normalised(w, len(Z)) * (1 + 1e-3 * rng.normal(size=len(Z)))
                for w, Z in [(a, X), (b, Y)]
            ]
            moved = build(X, Y, case.epsilon, *weights)(points) - exact(points)
            moves.append(np.linalg.norm(moved, axis=1) / unit)
        return np.max(moves, axis=0) < 1e-3

    ratios = [reference.rms(errors(X), a) / 1e-3]
    for points, promised in zip(queries(case), [1e-3, 1e-2], strict=True):
        error = errors(points)
        if promised / 2 < reference.rms(error) < np.inf:
            error = error[determined(points)]
        ratios.append(reference.rms(error) / promised if len(error) else 0.0)
    return ratios
