"""What a backend offers: reductions over the pairs of rows xᵢ and columns yⱼ.

A pair's logit is zᵢⱼ = scale·⟨xᵢ, yⱼ⟩ + biasⱼ, a row's log-sum-exp is lseᵢ = log Σⱼ exp zᵢⱼ,
and its conditional is pᵢⱼ = exp(zᵢⱼ − lseᵢ). Arguments and results are finite, C-ordered
float64 NumPy arrays, whatever the precision of the arithmetic.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np

from .._utils.typing import Array

HEAVIEST_LOG_MASS = 20.0
# A pair's exponential and sums cost about as much as this many multiply-adds.
_WORK_BESIDE_THE_PRODUCT = 16


class Logits(NamedTuple):
    """The logits' parameters, and how exactly to compute with them."""

    scale: float
    bias: Array
    dtype: type
    floor: Array | None = None
    """Pairs with log pᵢⱼ < floorⱼ are negligible. A sweep bounds what it left out in `lost`."""
    often: bool = True
    """Whether many sweeps will follow near these logits, so that keeping their terms may pay."""


class Draw(NamedTuple):
    """A request for a `Sample`."""

    width: int
    """The most pairs to keep for each row."""
    seed: int


class Sample(NamedTuple):
    """A sparse random copy of the conditionals, which is right on average."""

    columns: Array
    """An (n, width) array of int32."""
    estimates: Array
    """Each pair's pᵢⱼ over the chance that it had of being kept, in float32."""
    counts: Array
    """How many of each row's entries are in use: at least one."""

    @classmethod
    def empty(cls, n: int, width: int) -> "Sample":
        """Allocate a sample."""
        return cls(
            np.empty((n, width), np.int32), np.empty((n, width), np.float32), np.empty(n, np.int32)
        )


class Sweep(NamedTuple):
    """One Sinkhorn iteration's sums, in which row i has mass wᵢ."""

    lse: Array
    mass: Array
    """Σᵢ wᵢ pᵢⱼ, which may underflow."""
    overlap: Array
    """Σᵢ wᵢ pᵢⱼ², to a few digits: mass − overlap is the diagonal of the Hessian."""
    lost: Array
    """A bound on the probability that each row lost with the pairs left out."""
    sample: Sample | None = None


class Kept(NamedTuple):
    """Some entries of some rows of a matrix, row after row."""

    rows: Array
    counts: Array
    columns: Array
    values: Array


class Job(NamedTuple):
    """What an engine is about to be asked, so that the quickest can be found."""

    x: Array
    y: Array
    logits: Callable[[type], Logits]
    """Typical logits, in a precision. Only a job that is timed needs them."""
    dtype: type
    sweeps: float = 0
    """About how many sweeps it takes, or 0 if it is one pass of an `Averager`."""
    width: int = 0
    """The number of values that it averages."""

    @classmethod
    def at(cls, x: Array, y: Array, logits: Logits, sweeps: float = 0, width: int = 0) -> "Job":
        """Describe a job whose logits are at hand."""
        return cls(x, y, lambda dtype: logits._replace(dtype=dtype), logits.dtype, sweeps, width)

    @property
    def passes(self) -> float:
        return self.sweeps or 1

    @property
    def work(self) -> float:
        return self.passes * work(len(self.x), len(self.y), self.y.shape[1] + self.width)


class Pairs(Protocol):
    """Two point sets, held wherever and in whatever order suits the backend."""

    def log_sums(self, logits: Logits) -> tuple[Array, Array]:
        """Return `lse` and `lost`, without the column sums."""

    def sweep(
        self, logits: Logits, log_mass: Array, damping: float, draw: Draw | None = None
    ) -> Sweep:
        """Sum over rows and columns, with log wᵢ = log_massᵢ + damping·lseᵢ, up to the heaviest."""


class Averager(Protocol):
    """Columns and their values, ready for any rows. Many threads may call it at once."""

    def __call__(self, x: Array) -> tuple[Array, Array]:
        """Return lseᵢ and Σⱼ pᵢⱼ·valuesⱼ."""


class Backend(Protocol):
    """An engine for the reductions."""

    name: str
    on_gpu: bool
    lead: float
    """About how many times sooner than this machine's CPU it ends a pass."""

    def bind(self, x: Array, y: Array) -> Pairs:
        """Prepare to sweep the same pairs many times."""

    def averager(self, y: Array, logits: Logits, values: Array) -> Averager:
        """Prepare to average an (m, k) array of values, which may be `y` itself."""


class HostBackend(Backend, Protocol):
    """An engine that works in this process's memory, and so can also pick out single pairs."""

    def bind_sample(self, sample: Sample, bias: Array) -> Pairs:
        """Prepare to sweep pairs whose logits are log(estimateᵢⱼ) at this bias."""

    def select(self, x: Array, y: Array, logits: Logits, count: int) -> tuple[Array, Array]:
        """Return each row's `count` highest logits, in descending order, and their columns."""

    def draw(self, x: Array, y: Array, logits: Logits, levels: Array) -> Array:
        """Return a column from each row's conditional, given uniform random levels."""

    def fill(self, x: Array, y: Array, logits: Logits, offsets: Array, out: Array) -> None:
        """Write exp(zᵢⱼ + offsetᵢ) to a C-ordered array. A bias or an offset may be −∞."""

    def heaviest(
        self,
        x: Array,
        y: Array,
        logits: Logits,
        offsets: Array,
        limits: tuple[float, int],
        take: Callable[[Kept], None],
    ) -> None:
        """Hand over the fewest of those that hold a share of each row, up to a number."""

    def heaviest_of(self, dense: Array, rows: Array, limits: tuple[float, int]) -> Kept:
        """Do the same for rows that are written out."""

    def times_sparse(self, dense: Array, values: Any, out: Array) -> None:
        """Write the product of an array and a float64 matrix in CSC form."""


class Unavailable(RuntimeError):
    """A backend can't run here. The message gives the cause and the cure."""


def work(n: int, m: int, d: int) -> int:
    """Return about how many multiply-adds a pass over the pairs takes."""
    return n * m * (d + _WORK_BESIDE_THE_PRODUCT)
