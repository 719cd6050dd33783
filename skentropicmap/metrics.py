"""Distances between samples, and scores for maps."""

from typing import Any

import numpy as np

from ._estimators.parameters import check_backend, check_solver_parameters
from ._estimators.scorer import W2Scorer
from ._input.arrays import check_points, check_weights
from ._input.names import column_names, column_order, in_row_order, index_of
from ._input.parameters import check_verbose, require
from ._input.two_samples import pair_samples
from ._model.divergence import divergence, unbalanced_divergence
from ._model.settings import Parameters
from ._model.shared_fits import SharedFits
from ._model.wasserstein import distance
from ._utils.linalg import squared_norms

__all__ = ["map_mse", "sinkhorn_divergence", "w2_scorer", "wasserstein2"]

w2_scorer = W2Scorer()


def wasserstein2(
    X: Any,
    Y: Any,
    sample_weight: Any = None,
    target_weight: Any = None,
    *,
    backend: str = "auto",
    verbose: bool | str = "auto",
) -> float:
    """Return the exact 2-Wasserstein distance between two samples, not squared.

    POT's network simplex solves a sparse problem, and a pass over all pairs certifies it, so
    memory is linear in the samples. The relative error is below 1e-6, also with far rows, and
    usually below 1e-10.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features)
        One sample.
    Y : array-like of shape (n_targets, n_features)
        The other. Columns of data frames are matched by name.
    sample_weight : array-like of shape (n_samples,), default=None
        The masses of X's rows, which are scaled to sum to 1.
    target_weight : array-like of shape (n_targets,), default=None
        The masses of Y's rows, likewise.
    backend : str, default="auto"
        The engine of the first, rough solution, as in :class:`~skentropicmap.EntropicMap`. With
        "auto", the job is refused if one pass over the pairs would take more than an hour.
    verbose : bool or "auto", default="auto"
        As in :class:`~skentropicmap.EntropicMap`.

    Returns
    -------
    float
        The least root mean square distance over which X's mass can be moved onto Y's.

    Raises
    ------
    FloatingPointError
        If float64 can't certify the result.

    Examples
    --------
    >>> from skentropicmap.metrics import wasserstein2
    >>> wasserstein2([[0, 0], [1, 0]], [[3, 4], [4, 4]])
    5.0
    """
    check_backend(backend)
    check_verbose(verbose)
    return distance(*pair_samples(X, Y, sample_weight, target_weight).arrays, backend, verbose)


def sinkhorn_divergence(
    X: Any,
    Y: Any,
    sample_weight: Any = None,
    target_weight: Any = None,
    *,
    epsilon: float | str = "auto",
    relative: bool = False,
    unbalanced: float | None = None,
    tol: float | str = "auto",
    backend: str = "auto",
    verbose: bool | str = "auto",
) -> float:
    """Return OT_ε(X, Y) − ½·OT_ε(X, X) − ½·OT_ε(Y, Y), which tends to ½·W₂² as ε falls.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features)
        One sample.
    Y : array-like of shape (n_targets, n_features)
        The other. Columns of data frames are matched by name.
    sample_weight : array-like of shape (n_samples,), default=None
        The masses of X's rows, which are scaled to sum to 1.
    target_weight : array-like of shape (n_targets,), default=None
        The masses of Y's rows, likewise.
    epsilon : float or "auto", default="auto"
        As in :class:`~skentropicmap.EntropicMap`. All three terms use the same value.
    relative : bool, default=False
        As in :class:`~skentropicmap.EntropicMap`.
    unbalanced : float, default=None
        ρ, as in :class:`~skentropicmap.EntropicMap`, for both sides of all three terms. Mass is
        then given up rather than carried far, so outliers count for less.
    tol : float or "auto", default="auto"
        As in :class:`~skentropicmap.EntropicMap`, for each of the three problems. Balanced ones are
        solved further where the result is small beside ε·tol, until it has three digits.
    backend : str, default="auto"
        As in :class:`~skentropicmap.EntropicMap`.
    verbose : bool or "auto", default="auto"
        As in :class:`~skentropicmap.EntropicMap`.

    Returns
    -------
    float
        The divergence, for the cost ½‖x − y‖².

    Examples
    --------
    >>> from skentropicmap.metrics import sinkhorn_divergence
    >>> round(sinkhorn_divergence([[0, 0], [1, 0]], [[3, 4], [4, 4]]), 4)
    12.5
    """
    parameters = Parameters(
        epsilon, relative, tol, backend=backend, verbose=verbose, unbalanced=unbalanced
    )
    check_solver_parameters(parameters)
    alike = parameters.penalties[0] == parameters.penalties[1]
    require(alike, "unbalanced", unbalanced, "one number, which treats both sides alike")
    fits = SharedFits.of_rows(*pair_samples(X, Y, sample_weight, target_weight).arrays)
    settings = parameters.resolved(fits.source.measure, fits.target.measure)
    measure = divergence if np.isinf(settings.rho[0]) else unbalanced_divergence
    return measure(fits.source, fits.target, settings)


def map_mse(estimate: Any, true_map: Any, X: Any, sample_weight: Any = None) -> float:
    """Return a map's risk: the mean of ‖S(x) − T(x)‖² over some points.

    Parameters
    ----------
    estimate : fitted transformer, callable or array-like
        The map S, or its images of X. A data frame is matched to X by its index and columns.
    true_map : fitted transformer, callable or array-like
        The map T, or its images of X.
    X : array-like of shape (n_samples, n_features)
        Points drawn from the source.
    sample_weight : array-like of shape (n_samples,), default=None
        Their masses.

    Returns
    -------
    float
        The squared error, summed over features and averaged over points.

    Examples
    --------
    >>> from skentropicmap.metrics import map_mse
    >>> map_mse(lambda x: x + 1, lambda x: x, [[0, 0], [1, 0]])
    2.0
    """
    points = check_points(X, "X")
    weights = check_weights(sample_weight, len(points), "sample_weight", "X", index_of(X))

    def images(given: Any, name: str) -> Any:
        if hasattr(given, "fit"):
            given = given.transform(X)
        elif callable(given):
            given = given(points)
        else:
            given = in_row_order(given, index_of(X), name, "X")
        found = check_points(given, name)[:, column_order(column_names(given), column_names(X))]
        if found.shape != points.shape:
            raise ValueError(
                f"{name} gives shape {found.shape}: it must match X's, {points.shape}."
            )
        return found.astype(np.float64)

    errors = squared_norms(images(estimate, "estimate") - images(true_map, "true_map"))
    return float(np.average(errors, weights=weights))
