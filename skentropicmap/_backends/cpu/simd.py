"""Explicit SIMD for Numba: a `Pack` is a few vector registers of floats.

LLVM vectorises neither `exp` nor a register-blocked product on its own. These intrinsics
emit portable LLVM vector operations, which it lowers to AVX-512, AVX2 or NEON.
"""

import operator
from collections.abc import Callable
from typing import Any

import llvmlite.binding
import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model


def _has_avx512() -> bool:
    features = getattr(numba.config, "CPU_FEATURES", None)
    if features is None:
        features = llvmlite.binding.get_host_cpu_features().flatten()
    return "+avx512f" in features


# A pack is four registers, so that the long chains of `exp2` overlap. A strip is as much of one
# as leaves room for four accumulators and an operand.
PACK_BYTES, STRIP_BYTES = (256, 256) if _has_avx512() else (128, 64)

# exp2 goes no lower, by float width. This keeps its products clear of denormals.
LOWEST_POWER = {32: -80.0, 64: -900.0}
_MANTISSA_BITS = {32: 23, 64: 52}
_EXP2_DEGREE = {32: 5, 64: 11}


class Pack(types.Type):
    """The Numba type of a vector of floats."""

    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(name=f"Pack({dtype}x{lanes})")


@register_model(Pack)
class _PackModel(models.PrimitiveModel):
    def __init__(self, manager: Any, pack: Pack) -> None:
        element = manager.lookup(pack.dtype).get_value_type()
        super().__init__(manager, pack, ir.VectorType(element, pack.lanes))


def _call(builder: Any, name: str, pack: Pack, result: Any, *args: Any, **flags: Any) -> Any:
    signature = ir.FunctionType(result, [arg.type for arg in args])
    full_name = f"llvm.{name}.v{pack.lanes}f{pack.dtype.bitwidth}"
    function = cgutils.get_or_insert_function(builder.module, signature, full_name)
    return builder.call(function, args, **flags)


def _as_vector(context: Any, builder: Any, value: Any, kind: Any, pack: Pack) -> Any:
    """Pass a pack through, or repeat a scalar in each lane."""
    if isinstance(kind, Pack):
        return value
    empty = ir.Constant(context.get_value_type(pack), ir.Undefined)
    scalar = context.cast(builder, value, kind, pack.dtype)
    first = builder.insert_element(empty, scalar, ir.IntType(32)(0))
    lane_zero = ir.Constant(ir.VectorType(ir.IntType(32), pack.lanes), None)
    return builder.shuffle_vector(first, empty, lane_zero)


def _lanewise(emit: Callable[..., Any], *kinds: Any, result: Any = None) -> Any:
    """Type and lower an operation on packs, in which scalars are broadcast."""
    pack = next(kind for kind in kinds if isinstance(kind, Pack))

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pairs = zip(args, kinds, strict=True)
        return emit(builder, pack, *(_as_vector(context, builder, *p, pack) for p in pairs))

    return (result or pack)(*kinds), lower


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    kind, index_kind = signature.args[:2]
    array = context.make_array(kind)(context, builder, args[0])
    pairs = zip(cgutils.unpack_tuple(builder, args[1]), index_kind, strict=True)
    index = [context.cast(builder, value, of, types.intp) for value, of in pairs]
    return cgutils.get_item_pointer(context, builder, kind, array, index)


def _load(array: Any, index: Any, size: int) -> Any:
    pack = Pack(array.dtype, size * 8 // array.dtype.bitwidth)

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = context.get_value_type(pack)
        address = builder.bitcast(_address(context, builder, signature, args), vector.as_pointer())
        return builder.load(address, align=4, typ=vector)

    return pack(array, index), lower


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """Read the pack that starts at a tuple of indices, unchecked."""
    return _load(array, index, PACK_BYTES)


@intrinsic
def load_strip(_: Any, array: Any, index: Any) -> Any:
    """Read a strip, for loops with four accumulators."""
    return _load(array, index, STRIP_BYTES)


@intrinsic
def load_half(_: Any, array: Any, index: Any) -> Any:
    """Read half a strip, for loops with eight accumulators."""
    return _load(array, index, STRIP_BYTES // 2)


@intrinsic
def load_two(_: Any, array: Any, index: Any) -> Any:
    """Read two neighbouring floats."""
    return _load(array, index, array.dtype.bitwidth // 4)


def _store(array: Any, index: Any, pack: Any, past_the_cache: bool) -> Any:
    def lower(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = _address(context, builder, signature, args)
        address = builder.bitcast(address, args[2].type.as_pointer())
        written = builder.store(args[2], address, align=64 if past_the_cache else 4)
        if past_the_cache:
            written.set_metadata("nontemporal", builder.module.add_metadata([ir.IntType(32)(1)]))

    return types.none(array, index, pack), lower


@intrinsic
def store(_: Any, array: Any, index: Any, pack: Any) -> Any:
    """Write a pack at a tuple of indices, unchecked."""
    return _store(array, index, pack, False)


@intrinsic
def stream(_: Any, array: Any, index: Any, pack: Any) -> Any:
    """Write a pack that starts on a cache line straight to memory."""
    return _store(array, index, pack, True)


@intrinsic
def filled(_: Any, like: Any, value: Any) -> Any:
    """Make a pack of the type of `like`, with `value` in each lane."""
    return _lanewise(lambda builder, pack, like, value: value, like, value)


def _emit_fma(builder: Any, pack: Pack, a: Any, b: Any, c: Any) -> Any:
    return _call(builder, "fmuladd", pack, a.type, a, b, c)


def _emit_maximum(builder: Any, pack: Pack, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


def _emit_exp2(builder: Any, pack: Pack, power: Any) -> Any:
    bits = pack.dtype.bitwidth

    def constant(value: Any) -> Any:
        return ir.Constant(power.type, [float(value)] * pack.lanes)

    power = _emit_maximum(builder, pack, power, constant(LOWEST_POWER[bits]))
    # Adding 1.5·2^mantissa leaves the nearest integer in the lowest bits.
    magic = constant(1.5 * 2.0 ** _MANTISSA_BITS[bits])
    rounded = builder.fadd(power, magic)
    fraction = builder.fsub(power, builder.fsub(rounded, magic))
    fit = np.polynomial.Chebyshev.interpolate(np.exp2, _EXP2_DEGREE[bits], domain=[-0.5, 0.5])
    *lower_terms, highest = fit.convert(kind=np.polynomial.Polynomial).coef
    value = constant(highest)
    for coefficient in reversed(lower_terms):
        value = _emit_fma(builder, pack, value, fraction, constant(coefficient))
    integers = ir.VectorType(ir.IntType(bits), pack.lanes)
    shift = ir.Constant(integers, [_MANTISSA_BITS[bits]] * pack.lanes)
    exponent = builder.shl(builder.bitcast(rounded, integers), shift)
    return builder.bitcast(builder.add(builder.bitcast(value, integers), exponent), power.type)


@intrinsic
def fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    """Compute a·b + c."""
    return _lanewise(_emit_fma, a, b, c)


@intrinsic
def maximum(_: Any, a: Any, b: Any) -> Any:
    """Take the larger value in each lane."""
    return _lanewise(_emit_maximum, a, b)


@intrinsic
def exp2(_: Any, power: Any) -> Any:
    """Raise 2 to powers that don't overflow."""
    return _lanewise(_emit_exp2, power)


@intrinsic
def rough_log2(_: Any, values: Any) -> Any:
    """Read log₂ off the bits of positive floats. It is too low by at most 0.09."""

    def emit(builder: Any, pack: Pack, values: Any) -> Any:
        bits = pack.dtype.bitwidth
        raw = builder.bitcast(values, ir.VectorType(ir.IntType(bits), pack.lanes))
        unit, offset = 2.0 ** -_MANTISSA_BITS[bits], 1.0 - np.finfo(f"float{bits}").maxexp
        constants = (ir.Constant(values.type, [value] * pack.lanes) for value in (unit, offset))
        return _emit_fma(builder, pack, builder.sitofp(raw, values.type), *constants)

    return _lanewise(emit, values)


@intrinsic
def largest(_: Any, values: Any) -> Any:
    """Reduce a pack to its maximum."""

    def emit(builder: Any, pack: Pack, v: Any) -> Any:
        return _call(builder, "vector.reduce.fmax", pack, v.type.element, v, fastmath=("nnan",))

    return _lanewise(emit, values, result=values.dtype)


@intrinsic
def total(_: Any, values: Any) -> Any:
    """Reduce a pack to its sum."""

    def emit(builder: Any, pack: Pack, v: Any) -> Any:
        kind = v.type.element
        return _call(
            builder, "vector.reduce.fadd", pack, kind, kind(-0.0), v, fastmath=("reassoc",)
        )

    return _lanewise(emit, values, result=values.dtype)


@intrinsic
def lanes_at_least(_: Any, a: Any, b: Any) -> Any:
    """Return an integer with one bit set for each lane in which a ≥ b."""

    def emit(builder: Any, pack: Pack, a: Any, b: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_ordered(">=", a, b), ir.IntType(pack.lanes))
        return builder.zext(bits, ir.IntType(64))

    return _lanewise(emit, a, b, result=types.int64)


@intrinsic
def only_below(_: Any, values: Any, limit: Any) -> Any:
    """Replace the values that reach the limit by −∞."""

    def emit(builder: Any, pack: Pack, values: Any, limit: Any) -> Any:
        lowest = ir.Constant(values.type, [-np.inf] * pack.lanes)
        return builder.select(builder.fcmp_ordered("<", values, limit), values, lowest)

    return _lanewise(emit, values, limit)


@intrinsic
def count_lanes(_: Any, bits: Any) -> Any:
    """Count the set bits."""
    return bits(bits), lambda context, builder, signature, args: builder.ctpop(args[0])


@intrinsic
def first_lane(_: Any, bits: Any) -> Any:
    """Return the position of the lowest set bit."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], ir.IntType(1)(0))

    return bits(bits), lower


def _overload_operator(function: Any, instruction: str) -> None:
    @intrinsic
    def apply(_: Any, a: Any, b: Any) -> Any:
        return _lanewise(lambda builder, pack, a, b: getattr(builder, instruction)(a, b), a, b)

    @overload(function)
    def choose(a, b):  # type: ignore[no-untyped-def]  # Numba compares it with the lambda
        return (lambda a, b: apply(a, b)) if isinstance(a, Pack) else None


_overload_operator(operator.add, "fadd")
_overload_operator(operator.sub, "fsub")
_overload_operator(operator.mul, "fmul")
