"""Read each row's time, and place other times among them."""

import datetime
from typing import Any, NamedTuple

import numpy as np

from .._utils.typing import Array
from .labels import Labels, listed, position_of
from .names import Index
from .parameters import is_number

_DAY = np.timedelta64(1, "D")
# Beyond this, times that mostly have one row each are taken for a continuous quantity.
_ALWAYS_ALLOWED_TIMES = 20


class Timeline(NamedTuple):
    """The times that occur, in order, and the one of each row."""

    times: Array
    clock: Array
    """The same as numbers: dates count in days, and other ordered labels in steps."""
    codes: Array

    @classmethod
    def read(cls, time: Any, index: Index, count: int) -> "Timeline":
        times, codes, ordered = Labels.read(time, "time", index, count, "Z")
        if len(times) < 2:
            raise ValueError(f"time has only {listed(times)}: pass rows of at least two times.")
        if len(times) > max(_ALWAYS_ALLOWED_TIMES, count / 2):
            raise ValueError(
                f"time has {len(times):,} distinct values for {count:,} rows, and a course needs a "
                "sample at each time: group them first, as np.digitize or pd.qcut does."
            )
        times = _native(times)
        clock = _readings(times)
        if ordered and (clock is None or (np.diff(clock) <= 0).any()):
            return cls(times, np.arange(len(times), dtype=float), codes)
        if clock is None:
            raise ValueError(
                f"The times {listed(times)} have no natural order: pass numbers, dates, or an "
                "ordered categorical."
            )
        if not np.isfinite(clock).all():
            raise ValueError("time contains infinity: drop those rows.")
        order = np.argsort(clock)
        return cls(times[order], clock[order], np.argsort(order)[codes])

    def at(self, step: int) -> Array:
        """Return a mask of the rows of one time."""
        return np.asarray(self.codes == step)

    def step_of(self, time: Any, name: str) -> int:
        """Return the position of one of the times."""
        return Labels(self.times, self.codes, True).find(time, name)

    def span(self, start: Any, end: Any) -> tuple[int, int]:
        """Return the positions of two of the times, of which the second must be later."""
        first, last = self.step_of(start, "start"), self.step_of(end, "end")
        if first >= last:
            raise ValueError(
                f"start={start!r} must come before end={end!r}. To look back in time, swap them "
                "and pass normalize='target'."
            )
        return first, last

    def place_of(self, time: Any, name: str) -> float:
        """Return where any time lies: 1.25 is a quarter of the way from the second to the third."""
        if (step := position_of(time, self.times)) is not None:
            return float(step)
        reading = None
        if self.times.dtype.kind in "mM" and not is_number(time):
            reading = _readings(np.array([time], self.times.dtype.kind + "8[us]"))
        elif self.times.dtype.kind in "iuf" and is_number(time):
            reading = np.array([time], float)
        elif getattr(time, "tzinfo", None) is not None:
            reading = _readings(np.array([time], object))
        own = _readings(self.times)
        if reading is None or own is None or (np.diff(own) <= 0).any():
            return float(self.step_of(time, name))
        if not own[0] <= reading[0] <= own[-1]:
            raise ValueError(
                f"{name}={time!r} is outside the course: pass a time from {self.times[0]} to "
                f"{self.times[-1]}."
            )
        return float(np.interp(reading[0], own, np.arange(len(own))))


def _native(times: Array) -> Array:
    """Return numbers, dates and durations that are held as objects in NumPy's own dtypes."""
    if times.dtype != object:
        return times
    for kind, dtype in [(datetime.date, "M8[us]"), (datetime.timedelta, "m8[us]")]:
        if all(isinstance(time, kind) and getattr(time, "tzinfo", None) is None for time in times):
            return times.astype(dtype)
    return np.array(times.tolist()) if all(map(is_number, times)) else times


def _readings(times: Array) -> Array | None:
    """Return times as numbers, if they are any."""
    if times.dtype.kind == "M":
        times = times - np.datetime64(0, "D")
    if times.dtype.kind == "m":
        return np.asarray(times / _DAY)
    if all(isinstance(time, datetime.datetime) for time in times):  # with a time zone
        return np.array([time.timestamp() for time in times]) / 86_400
    return times.astype(float) if times.dtype.kind in "iuf" else None
