"""What the maps that hold another map share."""

from typing import Any, Self

from .base import BaseMap, fit_on, samples_to_fit
from .plan_methods import MapWithPlan


class MetaMap(MapWithPlan):
    """A map that passes its arguments in to another, and that one's fitted attributes out."""

    __metadata_request__fit = {"groups": True, "target_groups": True}  # noqa: RUF012

    _held: str
    """The name of the attribute that holds the fitted map."""

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        target_weight: Any = None,
        groups: Any = None,
        target_groups: Any = None,
    ) -> Self:
        """Learn the map from a source sample to a target sample.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The source sample, or the rows of both samples.
        y : array-like of shape (n_targets, n_features) or (n_samples,)
            The target sample, or a domain label for each row of X.
        sample_weight : array-like of shape (n_samples,), default=None
            The mass of each row of X.
        target_weight : array-like of shape (n_targets,), default=None
            The mass of each row of a separate target sample.
        groups : array-like of shape (n_samples,), default=None
            For a search: the group of each row of X, such as its donor. A group is never split
            between training and held-out rows.
        target_groups : array-like of shape (n_targets,), default=None
            The same for a separate target sample. By default `groups`, if the sizes are equal.

        Returns
        -------
        self
            The fitted map. If fitting fails or is interrupted, an earlier fit stays whole.
        """
        self._check_parameters()
        if (groups is not None or target_groups is not None) and not self._traits().takes_groups:
            raise ValueError(
                "groups and target_groups steer a search, and this map has none: leave them out, "
                "or use TransportMapCV as the transport."
            )
        samples = samples_to_fit(self, X, y, sample_weight, target_weight)
        return fit_on(self, samples.with_groups(groups, target_groups))

    def get_metadata_routing(self) -> Any:
        """Return the metadata that this map requests: weights, and for a search, groups.

        Returns
        -------
        MetadataRequest
            The request.
        """
        request = super().get_metadata_routing()
        for name in () if self._traits().takes_groups else ("groups", "target_groups"):
            request.fit.add_request(param=name, alias=False)
        return request

    def __getattr__(self, name: str) -> Any:
        held = vars(self).get(self._held)
        if name.endswith("_") and name in _fitted_names(held):
            return getattr(held, name)
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    def __dir__(self) -> list[str]:
        return sorted({*super().__dir__(), *_fitted_names(vars(self).get(self._held))})


def _fitted_names(estimator: BaseMap | None) -> set[str]:
    """Return the public fitted attributes that a map holds or passes on. Properties don't count."""
    if estimator is None:
        return set()
    names = (name for name in dir(estimator) if name.endswith("_") and not name.startswith("_"))
    return {name for name in names if not hasattr(type(estimator), name)}
