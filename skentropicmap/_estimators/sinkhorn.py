"""The debiased map."""

from typing import Any

from .._model.shared_fits import SharedFits
from .parameters import check_reference
from .solved import ATTRIBUTES_DOC, PARAMETERS_DOC, SolvedMap


class SinkhornMap(SolvedMap):
    __doc__ = f"""The debiased entropic map of Pooladian, Cuturi and Niles-Weed (2022).

    It adds to the entropic map the error that this makes on a reference map, and so tends to
    that map as ε grows. That helps on smooth maps, and can hurt with few samples or a
    concentrated target.

    Parameters
    ----------
    {PARAMETERS_DOC}
    reference : {{"identity", "gaussian"}}, default="identity"
        "identity" gives the paper's map. "gaussian" takes the linear map of
        :class:`GaussianMap`, which serves better where the samples differ in spread or shape.
        Far rows and clusters that this ε doesn't reach are left out of that map's covariances.
    shrinkage : float or "auto", default=0.0
        From 0 to 1: how far to move the Gaussian reference toward a uniform scaling. "auto"
        removes the share of the difference that is sampling noise, and judges the features' own
        gains apart from the rest.
    correction : float, default=1.0
        From 0 to 1: the weight of the debiasing term. 0 gives the entropic map.
    smoothing : float, default=1.0
        The ε of the debiasing term, as a multiple of `epsilon_`. A larger one makes that term less
        noisy and stronger, so it goes with a lower `correction`.

    Attributes
    ----------
    {ATTRIBUTES_DOC}
    self_potential_ : ndarray of shape (n_sources,)
        α, the potential of the problem from the source to itself. With a Gaussian reference
        Mx + m, that problem is on the points M^½·x.

    Examples
    --------
    >>> from skentropicmap import SinkhornMap
    >>> transport = SinkhornMap().fit([[0, 0], [1, 0]], [[3, 1], [4, 1]])
    >>> transport.transform([[0.25, 0.5]]).round(2)
    array([[3.25, 1.5 ]])
    """

    def __init__(
        self,
        epsilon: float | str = "auto",
        *,
        relative: bool = False,
        metric: str = "sqeuclidean",
        tol: float | str = "auto",
        max_iter: int = 10_000,
        source: Any = None,
        warm_start: bool = False,
        backend: str = "auto",
        verbose: bool | str = "auto",
        reference: str = "identity",
        shrinkage: float | str = 0.0,
        correction: float = 1.0,
        smoothing: float = 1.0,
    ) -> None:
        self.epsilon = epsilon
        self.relative = relative
        self.metric = metric
        self.tol = tol
        self.max_iter = max_iter
        self.source = source
        self.warm_start = warm_start
        self.backend = backend
        self.verbose = verbose
        self.reference = reference
        self.shrinkage = shrinkage
        self.correction = correction
        self.smoothing = smoothing

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_reference(self.reference)

    def _fit_within(self, fits: SharedFits) -> dict[str, Any]:
        fitted = super()._fit_within(fits)
        return fitted | {
            "self_potential_": fitted["_model"].forward.correction.potential(fits.source)
        }
