"""Launch the kernels on tensors that torch holds on the device."""

import functools
import math
import threading
from typing import Any

import numpy as np
import torch
import triton

from ..._utils.typing import Array
from ..levels import shuffled_levels
from ..protocol import Averager, Draw, Logits, Pairs, Sample, Sweep, Unavailable
from ..row_slices import row_masses, row_slices
from . import kernels

# Triton's interpreter keeps its state in globals. On a GPU, launches queue in any case.
_LAUNCH_LOCK = threading.Lock()


def constants(dtype: type, d: int, width: int | None = None) -> dict[str, Any]:
    """Return a kernel's compile-time arguments. `tl.dot` needs each side to be 16 or more."""
    single = dtype is np.float32
    chosen = {
        "D": d,
        "TILE": 64 if single else 32,
        "DEPTH": 16 if d <= 16 else 32,
        "PRECISION": "tf32x3" if single else "ieee",
    }
    if width is not None:
        chosen["VALUES"] = width and min(64, max(16, triton.next_power_of_2(width)))
    return chosen


def _to_host(tensor: Any) -> Array:
    return np.asarray(tensor.cpu())


def _average(x: Any, y: Any, bias: Any, values: Any, width: int, dtype: type) -> tuple[Any, Any]:
    """Return the log-sum-exp and the averages of `width` values, in float64, on the device."""
    options = constants(dtype, x.shape[1], width)
    empty = functools.partial(torch.empty, dtype=torch.float64, device=x.device)
    lse, out = empty(len(x)), empty((len(x), max(width, 1)))
    grid = (
        triton.cdiv(len(x), options["TILE"]),
        triton.cdiv(width, options["VALUES"]) if width else 1,
    )
    with _LAUNCH_LOCK:
        kernels.row_averages[grid](x, y, bias, values, lse, out, len(x), len(y), width, **options)
    return lse, out[:, :width]


class _Pairs:
    def __init__(self, backend: "TritonBackend", x: Array, y: Array) -> None:
        self._put, self._slices = backend.put, row_slices(len(x), y.shape, on_gpu=True)
        self._points = backend.put(x, np.float64), backend.put(y, np.float64)
        self._key: tuple[float, type] | None = None

    def log_sums(self, logits: Logits) -> tuple[Array, Array]:
        x, y, bias = self._operands(logits)
        parts = [_average(x[rows], y, bias, y, 0, logits.dtype)[0] for rows in self._slices]
        return _to_host(torch.cat(parts)), np.zeros(len(x))

    def sweep(
        self, logits: Logits, log_mass: Array, damping: float, draw: Draw | None = None
    ) -> Sweep:
        x, y, bias = self._operands(logits)
        options, lse = constants(logits.dtype, x.shape[1]), np.empty(len(x))
        sums = torch.zeros((2, len(y)), dtype=torch.float64, device=x.device)
        sample = Sample.empty(len(x), draw.width) if draw else None
        for rows in self._slices:
            held_lse, _ = _average(x[rows], y, bias, y, 0, logits.dtype)
            lse[rows] = _to_host(held_lse)
            weights = self._put(row_masses(log_mass[rows], damping, lse[rows]), logits.dtype)
            with _LAUNCH_LOCK:
                kernels.column_sums[(triton.cdiv(len(y), options["TILE"]),)](
                    x[rows], y, bias, held_lse, weights, *sums, len(weights), len(y), **options
                )
            if draw and sample:
                own = draw._replace(seed=draw.seed + rows.start)
                drawn = self._draw(x[rows], y, bias, held_lse, own, logits.dtype)
                for array, part in zip(sample, drawn, strict=True):
                    array[rows] = _to_host(part)
        mass, overlap = _to_host(sums)
        return Sweep(lse, mass, overlap, np.zeros(len(x)), sample)

    def _draw(self, x: Any, y: Any, bias: Any, lse: Any, draw: Draw, dtype: type) -> list[Any]:
        """Return the arrays of a `Sample`, on the device."""
        n, options = len(x), constants(dtype, x.shape[1])
        places = self._put(np.random.default_rng(draw.seed).integers(2**30, size=n), np.int32)
        operands = x, y, bias, lse, self._put(np.log(shuffled_levels()), dtype), places
        empty = functools.partial(torch.empty, device=x.device)
        drawn = [empty((n, draw.width), dtype=kind) for kind in (torch.int32, torch.float32)]
        drawn.append(empty(n, dtype=torch.int32))
        # The shift that fills two thirds of a row whose pairs are all light.
        shift = min(0.0, math.log(0.9 * kernels.SLOTS.value / draw.width))
        with _LAUNCH_LOCK:
            grid = (triton.cdiv(n, options["TILE"]),)
            kernels.draw[grid](*operands, *drawn, n, len(y), draw.width, shift, **options)
        return drawn

    def _operands(self, logits: Logits) -> tuple[Any, Any, Any]:
        if self._key != (logits.scale, logits.dtype):
            (x, y), dtype = (
                self._points,
                torch.float32 if logits.dtype is np.float32 else torch.float64,
            )
            self._held = (logits.scale * x).to(dtype), y.to(dtype)
            self._key = logits.scale, logits.dtype
        return *self._held, self._put(logits.bias, logits.dtype)


class TritonBackend:
    """Triton on a CUDA device, or in its interpreter with TRITON_INTERPRET=1."""

    name = "triton"

    def __init__(self) -> None:
        if [int(part) for part in triton.__version__.split(".")[:2]] < [3, 6]:
            raise Unavailable("it needs Triton 3.6 or later: upgrade torch, which brings its own")
        self.on_gpu = not triton.knobs.runtime.interpret
        if self.on_gpu and not torch.cuda.is_available():
            raise Unavailable(
                "torch sees no CUDA device: install a CUDA build of torch, on a machine with a GPU"
            )

    def put(self, array: Array, dtype: type) -> Any:
        """Copy an array to the device."""
        return torch.tensor(
            np.ascontiguousarray(array, dtype), device="cuda" if self.on_gpu else "cpu"
        )

    def bind(self, x: Array, y: Array) -> Pairs:
        return _Pairs(self, x, y)

    def averager(self, y: Array, logits: Logits, values: Array) -> Averager:
        put, width = functools.partial(self.put, dtype=logits.dtype), values.shape[1]
        held_y, bias = put(y), put(logits.bias)
        held_values = held_y if values is y or not width else put(values)

        def average(x: Array) -> tuple[Array, Array]:
            lse, out = np.empty(len(x)), np.empty((len(x), width))
            for rows in row_slices(len(x), y.shape, on_gpu=True):
                found = _average(
                    put(logits.scale * x[rows]), held_y, bias, held_values, width, logits.dtype
                )
                lse[rows], out[rows] = map(_to_host, found)
            return lse, out

        return average
