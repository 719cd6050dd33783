"""
Batch correction and label transfer
===================================

Move a batch onto a reference, and carry the reference's labels back. Batches seldom hold the same
mix of populations. A map that forces the reference's mix on the batch can then do worse than
nothing, so :class:`~skentropicmap.BatchCorrector` first finds out which rows have counterparts.

The data are scikit-learn's handwritten digits, with a simulated batch effect.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.model_selection import train_test_split
from sklearn.neighbors import KNeighborsClassifier

from skentropicmap import BatchCorrector

pixels, digit = load_digits(n_class=5, return_X_y=True)
features, rng = PCA(15, random_state=0).fit_transform(pixels), np.random.default_rng(0)
X, Y, X_digit, Y_digit = train_test_split(features, digit, test_size=0.5, random_state=0)
X = X * rng.uniform(0.6, 1.4, 15) + rng.normal(0, 7, 15)  # another gain and offset

# The batch has no 0s, and the reference has no 4s.
X, X_digit, Y, Y_digit = (
    X[X_digit != 0],
    X_digit[X_digit != 0],
    Y[Y_digit != 4],
    Y_digit[Y_digit != 4],
)
Z, batch = np.concatenate([X, Y]), np.repeat(["new", "old"], [len(X), len(Y)])

# %%
# Neither correction sees a label. A classifier that was trained on the reference judges them, on
# the digits that it knows.
corrector = BatchCorrector(reference="old")
forced = BatchCorrector(reference="old", proportions="equal")
moved = {
    "no correction": X,
    'proportions="equal"': forced.fit_transform(Z, batch=batch)[batch == "new"],
    "the default": corrector.fit_transform(Z, batch=batch)[batch == "new"],
}
classifier, known = KNeighborsClassifier(15).fit(Y, Y_digit), X_digit != 4
plane = PCA(2).fit(Y)
figure, axes = plt.subplots(1, 3, figsize=(12, 4.2), sharex=True, sharey=True, layout="constrained")
for ax, (name, rows) in zip(axes, moved.items(), strict=True):
    ax.scatter(*plane.transform(Y).T, s=12, color="0.8", linewidths=0)
    dots = ax.scatter(*plane.transform(rows).T, s=10, c=X_digit, cmap="tab10", vmin=1, vmax=11)
    accuracy = classifier.score(rows[known], X_digit[known])
    ax.set(title=f"{name}: accuracy {accuracy:.2f}", xticks=[], yticks=[])
figure.legend(*dots.legend_elements(), title="digit", loc="outside right center")
figure.suptitle("The batch, over the reference in grey")
plt.show()

# %%
# ``weights_`` is near 0 for the rows that found no counterpart: the batch's 4s and the reference's
# 0s. The 4s were moved as their neighbours were, and not into another digit.
rows = pd.DataFrame(
    {"batch": batch, "digit": np.r_[X_digit, Y_digit], "weight": corrector.weights_}
)
print(rows.pivot_table("weight", "batch", "digit").round(2).to_string(na_rep=""))
