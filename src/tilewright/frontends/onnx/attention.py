"""ONNX Runtime's attention operators. Inside, tensors are (batch, heads, position, feature)."""

import functools
import itertools
from collections.abc import Sequence

from tilewright.errors import ModelError
from tilewright.frontends.onnx import integers
from tilewright.frontends.onnx.converter import MICROSOFT, OnnxNode, converts
from tilewright.frontends.onnx.qlinear import with_bias
from tilewright.frontends.onnx.views import filled, joined, moved, picked, reshaped, sliced
from tilewright.graph.model import Value
from tilewright.ir import arith, scalar
from tilewright.ir.expr import Expr, Size
from tilewright.ir.prove import prove
from tilewright.ops import attention, shapes
from tilewright.tensor import Tensor, compute
from tilewright.tensor import functions as f


def _heads(call: OnnxNode, x: Value, count: Size) -> Value:
    call.require(
        x.ndim == 3 and count > 0,
        "{} must be (batch, position, feature), with at least one head, but is {}",
        repr(x.name),
        x.shape,
    )
    return moved(call, reshaped(call, x, [*x.shape[:2], count, x.shape[2] // count]), 2, 1)


def _merged(call: OnnxNode, x: Value) -> Value:
    return reshaped(call, moved(call, x, 1, 2), [x.shape[0], x.shape[2], x.shape[1] * x.shape[3]])


def _parts(call: OnnxNode, x: Value, sizes: Sequence[Size]) -> list[Value]:
    call.require(
        arith.index(sum(sizes)).equal(x.shape[-1]),
        "the {} features of {} do not split into {}",
        x.shape[-1],
        repr(x.name),
        sizes,
    )
    return [sliced(call, x, x.ndim - 1, *cut) for cut in zip(itertools.accumulate([0, *sizes]), sizes, strict=False)]


def _counting(call: OnnxNode, size: Size, trailing: int = 0) -> Value:
    return call.apply(
        lambda: compute([size, *[1] * trailing], lambda *i: i[0].astype("int32"), "positions"), op="Range"
    )


def _scores(call: OnnxNode, query: Value, key: Value) -> Value:
    given, product = call.attribute("scale"), call.delegate("MatMul", query, moved(call, key, 3, 2))
    return call.map(lambda x: x * (given or f.rsqrt(scalar.cast(query.shape[3], x.dtype))), product, op="Scale")


def _hidden_unless(call: OnnxNode, scores: Value, visible: Value) -> Value:
    return call.map(lambda x, seen: scalar.select(seen, x, f.min_value(x.dtype)), scores, visible, op="Where")


def _mixed(call: OnnxNode, scores: Value, value: Value) -> Value:
    return _merged(call, call.delegate("MatMul", call.delegate("Softmax", scores), value))


def _unpadded(call: OnnxNode, mask: Value, batch: Size, length: Size) -> Value:
    """Which keys count, from a mask of them, from each one's end, or from their ends and then their starts."""
    if mask.ndim in (2, 3):
        return call.map(
            lambda x: x > 0, reshaped(call, mask, [mask.shape[0], 1, *[1] * (3 - mask.ndim), *mask.shape[1:]])
        )
    if mask.ndim != 1:
        raise ModelError(f"a mask of {mask.ndim} dimensions is not supported")
    count = arith.index(mask.size)
    call.require(
        count.equal(batch) | count.equal(2 * batch),
        "its mask must hold an end, or also a start, for each of a batch of {}, but has {} elements",
        batch,
        count,
    )

    def recipe(bounds: Tensor) -> Tensor:
        def element(b: Expr, _head: Expr, _query: Expr, key: Expr) -> Expr:
            return (key < bounds[b]) & (key >= scalar.select(batch + b < count, bounds[batch + b], 0))

        return compute([batch, 1, 1, length], element, "unpadded")

    return call.apply(recipe, mask)


def _attend(
    call: OnnxNode, operands: Sequence[Value], past: Sequence[Value], mask: Value | None, bias: Value | None
) -> list[Value]:
    """The result, and the keys and values with the `past` ones before them."""
    query, key, value = operands
    key, value = [joined(call, pair, 2) for pair in zip(past, (key, value), strict=True)] if past else (key, value)
    scores, penalty = _scores(call, query, key), call.attribute("mask_filter_value", -10000.0)
    scores = call.delegate("Add", scores, bias) if bias else scores
    if mask:
        kept = _unpadded(call, mask, query.shape[0], key.shape[2])
        scores = call.map(lambda x, counts: scalar.select(counts, x, x + penalty), scores, kept, op="Where")
    if call.attribute("unidirectional"):
        earlier, length = past[0].shape[2] if past else 0, query.shape[2]

        def is_visible(own: Expr, other: Expr) -> Expr:
            if prove(arith.index(key.shape[2]) <= earlier + length):
                return other <= own + earlier
            return (other <= own + earlier) | (own >= length - 1)  # ONNX Runtime hides nothing from the last query.

        places = _counting(call, length, 1), _counting(call, key.shape[2])
        scores = _hidden_unless(call, scores, call.map(is_visible, *places))
    return [_mixed(call, scores, value), key, value]


@converts("Attention", "QAttention", domain=MICROSOFT)
def _attention(call: OnnxNode) -> list[Value]:
    call.only_default(do_rotary=0, past_present_share_buffer=0)
    call.ignore("rotary_embedding_dim")
    if call.op == "Attention":
        call.without_inputs(6)
        product, (mask, past, bias) = call.delegate("MatMul", call[0], call[1]), map(call.optional, (3, 4, 5))
    else:
        x, weights = (integers.describe(call, call[at], call[at + 3], call.optional(at + 6), -1) for at in (0, 1))
        product, mask, past, bias = (
            integers.real(call, integers.matmul(call, x, weights)),
            call.optional(5),
            call.optional(8),
            None,
        )
    sizes = call.attribute("qkv_hidden_sizes") or [product.shape[-1] // 3] * 3
    operands = [
        _heads(call, part, call.attribute("num_heads")) for part in _parts(call, with_bias(call, product, 2), sizes)
    ]
    result, *present = _attend(call, operands, [picked(call, past, 0, at) for at in (0, 1)] if past else [], mask, bias)
    if call.output_count < 2:
        return [result]
    return [result, joined(call, [reshaped(call, x, [1, *x.shape]) for x in present], 0)]


@converts("MultiHeadAttention", domain=MICROSOFT)
def _multi_head_attention(call: OnnxNode) -> list[Value]:
    call.without_inputs(8, 9)
    count, bias, operands = (
        call.attribute("num_heads"),
        call.optional(3),
        list(filter(None, map(call.optional, range(3)))),
    )
    if operands[-1].ndim == 5:  # Two or all three of them, packed as (batch, position, head, which, feature).
        packed = operands.pop()
        parts = (picked(call, packed, 3, at) for at in range(3 - len(operands)))
        operands += [reshaped(call, x, [*x.shape[:2], x.shape[2] * x.shape[3]]) for x in parts]
    if bias:  # Keys and values that come split into heads have had theirs added.
        biases = _parts(call, bias, [x.shape[-1] * (count if x.ndim == 4 else 1) for x in operands])
        operands = [x if x.ndim == 4 else call.delegate("Add", x, own) for x, own in zip(operands, biases, strict=True)]
    operands = [x if x.ndim == 4 else _heads(call, x, count) for x in operands]
    return _attend(call, operands, [call[6], call[7]] if call.optional(6) else [], call.optional(4), call.optional(5))


def _rotated(call: OnnxNode, x: Value, tables: Sequence[Value], positions: Value, interleaved: int) -> Value:
    recipe = functools.partial(attention.rotate, interleaved=bool(interleaved))
    return call.apply(recipe, x, *tables, positions, op="Rotate")


def _from_starts(call: OnnxNode, starts: Value, batch: Size, length: Size) -> Value:
    """The (batch, length) positions that count up from each start."""
    column = call.delegate("Add", reshaped(call, starts, [starts.size, 1]), filled(call, [batch, 1], 0, starts.dtype))
    return call.map(lambda start, step: start + step, column, _counting(call, length), op="Add")


@converts("RotaryEmbedding", domain=MICROSOFT)
def _rotary_embedding(call: OnnxNode) -> Value:
    call.only_default(is_packed_batching=0, scale=1.0)
    x, count = call[0], call.attribute("num_heads")
    width = call.attribute("rotary_embedding_dim") or 2 * call[2].shape[1]
    call.require(arith.index(width) > 0, "its tables of the shape {} are empty", call[2].shape)
    split = x if x.ndim == 4 else _heads(call, x, count or x.shape[2] // width)
    positions = call[1] if call[1].ndim == 2 else _from_starts(call, call[1], split.shape[0], split.shape[2])
    call.require(
        arith.index(width // 2) <= call[2].shape[1],
        "its tables of {} columns are too narrow for a rotary_embedding_dim of {}",
        call[2].shape[1],
        width,
    )
    tables = [sliced(call, call[at], 1, 0, width // 2) for at in (2, 3)]
    result = _rotated(call, split, tables, positions, call.attribute("interleaved"))
    return result if x.ndim == 4 else _merged(call, result)


@converts("GroupQueryAttention", domain=MICROSOFT)
def _group_query_attention(call: OnnxNode) -> list[Value]:
    call.only_default(causal=1, sliding_window_cache=0, qk_output=0, k_quant_type="NONE", v_quant_type="NONE")
    call.require(call.attribute("smooth_softmax", 0) <= 0, "smooth_softmax is not supported")
    call.without_inputs(*range(11, len(call.items)))
    call.ignore("qk_norm_epsilon")
    counts = [call.attribute(name) for name in ("num_heads", "kv_num_heads", "kv_num_heads")]
    width = call[0].shape[2] // sum(counts)
    flat = call.inputs[:3] if call.optional(1) else _parts(call, call[0], [count * width for count in counts])
    query, key, value = (_heads(call, x, count) for x, count in zip(flat, counts, strict=True))
    (batch, _, length, _), total = query.shape, call.dimension(call.builder.sizes(call[6])[0])
    added = key.shape[2]  # None, if an earlier layer that shares the cache has put them in.
    call.require(
        arith.index(added).equal(length) | arith.index(added).equal(0),
        "it needs as many keys as its {} queries, or none, but has {}",
        length,
        added,
    )
    call.require(arith.index(value.shape[2]).equal(added), "it has {} keys, but {} values", added, value.shape[2])

    # A first prompt starts at zero, and may be padded on the right. Anything later ends at its last position.
    lasts = reshaped(call, call[5], [batch])
    starts = call.map(lambda last: scalar.select(arith.index(total).equal(length), 0, last + 1 - length), lasts)
    positions, interleaved = _from_starts(call, starts, batch, length), call.attribute("rotary_interleaved")
    if call.attribute("do_rotary"):
        turns = call.optional(9) or positions
        query = _rotated(call, query, [call[7], call[8]], turns, interleaved)
        turns = turns if arith.same(added, length) else sliced(call, turns, 1, 0, added)
        key = _rotated(call, key, [call[7], call[8]], turns, interleaved)
    if not arith.same(added, length):
        starts = call.map(
            lambda start, last: scalar.select(arith.index(added).equal(0), last + 1, start), starts, lasts
        )

    def cached(new: Value, past: Value | None) -> Value:
        past = past or filled(call, [*new.shape[:2], 0, new.shape[3]], 0, new.dtype)
        call.require(
            arith.index(total).equal(past.shape[2] + added) | (arith.index(total) <= past.shape[2]),
            "a total_sequence_length of {} is neither {} past and {} new positions, nor within the past",
            total,
            past.shape[2],
            added,
        )
        size = arith.as_size(arith.maximum(total, past.shape[2]))
        return call.apply(functools.partial(attention.extend_cache, length=size), past, new, starts, op="Append")

    def for_every_head(cache: Tensor) -> Tensor:
        return shapes.repeated(cache, 1, counts[0] // counts[1], counts[0])

    present = [cached(key, call.optional(3)), cached(value, call.optional(4))]
    key, value = (call.apply(for_every_head, sliced(call, cache, 2, 0, total), op="Expand") for cache in present)
    scores, cap, window = _scores(call, query, key), call.attribute("softcap"), call.attribute("local_window_size", -1)
    scores = call.map(lambda x: cap * f.tanh(x / cap), scores) if cap else scores
    scores = call.delegate("Add", scores, sliced(call, call[10], 3, 0, total)) if call.optional(10) else scores

    def masked(logits: Tensor, ends: Tensor) -> Tensor:
        def element(b: Expr, h: Expr, q: Expr, k: Expr) -> Expr:
            own, other = ends[b, q], k.astype(ends.dtype)
            is_visible = (other <= own) & (window < 0 or other > own - window)
            return scalar.select(is_visible, logits[b, h, q, k], f.min_value(logits.dtype))

        return compute(logits.shape, element, "masked")

    horizons = call.apply(lambda ends: attention.horizons(ends, length, total), lasts, op="Horizons")
    return [_mixed(call, call.apply(masked, scores, horizons, op="Where"), value), *present]
