"""
Domain adaptation, where it helps and where it doesn't
======================================================

Move the labelled source onto the unlabelled target, and train a classifier on the moved points.
That helps where the shift is itself close to an optimal map: one that moves points little. It
hurts where the domains differ in their classes' proportions.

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

from skentropicmap import EntropicMap, GaussianMap, SinkhornMap


def blurred_and_faded(X, y):
    images = ndimage.gaussian_filter(X.reshape(-1, 8, 8), (0, 0.8, 0.8))
    return 0.5 * images.reshape(X.shape) + 4, y


def fewer_classes(X, y):
    return X[y < 4], y[y < 4]


pixels, digit = load_digits(return_X_y=True)
shifts = {"blurred and faded": blurred_and_faded, "only four of the digits": fewer_classes}
maps = [GaussianMap(), EntropicMap(), SinkhornMap(reference="gaussian", shrinkage="auto")]
rows = []
for seed in range(5):
    X, others, y, their_digit = train_test_split(pixels, digit, test_size=0.5, random_state=seed)
    for name, shift in shifts.items():
        # The map sees half of the target, without labels. The other half is the test.
        seen, test, _, answers = train_test_split(
            *shift(others, their_digit), test_size=0.5, random_state=seed
        )
        moved = {"none": X} | {type(m).__name__: m.fit_transform(X, seen) for m in maps}
        scores = {
            k: KNeighborsClassifier().fit(v, y).score(test, answers) for k, v in moved.items()
        }
        rows.append({"the target is": name} | scores)

by_shift = pd.DataFrame(rows).groupby("the target is")
print(by_shift.mean().round(2).to_string())
_, ax = plt.subplots(layout="constrained")
by_shift.mean().plot.bar(ax=ax, yerr=by_shift.std(), rot=0, capsize=3, ylim=(0, 1.2))
ax.set(ylabel="accuracy on the target, over five splits", yticks=np.linspace(0, 1, 6))
ax.legend(ncols=4, loc="upper center", fontsize="small")
plt.show()
