"""The entropic map."""

from typing import Any

import numpy as np

from .._model.shared_fits import SharedFits
from .base import Traits
from .solved import ATTRIBUTES_DOC, PARAMETERS_DOC, SolvedMap


class EntropicMap(SolvedMap):
    __doc__ = f"""The entropic optimal transport map: each point goes to its conditional mean.

    Its images stay within the target's convex hull, and shrink toward the target's mean as ε
    grows.

    Parameters
    ----------
    {PARAMETERS_DOC}
    unbalanced : float or (float, float), default=None
        ρ, or (ρ_source, ρ_target): the weight of a KL penalty that replaces the constraint on a
        marginal, so that points can gain or lose mass. In the units of the cost, or multiples of
        s with `relative=True`. `inf` keeps a marginal exact.

    Attributes
    ----------
    {ATTRIBUTES_DOC}
    source_growth_ : ndarray of shape (n_sources,)
        The mass that each source row sends, over its weight: exp(−f/ρ_source).
    target_growth_ : ndarray of shape (n_targets,)
        The mass that each target row receives, over its weight: exp(−g/ρ_target).

    Examples
    --------
    >>> from skentropicmap import EntropicMap
    >>> transport = EntropicMap(epsilon=0.01).fit([[0, 0], [1, 0]], [[5, 1], [3, 1]])
    >>> transport.transform([[0, 0], [1, 0]]).round(3)
    array([[3., 1.],
           [5., 1.]])
    """

    def __init__(
        self,
        epsilon: float | str = "auto",
        *,
        relative: bool = False,
        metric: str = "sqeuclidean",
        unbalanced: float | tuple[float, float] | None = None,
        tol: float | str = "auto",
        max_iter: int = 10_000,
        source: Any = None,
        warm_start: bool = False,
        backend: str = "auto",
        verbose: bool | str = "auto",
    ) -> None:
        self.epsilon = epsilon
        self.relative = relative
        self.metric = metric
        self.unbalanced = unbalanced
        self.tol = tol
        self.max_iter = max_iter
        self.source = source
        self.warm_start = warm_start
        self.backend = backend
        self.verbose = verbose

    def _traits(self) -> Traits:
        return super()._traits()._replace(averages_the_target=True)

    def _fit_within(self, fits: SharedFits) -> dict[str, Any]:
        fitted = super()._fit_within(fits)
        for side, rho in zip(("source", "target"), fitted["_model"].settings.rho, strict=True):
            with np.errstate(over="ignore"):  # nothing bounds the growth of a weightless row
                fitted[f"{side}_growth_"] = np.exp(-fitted[f"{side}_potential_"] / rho)
        return fitted
