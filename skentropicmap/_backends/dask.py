"""The `dask` backend: the source in shards, one for each thread of the client's workers.

Points are sent once. A sweep sends each shard the bias, and gets back its sums.
"""

import os
import socket
from collections.abc import Callable
from concurrent.futures import CancelledError
from typing import Any

import distributed
import numpy as np

from .._utils.typing import Array
from .automatic import quickest
from .protocol import Averager, Draw, Job, Logits, Pairs, Sample, Sweep, Unavailable

_LOST_WORKER = (CancelledError, distributed.KilledWorker, OSError, TimeoutError)
_ATTEMPTS = 4
# A shard isn't told how many sweeps will come, and counts on this many.
_USUAL_SWEEPS = 8


class _Shard:
    """Some rows and all columns. The worker that holds them binds them to its best engine."""

    def __init__(self, x: Array, y: Array, place: float) -> None:
        self._parts = x, y, place
        self._pairs: Pairs | None = None

    def run(self, method: str, arguments: tuple[Any, ...]) -> Any:
        if self._pairs is None:
            x, y, place = self._parts
            job = Job.at(x, y, arguments[0], sweeps=_USUAL_SWEEPS)
            self._pairs = quickest(job, place).bind(x, y)
        return getattr(self._pairs, method)(*arguments)

    def __reduce__(self) -> tuple[Any, ...]:
        return _Shard, self._parts

    def __sizeof__(self) -> int:
        # The scheduler sends a task to where its large input is.
        return int(self._parts[0].nbytes + self._parts[1].nbytes)


class _Pairs:
    def __init__(self, client: Any, x: Array, y: Array) -> None:
        self._client, self._x, self._y = client, x, y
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
        views = self._client.run(_view_of_the_gpus, workers=sorted(set(seats)))
        places, shards = _places([views[worker] for worker in seats]), []
        for k, worker in enumerate(seats):
            rows = slice(k * n // len(seats), (k + 1) * n // len(seats))
            shard = _Shard(self._x[rows], self._y, places[k])
            shards.append((rows, self._client.scatter(shard, workers=[worker], hash=False), worker))
        return shards


def _view_of_the_gpus() -> tuple[str, str | None]:
    return socket.gethostname(), os.environ.get("CUDA_VISIBLE_DEVICES")


def _places(views: list[Any]) -> list[float]:
    """Spread the shards that see the same GPUs evenly from 0 to 1.

    dask-cuda shows each worker its own GPU first, so there each shard is alone, and gets 0.
    """
    return [views[:k].count(view) / views.count(view) for k, view in enumerate(views)]


class DaskBackend:
    """Sweeps on the current client's cluster. Averages run wherever their rows are."""

    name = "dask"
    on_gpu = False
    lead = 1.0

    def __init__(self) -> None:
        try:
            self._client = distributed.default_client()
        except ValueError as error:
            raise Unavailable(
                "there is no Dask client: start one with `client = dask.distributed.Client()`"
            ) from error

    def bind(self, x: Array, y: Array) -> Pairs:
        return _Pairs(self._client, x, y)

    def averager(self, y: Array, logits: Logits, values: Array) -> Averager:
        ready: dict[str, Averager] = {}

        def average(x: Array) -> tuple[Array, Array]:
            engine = quickest(Job.at(x, y, logits, width=values.shape[1]))
            if engine.name not in ready:
                ready[engine.name] = engine.averager(y, logits, values)
            return ready[engine.name](x)

        return average
