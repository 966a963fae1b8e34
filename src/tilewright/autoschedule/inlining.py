"""Decides which stages are stored. The rest are inlined, or become the epilogue of a reduction."""

import itertools
import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import cast

from tilewright import intrinsics
from tilewright.analysis.work import instructions_in
from tilewright.autoschedule.choices import Choices, Setting
from tilewright.ir import arith, dtypes
from tilewright.ir.expr import Buffer, Expr, Load, Var
from tilewright.ir.rewrite import loads, substitute, walk
from tilewright.schedule import Schedule, Stage
from tilewright.tensor import Compute, Operation, Placeholder, Tensor
from tilewright.tensor.core import topological_order

_STORE_AND_LOAD = 5  # Instructions that storing a value and reading it back are worth.
_GATHER = 16  # And those that a vector costs whose lanes are looked up one by one.
_MASK = 6  # Or some of whose lanes are padding.
_CONTRACTION_REUSE = 8  # From this many uses of an element, its reader wants a bare load.
# Inlining takes time out of proportion to the length of a chain, so a formula of many stages stores some.
_MANY_STAGES, _MAX_INLINED = 128, 16


def inline_stages(schedule: Schedule, setting: Setting, choices: Choices, stored: Collection[Stage] = ()) -> None:
    candidates = [
        stage
        for stage in reversed(schedule.stages)
        if isinstance(stage.op, Compute)
        and stage not in stored
        and not stage.tensors[0].op.constant
        and not set(stage.tensors) & set(schedule.outputs)
    ]
    doubtful, fastest = 0, _fastest_dims(schedule, setting)
    for stage in candidates:
        if stage.op.reduction is None and (len(candidates) <= _MANY_STAGES or _readers_have_room(stage)):
            waste = _waste(stage, setting, fastest)
            # As an epilogue it would be stored in place of its reduction, which costs nothing.
            price = 0 if waste > 0 and _follows_reduction(stage, setting) else _STORE_AND_LOAD
            options = [waste <= price]
            if price / 2 < waste < 4 * price:
                options.append(not options[0])
                doubtful += 1
            if choices.pick(f"inline{doubtful}", options):
                stage.compute_inline()
            elif math.isfinite(waste) and _pads_lanes(stage, fastest):
                _store_as_source(stage)
    for stage in candidates:
        readers = schedule.readers_of(stage) if stage.op.reduction is not None else []
        if len(readers) == 1 and not schedule.why_not_epilogue(stage, readers[0]):
            reader, read = readers[0], _reads(readers[0], stage)[0]
            broadcast = any(axis not in read.vars and setting.typical(axis.size) > 1 for axis in reader.op.axis)
            enlarged = setting.typical(reader.tensors[0].size) > 1.5 * setting.typical(stage.tensors[0].size)
            # The first two would repeat the reduction.
            if not broadcast and not enlarged and not _unblocks(reader, read):
                schedule.fuse_epilogue(stage.tensors[0], reader.tensors[0])
                _keep_order(reader, read)


def _unblocks(reader: Stage, read: Load) -> bool:
    """Whether a reader transposes a result that was laid out in blocks for its vectors. Squares do that best."""
    if not read.args or not arith.is_op(last := read.args[-1], "mod") or not reader.op.axis:
        return False
    return reader.op.axis[-1] not in last.vars and any(index is last.args[0] // last.args[1] for index in read.args)


def _readers_have_room(stage: Stage) -> bool:
    return all(stage.schedule.count_inlined(reader) < _MAX_INLINED for reader in stage.schedule.readers_of(stage))


def _keep_order(stage: Stage, read: Load) -> None:
    """Stores an intermediate in the order of the reduction that it absorbed through `read`."""
    if stage.tensors[0] in stage.schedule.outputs:
        return
    places = [
        max((dim for dim, index in enumerate(read.args) if axis in index.vars), default=-1) for axis in stage.op.axis
    ]
    order = sorted(range(len(places)), key=places.__getitem__)
    if (used := [place for place in places if place >= 0]) != sorted(used):
        stage.reorder_storage(order)
        stage.reorder(*stage.stored(stage.op.axis))


def _follows_reduction(stage: Stage, setting: Setting) -> bool:
    size = setting.typical(stage.tensors[0].size)

    def full_size_inputs(op: Operation) -> list[Tensor]:
        return [
            tensor for tensor in op.input_tensors if not tensor.op.constant and setting.typical(tensor.size) >= size
        ]

    return any(isinstance(op, Compute) and op.reduce_axis for op in topological_order(stage.tensors, full_size_inputs))


def _reads(reader: Stage, producer: Stage) -> list[Load]:
    return [read for read in loads(*reader.schedule.body_of(reader)) if read.buffer in producer.tensors]


def _group_size(read: Load, axes: Sequence[Var]) -> int:
    """How many neighbours along one of the `axes` read the same element, as the filters of a group do."""
    quotients = [node for node in walk(*read.args) if arith.is_op(node, "floordiv") and node.args[0] in set(axes)]
    return max((int(q.args[1].lo) for q in quotients if q.args[0] not in substitute(read, {q: 0}).vars), default=1)


def _fastest_dims(schedule: Schedule, setting: Setting) -> dict[Buffer, int]:
    """For an input, and for what is mapped from one, the dimension along which the input's elements are neighbours."""
    dims: dict[Buffer, int] = {}
    for stage in schedule.stages:
        op, tensor = stage.op, stage.tensors[0]
        is_map = isinstance(op, Compute) and op.reduction is None
        if isinstance(op, Placeholder) and tensor.ndim and not op.constant:
            dims[tensor] = tensor.ndim - 1
        elif is_map and (reads := [read for read in loads(*op.body) if read.buffer in dims]):
            main = max(reads, key=lambda read: setting.typical(read.buffer.size))
            dims.update((tensor, dim) for dim, axis in enumerate(op.axis) if axis in main.args[dims[main.buffer]].vars)
    return dims


def _pads_lanes(stage: Stage, fastest: Mapping[Buffer, int]) -> bool:
    """Whether it pads an input along the dimension that vectors would take, by masks that an open size decides."""
    value, dim = stage.op.body[0], fastest.get(stage.tensors[0])
    if dim is None or isinstance((axis := stage.op.axis[dim]).size, int) or not arith.is_op(value, "select"):
        return False
    return isinstance(value.args[1], Load) and not value.args[2].reads and axis in value.args[0].vars


def _pads_a_shuffle(stage: Stage) -> bool:
    """Whether it pads a view that shuffles its last dimension, so that a reader could not take vectors along that."""
    value = stage.op.body[0]
    if not stage.op.axis or not arith.is_op(value, "select") or not isinstance(value.args[1], Load):
        return False
    source = _through_views(value.args[1])
    return arith.stride(source.buffer.offset(source.args), stage.op.axis[-1]) is None


def _store_as_source(stage: Stage) -> None:
    """Stores a padded tensor in the order of what it pads, and of whatever that is a transposed view of."""
    _keep_order(stage, _through_views(stage.op.body[0].args[1]))


def _through_views(read: Expr) -> Load:
    """The stored element that `read` comes to."""
    assert isinstance(read, Load)
    while isinstance(op := getattr(read.buffer, "op", None), Compute) and isinstance(op.body[0], Load):
        read = cast(Load, substitute(op.body[0], dict(zip(op.axis, read.args, strict=True))))
    return read


def _word_reads(stage: Stage, setting: Setting) -> Iterator[tuple[Load, Var, int]]:
    """The reads of a stage that an instruction could take in words along its last dimension; the step, and the word."""
    for reader in stage.schedule.readers_of(stage) if dtypes.itemsize(stage.tensors[0].dtype) < 4 else ():
        if isinstance(reader.op, Compute) and (total := reader.reduction) is not None:
            word = intrinsics.steps_at_once(total.sources[0], setting.target)
            for read, step in itertools.product(_reads(reader, stage), total.axes if word > 1 else ()):
                start = read.args[-1] - step if read.args else step
                if step not in start.vars and arith.same(start % word, 0) and arith.same(step.size % word, 0):
                    yield read, step, word


def _splits_words(read: Load, step: Var, word: int) -> bool:
    """Whether a view pulls apart the elements of a word, as a shuffle of channels does. A rule can undo a transpose."""
    within = Var("within", word)
    stored = substitute(_through_views(read), {step: Var("word", step.size // word) * word + within})
    strides = [arith.stride(index, within) for index in stored.args if within in index.vars]
    return len(strides) > 1 or any(stride is None or not arith.same(stride, 1) for stride in strides)


def _waste(stage: Stage, setting: Setting, fastest: Mapping[Buffer, int]) -> float:
    """The instructions that inlining would add, for each element of the stage."""
    body = stage.op.body
    if all(isinstance(value, Load) and not any(arg.reads for arg in value.args) for value in body):
        return math.inf if any(itertools.starmap(_splits_words, _word_reads(stage, setting))) else 0
    if any(_word_reads(stage, setting)):
        return math.inf

    def is_gather(read: Load) -> bool:
        return read.buffer in fastest and (at := read.args[fastest[read.buffer]]).reads and bool(at.vars)

    # Integer subscripts count for nothing, but one that is rounded from floats does.
    rounded = [node.args[0] for node in walk(*body) if node.dtype == dtypes.INDEX and arith.is_op(node, "cast")]
    cost = instructions_in(*body, *(x for x in rounded if dtypes.is_float(x.dtype))) + max(len(loads(*body)) - 1, 0)
    cost += _GATHER * sum(map(is_gather, loads(*body)))
    cost += _MASK * _pads_lanes(stage, fastest) + _GATHER * _pads_a_shuffle(stage)
    streams = sum(read.buffer in fastest for read in loads(*body))
    evaluations = gathers = 0.0
    for reader in stage.schedule.readers_of(stage):
        if not isinstance(reader.op, Compute):
            return math.inf
        expanded = reader.schedule.body_of(reader)
        in_tables: frozenset[Var] = frozenset().union(*(r.vars for r in loads(*expanded) if r.buffer.table is not None))
        for read in _reads(reader, stage):
            reduced = [axis for axis in reader.op.reduce_axis if axis in read.vars]
            # An unrolled table axis shares one evaluation among its iterations.
            repeats = math.prod(
                setting.typical(axis.size) for axis in reader.op.axis if axis not in read.vars | in_tables
            )
            if reduced and repeats * _group_size(read, reader.op.axis) >= _CONTRACTION_REUSE:
                return math.inf
            used = [axis for axis in (*reader.op.axis, *reduced) if axis in read.vars]
            count = repeats * math.prod(setting.typical(axis.size) for axis in used)
            evaluations += count
            gathers += count * (streams - 1) if is_gather(read) else 0
    return (cost * evaluations + _GATHER * gathers) / setting.typical(stage.tensors[0].size) - cost
