"""Pads the depth of narrow products with zeros, up to the groups that a dot-product instruction takes at once."""

from dataclasses import dataclass

from tilewright import intrinsics
from tilewright.analysis.contraction import contractions_of, summed_factors
from tilewright.intrinsics.bytes import GROUP
from tilewright.ir import arith, scalar
from tilewright.ir.expr import Expr, Load, Var
from tilewright.ir.rewrite import loads, substitute
from tilewright.ops.rewriting import replace_sums
from tilewright.ops.shapes import replaced
from tilewright.target import Target
from tilewright.tensor import Compute, Formula, Operation, Tensor, compute
from tilewright.tensor import reductions as reduce

_LEAST_DEPTH = 3


def in_whole_words(x: Tensor, axis: int, groups: int = 1, word: int = GROUP) -> Tensor:
    """With zeros after each of the `groups` along `axis`, up to a multiple of `word` elements."""
    depth = arith.as_size(arith.floordiv(x.shape[axis], groups))
    if arith.same(arith.mod(depth, word), 0):
        return x
    padded = arith.ceildiv(depth, word) * word

    def element(*i: Expr) -> Expr:
        group, at = (0, i[axis]) if groups == 1 else (i[axis] // padded, i[axis] % padded)
        return scalar.select(at < depth, x[replaced(i, axis, group * depth + at)], scalar.const(0, x.dtype))

    return compute(replaced(x.shape, axis, padded * groups), element, "whole_words")


@dataclass(frozen=True)
class _RaggedSum:
    """A sum whose `step` runs along one whole dimension of each of the `reads`, and ends in part of a word."""

    op: Compute
    step: Var
    reads: dict[Load, int]  # With that dimension.
    word: int

    def padded(self) -> Expr:
        total = self.op.reduction
        assert total is not None
        step = reduce.reduce_axis((0, arith.ceildiv(self.step.size, self.word) * self.word), self.step.name)
        reads = {}
        for read, dim in self.reads.items():
            assert isinstance(read.buffer, Tensor)
            reads[read] = in_whole_words(read.buffer, dim, word=self.word)[replaced(read.args, dim, step)]
        return reduce.sum(substitute(total.sources[0], reads), [step if a is self.step else a for a in total.axes])


def _dim_along(read: Load, step: Var) -> int | None:
    dims = [dim for dim, index in enumerate(read.args) if step in index.vars]
    is_whole = len(dims) == 1 and read.args[dims[0]] is step and arith.same(read.buffer.shape[dims[0]], step.size)
    is_plain = isinstance(read.buffer, Tensor) and read.buffer.table is None and not any(at.reads for at in read.args)
    return dims[0] if is_whole and is_plain else None


def _as_ragged_sum(op: Operation, target: Target) -> _RaggedSum | None:
    if not isinstance(op, Compute) or op.constant or op.reduction is None or not summed_factors(op.reduction, op.axis):
        return None
    total, reads = op.reduction, loads(*op.reduction.sources)
    if (word := intrinsics.steps_at_once(total.sources[0], target)) == 1 or not any(contractions_of(op.axis, reads)):
        return None
    dims = {
        step: {read: dim for read in reads if (dim := _dim_along(read, step)) is not None}
        for step, (start, extent) in zip(total.axes, total.ranges, strict=True)
        if arith.same(start, 0) and arith.same(extent, step.size)
    }
    steps = [step for step, found in dims.items() if len(found) == len(reads) and step.hi + 1 >= _LEAST_DEPTH]
    if len(dims) < len(total.axes) or not steps or any(arith.same(arith.mod(step.size, word), 0) for step in steps):
        return None
    deepest = max(steps, key=lambda step: step.hi)
    return _RaggedSum(op, deepest, dims[deepest], word)


def applies(formula: Formula, target: Target) -> bool:
    return any(_as_ragged_sum(op, target) for op in formula.ops)


def rewrite(formula: Formula, target: Target) -> Formula:
    """The same result: both factors of each new term are zero."""
    return replace_sums(formula, lambda _, op: found.padded() if (found := _as_ragged_sum(op, target)) else None)
