"""Pairs of labelled batches whose mixes differ, in a half for tuning and a held-out half."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage
from sklearn.cluster import KMeans
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA

from skentropicmap.datasets import fetch_cite

HALVES = ("tuning", "held out")
CELL_TYPES = 7


class Scenario(NamedTuple):
    data: str
    mix: str
    batch: np.ndarray
    batch_label: np.ndarray
    reference: np.ndarray
    reference_label: np.ndarray


def _halves(rows, labels, rng):
    first, second = np.array_split(rng.permutation(len(rows)), 2)
    return rows[first], labels[first], rows[second], labels[second]


def _gain_and_offset(X, rng):
    """Gains of 0.75 to 1.25, and an offset of three quarters of the spread."""
    offset = rng.normal(size=X.shape[1]) * X.std(axis=0) * 0.75
    return X * rng.uniform(0.75, 1.25, X.shape[1]) + offset


def _bent(X, rng):
    """An offset, and a smooth displacement that differs from one region to the next."""
    deviations, d = X.std(axis=0), X.shape[1]
    phases = X @ rng.normal(size=(d, d)) / np.linalg.norm(deviations) + rng.uniform(0, 7, d)
    return X + deviations * (0.6 * rng.normal(size=d) + 0.7 * np.sin(phases))


def _blurred_and_faded(X, rng):
    return 0.5 * ndimage.gaussian_filter(X.reshape(-1, 8, 8), (0, 0.8, 0.8)).reshape(X.shape) + 4


def _pairs(half, cytof, rng):
    held_out = HALVES.index(half)
    with np.load(cytof) as file:
        sides = [(file[name].astype(float), file[f"{name}_label"]) for name in "XY"]
    yield "CyTOF", *sides[held_out], *sides[1 - held_out]

    days = [(2, 4), (3, 7)][held_out]
    effects = {"gain and offset": _gain_and_offset, "bent": _bent}
    for day, (name, effect) in zip(days, effects.items(), strict=True):
        cells = fetch_cite([day]).data[:, :30].astype(float)
        types = KMeans(CELL_TYPES, n_init=3, random_state=0).fit_predict(cells)  # model-labelled
        X, *rest = _halves(cells, types, rng)
        yield f"cells, {name}", effect(X, rng), *rest

    pixels, digit = load_digits(return_X_y=True)
    X, *rest = _halves(PCA(20, random_state=0).fit_transform(pixels), digit, rng)
    yield "digits, gain and offset", _gain_and_offset(X, rng), *rest
    X, *rest = _halves(pixels, digit, rng)
    yield "digits, blurred and faded", _blurred_and_faded(X, rng), *rest


def _mixes(classes, commonest, rng):
    """Return the share of each class that the batch keeps, and that the reference keeps."""
    order, third = rng.permutation(classes), max(1, len(classes) // 3)
    gone = dict.fromkeys(order[: max(1, round(0.55 * len(classes)))], 0.0)
    mixes = {
        "equal": ({}, {}),
        "a class thinned in the batch": ({commonest: 0.1}, {}),
        "a class thinned in the reference": ({}, {order[-1]: 0.1}),
        "classes absent from the batch": (gone, {}),
        "classes absent from the reference": ({}, gone),
    }
    if len(classes) > 2:
        each = (dict.fromkeys(part, 0.0) for part in (order[:third], order[-third:]))
        mixes["classes absent from each"] = tuple(each)
    return mixes


def scenarios(half, cytof):
    """Yield one half. `cytof` is a file with the arrays X, X_label, Y and Y_label."""
    rng = np.random.default_rng(HALVES.index(half))

    def thinned(rows, labels, shares):
        kept = rng.random(len(rows)) < [shares.get(label, 1.0) for label in labels]
        return rows[kept], labels[kept]

    for name, X, x_label, Y, y_label in _pairs(half, cytof, rng):
        classes, counts = np.unique(x_label, return_counts=True)
        for mix, (ours, theirs) in _mixes(classes, classes[counts.argmax()], rng).items():
            yield Scenario(name, mix, *thinned(X, x_label, ours), *thinned(Y, y_label, theirs))
