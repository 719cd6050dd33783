"""The reductions as KeOps formulas."""

import importlib.util
from collections.abc import Iterator
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from ..._utils.typing import Array
from ..protocol import Averager, Draw, Logits, Pairs, Sample, Sweep
from ..row_slices import log_row_masses, row_slices
from . import blocks
from .bindings import Binding, NumpyBinding, TorchBinding
from .sampling import draw_sample
from .startup import exclusive, import_pykeops

# An estimate for a GPU in a server, where nothing has been measured.
_LEAD_OF_A_GPU = 8.0


def _symbolic(binding: Binding, x: Any, lazy_y: Any, logits: Logits, bias: Any) -> Any:
    """Return the logits as a formula. The scale is a parameter, so a new ε compiles nothing."""
    lazy = binding.lazy
    scale = lazy(binding.put(np.array([logits.scale]), logits.dtype))
    return scale * (lazy(x, axis=0) | lazy_y) + lazy(bias, axis=1)


class _Pairs:
    def __init__(self, backend: "KeOpsBackend", x: Array, y: Array) -> None:
        self._backend, self._points = backend, (x, y)
        self._dtype: type | None = None

    def log_sums(self, logits: Logits) -> tuple[Array, Array]:
        binding, lse = self._backend.binding, np.empty(len(self._points[0]))
        for rows, z in self._slices(logits):
            with self._backend.running("log sums", self._points[1], logits):
                lse[rows] = binding.get(z.logsumexp(axis=1, **binding.options))[:, 0]
        return lse, np.zeros(len(lse))

    def sweep(
        self, logits: Logits, log_mass: Array, damping: float, draw: Draw | None = None
    ) -> Sweep:
        binding, lazy = self._backend.binding, self._backend.binding.lazy
        lse, sums = np.empty(len(log_mass)), np.zeros((len(logits.bias), 2))
        sample = Sample.empty(len(lse), draw.width) if draw else None
        held_log_mass = binding.put(log_mass[:, None], np.float64)
        powers = lazy(binding.put(np.array([-1, -2]), logits.dtype))
        for rows, z in self._slices(logits):
            with self._backend.running("sweep", self._points[1], logits):
                held_lse = z.logsumexp(axis=1, **binding.options)
                log_w = log_row_masses(
                    held_log_mass[rows], damping, binding.like(held_lse, held_log_mass)
                )
                w = lazy(binding.like(binding.exp(log_w), held_lse), axis=0)
                # Rounding can lift a logit above its row's log-sum-exp.
                surprise = (lazy(held_lse, axis=0) - z).relu()
                # p and p² from one mention of z: see `blocks`.
                flows = w * (powers * surprise).exp()
                sums += binding.get(flows.sum(axis=0, **binding.options))
                lse[rows] = binding.get(held_lse)[:, 0]
            if draw and sample:
                with self._backend.running(f"draw of {draw.width}", self._points[1], logits):
                    part = Sample(*(array[rows] for array in sample))
                    draw_sample(binding, surprise, logits, draw.seed + rows.start, part)
        return Sweep(lse, sums[:, 0].copy(), sums[:, 1].copy(), np.zeros(len(lse)), sample)

    def _slices(self, logits: Logits) -> Iterator[tuple[slice, Any]]:
        backend, binding = self._backend, self._backend.binding
        if logits.dtype is not self._dtype:
            self._held = [backend.hold(points, logits.dtype) for points in self._points]
            self._dtype = logits.dtype
        (x, y), bias = self._held, binding.put(logits.bias[:, None], logits.dtype)
        for rows in row_slices(len(x), y.shape, backend.on_gpu):
            yield rows, _symbolic(binding, x[rows], binding.lazy(y, axis=1), logits, bias)


class _Averager:
    def __init__(self, backend: "KeOpsBackend", y: Array, logits: Logits, values: Array) -> None:
        self._backend, self._logits, self._width = backend, logits, values.shape[1]
        binding, dtype = backend.binding, logits.dtype
        self._y, self._bias = backend.hold(y, dtype), binding.put(logits.bias[:, None], dtype)
        self._lazy_y, d = binding.lazy(self._y, axis=1), self._y.shape[1]
        self._own = values is y and blocks.can_average_itself(d)
        self._values = [(slice(None), self._lazy_y)] if self._own else []
        for part in [] if self._own else blocks.value_slices(self._width, d, dtype):
            self._values.append((part, binding.lazy(binding.put(values[:, part], dtype), axis=1)))

    def __call__(self, x: Array) -> tuple[Array, Array]:
        backend, binding, logits = self._backend, self._backend.binding, self._logits
        lse, out = np.empty(len(x)), np.empty((len(x), self._width))
        for rows in row_slices(len(x), self._y.shape, backend.on_gpu):
            held = backend.hold(x[rows], logits.dtype)
            z = _symbolic(binding, held, self._lazy_y, logits, self._bias)
            with backend.running(f"average of {self._width, self._own}", x, logits):
                if not self._values:
                    lse[rows] = binding.get(z.logsumexp(axis=1, **binding.options))[:, 0]
                for part, values in self._values:
                    lse[rows], out[rows, part] = self._average(z, values)
        return lse, out

    def _average(self, z: Any, values: Any) -> tuple[Array, Array]:
        """One reduction gives each row's highest logit, and the sums of 1 and of the values."""
        binding = self._backend.binding
        summed = binding.lazy(1).concat(values)
        found = z.reduction("Max_SumShiftExpWeight", summed, axis=1, **binding.options)
        sums = binding.get(found).astype(np.float64)
        return sums[:, 0] + np.log(sums[:, 1]), sums[:, 2:] / sums[:, 1:2]


class KeOpsBackend:
    """KeOps, through torch where that can hold the points on the GPU, else through NumPy."""

    name = "keops"

    def __init__(self, device: int = 0, torch_device: str | None = None) -> None:
        self.on_gpu = bool(import_pykeops().config.gpu_available)
        self.lead = _LEAD_OF_A_GPU if self.on_gpu else 1.0
        if self.on_gpu and torch_device is None and importlib.util.find_spec("torch"):
            import torch

            torch_device = f"cuda:{device}" if torch.cuda.is_available() else None
        self._device = device
        self.binding: Binding = (
            TorchBinding(torch_device)
            if torch_device
            else NumpyBinding(device if self.on_gpu else -1)
        )

    def bind(self, x: Array, y: Array) -> Pairs:
        return _Pairs(self, x, y)

    def averager(self, y: Array, logits: Logits, values: Array) -> Averager:
        if isinstance(self.binding, TorchBinding) and self.binding.device.is_wide(values):
            return self.binding.device.wide_averager(y, logits, values)
        return _Averager(self, y, logits, values)

    def hold(self, points: Array, dtype: type) -> Any:
        """Put points where the formulas read them."""
        return self.binding.put(blocks.padded(points, dtype), dtype)

    def running(
        self, reduction: str, points: Array, logits: Logits
    ) -> AbstractContextManager[None]:
        """Guard a reduction, which KeOps compiles for each device, dimension and precision."""
        kind = type(self.binding), self._device, reduction, points.shape[1], logits.dtype
        return exclusive(kind)
