"""
Colour transfer between two photographs
=======================================

Fit on all 273,280 pixels of each photograph, and recolour both from the one model. The baseline
is the linear map, which matches only the colours' mean and covariance.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_sample_image

from skentropicmap import EntropicMap, GaussianMap
from skentropicmap.metrics import wasserstein2

china, flower = (load_sample_image(name) / np.float32(255) for name in ("china.jpg", "flower.jpg"))
X, Y = china.reshape(-1, 3), flower.reshape(-1, 3)

results = {"original": (X, Y)}
for transport in (GaussianMap(), EntropicMap(0.02, relative=True, tol=1e-3)):
    transport.fit(X, Y)
    results[type(transport).__name__] = transport.transform(X), transport.inverse_transform(Y)

# %%
# Each title gives the W₂ to the other photograph's colours, measured on 5000 pixels.
some = np.random.default_rng(0).choice(len(X), 5000, replace=False)
_, axes = plt.subplots(2, 3, figsize=(12, 6), layout="constrained")
for column, (name, pair) in zip(axes.T, results.items(), strict=True):
    for ax, pixels, wanted in zip(column, pair, (Y, X), strict=True):
        shown = pixels.clip(0, 1)
        ax.imshow(shown.reshape(china.shape))
        ax.set_title(f"{name}: W₂ = {wasserstein2(shown[some], wanted[some]):.3f}")
        ax.axis("off")
plt.show()

# %%
# The photographs ship with scikit-learn, under CC BY 2.0. They are by danielbuechele and
# vultilion, on Flickr.
