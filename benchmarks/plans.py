"""The plan as a matrix, wide sparse values, and the cosine.

"NumPy" is the same formula on a dense float64 array of pairs, given the potentials.
"""

import functools

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize

from skentropicmap import EntropicMap

from . import problems
from .atlas import dense_sweep
from .measuring import duration, figure, in_fresh_process, medians, run_parts, timed, times


def formula(model, X, Y):
    """The plan by one matrix product, with all else in place."""
    X, Y, epsilon = X.astype(float), Y.astype(float), model.epsilon_
    plan = X @ (Y.T / epsilon)
    plan += (model.source_potential_ - np.sum(X**2, axis=1) / 2)[:, None] / epsilon
    plan += (model.target_potential_ - np.sum(Y**2, axis=1) / 2) / epsilon - np.log(plan.size)
    return np.exp(plan, out=plan)


def by_mass(plan, mass=0.999):
    ordered = np.sort(plan, axis=1)[:, ::-1]
    sums = np.cumsum(ordered, axis=1)
    last = np.sum(sums < mass * sums[:, -1:], axis=1, keepdims=True)
    return sparse.csr_matrix(plan * (plan >= np.take_along_axis(ordered, last, axis=1)))


def by_count(plan, k):
    columns = np.argpartition(plan, -k, axis=1)[:, -k:]
    values = np.take_along_axis(plan, columns, axis=1)
    return sparse.csr_matrix((values.ravel(), columns.ravel(), k * np.arange(len(plan) + 1)))


def plan_jobs(X, Y):
    model = EntropicMap().fit(X, Y)
    dense = functools.partial(formula, model, X, Y)
    genes = sparse.random_array((len(Y), 20_000), density=0.05, rng=0, format="csr")
    yield "toarray()", lambda: model.plan().toarray(), dense
    yield "tocsr()", lambda: model.plan().tocsr(), lambda: by_mass(dense())
    yield "tocsr(k=30)", lambda: model.plan().tocsr(k=30), lambda: by_count(dense(), 30)
    yield "pull, 20,000 genes, 5% of them not 0", lambda: model.pull(genes), lambda: dense() @ genes


def plan_forms():
    cases = {"cells": problems.cells(), "3-D": problems.synthetic(4000, 4000)}
    for jobs in zip(*(plan_jobs(*pair) for pair in cases.values()), strict=True):
        row = {"job": jobs[0][0]}
        for name, (_, ours, baseline) in zip(cases, jobs, strict=True):
            ours()
            our_time, their_time = medians(ours, baseline)
            row |= {name: duration(our_time), f"lead, {name}": times(their_time / our_time)}
        yield row


def thinned(make, limits):
    X, Y = make(100_000, 100_000)
    EntropicMap().fit(X[:9000], Y[:9000]).plan().tocsr(**limits)  # load the compiled code
    model = EntropicMap().fit(X, Y)
    seconds, kept = timed(lambda: model.plan().tocsr(**limits))
    return seconds, seconds / dense_sweep(X, Y), kept.nnz / len(X)


def sparse_plans():
    for name, make in [("cells", problems.atlas), ("3-D", problems.synthetic)]:
        for limits in ({"k": 30}, {"mass": 0.999}):
            (seconds, sweeps, kept), peak = in_fresh_process(thinned, make, limits)
            yield {
                "data": name,
                "limit": "{}={}".format(*next(iter(limits.items()))),
                "time": duration(seconds),
                "in dense sweeps": figure(sweeps),
                "entries in a row": figure(kept),
                "peak MiB": peak,
            }


def cosine():
    """Beside the Euclidean map between the same unit rows."""
    for n, d in [(4000, 30), (4000, 768), (30_000, 30)]:
        X, Y = problems.synthetic(n, n, d)
        x, y = normalize(X), normalize(Y)
        ours, plain = EntropicMap(metric="cosine").fit(X, Y), EntropicMap().fit(x, y)
        row = {"rows": n, "d": d}
        for name, calls in {
            "fit": [(ours.fit, X, Y), (plain.fit, x, y)],
            "transform": [(ours.transform, X), (plain.transform, x)],
        }.items():
            our_time, plain_time = medians(*(functools.partial(*call) for call in calls))
            row |= {
                name: duration(our_time),
                f"{name}, over Euclidean": times(our_time / plain_time),
            }
        yield row


if __name__ == "__main__":
    run_parts(__doc__, [plan_forms, sparse_plans, cosine])
