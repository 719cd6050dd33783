"""POT's network simplex, on some of the edges."""

import functools
import importlib.util
import sys
import threading
from typing import Any

import numpy as np
from scipy import sparse

from ..._utils.typing import Array
from .cloud import Cloud, union
from .flows import ForestPlan

_IMPORT_LOCK = threading.Lock()


@functools.cache
def _pot() -> Any:
    """Import POT without GeomLoss, which would load KeOps, and so print and start CUDA."""
    with _IMPORT_LOCK:
        hide = not {"ot", "geomloss"} & sys.modules.keys() and importlib.util.find_spec("geomloss")
        if not hide:
            return importlib.import_module("ot")
        sys.modules["geomloss"] = None  # type: ignore[assignment]
        try:
            return importlib.import_module("ot")
        finally:
            # The caller's own `import ot` then gets a whole one.
            for name in [name for name in sys.modules if name.split(".")[0] in ("ot", "geomloss")]:
                del sys.modules[name]


def simplex(
    source: Cloud, target: Cloud, edges: Array, costs: Array
) -> tuple[ForestPlan, Array, Array]:
    """Return the optimal plan within `edges` for the costs given, and its duals."""
    n, m = len(source.weights), len(target.weights)
    rows, columns = np.divmod(edges, m)
    # POT's rounding is relative to the largest cost plus 1, so the costs go from 0 to 1.
    lowest, unit = costs.min(), np.ptp(costs) or 1.0
    costs_to_1, complete = (costs - lowest) / unit, len(edges) == n * m
    graph = (
        costs_to_1.reshape(n, m)
        if complete
        else sparse.coo_array((costs_to_1, (rows, columns)), (n, m))
    )
    options = {"numItermax": sys.maxsize, "log": True, "check_marginals": False}
    found, log = _pot().emd(source.weights, target.weights, graph, **options)
    if log["warning"] is not None:
        raise RuntimeError(f"POT's network simplex failed: {log['warning']}")
    u, v = lowest + unit * log["u"], unit * log["v"]

    # POT loses points that are lighter than its rounding. Each gets its edge of least slack.
    used = np.nonzero(found) if complete else (found.row.astype(np.intp), found.col)
    forest = [used[0] * m + used[1]]
    for ends, reached, count in zip((rows, columns), used, (n, m), strict=True):
        lost = np.bincount(reached, minlength=count) == 0
        if lost.any():
            own = np.flatnonzero(lost[ends])
            own = own[np.argsort(costs[own] - u[rows[own]] - v[columns[own]])]
            forest.append(edges[own[np.unique(ends[own], return_index=True)[1]]])
    return ForestPlan.on(union(*forest), source, target), u, v
