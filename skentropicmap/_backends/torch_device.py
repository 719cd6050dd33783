"""Arrays that torch holds on a device, for Triton's kernels and for KeOps's."""

from typing import Any

import numpy as np
import torch

from .._utils.typing import Array
from .protocol import Averager, Logits

# The kernels hold a row's averages in registers, and compute its logits again for each part of
# them. With more values than this, it is quicker to write the logits out.
_MOST_FUSED_VALUES = 128
# They are written in blocks of this many, with at least so many rows for the products' sake.
_LOGITS_AT_ONCE, _FEWEST_ROWS = 2**26, 64


class TorchDevice:
    """Moves arrays to a device and back, and averages many values there."""

    def __init__(self, name: str) -> None:
        self._name = name

    def put(self, array: Array, dtype: type) -> Any:
        return torch.tensor(np.ascontiguousarray(array, dtype), device=self._name)

    def get(self, tensor: Any) -> Array:
        return np.asarray(tensor.cpu())

    def is_wide(self, values: Array) -> bool:
        return values.shape[1] > _MOST_FUSED_VALUES

    def wide_averager(self, y: Array, logits: Logits, values: Array) -> Averager:
        """Average by two matrix products for each block of rows."""
        held_y, bias = self.put(y, logits.dtype), self.put(logits.bias, logits.dtype)
        held_values = held_y if values is y else self.put(values, logits.dtype)

        def average(x: Array) -> tuple[Array, Array]:
            operands = [self.put(x, logits.dtype).mul_(logits.scale), held_y, bias, held_values]
            if _products_round_to_tf32():
                operands = [operand.double() for operand in operands]
            lse, out = _by_blocks(*operands)
            return self.get(lse), self.get(out).astype(np.float64, copy=False)

        return average


def _by_blocks(scaled_x: Any, y: Any, bias: Any, values: Any) -> tuple[Any, Any]:
    n, step = len(scaled_x), max(_FEWEST_ROWS, _LOGITS_AT_ONCE // len(y))
    lse, out = y.new_empty(n, dtype=torch.float64), y.new_empty((n, values.shape[1]))
    block = y.new_empty((min(n, step), len(y)))
    for start in range(0, n, step):
        rows = slice(start, start + step)
        # With `out`, a caller's autocast leaves the precision alone.
        terms = torch.addmm(bias, scaled_x[rows], y.T, out=block[: len(lse[rows])])
        top = terms.amax(dim=1, keepdim=True)
        total = terms.sub_(top).exp_().sum(dim=1, keepdim=True)
        torch.mm(terms, values, out=out[rows]).div_(total)
        lse[rows] = (top.double() + total.double().log())[:, 0]
    return lse, out


def _products_round_to_tf32() -> bool:
    """Programs that train networks often turn that on. `fp32_precision` came with torch 2.9."""
    setting = torch.backends.cuda.matmul
    if hasattr(setting, "fp32_precision"):
        return bool(setting.fp32_precision == "tf32")
    return bool(setting.allow_tf32)
