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
from ..row_slices import log_row_masses, row_slices
from ..torch_device import TorchDevice
from . import kernels

# Triton's interpreter keeps its state in globals. On a GPU, launches queue in any case.
_LAUNCH_LOCK = threading.Lock()
# With few rows, their sums are cut into parts, so that this many programs fill a large GPU several
# times over. A part has at least so many tiles.
_PROGRAMS, _FEWEST_TILES = 2048, 8
# An estimate for a GPU in a server, where nothing has been measured.
_LEAD_OF_A_GPU = 40.0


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


def _span(length: int, programs: int, tile: int) -> int:
    """Return how much of a sum's length one program takes, given how many run for each part."""
    tiles = triton.cdiv(length, tile)
    return int(tile * max(_FEWEST_TILES, triton.cdiv(tiles, triton.cdiv(_PROGRAMS, programs))))


class _Pairs:
    def __init__(self, backend: "TritonBackend", x: Array, y: Array) -> None:
        self._backend, self._slices = backend, row_slices(len(x), y.shape, on_gpu=True)
        self._put, self._get = backend.device.put, backend.device.get
        self._points = self._put(x, np.float64), self._put(y, np.float64)
        self._key: tuple[float, type] | None = None

    def log_sums(self, logits: Logits) -> tuple[Array, Array]:
        x, y, bias = self._operands(logits)
        lse = [self._log_sums(x[rows], y, bias, logits.dtype) for rows in self._slices]
        return self._get(torch.cat(lse)), np.zeros(len(x))

    def sweep(
        self, logits: Logits, log_mass: Array, damping: float, draw: Draw | None = None
    ) -> Sweep:
        (x, y, bias), dtype = self._operands(logits), logits.dtype
        held_log_mass = self._put(log_mass, np.float64)
        lse, sums = torch.empty_like(held_log_mass), held_log_mass.new_zeros((2, len(y)))
        sample = Sample.empty(len(x), draw.width) if draw else None
        for rows in self._slices:
            lse[rows] = own_lse = self._log_sums(x[rows], y, bias, dtype)
            weights = log_row_masses(held_log_mass[rows], damping, own_lse).exp().to(x.dtype)
            sums += self._column_sums(x[rows], y, bias, own_lse, weights, dtype)
            if draw and sample:
                own = draw._replace(seed=draw.seed + rows.start)
                drawn = self._draw(x[rows], y, bias, own_lse, own, dtype)
                for array, part in zip(sample, drawn, strict=True):
                    torch.from_numpy(array[rows]).copy_(part)
        mass, overlap = self._get(sums)
        return Sweep(self._get(lse), mass, overlap, np.zeros(len(x)), sample)

    def _log_sums(self, x: Any, y: Any, bias: Any, dtype: type) -> Any:
        return self._backend.average(x, y, bias, y, 0, dtype)[0]

    def _column_sums(self, x: Any, y: Any, bias: Any, lse: Any, weights: Any, dtype: type) -> Any:
        options, n, m = constants(dtype, x.shape[1]), len(x), len(y)
        tiles = triton.cdiv(m, options["TILE"])
        span = _span(n, tiles, options["TILE"])
        sums = lse.new_empty((2, triton.cdiv(n, span), m))
        arguments = x, y, bias, lse, weights, *sums, n, m, span
        self._backend.launch(kernels.column_sums, (tiles, sums.shape[1]), arguments, options)
        return sums.sum(dim=1)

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
        arguments = *operands, *drawn, n, len(y), draw.width, shift
        self._backend.launch(kernels.draw, (triton.cdiv(n, options["TILE"]),), arguments, options)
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

    def __init__(self, device: int = 0) -> None:
        if [int(part) for part in triton.__version__.split(".")[:2]] < [3, 6]:
            raise Unavailable("it needs Triton 3.6 or later: upgrade torch, which brings its own")
        self.on_gpu = not triton.knobs.runtime.interpret
        if self.on_gpu and not torch.cuda.is_available():
            raise Unavailable(
                "torch sees no CUDA device: install a CUDA build of torch, on a machine with a GPU"
            )
        self.lead = _LEAD_OF_A_GPU if self.on_gpu else 1.0
        self.device = TorchDevice(f"cuda:{device}" if self.on_gpu else "cpu")
        self._index = device if self.on_gpu else -1  # torch takes −1 for no device

    def bind(self, x: Array, y: Array) -> Pairs:
        return _Pairs(self, x, y)

    def averager(self, y: Array, logits: Logits, values: Array) -> Averager:
        if self.device.is_wide(values):
            return self.device.wide_averager(y, logits, values)
        put, width = functools.partial(self.device.put, dtype=logits.dtype), values.shape[1]
        held_y, bias = put(y), put(logits.bias)
        held_values = held_y if values is y or not width else put(values)

        def average(x: Array) -> tuple[Array, Array]:
            lse, out = np.empty(len(x)), np.empty((len(x), width))
            for rows in row_slices(len(x), y.shape, on_gpu=True):
                operands = put(logits.scale * x[rows]), held_y, bias, held_values
                found = self.average(*operands, width, logits.dtype)
                lse[rows], out[rows] = map(self.device.get, found)
            return lse, out

        return average

    def average(
        self, x: Any, y: Any, bias: Any, values: Any, width: int, dtype: type
    ) -> tuple[Any, Any]:
        """Return the log-sum-exp and the averages of `width` values, in float64, on the device."""
        options, n, m = constants(dtype, x.shape[1], width), len(x), len(y)
        grid = (
            triton.cdiv(n, options["TILE"]),
            triton.cdiv(width, options["VALUES"]) if width else 1,
        )
        span = _span(m, math.prod(grid), options["TILE"])
        lse = x.new_empty((triton.cdiv(m, span), n), dtype=torch.float64)
        out = lse.new_empty((*lse.shape, max(width, 1)))
        arguments = x, y, bias, values, lse, out, n, m, width, span
        self.launch(kernels.row_averages, (*grid, len(lse)), arguments, options)
        if len(lse) == 1:
            return lse[0], out[0, :, :width]
        whole = lse.logsumexp(dim=0)
        return whole, (lse.softmax(dim=0)[..., None] * out).sum(dim=0) if width else out[0, :, :0]

    def launch(
        self,
        kernel: Any,
        grid: tuple[int, ...],
        arguments: tuple[Any, ...],
        options: dict[str, Any],
    ) -> None:
        with _LAUNCH_LOCK, torch.cuda.device(self._index):
            # Triton 3.9 warns unless told, and later versions stop fusing by default.
            kernel[grid](*arguments, **options, enable_fp_fusion=True)
