"""What every transport map offers, to its users and to the estimators that hold it."""

import functools
from typing import TYPE_CHECKING, Any, NamedTuple, Self, TypeVar

import numpy as np
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import ClassifierTags, Tags

from .._backends import may_use_a_gpu
from .._input.arrays import check_points, is_dask_array
from .._input.names import Index, plain_index
from .._input.output import as_configured
from .._input.parameters import is_number, is_option, require
from .._input.two_samples import Reader, TwoSamples, split_samples
from .._model.protocol import Model
from .._model.shared_fits import SharedFits
from .._model.sphere import SphereModel, directions, unit_rows
from .._model.wasserstein import distance
from .._utils.progress import Verbose
from .._utils.typing import Array
from .chunks import ENTRIES_AT_ONCE, Chunks
from .features import check_queries, replace_fit, seen_features
from .lazy import map_lazily
from .pickling import PlainlyPickled

# Beside its result, a Jacobian needs a few d×d matrices and a few chunks, all in float64.
_JACOBIAN_TEMPORARIES = 4


class Traits(NamedTuple):
    """What a map's parameters say, at whatever depth of nesting they were given."""

    source: Any
    verbose: Verbose
    backend: str = "auto"
    takes_groups: bool = False
    averages_the_target: bool = False
    """Whether an image is the plan's conditional mean, with no correction."""
    cosine: bool = False
    read: Reader = check_points


class BaseMap(OneToOneFeatureMixin, TransformerMixin, PlainlyPickled):
    """A map between two samples. Subclasses give `_fit`, and a `_model` with two directions."""

    # Under metadata routing, weights reach a map unless the user turns them away.
    __metadata_request__fit = {"sample_weight": True, "target_weight": True}  # noqa: RUF012
    __metadata_request__score = {"sample_weight": True, "target_weight": True}  # noqa: RUF012

    _on_sphere = False
    """Whether the fit was between unit rows."""

    if TYPE_CHECKING:  # subclasses hold it as an attribute or as a property

        @property
        def _model(self) -> Model: ...

    def fit(self, X: Any, y: Any, sample_weight: Any = None, target_weight: Any = None) -> Self:
        """Learn the map from a source sample to a target sample.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The source sample, or the rows of both samples.
        y : array-like of shape (n_targets, n_features) or (n_samples,)
            The target sample, with any number of rows, or a domain label for each row of X.
            Columns of data frames are matched by name, and labels and weights by index.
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
        return fit_on(self, samples_to_fit(self, X, y, sample_weight, target_weight))

    def fit_transform(self, X: Any, y: Any = None, **fit_params: Any) -> Any:
        """Fit, and map every row of X.

        With domain labels this moves the target's rows too, as `transform` does. To leave
        them where they are, use :class:`~skentropicmap.BatchCorrector`.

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
        return _move(self, X, "transform")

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
        return as_configured(self, _move(self, X, "inverse_transform"), X)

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
        return as_configured(self, _move(self, X, "interpolate", t), X)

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
        points = queries_of(self, X)
        n, d = points.shape
        workspace = 8 * _JACOBIAN_TEMPORARIES * (d * d + ENTRIES_AT_ONCE)
        fill = model_of(self).forward.fill_jacobian
        chunks = Chunks("jacobian", self._traits().verbose)  # a GPU's would outgrow the workspace
        return chunks.fill(fill, points, (n, d, d), points.dtype, workspace)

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
        return -distance_left(self, samples_to_score(self, X, y, sample_weight, target_weight))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        # Labels in y name two domains. This doesn't make the map a classifier.
        tags.classifier_tags = ClassifierTags(multi_class=False)
        return tags

    def _traits(self) -> Traits:
        verbose, backend = (getattr(self, name, "auto") for name in ("verbose", "backend"))
        cosine = is_option(getattr(self, "metric", None), ["cosine"])
        return Traits(getattr(self, "source", None), verbose, backend, cosine=cosine)

    def _check_parameters(self) -> None:
        """Refuse bad parameters, before any work."""

    def _fit(self, samples: TwoSamples, fits: SharedFits | None) -> dict[str, Any]:
        """Return the fitted attributes, without setting any."""
        raise NotImplementedError

    def _chunks(self, method: str) -> Chunks:
        traits = self._traits()
        return Chunks(method, traits.verbose, may_use_a_gpu(traits.backend))


# Other modules reach a map through these functions alone: ruff refuses any other private access.

AnyMap = TypeVar("AnyMap", bound=BaseMap)


def traits_of(estimator: BaseMap) -> Traits:
    return estimator._traits()


def model_of(estimator: BaseMap) -> Model:
    return SphereModel(estimator._model) if estimator._on_sphere else estimator._model


def has_weighted_target(estimator: BaseMap) -> bool:
    return bool(estimator._target_was_weighted)


def check_parameters(estimator: BaseMap) -> None:
    estimator._check_parameters()


def queries_of(estimator: BaseMap, X: Any, name: str = "X", named: bool = True) -> Array:
    return check_queries(estimator, X, name, named, estimator._traits().read)


def samples_to_fit(
    estimator: BaseMap, X: Any, y: Any, sample_weight: Any, target_weight: Any
) -> TwoSamples:
    traits = estimator._traits()
    return split_samples(X, y, sample_weight, target_weight, traits.source, read=traits.read)


def fit_on(estimator: AnyMap, samples: TwoSamples, fits: SharedFits | None = None) -> AnyMap:
    """Fit on checked samples, on which `fits` may have solved some problems already.

    The fitted state is replaced only at the end, in one step.
    """
    if cosine := estimator._traits().cosine:
        samples = samples._replace(
            source=unit_rows(samples.source), target=unit_rows(samples.target)
        )
    fitted = seen_features(samples) | estimator._fit(samples, fits) | {"_on_sphere": cosine}
    fitted["source_label_"], fitted["target_label_"] = samples.labels
    fitted["_indexes"] = tuple(map(plain_index, samples.indexes))
    fitted["_is_source"] = samples.is_source
    fitted["_target_was_weighted"] = samples.target_weight is not None
    replace_fit(estimator, fitted)
    return estimator


def samples_to_score(
    estimator: BaseMap,
    X: Any,
    y: Any,
    sample_weight: Any = None,
    target_weight: Any = None,
    index: Index = None,
) -> TwoSamples:
    """Read two samples with the features and the labels that the fit saw."""
    queries_of(estimator, X)
    source, target = estimator.source_label_, estimator.target_label_
    traits = estimator._traits()
    source = traits.source if source is None else source
    return split_samples(X, y, sample_weight, target_weight, source, target, index, traits.read)


def images_of(
    estimator: BaseMap, points: Array, method: str, t: float = 1.0, *, backward: bool = False
) -> Array:
    """Move checked points, all of the way or a share of it, on behalf of a method."""
    model = model_of(estimator)
    images = model.backward if backward else model.forward

    def part_way(rows: Array) -> Array:
        start = np.asarray(rows, np.float64)
        if not estimator._on_sphere:
            return (1 - t) * start + t * images(rows)
        return directions((1 - t) * unit_rows(start) + t * images(rows), start)

    return estimator._chunks(method).map(images if t == 1 else part_way, points)


def distance_left(estimator: BaseMap, samples: TwoSamples) -> float:
    """Return W₂ from the source's image to the target."""
    target = unit_rows(samples.target) if estimator._on_sphere else np.asarray(samples.target)
    mapped = samples._replace(source=images_of(estimator, samples.source, "score"), target=target)
    return distance(*mapped.arrays, estimator._model.backend, estimator._traits().verbose)


def _move(estimator: BaseMap, X: Any, method: str, t: float = 1.0) -> Any:
    """Run `transform`, `inverse_transform` or `interpolate`."""
    if is_dask_array(X):
        check_queries(estimator, np.zeros((1, *X.shape[1:]), X.dtype), named=False)
        return map_lazily(estimator, functools.partial(_move, method=method, t=t), X)
    inverse = method == "inverse_transform"
    points = queries_of(estimator, X, named=not inverse)
    return images_of(estimator, points, method, t, backward=inverse)
