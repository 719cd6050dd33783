"""Time every public function and method at two sizes, each beside a plain baseline.

"NumPy" is the same formula on a dense float64 array of pairs, given the potentials.
"""

import functools
import pickle

import matplotlib
import numpy as np
import pandas as pd
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.compose import make_column_transformer
from sklearn.decomposition import TruncatedSVD
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import skentropicmap as sk
from skentropicmap import datasets, gaussian, metrics, plot
from skentropicmap.model_selection import stack_samples
from skentropicmap.preprocessing import UnitBallScaler
from tests import reference

from . import peers, problems
from .jobs import pot_distance
from .measuring import duration, figure, medians, run_parts, timed, times
from .plans import by_count

matplotlib.use("agg")
SIZES = [(300, 400, 4), (3000, 4000, 20)]
_SYNTHETIC = functools.partial(problems.synthetic, seed=1)


def jobs(n, m, d, make=_SYNTHETIC):
    """Yield each job's name, our call, the baseline's name and its call."""
    import ot
    from matplotlib import pyplot

    X, Y = (side.astype(float) for side in make(n, m, d))
    course, rng = peers.Course(X, Y, 0.05, np.inf), np.random.default_rng(0)
    epsilon, (Z, domain) = course.epsilon, stack_samples(X, Y)
    model, debiased = sk.EntropicMap(epsilon).fit(X, Y), sk.SinkhornMap(epsilon).fit(X, Y)
    f, g, labels = model.source_potential_, model.target_potential_, rng.choice(list("abc"), m)
    A, B, a, b = np.cov(X.T), np.cov(Y.T), ot.unif(n), ot.unif(m)

    def conditional(rows=X, columns=Y, potential=g):
        return reference.softmax((potential - cdist(rows, columns, "sqeuclidean") / 2) / epsilon)

    def image():
        return conditional() @ Y

    def voted():
        return conditional() @ (labels[:, None] == list("abc"))

    def covariances():
        p = conditional()
        mean, products = p @ Y, (Y[:, :, None] * Y[:, None]).reshape(m, -1)
        return ((p @ products).reshape(n, d, d) - mean[:, :, None] * mean[:, None]) / epsilon

    def drawn(display):
        display.figure_.canvas.draw()
        pyplot.close(display.figure_)

    def scatter():
        pyplot.scatter(*Z[:, :2].T).figure.canvas.draw()
        pyplot.close()

    # At ten times the larger size, POT's arrays would not fit.
    sinkhorn = next(peers.pot(course, "float64")) if make is _SYNTHETIC else None
    fits = {
        "EntropicMap.fit": sk.EntropicMap(epsilon),
        "SinkhornMap.fit": sk.SinkhornMap(epsilon),
        "SinkhornMap.fit, Gaussian": sk.SinkhornMap(
            epsilon, reference="gaussian", shrinkage="auto"
        ),
        "EntropicMap.fit, unbalanced": sk.EntropicMap(epsilon, unbalanced=200 * epsilon),
        "EntropicMap.fit, cosine": sk.EntropicMap(metric="cosine"),
        "TransformedMap.fit": sk.TransformedMap(StandardScaler(), sk.EntropicMap(epsilon)),
    }
    for name, estimator in fits.items():
        yield name, functools.partial(estimator.fit, X, Y), "POT sinkhorn", sinkhorn
    counts = [sparse.random_array((k, 2000), density=0.02, rng=k, format="csr") for k in (n, m)]
    reduced = sk.TransformedMap(TruncatedSVD(d, random_state=0), sk.EntropicMap())
    frames = [pd.DataFrame(S).add_prefix("x").assign(site=labels[: len(S)]) for S in (X, Y)]
    steer = make_column_transformer((OneHotEncoder(), ["site"]), remainder="passthrough")
    steered = sk.TransformedMap(steer, sk.EntropicMap(epsilon))
    days, types = sk.TimeCourse(sk.EntropicMap(epsilon)).fit(Z, domain), rng.choice(3, n + m)
    for name, call in {
        "fit, stacked": lambda: sk.EntropicMap(epsilon).fit(Z, domain),
        "fit_transform": lambda: sk.EntropicMap(epsilon).fit_transform(X, Y),
        "align": lambda: sk.align(sk.EntropicMap(epsilon), Z, domain, reference=1),
        "BatchCorrector.fit, to a centre": lambda: sk.BatchCorrector().fit(Z, batch=domain),
        "TransformedMap.fit, 2000 sparse columns": lambda: reduced.fit(*counts),
        "TransformedMap.fit, with text": lambda: steered.fit(*frames),
        "TimeCourse.fit, two times": lambda: days.fit(Z, domain),
        "sinkhorn_divergence": lambda: metrics.sinkhorn_divergence(X, Y, epsilon=epsilon),
        "sinkhorn_divergence, unbalanced": lambda: metrics.sinkhorn_divergence(
            X, Y, epsilon=epsilon, unbalanced=200 * epsilon
        ),
    }.items():
        yield name, call, "POT sinkhorn", sinkhorn

    corrector = sk.BatchCorrector(reference=1).fit(Z, batch=domain)
    alpha, plan = debiased.self_potential_, model.plan()
    for name, call, formula in [
        ("transform", lambda: model.transform(X), image),
        (
            "SinkhornMap.transform",
            lambda: debiased.transform(X),
            lambda: image() - conditional(X, X, alpha) @ X,
        ),
        ("BatchCorrector.transform", lambda: corrector.transform(X, batch=np.zeros(n)), image),
        ("TransformedMap.transform", lambda: fits["TransformedMap.fit"].transform(X), image),
        ("inverse_transform", lambda: model.inverse_transform(Y), lambda: conditional(Y, X, f) @ X),
        ("interpolate", lambda: model.interpolate(X, 0.5), lambda: (X + image()) / 2),
        ("jacobian", lambda: model.jacobian(X), covariances),
        ("pull, labels", lambda: model.pull(labels), voted),
        ("push", lambda: model.push(f), lambda: conditional(Y, X, f) @ f),
        (
            "sample",
            lambda: model.sample(X),
            lambda: (conditional().cumsum(1) < rng.random((n, 1))).sum(1),
        ),
        (
            "pull, 2000 sparse columns",
            lambda: model.pull(counts[1]),
            lambda: conditional() @ counts[1],
        ),
        ("plan() @ vector", lambda: plan @ g, lambda: conditional() @ g),
        ("plan()[:3000]", lambda: plan[:3000], lambda: conditional(X[:3000])),
        ("plan().tocsr(k=30)", lambda: plan.tocsr(k=30), lambda: by_count(conditional(), 30)),
        ("plan().sum", lambda: plan.sum(axis=0), lambda: conditional().sum(axis=0)),
        ("plan().cost", plan.cost, lambda: np.vdot(conditional(), cdist(X, Y, "sqeuclidean"))),
        ("TimeCourse.transitions", lambda: days.transitions(types, 0, 1), voted),
        ("TimeCourse.fates", lambda: days.fates(types, 1), voted),
        ("TimeCourse.ancestors", lambda: days.ancestors((types == 0) & (domain == 1)), voted),
        ("TimeCourse.transport", lambda: days.transport(X, 0, 0.5), image),
        ("TimeCourse.transport, from between", lambda: days.transport(X, 0.5, 1), image),
        (
            "TimeCourse.transition_matrix(k=30)",
            lambda: days.transition_matrix(k=30),
            lambda: by_count(conditional(), 30),
        ),
        (
            "map_mse",
            lambda: metrics.map_mse(model, np.sin, X),
            lambda: np.sum((image() - np.sin(X)) ** 2),
        ),
        (
            "gaussian.entropic_matrix",
            lambda: gaussian.entropic_matrix(A, B, 1),
            lambda: reference.gaussian_matrix(A, B, 1),
        ),
        (
            "gaussian.sinkhorn_risk",
            lambda: gaussian.sinkhorn_risk(A, B, 1),
            lambda: [reference.gaussian_matrix(A, C, e) for C, e in [(B, 1), (A, 1), (B, 0)]],
        ),
        ("stack_samples", lambda: stack_samples(X, Y), lambda: rng.permutation(np.r_[X, Y])),
        (
            "datasets.make_cube",
            lambda: datasets.make_cube("exp", n, d, n_test=n),
            lambda: np.exp(rng.random((3 * n, d))),
        ),
    ]:
        yield name, call, "NumPy", formula

    search = sk.TransportMapCV()
    emd, linear = functools.partial(pot_distance, X, Y, a, b), ot.da.LinearTransport()
    yield "wasserstein2", lambda: metrics.wasserstein2(X, Y), "POT emd2", emd
    yield "score", lambda: model.score(X, Y), "POT emd2", emd
    yield "w2_scorer", lambda: metrics.w2_scorer(model, Z, domain), "POT emd2", emd
    yield (
        "TransportMapCV.fit",
        lambda: search.fit(X, Y),
        "one POT fit and score",
        lambda: (sinkhorn(), emd()),
    )
    yield (
        "GaussianMap.fit_transform",
        lambda: sk.GaussianMap().fit_transform(X, Y),
        "POT LinearTransport",
        lambda: linear.fit_transform(Xs=X, Xt=Y),
    )
    yield (
        "UnitBallScaler.fit_transform",
        lambda: UnitBallScaler().fit_transform(Z),
        "StandardScaler",
        lambda: StandardScaler().fit_transform(Z),
    )
    yield (
        "pickle and load",
        lambda: pickle.loads(pickle.dumps(debiased)),
        "a new fit",
        lambda: debiased.fit(X, Y),
    )
    yield (
        "TransportMapDisplay",
        lambda: drawn(plot.TransportMapDisplay.from_estimator(model, X, Y)),
        "a scatter plot",
        scatter,
    )
    yield (
        "EpsilonCurveDisplay",
        lambda: drawn(plot.EpsilonCurveDisplay.from_estimator(search)),
        "a scatter plot",
        scatter,
    )
    yield (
        "TimeCourseDisplay",
        lambda: drawn(plot.TimeCourseDisplay.from_estimator(days, types)),
        "a scatter plot",
        scatter,
    )


def features():
    for at_each_size in zip(*(jobs(*size) for size in SIZES), strict=True):
        row = {"job": at_each_size[0][0], "baseline": at_each_size[0][2]}
        for size, (_, ours, _, baseline) in zip(("small", "large"), at_each_size, strict=True):
            ours()  # compile: a large job can take paths that a small one doesn't
            if size == "small":
                baseline()
            our_time, their_time = medians(ours, baseline, rounds=1)
            row |= {size: duration(our_time), f"lead, {size}": times(their_time / our_time)}
        yield row


def features_at_scale():
    """Ten times the larger size, where the baselines don't fit in memory, on other cells."""
    cells = functools.partial(problems.atlas, days=(2, 3))
    (n, m, d), fit = SIZES[-1], None
    for (_, warm_up, *_), (name, ours, *_) in zip(
        jobs(n, m, d, cells), jobs(10 * n, 10 * m, d, cells), strict=True
    ):
        warm_up()
        seconds = timed(ours)[0]
        fit = fit or seconds
        yield {"job": name, "time": duration(seconds), "in fits": figure(seconds / fit)}


if __name__ == "__main__":
    run_parts(__doc__, [features, features_at_scale])
