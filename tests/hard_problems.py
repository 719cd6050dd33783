"""Random hard problems, and the accuracy promise as a measurement."""

import contextlib
import functools
from typing import NamedTuple
from unittest import mock

import numpy as np

from skentropicmap._backends.cpu import layout
from skentropicmap._geometry.locality import bulks
from skentropicmap._geometry.measure import Measure
from skentropicmap._solver import sampler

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


def random_case(seed, largest=150, size=None):
    """Draw a problem that mixes the hard ingredients. A `size` (n, m, d) goes with a small ε."""
    rng = np.random.default_rng(seed)
    n = int(rng.integers(largest // 8, largest))
    m = n if rng.random() < 0.4 else int(rng.integers(largest // 8, largest))
    d = int(rng.choice([1, 2, 2, 3, 5, 10, 30, 200]))
    (n, m, d), shape = size or (n, m, d), SHAPES[seed % len(SHAPES)]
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
    return Case(X, Y, 10.0 ** (min(exponent, rng.uniform(-2, -1)) if size else exponent), a, b)


@contextlib.contextmanager
def as_if_large():
    """Use samples from 768 columns and peaks from 1000 points, where the reference can follow."""
    with (
        mock.patch.multiple(sampler, _FEWEST_PAIRS=0, _LEAST_WORK=0),
        mock.patch.object(layout, "_FEWEST_PAIRS_FOR_PEAKS", 0),
    ):
        yield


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


def promise_units(case):
    """Return the spreads of both samples' bulks, but at least 1e-4 of their whole ones."""
    sides = [(case.X, case.a), (case.Y, case.b)]
    found = bulks(*(Measure.from_rows(np.asarray(rows), weights)[0] for rows, weights in sides))
    wholes = [reference.spread(*side) for side in sides]
    return [np.clip(own.measure.spread, 1e-4 * s, s) for own, s in zip(found, wholes, strict=True)]


def promise_errors(case, transform, debiased, start=None):
    """Return the errors on training, new and far points, each over what is promised there."""
    X, Y, _, a, b = case
    build = reference.exact_sinkhorn_map if debiased else reference.ExactMap
    build = functools.partial(build, start=start)
    exact = build(X, Y, case.epsilon, a, b)
    source_unit, unit = promise_units(case)
    if debiased or unit == 0:
        unit = max(unit, source_unit) or 1.0

    def errors(points):
        mapped, expected = transform(points), exact(points)
        if not np.isfinite(mapped).all():
            return np.full(mapped.shape, np.inf)
        rounding = 2 * np.spacing(np.abs(expected).astype(mapped.dtype))
        return np.maximum(np.abs(mapped - expected) - rounding, 0) / unit

    def on_determined(points, error, promised):
        """Drop the points whose exact image moves by 1e-3 when the weights change by 0.1%.

        Among ties only one such change in ten may show it, so the search goes on while it matters.
        """
        rng, kept = np.random.default_rng(0), np.ones(len(points), bool)
        for _ in range(50):
            if not kept.any() or not promised / 2 < reference.rms(error[kept]) < np.inf:
                break
            weights = [
                reference.normalised(w, len(Z)) * (1 + 1e-3 * rng.normal(size=len(Z)))
                for w, Z in [(a, X), (b, Y)]
            ]
            moved = build(X, Y, case.epsilon, *weights)(points) - exact(points)
            kept &= np.linalg.norm(moved, axis=1) / unit < 1e-3
        return error[kept]

    ratios = [reference.rms(errors(X), a) / 1e-3]
    for points, promised in zip(queries(case), [1e-3, 1e-2], strict=True):
        error = on_determined(points, errors(points), promised)
        ratios.append(reference.rms(error) / promised if len(error) else 0.0)
    return ratios


def _named(shape=gaussian, epsilon=0.05, n=80, m=100, d=2, change=None, weigh=None):
    def build(rng):
        X, Y = shape(rng, n, d), shape(rng, m, d) + 1
        if change:
            X, Y = change(X), change(Y)
        return Case(X, Y, epsilon, *([weigh(rng, n), weigh(rng, m)] if weigh else []))

    return build


def _shifted_masses(epsilon):
    return lambda rng: Case(two_clusters(rng, 100, 2), two_clusters(rng, 100, 2, 0.49), epsilon)


NAMED_CASES = {
    **{f"ε = {e:g}·s": _named(epsilon=e) for e in [1e-3, 1e-2, 1, 1e4, 1e12]},
    "ε = 0.001·s, equal sizes": _named(epsilon=1e-3, m=80),
    "offset by 1e7": _named(change=lambda Z: Z + 1e7),
    "scaled by 1e8": _named(change=lambda Z: Z * 1e8),
    "scaled by 1e-8": _named(change=lambda Z: Z * 1e-8),
    "columns of very different scales": _named(uneven_columns),
    "float32, offset by 1e4": _named(change=lambda Z: (Z + 1e4).astype(np.float32)),
    "far clusters, 50/50 to 49/51": _shifted_masses(0.01),
    "far clusters, ε = 0.001·s": _shifted_masses(1e-3),
    "many clusters": _named(many_clusters, 0.003),
    "a far outlier": _named(far_outlier, 0.01),
    "heavy tails": _named(lambda rng, n, d: rng.standard_cauchy((n, d)), 0.01),
    "duplicates and ties": _named(ties, 0.01),
    "a constant column": _named(constant_columns),
    "d = 1": _named(d=1, epsilon=0.01),
    "d > n": _named(n=20, m=25, d=40),
    "one source point": _named(n=1),
    "one target point": _named(m=1),
    "one point each": _named(n=1, m=1),
    "all points equal": _named(lambda rng, n, d: np.full((n, d), 0.1)),
    "10 against 100,000": _named(n=10, m=100_000),
    "zero and unnormalised weights": _named(weigh=some_zero),
    "weights over twelve orders": _named(weigh=twelve_orders, epsilon=0.01),
}
