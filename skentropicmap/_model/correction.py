"""Debiasing: the error that the entropic map makes on a map whose answer is known.

For a reference L(x) = Mx + m, the correction is L(x) − T^{P→L#P}(x). Its logits are
⟨x, Mxⱼ⟩/ε, so it comes from the symmetric problem on the points M^½·xⱼ. The paper's Sinkhorn
map has M = I.
"""

import numpy as np

from .._measure import Measure
from .._solver import Problem
from .._typing import Array
from .conditional import Conditional
from .linear import Stretch


class SelfProblem:
    """The points of the symmetric problem, and the way to and from their coordinates."""

    def __init__(self, source: Measure, epsilon: float, stretch: Stretch | None) -> None:
        self.source, self.stretch = source, stretch
        self.root = None if stretch is None else stretch.root()
        self.measure = source
        if self.root is not None:
            self.measure = Measure.from_points(
                self.root(source.unit) * source.unit_length, source.weights
            )
        self.scale = Problem.between(self.measure, self.measure, epsilon).scale

    def to_unit(self, points: Array) -> Array:
        if self.root is None:
            return self.source.to_unit(points)
        return self.measure.to_unit(self.root(points - self.source.mean))


class Correction:
    """The term that the debiased map adds to the entropic one."""

    def __init__(self, problem: SelfProblem, u: Array, backend: str) -> None:
        self.problem, self.u, measure = problem, u, problem.measure
        self.conditional = Conditional(measure.unit, measure.weights, u, problem.scale, backend)

    def __call__(self, points: Array) -> Array:
        unit, root = self.problem.to_unit(points), self.problem.root
        unit -= self.conditional.mean(unit, points.dtype == np.float32)
        unit *= self.problem.measure.unit_length
        return unit if root is None else root(unit)

    def jacobian(self, points: Array) -> Array:
        result = self.conditional.covariance(self.problem.to_unit(points))
        result *= -self.conditional.scale
        result += np.eye(points.shape[1])
        if self.problem.root is None:
            return result
        root = self.problem.root.matrix()
        return root @ result @ root

    def potential(self, rows: Array, point_of_row: Array) -> Array:
        """Return α at the source's rows, in the units of the cost."""
        unit, u = self.problem.to_unit(rows), self.u[point_of_row]
        if (weightless := point_of_row < 0).any():
            u[weightless] = -self.conditional.log_sum(unit[weightless])
        squares = np.einsum("ij,ij->i", unit, unit)
        return self.problem.measure.unit_length**2 * (u / self.problem.scale + squares / 2)
