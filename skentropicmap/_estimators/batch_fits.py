"""Fit the maps that take each batch of a table to a reference, or to a common centre."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from .._batches import MOST_LANDMARKS, Landmarks, counterpart_weights
from .._geometry.measure import Measure
from .._input.batches import NO_STRATUM, Batches
from .._input.labels import plain_label
from .._input.names import Index, index_at
from .._input.two_samples import TwoSamples
from .._utils.typing import Array
from .base import BaseMap, fit_on, images_of, traits_of

Group = tuple[int, int]
"""A batch and a stratum, by position. `NO_STRATUM` stands for the whole batch."""


class Move(NamedTuple):
    """How one group of rows is corrected."""

    map: BaseMap
    landmarks: Landmarks | None

    def __call__(self, points: Array, *, backward: bool = False) -> Array:
        images = images_of(self.map, points, "transform", backward=backward)
        if self.landmarks is None:
            return images
        rows, ends = self.landmarks[:2]
        return (Landmarks.of(ends, rows) if backward else self.landmarks).blend(points, images)


class _Side(NamedTuple):
    """Some of the table's rows, or the points of a centre, which are not in it."""

    points: Array
    rows: Array | None = None


class BatchFits:
    """One table's fits. `moves` and `weights` hold the results."""

    def __init__(
        self, estimator: BaseMap, table: Any, points: Array, index: Index, free: bool, seed: int
    ) -> None:
        self._estimator, self._table, self._points, self._index = estimator, table, points, index
        self._free, self._seed = free, seed
        self.moves: dict[Group, Move] = {}
        self.weights = np.zeros(len(points))

    def run(
        self,
        batches: Batches,
        home: int | None,
        for_new_rows: bool,
        report: Callable[[float], None],
    ) -> None:
        """Fit each stratum that batches share, and whole batches for all other rows."""
        if len(batches.names) == 1:
            self.weights[:] = 1.0
            return
        jobs = _shared_strata(batches, home)
        unserved = ~np.isin(batches.stratum, list(jobs))
        wanted = np.unique(batches.batch[unserved]).tolist()
        if for_new_rows or (wanted and home is None):
            wanted = range(len(batches.names))
        if set(wanted) - {home}:
            jobs[NO_STRATUM] = _whole_batches(batches, list(jobs), wanted, home)

        total = sum(len(rows) for members in jobs.values() for rows in members.values())
        for stratum, members in jobs.items():
            whole = stratum == NO_STRATUM
            # Strata say that the mixes may differ, so a map that ignores them must allow for that.
            free = self._free or (whole and batches.strata is not None)
            sides = {batch: _Side(self._points[rows], rows) for batch, rows in members.items()}
            target = self._centre(list(sides.values()), free) if home is None else sides.pop(home)
            for batch, source in sides.items():
                self.moves[batch, stratum], weights = self._fit(source, target, free)
                for rows, own in zip((source.rows, target.rows), weights, strict=True):
                    if rows is not None:
                        counted = own * unserved[rows] if whole else own
                        self.weights[rows] = np.maximum(self.weights[rows], counted)
                report(len(source.points) / total)

    def _fit(self, source: _Side, target: _Side, free: bool) -> tuple[Move, tuple[Array, Array]]:
        """Return the move from one side to another, and both sides' weights."""
        ends, backend = (source.points, target.points), traits_of(self._estimator).backend
        weights = counterpart_weights(*ends, backend, self._seed) if free else (None, None)
        first, second = (
            None if side.rows is None else index_at(self._index, side.rows)
            for side in (source, target)
        )
        samples = TwoSamples(*ends, *weights, table=self._table, indexes=(first, second))
        fitted, landmarks = fit_on(clone(self._estimator), samples), None
        if weights[0] is not None:
            some = self._some(source.points[weights[0] > 0], MOST_LANDMARKS)
            landmarks = Landmarks.of(some, images_of(fitted, some, "fit"))
        return Move(fitted, landmarks), samples.row_weights()

    def _centre(self, sides: list[_Side], free: bool) -> _Side:
        """Return points that each lie at the mean of their counterparts in all batches.

        The batches are moved onto the largest, whose points are then sent back to each.
        """
        pivot, *others = sorted(sides, key=lambda side: -len(side.points))
        moves = [(self._fit(side, pivot, free)[0], side.points) for side in others]
        centre = pivot.points
        if free:  # the others may hold populations that the largest lacks
            pooled = np.concatenate([centre, *(move(points) for move, points in moves)])
            centre = self._some(pooled, len(centre))
        shift = sum(len(points) * (move(centre, backward=True) - centre) for move, points in moves)
        return _Side(centre + shift / sum(len(side.points) for side in sides))

    def _some(self, points: Array, count: int) -> Array:
        """Draw distinct points, whatever order they came in."""
        measure, point_of_row = Measure.from_rows(points)
        first_rows = np.unique(point_of_row, return_index=True)[1]
        return points[first_rows[measure.shuffled(self._seed)[:count]]]


def _shared_strata(batches: Batches, home: int | None) -> dict[int, dict[int, Array]]:
    """Return each batch's rows in each stratum that has something to map onto."""
    strata: dict[int, dict[int, Array]] = {}
    for (batch, stratum), rows in batches.groups().items():
        strata.setdefault(stratum, {})[batch] = rows
    return {
        stratum: members
        for stratum, members in strata.items()
        if stratum != NO_STRATUM and len(members) > 1 and (home is None or home in members)
    }


def _whole_batches(
    batches: Batches, shared: list[int], wanted: Iterable[int], home: int | None
) -> dict[int, Array]:
    """Return some batches' rows, and the reference's, without strata that have no counterpart."""
    at_home = batches.batch == home
    # A row of the reference without a stratum could be of any.
    eligible = np.isin(batches.stratum, [*shared, NO_STRATUM]) | at_home
    eligible |= NO_STRATUM in batches.stratum[at_home]
    members = {k: np.flatnonzero(eligible & (batches.batch == k)) for k in wanted}
    for batch, rows in members.items():
        if not len(rows):
            others = "the other batches have" if home is None else "the reference has"
            raise ValueError(
                f"Of the strata in batch {plain_label(batches.names[batch])!r}, {others} none: "
                "spell the labels in within alike, or leave within out."
            )
    return members if home is None else members | {home: np.flatnonzero(at_home)}
