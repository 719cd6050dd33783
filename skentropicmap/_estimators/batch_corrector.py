"""Batch correction, as an estimator and as a function."""

from typing import Any, Self

import numpy as np
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.metadata_routing import UNUSED

from .._batches import Landmarks
from .._input.arrays import check_points
from .._input.batches import NO_STRATUM, Batches
from .._input.labels import Labels
from .._input.names import index_of
from .._input.output import like
from .._input.parameters import is_option, require
from .._input.two_samples import TwoSamples
from .._model.sphere import directions, unit_rows
from .._utils.progress import watching
from .base import BaseMap, check_parameters, traits_of
from .batch_fits import BatchFits, Move
from .features import check_queries, replace_fit, seen_features
from .pickling import PlainlyPickled
from .sinkhorn import SinkhornMap

_PARAMETERS_DOC = """reference : label, default=None
        The batch to map onto, whose rows stay as they are. With None, every batch moves to a
        common centre, which lies nearer to the larger batches.
    proportions : {"auto", "equal"}, default="auto"
        "auto" lets the batches hold different mixes of populations. Rows with no counterpart
        follow the shift of their nearest neighbours that have one. "equal" forces one mix on all,
        and so moves rows between populations where the mixes differ."""

_ROWS_DOC = """Z : array-like of shape (n_samples, n_features)
            Rows of any of the batches."""

_LABELS_DOC = """batch : array-like of shape (n_samples,)
            Each row's batch. This and `within` are matched to a data frame by their index.
        within : array-like of shape (n_samples,), default=None
            Each row's stratum, such as its cell type or donor. Rows are mapped onto rows of the
            same stratum. Where there are none, or the label is missing, a map of the whole batch
            moves them."""


def _documented(method: Any) -> Any:
    method.__doc__ = (method.__doc__ or "").format(rows=_ROWS_DOC, labels=_LABELS_DOC)
    return method


class BatchCorrector(OneToOneFeatureMixin, TransformerMixin, PlainlyPickled):
    __doc__ = f"""Remove the differences between batches, with a map for each.

    Under metadata routing it asks for `batch` and `within`, so it can stand before a classifier
    in a `Pipeline`.

    Parameters
    ----------
    estimator : map, default=None
        A clone is fitted for each batch. By default
        ``SinkhornMap(reference="gaussian", shrinkage="auto")``, which keeps each population's
        spread, also where the batches differ in scale.
    {_PARAMETERS_DOC}
    random_state : int, RandomState or None, default=0
        Picks the subsamples on which large batches are compared.

    Attributes
    ----------
    maps_ : dict
        The fitted maps, by batch. With `within` they are by (batch, stratum), and (batch, None) is
        the map of the whole batch. Use `transform` to correct rows: a map alone is not reliable
        for rows with no counterpart.
    weights_ : ndarray of shape (n_samples,)
        The weight that each training row got: about 1 for a typical row, less in a population
        that the other side has less of, and 0 for a row with no counterpart. A row of the
        reference has the highest that any batch gave it.
    n_features_in_ : int
        The number of features.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if Z was a data frame.

    Examples
    --------
    >>> from skentropicmap import BatchCorrector
    >>> corrector = BatchCorrector(reference="a").fit([[0], [10], [1], [11]], batch=list("abab"))
    >>> corrector.transform([[10.5], [0.5]], batch=["b", "a"]).round(2).ravel()
    array([0.5, 0.5])
    """

    __metadata_request__fit = {"Z": UNUSED, "batch": True, "within": True}  # noqa: RUF012
    __metadata_request__transform = {"Z": UNUSED, "batch": True, "within": True}  # noqa: RUF012

    _on_sphere = False

    def __init__(
        self,
        estimator: BaseMap | None = None,
        *,
        reference: Any = None,
        proportions: str = "auto",
        random_state: Any = 0,
    ) -> None:
        self.estimator = estimator
        self.reference = reference
        self.proportions = proportions
        self.random_state = random_state

    @_documented
    def fit(self, Z: Any, y: Any = None, *, batch: Any = None, within: Any = None) -> Self:
        """Learn each batch's correction.

        Parameters
        ----------
        {rows}
        y : None
            Ignored.
        {labels}

        Returns
        -------
        self
            The fitted corrector. If fitting fails or is interrupted, an earlier fit stays whole.
        """
        replace_fit(self, _fitted(self, Z, batch, within, for_new_rows=True))
        return self

    @_documented
    def transform(self, Z: Any, *, batch: Any = None, within: Any = None) -> Any:
        """Correct any rows of the batches that `fit` saw.

        Parameters
        ----------
        {rows}
        {labels}

        Returns
        -------
        ndarray or DataFrame of shape (n_samples, n_features)
            The corrected table, in its own order, and with its own index and columns.
        """
        points, (names, strata) = check_queries(self, Z, "Z"), self._labels
        batches = Batches.read(batch, within, index_of(Z), len(points)).as_seen(names, strata)
        moves = {
            group: Move(fitted, landmarks and Landmarks(*landmarks))
            for fitted, (group, landmarks) in zip(self.maps_.values(), self._groups, strict=True)
        }
        points = unit_rows(points) if self._on_sphere else points
        corrected = points.copy()
        for (own, stratum), rows in batches.groups().items():
            if move := moves.get((own, stratum)) or moves.get((own, NO_STRATUM)):
                corrected[rows] = move(points[rows])
        return like(directions(corrected, points) if self._on_sphere else corrected, Z)

    @_documented
    def fit_transform(self, Z: Any, y: Any = None, *, batch: Any = None, within: Any = None) -> Any:
        """Fit, and correct the same rows.

        Parameters
        ----------
        {rows}
        y : None
            Ignored.
        {labels}

        Returns
        -------
        ndarray or DataFrame of shape (n_samples, n_features)
            The corrected table.
        """
        return self.fit(Z, batch=batch, within=within).transform(Z, batch=batch, within=within)

    def __getattr__(self, name: str) -> Any:
        # FrozenEstimator sees only the requests under this name, which `set_*_request` would set.
        if name == "_metadata_request" and "maps_" in vars(self):
            return BatchCorrector().get_metadata_routing()
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def align(
    estimator: BaseMap | None,
    Z: Any,
    batch: Any,
    *,
    reference: Any = None,
    within: Any = None,
    proportions: str = "auto",
) -> tuple[Any, dict[Any, BaseMap]]:
    """Correct the batches of one table: :class:`BatchCorrector` as a function.

    Parameters
    ----------
    estimator : map or None
        As in :class:`BatchCorrector`.
    Z : array-like of shape (n_samples, n_features)
        The rows of all batches.
    batch : array-like of shape (n_samples,)
        Each row's batch.
    reference : label, default=None
        The batch to map onto. With None, every batch moves to a common centre.
    within : array-like of shape (n_samples,), default=None
        Each row's stratum, as in :meth:`BatchCorrector.fit`.
    proportions : {"auto", "equal"}, default="auto"
        Whether the batches may hold different mixes of populations, or are forced to one.

    Returns
    -------
    aligned : ndarray or DataFrame of shape (n_samples, n_features)
        The table, in its own order, and with its own index and columns.
    maps : dict
        The maps that moved it, by batch, or by (batch, stratum).

    Examples
    --------
    >>> from skentropicmap import GaussianMap, align
    >>> aligned, maps = align(GaussianMap(), [[0], [10], [1], [12]], list("abab"), reference="a")
    >>> aligned.ravel(), list(maps)
    (array([0., 0., 1., 1.]), ['b'])
    """
    corrector = BatchCorrector(estimator, reference=reference, proportions=proportions)
    replace_fit(corrector, _fitted(corrector, Z, batch, within, for_new_rows=False))
    return corrector.transform(Z, batch=batch, within=within), corrector.maps_


def _fitted(
    corrector: BatchCorrector, Z: Any, batch: Any, within: Any, for_new_rows: bool
) -> dict[str, Any]:
    """Return the fitted attributes, without setting any."""
    estimator, proportions = corrector.estimator, corrector.proportions
    if estimator is None:
        estimator = SinkhornMap(reference="gaussian", shrinkage="auto")
    require(isinstance(estimator, BaseMap), "estimator", estimator, "a map, such as SinkhornMap()")
    check_parameters(estimator)
    require(
        is_option(proportions, ("auto", "equal")), "proportions", proportions, "'auto' or 'equal'"
    )
    seed = int(check_random_state(corrector.random_state).randint(np.iinfo(np.int32).max))
    points, index = check_points(Z, "Z"), index_of(Z)
    if cosine := traits_of(estimator).cosine:
        points = unit_rows(points)
    batches, home = Batches.read(batch, within, index, len(points)), None
    if corrector.reference is not None:
        home = Labels(batches.names, batches.batch, False).find(corrector.reference, "reference")
    features = seen_features(TwoSamples(points, points, table=Z))

    fits = BatchFits(estimator, Z, points, index, proportions == "auto", seed)
    several = len(batches.groups()) > 2 or home is None
    with watching(traits_of(estimator).verbose if several else False, "Batches") as progress:
        fits.run(batches, home, for_new_rows, progress.add)
    moves = sorted(fits.moves.items())
    return features | {
        "maps_": {batches.label(*group): move.map for group, move in moves},
        "weights_": fits.weights,
        "_on_sphere": cosine,
        "_labels": (batches.names, batches.strata),
        "_groups": [(group, move.landmarks and tuple(move.landmarks)) for group, move in moves],
    }
