"""The paper's synthetic benchmarks, with their true maps, and a single-cell time course."""

from ._cite import fetch_cite
from ._synthetic import TransportBenchmark, make_concentrated_gaussian, make_cube, make_elliptical

__all__ = [
    "TransportBenchmark",
    "fetch_cite",
    "make_concentrated_gaussian",
    "make_cube",
    "make_elliptical",
]
