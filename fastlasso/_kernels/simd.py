"""Eight float64 values as one value inside a kernel.

LLVM maps `Lanes` onto whatever vector registers the processor has. Kernels use it to process eight
models at once, which the auto-vectoriser cannot arrange, and to finish short rows without a scalar tail.
Indices are integers or tuples, never negative, and lanes run along the last axis of a C-contiguous array,
within one row.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from fastlasso._kernels.interpreter import define_intrinsic

WIDTH = 8
PANEL = 2 * WIDTH
"""The number of models that one pass over X multiplies at a time."""

Lanes = Any
"""The annotation for a value of this type."""

_DOUBLE = ir.DoubleType()
_INT32 = ir.IntType(32)
_INT64 = ir.IntType(64)
_VECTOR = ir.VectorType(_DOUBLE, WIDTH)
_FLAGS = ("contract",)


class LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__(name="Lanes")


@register_model(LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: LanesType) -> None:
        super().__init__(manager, numba_type, _VECTOR)


_LANES = LanesType()


class _PythonLanes(np.ndarray):
    """`Lanes` when the JIT is disabled. It is a value, so += and -= must not modify its aliases."""

    __iadd__: Any = np.ndarray.__add__
    __isub__: Any = np.ndarray.__sub__


def _create_lanes(values: Any) -> Lanes:
    return np.asarray(values, np.float64).view(_PythonLanes)


def _get_lane_indices(index: Any, count: int) -> tuple[Any, ...]:
    """Index the first `count` lanes by an array: unlike a slice, it raises IndexError beyond the end of the row."""
    *leading_indices, start = index if isinstance(index, tuple) else (index,)
    return *leading_indices, np.arange(int(start), int(start) + min(count, WIDTH))


def _load_lanes(array: Any, index: Any, count: int) -> Lanes:
    values = array[_get_lane_indices(index, count)]
    lanes = np.zeros(WIDTH)
    lanes[: len(values)] = values
    return _create_lanes(lanes)


def _store_lanes(array: Any, index: Any, value: Lanes, count: int) -> None:
    array[_get_lane_indices(index, count)] = value[: max(count, 0)]


def _emit_call(builder: Any, name: str, result: Any, arguments: list[Any], flags: tuple[str, ...] = ()) -> Any:
    """Emit a call of the LLVM intrinsic `name`, with the return type `result` and the fast-math `flags`."""
    prototype = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, prototype, name), arguments, fastmath=flags)


def _emit_broadcast(builder: Any, scalar: Any) -> Any:
    empty = ir.Constant(ir.VectorType(scalar.type, WIDTH), ir.Undefined)
    first = builder.insert_element(empty, scalar, _INT32(0))
    return builder.shuffle_vector(first, empty, ir.Constant(ir.VectorType(_INT32, WIDTH), [0] * WIDTH))


def emit_element_pointer(context: Any, builder: Any, signature: Any, arguments: Any, checked: bool = True) -> Any:
    """Emit &array[index] for an intrinsic whose first two arguments are an array and an index."""
    array_type, index_type = signature.args[:2]
    if isinstance(index_type, types.BaseTuple):
        parts = zip(cgutils.unpack_tuple(builder, arguments[1]), index_type, strict=True)
        index = [context.cast(builder, value, value_type, types.intp) for value, value_type in parts]
    else:
        index = [context.cast(builder, arguments[1], index_type, types.intp)]
    array = context.make_array(array_type)(context, builder, arguments[0])
    check = checked and context.enable_boundscheck
    return cgutils.get_item_pointer(context, builder, array_type, array, index, boundscheck=check)


def _emit_vector_pointer(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.bitcast(emit_element_pointer(context, builder, signature, arguments), _VECTOR.as_pointer())


def _emit_lane_mask(builder: Any, count: Any) -> Any:
    """Emit the mask that is true in the first `count` lanes."""
    positions = ir.Constant(ir.VectorType(_INT64, WIDTH), list(range(WIDTH)))
    return builder.icmp_signed("<", positions, _emit_broadcast(builder, count))


def _has_avx512(context: Any) -> bool:
    return "+avx512f" in context.codegen().magic_tuple()[2]


def _emit_masked_access(
    context: Any, builder: Any, count: Any, masked: Callable[[], Any], whole: Callable[[], Any]
) -> None:
    """Emit `masked`, or `whole` if count >= WIDTH: without AVX-512, a mask is many times slower than a branch."""
    if _has_avx512(context):
        masked()
        return
    with builder.if_else(builder.icmp_signed("<", count, _INT64(WIDTH)), likely=False) as (partial, complete):
        with partial:
            masked()
        with complete:
            whole()


@define_intrinsic(lambda: False)
def has_panel_registers(_: Any) -> Any:
    """A constant: whether the processor's vector registers can hold six whole panels and their operands."""
    return types.boolean(), lambda context, builder, signature, arguments: ir.IntType(1)(_has_avx512(context))


@define_intrinsic(lambda value: _create_lanes(np.full(WIDTH, value)))
def splat(_: Any, value: Any) -> Any:
    """The value in every lane."""
    return _LANES(types.float64), lambda context, builder, signature, arguments: _emit_broadcast(builder, arguments[0])


@define_intrinsic(lambda array, index: splat(array[index]))
def splat_at(_: Any, array: Any, index: Any) -> Any:
    """array[index] in every lane. The array may be float32."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        element = builder.load(emit_element_pointer(context, builder, signature, arguments))
        return _emit_broadcast(builder, context.cast(builder, element, array.dtype, types.float64))

    return _LANES(array, index), emit


@define_intrinsic(lambda array, index: _load_lanes(array, index, WIDTH))
def load(_: Any, array: Any, index: Any) -> Any:
    """The eight elements that start at array[index]."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_emit_vector_pointer(context, builder, signature, arguments), align=8)

    return _LANES(array, index), emit


@define_intrinsic(lambda array, index, value: _store_lanes(array, index, value, WIDTH))
def store(_: Any, array: Any, index: Any, value: Any) -> Any:
    """Write eight elements, starting at array[index]."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _emit_vector_pointer(context, builder, signature, arguments), align=8)

    return types.void(array, index, _LANES), emit


@define_intrinsic(_load_lanes)
def load_first(_: Any, array: Any, index: Any, count: Any) -> Any:
    """Like `load`, but lanes from `count` on are zero and their memory is not touched. The array may be float32."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        bits = array.dtype.bitwidth
        stored = ir.VectorType(context.get_data_type(array.dtype), WIDTH)
        pointer = builder.bitcast(emit_element_pointer(context, builder, signature, arguments), stored.as_pointer())
        operands = [pointer, _INT32(bits // 8), _emit_lane_mask(builder, arguments[2]), ir.Constant(stored, None)]
        slot = cgutils.alloca_once(builder, stored)
        _emit_masked_access(
            context,
            builder,
            arguments[2],
            lambda: builder.store(_emit_call(builder, f"llvm.masked.load.v8f{bits}.p0", stored, operands), slot),
            lambda: builder.store(builder.load(pointer, align=bits // 8), slot),
        )
        return builder.load(slot) if stored == _VECTOR else builder.fpext(builder.load(slot), _VECTOR)

    return _LANES(array, index, types.int64), emit


@define_intrinsic(_store_lanes)
def store_first(_: Any, array: Any, index: Any, value: Any, count: Any) -> Any:
    """Like `store`, but only the first `count` lanes are written."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer = _emit_vector_pointer(context, builder, signature, arguments)
        operands = [arguments[2], pointer, _INT32(8), _emit_lane_mask(builder, arguments[3])]
        _emit_masked_access(
            context,
            builder,
            arguments[3],
            lambda: _emit_call(builder, "llvm.masked.store.v8f64.p0", ir.VoidType(), operands),
            lambda: builder.store(arguments[2], pointer, align=8),
        )

    return types.void(array, index, _LANES, types.int64), emit


@define_intrinsic(lambda array, index: None)
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Prefetch array[index] into the cache. The index may lie outside the array."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer = builder.bitcast(
            emit_element_pointer(context, builder, signature, arguments, False), cgutils.voidptr_t
        )
        _emit_call(builder, "llvm.prefetch.p0", ir.VoidType(), [pointer, _INT32(0), _INT32(3), _INT32(1)])

    return types.void(array, index), emit


@define_intrinsic(lambda value: np.add.reduce(np.asarray(value)))
def sum_lanes(_: Any, value: Any) -> Any:
    """The sum of the lanes."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _emit_call(
            builder, "llvm.vector.reduce.fadd.v8f64", _DOUBLE, [_DOUBLE(-0.0), arguments[0]], ("reassoc",)
        )

    return types.float64(_LANES), emit


@define_intrinsic(lambda value: np.fmax.reduce(np.asarray(value)))
def max_lanes(_: Any, value: Any) -> Any:
    """The largest of the lanes."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _emit_call(builder, "llvm.vector.reduce.fmax.v8f64", _DOUBLE, [arguments[0]])

    return types.float64(_LANES), emit


def _create_selector(comparison: str) -> Callable[..., Any]:
    """Return the code generator for `a if a <comparison> b else b`, lane by lane."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        a, b = arguments
        return builder.select(builder.fcmp_ordered(comparison, a, b), a, b)

    return emit


@define_intrinsic(lambda a, b: _create_lanes(np.where(a > b, a, b)))
def maximum(_: Any, a: Any, b: Any) -> Any:
    """The larger of a and b, lane by lane."""
    return _LANES(_LANES, _LANES), _create_selector(">")


@define_intrinsic(lambda a, b: _create_lanes(np.where(a < b, a, b)))
def minimum(_: Any, a: Any, b: Any) -> Any:
    """The smaller of a and b, lane by lane."""
    return _LANES(_LANES, _LANES), _create_selector("<")


@define_intrinsic(lambda test, a, b: _create_lanes(np.where(test > 0, a, b)))
def where_positive(_: Any, test: Any, a: Any, b: Any) -> Any:
    """a where test > 0 and b elsewhere, lane by lane."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", arguments[0], ir.Constant(_VECTOR, None)), *arguments[1:])

    return _LANES(_LANES, _LANES, _LANES), emit


@define_intrinsic(lambda value: (value.view(np.uint64) << 52).view(np.float64))
def shift_bits_to_exponent(_: Any, value: Any) -> Any:
    """Each lane's bits, shifted left by 52, into the exponent field of a float64."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        bits = builder.bitcast(arguments[0], ir.VectorType(_INT64, WIDTH))
        return builder.bitcast(builder.shl(bits, _emit_broadcast(builder, _INT64(52))), _VECTOR)

    return _LANES(_LANES), emit


def _define_operator(operation: Callable[..., Any], instruction: str) -> None:
    @type_callable(operation)
    def infer(context: Any) -> Callable[..., Any]:
        return lambda a, b: _LANES if a == b == _LANES else None

    @lower_builtin(operation, LanesType, LanesType)
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return getattr(builder, instruction)(*arguments, flags=_FLAGS)


for _operation, _instruction in (
    (operator.add, "fadd"),
    (operator.iadd, "fadd"),
    (operator.sub, "fsub"),
    (operator.isub, "fsub"),
    (operator.mul, "fmul"),
    (operator.truediv, "fdiv"),
):
    _define_operator(_operation, _instruction)
