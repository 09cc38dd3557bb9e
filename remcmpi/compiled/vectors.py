"""float32 vectors for numba, so that a vectorised kernel reads as its formula.

A vector supports + - * / with another of its width or with a number. LLVM maps it onto whatever
registers the processor has. Loads and stores count elements of the flattened array and check no bounds.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model
from numpy.typing import DTypeLike, NDArray

from remcmpi.compiled.cache import helper

LANES = 16

_I32 = ir.IntType(32)


class Vector(types.Type):
    def __init__(self, lanes: int) -> None:
        self.lanes = lanes
        super().__init__(f"Vector{lanes}")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(ir.FloatType(), vector.lanes))


def padded(count: int, multiple: int = LANES) -> int:
    return -(-count // multiple) * multiple


def aligned(values: Any, dtype: DTypeLike = np.float32) -> NDArray[Any]:
    """A copy that starts on a cache line, so that no vector straddles two."""
    values = np.asarray(values, dtype)
    raw = np.empty(values.nbytes + 64, np.uint8)
    start = -raw.ctypes.data % 64
    copy = raw[start : start + values.nbytes].view(dtype).reshape(values.shape)
    copy[...] = values
    return copy


def element_pointer(context: Any, builder: Any, signature: Any, args: Any, pointee: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    index = context.cast(builder, args[1], signature.args[1], types.intp)
    return builder.bitcast(builder.gep(data, [index]), pointee.as_pointer())


def _shuffle(builder: Any, a: Any, b: Any, order: Sequence[int]) -> Any:
    return builder.shuffle_vector(a, b, ir.Constant(ir.VectorType(_I32, len(order)), list(order)))


def splat(builder: Any, value: Any, lanes: int) -> Any:
    single = builder.insert_element(ir.Constant(ir.VectorType(value.type, 1), None), value, _I32(0))
    return _shuffle(builder, single, single, [0] * lanes)


def _llvm(builder: Any, name: str, *args: Any) -> Any:
    kind = args[0].type
    full_name = f"llvm.{name}.v{kind.count}f32"
    function = cgutils.get_or_insert_function(builder.module, ir.FunctionType(kind, [kind] * len(args)), full_name)
    return builder.call(function, args)


def _lanewise(emit: Callable[..., Any], operands: Sequence[Any], result: Any = None) -> Any:
    """Type and lower an operation whose numbers are spread over the lanes of its vectors."""
    vector = next(operand for operand in operands if isinstance(operand, Vector))

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        spread = [
            arg if kind == vector else splat(builder, context.cast(builder, arg, kind, types.float32), vector.lanes)
            for arg, kind in zip(args, signature.args, strict=True)
        ]
        return emit(builder, *spread)

    return (result or vector)(*operands), lower


def _binary(emit: Callable[..., Any], result: Any = None) -> Any:
    return intrinsic(lambda _, a, b: _lanewise(emit, (a, b), result))


def _define_operator(name: str, instruction: str) -> None:
    operation = _binary(lambda builder, a, b: getattr(builder, instruction)(a, b))
    for function in getattr(operator, name), getattr(operator, "i" + name):

        @overload(function, jit_options={"forceinline": True})
        def _(a, b):  # type: ignore[no-untyped-def]  # numba compares this with the lambda's signature
            if isinstance(a, Vector) or isinstance(b, Vector):
                return lambda a, b: operation(a, b)


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _define_operator(_name, _instruction)


def _emit_maximum(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


def _emit_minimum(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), a, b)


# A NaN in the second argument passes through these two.
maximum, minimum = _binary(_emit_maximum), _binary(_emit_minimum)
sqrt = intrinsic(lambda _, a: _lanewise(lambda builder, v: _llvm(builder, "sqrt", v), (a,)))
#: fma(a, b, c) = a * b + c
fma = intrinsic(lambda _, a, b, c: _lanewise(lambda builder, *v: _llvm(builder, "fmuladd", *v), (a, b, c)))
#: below(a, b) has bit k set where a[k] < b[k].
below = _binary(
    lambda builder, a, b: builder.zext(
        builder.bitcast(builder.fcmp_ordered("<", a, b), ir.IntType(a.type.count)), ir.IntType(64)
    ),
    types.int64,
)


def _loader(lanes: int) -> Any:
    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = context.get_value_type(signature.return_type)
        return builder.load(element_pointer(context, builder, signature, args, kind), align=4)

    return intrinsic(lambda _, array, index: (Vector(lanes)(array, index), lower))


def _filler(lanes: int) -> Any:
    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return splat(builder, context.cast(builder, args[0], signature.args[0], types.float32), lanes)

    return intrinsic(lambda _, value: (Vector(lanes)(value), lower))


load4, load8, load16, load64 = _loader(4), _loader(8), _loader(16), _loader(64)
fill4, fill8, fill16, fill64 = _filler(4), _filler(8), _filler(16), _filler(64)


@helper
def cross(a: Any, b: Any) -> Any:
    """Of two points or vectors in four lanes."""
    zxy = a * _yzx(b, b) - _yzx(a, a) * b
    return _yzx(zxy, zxy)


@intrinsic
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], element_pointer(context, builder, signature, args, args[2].type), align=4)

    return types.none(array, index, vector), lower


@intrinsic
def lane(_: Any, vector: Any, index: Any) -> Any:
    return types.float32(vector, index), lambda _c, builder, _s, args: builder.extract_element(*args)


def shuffler(order: Sequence[int]) -> Any:
    """A function of two vectors that picks lanes by `order`, counting on through the second."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _shuffle(builder, args[0], args[1], order)

    return intrinsic(lambda _, a, b: (Vector(len(order))(a, b), lower))


_yzx = shuffler([1, 2, 0, 3])
join4, join8 = shuffler(range(8)), shuffler(range(16))  # two vectors of so many lanes


def _reduction(emit: Callable[..., Any]) -> Any:
    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        v = args[0]
        while (half := v.type.count // 2) > 0:
            v = emit(builder, _shuffle(builder, v, v, range(half)), _shuffle(builder, v, v, range(half, 2 * half)))
        return builder.extract_element(v, _I32(0))

    return intrinsic(lambda _, vector: (types.float32(vector), lower))


total = _reduction(lambda builder, a, b: builder.fadd(a, b))
highest, lowest = _reduction(_emit_maximum), _reduction(_emit_minimum)


def _emit_exponent(builder: Any, v: Any) -> Any:
    integers = ir.VectorType(_I32, v.type.count)
    shifted = builder.sub(builder.bitcast(v, integers), ir.Constant(integers, 0x3F3504F3))  # the bits of sqrt(1/2)
    return builder.ashr(shifted, ir.Constant(integers, 23))


def _emit_mantissa(builder: Any, v: Any) -> Any:
    exponent = _emit_exponent(builder, v)
    bits = builder.shl(exponent, ir.Constant(exponent.type, 23))
    return builder.bitcast(builder.sub(builder.bitcast(v, exponent.type), bits), v.type)


_exponent = intrinsic(lambda _, a: _lanewise(lambda b, v: b.sitofp(_emit_exponent(b, v), v.type), (a,)))
_mantissa = intrinsic(lambda _, a: _lanewise(_emit_mantissa, (a,)))


@helper
def log(v: Any) -> Any:
    """The logarithm of positive numbers to float32 precision, by the series of artanh. NaN unless finite."""
    mantissa = _mantissa(v)  # between sqrt(1/2) and sqrt(2)
    s = (mantissa - 1.0) / (mantissa + 1.0)
    z = s * s
    series = fma(fma(fma(fma(z, 2 / 9, 2 / 7), z, 2 / 5), z, 2 / 3), z, 2.0)
    return fma(_exponent(v), 0.6931471805599453, fma(s, series, v - v))


def _emit_power_of_two(builder: Any, v: Any) -> Any:
    integers = ir.VectorType(_I32, v.type.count)
    biased = builder.add(builder.fptosi(v, integers), ir.Constant(integers, 127))
    return builder.bitcast(builder.shl(biased, ir.Constant(integers, 23)), v.type)


rint = intrinsic(lambda _, a: _lanewise(lambda builder, v: _llvm(builder, "rint", v), (a,)))
_power_of_two = intrinsic(lambda _, a: _lanewise(_emit_power_of_two, (a,)))


@helper
def exp(v: Any) -> Any:
    """Of numbers up to 80, to float32 precision. It levels off at exp(-60), above the slow subnormal numbers."""
    whole = rint(maximum(v, -60.0) * 1.4426950408889634)
    r = fma(whole, -0.6931471805599453, maximum(-60.0, v))
    series = fma(fma(fma(fma(fma(fma(r, 1 / 720, 1 / 120), r, 1 / 24), r, 1 / 6), r, 0.5), r, 1.0), r, 1.0)
    return series * _power_of_two(whole)


@helper
def sine_and_cosine(angle: float) -> tuple[float, float]:
    """Of a number, by Taylor series of the half angle, which LLVM vectorises where it cannot the library's."""
    h = 0.5 * angle - np.pi * np.rint(angle * (0.5 / np.pi))
    z = h * h
    s = c = 1.0
    for n in (12, 10, 8, 6, 4, 2):
        s, c = 1.0 - s * z * (1.0 / (n * (n + 1))), 1.0 - c * z * (1.0 / (n * (n - 1)))
    s *= h
    return 2 * s * c, c * c - s * s


@helper
def phasor(turns: Any) -> Any:
    """The sine and cosine of 2 pi times a vector, to 2e-6."""
    h = (turns - rint(turns)) * np.pi
    z = h * h
    s = h * fma(fma(fma(fma(fma(z, -1 / 39916800, 1 / 362880), z, -1 / 5040), z, 1 / 120), z, -1 / 6), z, 1.0)
    c = fma(fma(fma(fma(fma(z, -1 / 3628800, 1 / 40320), z, -1 / 720), z, 1 / 24), z, -0.5), z, 1.0)
    return (s + s) * c, fma(c, c, s * s * -1.0)


@intrinsic
def uniform16(_: Any, state: Any) -> Any:
    """A number in (0, 1] from each of 16 xoshiro128++ generators, whose (4, 16) uint32 state this advances."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        words, floats = ir.VectorType(_I32, LANES), ir.VectorType(ir.FloatType(), LANES)
        data = builder.bitcast(context.make_array(state)(context, builder, args[0]).data, words.as_pointer())
        places = [builder.gep(data, [_I32(k)]) for k in range(4)]
        a, b, c, d = (builder.load(place, align=4) for place in places)

        def rotated(v: Any, bits: int) -> Any:
            return builder.or_(builder.shl(v, words(bits)), builder.lshr(v, words(32 - bits)))

        bits = builder.add(rotated(builder.add(a, d), 7), a)
        c, d = builder.xor(c, a), builder.xor(d, b)
        advanced = builder.xor(a, d), builder.xor(b, c), builder.xor(c, builder.shl(b, words(9))), rotated(d, 11)
        for value, place in zip(advanced, places, strict=True):
            builder.store(value, place, align=4)
        odd = builder.or_(builder.lshr(bits, words(1)), words(1))
        return builder.fmul(builder.sitofp(odd, floats), floats(2.0**-31))

    return Vector(LANES)(state), lower


@helper
def normals16(state: Any) -> Any:
    """Two vectors of independent standard normal numbers, by the method of Box and Muller."""
    radius = sqrt(log(uniform16(state)) * -2.0)
    sine, cosine = phasor(uniform16(state))
    return radius * sine, radius * cosine


def generators(rng: np.random.Generator) -> NDArray[np.uint32]:
    """A new state for `uniform16` and `normals16`."""
    return aligned(rng.integers(1, 2**32, (4, LANES)), np.uint32)


_SET_BITS = bytes(bit for mask in range(256) for bit in sorted(range(8), key=lambda bit: not mask >> bit & 1))


@intrinsic
def append_lanes(_: Any, array: Any, count: Any, mask: Any, base: Any) -> Any:
    """Append base + k to a uint32 array for each set bit k of a 16-bit mask, and return the new count.

    It takes no branch, and so may overwrite up to 16 elements past `count`.
    """

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        values, count, mask, base = args
        row, lanes = ir.VectorType(ir.IntType(8), 8), ir.VectorType(_I32, 8)
        table = context.insert_const_bytes(builder.module, _SET_BITS, name="set_bits")
        base = context.cast(builder, base, signature.args[3], types.uint32)
        for shift in 0, 8:
            byte = builder.and_(builder.lshr(mask, mask.type(shift)), mask.type(255))
            bits = builder.load(builder.gep(builder.bitcast(table, row.as_pointer()), [byte]), align=1)
            found = builder.add(builder.zext(bits, lanes), splat(builder, builder.add(base, _I32(shift)), 8))
            builder.store(found, element_pointer(context, builder, signature, (values, count), lanes), align=4)
            count = builder.add(count, builder.ctpop(byte))
        return count

    return types.int64(array, types.int64, types.int64, base), lower


@intrinsic
def repeat_index(_: Any, array: Any, start: Any, value: Any) -> Any:
    """Set 16 elements of a uint32 array to one value."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> None:
        values = splat(builder, context.cast(builder, args[2], signature.args[2], types.uint32), LANES)
        builder.store(values, element_pointer(context, builder, signature, args, values.type), align=4)

    return types.none(array, start, value), lower
