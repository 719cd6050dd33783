"""The `dask` backend: the source in shards, one for each thread of the client's workers.

Points are sent once. A sweep sends each shard the bias, and gets back its sums.
"""

from collections.abc import Callable
from concurrent.futures import CancelledError
from typing import Any

import distributed
import numpy as np

from .._utils.typing import Array
from .protocol import Averager, Backend, Draw, Logits, Pairs, Sample, Sweep, Unavailable

LocalBackend = Callable[[int, int, int], Backend]

_LOST_WORKER = (CancelledError, distributed.KilledWorker, OSError, TimeoutError)
_ATTEMPTS = 4


class _Shard:
    """Some rows and all columns. The worker that holds them binds them to its best engine."""

    def __init__(self, x: Array, y: Array, local: LocalBackend) -> None:
        self._parts = x, y, local
        self._pairs: Pairs | None = None

    def run(self, method: str, arguments: tuple[Any, ...]) -> Any:
        if self._pairs is None:
            x, y, local = self._parts
            self._pairs = local(len(x), *y.shape).bind(x, y)
        return getattr(self._pairs, method)(*arguments)

    def __reduce__(self) -> tuple[Any, ...]:
        return _Shard, self._parts

    def __sizeof__(self) -> int:
        # The scheduler sends a task to where its large input is.
        return int(self._parts[0].nbytes + self._parts[1].nbytes)


class _Pairs:
    def __init__(self, client: Any, x: Array, y: Array, local: LocalBackend) -> None:
        self._client, self._x, self._y, self._local = client, x, y, local
        self._shards: list[tuple[slice, Any, str]] = []

    def log_sums(self, logits: Logits) -> tuple[Array, Array]:
        lse, lost = zip(*self._run("log_sums", lambda rows: (logits,)), strict=True)
        return np.concatenate(lse), np.concatenate(lost)

    def sweep(
        self, logits: Logits, log_mass: Array, damping: float, draw: Draw | None = None
    ) -> Sweep:
        def arguments(rows: slice) -> tuple[Any, ...]:
            own = draw and draw._replace(seed=draw.seed + rows.start)
            return logits, log_mass[rows], damping, own

        lse, mass, overlap, lost, samples = zip(*self._run("sweep", arguments), strict=True)
        sample = Sample(*map(np.concatenate, zip(*samples, strict=True))) if draw else None
        sums = np.sum(mass, 0), np.sum(overlap, 0)
        return Sweep(np.concatenate(lse), *sums, np.concatenate(lost), sample)

    def _run(self, method: str, arguments: Callable[[slice], tuple[Any, ...]]) -> list[Any]:
        """Run a reduction on each shard. If a worker dies, deal the rows out again."""
        for _ in range(_ATTEMPTS - 1):
            try:
                return self._gather(method, arguments)
            except _LOST_WORKER:
                self._shards = []
        return self._gather(method, arguments)

    def _gather(self, method: str, arguments: Callable[[slice], tuple[Any, ...]]) -> list[Any]:
        self._shards = self._shards or self._scatter()
        futures = [
            self._client.submit(
                _Shard.run,
                shard,
                method,
                arguments(rows),
                workers=[worker],
                allow_other_workers=True,
                pure=False,
            )
            for rows, shard, worker in self._shards
        ]
        return list(self._client.gather(futures))

    def _scatter(self) -> list[tuple[slice, Any, str]]:
        self._client.wait_for_workers(1, timeout=60)
        threads, n = self._client.nthreads(), len(self._x)
        seats = [worker for worker in sorted(threads) for _ in range(threads[worker])][:n]
        shards = []
        for k, worker in enumerate(seats):
            rows = slice(k * n // len(seats), (k + 1) * n // len(seats))
            shard = _Shard(self._x[rows], self._y, self._local)
            shards.append((rows, self._client.scatter(shard, workers=[worker], hash=False), worker))
        return shards


class DaskBackend:
    """Sweeps on the current client's cluster. Averages run wherever their rows are."""

    name = "dask"
    on_gpu = False

    def __init__(self, local: LocalBackend) -> None:
        self._local = local
        try:
            self._client = distributed.default_client()
        except ValueError as error:
            raise Unavailable(
                "there is no Dask client: start one with `client = dask.distributed.Client()`"
            ) from error

    def bind(self, x: Array, y: Array) -> Pairs:
        return _Pairs(self._client, x, y, self._local)

    def averager(self, y: Array, logits: Logits, values: Array) -> Averager:
        return self._local(len(y), *y.shape).averager(y, logits, values)
