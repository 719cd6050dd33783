"""Send many points through a function in chunks, which bounds the temporaries."""

from collections.abc import Callable
from typing import Any, NamedTuple

from .._utils.memory import dense_result
from .._utils.progress import Verbose, watching
from .._utils.typing import Array

ENTRIES_AT_ONCE = 2**20
_FEWEST_ROWS_AT_ONCE = 256
# A GPU gets at least this many entries. With one thread for a row it also needs so many rows, as
# long as they hold no more entries than the last.
_ENTRIES_FOR_A_GPU, _ROWS_FOR_A_GPU, _MOST_ENTRIES_FOR_A_GPU = 2**23, 2**15, 2**27
# So few entries are not worth watching.
_BRIEF_ENTRIES = 4096


class Chunks(NamedTuple):
    """One call of a method, whose name goes on its progress bar and in its errors."""

    method: str
    verbose: Verbose
    for_a_gpu: bool = False

    def map(
        self,
        function: Callable[[Array], Array],
        points: Array,
        shape: tuple[int, ...] | None = None,
        dtype: Any = None,
    ) -> Array:
        """Return a function of the points. By default it has their shape and dtype."""

        def fill(rows: Array, out: Array) -> None:
            out[:] = function(rows)

        return self.fill(fill, points, shape or points.shape, dtype or points.dtype)

    def fill(
        self,
        fill: Callable[[Array, Array], None],
        points: Array,
        shape: tuple[int, ...],
        dtype: Any,
        workspace: int = 0,
    ) -> Array:
        """The same for a function that writes in place, and needs `workspace` bytes."""
        cure = f"call {self.method} on fewer rows at a time"
        result = dense_result(shape, dtype, cure, workspace)
        width = max(points.shape[1], result[0].size)
        step = max(_FEWEST_ROWS_AT_ONCE, ENTRIES_AT_ONCE // width)
        if self.for_a_gpu:
            filling = min(_ROWS_FOR_A_GPU, _MOST_ENTRIES_FOR_A_GPU // width)
            step = max(step, _ENTRIES_FOR_A_GPU // width, filling)
        brief = len(points) * width < _BRIEF_ENTRIES
        with watching(self.verbose, self.method, brief=brief) as progress:
            for start in range(0, len(points), step):
                fill(points[start : start + step], result[start : start + step])
                progress.add(step / len(points))
        return result
