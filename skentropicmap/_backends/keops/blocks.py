"""Shape the formulas so that a GPU's blocks have enough threads.

Each thread of a block holds one column's variables in shared memory, so wide columns leave few
threads. KeOps cuts a scalar product into chunks, but only in some dimensions, and only if the
formula names it once and names its operands nowhere else.
"""

import numpy as np

from ..._utils.typing import Array
from ..protocol import Unavailable
from ..row_slices import MOST_ENTRIES

_SHARED_BYTES, _FEWEST_THREADS = 49_152, 64
# A point leaves room for this many other numbers: its bias, and keys or values.
_BESIDE_A_POINT = 32


def _room(dtype: type) -> int:
    """Return how many numbers a column may have."""
    return _SHARED_BYTES // _FEWEST_THREADS // np.dtype(dtype).itemsize


def _is_chunked(d: int) -> bool:
    from keopscore.config import chunks

    return d >= chunks.dim_treshold_chunk or d in chunks.specdims_use_chunk


def _held(d: int) -> int:
    """Return how many of a point's features are in shared memory at once."""
    from keopscore.config import chunks

    return chunks.dimchunk if _is_chunked(d) else d


def padded(points: Array, dtype: type) -> Array:
    """Add features of 0 up to a dimension that is chunked, if the rest would lack room."""
    n, d = points.shape
    wider = d
    while _held(wider) > _room(dtype) - _BESIDE_A_POINT:
        wider += 1
    if n * wider > MOST_ENTRIES:
        raise Unavailable(
            f"KeOps can't hold {n:,} × {d:,} numbers in one array: use fewer features or rows, or "
            "backend='triton' or 'numba'"
        )
    return points if wider == d else np.pad(points, [(0, 0), (0, wider - d)])


def value_slices(width: int, d: int, dtype: type) -> list[slice]:
    """Cut values into the fewest slices that fit beside the padded points and the bias.

    They overlap so as to have one width, for which KeOps compiles once.
    """
    count = -(-width // (_room(dtype) - _held(d) - 1))
    starts = [k * width // count for k in range(count)]
    return [slice(start, start + -(-width // count)) for start in starts]


def can_average_itself(d: int) -> bool:
    """Tell whether points can be their own values, which then need no room."""
    return not _is_chunked(d)
