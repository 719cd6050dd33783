"""Optimal transport maps between two samples, as scikit-learn transformers."""

import importlib
from types import ModuleType

from ._maps.batches import align
from ._maps.entropic import EntropicMap, SinkhornMap
from ._maps.gaussian import GaussianMap
from ._maps.search import TransportMapCV
from ._maps.transformed import TransformedMap

__version__ = "0.1.0"
__all__ = ["EntropicMap", "GaussianMap", "SinkhornMap", "TransformedMap", "TransportMapCV", "align"]

_MODULES = ("datasets", "gaussian", "metrics", "model_selection", "plot", "preprocessing")

# Pickles name a class by its module. The public name is the one that never moves.
for _name in __all__:
    globals()[_name].__module__ = __name__


def __getattr__(name: str) -> ModuleType:
    if name in _MODULES:
        return importlib.import_module(f".{name}", __name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
