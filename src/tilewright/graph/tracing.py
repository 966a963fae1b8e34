"""Runs an operator's recipe on stand-in tensors, to learn its shapes, its kind and, if possible, its value."""

import functools
from collections.abc import Sequence

import numpy as np

from tilewright.analysis.evaluate import evaluate
from tilewright.analysis.work import operations_in
from tilewright.errors import ExecutionError
from tilewright.graph.model import Kind, Recipe, Value
from tilewright.ir import arith, dtypes, scalar
from tilewright.ir.expr import Const, Expr, Fail, Load, Op, Reduce
from tilewright.ir.rewrite import free_vars, loads, rewriter, substituter, walk
from tilewright.tensor import Compute, Procedure, Tensor, compute, placeholder
from tilewright.tensor.core import topological_order, weight
from tilewright.tensor.reductions import combine

_MAX_SYMBOLIC_ELEMENTS = 32
_MAX_GROWTH = 1 << 16  # Elements by which folding may enlarge a model; a broadcast is cheaper left undone.


def is_literal(value: Value) -> bool:
    """Whether kernels spell the value out, and so need no storage for it."""
    return value.known is not None and (not value.is_constant or value.known.size == 1)


def stand_in(value: Value, name: str) -> Tensor:
    if not is_literal(value):
        return (weight if value.is_constant else placeholder)(value.shape, value.dtype, name)
    assert value.known is not None
    items = [
        scalar.cast(item, value.dtype) if isinstance(item, Expr) else scalar.const(item, value.dtype)
        for item in value.known.flat
    ]

    def element(*i: Expr) -> Expr:
        position = arith.ravel(i, value.shape)
        return functools.reduce(
            lambda rest, at: scalar.select(position < at + 1, items[at], rest),
            reversed(range(len(items) - 1)),
            items[-1],
        )

    return compute(value.shape, element, "literal")


def run_recipe(recipe: Recipe, inputs: Sequence[Tensor]) -> list[Tensor]:
    results = recipe(*inputs)
    return [results] if isinstance(results, Tensor) else list(results)


def kind_of(results: Sequence[Tensor], inputs: Sequence[Tensor]) -> Kind:
    kind = Kind.VIEW
    given = {tensor.op for tensor in inputs}
    for op in topological_order(results, lambda op: [] if op in given else op.input_tensors):
        if isinstance(op, Procedure):
            return Kind.PROCEDURE
        if not isinstance(op, Compute) or op in given:
            continue
        if op.reduction is not None:
            reads, weights = loads(*op.reduction.sources), [t for t in op.input_tensors if t.op.constant]
            reused = [
                any(axis not in read.vars and axis.hi > 0 for axis in op.axis)
                for read in reads
                if read.buffer not in weights
            ]
            kind = max(kind, Kind.CONTRACTION if len(reads) > 1 and all(reused) else Kind.REDUCTION)
        elif operations_in(*op.body) or len([read for read in loads(*op.body) if read.args]) > 1:
            kind = max(kind, Kind.MAP)
    return kind


def fold(results: Sequence[Tensor], inputs: dict[Tensor, Value]) -> list[np.ndarray] | None:
    """The elements of `results`, if they follow from known inputs and are worth keeping."""
    ops = topological_order(results)
    needed = [inputs[op.outputs[0]] for op in ops if op.outputs[0] in inputs]
    if any(value.known is None for value in needed) or any(isinstance(op, Procedure) for op in ops):
        return None
    sizes = [tensor.size for tensor in results]
    if not all(isinstance(size, int) for tensor in results for size in tensor.shape):
        return None
    arrays = {
        tensor: value.known for tensor, value in inputs.items() if value.known is not None and not is_literal(value)
    }
    exprs = [part for op in ops if isinstance(op, Compute) for part in (*op.body, *op.outputs[0].shape)]
    if any(var.extent is None for var in free_vars(exprs)):
        return _fold_symbolic(results, arrays) if sum(sizes) <= _MAX_SYMBOLIC_ELEMENTS else None
    if sum(sizes) > sum(array.size for array in arrays.values()) + _MAX_GROWTH:
        return None
    try:
        return evaluate(results, arrays)
    except ExecutionError:
        return None  # It may be in a branch that is never taken, so the run decides.


class _Unknown(Exception):
    pass


def _fold_symbolic(results: Sequence[Tensor], arrays: dict[Tensor, np.ndarray]) -> list[np.ndarray] | None:
    def read(node: Expr) -> Expr | None:
        if not isinstance(node, Load) or not all(isinstance(arg, Const) for arg in node.args):
            return _in_index_arithmetic(node)
        tensor, position = node.buffer, tuple(int(arg.lo) for arg in node.args)
        assert isinstance(tensor, Tensor)
        if not all(isinstance(size, int) and 0 <= at < size for at, size in zip(position, tensor.shape, strict=True)):
            return None
        if tensor in arrays:
            return scalar.const(arrays[tensor][position], tensor.dtype)
        assert isinstance(tensor.op, Compute)
        value = substituter(dict(zip(tensor.op.axis, position, strict=True)))(
            tensor.op.body[tensor.op.outputs.index(tensor)]
        )
        return resolve(substituter({part: _unrolled(part) for part in walk(value) if isinstance(part, Reduce)})(value))

    resolve = rewriter(read)
    folded = []
    for tensor in results:
        shape = [int(size) for size in tensor.shape]  # type: ignore[arg-type]
        try:
            items = [resolve(tensor[position]) for position in np.ndindex(*shape)]
        except _Unknown:
            return None
        if any(isinstance(node, Load | Fail) for node in walk(*items)):
            return None
        folded.append(known_array(items, tensor.dtype).reshape(shape))
    return folded


def known_array(items: Sequence[Expr], dtype: str) -> np.ndarray:
    """Numbers if they all are, otherwise expressions."""
    if all(isinstance(item, Const) for item in items):
        return np.array([item.value for item in items], dtype)  # type: ignore[attr-defined]
    array = np.empty(len(items), object)
    for at, item in enumerate(items):
        array[at] = scalar.cast(item, dtype)
    return array


def _unrolled(node: Reduce) -> Expr:
    extents = [arith.as_size(extent) for _, extent in node.ranges]
    counts = [extent for extent in extents if isinstance(extent, int)]
    if len(counts) < len(extents) or np.prod(counts) > _MAX_SYMBOLIC_ELEMENTS:
        raise _Unknown
    totals = list(node.reducer.identities)
    for steps in np.ndindex(*counts):
        bind = substituter(
            {axis: start + step for axis, (start, _), step in zip(node.axes, node.ranges, steps, strict=True)}
        )
        totals = combine(node.reducer, totals, list(map(bind, node.sources)))
    return totals[node.position]


def _in_index_arithmetic(node: Expr) -> Expr | None:
    """Integer arithmetic on sizes, redone where the simplifier knows their ranges."""
    exact = (
        "add",
        "sub",
        "mul",
        "floordiv",
        "mod",
        "truncdiv",
        "truncmod",
        "min",
        "max",
        "neg",
        "abs",
        "lt",
        "le",
        "eq",
        "ne",
    )
    if not isinstance(node, Op) or node.name not in exact or node.args[0].dtype not in ("int32", "int64"):
        return None
    operands = [scalar.cast(arg, dtypes.INDEX) for arg in node.args]
    return scalar.cast(scalar.operation(node.name, dtypes.INDEX, operands), node.dtype)
