"""What users wait for beside the fit: the transform, the score, the search and the start."""

import functools
import os
import subprocess
import sys
import tempfile

import numpy as np
from scipy.stats import gmean
from sklearn.model_selection import GridSearchCV, StratifiedKFold

from skentropicmap import EntropicMap, SinkhornMap, TransportMapCV
from skentropicmap.metrics import w2_scorer, wasserstein2
from skentropicmap.model_selection import stack_samples
from tests import reference

from . import peers, problems
from .measuring import duration, medians, run_parts, timed, times


def pot_map(model, Y):
    """POT's out-of-sample map, given our potential so that it needs no fit."""
    from ot.da import SinkhornTransport

    transport = SinkhornTransport(2 * model.epsilon_)
    transport.fit(Xs=Y[:2], Xt=Y[:2])
    g = model.target_potential_
    transport.xt_, transport.log_ = Y, {"log_v": ((g - g.mean()) / model.epsilon_).astype(Y.dtype)}
    return np.errstate(all="ignore")(transport.transform)  # it overflows on some rows


def ott_map(model, X, Y, rows_at_once=1000):
    """OTT's, likewise. It is called on batches, because it forms an array of all pairs."""
    import jax
    from ott.geometry.pointcloud import PointCloud
    from ott.problems.linear.linear_problem import LinearProblem
    from ott.problems.linear.potentials import DualPotentials

    problem = LinearProblem(PointCloud(X, Y, epsilon=2 * model.epsilon_))
    f = problem.potential_fn_from_dual_vec(2 * jax.numpy.array(model.target_potential_), axis=1)
    transport = jax.jit(DualPotentials(f, None, cost_fn=problem.geom.cost_fn).transport)
    return lambda rows: np.concatenate(
        [transport(rows[k : k + rows_at_once]) for k in range(0, len(rows), rows_at_once)]
    )


def transform():
    """500,000 float32 points through a model of 10,000. The peers are timed on 10,000."""
    for d in (3, 30):
        X, Y = problems.synthetic(510_000, 10_000, d)
        X, queries = X[:10_000], X[10_000:]
        model, some = EntropicMap().fit(X, Y), queries[:10_000]
        theirs = [functools.partial(f, some) for f in (pot_map(model, Y), ott_map(model, X, Y))]
        for run in theirs:
            assert np.nanmedian(np.abs(run() - model.transform(some))) < 1e-3
        whole, one = (functools.partial(model.transform, rows) for rows in (queries, some[:1]))
        ours, single, *others = medians(whole, one, *theirs)
        pot, ott = (seconds * len(queries) / len(some) for seconds in others)
        yield {
            "d": d,
            "lead": times(min(pot, ott) / ours),
            "ours": duration(ours),
            "POT": duration(pot),
            "OTT": duration(ott),
            "ours, one point": duration(single),
        }


def pot_distance(X, Y, a=None, b=None):
    import ot

    a, b = reference.normalised(a, len(X)), reference.normalised(b, len(Y))
    return np.sqrt(ot.emd2(a, b, ot.dist(X.astype(float), Y.astype(float)), numItermax=2**62))


def exact_distance():
    rng = np.random.default_rng(0)
    cases = {
        "synthetic, d = 2": problems.synthetic(6000, 6000, 2),
        "synthetic, d = 10, unequal sizes": problems.synthetic(5000, 7000, 10),
        "cells, unequal sizes": problems.cells(),
        "cells, weights": (*problems.cells(6000, 6000), *rng.exponential(size=(2, 6000))),
        "8-bit colours, with ties": [np.floor(256 * side) for side in problems.colours(6000, 6500)],
        "heavy tails": problems.heavy_tails(6000, 6000),
        "rare clusters, 12,000 points": problems.rare_clusters(12_000, 12_000),
    }
    leads = []
    for name, case in cases.items():
        found, (theirs, expected) = (
            wasserstein2(*case),
            timed(functools.partial(pot_distance, *case)),
        )
        (ours,) = medians(functools.partial(wasserstein2, *case))
        leads.append(theirs / ours)
        row = {"data": name, "lead": times(leads[-1]), "ours": duration(ours)}
        row |= {"POT": duration(theirs), "relative difference": f"{abs(found / expected - 1):.0e}"}
        yield row
    yield dict.fromkeys(row, "") | {"data": "geometric mean", "lead": times(gmean(leads))}


def pot_search(Z, domain, multiples, folds):
    """Return the mean held-out W₂ at each ε, and the time of the search and its refit.

    Each fit stops at a marginal error of 1e-3, after a number of iterations that it is told.
    """
    import ot

    def fit(X, Y, multiple):
        course = peers.Course(X, Y, multiple, np.inf)
        count, reg = course.plain_iterations, 2 * course.epsilon
        a, b = ot.unif(len(X)), ot.unif(len(Y))
        options = {"numItermax": count, "stopThr": 0, "log": True, "warn": False}
        seconds, (_, log) = timed(lambda: ot.sinkhorn(a, b, ot.dist(X, Y), reg, **options))
        return seconds, lambda x: reference.softmax(np.log(log["v"]) - ot.dist(x, Y) / reg) @ Y

    def split(rows):
        return [Z[rows][domain[rows] == side].astype(float) for side in (0, 1)]

    def score(transport, X, Y):
        return pot_distance(transport(X), Y)

    total, scores = 0.0, np.zeros((folds.n_splits, len(multiples)))
    for f, (train, test) in enumerate(folds.split(Z, domain)):
        for k, multiple in enumerate(multiples):
            fitting, transport = fit(*split(train), multiple)
            scoring, scores[f, k] = timed(functools.partial(score, transport, *split(test)))
            total += fitting + scoring
    best = multiples[scores.mean(axis=0).argmin()]
    return total + fit(*split(slice(None)), best)[0], scores.mean(axis=0)


def search():
    """Eight values of ε and three folds, on all cells of days 2 and 3, with the refit."""
    Z, domain = stack_samples(*problems.cells())
    multiples, folds = np.geomspace(1, 0.02, 8), StratifiedKFold(3, shuffle=True, random_state=0)
    transport = EntropicMap(relative=True)
    searches = {
        "GridSearchCV": GridSearchCV(
            transport, {"epsilon": multiples}, scoring=w2_scorer, cv=folds
        ),
        "TransportMapCV": TransportMapCV(transport, epsilons=multiples, cv=folds),
        "TransportMapCV, three kinds of map": TransportMapCV(epsilons=multiples, cv=folds),
    }
    theirs, scores = pot_search(Z, domain, multiples, folds)
    for name, ours in searches.items():
        ours.fit(Z[:600], domain[:600])
        (seconds,) = medians(functools.partial(ours.fit, Z, domain))
        assert np.allclose(-ours.cv_results_["mean_test_score"][:8], scores, rtol=2e-3)
        row = {"search": name, "lead": times(theirs / seconds), "ours": duration(seconds)}
        yield row | {"POT, one kind of map": duration(theirs)}


def start_up():
    ours = (
        "import numpy, skentropicmap; X, Y = numpy.random.default_rng(0).normal(size=(2, 1000, 5));"
        "skentropicmap.EntropicMap().fit(X, Y).transform(X)"
    )
    with tempfile.TemporaryDirectory() as folder:
        run = functools.partial(subprocess.run, env=os.environ | {"NUMBA_CACHE_DIR": folder})
        job, baseline = (
            functools.partial(run, [sys.executable, "-c", code], check=True)
            for code in (ours, "import sklearn")
        )
        first, (warm, plain) = timed(job)[0], medians(job, baseline, rounds=5)
    yield {
        "import sklearn": duration(plain),
        "import, fit and transform": duration(warm),
        "difference": duration(warm - plain),
        "the first time, compiling": duration(first),
    }


def variants():
    """The debiased and the unbalanced map, over the plain entropic one, at n = m = 4000."""
    makers = {f"synthetic, d = {d}": problems.in_dimension(d) for d in (2, 10, 50)}
    for name, make in (makers | {"colours": problems.colours, "cells": problems.cells}).items():
        X, Y = make(4000, 4000)
        for multiple in (0.25, 0.05, 0.01):
            plain, debiased = (kind(multiple, relative=True) for kind in (EntropicMap, SinkhornMap))
            loose = EntropicMap(multiple, relative=True, unbalanced=10.0)
            calls = [functools.partial(model.fit, X, Y) for model in (plain, debiased, loose)]
            calls += [functools.partial(model.transform, X) for model in (plain, debiased)]
            for call in calls:
                call()
            fit, debiased_fit, loose_fit, moving, debiased_moving = medians(*calls)
            yield {
                "data": name,
                "ε/s": multiple,
                "EntropicMap fit": duration(fit),
                "SinkhornMap fit": times(debiased_fit / fit),
                "SinkhornMap transform": times(debiased_moving / moving),
                "unbalanced fit": times(loose_fit / fit),
            }


if __name__ == "__main__":
    run_parts(__doc__, [transform, exact_distance, search, start_up, variants])
