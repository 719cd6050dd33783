"""
3. At a fixed ε, debiasing can be worse by any factor
=====================================================

From N(0, 1) to N(0, σ²) at ε = 0.5, the entropic map's risk vanishes with σ, and the Sinkhorn
map's doesn't.
"""

import matplotlib.pyplot as plt
import numpy as np
from trials import error_bars, gaussians, sampled_risks, sizes

from skentropicmap.gaussian import entropic_risk, sinkhorn_risk


def exact_ratio(sigma):
    return sinkhorn_risk(1, sigma**2, 0.5) / entropic_risk(1, sigma**2, 0.5)


paper, n_test = sizes()
n, count = (10_000, 20) if paper else (1000, 5)
sigmas, ratios = [0.3, 0.1, 0.01, 0.001], []
for sigma in sigmas:
    trials = (gaussians([[1]], [[sigma**2]], n, n_test, seed) for seed in range(count))
    risks = sampled_risks(trials, [0.5])
    ratios.append(risks["Sinkhorn"] / risks["entropic"])
    print(f"σ = {sigma}: ratio {exact_ratio(sigma):,.1f}, from samples {ratios[-1].mean():,.1f}")

_, ax = plt.subplots(layout="constrained")
fine = np.geomspace(0.001, 0.3)
ax.loglog(fine, [exact_ratio(sigma) for sigma in fine], label="exact")
error_bars(ax, sigmas, np.hstack(ratios), fmt="o", label=f"N = {n:,}")
ax.axhline(1, color="0.5", linestyle=":", label="equal risks")
ax.set(xlabel="σ", ylabel="Sinkhorn map's risk / entropic map's risk")
ax.legend()
plt.show()
