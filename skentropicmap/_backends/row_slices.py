"""What the engines that work on slices of rows share."""

import itertools
from typing import Any

from .protocol import HEAVIEST_LOG_MASS, work

# A call's work keeps it short enough for Ctrl-C, but it has enough rows to fill the processor.
_WORK_OF_A_CALL, _FEWEST_ROWS = {True: 2e12, False: 2e9}, {True: 2**17, False: 16}
# KeOps counts an array's entries in 32 bits.
MOST_ENTRIES = 2**31 - 1


def log_row_masses(log_mass: Any, damping: float, lse: Any) -> Any:
    """Return a sweep's log wᵢ, from arrays or from tensors."""
    return (log_mass + damping * lse).clip(None, HEAVIEST_LOG_MASS)


def row_slices(rows: int, columns: tuple[int, ...], on_gpu: bool) -> list[slice]:
    """Cut rows into equal calls, given the shape of the columns."""
    m, d = columns
    most = max(_FEWEST_ROWS[on_gpu], int(_WORK_OF_A_CALL[on_gpu] / work(1, m, d)))
    calls = max(1, -(-rows // min(most, MOST_ENTRIES // max(d, 256))))
    ends = [k * rows // calls for k in range(calls + 1)]
    return list(itertools.starmap(slice, itertools.pairwise(ends)))
