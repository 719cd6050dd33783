"""The steps of a fitted time course, and what follows from chaining their plans."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from .._input.timeline import Timeline
from .._utils.typing import Array
from .named_plan import TransportPlan


class Steps(NamedTuple):
    """Times are given by their positions. The vectors have an entry for each row of any time."""

    maps: list[Any]
    line: Timeline
    weights: Array
    growth: Array

    def shares(self, k: int) -> Array:
        """Return the weights of one time's rows, scaled to sum to 1."""
        weights = self.weights[self.line.at(k)]
        return np.asarray(weights / weights.max() / (weights / weights.max()).sum())

    def plan(self, k: int, normalize: str | None = None) -> TransportPlan:
        """Return the plan from one time to the next."""
        if not hasattr(self.maps[k], "plan"):
            raise ValueError(
                f"{type(self.maps[k]).__name__} has no plan, so this course can only transport "
                "points: fit it with another estimator, such as EntropicMap()."
            )
        plan: TransportPlan = self.maps[k].plan(normalize)
        return plan

    def chained(self, first: int, last: int, normalize: str | None) -> TransportPlan:
        """Return π₀₁·diag(1/b₁)·π₁₂⋯, where b₁ are the shares of the rows between."""
        if last == first + 1:
            return self.plan(first, normalize)
        plan = self.plan(first, normalize if normalize == "source" else None)
        for k in range(first + 1, last):
            own = normalize if normalize == "target" and k == last - 1 else None
            plan = plan.rescaled(columns=inverse(self.shares(k))) @ self.plan(k, own)
        if normalize == "source":
            return plan.rescaled(rows=inverse(plan.sum(axis=1)))
        return plan if normalize is None else plan.rescaled(columns=inverse(plan.sum(axis=0)))

    def fates(self, indicators: Array, last: int) -> Array:
        """Pull the types of one time back to each earlier one."""
        fates, reach = np.zeros((len(self.weights), indicators.shape[1])), indicators
        fates[self.line.at(last)] = reach
        for k in reversed(range(last)):
            rows, gap = self.line.at(k), self.line.clock[k + 1] - self.line.clock[k]
            fates[rows] = reach = self.plan(k, "source") @ reach
            reach = reach * grown(self.weights[rows] > 0, self.growth[rows], gap)[:, None]
        fates = fates[self.line.codes <= last]
        with np.errstate(invalid="ignore"):
            return np.asarray(fates / fates.sum(axis=1, keepdims=True))

    def lineage(self, mask: Array, k: int, direction: int) -> Array:
        """Carry some rows of one time to each later time (+1) or each earlier one (−1)."""
        weights, mass = np.zeros(len(mask)), self.shares(k) * mask[self.line.at(k)]
        while mass.any():
            weights[self.line.at(k)] = mass = mass / mass.sum()
            if not 0 <= k + direction <= len(self.maps):
                break
            plan = self.plan(k).T if direction > 0 else self.plan(k - 1)
            mass, k = plan @ (mass * inverse(self.shares(k))), k + direction
        return weights

    def transition_matrix(self, mass: float, most: int | None) -> sparse.csr_matrix:
        rows = [np.flatnonzero(self.line.at(k)) for k in range(len(self.line.times))]
        blocks = [self.plan(k, "source").tocsr(mass, most) for k in range(len(self.maps))]
        blocks.append(sparse.identity(len(rows[-1]), format="csr"))
        for block, columns in zip(blocks, [*rows[1:], rows[-1]], strict=True):
            block.data /= np.repeat(block.sum(axis=1).A1, np.diff(block.indptr))
            block.resize(block.shape[0], len(self.weights))
            block.indices = columns.astype(block.indices.dtype)[block.indices]
        matrix, order = sparse.vstack(blocks, "csr"), np.concatenate(rows)
        return matrix if (np.diff(order) == 1).all() else matrix[np.argsort(order)]


def grown(weights: Array, rates: Array, gap: float) -> Array:
    """Return weights times their growth over a gap, up to a factor that keeps them finite."""
    top = rates[weights > 0].max()
    return np.asarray(weights * np.minimum(1.0, rates / (top or 1.0)) ** gap)


def inverse(values: Array) -> Array:
    """Return 1 over each value, but 0 for one that is 0 or next to it."""
    return 1.0 / np.where(values > np.finfo(float).tiny, values, np.inf)
