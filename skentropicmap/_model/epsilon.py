"""The rule behind `epsilon="auto"`."""

from .._measure import Measure


def automatic_multiple(source: Measure, target: Measure, reference: str | None) -> float:
    """Return ε/s for a kind of map."""
    size, d = min(source.effective_size, target.effective_size), source.unit.shape[1]
    entropic = min(0.25, max(0.01, 0.5 * size ** (-2 / (d + 2))))
    return float(entropic if reference is None else 4 * entropic)
