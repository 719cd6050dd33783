"""A debiased map, averaged with others."""

from collections.abc import Mapping, Sequence
from typing import Any

from .._input.parameters import is_share, require
from .._model.average import AverageModel
from .._model.settings import Parameters
from .._model.shared_fits import SharedFits
from .parameters import check_reference, check_solver_parameters, parameters_of
from .sinkhorn import SinkhornMap

_MAY_DIFFER = {"epsilon", "reference", "shrinkage", "correction", "smoothing"}


class AveragedMap(SinkhornMap):
    """A :class:`SinkhornMap` averaged with others that differ from it in ε or in their debiasing.

    :class:`TransportMapCV` builds one where several candidates are about as good, because their
    errors partly cancel. The methods that move points are averaged. The plan, `pull`, `push`,
    `sample` and the fitted attributes are those of the leading map.

    Parameters
    ----------
    epsilon, relative, metric, tol, max_iter, source, warm_start, backend, verbose
        The leading map's, as in :class:`SinkhornMap`.
    reference, shrinkage, correction, smoothing
        Likewise.
    others : sequence of (float, dict), default=()
        Each further map's weight, and the parameters in which it differs from the leading one:
        any of `epsilon`, `reference`, `shrinkage`, `correction` and `smoothing`. The leading map
        gets the weight that is left.

    Examples
    --------
    >>> from skentropicmap import AveragedMap
    >>> transport = AveragedMap(0.01, others=[(0.5, {"epsilon": 1e6, "correction": 0})])
    >>> transport.fit([[0], [1]], [[10], [14]]).transform([[0], [1]]).round(2)
    array([[11.],
           [13.]])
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
        others: Sequence[tuple[float, Mapping[str, Any]]] = (),
    ) -> None:
        super().__init__(
            epsilon,
            relative=relative,
            metric=metric,
            tol=tol,
            max_iter=max_iter,
            source=source,
            warm_start=warm_start,
            backend=backend,
            verbose=verbose,
            reference=reference,
            shrinkage=shrinkage,
            correction=correction,
            smoothing=smoothing,
        )
        self.others = others

    def _members(self) -> list[Parameters]:
        leading = parameters_of(self)
        return [leading, *(leading._replace(**changes) for _, changes in self.others)]

    def _check_parameters(self) -> None:
        super()._check_parameters()
        valid = isinstance(self.others, list | tuple) and all(map(_is_member, self.others))
        expected = (
            f"pairs of a weight and a dict of {sorted(_MAY_DIFFER)}, with at most 1 in weight"
        )
        require(valid and sum(w for w, _ in self.others) <= 1, "others", self.others, expected)
        for member in self._members():
            check_solver_parameters(member)
            check_reference(member.reference)

    def _fit_within(self, fits: SharedFits) -> dict[str, Any]:
        every = [own.resolved(fits.source.measure, fits.target.measure) for own in self._members()]
        # A map without a correction has no debiasing problem to solve.
        every[1:] = [own if own.correction else own._replace(reference=None) for own in every[1:]]
        for settings in sorted(every, key=lambda settings: -settings.epsilon):
            fits.model(settings).prepare()
        weights = [float(weight) for weight, _ in self.others]
        model = AverageModel(list(map(fits.model, every)), [1.0 - sum(weights), *weights])
        return super()._fit_within(fits) | {"_model": model}


def _is_member(pair: Any) -> bool:
    is_pair = isinstance(pair, list | tuple) and len(pair) == 2 and isinstance(pair[1], Mapping)
    return is_pair and is_share(pair[0]) and set(pair[1]) <= _MAY_DIFFER
