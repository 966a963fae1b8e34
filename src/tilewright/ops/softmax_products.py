"""Finds attention in a formula by its structure: a softmax of one product's results, as a factor of another."""

from __future__ import annotations

import functools
from dataclasses import dataclass

from tilewright.analysis.contraction import summed_factors
from tilewright.analysis.safety import guard_reads
from tilewright.ir import arith, narrow, scalar
from tilewright.ir.expr import Expr, Load, Reduce, Var
from tilewright.ir.rewrite import loads, rewriter, substitute, walk
from tilewright.tensor import Compute, Formula, Operation, Procedure, Tensor
from tilewright.tensor import reductions as reduce
from tilewright.tensor.functions import isnan

SUM_OF_POWERS = Var("total", dtype="float32")  # Stands for that of a row, in the condition that it is blank.
_LEAST_QUERIES = 8
_MOST_STAGES = 128  # In a formula that is searched, since that writes its stages out.


@dataclass(frozen=True)
class Attention:
    """`op` sums `exp(score - top) * scale * value` over `key`. `score` holds the sum `product`.

    `top` is a read of the row's greatest score, and `scale` holds `total`, a read of the row's sum of powers.
    """

    op: Compute
    key: Var
    query: Var
    score: Expr
    product: Reduce
    top: Load
    total: Load
    scale: Expr
    value: Expr
    is_blank: Expr  # The condition under which a query's weights are all replaced by zeros.
    rounding: str | None  # The 16-bit float in which the weights are multiplied.

    @property
    def batch(self) -> list[Var]:
        return [axis for axis in self.op.axis if axis in self.score.vars and axis is not self.query]

    @property
    def features(self) -> list[Var]:
        return [axis for axis in self.op.axis if axis not in self.score.vars]

    @staticmethod
    def finished(read: Load, total: Expr) -> Expr:
        """What `top` or `total` comes to, given the result of its reduction."""
        definition = _definition(read)
        return substitute(definition, {_reduction_in(definition): total})


def _stage_of(read: Expr) -> Compute | None:
    op = read.buffer.op if isinstance(read, Load) and isinstance(read.buffer, Tensor) else None
    return op if isinstance(op, Compute) and not op.constant and len(op.body) == 1 else None


@functools.lru_cache(maxsize=1024)
def _definition(read: Expr) -> Expr:
    op = _stage_of(read)
    assert op is not None
    return _expanded(substitute(guard_reads(op)[0][0], dict(zip(op.axis, read.args, strict=True))))


def _expanded(node: Expr) -> Expr:
    """`node` in terms of inputs and of the stages that reduce."""
    return rewriter(lambda part: _definition(part) if (op := _stage_of(part)) and not op.reduce_axis else None)(node)


def _reduction_in(node: Expr) -> Reduce:
    return next(part for part in walk(node) if isinstance(part, Reduce))


def _term_of(read: Expr, kind: str, key: Var) -> Expr | None:
    """The term at `key` of the stage that `read` reads, if that is a reduction of this kind over all the keys."""
    op = _stage_of(read)
    if op is None or op.reduction is None or reduce.kind_of(op.reduction.reducer) != kind:
        return None
    whole = _reduction_in(_definition(read))
    (start, extent), *others = whole.ranges
    if others or not arith.same(start, 0) or not arith.same(extent, key.size):
        return None
    return substitute(whole.sources[0], {whole.axes[0]: key})


def _blanking(weight: Expr, key: Var) -> tuple[Expr, Expr]:
    """When a whole row of weights is zero, as some operators make it if all its keys are hidden; and the others."""
    test, then, otherwise = weight.args if arith.is_op(weight, "select") else (weight,) * 3
    if scalar.is_const(then, 0) and test is isnan(otherwise):  # If one of a softmax's results is, they all are.
        return ~(SUM_OF_POWERS > 0), otherwise
    if scalar.is_const(then, 0) and key not in test.vars:
        return test, otherwise
    if scalar.is_const(otherwise, 0) and key not in test.vars:
        return ~test, then
    return scalar.convert(False), weight


def _power_and_scale(weight: Expr, key: Var) -> tuple[Expr, Expr]:
    if arith.is_op(weight, "div") and key not in weight.args[1].vars:
        power, scale = _power_and_scale(weight.args[0], key)
        return power, scale / weight.args[1]
    for inner, outer in (weight.args, weight.args[::-1]) if arith.is_op(weight, "mul") else ():
        if key not in outer.vars:
            power, scale = _power_and_scale(inner, key)
            return power, scale * outer
    return weight, scalar.const(1, weight.dtype)


def as_attention(op: Operation, may_round: bool) -> Attention | None:
    """The attention that `op` ends. Unless it `may_round`, that has weights in float32."""
    if not isinstance(op, Compute) or op.constant or op.reduction is None or len(op.reduce_axis) != 1:
        return None
    whole, key = _reduction_in(guard_reads(op)[0][0]) if len(op.body) == 1 else None, op.reduce_axis[0]
    factors = summed_factors(whole, op.axis)
    if whole is None or not factors or whole.dtype != "float32" or not arith.same(key.start, 0):
        return None
    factors = tuple(map(_expanded, factors))
    found = _with_roles(op, key, *factors) or _with_roles(op, key, *factors[::-1])
    return found if found and (may_round or not found.rounding) else None


def _with_roles(op: Compute, key: Var, weight: Expr, value: Expr) -> Attention | None:
    is_rounded = arith.is_op(weight, "widen") and narrow.is_narrowing(weight.args[0])
    rounding, weight = (weight.args[0].dtype, weight.args[0].args[0]) if is_rounded else (None, weight)
    is_blank, weight = _blanking(weight, key)
    power, scale = _power_and_scale(weight, key)
    if not arith.is_op(power, "exp") or not arith.is_op(power.args[0], "sub"):
        return None
    score, top = power.args[0].args
    totals = [read for read in loads(scale) if _term_of(read, "sum", key) is power]
    sums = [read for read in loads(score) if _stage_of(read)]
    queries = [axis for axis in op.axis if axis in score.vars and axis not in value.vars]
    if not isinstance(top, Load) or _term_of(top, "max", key) is not score or len(totals) != 1 or len(sums) != 1:
        return None
    share = substitute(scale, {totals[0]: Attention.finished(totals[0], SUM_OF_POWERS)})
    if SUM_OF_POWERS in is_blank.vars and share is not (1 / SUM_OF_POWERS):
        return None
    whole_score = substitute(score, {sums[0]: _definition(sums[0])})
    product = _reduction_in(whole_score)
    sides = summed_factors(product, [*op.axis, key])
    query = max(queries[::-1], key=lambda axis: axis.hi, default=None)
    if query is None or query.hi + 1 < _LEAST_QUERIES or len(product.axes) != 1 or not _is_plain(sums[0], score):
        return None
    if sorted((query in side.vars, key in side.vars) for side in sides) != [(False, True), (True, False)]:
        return None
    return Attention(op, key, query, whole_score, product, top, totals[0], scale, value, is_blank, rounding)


def _is_plain(read: Load, node: Expr) -> bool:
    """Whether the sum behind `read` may run at every point, though `node` uses it only at some."""
    return not any(index.reads for part in loads(_definition(read), node) for index in part.args)


def has_attention(formula: Formula, may_round: bool) -> bool:
    if len(formula.ops) > _MOST_STAGES or any(isinstance(op, Procedure) for op in formula.ops):
        return False
    return _has_a_maximum(formula) and any(as_attention(op, may_round) for op in formula.ops)


def _has_a_maximum(formula: Formula) -> bool:
    reducers = (op.reduction.reducer for op in formula.ops if isinstance(op, Compute) and op.reduction is not None)
    return "max" in map(reduce.kind_of, reducers)
