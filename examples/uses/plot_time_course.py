"""
A time course of cells
======================

Predict day 3 from days 2 and 4, and follow cells from day 2 to day 7. The cells are held in an
AnnData, as single-cell tools keep them; the library only ever sees its arrays and columns.
"""

import anndata
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.cluster import KMeans
from sklearn.neighbors import KNeighborsClassifier

from skentropicmap import EntropicMap, GaussianMap, SinkhornMap
from skentropicmap.datasets import fetch_cite
from skentropicmap.metrics import wasserstein2

course = fetch_cite()
names = [f"cell {k}" for k in range(len(course.day))]
adata = anndata.AnnData(obs=pd.DataFrame({"day": course.day}, names))
adata.obsm["X_pca"] = course.data[:, :30]
cells = {day: adata[adata.obs["day"] == day].obsm["X_pca"] for day in (2, 3, 4, 7)}

# %%
# Predict a day that was held out
# -------------------------------
# Of two days the earlier is the source, so the ``day`` column is all that ``fit`` needs. Day 3 is
# halfway from day 2 to day 4. W₂ favours predictions that shrink toward the mean, so the table
# also gives each prediction's spread, over that of the real day 3.
ends = adata[adata.obs["day"].isin([2, 4])]
predictions = {
    "day 2 as it is": cells[2],
    "day 4 as it is": cells[4],
    "day 2, shifted": cells[2] + (cells[4].mean(axis=0) - cells[2].mean(axis=0)) / 2,
}
for transport in (GaussianMap(), SinkhornMap(reference="gaussian"), EntropicMap()):
    transport.fit(ends.obsm["X_pca"], ends.obs["day"])
    predictions[type(transport).__name__] = transport.interpolate(cells[2], 0.5)

for name, predicted in predictions.items():
    spread = np.sqrt(predicted.var(axis=0).sum() / cells[3].var(axis=0).sum())
    print(f"{name:15} W2 {wasserstein2(predicted, cells[3]):5.1f}   spread {spread:.2f}")

_, axes = plt.subplots(1, 3, figsize=(12, 4), sharex=True, sharey=True, layout="constrained")
for ax, name in zip(axes, ["day 2 as it is", "day 2, shifted", "EntropicMap"], strict=True):
    ax.scatter(*cells[3][:, :2].T, s=3, color="0.7", linewidths=0, label="the real day 3")
    ax.scatter(*predictions[name][:, :2].T, s=2, linewidths=0, label="prediction")
    ax.set(title=name, xlabel="PC 1")
axes[0].set_ylabel("PC 2")
axes[0].legend(markerscale=4)

# %%
# Chain plans to find each cell's fate
# ------------------------------------
# The files carry no cell types, so the fates are model-labelled: three k-means clusters of day 7.
# The product of the plans is never formed.
state = KMeans(3, random_state=0).fit_predict(cells[7])
first, second, third = (
    EntropicMap().fit(cells[start], cells[stop]).plan("source")
    for start, stop in [(2, 3), (3, 4), (4, 7)]
)
fates = (first @ second @ third) @ np.eye(3)[state]
day_2 = adata[adata.obs["day"] == 2].copy()
day_2.obsm["fate"] = pd.DataFrame(fates, day_2.obs_names, ["state 0", "state 1", "state 2"])
print(day_2.obsm["fate"].head(3).round(2))

# %%
# No lineages were traced, so single fates can't be checked. Their totals can: the plans carry
# day 2 onto day 7's proportions, which the nearest neighbours on day 7 need not do.
neighbours = KNeighborsClassifier(15).fit(cells[7], state).predict_proba(cells[2])
print("shares on day 7      ", np.eye(3)[state].mean(axis=0).round(2))
print("by the chained plans ", fates.mean(axis=0).round(2))
print("by nearest neighbours", neighbours.mean(axis=0).round(2))

figure, axes = plt.subplots(1, 3, figsize=(12, 4), sharex=True, sharey=True, layout="constrained")
for k, ax in enumerate(axes):
    ax.scatter(*cells[7][state == k, :2].T, s=3, color="0.75", linewidths=0, label="day 7")
    dots = ax.scatter(*cells[2][:, :2].T, s=3, c=fates[:, k], vmin=0, vmax=1, linewidths=0)
    ax.set(title=f"state {k} on day 7 (grey)", xlabel="PC 1")
axes[0].set_ylabel("PC 2")
figure.colorbar(dots, ax=axes, label="a day 2 cell's chance of ending there")
plt.show()
