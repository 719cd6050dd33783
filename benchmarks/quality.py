"""How close the automatic choices come to the true maps of `known_maps`.

Each figure is the risk of the entropic map at OTT's default ε over the risk of the method, so
higher is better. It downloads the CITE-seq cells.
"""

import collections

import numpy as np
from scipy.spatial.distance import cdist
from scipy.stats import gmean
from sklearn.base import clone

from skentropicmap import EntropicMap, GaussianMap, SinkhornMap, TransportMapCV

from .known_maps import SIZES, cases
from .measuring import command_line, report

AUTOMATIC = {
    "EntropicMap()": EntropicMap(relative=True),
    "SinkhornMap()": SinkhornMap(relative=True),
    'SinkhornMap(reference="gaussian")': SinkhornMap(relative=True, reference="gaussian"),
}


def risks_along(path, estimator, case):
    model = clone(estimator).set_params(warm_start=True, tol=1e-4)
    fits = (model.set_params(epsilon=epsilon).fit(case.X, case.Y) for epsilon in path)
    return [case.risk(fit.transform(case.test)) for fit in fits]


def linear_transport(case):
    from ot.da import LinearTransport

    return LinearTransport().fit(Xs=case.X, Xt=case.Y).transform(Xs=case.test)


def progot(case):
    """OTT's progressive solver, with four steps and its default schedules."""
    import jax
    from ott.geometry.pointcloud import PointCloud
    from ott.problems.linear.linear_problem import LinearProblem
    from ott.tools.progot import ProgOT, get_alpha_schedule

    solver = ProgOT(get_alpha_schedule("lin", num_steps=4))

    @jax.jit
    def run(X, Y, test):
        return solver(LinearProblem(PointCloud(X, Y))).transport(test)[1]

    return np.asarray(run(case.X, case.Y, case.test))


def measure(case, peers):
    """Return each method's gain over the baseline, and each automatic choice's regret."""
    X, Y = case.X, case.Y
    default_epsilon = 0.05 * (cdist(X, Y, "sqeuclidean") / 2).std()
    baseline = case.risk(EntropicMap(default_epsilon).fit(X, Y).transform(case.test))
    search = TransportMapCV().fit(X, Y)
    path = np.unique(search.cv_results_["param_epsilon"])[::-1]

    risks = {"TransportMapCV()": case.risk(search.transform(case.test))}
    best = {
        "TransportMapCV()": min(
            min(risks_along(path, kind, case)) for kind in search._kinds().values()
        )
    }
    for name, estimator in AUTOMATIC.items():
        risks[name] = case.risk(clone(estimator).fit(X, Y).transform(case.test))
        best[name] = min(risks[name], *risks_along(path, estimator, case))
    risks["GaussianMap()"] = case.risk(GaussianMap().fit(X, Y).transform(case.test))
    if peers:
        risks["POT LinearTransport"] = case.risk(linear_transport(case))
        risks["OTT ProgOT"] = case.risk(progot(case))
    kind = search.cv_results_["kind"][search.best_index_]
    gain = baseline / risks["TransportMapCV()"]
    print(f"{case.name}: {kind} at {search.best_estimator_.epsilon}·s, gain {gain:.2f}", flush=True)
    return {name: baseline / risk for name, risk in risks.items()}, {
        name: risks[name] / best[name] for name in best
    }


def table(half, peers):
    gains, regrets = collections.defaultdict(list), collections.defaultdict(list)
    families = []
    for case in cases(half):
        families.append(case.family)
        for totals, found in zip((gains, regrets), measure(case, peers), strict=True):
            for name, value in found.items():
                totals[name].append(value)

    for name, values in gains.items():
        row = {key: gmean(np.compress(np.equal(families, key), values)) for key in families}
        row |= {"all": gmean(values), "worst": min(values)}
        row = {"method": name} | {key: f"{value:.2f}" for key, value in row.items()}
        yield row | {"over the best": f"{gmean(regrets[name]):.2f}" if name in regrets else ""}


if __name__ == "__main__":
    parser = command_line(__doc__)
    parser.add_argument("--half", choices=SIZES, default="held-out")
    parser.add_argument("--no-peers", action="store_true")
    options = parser.parse_args()
    report("quality", table(options.half, not options.no_peers), options.save)
