"""Sequences and optionals."""

import itertools
import operator

from tilewright.errors import ModelError
from tilewright.frontends.onnx.converter import OnnxNode, converts
from tilewright.frontends.onnx.items import Absent, Item, Listed, Packed, common_rank
from tilewright.frontends.onnx.reading import dtype_of
from tilewright.frontends.onnx.views import filled, joined, moved, picked, reshaped, sliced
from tilewright.graph.builder import constant, known_value
from tilewright.graph.model import Value
from tilewright.ir import arith, scalar
from tilewright.ir.expr import Size
from tilewright.ops import broadcast, indexing, ragged
from tilewright.ops.requirements import axis_of
from tilewright.ops.shapes import replaced
from tilewright.tensor import compute

_MAX_LISTED = 256  # Parts of a split, beyond which they are packed if they can be.


def _shape_row(call: OnnxNode, shape: list[Size] | tuple[Size, ...]) -> Value:
    call.require(len(shape) <= ragged.MAX_RANK, f"a tensor in a sequence has at most {ragged.MAX_RANK} dimensions")
    return known_value(call.name, [*shape, *[-1] * (ragged.MAX_RANK - len(shape))], [1, ragged.MAX_RANK])


def packed(call: OnnxNode, sequence: Listed | Packed) -> Packed:
    if isinstance(sequence, Packed):
        return sequence
    values = [reshaped(call, x, [x.size]) for x in sequence.tensors] or [filled(call, [0], 0, sequence.dtype)]
    rows = [_shape_row(call, x.shape) for x in sequence.tensors] or [filled(call, [0, ragged.MAX_RANK], 0, "int64")]
    return Packed(joined(call, values, 0), joined(call, rows, 0), common_rank(sequence))


def _sequence(call: OnnxNode) -> Listed | Packed:
    item = call.item(0)
    if not isinstance(item, Listed | Packed):
        raise ModelError("its first input must be a sequence")
    return item


def _length(sequence: Listed | Packed) -> Size:
    return len(sequence.tensors) if isinstance(sequence, Listed) else sequence.shapes.shape[0]


def _position(call: OnnxNode, index: int, length: Size, last: Size) -> Size:
    """The position that an input gives, or else `last`, which is the highest valid one."""
    (given,) = call.sizes(index) or [last]
    position = scalar.select(arith.index(given) < 0, given + length, given)
    call.require(
        (position >= 0) & (position <= last),
        "the position is outside the sequence: {} in a length of {}",
        given,
        length,
    )
    return call.dimension(position)


def _offset(call: OnnxNode, sequence: Packed, position: Size) -> Size:
    return call.builder.sizes(call.apply(lambda t: ragged.locate(t, position), sequence.shapes), least=0)[0]


def _shape_at(call: OnnxNode, sequence: Packed, position: Size) -> list[Size]:
    if sequence.rank is None:
        raise ModelError("reading a sequence that starts empty, before anything is put in, is not supported")
    row = call.builder.sizes(picked(call, sequence.shapes, 0, position), least=-1)
    return [call.dimension(size) for size in row[: sequence.rank]]


def _spliced(call: OnnxNode, sequence: Listed | Packed, start: Size, removed: int, *added: Value) -> Item:
    if isinstance(sequence, Listed) and isinstance(start, int):
        return Listed((*sequence.tensors[:start], *added, *sequence.tensors[start + removed :]), sequence.dtype)
    old, new = packed(call, sequence), packed(call, Listed(added, sequence.dtype))

    def splice(x: Value, first: Size, rest: Size, middle: Value) -> Value:
        tail = sliced(call, x, 0, rest, call.dimension(x.shape[0] - rest))
        return joined(call, [sliced(call, x, 0, 0, first), middle, tail], 0)

    bounds = [_offset(call, old, position) for position in (start, start + removed)]
    return Packed(
        splice(old.values, bounds[0], bounds[1], new.values),
        splice(old.shapes, start, start + removed, new.shapes),
        common_rank(old, new),
    )


@converts("SequenceEmpty", typed=True)
def _empty(call: OnnxNode) -> Item:
    return Listed((), dtype_of(call.attribute("dtype", 1)))


@converts("SequenceConstruct", typed=True)
def _construct(call: OnnxNode) -> Item:
    return Listed(tuple(call.inputs), call[0].dtype)


@converts("SequenceLength", typed=True)
def _sequence_length(call: OnnxNode) -> Value:
    return known_value(call.name, [_length(_sequence(call))], [])


@converts("SequenceInsert", typed=True)
def _insert(call: OnnxNode) -> Item:
    sequence = _sequence(call)
    call.require(call[1].dtype == sequence.dtype, f"a sequence of {sequence.dtype} cannot hold {call[1].dtype}")
    return _spliced(call, sequence, _position(call, 2, _length(sequence), _length(sequence)), 0, call[1])


@converts("SequenceErase", typed=True)
def _erase(call: OnnxNode) -> Item:
    sequence = _sequence(call)
    return _spliced(call, sequence, _position(call, 1, _length(sequence), _length(sequence) - 1), 1)


@converts("SequenceAt", typed=True)
def _at(call: OnnxNode) -> Value:
    sequence = _sequence(call)
    position = _position(call, 1, _length(sequence), _length(sequence) - 1)
    if isinstance(sequence, Listed) and isinstance(position, int):
        return sequence.tensors[position]
    whole = packed(call, sequence)
    shape, offset = _shape_at(call, whole, position), _offset(call, whole, position)
    if isinstance(sequence, Listed):  # A size that all the tensors share stays known.
        first, *others = (x.shape for x in sequence.tensors)
        shape = [first[d] if all(arith.same(first[d], o[d]) for o in others) else size for d, size in enumerate(shape)]
    return call.apply(lambda t: compute(shape, lambda *i: t[offset + arith.ravel(i, shape)], "at"), whole.values)


@converts("SplitToSequence", typed=True)
def _split(call: OnnxNode) -> Item:
    x, axis, split, keep = call[0], call.axis(), call.optional(1), call.attribute("keepdims")
    size, parts = x.shape[axis], call.sizes(1) or [1]
    if split is not None and split.ndim:
        call.require(arith.index(sum(parts)).equal(size), "the parts add up to {}, not to {}", sum(parts), size)
        starts = itertools.accumulate([0, *parts[:-1]])
        return Listed(
            tuple(sliced(call, x, axis, *cut) for cut in zip(starts, map(call.dimension, parts), strict=True)), x.dtype
        )
    step, squeezed = parts[0], split is None and not keep
    call.require(step > 0, "the parts must have a positive size, not {}", step)
    if isinstance(size, int) and isinstance(step, int) and size <= _MAX_LISTED * step:
        cuts = [(start, min(step, size - start)) for start in range(0, size, step)]
        tensors = [picked(call, x, axis, cut[0]) if squeezed else sliced(call, x, axis, *cut) for cut in cuts]
        return Listed(tuple(tensors), x.dtype)

    step = call.dimension(step)
    count, full = call.dimension(arith.ceildiv(size, step)), call.dimension(arith.floordiv(size, step))
    chunks = reshaped(call, sliced(call, x, axis, 0, full * step), replaced(x.shape, axis, full, step))
    pieces = [moved(call, chunks, axis, 0), sliced(call, x, axis, full * step, call.dimension(size - full * step))]
    row = _shape_row(call, replaced(x.shape, axis) if squeezed else x.shape)
    rows = call.apply(lambda t: broadcast.expand(t, [count, ragged.MAX_RANK]), row)

    def own_size(n: Size) -> Size:
        return scalar.cast(arith.minimum(step, size - n * step), "int64")

    if not squeezed:
        rows = call.apply(
            lambda t: compute(t.shape, lambda n, d: scalar.select(d.equal(axis), own_size(n), t[n, d])), rows
        )
    values = joined(call, [reshaped(call, piece, [piece.size]) for piece in pieces], 0)
    return Packed(values, rows, x.ndim - squeezed)


@converts("ConcatFromSequence", typed=True)
def _concatenate(call: OnnxNode) -> Value:
    sequence, stacked = _sequence(call), bool(call.attribute("new_axis"))
    call.require(_length(sequence) > 0, "the sequence is empty")
    if isinstance(sequence, Listed):
        axis = call.axis(sequence.tensors[0].ndim + stacked)
        parts = [reshaped(call, x, [*x.shape[:axis], *[1] * stacked, *x.shape[axis:]]) for x in sequence.tensors]
        return joined(call, parts, axis)
    shape = _shape_at(call, sequence, 0)
    axis = axis_of(call.attribute("axis"), len(shape) + stacked)
    pattern = shape if stacked else replaced(shape, axis, None)
    (alike,) = call.builder.scalars(call.apply(lambda t: ragged.all_fit(t, pattern), sequence.shapes))
    call.require(alike, "the shapes of the sequence's tensors do not fit together; the first is {}", shape)
    if stacked:
        return moved(call, reshaped(call, sequence.values, [_length(sequence), *shape]), 0, axis)
    lengths = picked(call, sequence.shapes, 1, axis)
    ends = call.apply(lambda t: indexing.cumulate(t, 0, operator.add, 0, False, False), lengths)
    (shape[axis],) = call.builder.sizes(picked(call, ends, 0, _length(sequence) - 1), least=0)
    return call.apply(lambda values, stops: ragged.concatenate(values, stops, shape, axis), sequence.values, ends)


@converts("Optional", typed=True)
def _optional(call: OnnxNode) -> Item:
    call.ignore("type")
    return next(filter(None, call.items), Absent())


@converts("OptionalHasElement", typed=True)
def _has_element(call: OnnxNode) -> Value:
    return constant(call.name, any(not isinstance(item, Absent | None) for item in call.items))


@converts("OptionalGetElement", typed=True)
def _get_element(call: OnnxNode) -> Item:
    call.require(not isinstance(call.item(0), Absent), "the optional is empty")
    return call.item(0)
