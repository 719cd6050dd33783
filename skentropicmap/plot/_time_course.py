"""The picture of a time course."""

import itertools
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .._estimators.time_course import TimeCourse
from .._input.labels import Column, plain_label
from .._input.parameters import require
from .._utils.typing import Array
from ._axes import axes_or_new, plain_legend

# More types than this can't be told apart by colour.
_MOST_TYPES = 20
# A bar's width in steps, and the share of the height that goes to the gaps between types.
_BAR_WIDTH, _GAPS = 0.08, 0.15
# Thinner bands would not be seen.
_THINNEST = 1e-4


class TimeCourseDisplay:
    """The flow between types over time: a bar for each type, and a band for each transition.

    A bar's height is its type's share of the rows at that time. Each bar is divided among its bands
    by where the type goes, or came from, so the bands of a growing type widen.

    Parameters
    ----------
    flows : sequence of ndarray of shape (n_types, n_types)
        For each step, the mass that goes from each type to each type.
    shares : ndarray of shape (n_times, n_types)
        Each type's share at each time.
    times : sequence
        The names of the times.
    types : sequence
        The names of the types.

    Attributes
    ----------
    ax_ : matplotlib Axes
        The axes.
    figure_ : matplotlib Figure
        Their figure.
    bars_ : list of matplotlib BarContainer
        Each type's bars.
    bands_ : dict of matplotlib PolyCollection
        The bands, by the positions of the step, the earlier type and the later type.
    """

    def __init__(
        self, flows: Sequence[Array], shares: Array, times: Sequence[Any], types: Sequence[Any]
    ) -> None:
        self.flows, self.shares, self.times, self.types = flows, shares, times, types

    @classmethod
    def from_estimator(cls, course: TimeCourse, labels: Any, *, ax: Any = None) -> Self:
        """Draw a fitted time course.

        Parameters
        ----------
        course : fitted TimeCourse
            The course.
        labels : array-like of shape (n_samples,)
            The type of each of its rows, of at most 20 types.
        ax : matplotlib Axes, default=None
            Where to draw. By default, a new figure.

        Returns
        -------
        TimeCourseDisplay
            The display.
        """
        require(isinstance(course, TimeCourse), "course", course, "a fitted TimeCourse")
        check_is_fitted(course)
        types = list(map(plain_label, Column.read(labels, "labels").classes("labels")[0]))
        if len(types) > _MOST_TYPES:
            raise ValueError(
                f"labels has {len(types)} types, and only {_MOST_TYPES} can be told apart: merge "
                "the rare ones."
            )
        steps = itertools.pairwise(course.times_)
        flows = [np.asarray(course.transitions(labels, *step, normalize=None)) for step in steps]
        shares = np.asarray(course.composition(labels))
        return cls(flows, shares, list(course.times_), types).plot(ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw the display.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw. By default, a new figure.

        Returns
        -------
        TimeCourseDisplay
            This display.
        """
        ax, count = axes_or_new(ax), len(self.types)
        from matplotlib import colormaps

        colours = colormaps["tab10" if count <= 10 else "tab20"](np.arange(count))
        tops = np.cumsum(self.shares, axis=1) - self.shares + _GAPS * np.arange(count) / count
        self.bars_, self.bands_ = [], {}
        for k, name in enumerate(self.types):
            sizes = np.arange(len(tops)), self.shares[:, k], _BAR_WIDTH, tops[:, k]
            self.bars_.append(ax.bar(*sizes, color=colours[k], zorder=2))
            self.bars_[-1].set_label(str(name))

        along = np.linspace(0, 1, 40)
        bend = (1 - np.cos(np.pi * along)) / 2
        for step, flow in enumerate(self.flows):
            leaving = _edges(flow, self.shares[step], tops[step])
            arriving = _edges(flow.T, self.shares[step + 1], tops[step + 1])
            x = step + _BAR_WIDTH / 2 + (1 - _BAR_WIDTH) * along
            for i, j in np.argwhere(flow > _THINNEST).tolist():
                sides = (
                    leaving[i, j + k] + bend * (arriving[j, i + k] - leaving[i, j + k])
                    for k in (0, 1)
                )
                band = ax.fill_between(x, *sides, color=colours[i], alpha=0.35, linewidth=0)
                self.bands_[step, i, j] = band

        names = [
            np.datetime_as_string(t, "auto") if isinstance(t, np.datetime64) else str(t)
            for t in self.times
        ]
        ax.set_xticks(range(len(names)), names, parse_math=False, usetex=False)
        ax.set(xlabel="time", yticks=[], ylim=(1 + _GAPS, -0.02))
        ax.spines[["left", "right", "top"]].set_visible(False)
        plain_legend(ax, self.bars_, loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
        self.ax_, self.figure_ = ax, ax.figure
        return self


def _edges(flow: Array, heights: Array, tops: Array) -> Array:
    """Divide each type's bar in the proportions of its row."""
    totals = np.maximum(flow.sum(axis=1, keepdims=True), np.finfo(float).tiny)
    shares = np.pad(np.cumsum(flow, axis=1) / totals, [(0, 0), (1, 0)])
    return np.asarray(tops[:, None] + heights[:, None] * shares)
