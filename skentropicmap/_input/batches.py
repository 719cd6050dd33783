"""Read each row's batch and stratum, and group the rows by them."""

from typing import Any, NamedTuple

import numpy as np

from .._utils.typing import Array
from .labels import Column, Labels, listed, plain_label, position_of
from .names import Index

NO_STRATUM = -1


class Batches(NamedTuple):
    """The labels that occur, and each row's position among them."""

    names: Array
    batch: Array
    strata: Array | None
    """None where the caller gave none."""
    stratum: Array
    """`NO_STRATUM` for a row that has none."""

    @classmethod
    def read(cls, batch: Any, within: Any, index: Index, count: int) -> "Batches":
        if batch is None:
            raise ValueError(
                "batch is missing: pass each row's batch, as batch=labels. In a Pipeline, first "
                "call sklearn.set_config(enable_metadata_routing=True)."
            )
        names, codes, _ = Labels.read(batch, "batch", index, count, "Z")
        strata, stratum = None, np.full(count, NO_STRATUM)
        if within is not None:
            column = Column.of_rows(within, "within", index, count, "Z")
            strata, stratum[column.known], _ = Labels.of(column, "within")
        return cls(names, codes, strata, stratum)

    def as_seen(self, names: Array, strata: Array | None) -> "Batches":
        """Count among the labels of a fit. A stratum that it didn't see counts as none."""
        batches = [position_of(name, names) for name in self.names]
        if None in batches:
            unknown = plain_label(self.names[batches.index(None)])
            raise ValueError(
                f"batch has the unknown label {unknown!r}, and the fit saw only {listed(names)}: "
                "fit again, with rows of that batch. With a named reference, the other batches "
                "keep their corrections."
            )
        if strata is None and self.strata is not None:
            raise ValueError("The fit had no strata: leave within out, or pass it to fit too.")
        stratum = self.stratum
        if strata is not None and self.strata is not None:
            found = (position_of(name, strata) for name in self.strata)
            stratum = np.array([*(NO_STRATUM if k is None else k for k in found), NO_STRATUM])
            stratum = stratum[self.stratum]
        return Batches(names, np.array(batches)[self.batch], strata, stratum)

    def groups(self) -> dict[tuple[int, int], Array]:
        """Return the rows of each batch and stratum that occur together."""
        order = np.lexsort((self.stratum, self.batch))
        keys = np.c_[self.batch, self.stratum][order]
        starts = np.flatnonzero(np.diff(keys, axis=0).any(axis=1)) + 1
        firsts = keys[np.r_[0, starts]].tolist()
        return dict(zip(map(tuple, firsts), np.split(order, starts), strict=True))

    def label(self, batch: int, stratum: int) -> Any:
        """Return a group's name: its batch, with its stratum or None if there are strata."""
        name = plain_label(self.names[batch])
        if self.strata is None:
            return name
        return name, None if stratum == NO_STRATUM else plain_label(self.strata[stratum])
