"""A GPU that `backend="auto"` chose. The CPU takes over the passes that it can't do well."""

import functools
from collections.abc import Callable
from typing import TypeVar

from .._utils.typing import Array
from .loading import host_backend, warn_of_an_unused_gpu
from .protocol import Averager, Backend, Draw, Logits, Pairs, Sweep

Result = TypeVar("Result")


def _once_each(prepare: Callable[[Backend], Result]) -> Callable[..., Result]:
    """An engine is prepared only when its turn comes."""
    return functools.cache(prepare)


class WithFallback:
    """A GPU's engine, in the precisions that suit it and until it fails, as for lack of memory."""

    on_gpu = True

    def __init__(self, gpu: Backend, lead: float, suits: Callable[[type], bool]) -> None:
        self.name, self.lead = gpu.name, lead
        self._gpu, self._suits, self._has_failed = gpu, suits, False

    def bind(self, x: Array, y: Array) -> Pairs:
        return _Pairs(self, _once_each(lambda engine: engine.bind(x, y)))

    def averager(self, y: Array, logits: Logits, values: Array) -> Averager:
        ready = _once_each(lambda engine: engine.averager(y, logits, values))
        return lambda x: self.run(logits, lambda engine: ready(engine)(x))

    def run(self, logits: Logits, reduction: Callable[[Backend], Result]) -> Result:
        if not self._has_failed and self._suits(logits.dtype):
            try:
                return reduction(self._gpu)
            except Exception as error:
                self._has_failed = True
                warn_of_an_unused_gpu(f"{self.name} failed ({error!r})", "Numba")
        return reduction(host_backend())


class _Pairs:
    def __init__(self, backend: WithFallback, bound: Callable[[Backend], Pairs]) -> None:
        self._run, self._bound = backend.run, bound

    def log_sums(self, logits: Logits) -> tuple[Array, Array]:
        return self._run(logits, lambda engine: self._bound(engine).log_sums(logits))

    def sweep(
        self, logits: Logits, log_mass: Array, damping: float, draw: Draw | None = None
    ) -> Sweep:
        arguments = logits, log_mass, damping, draw
        return self._run(logits, lambda engine: self._bound(engine).sweep(*arguments))
