"""
A time course of cells
======================

Blood stem cells were sampled on days 2, 3, 4 and 7. Which types become which, where is each cell
headed, and which cells multiply? The cells are held in an AnnData, as single-cell tools keep them.
The library only ever sees its arrays and columns.
"""

import anndata
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.cluster import KMeans

from skentropicmap import EntropicMap, TimeCourse
from skentropicmap.datasets import fetch_cite
from skentropicmap.metrics import wasserstein2
from skentropicmap.plot import TimeCourseDisplay

cite = fetch_cite()
adata = anndata.AnnData(obs=pd.DataFrame({"day": cite.day}).rename("cell {}".format))
adata.obsm["X_pca"] = pcs = cite.data[:, :30]
# The files carry no cell types, so these are model-labelled: five k-means clusters.
clusters = KMeans(5, random_state=0).fit_predict(pcs)
adata.obs["type"] = pd.Categorical.from_codes(clusters, list("ABCDE"))

# %%
# Which types become which
# ------------------------
# One ``fit`` joins each day to the next. Each row of the table says where a type of day 2 is on
# day 7. In the picture, a bar's height is a type's share of that day's cells.
course = TimeCourse().fit(adata.obsm["X_pca"], adata.obs["day"])
print(course.transitions(adata.obs["type"], 2, 7).round(2))
TimeCourseDisplay.from_estimator(course, adata.obs["type"])

# %%
# Each cell's fate
# ----------------
# The fates carry the cells' names, so they go straight into the AnnData. ``ancestors`` asks the
# opposite question: which earlier cells gave rise to these?
adata.obsm["fate"] = course.fates(adata.obs["type"], 7)
adata.obs["to B"] = course.ancestors((adata.obs["type"] == "B") & (adata.obs["day"] == 7))
print(adata.obsm["fate"].head(3).round(2))


def show(ax, cells, values, title, **colours):
    ax.scatter(*pcs[:, :2].T, s=2, color="0.85", linewidths=0)
    dots = ax.scatter(*cells.obsm["X_pca"][:, :2].T, s=3, c=values, linewidths=0, **colours)
    ax.set(title=title, xlabel="PC 1", ylabel="PC 2")
    ax.figure.colorbar(dots)


day_2, day_4 = adata[adata.obs["day"] == 2], adata[adata.obs["day"] == 4]
_, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
show(left, day_2, day_2.obsm["fate"]["B"], "day 2: the chance of ending as B")
show(right, day_4, day_4.obs["to B"], "day 4: the ancestors of day 7's B")

# %%
# Growth
# ------
# So far every cell had equally many descendants, so a type could only expand by drawing on others.
# An unbalanced map lets cells multiply or die instead. If you have a prior, as from the genes of
# the cell cycle, pass it as ``growth``.
growing = TimeCourse(EntropicMap(unbalanced=(1000, np.inf))).fit(pcs, adata.obs["day"])
adata.obs["growth"] = growing.growth_
early = adata[adata.obs["day"] < 7]
print(early.obs.pivot_table("growth", "type", "day", observed=False).round(2))

_, ax = plt.subplots(figsize=(5.5, 4), layout="constrained")
title = "days 2 to 4: log₂ of the descendants a day"
show(ax, early, np.log2(early.obs["growth"]), title, cmap="coolwarm", vmin=-1, vmax=1)

# %%
# Predict a day that was held out
# -------------------------------
# No lineages were traced, so single fates can't be checked. A whole day can: fit without day 3, and
# carry day 2 there. W₂ favours predictions that shrink toward the mean, so look at the spread too.
rest, start, real = adata[adata.obs["day"] != 3], pcs[cite.day == 2], pcs[cite.day == 3]
predicted = TimeCourse().fit(rest.obsm["X_pca"], rest.obs["day"]).transport(start, 2, 3)


def compare(ax, name, cells):
    spread = np.sqrt(cells.var(axis=0).sum() / real.var(axis=0).sum())
    ax.scatter(*real[:, :2].T, s=3, color="0.7", linewidths=0, label="the real day 3")
    ax.scatter(*cells[:, :2].T, s=2, linewidths=0, label="prediction")
    ax.set(title=f"{name}: W₂ {wasserstein2(cells, real):.1f}, spread {spread:.2f}", xlabel="PC 1")


_, axes = plt.subplots(1, 3, figsize=(12, 4), sharex=True, sharey=True, layout="constrained")
compare(axes[0], "day 2 as it is", start)
compare(axes[1], "day 2, shifted", start + (day_4.obsm["X_pca"].mean(0) - start.mean(0)) / 2)
compare(axes[2], "transported", predicted)
axes[0].set_ylabel("PC 2")
axes[0].legend(markerscale=4)
plt.show()
