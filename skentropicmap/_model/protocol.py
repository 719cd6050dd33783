"""What an estimator may ask of a fitted model. Points are in the units of the data."""

from typing import Protocol

from .._utils.typing import Array
from .plan import EntropicPlan


class PointMap(Protocol):
    """A map in one direction."""

    def __call__(self, points: Array) -> Array:
        """Return the images, in float64."""

    def fill_jacobian(self, points: Array, out: Array) -> None:
        """Write the derivative at each point into an (n, d, d) array."""


class Model(Protocol):
    """A map from the source to the target, and the same estimator of the reverse map."""

    @property
    def forward(self) -> PointMap: ...

    @property
    def backward(self) -> PointMap: ...

    @property
    def backend(self) -> str:
        """The `backend` that the fit was given."""


class PlanModel(Model, Protocol):
    """A model with a plan behind it, which may lie in another space."""

    @property
    def plan(self) -> EntropicPlan: ...

    @property
    def space(self) -> object:
        """What tells the plan's space from others: None for that of the data."""

    def to_plan(self, points: Array) -> Array:
        """Take points to the plan's space."""

    def target_rows(self, positions: Array) -> Array:
        """Return some of the target's training rows."""
