"""
2. At large ε, either map can win
=================================

As ε grows, the entropic map tends to the target's mean, and the Sinkhorn map to a translation.
The first is the better guess where the target is concentrated.
"""

import matplotlib.pyplot as plt
import numpy as np
from trials import EXACT_RISKS, risk_against_epsilon, sizes

_, axes = plt.subplots(1, 2, figsize=(10, 4.2), layout="constrained")
for ax, variances in zip(axes, [(2, 1), (0.1, 0.1)], strict=True):
    A, B = np.eye(2), np.diag(variances)
    sampled = risk_against_epsilon(ax, A, B, [0.3, 3, 30, 1000], *sizes())
    ax.set_title(f"N(0, I) to N(0, diag{variances})")
    for name, risk in EXACT_RISKS.items():
        limit, found = risk(A, B, np.inf), sampled[name][:, -1].mean()
        print(f"diag{variances}, {name}: limit {limit:.3f}, from samples {found:.3f}")
plt.show()
