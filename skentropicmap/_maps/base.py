"""What every transport map offers."""

import copy
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import ClassifierTags, Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from .._progress import counting
from .._samples import Samples, split_samples
from .._typing import Array
from .._validation import (
    check_points,
    column_names,
    dense_result,
    is_dask_array,
    is_number,
    require,
)

FORMAT_VERSION = 1
# Queries go through in chunks of about this many entries, which bounds the temporaries.
_ENTRIES_AT_ONCE = 2**20


class BaseMap(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """A map between two samples. Subclasses give `_fit`, and a `_model` with two directions."""

    # Under metadata routing, weights reach a map unless the user turns them away.
    __metadata_request__fit = {"sample_weight": True, "target_weight": True}  # noqa: RUF012
    __metadata_request__score = {"sample_weight": True, "target_weight": True}  # noqa: RUF012

    if TYPE_CHECKING:  # subclasses hold these as attributes or as properties

        @property
        def source(self) -> Any: ...

        @property
        def _model(self) -> Any: ...

    def fit(self, X: Any, y: Any, sample_weight: Any = None, target_weight: Any = None) -> Self:
        """Learn the map from a source sample to a target sample.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The source sample, or the rows of both samples.
        y : array-like of shape (n_targets, n_features) or (n_samples,)
            The target sample, with any number of rows, or a domain label for each row of X.
            Columns of data frames are matched by name.
        sample_weight : array-like of shape (n_samples,), default=None
            The mass of each row of X. Each sample's weights are scaled to sum to 1.
        target_weight : array-like of shape (n_targets,), default=None
            The mass of each row of a separate target sample.

        Returns
        -------
        self
            The fitted map. If fitting fails or is interrupted, an earlier fit stays whole.
        """
        self._check_parameters()
        samples = split_samples(X, y, sample_weight, target_weight, self.source)
        return self._fit_samples(samples, X)

    def fit_transform(self, X: Any, y: Any = None, **fit_params: Any) -> Any:
        """Fit, and map every row of X.

        With domain labels this moves the target's rows too, as `transform` does. To leave
        them where they are, use :func:`~skentropicmap.align`.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            As in `fit`.
        y : array-like
            As in `fit`.
        **fit_params : dict
            The weights, as in `fit`.

        Returns
        -------
        ndarray of shape (n_samples, n_features)
            The mapped rows.
        """
        return self.fit(X, y, **fit_params).transform(X)

    def transform(self, X: Any) -> Any:
        """Map any points, taking every row as a source point.

        Parameters
        ----------
        X : array-like of shape (n_queries, n_features)
            The points. A Dask array gives a lazy result.

        Returns
        -------
        ndarray of shape (n_queries, n_features)
            Their images: float32 for float32 input, and float64 otherwise.
        """
        return self._apply("transform", X)

    def inverse_transform(self, X: Any) -> Any:
        """Map points from the target's side to the source's.

        This is the same estimator of the reverse map. It is not the exact inverse of
        `transform`, because both directions smooth.

        Parameters
        ----------
        X : array-like of shape (n_queries, n_features)
            Points on the target's side.

        Returns
        -------
        ndarray of shape (n_queries, n_features)
            Their images on the source's side.
        """
        return self._apply("inverse_transform", X)

    def interpolate(self, X: Any, t: float) -> Any:
        """Move points part of the way: (1 − t)·x + t·T(x).

        Parameters
        ----------
        X : array-like of shape (n_queries, n_features)
            Points on the source's side.
        t : float
            0 leaves them in place, and 1 maps them. Other values up to ±10⁶ extrapolate.

        Returns
        -------
        ndarray of shape (n_queries, n_features)
            The points at time t.
        """
        require(is_number(t) and abs(t) <= 1e6, "t", t, "one number, usually from 0 to 1")
        return self._apply("interpolate", X, t)

    def jacobian(self, X: Any) -> Array:
        """Return the map's derivative at each point.

        Parameters
        ----------
        X : array-like of shape (n_queries, n_features)
            Points on the source's side.

        Returns
        -------
        ndarray of shape (n_queries, n_features, n_features)
            Entry [i, k, l] says how feature k of point i's image responds to its feature l.
        """
        points = self._queries(X)
        shape = (*points.shape, points.shape[1])
        return self._in_chunks(self._model.forward.jacobian, points, shape, "jacobian")

    def score(self, X: Any, y: Any, sample_weight: Any = None, target_weight: Any = None) -> float:
        """Return −W₂ between the mapped source and the target.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            As in `fit`. Use rows that the fit has not seen.
        y : array-like
            As in `fit`.
        sample_weight : array-like of shape (n_samples,), default=None
            As in `fit`.
        target_weight : array-like of shape (n_targets,), default=None
            As in `fit`.

        Returns
        -------
        float
            The exact distance, negated so that higher is better.
        """
        samples = self._samples_to_score(X, y, sample_weight, target_weight)
        return -self._mapped(samples).wasserstein2()

    def _samples_to_score(self, X: Any, y: Any, sample_weight: Any, target_weight: Any) -> Samples:
        self._queries(X)
        source = self.source if self.source_label_ is None else self.source_label_
        return split_samples(X, y, sample_weight, target_weight, source, self.target_label_)

    def _mapped(self, samples: Samples) -> Samples:
        """Replace the source by its image."""
        source = samples.source
        return samples._replace(
            source=self._in_chunks(self._model.forward, source, source.shape, "score")
        )

    def _check_parameters(self) -> None:
        """Refuse bad parameters, before any work."""

    def _fit(self, samples: Samples) -> dict[str, Any]:
        """Return the fitted attributes, without setting any."""
        raise NotImplementedError

    def _fit_samples(self, samples: Samples, X: Any = None) -> Self:
        """Fit, and only then replace the fitted state, in one step. X names the features."""
        features = BaseEstimator()
        features.n_features_in_ = samples.source.shape[1]
        if not _unnamed(X):
            validate_data(features, X, skip_check_array=True)
        fitted = vars(features) | self._fit(samples)
        fitted["source_label_"], fitted["target_label_"] = samples.labels
        fitted["_column_labels"] = column_names(X)
        fitted["_is_source"] = samples.is_source
        fitted["_target_was_weighted"] = samples.target_weight is not None
        kept = {name: value for name, value in vars(self).items() if not name.endswith("_")}
        self.__dict__ = kept | fitted
        return self

    def _queries(self, X: Any, name: str = "X", named: bool = True) -> Array:
        """Check points against the fit. Unless `named`, a plain array draws no warning."""
        if "n_features_in_" not in vars(self):  # the full check is slow beside a small query
            check_is_fitted(self, "n_features_in_")
        points = check_points(X, name)
        has_names = hasattr(self, "feature_names_in_")
        # scikit-learn checks only labels that are strings.
        labels = None if has_names else column_names(X)
        if labels and self._column_labels and labels != self._column_labels:
            raise ValueError(f"{name} must have the columns that `fit` saw, in the same order.")
        if not _unnamed(X) or (has_names and named):
            validate_data(self, points if _unnamed(X) else X, reset=False, skip_check_array=True)
        elif points.shape[1] != self.n_features_in_:
            raise ValueError(
                f"{name} has {points.shape[1]} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input."
            )
        return points

    def _apply(self, method: str, X: Any, t: float = 1.0) -> Any:
        """Run `transform`, `inverse_transform` or `interpolate`."""
        if is_dask_array(X):
            return self._apply_lazily(method, X, t)
        points = self._queries(X, named=method != "inverse_transform")
        way = self._model.backward if method == "inverse_transform" else self._model.forward

        def part_way(rows: Array) -> Array:
            return (1 - t) * rows.astype(np.float64) + t * way(rows)

        return self._in_chunks(way if t == 1 else part_way, points, points.shape, method)

    def _apply_lazily(self, method: str, X: Any, t: float) -> Any:
        import dask

        dtype = self._queries(np.zeros((1, *X.shape[1:]), X.dtype), named=False).dtype
        # The graph holds one copy, which a later fit doesn't change.
        snapshot = dask.delayed(copy.copy(self), traverse=False)
        blocks = X.rechunk({1: -1})
        return blocks.map_blocks(_apply_to_block, snapshot, method, t, meta=np.empty((0, 0), dtype))

    def _in_chunks(
        self,
        function: Callable[[Array], Array],
        points: Array,
        shape: tuple[int, ...],
        title: str,
        dtype: Any = None,
    ) -> Array:
        result = dense_result(shape, dtype or points.dtype, f"call {title} on fewer rows at a time")
        step = max(256, _ENTRIES_AT_ONCE // max(1, result[0].size))
        verbose = getattr(self, "verbose", False)
        step = min(step, max(4096, len(points) // 20)) if verbose else step
        with counting(verbose, title, len(points), "row") as advance:
            for start in range(0, len(points), step):
                rows = points[start : start + step]
                result[start : start + step] = function(rows)
                advance(len(rows))
        return result

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        # Labels in y name two domains. This doesn't make the map a classifier.
        tags.classifier_tags = ClassifierTags(multi_class=False)
        return tags

    def __getstate__(self) -> dict[str, Any]:
        state: dict[str, Any] = dict(super().__getstate__(), _format_version=FORMAT_VERSION)
        if "_model" in state:
            state["_model"] = state["_model"].to_state()
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        if state.pop("_format_version") > FORMAT_VERSION:
            raise ValueError("A later skentropicmap saved this model: upgrade to load it.")
        super().__setstate__(state)
        if "_model" in state:
            self.__dict__["_model"] = self._restore(state["_model"])

    def _restore(self, state: dict[str, Any]) -> Any:
        """Rebuild the model from what its `to_state` returned."""
        raise NotImplementedError


def _apply_to_block(block: Array, model: BaseMap, method: str, t: float) -> Array:
    if not len(block):
        return block.astype(np.float32 if block.dtype == np.float32 else np.float64)
    return model._apply(method, block, t)


def _unnamed(X: Any) -> bool:
    return not hasattr(X, "columns")
