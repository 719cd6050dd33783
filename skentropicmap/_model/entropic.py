"""The entropic map, with or without its debiasing correction."""

import threading
from typing import NamedTuple

from .._utils.typing import Array
from .correction import Correction, SelfProblem
from .linear import Stretch
from .plan import EntropicPlan
from .projection import BarycentricProjection
from .reference import moments_in_reach, reference_stretch
from .settings import Settings
from .solving import fit_self_problem


class CorrectedProjection(NamedTuple):
    """The map in one direction: T + weight·correction."""

    projection: BarycentricProjection
    correction: Correction | None
    weight: float

    def __call__(self, points: Array) -> Array:
        result = self.projection.displaced(points)
        if self.correction is not None:
            result += self.weight * self.correction(points)
        result += self.projection.end.measure.mean
        return result

    def fill_jacobian(self, points: Array, out: Array) -> None:
        out[:] = 0.0
        self.add_jacobian(points, out, 1.0)

    def add_jacobian(self, points: Array, out: Array, factor: float) -> None:
        self.projection.add_jacobian(points, out, factor)
        if self.correction is not None:
            self.correction.add_jacobian(points, out, factor * self.weight)


class EntropicModel:
    """A plan, and for a debiased map its corrections."""

    space = None

    def __init__(
        self,
        settings: Settings,
        plan: EntropicPlan,
        correction: Correction | None,
        reverse_reference: Stretch | None = None,
    ) -> None:
        self.settings, self.plan, self.backend = settings, plan, settings.backend
        self.forward = CorrectedProjection(plan.forward, correction, settings.correction)
        self._reverse_reference = reverse_reference
        self._backward: CorrectedProjection | None = None
        self._lock = threading.RLock()

    def prepare(self) -> None:
        """Get ready for queries of the source's dtype."""
        single = self.plan.source.rows.dtype == "float32"
        for part in (self.forward.projection, self.forward.correction):
            if part is not None:
                part.conditional.prepare(single)

    @property
    def backward(self) -> CorrectedProjection:
        """The same estimator of the reverse map. Its correction is solved at first use."""
        with self._lock:
            if self._backward is None:
                settings, correction = self.settings, None
                if settings.reference is not None:
                    own = SelfProblem(self.plan.target.measure, self.reverse_reference)
                    correction = fit_self_problem(own, settings)
                self._backward = CorrectedProjection(
                    self.plan.backward, correction, settings.correction
                )
            return self._backward

    @property
    def reverse_reference(self) -> Stretch | None:
        """The matrix of the reverse map's Gaussian reference, if it has one."""
        with self._lock:
            settings = self.settings
            if self._reverse_reference is None and settings.reference == "gaussian":
                moments = moments_in_reach(
                    self.plan.target.measure, self.plan.source.measure, settings
                )
                self._reverse_reference = reference_stretch(*moments, settings)
            return self._reverse_reference

    def to_plan(self, points: Array) -> Array:
        return points

    def target_rows(self, positions: Array) -> Array:
        return self.plan.target.rows[positions]
