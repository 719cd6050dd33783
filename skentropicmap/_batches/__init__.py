"""What batch correction adds to a map: which rows have counterparts, and how the rest move."""

from .counterparts import counterpart_weights
from .neighbours import MOST_LANDMARKS, Landmarks

__all__ = ["MOST_LANDMARKS", "Landmarks", "counterpart_weights"]
