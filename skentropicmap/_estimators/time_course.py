"""A whole time course: one map for each step, and what follows from their plans."""

import functools
import itertools
import math
import sys
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.utils.metadata_routing import UNUSED
from sklearn.utils.validation import check_is_fitted

from .._input.arrays import as_array, check_weights
from .._input.labels import plain_label
from .._input.names import in_row_order, index_at, index_of, pandas_index, plain_index
from .._input.output import like
from .._input.parameters import require
from .._input.timeline import Timeline
from .._input.two_samples import TwoSamples
from .._input.types import Types
from .._input.values import Holders
from .._model.midway import starts_of
from .._model.sphere import unit_rows
from .._utils.progress import watching
from .._utils.typing import Array
from .base import BaseMap, check_parameters, fit_on, images_of, traits_of
from .entropic import EntropicMap
from .features import check_queries, replace_fit, seen_features
from .named_plan import TransportPlan
from .pickling import PlainlyPickled
from .plan_methods import check_normalize
from .steps import Steps, grown, inverse

# A row with so many times the usual descendants in one step points to rates in another unit.
_MOST_GROWTH = 1e12


class TimeCourse(PlainlyPickled):
    """Follow a population that was sampled at several times, with a map from each to the next.

    Parameters
    ----------
    estimator : map, default=None
        A clone is fitted for each step. By default ``EntropicMap()``. With
        ``EntropicMap(unbalanced=...)`` the data can also revise each row's growth.

    Attributes
    ----------
    times_ : ndarray of shape (n_times,)
        The times, in order.
    maps_ : dict
        The fitted maps, by (start, end) for each two successive times.
    growth_ : ndarray of shape (n_samples,)
        Each row's expected descendants for each unit of time, after the fit. An unbalanced map
        shares the descendants out anew within each time, and keeps their total. Rows of the last
        time keep their prior.
    n_features_in_ : int
        The number of features.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if Z was a data frame.

    Examples
    --------
    >>> from skentropicmap import TimeCourse
    >>> Z, day = [[0], [9], [1], [12], [3], [18]], [0, 0, 1, 1, 3, 3]
    >>> course = TimeCourse().fit(Z, day)
    >>> course.transitions(["low", "high"] * 3, 0, 3).round(1)
    array([[1., 0.],
           [0., 1.]])
    >>> course.transport([[9]], 0, 2).round()
    array([[15.]])
    """

    __metadata_request__fit = {"Z": UNUSED, "time": UNUSED}  # noqa: RUF012

    def __init__(self, estimator: BaseMap | None = None) -> None:
        self.estimator = estimator

    def fit(self, Z: Any, time: Any, sample_weight: Any = None, growth: Any = None) -> Self:
        """Fit a map from each time to the next.

        Parameters
        ----------
        Z : array-like of shape (n_samples, n_features)
            The rows of all times, in any order.
        time : array-like of shape (n_samples,)
            Each row's time: numbers, dates, or an ordered categorical. Dates count in days, and
            other categories as one unit apart. If Z has no pandas index, this one's names the rows.
        sample_weight : array-like of shape (n_samples,), default=None
            The mass of each row. Each time's weights are scaled to sum to 1.
        growth : array-like of shape (n_samples,), default=None
            A prior for each row's expected descendants for each unit of time, as in
            Waddington-OT: 2 for a cell that divides once, and 0.5 for one with an even chance of
            dying. By default 1.

        Returns
        -------
        self
            The fitted course. If fitting fails or is interrupted, an earlier fit stays whole.
        """
        estimator = EntropicMap() if self.estimator is None else self.estimator
        require(
            isinstance(estimator, BaseMap), "estimator", estimator, "a map, such as EntropicMap()"
        )
        check_parameters(estimator)
        traits = traits_of(estimator)
        points = traits.read(Z, "Z")
        index = next((own for own in map(index_of, (Z, time)) if own is not None), None)
        line = Timeline.read(time, index, len(points))
        given = check_weights(sample_weight, len(points), "sample_weight", "Z", index)
        prior = check_weights(growth, len(points), "growth", "Z", index)
        weights, rates = (np.ones(len(points)) if own is None else own for own in (given, prior))
        rows = [np.flatnonzero(line.at(k)) for k in range(len(line.times))]
        gaps, times = np.diff(line.clock), list(map(plain_label, line.times))
        for own, label in zip(rows, times, strict=True):
            check_weights(weights[own], len(own), "sample_weight", f"time {label!r}")
        offspring = [
            _offspring(weights[own], rates[own], gap, label)
            for own, gap, label in zip(rows, gaps, times, strict=False)
        ]

        maps, weighted, rates = {}, given is not None or prior is not None, rates.copy()
        with watching(traits.verbose if len(gaps) > 1 else False, "Times") as progress:
            for k, (early, late) in enumerate(itertools.pairwise(rows)):
                masses = offspring[k] if weighted else None, None if given is None else given[late]
                indexes = index_at(index, early), index_at(index, late)
                samples = TwoSamples(points[early], points[late], *masses, table=Z, indexes=indexes)
                maps[times[k], times[k + 1]] = fitted = fit_on(clone(estimator), samples)
                revised, held = getattr(fitted, "source_growth_", np.ones(len(early))), offspring[k]
                mean = np.average(revised[held > 0], weights=held[held > 0])
                rates[early] *= (revised / mean) ** (1 / gaps[k])
                progress.add(1 / len(gaps))
        fitted_state = {
            "times_": line.times,
            "maps_": maps,
            "growth_": rates,
            "_line": tuple(line),
            "_weights": weights,
            "_index": plain_index(index),
        }
        replace_fit(self, seen_features(TwoSamples(points, points, table=Z)) | fitted_state)
        return self

    def plan(self, start: Any, end: Any, normalize: str | None = None) -> TransportPlan:
        """Return the plan between the rows of two times, chained over the times between.

        A row on the way counts as much as it has descendants, as in Waddington-OT.

        Parameters
        ----------
        start, end : time
            Two of `times_`, the earlier first.
        normalize : {"source", "target"}, default=None
            "source" makes each row sum to 1, and "target" each column.

        Returns
        -------
        TransportPlan of shape (n_rows_at_start, n_rows_at_end)
            The plan, which is not formed. Each time's rows are in the order of Z.
        """
        check_normalize(normalize)
        steps = self._steps()
        return steps.chained(*steps.line.span(start, end), normalize)

    def transitions(
        self, labels: Any, start: Any, end: Any, normalize: str | None = "source"
    ) -> Any:
        """Return how much of each type at one time becomes each type at a later one.

        Parameters
        ----------
        labels : array-like of shape (n_samples,)
            The type of each row of Z. Rows whose label is missing are left out.
        start, end : time
            Two of `times_`, the earlier first.
        normalize : {"source", "target"} or None, default="source"
            "source" makes each row sum to 1: where a type goes. "target" does so for the columns:
            where a type came from. With None, the whole table sums to 1.

        Returns
        -------
        DataFrame or ndarray of shape (n_types, n_types)
            Types at the start by types at the end, in the order of a categorical, or else sorted.
            A type that doesn't occur at a time has zeros. It is a data frame if the labels or the
            rows have a pandas index.
        """
        check_normalize(normalize)
        line, types = self._steps().line, self._types(labels)
        early, late = (types.indicators(line.at(k), line.times[k]) for k in line.span(start, end))
        table = early.T @ (self.plan(start, end) @ late)
        axis = {None: None, "source": 1, "target": 0}[normalize]
        return types.named(table * inverse(table.sum(axis, keepdims=True)), types.names)

    def composition(self, labels: Any) -> Any:
        """Return each type's share of the labelled rows at each time, by their weights.

        Parameters
        ----------
        labels : array-like of shape (n_samples,)
            As in `transitions`.

        Returns
        -------
        DataFrame or ndarray of shape (n_times, n_types)
            Times by types.
        """
        steps, types = self._steps(), self._types(labels)
        times = enumerate(steps.line.times)
        masses = np.array(
            [steps.shares(k) @ types.indicators(steps.line.at(k), t) for k, t in times]
        )
        return types.named(masses * inverse(masses.sum(axis=1, keepdims=True)), steps.line.times)

    def fates(self, labels: Any, end: Any) -> Any:
        """Return each row's chance of each type at a later time.

        Parameters
        ----------
        labels : array-like
            The type of each row of Z, or only of those at `end`. Rows whose label is missing don't
            vote, and at `end` their own fates are NaN.
        end : time
            One of `times_`.

        Returns
        -------
        DataFrame or ndarray of shape (n_rows_up_to_end, n_types)
            The rows of Z up to and including `end`, in their order, with their index if they or
            the labels have one.
        """
        steps, index = self._steps(), pandas_index(self._index)
        line, last = steps.line, steps.line.step_of(end, "end")
        among, name = line.at(last), f"time {line.times[last]}"
        types = Types.read(labels, Holders(name, among.sum(), index_at(index, among), among, index))
        fates = steps.fates(types.indicators(slice(None), line.times[last]).toarray(), last)
        index = index_of(labels) if index is None and len(labels) == len(among) else index
        return types.named(fates, index_at(index, line.codes <= last))

    def ancestors(self, rows: Any) -> Any:
        """Return how much each earlier row contributes to some chosen rows.

        Parameters
        ----------
        rows : array-like of bool, of shape (n_samples,)
            A mask over the rows of Z. All that it picks must be of one time.

        Returns
        -------
        Series or ndarray of shape (n_samples,)
            A weight for each row of Z. The weights of each time up to the chosen one sum to 1, and
            later ones are 0.
        """
        return self._lineage(rows, -1)

    def descendants(self, rows: Any) -> Any:
        """Return how much of some chosen rows goes to each later row.

        Parameters
        ----------
        rows : array-like of bool, of shape (n_samples,)
            As in `ancestors`.

        Returns
        -------
        Series or ndarray of shape (n_samples,)
            A weight for each row of Z. The weights of each time from the chosen one on sum to 1,
            and earlier ones are 0.
        """
        return self._lineage(rows, 1)

    def transport(self, X: Any, start: Any, end: Any) -> Any:
        """Carry any points from one time to another, forward or back.

        Between two sampled times, points move in straight lines at a steady pace. Going back uses
        each step's reverse map, which is not its exact inverse.

        Parameters
        ----------
        X : array-like of shape (n_queries, n_features)
            Points at the time `start`.
        start, end : time
            Any times from the first to the last. Starting between two sampled times is slower,
            because each point's path must first be found.

        Returns
        -------
        ndarray or DataFrame of shape (n_queries, n_features)
            The points at the time `end`. A data frame keeps its index and columns.
        """
        maps, line, *_ = self._steps()
        points = check_queries(self, X, read=traits_of(maps[0]).read)
        here, there = line.place_of(start, "start"), line.place_of(end, "end")
        if backward := there < here:
            maps, here, there = maps[::-1], len(maps) - here, len(maps) - there
        if here == there:
            return like(np.array(points), X)
        dtype = points.dtype
        for k in range(math.floor(here), math.ceil(there)):
            move = functools.partial(images_of, maps[k], method="transport", backward=backward)
            if here > k:
                points = np.asarray(points, np.float64)
                points = unit_rows(points) if traits_of(maps[k]).cosine else points
                points = starts_of(functools.partial(move, t=here - k), points, here - k)
            points = move(points, t=min(1.0, there - k))
        return like(points.astype(dtype, copy=False), X)

    def transition_matrix(self, mass: float = 0.999, k: int | None = None) -> sparse.csr_matrix:
        """Return each row's chance of going to each row of the next time, as for CellRank.

        Parameters
        ----------
        mass : float, default=0.999
            Each row keeps the fewest entries that hold this share of its chances.
        k : int, default=None
            The most entries that a row keeps.

        Returns
        -------
        scipy.sparse.csr_matrix of shape (n_samples, n_samples)
            In the order of Z. What is kept of each row is scaled to sum to 1. The rows of the last
            time stay where they are.
        """
        return self._steps().transition_matrix(mass, k)

    def _steps(self) -> Steps:
        check_is_fitted(self, "maps_")
        return Steps(list(self.maps_.values()), Timeline(*self._line), self._weights, self.growth_)

    def _types(self, labels: Any) -> Types:
        return Types.read(labels, Holders("Z", len(self._weights), pandas_index(self._index)))

    def _lineage(self, rows: Any, direction: int) -> Any:
        steps, index = self._steps(), pandas_index(self._index)
        mask = as_array(in_row_order(rows, index, "rows", "Z"), "rows")
        if mask.dtype != bool or mask.shape != steps.weights.shape:
            raise ValueError(
                f"rows must be a mask, with True or False for each of the {len(steps.weights)} "
                f"rows of Z; got {mask.dtype} of shape {mask.shape}."
            )
        chosen = np.unique(steps.line.codes[mask & (steps.weights > 0)])
        if len(chosen) != 1:
            raise ValueError(
                f"rows must pick rows that have weight at one time, and it has {len(chosen)} "
                "times: use a mask such as (labels == 'T cell') & (time == 7)."
            )
        weights = steps.lineage(mask, int(chosen[0]), direction)
        index = index_of(rows) if index is None else index
        return weights if index is None else sys.modules["pandas"].Series(weights, index)


def _offspring(weights: Array, rates: Array, gap: float, time: Any) -> Array:
    """Return the mass with which each row of a time sets out."""
    offspring = grown(weights, rates, gap)
    check_weights(offspring, len(rates), "growth", f"time {time!r}")
    logs = np.log(rates[(weights > 0) & (rates > 0)])
    if gap * (logs.max() - np.median(logs)) > np.log(_MOST_GROWTH):
        raise ValueError(
            f"growth counts for each unit of time, and over the {gap:g} units after time {time!r} "
            "a few rows would outgrow all others: give the times in the rates' unit, such as days."
        )
    return offspring
