"""Pairs of float32 samples to time. Each function takes the two sizes."""

import functools

import numpy as np
from sklearn.datasets import load_sample_image
from sklearn.mixture import GaussianMixture

from skentropicmap.datasets import fetch_cite


def _single(X, Y):
    return X.astype(np.float32), Y.astype(np.float32)


def synthetic(n, m, d=3, seed=0):
    """A Gaussian, and a sheared and bent image of another."""
    rng = np.random.default_rng([seed, d])
    X, Z = rng.normal(size=(n, d)), rng.normal(size=(m, d))
    Z = Z @ (np.eye(d) + 0.3 * rng.normal(size=(d, d)) / np.sqrt(d))
    return _single(X, Z + 0.5 * np.tanh(2 * Z) + 1 / np.sqrt(d))


def skewed(n, m, d=3):
    """A Gaussian, and a bounded target that piles up in one corner."""
    rng = np.random.default_rng(0)
    return _single(rng.normal(size=(n, d)), rng.beta(1, 4, (m, d)))


def colours(n, m):
    """Pixels of two photographs, dithered so that none repeats."""
    rng = np.random.default_rng(0)
    photos = [load_sample_image(name).reshape(-1, 3) for name in ("china.jpg", "flower.jpg")]
    drawn = [rng.choice(pixels, size) for pixels, size in zip(photos, (n, m), strict=True)]
    return _single(*((pixels + rng.random(pixels.shape)) / 256 for pixels in drawn))


def blobs(n, m, d=3):
    """Eight blobs, and eight others of unequal mass."""
    rng = np.random.default_rng(0)

    def draw(size):
        chosen = rng.choice(8, size, p=rng.dirichlet(np.full(8, 5)))
        return 3 * rng.normal(size=(8, d))[chosen] + 0.6 * rng.normal(size=(size, d))

    return _single(draw(n), draw(m))


def rare_clusters(n, m, d=10):
    """Twelve far clusters, each half as common as the last, and a shifted sample of the same."""
    rng = np.random.default_rng(0)
    centres, shares = 6 * rng.normal(size=(12, d)), 0.5 ** np.arange(12)
    X, Y = (rng.normal(rng.choice(centres, size, p=shares / shares.sum())) for size in (n, m))
    return _single(X, Y + 0.5)


def heavy_tails(n, m, d=3):
    """Student's t with four degrees of freedom."""
    rng = np.random.default_rng(0)
    return _single(
        rng.standard_t(4, (n, d)), rng.standard_t(4, (m, d)) * np.resize([1.5, 1, 0.7], d) + 1
    )


def cells(n=None, m=None):
    """30 principal components of the CITE-seq cells of days 2 and 3. By default, all cells."""
    rng = np.random.default_rng(0)
    X, Y = (rng.permutation(fetch_cite([day]).data)[:, :30] for day in (2, 3))
    return _single(X[:n], Y[:m])


def atlas(n, m, d=30, days=(4, 7)):
    """Any number of cells, drawn from 30 Gaussians fitted to each of two days of CITE-seq cells."""
    rng = np.random.default_rng(0)
    drawn = [_cell_mixture(day, d).sample(size)[0] for day, size in zip(days, (n, m), strict=True)]
    return _single(*map(rng.permutation, drawn))


@functools.cache
def _cell_mixture(day, d):
    return GaussianMixture(30, random_state=0).fit(fetch_cite([day]).data[:, :d].astype(float))


def in_dimension(d):
    return functools.partial(synthetic, d=d)
