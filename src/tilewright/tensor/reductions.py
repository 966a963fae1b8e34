"""Reduction axes and reducers."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from tilewright.errors import FormulaError
from tilewright.ir import arith, dtypes, scalar
from tilewright.ir.expr import Expr, Reduce, Reducer, Var
from tilewright.ir.rewrite import substituter


class ReduceAxis(Var):
    """Told apart from other variables, so that `te.max(i, j)` of two spatial axes is no reduction."""

    __slots__ = ()


def reduce_axis(dom: Sequence[Any], name: str = "rv") -> Var:
    """An axis to reduce over, from `dom[0]` up to but excluding `dom[1]`. Both may be read from tensors."""
    if not isinstance(dom, tuple | list) or len(dom) != 2:
        raise FormulaError(f"the range of the axis {name!r} must be (begin, end), not {dom!r}")
    begin, end = (scalar.subscript(int(bound) if isinstance(bound, float) else bound) for bound in dom)
    return ReduceAxis(name, end - begin, begin)


def combine(reducer: Reducer, lhs: Sequence[Expr], rhs: Sequence[Expr]) -> list[Expr]:
    bind = substituter(dict(zip((*reducer.lhs, *reducer.rhs), (*lhs, *rhs), strict=True)))
    return [bind(result) for result in reducer.results]


def reduce(reducer: Reducer, axes: Sequence[Var], sources: Sequence[Expr]) -> list[Expr]:
    bounds = [bound for axis in axes for bound in (axis.start, arith.index(axis.size))]
    return [Reduce.make(reducer, tuple(axes), (*sources, *bounds), position) for position in range(len(sources))]


def _as_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, tuple | list) else [value]


def _parse_axes(axis: Any, name: str) -> list[Var]:
    axes = _as_list(axis)
    if not all(isinstance(var, Var) and var.extent is not None for var in axes) or len(set(axes)) < len(axes):
        raise FormulaError(f"{name} needs axis= to be distinct axes made by te.reduce_axis, not {axis!r}")
    for var in axes:
        if not (var.start + var.size).vars.isdisjoint(axes) or not var.start.vars.isdisjoint(axes):
            raise FormulaError(
                f"the range of {var.name!r} depends on another axis of the same {name}; use where= instead"
            )
    return axes


def _as_wide_term(value: Expr) -> Expr:
    """A 16-bit float, to be summed in float32. A product of two is exact there, and is not rounded first."""
    product = value.args[0] if arith.is_op(value, "narrow") else value
    is_exact = arith.is_op(product, "mul") and all(arith.is_op(factor, "widen") for factor in product.args)
    return product if is_exact else scalar.cast(value, "float32")


def comm_reducer(
    fcombine: Callable[..., Any], fidentity: Callable[..., Any], name: str = "reduce"
) -> Callable[..., Any]:
    """A reducer like `sum`, from an associative and commutative `fcombine(x, y)` and `fidentity(dtype)`.

    To reduce tuples, `x` and `y` are sequences, `fidentity` takes a dtype for each element, and both
    return tuples.
    """

    @functools.cache
    def specialise(types: tuple[str, ...], is_tuple: bool) -> Reducer:
        lhs, rhs = (tuple(Var(f"{side}{at}", dtype=dtype) for at, dtype in enumerate(types)) for side in "xy")
        results = _as_list(fcombine(lhs, rhs) if is_tuple else fcombine(lhs[0], rhs[0]))
        identities = _as_list(fidentity(*types))
        if not len(results) == len(identities) == len(types):
            raise FormulaError(
                f"the reducer {name!r} is given {len(types)} values, so its functions must return as many"
            )
        return Reducer(
            name, lhs, rhs, tuple(map(scalar.cast, results, types)), tuple(map(scalar.cast, identities, types))
        )

    def apply(expr: Any, other: Any = None, where: Any = None, init: Any = None, *more: Any, axis: Any = None) -> Any:
        is_tuple = isinstance(expr, tuple | list)
        if not is_tuple and not isinstance(other, ReduceAxis | tuple | list | None):  # te.max(a, b, ...)
            values = [value for value in (other, where, init, *more) if value is not None]
            return functools.reduce(lambda a, b: fcombine(*scalar.unify(a, b)), values, expr)
        axis = other if axis is None else axis
        sources = [scalar.convert(value) for value in _as_list(expr)]
        sources = [scalar.cast(value, "int32") if value.dtype == dtypes.INDEX else value for value in sources]
        reducer = specialise(tuple(value.dtype for value in sources), is_tuple)
        if (dtype := sources[0].dtype) in dtypes.HALVES and not is_tuple and is_sum(reducer):
            start = None if init is None else scalar.cast(scalar.cast(_as_list(init)[0], dtype), "float32")
            return scalar.cast(apply(_as_wide_term(sources[0]), None, where, start, axis=axis), dtype)
        if where is not None:
            sources = [scalar.select(where, *pair) for pair in zip(sources, reducer.identities, strict=True)]
        axes = _parse_axes(axis, name)
        results = reduce(reducer, axes, sources) if axes else sources
        if init is not None:
            starts = [scalar.cast(value, result.dtype) for value, result in zip(_as_list(init), results, strict=True)]
            results = combine(reducer, starts, results)
        return tuple(results) if is_tuple else results[0]

    apply.__name__ = name
    return apply


def _limit(side: int) -> Callable[[str], Expr]:
    return lambda dtype: scalar.const(dtypes.limits(dtype)[side], dtype)


sum = comm_reducer(lambda x, y: x + y, lambda dtype: 0, "sum")
prod = comm_reducer(lambda x, y: x * y, lambda dtype: 1, "prod")
max = comm_reducer(lambda x, y: scalar.binary("max", x, y), _limit(0), "max")
min = comm_reducer(lambda x, y: scalar.binary("min", x, y), _limit(1), "min")


def kind_of(reducer: Reducer) -> str | None:
    """Which of sum, prod, max and min `reducer` is, whatever its name."""
    x, y = reducer.lhs[0], reducer.rhs[0]
    lowest, highest = dtypes.limits(x.dtype)
    for kind, name, identity in (
        ("sum", "add", 0),
        ("prod", "mul", 1),
        ("max", "max", lowest),
        ("min", "min", highest),
    ):
        combines = any(reducer.results[0] is scalar.binary(name, *pair) for pair in ((x, y), (y, x)))
        if len(reducer.lhs) == 1 and combines and reducer.identities[0] is scalar.const(identity, x.dtype):
            return kind
    return None


def is_sum(reducer: Reducer) -> bool:
    return kind_of(reducer) == "sum"
