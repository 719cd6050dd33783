"""Decide whether to climb on samples of the pairs, and bind the points for that."""

import numpy as np

from .._backends import Backend, Logits, host_backend
from .._backends.protocol import Draw, Pairs, Sample, Sweep, work
from .._utils.typing import Array
from .problem import Problem

# The most pairs that a sample keeps for each point of the larger side. With half as many, some
# groups of columns lose their links to the rest.
_WIDTH = 96
# Up to so many pairs, the terms that the CPU backend keeps are quicker than samples.
_FEWEST_PAIRS = 2**26
# Samples pay once a row's sweep takes this many multiply-adds for each pair that they keep of it.
# They are solved on the host, so a GPU needs more by its lead. But not at a tight tolerance: there
# L-BFGS takes many times as many sweeps, some of them in float64, which most GPUs are slow at.
_LEAST_WORK = 2500
# On a CPU they pay sooner where L-BFGS would take dozens of slow sweeps. That is so at a tight
# tolerance, below the dimension from which the CPU keeps whole kernels,
_FEWEST_TIGHT_PAIRS, _TIGHT_TOL, _CACHED_DIMENSION = 6e6, 1e-4, 16
# and at a small ε. But then, in many directions, so few pairs are heavy that keeping them is best.
_FEWEST_SHARP_PAIRS, _SHARP_SCALE, _FEW_DIRECTIONS = 2e7, 100.0, 8
# A sample keeps at most this share of a row, or the second in those smaller problems.
_DENSEST, _DENSEST_IF_SMALL = 1 / 8, 1 / 24
# With so many points in so few dimensions, the centroids' start is about two sweeps from this
# tolerance. A sample would double the memory for nothing, so it waits for so many sweeps.
_MANY_POINTS, _LOW_DIMENSION, _LOOSE_TOL, _DELAY = 500_000, 3, 5e-4, 2


class Sampler:
    """A problem's pairs in k-d order, which halves the time of a sweep of their samples."""

    def __init__(self, problem: Problem, backend: Backend, width: int, delay: int) -> None:
        source, target = problem.source.measure, problem.target.measure
        self.width, self.delay = width, delay
        self._orders = source.tree.order, target.tree.order
        pairs = backend.bind(source.unit[source.tree.order], target.unit[target.tree.order])
        self.pairs: Pairs = _OrderedPairs(pairs, *self._orders)

    def bind_sample(self, sample: Sample, bias: Array) -> Pairs:
        """Bind a sample that these pairs drew."""
        pairs = host_backend().bind_sample(sample, bias[self._orders[1]])
        return _OrderedPairs(pairs, *self._orders)


def bind(problem: Problem, backend: Backend, tol: float) -> tuple[Pairs, Sampler | None]:
    """Return a problem's pairs, and their sampler where one pays."""
    x, y = problem.source.measure.unit, problem.target.measure.unit
    width = _WIDTH * max(1, round(len(y) / len(x)))
    if not _samples_pay(problem, width, tol, backend):
        return backend.bind(x, y), None
    close = min(len(x), len(y)) >= _MANY_POINTS and x.shape[1] <= _LOW_DIMENSION
    sampler = Sampler(problem, backend, width, _DELAY if close and tol >= _LOOSE_TOL else 0)
    return sampler.pairs, sampler


def _samples_pay(problem: Problem, width: int, tol: float, backend: Backend) -> bool:
    target = problem.target.measure
    (m, d), pairs = target.unit.shape, len(problem.source.measure.unit) * len(target.unit)
    least = _LEAST_WORK * (1.0 if tol < _TIGHT_TOL else backend.lead)
    if pairs > _FEWEST_PAIRS and work(1, m, d) >= least * width:
        return width <= _DENSEST * m
    if backend.on_gpu or width > _DENSEST_IF_SMALL * m:
        return False
    tight = pairs > _FEWEST_TIGHT_PAIRS and tol < _TIGHT_TOL and d < _CACHED_DIMENSION
    if problem.scale <= _SHARP_SCALE:
        return tight
    return (tight or pairs > _FEWEST_SHARP_PAIRS) and target.effective_dimension < _FEW_DIRECTIONS


class _OrderedPairs:
    """Pairs whose rows and columns are held in other orders. Samples stay in those orders."""

    def __init__(self, pairs: Pairs, rows: Array, columns: Array) -> None:
        self._pairs, self._rows, self._columns = pairs, rows, columns

    def log_sums(self, logits: Logits) -> tuple[Array, Array]:
        lse, lost = self._pairs.log_sums(self._arranged(logits))
        return _restored(lse, self._rows), _restored(lost, self._rows)

    def sweep(
        self, logits: Logits, log_mass: Array, damping: float, draw: Draw | None = None
    ) -> Sweep:
        found = self._pairs.sweep(self._arranged(logits), log_mass[self._rows], damping, draw)
        lse, lost = (_restored(values, self._rows) for values in (found.lse, found.lost))
        mass, overlap = (_restored(sums, self._columns) for sums in (found.mass, found.overlap))
        return Sweep(lse, mass, overlap, lost, found.sample)

    def _arranged(self, logits: Logits) -> Logits:
        floor = None if logits.floor is None else logits.floor[self._columns]
        return logits._replace(bias=logits.bias[self._columns], floor=floor)


def _restored(values: Array, order: Array) -> Array:
    result = np.empty_like(values)
    result[order] = values
    return result
