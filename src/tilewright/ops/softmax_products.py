"""Attention, wherever a formula has its structure: a softmax of one product's results, as a factor of another.

The rewrite takes the queries in blocks, and lays each block across the lanes of vectors. Keys and values are then only
broadcast, so neither is transposed or packed, and the softmax never combines lanes. The division comes after the second
product, and a block stops at the last key that any of its queries can see. Memory is one block's scores.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass

from tilewright.analysis.contraction import summed_factors
from tilewright.analysis.safety import guard_reads
from tilewright.ir import arith, scalar
from tilewright.ir.expr import Const, Expr, Load, Reduce, Size, Var
from tilewright.ir.rewrite import loads, rewriter, substitute, substituter, walk
from tilewright.ops.rewriting import replace_sums
from tilewright.tensor import Compute, Formula, Operation, Procedure, Tensor, compute
from tilewright.tensor import reductions as reduce

_HIDDEN = -1e30  # A mask that adds this much leaves a weight of exactly zero, beside any key that it does not hide.
_LEAST_QUERIES = 8
_MOST_STAGES = 128  # In a formula that is searched, since that writes its stages out.


@dataclass(frozen=True)
class _Attention:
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

    @property
    def batch(self) -> list[Var]:
        return [axis for axis in self.op.axis if axis in self.score.vars and axis is not self.query]

    @property
    def features(self) -> list[Var]:
        return [axis for axis in self.op.axis if axis not in self.score.vars]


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


def _power_and_scale(weight: Expr, key: Var) -> tuple[Expr, Expr]:
    if arith.is_op(weight, "div") and key not in weight.args[1].vars:
        power, scale = _power_and_scale(weight.args[0], key)
        return power, scale / weight.args[1]
    for inner, outer in (weight.args, weight.args[::-1]) if arith.is_op(weight, "mul") else ():
        if key not in outer.vars:
            power, scale = _power_and_scale(inner, key)
            return power, scale * outer
    return weight, scalar.const(1, weight.dtype)


def _recognise(op: Operation) -> _Attention | None:
    if not isinstance(op, Compute) or op.constant or op.reduction is None or len(op.reduce_axis) != 1:
        return None
    whole, key = _reduction_in(guard_reads(op)[0][0]) if len(op.body) == 1 else None, op.reduce_axis[0]
    factors = summed_factors(whole, op.axis)
    if whole is None or not factors or whole.dtype != "float32" or not arith.same(key.start, 0):
        return None
    factors = tuple(map(_expanded, factors))
    return _with_roles(op, key, *factors) or _with_roles(op, key, *factors[::-1])


def _with_roles(op: Compute, key: Var, weight: Expr, value: Expr) -> _Attention | None:
    power, scale = _power_and_scale(weight, key)
    if not arith.is_op(power, "exp") or not arith.is_op(power.args[0], "sub"):
        return None
    score, top = power.args[0].args
    totals = [read for read in loads(scale) if _term_of(read, "sum", key) is power]
    sums = [read for read in loads(score) if _stage_of(read)]
    queries = [axis for axis in op.axis if axis in score.vars and axis not in value.vars]
    if not isinstance(top, Load) or _term_of(top, "max", key) is not score or len(totals) != 1 or len(sums) != 1:
        return None
    whole_score = substitute(score, {sums[0]: _definition(sums[0])})
    product = _reduction_in(whole_score)
    sides = summed_factors(product, [*op.axis, key])
    query = max(queries[::-1], key=lambda axis: axis.hi, default=None)
    if query is None or query.hi + 1 < _LEAST_QUERIES or len(product.axes) != 1 or not _is_plain(sums[0], score):
        return None
    if sorted((query in side.vars, key in side.vars) for side in sides) != [(False, True), (True, False)]:
        return None
    return _Attention(op, key, query, whole_score, product, top, totals[0], scale, value)


def _is_plain(read: Load, node: Expr) -> bool:
    """Whether the sum behind `read` may run at every point, though `node` uses it only at some."""
    return not any(index.reads for part in loads(_definition(read), node) for index in part.args)


def _hides(score: Expr, product: Expr) -> Expr:
    """The condition under which a mask hides the `score`, whatever its `product` comes to."""
    if product not in set(walk(score)):
        return score <= _HIDDEN
    if arith.is_op(score, "select") and product not in set(walk(test := score.args[0])):
        return scalar.select(test, _hides(score.args[1], product), _hides(score.args[2], product))
    if arith.is_op(score, "add"):
        return scalar.any_of(_hides(term, product) for term in score.args)
    is_scaled = arith.is_op(score, "mul") or arith.is_op(score, "div")
    if is_scaled and isinstance(factor := score.args[1], Const) and 1e-4 < factor.value < 1e4:
        return _hides(score.args[0], product)
    return scalar.convert(False)


def _stage(axes: Sequence[Var], body: Expr, name: str) -> Expr:
    """A new stage that computes `body` at `axes`, and the read of it there."""
    stage = compute([axis.size for axis in axes], lambda *i: substitute(body, dict(zip(axes, i, strict=True))), name)
    return stage[tuple(axes)]


def _visible_keys(found: _Attention, block: Var, lane: Var, at_query: Expr) -> Expr:
    """How many keys a block needs: up to the last that one of its queries sees, or all if one sees none."""
    hidden, count = _hides(found.score, found.product), arith.index(found.key.size)
    if found.key not in hidden.vars:
        return count
    shared = [axis for axis in found.batch if axis in hidden.vars]
    after = scalar.cast(count - 1 - found.key, "int32")
    everything = scalar.cast(count, "int32")
    rows = [*shared, found.query] if found.query in hidden.vars else shared
    unseen = _stage(rows, reduce.min(scalar.select(hidden, everything, after), found.key), "unseen_keys")
    skipped = scalar.select(unseen < everything, unseen, 0)
    if found.query in hidden.vars:
        step = reduce.reduce_axis((0, lane.size), "query")
        of_block = reduce.min(substitute(skipped, {found.query: substitute(at_query, {lane: step})}), step)
        skipped = _stage([*shared, block], of_block, "skipped_keys")
    return count - arith.minimum(arith.maximum(scalar.subscript(skipped), 0), count)


def _by_blocks(found: _Attention, size: int) -> Expr:
    """The sum of `found.op`, at its own axes."""
    query, product = found.query, found.product
    block, lane = Var("block", arith.ceildiv(query.size, size)), Var("query", size)
    at_query = arith.minimum(block * size + lane, query.size - 1)  # A short last block repeats its last query.
    outer, count = [*found.batch, block], _visible_keys(found, block, lane, at_query)
    key, step = Var("key", found.key.size), reduce.reduce_axis((0, count), "key")
    in_block, stepping = substituter({query: at_query, found.key: key}), substituter({key: step})

    (depth,), (start, extent) = product.axes, product.ranges[0]
    asked = next(side for side in product.sources[0].args if query in side.vars)
    feature, exists = Var("feature", extent), block * size + lane < query.size
    row = scalar.select(exists, substitute(asked, {query: block * size + lane, depth: start + feature}), 0)
    queries = _stage([*(axis for axis in outer if axis in row.vars), feature, lane], row, "queries")
    blocked = {asked: substitute(queries, {feature: depth - start})}
    for mask in loads(substitute(found.score, {product: Var("product", dtype=product.dtype)})):
        if {query, found.key} <= mask.vars:  # Laid out like the scores; once and for all, if it is a constant.
            entry = substitute(mask, {query: block * size + lane, found.key: key})
            entry = scalar.select(exists, entry, scalar.const(0, mask.dtype))
            blocked[mask] = _stage([*(axis for axis in outer if axis in entry.vars), key, lane], entry, "mask")
    score = in_block(substitute(found.score, blocked))
    if count.reads:  # This read places the count before the scores, which stop at it.
        score = scalar.select(key < count, score, -float("inf"))
    scores = _stage([*outer, key, lane], score, "scores")

    def finished(read: Load, total: Expr, name: str) -> Expr:
        definition = _definition(read)
        return _stage([*outer, lane], in_block(substitute(definition, {_reduction_in(definition): total})), name)

    top = finished(found.top, reduce.max(stepping(scores), step), "row_max")
    powers = stepping(_stage([*outer, key, lane], scalar.call("exp", scores - top), "powers"))
    total = finished(found.total, reduce.sum(powers, step), "row_total")
    mixed = reduce.sum(substitute(found.value, {found.key: step}) * powers, step)
    scale = in_block(substitute(found.scale, {found.total: total}))
    result = _stage([*outer, *found.features, lane], mixed * scale, "mixed")
    return substitute(result, {block: query // size, lane: query % size})


def applies(formula: Formula) -> bool:
    if len(formula.ops) > _MOST_STAGES or any(isinstance(op, Procedure) for op in formula.ops):
        return False
    return _has_a_maximum(formula) and any(map(_recognise, formula.ops))


def _has_a_maximum(formula: Formula) -> bool:
    reducers = (op.reduction.reducer for op in formula.ops if isinstance(op, Compute) and op.reduction is not None)
    return "max" in map(reduce.kind_of, reducers)


def _block_size(queries: Size, lanes: int) -> int:
    """Up to four vectors: whatever wastes least, given that narrower tiles are a little slower."""
    sizes = [vectors * lanes for vectors in (4, 3, 2, 1)]
    return (
        min(sizes, key=lambda size: -(-queries // size) * (size + lanes / 2)) if isinstance(queries, int) else sizes[0]
    )


def rewrite(formula: Formula, lanes: int) -> Formula:
    """The same result, with each attention done by blocks of queries, for vectors of so many `lanes`."""

    def total_for(_: Operation, op: Compute) -> Expr | None:
        return _by_blocks(found, _block_size(found.query.size, lanes)) if (found := _recognise(op)) else None

    return replace_sums(formula, total_for)
