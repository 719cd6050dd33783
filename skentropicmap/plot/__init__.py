"""Pictures of maps, searches and time courses, as scikit-learn Displays. They need matplotlib."""

from ._epsilon_curve import EpsilonCurveDisplay
from ._time_course import TimeCourseDisplay
from ._transport_map import TransportMapDisplay

__all__ = ["EpsilonCurveDisplay", "TimeCourseDisplay", "TransportMapDisplay"]
