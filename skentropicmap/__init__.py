"""Optimal transport maps between two samples, as scikit-learn transformers."""

import importlib
import sys
from types import ModuleType

from ._estimators import scorer as _scorer
from ._estimators.averaged import AveragedMap
from ._estimators.batch_corrector import BatchCorrector, align
from ._estimators.entropic import EntropicMap
from ._estimators.gaussian import GaussianMap
from ._estimators.named_plan import TransportPlan
from ._estimators.search import TransportMapCV
from ._estimators.sinkhorn import SinkhornMap
from ._estimators.time_course import TimeCourse
from ._estimators.transformed import TransformedMap

__version__ = "0.1.0"
__all__ = [
    "AveragedMap",
    "BatchCorrector",
    "EntropicMap",
    "GaussianMap",
    "SinkhornMap",
    "TimeCourse",
    "TransformedMap",
    "TransportMapCV",
    "TransportPlan",
    "align",
]

_MODULES = ("datasets", "gaussian", "metrics", "model_selection", "plot", "preprocessing")

# A search that was pickled in format 1 names its scorer by this module.
sys.modules[f"{__name__}._scorer"] = _scorer


def _blank(name: str) -> object:
    """Begin to unpickle a map. Pickles call this, so that they name no module that could move."""
    return object.__new__(globals()[name])


def __getattr__(name: str) -> ModuleType:
    if name in _MODULES:
        return importlib.import_module(f".{name}", __name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
