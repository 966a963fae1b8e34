"""Rewrites attention so that it never holds more than a tile of its scores: a block of queries by a chunk of keys.

Each chunk has a softmax of its own, with no division: its greatest score, its sum of powers, and its weighted sum of
values. A reduction over the chunks merges those three, scaling both sides to the greater maximum. A block stops at the
last chunk that any of its queries can see. Its queries are the last axis of every stage, so that on a CPU they lie
across the lanes of vectors: keys and values are only broadcast, and no lanes are combined.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from tilewright.ir import arith, scalar
from tilewright.ir.expr import Const, Expr, Var
from tilewright.ir.rewrite import loads, substitute, substituter, walk
from tilewright.ops.rewriting import replace_sums
from tilewright.ops.softmax_products import SUM_OF_POWERS, Attention, as_attention
from tilewright.tensor import Compute, Formula, Operation, compute
from tilewright.tensor import functions as f
from tilewright.tensor import reductions as reduce

OPERAND = "operand"  # The tag of a stage that only copies keys or values, which a schedule may store or not.
_HIDDEN = -1e30  # A mask that adds this much leaves a weight of exactly zero, beside any key that it does not hide.


class Tiling(NamedTuple):
    """The queries of a block, and the keys of a chunk. If `padded`, hidden ones fill up a short last chunk."""

    queries: int
    keys: int
    padded: bool = False


def _merge(a: Sequence[Expr], b: Sequence[Expr]) -> tuple[Expr, ...]:
    top = f.maximum(a[0], b[0])
    first, second = f.exp(a[0] - top), f.exp(b[0] - top)
    return top, a[1] * first + b[1] * second, a[2] * first + b[2] * second


# Maxima are kept finite, so that a chunk whose keys are all hidden adds zeros.
_merged = reduce.comm_reducer(_merge, lambda dtype, *_: (f.min_value(dtype), 0, 0), "softmax")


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


def may_hide_keys(found: Attention) -> bool:
    return found.key in _hides(found.score, found.product).vars


def _stage(axes: Sequence[Var], body: Expr, name: str, tag: str = "") -> Expr:
    """A new stage that computes `body` at `axes`, and the read of it there."""
    shape = [axis.size for axis in axes]
    return compute(shape, lambda *i: substitute(body, dict(zip(axes, i, strict=True))), name, tag)[tuple(axes)]


class _Tiles:
    """The stages of one attention, at a `lane` of a `block` of queries and a `key` of a `chunk`."""

    def __init__(self, found: Attention, tiling: Tiling) -> None:
        self.found, self.tiling = found, tiling
        queries, keys = found.query.size, found.key.size
        self.block, self.lane = Var("block", arith.ceildiv(queries, tiling.queries)), Var("query", tiling.queries)
        self.chunk, self.key = Var("chunk", arith.ceildiv(keys, tiling.keys)), Var("key", tiling.keys)
        self.outer = [*found.batch, self.block]
        self.places = {
            found.query: self.block * tiling.queries + self.lane,
            found.key: self.chunk * tiling.keys + self.key,
        }
        # A short last block repeats its last query, and a short last chunk its last key.
        self.clamped = substituter({axis: arith.minimum(at, axis.size - 1) for axis, at in self.places.items()})

    def _copy(self, value: Expr, last: Sequence[Var], name: str, tag: str = "") -> Expr:
        """A stage that holds `value` tile by tile, with zeros past the ends."""
        exists = scalar.all_of(at < axis.size for axis, at in self.places.items() if axis in value.vars)
        narrow = value.args[0] if arith.is_op(value, "widen") else value
        entry = scalar.select(exists, substitute(narrow, self.places), scalar.const(0, narrow.dtype))
        outer = [axis for axis in (*self.outer, self.chunk) if axis in entry.vars]
        return _stage([*outer, *last], entry, name, tag).astype(value.dtype)

    def scores(self) -> Expr:
        found, product = self.found, self.found.product
        (depth,), (start, extent) = product.axes, product.ranges[0]
        feature, copies = Var("feature", extent), {}
        for side in product.sources[0].args:
            value = substitute(side, {depth: start + feature})
            if found.query in side.vars:
                copy = self._copy(value, [feature, self.lane], "queries")
            else:
                copy = self._copy(value, [self.key, feature], "keys", OPERAND)
            copies[side] = substitute(copy, {feature: depth - start})
        for mask in loads(substitute(found.score, {product: Var("product", dtype=product.dtype)})):
            if {found.query, found.key} <= mask.vars:
                # Laid out like the scores; once and for all, if it is a constant.
                copies[mask] = self._copy(mask, [self.key, self.lane], "mask")
        score = self.clamped(substitute(found.score, copies))
        if self.tiling.padded:
            score = scalar.select(self.places[found.key] < found.key.size, score, -float("inf"))
        return _stage([*self.outer, self.chunk, self.key, self.lane], score, "scores")

    def partial_results(self) -> list[Expr]:
        """A chunk's greatest score, sum of powers, and weighted sum of values."""
        found, outer, scores = self.found, [*self.outer, self.chunk], self.scores()
        left = found.key.size - self.chunk * self.key.size
        step = reduce.reduce_axis(
            (0, self.key.size if self.tiling.padded else arith.minimum(self.key.size, left)), "key"
        )
        stepping = substituter({self.key: step})
        greatest = f.maximum(reduce.max(stepping(scores), step), f.min_value(scores.dtype))
        top = _stage([*outer, self.lane], greatest, "chunk_max")
        powers = stepping(_stage([*outer, self.key, self.lane], f.exp(scores - top), "powers"))
        total = _stage([*outer, self.lane], reduce.sum(powers, step), "chunk_total")
        values = stepping(self._copy(found.value, [*found.features, self.key], "values", OPERAND))
        weights = powers.astype(found.rounding or powers.dtype).astype(powers.dtype)
        return [top, total, _stage([*outer, *found.features, self.lane], reduce.sum(values * weights, step), "mixed")]

    def visible_chunks(self) -> Expr:
        """How many a block needs: up to the last that one of its queries sees, or all if one sees none."""
        found, count = self.found, arith.index(self.chunk.size)
        if arith.same(count, 1) or not may_hide_keys(found):
            return count
        hidden = _hides(found.score, found.product)
        shared = [axis for axis in found.batch if axis in hidden.vars]
        rows = [*shared, found.query] if found.query in hidden.vars else shared
        seen = scalar.select(hidden, -1, scalar.cast(found.key, "int32"))
        last = _stage(rows, reduce.max(seen, found.key), "last_key")
        last = scalar.select(last < 0, scalar.cast(found.key.size - 1, "int32"), last)
        if found.query in hidden.vars:
            step = reduce.reduce_axis((0, self.lane.size), "query")
            last = _stage(
                [*shared, self.block], reduce.max(substitute(self.clamped(last), {self.lane: step}), step), "reach"
            )
        return arith.minimum(arith.maximum(scalar.subscript(last) // self.key.size + 1, 0), count)

    def result(self) -> Expr:
        """The sum of the attention's last stage, at its own axes."""
        found, step = self.found, reduce.reduce_axis((0, self.visible_chunks()), "chunk")
        greatest, total, mixed = _merged(
            [substitute(part, {self.chunk: step}) for part in self.partial_results()], step
        )
        # The formula's own powers are relative to its `top`, which is usually the greatest score.
        top = found.finished(found.top, greatest)
        shift = 1 if top is greatest else f.exp(greatest - top)
        scale = substitute(found.scale, {found.total: found.finished(found.total, total * shift)})
        is_blank = substitute(found.is_blank, {SUM_OF_POWERS: total})
        result = self.clamped(scalar.select(is_blank, 0, mixed * (shift * scale)))
        merged = _stage([*self.outer, *found.features, self.lane], result, "attention")
        return substitute(merged, {self.block: found.query // self.lane.size, self.lane: found.query % self.lane.size})


def rewrite(formula: Formula, tiling_for: Callable[[Attention], Tiling], may_round: bool) -> Formula:
    """The same result, with each attention done tile by tile. If it `may_round`, weights may be 16-bit floats."""

    def total_for(_: Operation, op: Compute) -> Expr | None:
        return _Tiles(found, tiling_for(found)).result() if (found := as_attention(op, may_round)) else None

    return replace_sums(formula, total_for)
