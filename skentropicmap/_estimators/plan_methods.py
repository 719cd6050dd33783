"""What a map offers when there is a transport plan behind it."""

from typing import Any, cast

import numpy as np
from sklearn.utils import check_random_state
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from .._input.names import index_at, index_of, pandas_index
from .._input.output import as_configured
from .._input.parameters import check_flag, is_option, require
from .._input.raw_rows import RawRows
from .._input.values import Holders, Values
from .._model.conditional_means import ConditionalMeans
from .._model.plan_matrix import Kernel, PlanMatrix
from .._model.protocol import PlanModel
from .._utils.typing import Array
from .base import BaseMap, model_of, queries_of
from .named_plan import TransportPlan


def _has_plan(estimator: Any) -> bool:
    """A map that wraps another has a plan only if that one does."""
    return not hasattr(estimator, "transport") or hasattr(estimator.transport, "plan")


def check_normalize(value: Any) -> None:
    """Refuse a bad `normalize`."""
    known = value is None or is_option(value, ("source", "target"))
    require(known, "normalize", value, "None, 'source' or 'target'")


class MapWithPlan(BaseMap):
    """A map whose `_model` has a plan."""

    @available_if(_has_plan)
    def pull(self, values: Any, X: Any = None) -> Any:
        """Average values that the target's rows hold, at points on the source's side.

        Each point gets the mean over where it goes: its expected fate.

        Parameters
        ----------
        values : array-like, Series or DataFrame of length n_targets
            One entry for each target row, or after a stacked fit for each stacked row, matched
            by index if both have one. Floats and booleans are averaged. Categoricals give the
            probability of each category, and strings that of each class, in sorted order.
            Integers with more than two values could be either, so cast them; only a table that
            holds nothing else is taken as counts. Rows whose value is missing are left out.
        X : array-like of shape (n_queries, n_features), default=None
            The points. By default, the source's training rows.

        Returns
        -------
        ndarray, Series or DataFrame of length n_queries
            The averages, in the kind of container that `values` came in, with the points' index.
        """
        return self._carry("pull", values, X)

    @available_if(_has_plan)
    def push(self, values: Any, Y: Any = None) -> Any:
        """Average values that the source's rows hold, at points on the target's side.

        Each point gets the mean over where it came from: its expected ancestry.

        Parameters
        ----------
        values : array-like, Series or DataFrame of length n_sources
            As in `pull`, for the source's rows.
        Y : array-like of shape (n_queries, n_features), default=None
            The points. By default, the target's training rows.

        Returns
        -------
        ndarray, Series or DataFrame of length n_queries
            The averages, in the kind of container that `values` came in, with the points' index.
        """
        return self._carry("push", values, Y)

    @available_if(_has_plan)
    def sample(self, X: Any, random_state: Any = None, return_index: bool = False) -> Any:
        """Draw one of the target's rows from each point's conditional.

        Parameters
        ----------
        X : array-like of shape (n_queries, n_features)
            Points on the source's side.
        random_state : int, RandomState instance or None, default=None
            The seed.
        return_index : bool, default=False
            Whether to also return which rows were drawn.

        Returns
        -------
        rows : ndarray of shape (n_queries, n_features)
            The rows drawn. Their expectation is the entropic map. Sparse rows stay sparse, and
            rows with text come as a data frame.
        index : ndarray of shape (n_queries,)
            With `return_index`, their positions among the target's rows, as in the plan's columns.
        """
        check_flag("return_index", return_index)
        model, points = self._plan_model(), queries_of(self, X)
        projection, chunks = model.plan.forward, self._chunks("sample")
        random = check_random_state(random_state)

        def draw(rows: Array) -> Array:
            levels = 1.0 - random.random_sample(len(rows))
            return projection.conditional.draw(projection.to_unit(model.to_plan(rows)), levels)

        drawn = chunks.map(draw, points, (len(points),), np.intp)
        # Rows that a transformer made equal share a point, so draw again among them.
        rows = projection.end.draw_rows(drawn, random.random_sample(len(drawn)))
        result: Any = model.target_rows(rows)
        if not isinstance(result, RawRows):
            result = as_configured(self, np.asarray(result, points.dtype), X)
        elif index_of(result := result.data) is not None and index_of(X) is not None:
            result.index = index_of(X)
        return (result, rows) if return_index else result

    @available_if(_has_plan)
    def plan(self, normalize: str | None = None) -> TransportPlan:
        """Return the plan between the training rows, without forming it.

        Parameters
        ----------
        normalize : {"source", "target"}, default=None
            "source" makes each row sum to 1, so that the plans of successive steps chain:
            ``first.plan("source") @ second.plan("source")``. "target" does so for the columns.

        Returns
        -------
        TransportPlan of shape (n_sources, n_targets)
            A linear operator, which can also write out its entries, densely or sparsely.
        """
        check_normalize(normalize)
        model, (source, target) = self._plan_model(), self._holders()
        matrix = PlanMatrix((Kernel.of(model.plan, normalize),))
        return TransportPlan(matrix, source.labels, target.labels, {model.space})

    def _plan_model(self) -> PlanModel:
        check_is_fitted(self, "n_features_in_")
        return cast(PlanModel, model_of(self))

    def _holders(self) -> tuple[Holders, Holders]:
        """Return the source's training rows and the target's."""
        plan, (first, second) = self._plan_model().plan, map(pandas_index, self._indexes)
        n, m, stacked = len(plan.source.rows), len(plan.target.rows), self._is_source
        if stacked is None:
            return Holders("the source", n, first), Holders("the target", m, second)
        return (
            Holders("the source", n, index_at(first, stacked), stacked, first),
            Holders("the target", m, index_at(first, ~stacked), ~stacked, first),
        )

    def _carry(self, method: str, values: Any, queries: Any) -> Any:
        model, (start, end) = self._plan_model(), self._holders()
        projection, name = model.plan.forward, "X"
        if method == "push":
            projection, name, start, end = model.plan.backward, "Y", end, start
        points = (
            projection.start.rows
            if queries is None
            else queries_of(self, queries, name, named=False)
        )
        encoded = Values(values, end)
        averages = ConditionalMeans(projection, encoded.matrix, encoded.gaps)
        function = averages if queries is None else lambda rows: averages(model.to_plan(rows))
        result = self._chunks(method).map(
            function, points, (len(points), averages.width), np.float64
        )
        return encoded.wrap(result, start.labels if queries is None else index_of(queries))
