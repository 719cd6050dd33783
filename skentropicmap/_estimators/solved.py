"""What the two estimators of the paper share."""

from typing import Any

from .._input.parameters import check_flag, is_option, require
from .._input.two_samples import TwoSamples
from .._model.shared_fits import SharedFits
from .._model.solving import self_forecast
from .parameters import check_solver_parameters, parameters_of
from .plan_methods import MapWithPlan

PARAMETERS_DOC = """epsilon : float or "auto", default="auto"
        The regularisation ε, for the cost ½‖x − y‖². A larger ε gives a smoother map. "auto"
        follows the scale, dimension and effective size of the data's bulk, so far rows and far
        clusters don't change it.
    relative : bool, default=False
        Whether a numeric `epsilon` is a multiple of s = √tr(Cov X·Cov Y). Where s is 0, the
        larger of the samples' total variances stands in, or else 1.
    metric : {"sqeuclidean", "cosine"}, default="sqeuclidean"
        "cosine" gives the cost 1 − cos, for embeddings. Rows are scaled to length 1, and so are
        their images, and `score` measures between such rows. A row of zeros is refused.
    tol : float or "auto", default="auto"
        A number bounds the L1 error of the plan's marginals. "auto" stops when the map is within
        1e-3 of the exact one, in spreads of the target's bulk.
    max_iter : int, default=10000
        The most sweeps over all pairs. Reaching it raises a `ConvergenceWarning`.
    source : label, default=None
        With domain labels, the source's label. By default the smaller of two numbers or dates,
        or the first of an ordered categorical.
    warm_start : bool, default=False
        Whether to start from the previous fit, where that is close to the solution.
    backend : {"auto", "numba", "keops", "triton", "dask"}, default="auto"
        The engine. "auto" takes a GPU where it repays its start and is measured to be quicker,
        and Numba otherwise. Only `fit` raises if the engine is missing: a fitted map falls back
        to Numba. With "auto", a fit is refused if one sweep would take more than an hour.
    verbose : bool or "auto", default="auto"
        Whether long jobs show their progress and the time left. "auto" shows them in a terminal
        or a notebook."""


ATTRIBUTES_DOC = """epsilon_ : float
        The ε used, in the units of the cost.
    source_potential_ : ndarray of shape (n_sources,)
        f, at the source's rows.
    target_potential_ : ndarray of shape (n_targets,)
        g, at the target's rows.
    n_iter_ : int
        The sweeps over all pairs that the problem between the two samples took.
    marginal_error_ : float
        The L1 error of that plan's marginals, with allowances for rounding and skipped pairs.
    backend_ : str
        The engine that fitted the map.
    source_label_ : label or None
        The source's label, after a fit with domain labels.
    target_label_ : label or None
        The target's label, likewise.
    n_features_in_ : int
        The number of features.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if X was a data frame."""


class SolvedMap(MapWithPlan):
    """The parameters and the fit that both maps share."""

    epsilon: float | str
    relative: bool
    metric: str = "sqeuclidean"  # also for a map that was stored without one
    tol: float | str
    max_iter: int
    warm_start: bool
    backend: str
    verbose: bool | str
    source: Any

    def _check_parameters(self) -> None:
        check_solver_parameters(parameters_of(self))
        check_flag("warm_start", self.warm_start)
        known = is_option(self.metric, ("sqeuclidean", "cosine"))
        require(known, "metric", self.metric, "'sqeuclidean' or 'cosine'")

    def _fit(self, samples: TwoSamples, fits: SharedFits | None) -> dict[str, Any]:
        previous = self._plan_model().plan if self.warm_start and "_model" in vars(self) else None
        return self._fit_within(fits or SharedFits.of_rows(*samples.arrays, previous))

    def _fit_within(self, fits: SharedFits) -> dict[str, Any]:
        source, target = fits.source.measure, fits.target.measure
        settings = parameters_of(self).resolved(source, target)
        if settings.reference is not None and len(source.unit) > len(target.unit):
            self_forecast(source, settings)  # the larger problem: refuse it before any work
        (plan, solution, backend), model = fits.solved(settings), fits.model(settings)
        model.prepare()
        f, g = plan.potentials()
        return {
            "_model": model,
            "epsilon_": settings.epsilon,
            "source_potential_": f,
            "target_potential_": g,
            "n_iter_": solution.sweeps,
            "marginal_error_": solution.marginal_error,
            "backend_": backend,
        }
