"""What a map offers when there is a transport plan behind it."""

from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.utils import check_random_state
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from .._model.coupling import Coupling, Direction
from .._model.plan import plan_operator
from .._typing import Array
from .._validation import is_option, require
from .base import BaseMap
from .values import Values

if TYPE_CHECKING:
    from scipy.sparse.linalg import LinearOperator


def _has_plan(estimator: "CoupledMap") -> bool:
    return estimator._has_plan()


class CoupledMap(BaseMap):
    """A map whose `_model` has a coupling."""

    @available_if(_has_plan)
    def pull(self, values: Any, X: Any = None) -> Any:
        """Average values that the target's rows hold, at points on the source's side.

        Each point gets the mean over where it goes: its expected fate.

        Parameters
        ----------
        values : array-like, Series or DataFrame of length n_targets
            One entry for each target row, or after a stacked fit for each stacked row. Numbers
            and booleans are averaged. Strings and categoricals give the probability of each
            class, in sorted order, so cast integer labels to one of those.
        X : array-like of shape (n_queries, n_features), default=None
            The points. By default, the source's training rows.

        Returns
        -------
        ndarray, Series or DataFrame of length n_queries
            The averages, in the kind of container that `values` came in.
        """
        direction = self._coupling().forward
        return self._carry(
            direction, values, X, "X", None if self._is_source is None else ~self._is_source
        )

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
            The averages, in the kind of container that `values` came in.
        """
        return self._carry(self._coupling().backward, values, Y, "Y", self._is_source)

    @available_if(_has_plan)
    def sample(self, X: Any, random_state: Any = None) -> Array:
        """Draw one of the target's rows from each point's conditional.

        Parameters
        ----------
        X : array-like of shape (n_queries, n_features)
            Points on the source's side.
        random_state : int, RandomState instance or None, default=None
            The seed.

        Returns
        -------
        ndarray of shape (n_queries, n_features)
            The rows drawn. Their expectation is the entropic map.
        """
        direction, points = self._coupling().forward, self._queries(X)
        random, row_of_point = check_random_state(random_state), direction.end.row_of_point()

        def draw(rows: Array) -> Array:
            levels = 1.0 - random.random_sample(len(rows))
            drawn = direction.conditional.draw(direction.to_unit(self._encode(rows)), levels)
            return self._decode(direction.end.rows[row_of_point[drawn]])

        return self._in_chunks(draw, points, points.shape, "sample")

    @available_if(_has_plan)
    def plan(self, normalize: str | None = None) -> "LinearOperator":
        """Return the plan between the training rows, without forming it.

        Parameters
        ----------
        normalize : {"source", "target"}, default=None
            "source" makes each row sum to 1, so that the plans of successive steps chain:
            ``first.plan("source") @ second.plan("source")``. "target" does so for the columns.

        Returns
        -------
        scipy.sparse.linalg.LinearOperator of shape (n_sources, n_targets)
            Each product with it, or with its transpose, is one pass over the pairs.
        """
        known = normalize is None or is_option(normalize, ("source", "target"))
        require(known, "normalize", normalize, "None, 'source' or 'target'")
        return plan_operator(self._coupling(), normalize)

    def _has_plan(self) -> bool:
        return True

    def _encode(self, rows: Array) -> Array:
        """Take rows from the caller's space to the coupling's."""
        return rows

    def _decode(self, rows: Array) -> Array:
        return rows

    def _coupling(self) -> Coupling:
        check_is_fitted(self, "n_features_in_")
        coupling: Coupling = self._model.coupling
        return coupling

    def _carry(
        self, direction: Direction, values: Any, queries: Any, name: str, holders: Array | None
    ) -> Any:
        points = (
            direction.start.rows if queries is None else self._queries(queries, name, named=False)
        )
        encoded = Values(values, len(direction.end.rows), holders)
        merged, conditional = direction.end.merging() @ encoded.matrix, direction.conditional

        def average(rows: Array) -> Array:
            rows = rows if queries is None else self._encode(rows)
            return conditional.average(direction.to_unit(rows), merged)[1]

        shape, title = (len(points), merged.shape[1]), "pull" if name == "X" else "push"
        return encoded.wrap(self._in_chunks(average, points, shape, title, np.float64), queries)
