"""`topi.utils`, `topi.tag` and `topi.nn.utils`."""

import functools
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar, cast

from tilewright import te
from tilewright.classic.errors import ClassicValueError, UnsupportedError
from tilewright.classic.tir import with_classic_shapes
from tilewright.ir import arith
from tilewright.ir.expr import Const, Expr
from tilewright.ops import shapes
from tilewright.schedule import Schedule
from tilewright.tensor import Compute, Operation, Tensor
from tilewright.tensor.core import topological_order

ELEMWISE, BROADCAST, INJECTIVE, COMM_REDUCE, COMM_REDUCE_IDX = (
    "elemwise", "broadcast", "injective", "comm_reduce", "comm_reduce_idx"
)  # fmt: skip
_Function = TypeVar("_Function", bound=Callable[..., Any])


def _tensors_in(value: Any) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _tensors_in(item)


def tagged(tag: str = INJECTIVE) -> Callable[[_Function], _Function]:
    """Makes a function of tensors an operator: its last stage gets `tag`, and the others tags by their kind."""

    def decorate(function: _Function) -> _Function:
        @functools.wraps(function)
        def apply(*args: Any, **kwargs: Any) -> Any:
            result = function(*args, **kwargs)
            inputs, outputs = list(_tensors_in([args, list(kwargs.values())])), list(_tensors_in(result))
            ends = {tensor.op for tensor in inputs}
            for op in topological_order(outputs, lambda op: [] if op in ends else op.input_tensors):
                if isinstance(op, Compute) and op not in ends and not op.tag:
                    usual = INJECTIVE if op.reduction is None else COMM_REDUCE
                    op.tag = tag if op.outputs[0] in outputs and tag != INJECTIVE else usual
            with_classic_shapes(outputs, inputs)
            return result

        return cast(_Function, apply)

    return decorate


def is_broadcast(tag: str) -> bool:
    return tag.startswith((ELEMWISE, BROADCAST))


def is_injective(tag: str) -> bool:
    return tag.startswith((ELEMWISE, BROADCAST, INJECTIVE))


def traverse_inline(s: Schedule, final_op: Operation, callback: Callable[[Operation], Any]) -> None:
    seen: set[Operation] = set()

    def visit(op: Operation) -> None:
        if op not in seen:
            seen.add(op)
            if is_injective(op.tag):
                if op.outputs[0] not in s.outputs:
                    s[op].compute_inline()
                for source in op.input_tensors:
                    if isinstance(source.op, Compute):
                        visit(source.op)
            callback(op)

    visit(final_op)


def get_const_int(expr: Any) -> int:
    value = expr.value if isinstance(expr, Const) else expr
    if isinstance(value, Expr) or not hasattr(value, "__index__"):
        raise ClassicValueError(f"{expr!r} is not a constant integer")
    return operator.index(value)


def get_const_float(expr: Any) -> float:
    value = expr.value if isinstance(expr, Const) else expr
    if isinstance(value, Expr):
        raise ClassicValueError(f"{expr!r} is not a constant")
    return float(value)


def get_const_tuple(in_tuple: Sequence[Any]) -> tuple[Any, ...]:
    return tuple(map(arith.as_size, in_tuple))


def get_float_tuple(in_tuple: Sequence[Any]) -> tuple[float, ...]:
    return tuple(map(get_const_float, in_tuple))


def equal_const_int(expr: Any, value: int) -> bool:
    return arith.same(arith.as_size(expr), value)


def simplify(expr: Any) -> Any:
    """Expressions are simplified as they are built."""
    return expr


def prod(x: Sequence[Any]) -> Any:
    return functools.reduce(operator.mul, x, 1)


@tagged()
def const_matrix(matrix: Any, name: str = "const_matrix", attrs: Any = None) -> Tensor:
    """A stage, so that a schedule can inline it."""
    values = te.table(matrix, name=f"{name}_values")
    return te.compute(values.shape, lambda *i: values[i], name, attrs=attrs)


def each_axis(value: Any, rank: int) -> list[Any]:
    """A stride or the like, given once or for each of `rank` axes."""
    values = list(get_const_tuple(value if isinstance(value, Sequence) else [value] * rank))
    if len(values) != rank:
        raise ClassicValueError(f"{value!r} must be one number, or {rank}")
    return values


def get_pad_tuple(padding: Any, kernel: Sequence[int]) -> tuple[int, ...]:
    """The padding before each axis, then that after each: (top, left, bottom, right) for two."""
    if padding in ("VALID", "SAME"):
        totals = [(size - 1) * (padding == "SAME") for size in get_const_tuple(kernel)]
        return (*(total - total // 2 for total in totals), *(total // 2 for total in totals))
    if isinstance(padding, str):
        raise ClassicValueError(f'the padding {padding!r} is not "VALID", "SAME" or numbers')
    rank = len(kernel) if isinstance(kernel, Sequence) else 2
    both_sides = isinstance(padding, Sequence) and len(padding) == 2 * rank
    return get_const_tuple(padding) if both_sides else tuple(each_axis(padding, rank) * 2)


def in_layout(data: Tensor, layout: str, operate: Callable[[Tensor], Tensor]) -> Tensor:
    """Applies an operation in any layout. `operate` takes and gives a tensor whose batch and channels come first."""
    if not layout.isupper() or not layout.isalpha() or len(layout) != data.ndim:
        raise UnsupportedError(f"the layout {layout!r} of {data}", "convert it with topi.layout_transform")
    order = [layout.index(axis) for axis in "NCDHW" if axis in layout]
    if order == sorted(order):
        return operate(data)
    return shapes.transpose(operate(shapes.transpose(data, order)), [order.index(dim) for dim in range(data.ndim)])
