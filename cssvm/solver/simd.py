"""A wide vector of floats for compiled code.

numba vectorises simple loops by itself, but cannot hold a block of sums in registers or vectorise
an argmax. These operations can. LLVM splits each vector into whatever registers the processor has.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import config, types
from numba.core.cgutils import get_or_insert_function
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

CPU_FEATURES = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
# Two registers wide. The loops' four sums then make eight chains, which hides their latency.
VECTOR_BYTES = 128 if "+avx512f" in CPU_FEATURES else 64


class Vector(types.Type):
    def __init__(self, dtype: types.Float) -> None:
        self.dtype = dtype
        self.lanes = 8 * VECTOR_BYTES // dtype.bitwidth
        super().__init__(f"Vector({dtype})")


@register_model(Vector)
class VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        lane = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(lane, vector.lanes))


def _address(context: Any, builder: Any, array_type: Any, array: Any, offset: Any) -> Any:
    data = context.make_array(array_type)(context, builder, array).data
    vector = context.get_value_type(Vector(array_type.dtype))
    return builder.bitcast(builder.gep(data, [offset]), vector.as_pointer())


def _constant(vector: ir.VectorType, value: float) -> ir.Constant:
    return ir.Constant(vector, [value] * vector.count)


def _call(builder: Any, operation: str, *vectors: Any) -> Any:
    kind = vectors[0].type
    name = f"llvm.{operation}.v{kind.count}{kind.element.intrinsic_name}"
    signature = ir.FunctionType(kind, [kind] * len(vectors))
    return builder.call(get_or_insert_function(builder.module, signature, name), vectors)


def _fma(builder: Any, a: Any, b: Any, c: Any) -> Any:
    return _call(builder, "fmuladd", a, b, c)


@intrinsic
def lanes_of(_: Any, array: Any) -> Any:
    """How many of the array's numbers fill a vector, as a constant that the compiler can fold."""
    lanes = Vector(array.dtype).lanes
    return types.intp(array), lambda context, *_: context.get_constant(types.intp, lanes)


@intrinsic
def load(_: Any, array: Any, offset: Any) -> Any:
    """The vector at a flat offset of a C-contiguous array. Bounds are not checked."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        vector = context.get_value_type(Vector(array.dtype))
        return builder.load(_address(context, builder, array, *args), align=1, typ=vector)

    return Vector(array.dtype)(array, types.intp), generate


@intrinsic
def load_as_float32(_: Any, array: Any, offset: Any) -> Any:
    """As `load`, from an array of float32 or of unsigned integers."""
    vector = Vector(types.float32)

    def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
        stored = ir.VectorType(context.get_value_type(array.dtype), vector.lanes)
        address = builder.bitcast(_address(context, builder, array, *args), stored.as_pointer())
        loaded = builder.load(address, align=1, typ=stored)
        is_float = array.dtype == types.float32
        return loaded if is_float else builder.uitofp(loaded, context.get_value_type(vector))

    return vector(array, types.intp), generate


@intrinsic
def store(_: Any, array: Any, offset: Any, vector: Any) -> Any:
    """Write a vector at a flat offset of a C-contiguous array. Bounds are not checked."""

    def generate(context: Any, builder: Any, _: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, array, *args[:2]), align=1)

    return types.void(array, types.intp, Vector(array.dtype)), generate


@intrinsic
def splat(_: Any, number: Any) -> Any:
    """A vector with `number` in every lane."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        empty = context.get_value_type(signature.return_type)(ir.Undefined)
        first = builder.insert_element(empty, args[0], ir.IntType(32)(0))
        zeros = _constant(ir.VectorType(ir.IntType(32), empty.type.count), 0)
        return builder.shuffle_vector(first, empty, zeros)

    return Vector(number)(number), generate


@intrinsic
def lane(_: Any, vector: Any, index: Any) -> Any:
    """One number of a vector."""

    def generate(_: Any, builder: Any, __: Any, args: Any) -> Any:
        return builder.extract_element(*args)

    return vector.dtype(vector, types.intp), generate


@intrinsic
def sum_of_lanes(_: Any, vector: Any) -> Any:
    """The sum of a vector's numbers, by pairwise reduction."""

    def generate(_: Any, builder: Any, __: Any, args: Any) -> Any:
        [sums] = args
        while half := sums.type.count // 2:
            places = ir.VectorType(ir.IntType(32), half)
            lower = builder.shuffle_vector(sums, sums, ir.Constant(places, list(range(half))))
            upper_places = ir.Constant(places, list(range(half, 2 * half)))
            upper = builder.shuffle_vector(sums, sums, upper_places)
            sums = builder.fadd(lower, upper)
        return builder.extract_element(sums, ir.IntType(32)(0))

    return vector.dtype(vector), generate


@intrinsic
def fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c."""
    return a(a, a, a), lambda _, builder, __, args: _fma(builder, *args)


@intrinsic
def if_greater(_: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """Lane by lane, `then if a > b else otherwise`."""

    def generate(_: Any, builder: Any, __: Any, args: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", *args[:2]), *args[2:])

    return a(a, a, a, a), generate


@intrinsic
def sqrt(_: Any, vector: Any) -> Any:
    """The square root of each lane."""

    def generate(_: Any, builder: Any, __: Any, args: Any) -> Any:
        return _call(builder, "sqrt", *args)

    return vector(vector), generate


@intrinsic
def exp2(_: Any, vector: Any) -> Any:
    """2 ** x for x <= 0, to a few units in the last place."""
    bits = vector.dtype.bitwidth
    # The floor keeps results, and their products with weights, clear of slow subnormal numbers.
    mantissa, degree, floor = (23, 5, -80.0) if bits == 32 else (52, 11, -600.0)
    fitted = np.polynomial.Chebyshev.interpolate(np.exp2, degree, domain=[-0.5, 0.5])
    coefficients = fitted.convert(kind=np.polynomial.Polynomial).coef.astype(float).tolist()

    def generate(_: Any, builder: Any, __: Any, args: Any) -> Any:
        floats = args[0].type
        integers = ir.VectorType(ir.IntType(bits), vector.lanes)
        x = args[0]
        low = _constant(floats, floor)
        high = _constant(floats, 0.0)
        x = builder.select(builder.fcmp_ordered(">", x, low), x, low)
        if bits == 64:
            # Only float64 is given rows so far out that rounding can leave x well above zero.
            x = builder.select(builder.fcmp_ordered("<", x, high), x, high)
        # Adding this rounds x to a whole number and leaves it in the lowest bits.
        rounder = _constant(floats, 1.5 * 2.0**mantissa)
        rounded = builder.fadd(x, rounder)
        fraction = builder.fsub(x, builder.fsub(rounded, rounder))
        # Estrin's scheme: pairing the terms halves the chain of dependent operations.
        terms = [_constant(floats, coefficient) for coefficient in coefficients]
        pairs = [_fma(builder, terms[k], fraction, terms[k - 1]) for k in range(1, len(terms), 2)]
        power = terms[-1] if len(terms) % 2 else pairs.pop()
        square = builder.fmul(fraction, fraction)
        for pair in reversed(pairs):
            power = _fma(builder, power, square, pair)
        exponent = builder.shl(builder.bitcast(rounded, integers), _constant(integers, mantissa))
        return builder.bitcast(builder.add(builder.bitcast(power, integers), exponent), floats)

    return vector(vector), generate


def _define(operation: Callable[..., Any], instruction: str) -> None:
    @type_callable(operation)
    def result_type(_: Any) -> Any:
        return lambda a, b: a if isinstance(a, Vector) and a == b else None

    @lower_builtin(operation, Vector, Vector)
    def generate(_: Any, builder: Any, __: Any, args: Any) -> Any:
        return getattr(builder, instruction)(*args)


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")
