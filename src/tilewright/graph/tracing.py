"""Runs an operator's recipe on stand-in tensors, to learn its shapes, its kind and, if possible, its value."""

import functools
from collections.abc import Sequence

import numpy as np

from tilewright.analysis.evaluate import evaluate
from tilewright.analysis.safety import guard_reads
from tilewright.analysis.work import operations_in
from tilewright.errors import ExecutionError
from tilewright.graph.model import Derivation, Kind, Recipe, Value
from tilewright.graph.parameters import elements
from tilewright.ir import arith, dtypes, scalar
from tilewright.ir.expr import Const, Expr, Fail, Load, Op, Reduce
from tilewright.ir.rewrite import free_vars, loads, rewriter, substituter, walk
from tilewright.tensor import Compute, Procedure, Tensor, compute, placeholder
from tilewright.tensor.core import topological_order, weight
from tilewright.tensor.reductions import combine

_MAX_SYMBOLIC_ELEMENTS = 32
_MAX_READ_NOW = 64  # So few elements may be sizes, or be spelled out in a kernel, even if they are of a parameter.
_MAX_GROWTH = 1 << 16  # Elements by which folding may enlarge a model; a broadcast is cheaper left undone.


def is_spelled_out(value: Value) -> bool:
    """Whether kernels spell the value out, and so need no storage for it."""
    return value.known is not None and (not value.is_constant or value.known.size == 1)


def stand_in(value: Value, name: str) -> Tensor:
    """The tensor by which a formula reads `value`."""
    if not is_spelled_out(value):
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


def fold(results: Sequence[Tensor], inputs: dict[Tensor, Value]) -> Sequence[np.ndarray | Derivation] | None:
    """`results` without a kernel, if they follow from known inputs and are worth keeping.

    Literals give their elements now. Parameters give a derivation.
    """
    ops = topological_order(results)
    needed = {op.outputs[0]: inputs[op.outputs[0]] for op in ops if op.outputs[0] in inputs}
    if any(value.is_computed for value in needed.values()) or any(isinstance(op, Procedure) for op in ops):
        return None
    if not all(isinstance(size, int) for tensor in results for size in tensor.shape):
        return None
    sizes = [tensor.size for tensor in results]
    stored = {tensor: value for tensor, value in needed.items() if not is_spelled_out(value)}
    stages = [op for op in ops if isinstance(op, Compute)]
    exprs = [part for op in stages for part in (*op.body, *op.outputs[0].shape)]
    if any(var.extent is None for var in free_vars(exprs)):
        return _fold_symbolic(results, _arrays(stored)) if sum(sizes) <= _MAX_SYMBOLIC_ELEMENTS else None
    given = sum(value.size for value in inputs.values() if value.is_constant and not is_spelled_out(value))
    if sum(sizes) > given + _MAX_GROWTH:
        return None
    if (
        any(value.is_parameter for value in stored.values())
        and min(sizes) > _MAX_READ_NOW
        and all(map(_can_wait, stages))
    ):
        return [Derivation(tensor, stored) for tensor in results]
    try:
        return evaluate(results, _arrays(stored))
    except ExecutionError:
        return None  # It may be in a branch that is never taken, so the run decides.


def _arrays(values: dict[Tensor, Value]) -> dict[Tensor, np.ndarray]:
    return {tensor: elements(value) for tensor, value in values.items()}


def _can_wait(stage: Compute) -> bool:
    """Whether a stage can be left to the preparation of weights, whose plain loops must not fail or sum floats."""
    if stage.reduction is not None and dtypes.is_float(stage.reduction.dtype):
        return False
    return not any(isinstance(node, Fail) for node in walk(*guard_reads(stage)[0]))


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
    """The array of a known value: numbers if all `items` are, otherwise expressions."""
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
