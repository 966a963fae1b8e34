"""Lets a depthwise convolution of bytes use a dot-product instruction, which needs neighbours in memory to sum over.

It has no channels to sum over, so the rows of each window are woven together, four to a word:

    words[y, x, 0, channel, row] = image[y + row, x, channel]

That copy takes the place of the padded one, and the windows of several columns share each word.
"""

from dataclasses import dataclass

from tilewright import intrinsics
from tilewright.analysis.contraction import summed_factors
from tilewright.ir import arith, scalar
from tilewright.ir.expr import Expr, Load, Var
from tilewright.ir.rewrite import loads, substitute
from tilewright.ops.rewriting import replace_sums
from tilewright.target import Target
from tilewright.tensor import Compute, Formula, Operation, Tensor, compute
from tilewright.tensor import reductions as reduce

_LEAST_ROWS, _LEAST_CHANNELS = 3, 8


@dataclass(frozen=True)
class _Depthwise:
    """A sum over a window, in which both `reads` follow the `channel` in one dimension and the `row` in another."""

    op: Compute
    reads: list[Load]
    channel: Var
    row: Var
    word: int

    def _woven(self, read: Load, word: Var, within: Var) -> Expr:
        """The same element of a copy whose words lie along the channels. Beyond the window it is zero."""
        along_rows = next(index for index in read.args if self.row in index.vars)
        places = [axis for axis in self.op.axis if axis in along_rows.vars]
        kept = [dim for dim, index in enumerate(read.args) if index.vars.isdisjoint({self.row, self.channel})]
        before = [dim for dim in kept if dim < read.args.index(along_rows)]
        slots: list[int | Var] = [*before, *places, *kept[len(before) :], word, self.channel, within]

        def element(*i: Expr) -> Expr:
            at = dict(zip(slots, i, strict=True))
            row = at[word] * self.word + at[within]
            own = {slot: index for slot, index in at.items() if isinstance(slot, Var)} | {self.row: row}
            position = [at[dim] if dim in kept else substitute(index, own) for dim, index in enumerate(read.args)]
            return scalar.select(row < self.row.size, scalar.load(read.buffer, position), scalar.const(0, read.dtype))

        shape = [slot.size if isinstance(slot, Var) else read.buffer.shape[slot] for slot in slots]
        return compute(shape, element, "words")[[s if isinstance(s, Var) else read.args[s] for s in slots]]

    def by_words(self) -> Expr:
        total = self.op.reduction
        assert total is not None
        word = reduce.reduce_axis((0, arith.ceildiv(self.row.size, self.word)), "word")
        within = reduce.reduce_axis((0, self.word), "within")
        term = substitute(total.sources[0], {read: self._woven(read, word, within) for read in self.reads})
        return reduce.sum(term, [*(axis for axis in total.axes if axis is not self.row), word, within])


def _as_depthwise(op: Operation, target: Target) -> _Depthwise | None:
    if not isinstance(op, Compute) or op.constant or op.reduction is None or not summed_factors(op.reduction, op.axis):
        return None
    total, reads = op.reduction, loads(*op.reduction.sources)
    found = intrinsics.for_sums_of(total.sources[0], target)
    if found is None or found.slots > 1 or found.depth < _LEAST_ROWS or len(reads) != 2:
        return None
    if any(
        not isinstance(r.buffer, Tensor) or r.buffer.table is not None or any(i.reads for i in r.args) for r in reads
    ):
        return None

    def in_one_dim(axis: Var) -> bool:
        return all(sum(axis in index.vars for index in read.args) == 1 for read in reads)

    def is_alone(axis: Var) -> bool:
        return all(index is axis for read in reads for index in read.args if axis in index.vars)

    def slides(row: Var) -> bool:
        """Whether the window moves one row at a time. With a stride, the copy would cost more than it saves."""
        moves = [(at, index) for r in reads for index in r.args if row in index.vars for at in index.vars - {row}]
        steps = [arith.stride(index, at) if at in set(op.axis) else None for at, index in moves]
        return arith.same(row.start, 0) and len(steps) == 1 and isinstance(steps[0], int) and steps[0] == 1

    channels = [axis for axis in op.axis if in_one_dim(axis) and is_alone(axis) and axis.hi + 1 >= _LEAST_CHANNELS]
    rows = [a for a in total.axes if isinstance(a.size, int) and a.size >= _LEAST_ROWS and in_one_dim(a) and slides(a)]
    has_depth = any(is_alone(axis) and axis.hi > 0 for axis in total.axes)
    return _Depthwise(op, reads, channels[-1], rows[0], found.depth) if channels and rows and not has_depth else None


def applies(formula: Formula, target: Target) -> bool:
    return any(_as_depthwise(op, target) for op in formula.ops)


def rewrite(formula: Formula, target: Target) -> Formula:
    return replace_sums(formula, lambda _, op: found.by_words() if (found := _as_depthwise(op, target)) else None)
