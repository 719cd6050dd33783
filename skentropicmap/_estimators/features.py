"""Record the features that a fit saw, and hold later points to them."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, validate_data

from .._input.arrays import check_points
from .._input.names import column_names
from .._input.two_samples import Reader, TwoSamples
from .._utils.typing import Array


def seen_features(samples: TwoSamples) -> dict[str, Any]:
    """Return the fitted attributes that describe the features."""
    features = BaseEstimator()
    features.n_features_in_ = samples.source.shape[1]
    if _is_named(samples.table):
        validate_data(features, samples.table, skip_check_array=True)
    return vars(features) | {"_column_labels": column_names(samples.table)}


def replace_fit(estimator: Any, fitted: dict[str, Any]) -> None:
    """Put a new fit in the place of any earlier one, in one step."""
    kept = {name: value for name, value in vars(estimator).items() if not name.endswith("_")}
    estimator.__dict__ = kept | fitted


def check_queries(
    estimator: Any, X: Any, name: str = "X", named: bool = True, read: Reader = check_points
) -> Array:
    """Check points against the fit. Unless `named`, a plain array draws no warning."""
    fitted = vars(estimator)
    if "n_features_in_" not in fitted:  # the full check is slow beside a small query
        check_is_fitted(estimator, "n_features_in_")
    points, has_names = read(X, name), "feature_names_in_" in fitted
    # scikit-learn checks only labels that are strings.
    labels, seen = None if has_names else column_names(X), fitted["_column_labels"]
    if labels and seen and labels != seen:
        raise ValueError(f"{name} must have the columns that `fit` saw, in the same order.")
    if _is_named(X) or (has_names and named):
        validate_data(
            estimator,
            X if _is_named(X) else np.empty((1, points.shape[1])),
            reset=False,
            skip_check_array=True,
        )
    elif points.shape[1] != estimator.n_features_in_:
        raise ValueError(
            f"{name} has {points.shape[1]} features, but {type(estimator).__name__} is expecting "
            f"{estimator.n_features_in_} features as input."
        )
    return points


def _is_named(X: Any) -> bool:
    return hasattr(X, "columns")
