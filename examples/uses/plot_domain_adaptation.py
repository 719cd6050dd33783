"""
Domain adaptation, also when classes are missing
================================================

Move the labelled source onto the unlabelled target, and train a classifier on the moved points.
That helps where the shift is itself close to an optimal map: one that moves points little. A plain
map hurts where the domains differ in their classes' proportions, because it turns the classes that
the target lacks into others. :class:`~skentropicmap.BatchCorrector` allows for that.

The classifier stays outside the map's ``Pipeline``. Inside it, the target's points would be moved
too when they are predicted.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy import ndimage
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from sklearn.neighbors import KNeighborsClassifier

from skentropicmap import BatchCorrector, GaussianMap, SinkhornMap


def blurred_and_faded(X, y):
    images = ndimage.gaussian_filter(X.reshape(-1, 8, 8), (0, 0.8, 0.8))
    return 0.5 * images.reshape(X.shape) + 4, y


def fewer_classes(X, y):
    return X[y < 4], y[y < 4]


def corrected(X, seen):
    domain = np.repeat(["source", "target"], [len(X), len(seen)])
    corrector = BatchCorrector(reference="target").fit(np.concatenate([X, seen]), batch=domain)
    return corrector.transform(X, batch=domain[: len(X)])


pixels, digit = load_digits(return_X_y=True)
shifts = {
    "blurred and faded": blurred_and_faded,
    "only four of the digits": fewer_classes,
    "both": lambda X, y: blurred_and_faded(*fewer_classes(X, y)),
}
maps = [GaussianMap(), SinkhornMap(reference="gaussian", shrinkage="auto")]
rows = []
for seed in range(5):
    X, others, y, their_digit = train_test_split(pixels, digit, test_size=0.5, random_state=seed)
    for name, shift in shifts.items():
        # The map sees half of the target, without labels. The other half is the test.
        seen, test, _, answers = train_test_split(
            *shift(others, their_digit), test_size=0.5, random_state=seed
        )
        moved = {"none": X} | {type(m).__name__: m.fit_transform(X, seen) for m in maps}
        moved["BatchCorrector"] = corrected(X, seen)
        scores = {
            k: KNeighborsClassifier().fit(v, y).score(test, answers) for k, v in moved.items()
        }
        rows.append({"the target is": name} | scores)

by_shift = pd.DataFrame(rows).groupby("the target is", sort=False)
print(by_shift.mean().round(2).to_string())
_, ax = plt.subplots(layout="constrained")
by_shift.mean().plot.bar(ax=ax, yerr=by_shift.std(), rot=0, capsize=3, ylim=(0, 1.2))
ax.set(ylabel="accuracy on the target, over five splits", yticks=np.linspace(0, 1, 6))
ax.legend(ncols=4, loc="upper center", fontsize="small")
plt.show()
