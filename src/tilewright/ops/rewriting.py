"""What the rewrites into fast algorithms share: reading a stage as a sum of products, and replacing that sum."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from tilewright.analysis.contraction import summed_factors
from tilewright.ir import arith, scalar
from tilewright.ir.expr import Expr, Load, Reduce, Var
from tilewright.ir.rewrite import loads, rewriter, substituter, with_args
from tilewright.tensor import Compute, Formula, Operation, Tensor


@dataclass(frozen=True)
class SumOfProducts:
    """The reduction of `op` as a float32 sum of two `factors` over `steps`, which run from zero and are not single."""

    op: Compute
    factors: tuple[Expr, ...]
    steps: tuple[Var, ...]
    where: Expr | None  # The terms that count, if not all do.


def as_sum_of_products(op: Operation) -> SumOfProducts | None:
    if not isinstance(op, Compute) or op.constant or (total := op.reduction) is None or total.dtype != "float32":
        return None
    term, where = total.sources[0], None
    if arith.is_op(term, "select") and not term.args[0].reads and scalar.is_const(term.args[2], 0):
        where = term.args[0]
        total = with_args(total, (term.args[1], *total.args[1:]))  # type: ignore[assignment]
    if not isinstance(total, Reduce) or not (factors := summed_factors(total, op.axis)):
        return None
    # A table's zeros cancel even a NaN, and an index from data may fail. Neither would survive the rewrite.
    if any(read.buffer.table is not None or any(index.reads for index in read.args) for read in loads(*factors)):
        return None
    ranges = dict(zip(total.axes, total.ranges, strict=True))
    steps = {axis: Var(axis.name, extent) for axis, (_, extent) in ranges.items() if not arith.same(extent, 1)}
    from_zero = substituter({axis: start + steps.get(axis, 0) for axis, (start, _) in ranges.items()})
    where = None if where is None else from_zero(where)
    return SumOfProducts(op, tuple(map(from_zero, factors)), tuple(steps.values()), where)


def replace_sums(formula: Formula, total_for: Callable[[Operation, Compute], Expr | None]) -> Formula:
    """The same formula, with other expressions in place of some stages' reductions. Their epilogues stay.

    `total_for` gets each stage twice: as it is in `formula`, and as it reads what has been replaced so far.
    """
    replaced: dict[object, Tensor] = {}
    redirect = rewriter(
        lambda node: replaced[node.buffer][node.args] if isinstance(node, Load) and node.buffer in replaced else None
    )
    for op in formula.ops:
        if isinstance(op, Compute):
            stale = any(tensor in replaced for tensor in op.input_tensors)
            new = Compute(op.name, op.axis, list(map(redirect, op.body)), op.tag) if stale else op
            if (total := total_for(op, new)) is not None:
                new = Compute(op.name, op.axis, list(map(substituter({new.reduction: total}), new.body)), op.tag)
            if new is not op:
                replaced.update(zip(op.outputs, new.outputs, strict=True))
    return Formula([replaced.get(tensor, tensor) for tensor in formula.arguments])
