"""Tensors made from numbers, numbers read from tensors, and checks on them."""

from typing import Any

from tilewright.frontends.aten.converter import AtenNode, converts
from tilewright.graph.model import Value
from tilewright.ir import dtypes, scalar
from tilewright.ir.expr import Expr
from tilewright.tensor import compute


@converts("full", "full_like", "scalar_tensor", "fill.Scalar", typed=True)
def _full(call: AtenNode, *arguments: Any) -> Value:
    return call.filled(call.shape, arguments[-1], call.stored_dtype)


@converts(
    "empty", "empty_like", "empty_strided", "empty_permuted", "new_empty_strided", "_efficientzerotensor", typed=True
)
def _empty(call: AtenNode, *_: Any) -> Value:
    return call.filled(call.shape, 0, call.stored_dtype)


def _counting(call: AtenNode, start: Any, step: Any) -> Value:
    exact = "float64" if dtypes.is_float(call.dtype) else "int64"
    start, step, shape = call.cast(start, exact), call.cast(step, exact), call.shape
    return call.apply(lambda: compute(shape, lambda i: start + i.astype(exact) * step, "range"), op="Range")


@converts("arange")
def _arange(call: AtenNode, *bounds: Any) -> Value:
    return _counting(call, bounds[0] if len(bounds) > 1 else 0, bounds[2] if len(bounds) > 2 else 1)


@converts("prims.iota")
def _iota(call: AtenNode, _: Any, start: Any, step: Any, *__: Any) -> Value:
    return _counting(call, start, step)


@converts("_local_scalar_dense")
def _item(call: AtenNode, x: Value) -> Expr:
    (item,) = call.builder.scalars(x)
    return scalar.cast(item, "float64" if dtypes.is_float(x.dtype) else x.dtype if x.dtype == "bool" else dtypes.INDEX)


@converts("_assert_scalar", "_assert_async")
def _assert(call: AtenNode, condition: Any, message: str = "an assertion failed") -> None:
    holds = _item(call, condition) if isinstance(condition, Value) else condition
    call.require(scalar.cast(holds, dtypes.BOOL), "{}", message)


@converts("sym_constrain_range", "sym_constrain_range_for_size")
def _constrain(call: AtenNode, number: Any, least: int | None, most: int | None) -> None:
    least = 0 if least is None and call.op.endswith("size") else least
    call.require(least is None or number >= least, "{} is less than {}", number, least)
    call.require(most is None or number <= most, "{} is more than {}", number, most)


@converts("_assert_tensor_metadata", typed=True)
def _checked_by_tracing(call: AtenNode, *_: Any) -> None:
    return None
