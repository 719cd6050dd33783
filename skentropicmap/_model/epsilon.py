"""The rule behind `epsilon="auto"`.

A sample of n points resolves lengths of about n^(−1/(d+2)) spreads, and ε is a squared length.
The constants were fitted to the tuning half of `benchmarks/known_maps.py`.
"""

from .._measure import Measure

# For each reference: the factor, and the largest multiple. Debiased maps bear more smoothing.
_RULES = {None: (0.7, 0.5), "identity": (2.0, 1.0), "gaussian": (3.0, 4.0)}
_SMALLEST_MULTIPLE = 0.004


def automatic_multiple(source: Measure, target: Measure, reference: str | None) -> float:
    """Return ε/s for a kind of map."""
    size = min(source.effective_size, target.effective_size)
    dimension = min(source.effective_dimension, target.effective_dimension)
    factor, largest = _RULES[reference]
    return float(min(largest, max(_SMALLEST_MULTIPLE, factor * size ** (-2 / (dimension + 2)))))
