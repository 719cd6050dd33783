"""Default fits of up to 250,000 cells in 30-D, beside OTT's online mode and moscot.

The peers would take days, so their times are estimates. Some of their iterations are timed on at
most 8000 + 8000 of the cells. That is scaled by the number of pairs, and by the iterations that
Sinkhorn needs on those cells, at our ε, to reach the peers' own default marginal error of 1e-3.
"""

import functools
import logging

import numpy as np
import pandas as pd

from skentropicmap import EntropicMap, SinkhornMap
from skentropicmap._backends import Logits, host_backend

from . import peers, problems
from .measuring import duration, figure, in_fresh_process, run_parts, timed, times

SIZES = (1000, 4000, 16_000, 60_000, 250_000)
MOST_TIMED, PAIRS_TIMED = 8000, 1e9
BATCH_SIZES = (256, 2048)
# Above this, the arrays of all pairs that moscot holds by default don't fit in 16 GiB.
MOST_DENSE = 30_000


def fit_time(model, X, Y):
    EntropicMap().fit(X[:9000], Y[:9000])  # load the compiled code
    if len(X) < 9000:
        model.fit(X, Y)
    return timed(functools.partial(model.fit, X, Y))[0]


def default_fit(X, Y):
    model = EntropicMap()
    return fit_time(model, X, Y), model.n_iter_, model.epsilon_, model.marginal_error_


def dense_sweep(X, Y, rows=4000):
    """Time one sweep that skips nothing, from a slice of its rows."""
    x, y = (side / np.abs(side).max() for side in (X[:rows].astype(float), Y.astype(float)))
    logits, pairs = Logits(1.0, np.zeros(len(y)), np.float32), host_backend().bind(x, y)
    sweep = functools.partial(pairs.sweep, logits, np.zeros(len(x)), 0.0)
    return min(timed(sweep)[0] for _ in range(3)) * len(X) / len(x)


def ott_iteration(X, Y, epsilon, count, batch_size):
    import jax
    import moscot.backends.ott  # noqa: F401 - it mends OTT 0.6's online mode for JAX 0.10
    from ott.geometry.pointcloud import PointCloud
    from ott.solvers.linear import solve

    def potential(X, Y):
        geometry = PointCloud(X, Y, epsilon=2 * epsilon, batch_size=batch_size)
        return solve(geometry, min_iterations=count, max_iterations=count, inner_iterations=count).f

    program = jax.jit(potential).lower(X, Y).compile()
    return timed(lambda: program(X, Y).block_until_ready())[0] / count


def moscot_iteration(X, Y, epsilon, count, batch_size):
    """moscot compiles in every call, so the time is the difference between two."""
    from anndata import AnnData
    from moscot.problems.time import TemporalProblem

    logging.disable(logging.WARNING)
    cells = AnnData(np.r_[X, Y], obsm={"pca": np.r_[X, Y]})
    cells.obs["day"] = pd.Categorical(np.repeat([0, 1], [len(X), len(Y)]))
    problem = TemporalProblem(cells).prepare("day", joint_attr="pca")

    def run(k):
        limits = {"min_iterations": k, "max_iterations": k, "inner_iterations": k}
        problem.solve(2 * epsilon, scale_cost=1.0, batch_size=batch_size, **limits)
        np.asarray(problem.solutions[0, 1].potentials[0])

    _, short, long = (timed(functools.partial(run, k))[0] for k in (2, 2, 2 + count))
    return (long - short) / count


def atlas():
    for n in SIZES:
        X, Y = problems.atlas(n, n)
        (seconds, sweeps, epsilon, error), peak = in_fresh_process(default_fit, X, Y)
        part = min(n, MOST_TIMED)
        course = peers.Course(X[:part], Y[:part], 1, 0)
        course.epsilon = epsilon
        job = course.X, course.Y, epsilon, round(PAIRS_TIMED / part**2)
        online, batch_size = min((ott_iteration(*job, size), size) for size in BATCH_SIZES)
        moscot = moscot_iteration(*job, None if n <= MOST_DENSE else batch_size)
        scale = course.plain_iterations * (n / part) ** 2
        yield {
            "cells": n,
            "ours, s": figure(seconds),
            "OTT online, s": figure(online * scale),
            "moscot, s": figure(moscot * scale),
            "lead": times(min(online, moscot) * scale / seconds),
            "our sweeps": sweeps,
            "their iterations": course.plain_iterations,
            "our error": f"{error:.0e}",
            "in dense sweeps": f"{seconds / dense_sweep(X, Y):.1f}",
            "our peak MiB": peak,
        }


def atlas_variants():
    cases = {
        "cells, d = 30": problems.atlas,
        "blobs, d = 10": functools.partial(problems.blobs, d=10),
        "heavy tails, d = 20": functools.partial(problems.heavy_tails, d=20),
    }
    for name, make in cases.items():
        X, Y = make(40_000, 40_000)
        plain = EntropicMap()
        seconds = fit_time(plain, X, Y)
        debiased = fit_time(SinkhornMap(plain.epsilon_), X, Y)
        unbalanced = fit_time(EntropicMap(plain.epsilon_, unbalanced=100 * plain.epsilon_), X, Y)
        yield {
            "data": name,
            "EntropicMap fit": duration(seconds),
            "sweeps": plain.n_iter_,
            "SinkhornMap fit": times(debiased / seconds),
            "unbalanced fit": times(unbalanced / seconds),
        }


if __name__ == "__main__":
    run_parts(__doc__, [atlas, atlas_variants])
