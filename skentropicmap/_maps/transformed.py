"""Transport in a preprocessed space, with results in the input's units."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import has_fit_parameter

from .._samples import Samples
from .._typing import Array
from .._validation import check_points, require
from .base import BaseMap
from .coupled import CoupledMap


class _Conjugate(NamedTuple):
    """One direction of the inner map, between the transformer and its inverse."""

    inner: Any
    encode: Callable[[Array], Array]
    decode: Callable[[Array], Array]
    steps: tuple[Array, Array]

    def __call__(self, points: Array) -> Array:
        return self.decode(self.inner(self.encode(points)))

    def jacobian(self, points: Array) -> Array:
        points = points.astype(np.float64)
        encoded = self.encode(points)
        outward = _derivative(self.decode, self.inner(encoded), self.steps[1])
        return (
            outward @ self.inner.jacobian(encoded) @ _derivative(self.encode, points, self.steps[0])
        )


class _Model(NamedTuple):
    owner: "TransformedMap"

    def _way(self, inner: Any) -> _Conjugate:
        return _Conjugate(
            inner, self.owner._into_space, self.owner._out_of_space, self.owner._steps
        )

    @property
    def forward(self) -> _Conjugate:
        return self._way(self.owner.transport_._model.forward)

    @property
    def backward(self) -> _Conjugate:
        return self._way(self.owner.transport_._model.backward)

    @property
    def coupling(self) -> Any:
        return self.owner.transport_._model.coupling


class TransformedMap(CoupledMap):
    """Preprocess both samples, transport there, and come back to the input's units.

    This is to maps what :class:`~sklearn.compose.TransformedTargetRegressor` is to regressors.
    Because every method takes and returns input units, scores are comparable across
    preprocessing. `jacobian` differentiates the transformer by central differences, which is
    exact for a linear one.

    Parameters
    ----------
    transformer : transformer
        Fitted on the rows of both samples, with their weights if it takes any. It must have
        `inverse_transform`. What it discards, as PCA does, is missing from the results.
    transport : map
        The map to fit in the transformed space. Its `source` names the source's label.

    Attributes
    ----------
    transformer_ : transformer
        The fitted transformer.
    transport_ : map
        The fitted map, which works in the transformed space.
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
    >>> from sklearn.preprocessing import StandardScaler
    >>> from skentropicmap import EntropicMap, TransformedMap
    >>> transport = TransformedMap(StandardScaler(), EntropicMap(0.01))
    >>> transport.fit([[0, 0], [1, 100]], [[1, 50], [2, 250]]).transform([[0, 0]]).round()
    array([[ 1., 50.]])
    """

    def __init__(self, transformer: Any, transport: Any) -> None:
        self.transformer = transformer
        self.transport = transport

    @property
    def source(self) -> Any:
        """The `source` of the map inside."""
        return self.transport.source

    @property
    def verbose(self) -> bool:
        """The `verbose` of the map inside."""
        return bool(getattr(self.transport, "verbose", False))

    @property
    def _model(self) -> _Model:
        return _Model(self)

    def _check_parameters(self) -> None:
        invertible = all(hasattr(self.transformer, name) for name in ("fit", "inverse_transform"))
        require(invertible, "transformer", self.transformer, "a transformer with inverse_transform")
        require(
            isinstance(self.transport, BaseMap),
            "transport",
            self.transport,
            "a map, such as EntropicMap()",
        )
        self.transport._check_parameters()

    def _fit(self, samples: Samples) -> dict[str, Any]:
        rows, weights = np.concatenate([samples.source, samples.target]), {}
        if samples.source_weight is not None or samples.target_weight is not None:
            pooled = np.concatenate(samples.row_weights())
            rows = rows[pooled > 0]
            if has_fit_parameter(self.transformer, "sample_weight"):
                weights = {"sample_weight": pooled[pooled > 0]}
        outer_steps = _steps_for(rows)
        transformer = clone(self.transformer).fit(rows, **weights)
        source, target = (_through(transformer.transform, side) for side in samples[:2])
        transport = clone(self.transport)._fit_samples(
            samples._replace(source=source, target=target)
        )
        steps = outer_steps, _steps_for(np.concatenate([source, target]))
        return {"transformer_": transformer, "transport_": transport, "_steps": steps}

    def _into_space(self, rows: Array) -> Array:
        return _through(self.transformer_.transform, rows)

    def _out_of_space(self, rows: Array) -> Array:
        return _through(self.transformer_.inverse_transform, rows)

    def _has_plan(self) -> bool:
        return hasattr(self.transport, "plan")

    def _encode(self, rows: Array) -> Array:
        return self.transport_._encode(self._into_space(rows))

    def _decode(self, rows: Array) -> Array:
        return self._out_of_space(self.transport_._decode(rows))


def _through(method: Callable[[Array], Any], rows: Array) -> Array:
    """Call a transformer on a copy, because some work in place."""
    return check_points(method(rows.copy()), "The transformer's output")


def _steps_for(rows: Array) -> Array:
    """Return a step for each feature's central differences."""
    deviations = rows.std(axis=0, dtype=np.float64)
    return 1e-5 * np.where(deviations > 0, deviations, 1.0)


def _derivative(function: Callable[[Array], Array], points: Array, steps: Array) -> Array:
    columns = []
    for k, step in enumerate(steps):
        above, below = points.copy(), points.copy()
        above[:, k] += step
        below[:, k] -= step
        columns.append((function(above) - function(below)) / (above - below)[:, k, None])
    return np.stack(columns, axis=2)
