"""Elementwise and broadcasting operators, and reductions."""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

from tilewright import te
from tilewright.classic import tir
from tilewright.classic.topi.utils import BROADCAST, COMM_REDUCE, COMM_REDUCE_IDX, ELEMWISE, tagged
from tilewright.ir import arith, dtypes, scalar
from tilewright.ops.broadcast import elementwise
from tilewright.ops.reductions import first_extreme, reduce_axes
from tilewright.ops.requirements import axis_of
from tilewright.ops.shapes import reshape
from tilewright.tensor import Tensor, functions, reductions


def _mapping(function: Callable[..., Any], tag: str = ELEMWISE, name: str = "compute") -> Callable[..., Any]:
    """`function` of tensors, numbers and expressions together."""

    @tagged(tag)
    def apply(*args: Any, **named: Any) -> Any:
        operands = [*args, *(named[key] for key in sorted(named))]  # x; lhs, rhs; condition, x, y
        tensors = [operand for operand in operands if isinstance(operand, Tensor)]

        def element(*values: Any) -> Any:
            supply = iter(values)
            return function(*(next(supply) if isinstance(operand, Tensor) else operand for operand in operands))

        return elementwise(element, *tensors, name=name) if tensors else function(*map(scalar.convert, operands))

    return apply


def _binary(name: str) -> Callable[..., Any]:
    return _mapping(functools.partial(scalar.binary, name), BROADCAST, f"T_{name}")


exp, log, sqrt, rsqrt, erf, sigmoid = map(_mapping, (te.exp, te.log, te.sqrt, te.rsqrt, te.erf, te.sigmoid))
sin, cos, tan, asin, acos, atan = map(_mapping, (te.sin, te.cos, te.tan, tir.asin, tir.acos, tir.atan))
sinh, cosh, tanh, asinh, acosh, atanh = map(_mapping, (tir.sinh, tir.cosh, te.tanh, tir.asinh, tir.acosh, tir.atanh))
floor, ceil, trunc, round, abs = map(_mapping, (te.floor, te.ceil, te.trunc, tir.round, te.abs))
log2, log10, isnan, isinf, isfinite = map(_mapping, (tir.log2, tir.log10, te.isnan, tir.isinf, tir.isfinite))
identity, negative, bitwise_not = _mapping(scalar.convert), _mapping(operator.neg), _mapping(operator.invert)
sign = _mapping(lambda x: scalar.select(x > 0, scalar.const(1, x.dtype), scalar.select(x < 0, -1, x)))
fast_exp, fast_tanh, fast_erf, logical_not = exp, tanh, erf, bitwise_not

add, subtract, multiply, maximum, minimum = map(_binary, ("add", "sub", "mul", "max", "min"))
floor_divide, floor_mod, mod, left_shift, right_shift = map(_binary, ("floordiv", "mod", "truncmod", "shl", "shr"))
less, less_equal, equal, not_equal = map(_binary, ("lt", "le", "eq", "ne"))
bitwise_and, bitwise_or, bitwise_xor = map(_binary, ("and", "or", "xor"))
logical_and, logical_or, logical_xor = bitwise_and, bitwise_or, bitwise_xor
greater, greater_equal, divide, power, where = (
    _mapping(function, BROADCAST) for function in (tir.GT, tir.GE, functions.div, functions.power, scalar.select)
)


def clip(x: Tensor, a_min: Any, a_max: Any) -> Tensor:
    low, high = (scalar.cast(bound, x.dtype) for bound in (a_min, a_max))
    return _mapping(lambda value: functions.maximum(functions.minimum(value, high), low))(x)


def cast(x: Any, dtype: str) -> Any:
    return _mapping(lambda value: value.astype(dtype))(x)


def reinterpret(x: Tensor, dtype: str) -> Tensor:
    return _mapping(lambda value: scalar.reinterpret(value, dtypes.parse(dtype)))(x)


def elemwise_sum(xs: Sequence[Tensor]) -> Tensor:
    return _mapping(lambda *values: functools.reduce(operator.add, values))(*xs)


@tagged(ELEMWISE)
def full(shape: Any, dtype: str, fill_value: Any) -> Tensor:
    return te.compute(shape, lambda *i: scalar.cast(fill_value, dtypes.parse(dtype)), "T_full")


def full_like(x: Tensor, fill_value: Any) -> Tensor:
    return full(x.shape, x.dtype, fill_value)


def _axes(axis: Any, rank: int) -> list[int]:
    listed = range(rank) if axis is None else axis if isinstance(axis, Sequence) else [axis]
    return sorted({axis_of(int(dim), rank) for dim in listed})


def _reduction(reducer: Callable[..., Any]) -> Callable[..., Tensor]:
    @tagged(COMM_REDUCE)
    def apply(data: Tensor, axis: Any = None, keepdims: bool = False) -> Tensor:
        return reduce_axes(data, _axes(axis, data.ndim), keepdims, reducer, f"{data.name}_red")

    return apply


sum, prod, max, min = map(_reduction, (reductions.sum, reductions.prod, reductions.max, reductions.min))
any, all = max, min


def _position_of(kind: str) -> Callable[..., Tensor]:
    @tagged(COMM_REDUCE_IDX)
    def apply(data: Tensor, axis: Any = None, keepdims: bool = False, select_last_index: bool = False) -> Tensor:
        direction = -1 if select_last_index else 1

        def body(value: Any, over: list[Any]) -> Any:
            position = arith.ravel(over, [var.size for var in over]) * direction
            return first_extreme(kind)((position.astype("int32"), value), over)[0] * direction

        return reduce_axes(data, _axes(axis, data.ndim), keepdims, body, f"{data.name}_red")

    return apply


argmax, argmin = _position_of("max"), _position_of("min")


@tagged(COMM_REDUCE)
def collapse_sum(data: Tensor, target_shape: Sequence[Any]) -> Tensor:
    """Undoes a broadcast from `target_shape`."""
    padded = [1] * (data.ndim - len(target_shape)) + list(target_shape)
    return reshape(sum(data, [dim for dim, size in enumerate(padded) if arith.same(size, 1)]), target_shape)
