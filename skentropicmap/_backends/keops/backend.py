"""The reductions as KeOps formulas."""

import functools
import importlib.util
from collections.abc import Iterator
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from ..._utils.typing import Array
from ..protocol import Averager, Draw, Logits, Pairs, Sample, Sweep
from ..row_slices import row_masses, row_slices
from .bindings import Binding, NumpyBinding, TorchBinding
from .sampling import draw_sample
from .startup import exclusive, import_pykeops

# Wider weighted averages spill a GPU's registers.
_VALUES_AT_ONCE = 32


def _symbolic(binding: Binding, x: Any, y: Any, logits: Logits, bias: Any) -> Any:
    """Return the logits as a formula. The scale is a parameter, so a new ε compiles nothing."""
    lazy = binding.lazy
    scale = lazy(binding.put(np.array([logits.scale]), logits.dtype))
    return scale * (lazy(x, axis=0) | lazy(y, axis=1)) + lazy(bias, axis=1)


class _Pairs:
    def __init__(self, backend: "KeOpsBackend", x: Array, y: Array) -> None:
        self._backend, self._points = backend, (x, y)
        self._dtype: type | None = None

    def log_sums(self, logits: Logits) -> tuple[Array, Array]:
        binding, lse = self._backend.binding, np.empty(len(self._points[0]))
        for rows, z in self._slices(logits):
            with self._backend.running("log sums", self._points[1], logits):
                lse[rows] = binding.get(z.logsumexp(axis=1))[:, 0]
        return lse, np.zeros(len(lse))

    def sweep(
        self, logits: Logits, log_mass: Array, damping: float, draw: Draw | None = None
    ) -> Sweep:
        binding = self._backend.binding
        lse, sums = np.empty(len(log_mass)), np.zeros((len(logits.bias), 2))
        sample = Sample.empty(len(lse), draw.width) if draw else None
        for rows, z in self._slices(logits):
            with self._backend.running("sweep", self._points[1], logits):
                held_lse = z.logsumexp(axis=1)
                lse[rows] = binding.get(held_lse)[:, 0]
                mass = row_masses(log_mass[rows], damping, lse[rows])
                # Rounding can lift a logit above its row's log-sum-exp.
                surprise = (binding.lazy(held_lse, axis=0) - z).relu()
                # p and p² from one mention of z. Only then does KeOps cut a long scalar product
                # into chunks; uncut, a GPU's block has no threads left above 12,286 features.
                powers = binding.lazy(binding.put(np.array([-1, -2]), logits.dtype))
                row_mass = binding.lazy(binding.put(mass[:, None], logits.dtype), axis=0)
                sums += binding.get((row_mass * (powers * surprise).exp()).sum(axis=0))
            if draw and sample:
                with self._backend.running(f"draw of {draw.width}", self._points[1], logits):
                    part = Sample(*(array[rows] for array in sample))
                    draw_sample(binding, surprise, logits, draw.seed + rows.start, part)
        return Sweep(lse, sums[:, 0].copy(), sums[:, 1].copy(), np.zeros(len(lse)), sample)

    def _slices(self, logits: Logits) -> Iterator[tuple[slice, Any]]:
        binding = self._backend.binding
        if logits.dtype is not self._dtype:
            self._held = [binding.put(points, logits.dtype) for points in self._points]
            self._dtype = logits.dtype
        (x, y), bias = self._held, binding.put(logits.bias[:, None], logits.dtype)
        for rows in row_slices(len(x), y.shape, self._backend.on_gpu):
            yield rows, _symbolic(binding, x[rows], y, logits, bias)


class _Averager:
    def __init__(self, backend: "KeOpsBackend", y: Array, logits: Logits, values: Array) -> None:
        self._backend, self._logits, self._width = backend, logits, values.shape[1]
        put = functools.partial(backend.binding.put, dtype=logits.dtype)
        self._y, self._bias = put(y), put(logits.bias[:, None])
        starts = range(0, self._width, _VALUES_AT_ONCE)
        self._values = {k: put(values[:, k : k + _VALUES_AT_ONCE]) for k in starts}

    def __call__(self, x: Array) -> tuple[Array, Array]:
        binding, logits = self._backend.binding, self._logits
        lse, out = np.empty(len(x)), np.empty((len(x), self._width))
        for rows in row_slices(len(x), self._y.shape, self._backend.on_gpu):
            z = _symbolic(binding, binding.put(x[rows], logits.dtype), self._y, logits, self._bias)
            with self._backend.running(f"average of {self._width}", x, logits):
                lse[rows] = binding.get(z.logsumexp(axis=1))[:, 0]
                for k, values in self._values.items():
                    average = z.sumsoftmaxweight(binding.lazy(values, axis=1), axis=1)
                    out[rows, k : k + _VALUES_AT_ONCE] = binding.get(average)
        return lse, out


class KeOpsBackend:
    """KeOps, through torch where that can hold the points on the GPU, else through NumPy."""

    name = "keops"

    def __init__(self, torch_device: str | None = None) -> None:
        self.on_gpu = bool(import_pykeops().config.gpu_available)
        if self.on_gpu and torch_device is None and importlib.util.find_spec("torch"):
            import torch

            torch_device = "cuda" if torch.cuda.is_available() else None
        self.binding: Binding = TorchBinding(torch_device) if torch_device else NumpyBinding()

    def bind(self, x: Array, y: Array) -> Pairs:
        return _Pairs(self, x, y)

    def averager(self, y: Array, logits: Logits, values: Array) -> Averager:
        return _Averager(self, y, logits, values)

    def running(
        self, reduction: str, points: Array, logits: Logits
    ) -> AbstractContextManager[None]:
        """Guard a reduction, which KeOps compiles for each dimension and precision."""
        return exclusive((type(self.binding), reduction, points.shape[1], logits.dtype))
