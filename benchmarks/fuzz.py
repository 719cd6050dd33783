"""Check the accuracy promise on random hard problems, against the dense reference.

Small problems take none of the solver's shortcuts, so each shortcut gets problems of its own size,
and the table counts those in which it ran. Samples and peaks begin at sizes that the reference
can't reach, so their thresholds are lowered.
"""

import collections
import contextlib
import importlib
import warnings
from unittest import mock

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from skentropicmap import EntropicMap, SinkhornMap
from skentropicmap._backends.cpu import backend as cpu
from skentropicmap._backends.cpu import cache, peaks, sweeping, truncated
from skentropicmap._solver import surrogate
from tests.hard_problems import as_if_large, promise_errors, random_case

from .measuring import command_line, report

solve = importlib.import_module("skentropicmap._solver.solve")
CENTROIDS = solve, "_start_from_centroids"
SAMPLES = surrogate, "_Surrogate"
FIRST_SEED = 10_000
# For each shortcut: a function that only it calls, the number of problems, and their sizes.
SHORTCUTS = {
    "none": (None, 2000, [None]),
    "truncated kernel": ((truncated, "_sweep"), 64, [(700, 500, 5), (600, 600, 10), (500, 800, 2)]),
    "whole kernel": (
        (cache.KernelCache, "sweep"),
        64,
        [(700, 600, 30), (400, 400, 200), (600, 900, 20)],
    ),
    "skipped tiles": ((sweeping, "sweep"), 32, [(4200, 1000, 2), (1000, 4200, 3), (4000, 1000, 1)]),
    "skipped branches": ((cpu, "narrow"), 4, [(48_000, 1000, 2)]),
    "centroids": (CENTROIDS, 16, [(1500, 1500, 2), (1900, 1500, 4), (1500, 10_500, 3)]),
    "centroids, above 4-D": (CENTROIDS, 3, [(6100, 6000, 5)]),
    "samples": (SAMPLES, 96, [(800, 800, 30), (900, 1000, 8), (1200, 800, 2), (500, 1600, 60)]),
    "remembered peaks": ((peaks, "_recall"), 32, [(1100, 1000, 12), (1000, 1200, 40)]),
}
LOWERED = ("samples", "remembered peaks")


@contextlib.contextmanager
def spying(spied):
    """Yield a list that gets an entry whenever the shortcut runs."""
    calls = []
    if spied is None:
        yield calls
        return
    function = getattr(*spied)

    def spy(*arguments):
        if spied != (sweeping, "sweep") or arguments[6].size:  # the room for a tile's columns
            calls.append(None)
        return function(*arguments)

    with mock.patch.object(*spied, spy):
        yield calls


def trial(seed, size, spied, backend):
    """Return the outcome, the worst error over what is promised, and whether the shortcut ran."""
    # The reference's symmetric problem is dense in the source.
    debiased = seed // 8 % 2 == 1 and (size is None or size[0] < 5000)
    case = random_case(seed, size=size)
    model = (SinkhornMap if debiased else EntropicMap)(case.epsilon, backend=backend, verbose=False)
    with warnings.catch_warnings(record=True) as caught, spying(spied) as calls:
        warnings.simplefilter("always", ConvergenceWarning)
        model.fit(case.X, case.Y, case.a, case.b)
    start = size and (model.source_potential_, model.target_potential_)
    try:
        ratios = promise_errors(case, model.transform, debiased, start)
    except RuntimeError:
        outcome, ratios = "no reference", [0.0]
    else:
        outcome = "warned" if caught else "wrong in silence" if max(ratios) > 1 else "right"
    if outcome != "right":
        print(f"seed {seed}, {size}: {outcome}, {np.round(ratios, 2)} of the promise", flush=True)
    return outcome, max(ratios), bool(calls)


def rows(names, backend):
    for name in names:
        spied, count, sizes = SHORTCUTS[name]
        with as_if_large() if name in LOWERED else contextlib.nullcontext():
            trials = [
                trial(FIRST_SEED + k, sizes[k % len(sizes)], spied, backend) for k in range(count)
            ]
        outcomes, ratios, reached = zip(*trials, strict=True)
        counts = collections.Counter(outcomes)
        yield {
            "shortcut": name,
            "most rows": f"{max(max(size or [150]) for size in sizes):,}",
            "problems": count,
            "it ran in": sum(reached) if spied else "",
            **{key: counts[key] for key in ("right", "warned", "wrong in silence", "no reference")},
            "worst error, over the promise": f"{max(ratios):.2f}",
        }


if __name__ == "__main__":
    parser = command_line(__doc__, SHORTCUTS)
    parser.add_argument("--backend", default="numba")
    options = parser.parse_args()
    report("fuzz", rows(options.only, options.backend), options.save)
