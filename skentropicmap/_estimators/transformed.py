"""Transport in a preprocessed space, with results in the input's units."""

import functools
from collections.abc import Callable
from typing import Any, cast

import numpy as np
import sklearn
from scipy import sparse
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import Tags, get_tags
from sklearn.utils.validation import has_fit_parameter

from .._input.arrays import check_points
from .._input.parameters import is_option, require
from .._input.raw_rows import Form, RawRows, Rows, distinct_count, from_plain, read_rows, to_plain
from .._input.two_samples import TwoSamples
from .._model.conjugate import ConjugateModel, difference_steps
from .._model.protocol import PlanModel
from .._model.shared_fits import SharedFits
from .._model.steered import SteeredModel
from .._utils.progress import Verbose
from .._utils.typing import Array
from .base import BaseMap, Traits, check_parameters, fit_on, model_of, traits_of
from .meta import MetaMap

# Sparse rows that are still sparse after the transformer are written out up to this many columns.
_WIDEST_UNREDUCED = 1000


class TransformedMap(MetaMap):
    """Preprocess both samples, transport there, and come back to the input's units.

    This is to maps what :class:`~sklearn.compose.TransformedTargetRegressor` is to regressors.
    Because every method takes and returns input units, scores are comparable across
    preprocessing. `jacobian` differentiates the transformer by central differences, which is
    exact for a linear one.

    The rows may be sparse, if the transformer takes that. They may also be a data frame with text:
    then `plan`, `pull`, `push` and `sample` work, but no point can be moved.

    Parameters
    ----------
    transformer : transformer
        Fitted on the rows of both samples. If it takes weights, each sample's are scaled to sum to
        its number of distinct rows. One without an inverse only steers the matching: it gets a
        data frame as it is, and a point's image is the conditional mean of the target's own rows.
        That needs an :class:`EntropicMap`.
    transport : map
        The map to fit in the transformed space. Its `source` names the source's label.
    residual : {"keep", "drop"}, default="keep"
        What becomes of the part of a point that the transformer discards, as PCA does. "keep"
        leaves it with the point: x + decode(T(encode x)) − decode(encode x). Then `sample` draws
        the target's own rows. "drop" gives decode(T(encode x)).

    Attributes
    ----------
    transformer_ : transformer
        The fitted transformer.
    transport_ : map
        The fitted map, which works in the transformed space. Its other fitted attributes, such as
        `epsilon_` and `source_growth_`, can be read from this map too. `coef_` and `intercept_`
        can't, because they don't hold in the input's units.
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

    _held = "transport_"
    # What a map that was stored without them had.
    _form: tuple[Any, ...] = ()
    _source_rows: Any = None

    def __init__(self, transformer: Any, transport: Any, *, residual: str = "keep") -> None:
        self.transformer = transformer
        self.transport = transport
        self.residual = residual

    @property
    def source(self) -> Any:
        """The `source` of the map inside."""
        return self._traits().source

    @property
    def verbose(self) -> Verbose:
        """The `verbose` of the map inside."""
        return self._traits().verbose

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if hasattr(self.transformer, "__sklearn_tags__"):
            tags.input_tags.sparse = get_tags(self.transformer).input_tags.sparse
        return tags

    @property
    def _model(self) -> ConjugateModel | SteeredModel:
        inner, space = model_of(self.transport_), id(self.transformer_)
        encode = functools.partial(_through, self.transformer_.transform, Form(*self._form))
        source, target = from_plain(self._source_rows), from_plain(self._target_rows)
        if source is not None:
            return SteeredModel(cast(PlanModel, inner), encode, space, source, target)
        decode = functools.partial(_through, self.transformer_.inverse_transform, Form())
        return ConjugateModel(inner, encode, decode, space, self._steps, target)

    def _traits(self) -> Traits:
        known = isinstance(self.transport, BaseMap)
        inner = traits_of(self.transport) if known else Traits(None, "auto")
        read = functools.partial(read_rows, any_frame=not _has_inverse(self.transformer))
        return inner._replace(cosine=False, read=read)

    def _check_parameters(self) -> None:
        valid = all(hasattr(self.transformer, name) for name in ("fit", "transform"))
        require(valid, "transformer", self.transformer, "a transformer, with fit and transform")
        known = isinstance(self.transport, BaseMap)
        require(known, "transport", self.transport, "a map, such as EntropicMap()")
        check_parameters(self.transport)
        if not (_has_inverse(self.transformer) or traits_of(self.transport).averages_the_target):
            raise ValueError(
                f"{type(self.transport).__name__} moves points off the target's rows, so it needs "
                f"a transformer with inverse_transform, and {type(self.transformer).__name__} has "
                "none: use EntropicMap as the transport, or a transformer with an inverse."
            )
        known = is_option(self.residual, ("keep", "drop"))
        require(known, "residual", self.residual, "'keep' or 'drop'")

    def _fit(self, samples: TwoSamples, fits: SharedFits | None) -> dict[str, Any]:
        form, steers = Form.of(*samples[:2]), not _has_inverse(self.transformer)
        rows, weights = _pooled(samples, form)
        names = _weight_parameters(self.transformer)
        weighted = {} if weights is None else dict.fromkeys(names, weights)
        with sklearn.config_context(enable_metadata_routing=False):  # the steps are named here
            transformer = clone(self.transformer).fit(form.handed(rows), **weighted)
        source, target = (_through(transformer.transform, form, side) for side in samples[:2])
        inner = samples._replace(source=source, target=target, table=None)

        decodes = not steers and form.columns is None  # a frame gets here only if it has text
        numbers = rows.data if isinstance(rows, RawRows) else rows
        steps = map(difference_steps, (numbers, np.r_[source, target])) if decodes else ((), ())
        keeps_rows = not decodes or self.residual == "keep"
        return {
            "transformer_": transformer,
            "transport_": fit_on(clone(self.transport), inner),
            "_form": tuple(form),
            "_steps": tuple(steps),
            "_source_rows": to_plain(samples.source) if steers else None,
            "_target_rows": to_plain(samples.target) if keeps_rows else None,
        }


def _has_inverse(transformer: Any) -> bool:
    """A FunctionTransformer that was given no inverse offers the identity in its place."""
    if isinstance(transformer, FrozenEstimator):
        return _has_inverse(transformer.estimator)
    if isinstance(transformer, Pipeline):
        steps = (step for _, step in transformer.steps if step not in (None, "passthrough"))
        return all(map(_has_inverse, steps))
    if isinstance(transformer, FunctionTransformer):
        return transformer.func is None or transformer.inverse_func is not None
    return hasattr(transformer, "inverse_transform")


def _pooled(samples: TwoSamples, form: Form) -> tuple[Rows, Array | None]:
    """Return both samples' rows of positive weight, and their weights unless all are 1.

    A sample weighs as much as it has distinct rows. Of the rules that leave plain data
    unweighted, that one ignores both the scale of its weights and the repeating of its rows.
    """
    parts = []
    for rows, weights in zip(samples[:2], samples.row_weights(), strict=True):
        shares = weights / weights.max()
        parts.append(shares * (distinct_count(rows, weights) / shares.sum()))
    pooled, weights = form.stacked(*samples[:2]), np.concatenate(parts)
    return (pooled, None) if (weights == 1).all() else (pooled[weights > 0], weights[weights > 0])


def _weight_parameters(transformer: Any) -> list[str]:
    """Return the names under which a transformer, or the steps of a Pipeline, take weights."""
    if isinstance(transformer, Pipeline):
        return [
            f"{name}__{inner}"
            for name, step in transformer.steps
            for inner in _weight_parameters(step)
        ]
    takes = hasattr(transformer, "fit") and has_fit_parameter(transformer, "sample_weight")
    return ["sample_weight"] if takes else []


def _through(method: Callable[[Any], Any], form: Form, rows: Rows) -> Array:
    """Call a transformer, and return its output as points."""
    output = method(form.handed(rows))
    if sparse.issparse(output):
        if form.kind == "sparse" and output.shape[1] > _WIDEST_UNREDUCED:
            raise ValueError(
                f"The transformer leaves the sparse rows with {output.shape[1]:,} columns, and a "
                "map needs them dense: end it with a step that reduces them, such as TruncatedSVD."
            )
        output = np.asarray(RawRows(output))
    return check_points(output, "The transformer's output")
