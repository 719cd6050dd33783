"""Draw a sample as each row's highest priorities. See `levels`."""

from typing import Any

import numpy as np

from ..._utils.jit import jit
from ..._utils.typing import Array
from ..levels import LEVELS
from ..protocol import Logits, Sample
from .bindings import Binding

# A formula can't read a table, so a level is a scalar product of random integers, modulo their
# number. These bounds keep it exact in float32, and so the host can work it out again.
_LARGEST_FACTOR = 2**11


def draw_sample(binding: Binding, surprise: Any, logits: Logits, seed: int, sample: Sample) -> None:
    """Fill a sample, given the formula of −log pᵢⱼ."""
    (n, width), m = sample.columns.shape, len(logits.bias)
    random, highs = np.random.default_rng(seed), [_LARGEST_FACTOR, _LARGEST_FACTOR, LEVELS, LEVELS]
    rows, columns = (random.integers(highs, size=(count, 4)) for count in (n, m))
    rows[:, 2] = columns[:, 3] = 1
    row_keys = binding.lazy(binding.put(rows, logits.dtype), axis=0)
    column_keys = binding.lazy(binding.put(columns, logits.dtype), axis=1)
    level = (row_keys | column_keys).mod(LEVELS) + 0.5
    costs, chosen = (surprise + level.log()).Kmin_argKmin(
        min(width + 1, m), axis=1, **binding.options
    )
    found = (np.ascontiguousarray(binding.get(array), np.float64) for array in (costs, chosen))
    _estimate(*found, rows, columns, *sample)


@jit
def _estimate(
    costs: Array,
    chosen: Array,
    rows: Array,
    columns: Array,
    kept: Array,
    estimates: Array,
    counts: Array,
) -> None:
    """Turn costs, which are −log(priority/LEVELS), into estimates. The first left out sets τ."""
    width = kept.shape[1]
    for i in range(len(costs)):
        threshold = LEVELS * np.exp(-costs[i, width]) if costs.shape[1] > width else 0.0
        counts[i] = min(width, costs.shape[1])
        for k in range(counts[i]):
            j, product = np.intp(chosen[i, k]), 0
            for field in range(4):
                product += rows[i, field] * columns[j, field]
            probability = (product % LEVELS + 0.5) * np.exp(-costs[i, k])
            kept[i, k], estimates[i, k] = j, max(probability, threshold)
