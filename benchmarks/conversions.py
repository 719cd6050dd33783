"""Run each row of the docs' "Moving over" tables on both libraries, and compare the results.

The samples have 60 and 80 points in 3-D, with uneven weights where the other library takes any.
A difference is the largest one, over the largest entry. Above 1e-3 the command fails.
"""

import anndata
import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist

from skentropicmap import EntropicMap, GaussianMap, TimeCourse
from skentropicmap.metrics import sinkhorn_divergence, wasserstein2

from .measuring import run_parts

rng = np.random.default_rng(0)
X, Y = rng.normal(size=(60, 3)), rng.normal(size=(80, 3)) * [1.5, 1, 0.5] + 0.5
a, b = rng.dirichlet(np.full(60, 2)), rng.dirichlet(np.full(80, 2))
SQUARES, Z, DAY = cdist(X, Y, "sqeuclidean"), np.r_[X, Y], np.repeat([0.0, 1.0], [60, 80])
EPSILON, RHO = 0.3, (2.0, 5.0)
TAU = tuple(rho / (rho + EPSILON) for rho in RHO)


def fitted(a=None, b=None, rho=None, epsilon=EPSILON):
    return EntropicMap(epsilon, unbalanced=rho, tol=1e-10).fit(X, Y, a, b)


def matrix(model):
    return model.plan().toarray()


def shares(plan):
    return np.asarray(plan) / np.sum(plan)


def centred(potential):
    return np.ravel(potential) - np.mean(potential)


def pot():
    import ot

    strict = {"stopThr": 1e-13, "numItermax": 10**5, "log": True}
    model = fitted(a, b)
    plan, log = ot.sinkhorn(a, b, ot.dist(X, Y), 2 * EPSILON, **strict)
    yield "the plan", plan, matrix(model)
    yield "u", shares(log["u"]), shares(a * np.exp(model.source_potential_ / EPSILON))

    model, penalties = fitted(a, b, RHO), [2 * rho for rho in RHO]
    arguments = a, b, ot.dist(X, Y), 2 * EPSILON, penalties
    plan, log = ot.sinkhorn_unbalanced(*arguments, reg_type="kl", **strict)
    yield "the unbalanced plan", plan, matrix(model)
    yield "its u", np.exp(log["logu"]), np.exp(model.source_potential_ / EPSILON)

    theirs = ot.da.SinkhornTransport(2 * EPSILON).fit(Xs=X, Xt=Y)
    yield "SinkhornTransport", theirs.transform(Xs=X), fitted().transform(X)
    theirs = ot.da.LinearTransport().fit(Xs=X, Xt=Y)
    yield "LinearTransport", theirs.transform(Xs=X), GaussianMap().fit_transform(X, Y)
    yield "emd2", ot.emd2(a, b, ot.dist(X, Y)), wasserstein2(X, Y, a, b) ** 2


def ott():
    import jax
    from ott.geometry.pointcloud import PointCloud
    from ott.solvers.linear import solve

    jax.config.update("jax_enable_x64", True)
    geometry, strict = PointCloud(X, Y, epsilon=2 * EPSILON), {"threshold": 1e-10}
    found, model = solve(geometry, a, b, **strict), fitted(a, b)
    yield "the plan", found.matrix, matrix(model)
    yield "f", centred(found.f), centred(2 * model.source_potential_ + 2 * EPSILON * np.log(a))
    moved = solve(geometry, a, **strict).to_dual_potentials().transport(X + 0.1)
    yield "transport, with an unweighted target", moved, fitted(a).transform(X + 0.1)
    moved = found.to_dual_potentials().transport(X + 0.1)
    logits = model.target_potential_ - cdist(X + 0.1, Y, "sqeuclidean") / 2
    terms = b**2 * np.exp(logits / EPSILON)
    yield "transport counts target weights twice", moved, terms @ Y / terms.sum(axis=1)[:, None]
    found = solve(geometry, a, b, tau_a=TAU[0], tau_b=TAU[1], **strict)
    ours = matrix(fitted(a ** TAU[0], b ** TAU[1], RHO))
    yield "the unbalanced plan, over its total", shares(found.matrix), shares(ours)
    yield "the default ε", PointCloud(X, Y).epsilon / 2, 0.05 * np.std(SQUARES / 2)


def geomloss():
    import torch
    from geomloss import SamplesLoss

    # It has no tolerance, and converges only as its annealing is slowed down.
    options, tensors = {"blur": EPSILON**0.5, "scaling": 0.9999}, [*map(torch.tensor, (a, X, b, Y))]
    potentials = {"debias": False, "potentials": True, **options}
    f = SamplesLoss(**potentials)(*tensors)[0].numpy()
    yield "f", centred(f), centred(fitted(a, b).source_potential_)
    f = SamplesLoss(reach=RHO[0] ** 0.5, **potentials)(*tensors)[0].numpy().ravel()
    yield "the unbalanced f", f, fitted(a, b, RHO[0]).source_potential_
    ours = sinkhorn_divergence(X, Y, a, b, epsilon=EPSILON)
    yield "the loss", SamplesLoss(**options)(*tensors).item(), ours
    ours = sinkhorn_divergence(X, Y, a, b, epsilon=EPSILON, unbalanced=RHO[0])
    yield "the unbalanced loss", SamplesLoss(reach=RHO[0] ** 0.5, **options)(*tensors).item(), ours


def cells(**columns):
    obs = pd.DataFrame({"day": DAY, **columns}, [f"cell {k}" for k in range(len(Z))])
    return anndata.AnnData(Z, obs, obsm={"X_pca": Z})


def moscot():
    from moscot.problems.time import TemporalProblem

    def solved(**options):
        adata = cells(mass=np.r_[a, b])
        adata.obs["day"] = adata.obs["day"].astype("category")
        problem = TemporalProblem(adata).prepare("day", joint_attr="X_pca", a="mass", b="mass")
        epsilon = 2 * EPSILON / SQUARES.mean()
        return problem.solve(epsilon=epsilon, threshold=1e-9, **options)[0.0, 1.0].solution

    found, model, p, q = solved(), fitted(a, b), X[:, 0] ** 2, Y[:, 0] ** 2
    yield "the plan", found.transport_matrix, matrix(model)
    yield "push", found.push(p), model.plan().T @ p
    yield "push, scaled", found.push(p, scale_by_marginals=True), model.plan("source").T @ p
    yield "pull", found.pull(q), model.plan() @ q
    yield "pull, scaled", found.pull(q, scale_by_marginals=True), model.plan("target") @ q
    theirs = solved(tau_a=TAU[0], tau_b=TAU[1]).transport_matrix
    ours = matrix(fitted(a ** TAU[0], b ** TAU[1], RHO))
    yield "the unbalanced plan, over its total", shares(theirs), shares(ours)


def waddington():
    from wot.ot import OTModel

    growth, unit = 60 * a, np.median(SQUARES) / 2
    adata = cells(cell_growth_rate=np.r_[growth, np.ones(80)])
    settings = {"epsilon": EPSILON / unit, "lambda1": RHO[0] / unit, "lambda2": RHO[1] / unit}
    theirs = OTModel(adata, local_pca=0, **settings).compute_transport_map(0, 1)
    ours = matrix(fitted(growth ** TAU[0], None, RHO))
    yield "the plan, over its total", shares(theirs.X), shares(ours)
    ours = course_of(adata, RHO, adata.obs["cell_growth_rate"] ** TAU[0]).growth_[: len(X)]
    yield "g1", shares(theirs.obs["g1"]), shares(ours)


def three_days():
    """Return cells of three uneven days, with types and growth rates."""
    own = np.random.default_rng(1)
    rows, day = np.r_[Z, own.normal(size=(70, 3)) + 1], np.r_[DAY, np.full(70, 3.0)]
    types = pd.Categorical(np.where(rows[:, 0] > 0.5, "A", "B"))
    obs = pd.DataFrame({"day": day, "type": types, "cell_growth_rate": own.uniform(0.5, 2, 210)})
    return anndata.AnnData(rows, obs.rename("cell {}".format), obsm={"X_pca": rows})


def course_of(adata, rho=None, growth=None):
    estimator = EntropicMap(EPSILON, unbalanced=rho, tol=1e-10)
    return TimeCourse(estimator).fit(adata.obsm["X_pca"], adata.obs["day"], growth=growth)


def moscot_course():
    from moscot.problems.time import TemporalProblem

    adata = three_days()
    day, types, rates = (adata.obs[name] for name in ("day", "type", "cell_growth_rate"))
    course, mask = course_of(adata, growth=rates), (types == "A") & (day == 1)
    grown = rates ** day.map({0: 1, 1: 2, 3: 0})
    adata.obs["grown"] = grown / grown.groupby(day).transform("sum")
    adata.obs["even"] = 1 / day.groupby(day).transform("size")
    adata.obs["day"] = day.astype("category")
    settings = {"epsilon": 2 * EPSILON, "scale_cost": 1.0, "threshold": 1e-9}
    tp = TemporalProblem(adata).prepare("day", joint_attr="X_pca", a="grown", b="even")
    tp = tp.solve(**settings)
    for forward, normalize in [(True, "source"), (False, "target")]:
        theirs = tp.cell_transition(0, 1, "type", "type", forward=forward, key_added=None)
        ours = course.transitions(types, 0, 1, normalize)
        yield f"cell_transition, {forward=}", theirs.loc[ours.index, ours.columns], ours.to_numpy()
    options = {"forward": True, "aggregation_mode": "cell", "key_added": None}
    theirs, ours = tp.cell_transition(0, 1, None, "type", **options), course.fates(types, 1)
    yield "cell_transition by cell", theirs[ours.columns], ours.to_numpy()[: len(X)]
    theirs = tp.pull(0, 1, "type", "A", key_added=None).ravel()
    yield "pull of a type", theirs, course.ancestors(mask)[day == 0].to_numpy()
    theirs = tp.push(1, 3, "type", "A", scale_by_marginals=False, key_added=None).ravel()
    yield "push of a type", shares(theirs), course.descendants(mask)[day == 3].to_numpy()
    theirs = tp.cell_transition(0, 3, "type", "type", forward=True, key_added=None)
    ours = course.transitions(types, 0, 3)
    yield "cell_transition over two steps", theirs.loc[ours.index, ours.columns], ours.to_numpy()
    theirs = tp.solve(tau_a=TAU[0], **settings).posterior_growth_rates.loc[day.index[day == 1]]
    ours = course_of(adata, (RHO[0], np.inf), rates ** TAU[0]).growth_[day == 1]
    yield "posterior_growth_rates", shares(np.ravel(theirs)), shares(ours)


def waddington_course():
    """Its queries get our plans, since it has no ε that is the same at every step."""
    from wot.tmap import TransportMapModel

    adata = three_days()
    day, types = adata.obs["day"], adata.obs["type"]
    course = course_of(adata, growth=adata.obs["cell_growth_rate"])
    plans = {
        (s, t): anndata.AnnData(
            course.plan(s, t).toarray(), adata.obs[day == s], adata.obs[day == t]
        )
        for s, t in course.maps_
    }
    tmaps = TransportMapModel(plans, adata.obs[["day"]])
    cell_sets = {name: list(adata.obs_names[types == name]) for name in "AB"}
    first, middle, last = (tmaps.population_from_cell_sets(cell_sets, at_time=t) for t in (0, 1, 3))
    yield "get_coupling", shares(tmaps.get_coupling(0, 3).X), shares(course.plan(0, 3))
    ours = course.transitions(types, 0, 3, None).to_numpy()
    yield "transition_table", tmaps.transition_table(first, last).X, ours
    yield "fates", tmaps.fates(last).X, course.fates(types, 3).to_numpy()
    mask = (types == "A") & (day == 1)
    ours = np.maximum(course.ancestors(mask), course.descendants(mask)).to_numpy()
    yield "trajectories", tmaps.trajectories(middle).X[:, 0], ours


def skada():
    from skada import EntropicOTMappingAdapter, LinearOTMappingAdapter

    domain, labels = np.where(DAY == 0, 1, -2), np.where(DAY == 0, np.arange(len(Z)) % 2, -1)
    for adapter, ours in [
        (EntropicOTMappingAdapter(2 * EPSILON), EntropicMap(EPSILON, source=1)),
        (LinearOTMappingAdapter(), GaussianMap(source=1)),
    ]:
        theirs = adapter.fit_transform(Z, labels, sample_domain=domain)[domain > 0]
        yield type(adapter).__name__, theirs, ours.fit(Z, domain).transform(Z[domain > 0])


LIBRARIES = {
    "POT": pot,
    "OTT": ott,
    "GeomLoss": geomloss,
    "moscot": moscot,
    "moscot, a time course": moscot_course,
    "Waddington-OT": waddington,
    "Waddington-OT, a time course": waddington_course,
    "SKADA": skada,
}


def conversions():
    worst = 0.0
    for library, checks in LIBRARIES.items():
        for name, theirs, ours in checks():
            difference = np.abs(np.asarray(theirs) - ours).max() / np.abs(ours).max()
            worst = np.maximum(worst, difference)
            yield {"library": library, "what": name, "difference": f"{difference:.0e}"}
    if not worst <= 1e-3:
        raise SystemExit("A conversion is wrong.")


if __name__ == "__main__":
    run_parts(__doc__, [conversions])
