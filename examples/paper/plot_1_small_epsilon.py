"""
1. At small ε, debiasing gains two orders
=========================================

Between Gaussians, the risk is O(ε²) for the entropic map and O(ε⁴) for the Sinkhorn map. From a
finite sample, both stop falling where the sampling noise takes over.
"""

import matplotlib.pyplot as plt
import numpy as np
from trials import EXACT_RISKS, risk_against_epsilon, sizes

A, B = np.eye(2), np.diag([2.0, 1.0])
for name, risk in EXACT_RISKS.items():
    print(f"{name}: the risk falls as ε^{np.log10(risk(A, B, 1e-2) / risk(A, B, 1e-3)):.2f}")

_, ax = plt.subplots(layout="constrained")
sampled = risk_against_epsilon(ax, A, B, np.geomspace(0.02, 2, 5), *sizes())
for name, risks in sampled.items():
    print(f"{name}: the lowest risk from samples is {risks.mean(axis=0).min():.2g}")
ax.set_title("N(0, I) to N(0, diag(2, 1))")
plt.show()
