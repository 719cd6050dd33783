"""Choose the kind of map, and ε, by held-out data."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.utils.parallel import Parallel, delayed

from .._input.parameters import check_verbose, is_count, is_number, is_option, is_positive, require
from .._input.two_samples import TwoSamples
from .._model.protocol import Model
from .._model.settings import Settings
from .._model.shared_fits import SharedFits
from .._model.solving import forecast
from .._model.sphere import SphereModel
from .._search import agreement, thirds
from .._search.folds import Fold, folds_for
from .._search.held_out import Scores, best_epsilon
from .._search.pool import Pool
from .._solver import Problem
from .._solver.forecast import job_of
from .._utils.progress import Progress, watching
from .._utils.typing import Array
from .base import Traits, check_parameters, fit_on, model_of, traits_of
from .candidates import Candidates
from .meta import MetaMap
from .scorer import W2Scorer
from .sinkhorn import SinkhornMap
from .solved import SolvedMap

# For a first estimate of the time: a whole search, in sweeps over all pairs.
_SWEEPS_OF_A_SEARCH = 100


class TransportMapCV(MetaMap):
    """Choose the kind of map and ε on held-out rows, refit, and act as that map.

    It tries three kinds at each ε: the entropic map, the map debiased by a shrunk Gaussian
    reference, and a map halfway to the Sinkhorn map. Each is fitted on a third of the rows, and
    judged by its distance from a rough map that was fitted on another third. Where several do
    about as well, up to four are averaged. Far rows take no part in the choice.

    Given an `estimator` or a `scoring`, it picks the one candidate with the best held-out score.

    Parameters
    ----------
    estimator : EntropicMap or SinkhornMap, default=None
        If given, only its ε is searched, by held-out W₂. A map with a full Gaussian correction
        takes the largest ε within one standard error of the best.
    epsilons : array-like or "auto", default="auto"
        The values to try: in the estimator's units if one is given, and otherwise multiples of
        s. "auto" runs from a nearly linear map down to below the scale that the samples resolve,
        and follows the scale of their bulk.
    cv : int, splitter, iterable or "auto", default="auto"
        The folds of the held-out scores. A number gives shuffled folds, stratified by domain.
        Anything else is applied to the stacked rows, in the order of
        :func:`~skentropicmap.model_selection.stack_samples` if the samples came apart. With an
        `estimator` or a `scoring`, "auto" gives three folds, repeated up to four times where the
        samples have 4000 rows or fewer. Without, the scores don't steer the choice, and "auto"
        scores each third's fits on part of the next third.
    scoring : callable, default=None
        If given, ``scoring(map, X, Y)`` scores each candidate on held-out samples, and the
        highest mean wins. It also gets `sample_weight` and `target_weight`, where there are any.
    n_jobs : int, default=None
        The number of folds to run at once, on threads.
    random_state : int, RandomState instance or None, default=0
        The seed of the shuffle.
    source : label, default=None
        With domain labels, the source's label. By default, the estimator's.
    verbose : bool or "auto", default="auto"
        Whether long jobs show their progress and the time left. "auto" follows the estimator,
        which by default shows them in a terminal or a notebook.

    Attributes
    ----------
    best_estimator_ : EntropicMap, SinkhornMap or AveragedMap
        The chosen map, refitted on all rows. Its other fitted attributes, such as
        `source_growth_`, can be read from the search too.
    best_params_ : dict
        The parameters that the search set on it.
    best_index_ : int
        The position in `cv_results_` of the candidate with the most weight.
    best_score_ : float
        That candidate's mean held-out score.
    epsilon_ : float
        Its ε, in the units of the cost.
    cv_results_ : dict of ndarray
        For each candidate: `kind`, `param_epsilon`, `split0_test_score` and so on,
        `mean_test_score`, `std_test_score`, and its `weight` in the chosen map. Where kinds are
        compared by agreement, `excess` is the estimated risk plus a constant, as a share of the
        target's variance.
    identity_score_ : float
        The mean of −W₂ on the same folds, for leaving the source where it is.
    floor_score_ : float
        The same for a second sample of the target, which is what a perfect map would score.
    source_label_ : label or None
        The source's label, after a fit with domain labels.
    target_label_ : label or None
        The target's label, likewise.
    n_features_in_ : int
        The number of features.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if X was a data frame.

    Examples
    --------
    >>> from skentropicmap import TransportMapCV
    >>> from skentropicmap.datasets import make_cube
    >>> data = make_cube("linear", 300, 10, random_state=0)
    >>> search = TransportMapCV().fit(data.source, data.target)
    >>> str(search.cv_results_["kind"][search.best_index_])
    'gaussian'
    """

    _held = "best_estimator_"

    def __init__(
        self,
        estimator: Any = None,
        *,
        epsilons: Any = "auto",
        cv: Any = "auto",
        scoring: Callable[..., float] | None = None,
        n_jobs: int | None = None,
        random_state: Any = 0,
        source: Any = None,
        verbose: bool | str = "auto",
    ) -> None:
        self.estimator = estimator
        self.epsilons = epsilons
        self.cv = cv
        self.scoring = scoring
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.source = source
        self.verbose = verbose

    @property
    def _model(self) -> Model:
        model = model_of(self.best_estimator_)
        return model.inner if isinstance(model, SphereModel) else model  # it is wrapped again

    def _traits(self) -> Traits:
        source = getattr(self.estimator, "source", None) if self.source is None else self.source
        inherits = isinstance(self.verbose, str)
        verbose = getattr(self.estimator, "verbose", self.verbose) if inherits else self.verbose
        known = isinstance(self.estimator, SolvedMap)
        given = traits_of(self.estimator) if known else Traits(None, "auto")
        return given._replace(source=source, verbose=verbose, takes_groups=True)

    def _check_parameters(self) -> None:
        check_verbose(self.verbose)
        expected = (
            "None, EntropicMap or SinkhornMap (to preprocess, put the search in a TransformedMap)"
        )
        require(isinstance(self.estimator, SolvedMap | None), "estimator", self.estimator, expected)
        if self.estimator is not None:
            check_parameters(self.estimator)
        listed = np.ndim(self.epsilons) == 1 and len(self.epsilons) > 0
        valid = (listed and all(map(is_positive, self.epsilons))) or is_option(
            self.epsilons, ["auto"]
        )
        require(valid, "epsilons", self.epsilons, "a list of positive numbers, or 'auto'")
        if is_number(self.cv) or isinstance(self.cv, str | None):
            valid = (is_count(self.cv) and self.cv > 1) or is_option(self.cv, ["auto"])
            require(
                valid, "cv", self.cv, "2 or more folds, 'auto', a splitter, or a list of splits"
            )
        require(
            self.scoring is None or callable(self.scoring),
            "scoring",
            self.scoring,
            "None or a callable",
        )

    def _fit(self, samples: TwoSamples, fits: SharedFits | None) -> dict[str, Any]:
        pool, by_agreement = Pool(samples), self.estimator is None and self.scoring is None
        candidates = Candidates(self.estimator, self.epsilons, pool, by_agreement)
        source, verbose = self._traits()[:2]
        with watching(verbose, "Search", _forecast(pool, candidates.first)) as progress:
            found, columns = self._compare(pool, candidates, by_agreement, progress)
        scores, identity, floor = map(np.array, zip(*found, strict=True))
        table = {
            **candidates.columns(),
            **{f"split{k}_test_score": split.ravel() for k, split in enumerate(scores)},
            "mean_test_score": scores.mean(axis=0).ravel(),
            "std_test_score": scores.std(axis=0).ravel(),
            **{name: column.ravel() for name, column in columns.items()},
        }
        best, (chosen, parameters) = (
            int(table["weight"].argmax()),
            candidates.chosen(table["weight"]),
        )
        chosen.set_params(**parameters, source=source, verbose=verbose)
        return {
            "best_estimator_": fit_on(chosen, samples, pool.fits),
            "best_params_": parameters,
            "best_index_": best,
            "best_score_": float(table["mean_test_score"][best]),
            "epsilon_": chosen.epsilon_,
            "cv_results_": table,
            "identity_score_": float(identity.mean()),
            "floor_score_": float(floor.mean()),
        }

    def _compare(
        self, pool: Pool, candidates: Candidates, by_agreement: bool, progress: Progress
    ) -> tuple[list[Scores], dict[str, Array]]:
        """Return each fold's scores, and the columns of `cv_results_` that make the choice."""
        thirds_suffice = by_agreement and isinstance(self.cv, str)
        folds = [] if thirds_suffice else folds_for(pool.samples, self.cv, self.random_state)
        cuts = thirds.cut(pool, self.random_state) if by_agreement else []
        advance = functools.partial(progress.add, 1 / (len(folds) + 3 * len(cuts)))

        # The quick scores would compare images that are not yet at length 1.
        scoring = self.scoring or (W2Scorer() if self._traits().cosine else None)

        def score(fold: Fold) -> Scores:
            scores = candidates.score(fold, scoring)
            advance()
            return scores

        found = Parallel(self.n_jobs, require="sharedmem")(map(delayed(score), folds))
        if by_agreement:
            path = candidates.unit * candidates.path
            grid = agreement.grid(pool, path)
            evidence, own = thirds.examine(pool, cuts, grid, thirds_suffice, self.n_jobs, advance)
            found += [one._replace(candidates=one.candidates[:, : len(path)]) for one in own]
            excess = agreement.excess(evidence)[:, : len(path)]
            return found, {"excess": excess, "weight": agreement.choose(excess, pool, path)}

        scores = np.array([fold.candidates for fold in found])
        weights = np.zeros(scores.shape[1:])
        if self.scoring is None:
            weights[0, best_epsilon(scores[:, 0] ** 2, _tends_to_linear(candidates.first))] = 1.0
        else:
            weights.flat[np.nanargmax(scores.mean(axis=0))] = 1.0
        return found, {"weight": weights}


def _forecast(pool: Pool, kind: SolvedMap) -> float | None:
    """Return the seconds that a large search should take, or refuse it, as its refit would."""
    problem = Problem.between(pool.source.sample.measure, pool.target.sample.measure, pool.resolved)
    settings = Settings(pool.resolved, None, 1, kind.backend, kind.verbose)
    return forecast(job_of(problem, _SWEEPS_OF_A_SEARCH), settings)


def _tends_to_linear(kind: SolvedMap) -> bool:
    return isinstance(kind, SinkhornMap) and kind.reference == "gaussian" and kind.correction == 1
