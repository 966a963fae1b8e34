"""Which axes of its inputs a computation combines values along, and which it keeps apart.

Any axis that is kept apart may hold unrelated samples, so a fast algorithm must not combine values along it either.
Each axis of an input is a *source*. For every tensor, this follows where along each source its elements come from,
as an index expression, until a reduction or an overlapping window combines different places.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from tilewright.ir import arith
from tilewright.ir.dtypes import INDEX
from tilewright.ir.expr import Buffer, Expr, Load, Size, Var
from tilewright.ir.rewrite import free_vars, loads, substitute, walk
from tilewright.ir.stmt import Store, all_exprs, walk_stmts
from tilewright.tensor import Compute, Formula, Operation, Procedure, Tensor

Marks = int  # A set of sources and of watched stages, a bit for each. Deep models have thousands.
_SOME_FUNCTION = Buffer("unknown", (), INDEX)
_LARGEST_POSITION = 24  # Nodes. Beyond it, only the axes that a position varies along are kept.


@dataclass(frozen=True)
class Lineage:
    """What the element of a tensor at `axes` is computed from."""

    axes: tuple[Var, ...] = ()
    positions: Mapping[Marks, Expr] = field(default_factory=dict)  # Along each source that is still kept apart.
    combined: Marks = 0  # The other sources.
    watched: Marks = 0  # The watched stages that it depends on.

    def at(self, indices: Sequence[Expr]) -> Iterator[tuple[Marks, Expr]]:
        for source, position in self.positions.items():
            yield source, substitute(position, dict(zip(self.axes, indices, strict=True)))


class Mixing:
    """Follows one formula, or several in order of execution, and then answers what `follow` was asked."""

    def __init__(self) -> None:
        self._last_mark = 1
        self._needs: dict[Marks, Marks] = {}
        self._results: list[Lineage] = []

    def _new_mark(self) -> Marks:
        self._last_mark <<= 1
        return self._last_mark

    def input(self, shape: Sequence[Size], made_from: Iterable[Lineage] = ()) -> Lineage:
        """The lineage of an input, or of a tensor that is `made_from` others in a way that cannot be followed."""
        axes = tuple(Var("i", size) for size in shape)
        positions: dict[Marks, Expr] = {self._new_mark(): axis for axis in axes if axis.hi > 0}
        return Lineage(axes, positions, watched=_union(lineage.watched for lineage in made_from))

    def output(self, lineage: Lineage) -> None:
        self._results.append(lineage)

    def follow(
        self, formula: Formula, inputs: Mapping[Tensor, Lineage], watch: Mapping[Operation, Var]
    ) -> tuple[list[Lineage], dict[Operation, Marks]]:
        """The lineages of the outputs, and a question for each stage that would like to combine along an axis."""
        known: dict[Buffer, Lineage] = dict(inputs.items())
        questions: dict[Operation, Marks] = {}
        for op in formula.ops:
            if isinstance(op, Procedure):
                known.update({tensor: _of_procedure(op, tensor, known) for tensor in op.outputs})
            elif isinstance(op, Compute) and not op.constant:
                lineage = self._of_compute(op, known)
                if op in watch:
                    mark = questions[op] = self._new_mark()
                    self._needs[mark] = _union(s for s, at in lineage.positions.items() if watch[op] in at.vars)
                    lineage = Lineage(lineage.axes, lineage.positions, lineage.combined, lineage.watched | mark)
                known.update(dict.fromkeys(op.outputs, lineage))
        return [known.get(tensor, Lineage()) for tensor in formula.outputs], questions

    def combines(self, question: Marks) -> bool:
        """Whether every output that the stage reaches combines all that varies along the stage's axis."""
        reached = (result for result in self._results if result.watched & question)
        return not any(self._needs[question] & ~result.combined for result in reached)

    def _of_compute(self, op: Compute, known: Mapping[Buffer, Lineage]) -> Lineage:
        reads = [read for read in loads(*op.body) if read.buffer in known]
        places = [
            (source, _across_reduction(position, op.reduce_axis))
            for read in reads
            for source, position in known[read.buffer].at(read.args)
        ]
        seams = [
            node.args[0]
            for node in walk(*op.body)
            if arith.is_op(node, "select") and not node.args[0].reads and _axes_of(node.args[0])
            if all(any(read.buffer in known for read in loads(arm)) for arm in node.args[1:])
        ]
        if seams:  # Tensors that are laid end to end may be samples too.
            places.append((self._new_mark(), _across_reduction(_unknown(*seams), op.reduce_axis)))
        return _joined(op.axis, places, [known[read.buffer] for read in reads])


def combined_along(formula: Formula, axes: Mapping[Operation, Var]) -> set[Operation]:
    """The stages among `axes` along whose axis the formula itself combines all values, before any is an output."""
    mixing = Mixing()
    results, questions = mixing.follow(formula, {t: mixing.input(t.shape) for t in formula.inputs}, axes)
    for result in results:
        mixing.output(result)
    return {op for op, question in questions.items() if mixing.combines(question)}


def _union(marks: Iterable[Marks]) -> Marks:
    return functools.reduce(operator.or_, marks, 0)


def _axes_of(*positions: Expr) -> list[Var]:
    axes = (var for var in free_vars(positions) if var.extent is not None and var.hi > 0)
    return sorted(axes, key=lambda axis: axis.serial)


def _unknown(*positions: Expr) -> Expr:
    """A position of which nothing is known but that it varies along the axes of `positions`."""
    return Load.make(_SOME_FUNCTION, tuple(_axes_of(*positions)))


def _joined(axes: Sequence[Var], places: Iterable[tuple[Marks, Expr | None]], operands: list[Lineage]) -> Lineage:
    """The lineage of a result. `places` has a position for each read of a source, or None where that combines it."""
    combined = _union(operand.combined for operand in operands)
    positions: dict[Marks, Expr] = {}
    for source, position in places:
        if position is None:
            combined |= source
        elif positions.setdefault(source, position) is not position or _is_involved(position):
            positions[source] = _unknown(positions[source], position)
    apart = {source: position for source, position in positions.items() if not source & combined}
    return Lineage(tuple(axes), apart, combined, _union(operand.watched for operand in operands))


def _is_involved(position: Expr) -> bool:
    return position.reads or sum(1 for _ in walk(position)) > _LARGEST_POSITION


def _across_reduction(position: Expr, reduced: Sequence[Var]) -> Expr | None:
    """What still tells apart the places that different elements read, or None if nothing does."""
    steps = [axis for axis in _axes_of(position) if axis in set(reduced)]
    if not steps:
        return position
    sliding = [axis for axis in _axes_of(position) if any(_overlap(position, axis, step) for step in steps)]
    rest = substitute(position, dict.fromkeys([*steps, *sliding], 0))
    return rest if _axes_of(rest) else None


def _overlap(position: Expr, axis: Var, step: Var) -> bool:
    """Whether windows at two values of `axis` read a place in common."""
    slide, stride = arith.stride(position, axis), arith.stride(position, step)
    if not (isinstance(slide, int) and isinstance(stride, int) and slide and stride):
        return False
    common = math.gcd(slide, stride)
    return abs(stride) // common <= axis.hi and abs(slide) // common <= step.hi


def _of_procedure(op: Procedure, result: Tensor, known: Mapping[Buffer, Lineage]) -> Lineage:
    """The lineage of a procedure's result. Only a dimension that is read and written at the same index is followed."""
    axes = [Var("i", size) for size in result.shape]
    stores = [stmt.indices for stmt in walk_stmts(op.body) if isinstance(stmt, Store) and stmt.buffer is result]
    reads = [read for read in loads(*all_exprs(op.body)) if read.buffer in known]
    places: list[tuple[Marks, Expr]] = []
    for read in reads:
        followed = {
            dim: axis
            for dim, (axis, index) in enumerate(zip(axes, read.args, strict=False))
            if all(store[dim] is index for store in stores)
        }
        anywhere = _unknown(*(axis for dim, axis in enumerate(axes) if dim not in followed))
        places += known[read.buffer].at([followed.get(dim, anywhere) for dim in range(len(read.args))])
    return _joined(axes, places, [known[read.buffer] for read in reads])
