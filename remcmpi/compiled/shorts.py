"""Vectors of sixteen int16 for numba, which fill half the registers that float32 do. Sums wrap around."""

import operator
from collections.abc import Callable
from typing import Annotated, Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, overload, register_model
from numpy.typing import NDArray

from remcmpi.compiled.vectors import LANES, element_pointer, splat

Shorts = Annotated[NDArray[np.int16], types.int16[::1]]

_NARROW, _WIDE = (ir.VectorType(ir.IntType(bits), LANES) for bits in (16, 32))


class _ShortVector(types.Type):
    pass


_VECTOR = _ShortVector("ShortVector")


@register_model(_ShortVector)
class _ShortVectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: _ShortVector) -> None:
        super().__init__(manager, vector, _NARROW)


def _unary(emit: Callable[[Any, Any], Any], result: Any = _VECTOR) -> Any:
    return intrinsic(lambda _, a: (result(a), lambda _c, builder, _s, args: emit(builder, *args)))


def _define_operator(name: str) -> None:
    operation = intrinsic(lambda _, a, b: (a(a, b), lambda _c, builder, _s, args: getattr(builder, name)(*args)))

    @overload(getattr(operator, name), jit_options={"forceinline": True})
    def _(a, b):  # type: ignore[no-untyped-def]  # numba compares this with the lambda's signature
        if a == b == _VECTOR:
            return lambda a, b: operation(a, b)


_define_operator("add")
_define_operator("sub")


def _emit_narrow(builder: Any, v: Any) -> Any:
    # The sum's last bits are the integer. Unlike a conversion, this is defined for NaN.
    return builder.trunc(builder.bitcast(builder.fadd(v, v.type(1.5 * 2**23)), _WIDE), _NARROW)


def _emit_high_square(builder: Any, v: Any) -> Any:
    wide = builder.sext(v, _WIDE)
    return builder.trunc(builder.lshr(builder.mul(wide, wide), _WIDE(16)), _NARROW)


def _against_zero(comparison: str) -> Any:
    def emit(builder: Any, v: Any) -> Any:
        bits = builder.bitcast(builder.icmp_signed(comparison, v, _NARROW(0)), ir.IntType(LANES))
        return builder.zext(bits, ir.IntType(64))

    return _unary(emit, types.int64)


#: The nearest integers to a float32 vector below 2^22, modulo 2^16.
narrow = _unary(_emit_narrow)
#: high_square(v) = v * v // 2^16
high_square = _unary(_emit_high_square)
#: These have bit k set where lane k is so.
negative, nonzero = _against_zero("<"), _against_zero("!=")


@intrinsic
def load_shorts(_: Any, array: Any, index: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(element_pointer(context, builder, signature, args, _NARROW), align=2)

    return _VECTOR(array, index), lower


@intrinsic
def fill_shorts(_: Any, value: Any) -> Any:
    return _VECTOR(types.int16), lambda _c, builder, _s, args: splat(builder, args[0], LANES)
