"""The four CITE-seq days, from an AnnData to a transition table, beside moscot, and on to CellRank.

The types are model-labelled: six k-means clusters of all cells. Both sides get the same ε, and keep
their default tolerance. The time that JAX reports for tracing and compiling is taken off moscot's.
"""

import functools
import logging

import anndata
import numpy as np
import pandas as pd
from scipy.stats import spearmanr
from sklearn.cluster import KMeans

from skentropicmap import EntropicMap, TimeCourse
from skentropicmap.datasets import fetch_cite

from .measuring import duration, figure, medians, run_parts, timed, times

# moscot's tau_a, for the unbalanced fit.
TAU = 0.95


@functools.cache
def cells():
    course = fetch_cite()
    Z = course.data[:, :30]
    types = np.char.add("type ", KMeans(6, random_state=0).fit_predict(Z).astype(str))
    obs = pd.DataFrame({"day": course.day.astype(float), "type": types}).astype("category")
    return anndata.AnnData(Z, obs.rename("cell {}".format), obsm={"X_pca": Z})


def ours(estimator):
    adata = cells()
    course = TimeCourse(estimator).fit(adata.obsm["X_pca"], adata.obs["day"])
    return course, course.transitions(adata.obs["type"], 2, 7)


def moscots(course, tau):
    """Return moscot's seconds, its problem and its table, at the ε of each of a course's steps."""
    import jax.monitoring
    from moscot.problems.time import TemporalProblem

    logging.disable(logging.WARNING)
    compiling = []

    def listen(event, seconds, **_):
        compiling.append(seconds * event.startswith("/jax/core/compile"))

    def job():
        problem = TemporalProblem(cells().copy()).prepare("day", joint_attr="X_pca")
        for step, fitted in course.maps_.items():
            problem[step].solve(epsilon=2 * fitted.epsilon_, scale_cost=1.0, tau_a=tau)
        return problem, problem.cell_transition(2, 7, "type", "type", forward=True, key_added=None)

    jax.monitoring.register_event_duration_secs_listener(listen)
    seconds, (problem, table) = timed(job)
    return seconds - sum(compiling), problem, table


def mean_square():
    """Return the mean of ‖x − y‖² between days 2 and 3, in which moscot counts its epsilon."""
    X, Y = (cells()[cells().obs["day"] == day].obsm["X_pca"].astype(float) for day in (2, 3))
    return (
        X.var(axis=0).sum() + Y.var(axis=0).sum() + np.sum((X.mean(axis=0) - Y.mean(axis=0)) ** 2)
    )


def time_course():
    small, large = 1e-3 * mean_square() / 2, 1e-2 * mean_square() / 2
    for name, estimator, tau in [
        ("our default", EntropicMap(), 1.0),
        ("moscot's default, 0.001", EntropicMap(small), 1.0),
        ("moscot's 0.01", EntropicMap(large), 1.0),
        ("0.01, unbalanced", EntropicMap(large, unbalanced=(large * TAU / (1 - TAU), np.inf)), TAU),
    ]:
        course, table = ours(estimator)
        (our_time,) = medians(functools.partial(ours, estimator))
        their_time, problem, theirs = moscots(course, tau)
        agreement = [
            spearmanr(course.growth_[cells().obs["day"] == start], found.a).statistic
            for (start, _), found in problem.solutions.items()
            if tau < 1
        ]
        yield {
            "ε": name,
            "ours": duration(our_time),
            "moscot": duration(their_time),
            "lead": times(their_time / our_time),
            "moscot converged": all(found.converged for found in problem.solutions.values()),
            "largest difference in the table": f"{(table - theirs).abs().max(axis=None):.1e}",
            "rank correlation of growth": f"{min(agreement):.4f}" if agreement else "",
        }


def cellrank():
    """CellRank's fates, with the last day's types as the terminal states, should be ours."""
    import cellrank as cr

    adata, (course, _) = cells().copy(), ours(EntropicMap())
    cr.settings.verbosity, terminal = 0, adata.obs["type"].where(adata.obs["day"] == 7)
    course.transition_matrix()  # load the compiled code
    for k in (None, 100):
        seconds, matrix = timed(functools.partial(course.transition_matrix, k=k))
        chain = cr.estimators.GPCCA(cr.kernels.PrecomputedKernel(matrix, adata, backward=False))
        chain.set_terminal_states(terminal.cat.remove_unused_categories())
        chain.compute_fate_probabilities(use_petsc=False, show_progress_bar=False, tol=1e-8)
        found = chain.fate_probabilities
        gaps = np.abs(course.fates(adata.obs["type"], 7)[found.names].to_numpy() - found.X)
        yield {
            "k": k or "",
            "transition_matrix": duration(seconds),
            "entries in a row": figure(matrix.nnz / (adata.obs["day"] != 7).sum()),
            "largest difference in a fate": f"{gaps.max():.1e}",
        }


if __name__ == "__main__":
    run_parts(__doc__, [time_course, cellrank])
