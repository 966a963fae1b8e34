"""ONNX Runtime's operators, and old opsets, mean at corner sizes what they mean there."""

import numpy as np
import pytest
from support.kernels import random_array
from support.models import assert_matches, reference
from support.operator_table import call

import tilewright as tw
from tilewright.errors import ExecutionError


def fixed(feed):
    return {name: array.shape for name, array in feed.items()}


@pytest.mark.parametrize("rotary", [0, 1])
def test_group_query_attention(rotary, rng):
    tables = {name: random_array(rng, (8, 8)) for name in ("cos", "sin")[: 2 * rotary]}
    model = call(
        f"y, z, w = ms.GroupQueryAttention<num_heads=2, kv_num_heads=1, do_rotary={rotary}>",
        q="f 1! 1 32!",
        k="f 1! 1 16!",
        v="f 1! 1 16!",
        pk="f 1! 1! 1 16!",
        pv="f 1! 1! 1 16!",
        **{"last": "i 1!", "total": "i", **tables},
    ).model()

    def feed_of(queries, keys, past, last, total):
        shapes = {"q": (1, queries, 32), "k": (1, keys, 16), "v": (1, keys, 16)}
        shapes |= dict.fromkeys(["pk", "pv"], (1, 1, past, 16))
        feed = {name: random_array(rng, shape) for name, shape in shapes.items()}
        return feed | {"last": np.int32([last]), "total": np.array(total, "int32")}

    shared = feed_of(4, 0, 4, 3, 4)  # No new keys, since another layer has put them in the cache.
    assert_matches(model, shared, shapes=fixed(shared))
    compiled = assert_matches(model, shared)
    for sizes in [(1, 0, 4, 3, 4), (2, 0, 6, 2, 4), (4, 0, 4, 2, 4), (4, 4, 0, 1, 4), (2, 2, 2, 3, 4), (1, 1, 6, 3, 4)]:
        assert_matches(model, feed_of(*sizes), compiled)
    for sizes in [
        (2, 0, 3, 3, 4),
        (3, 0, 4, 1, 4),
        (2, 1, 3, 3, 4),
        (2, 2, 2, 5, 4),
        (1, 1, 3, -1, 4),
        (4, 4, 0, 3, 2),
    ]:
        with pytest.raises(Exception, match="GroupQueryAttention"):
            reference(model, feed_of(*sizes))
        with pytest.raises(ExecutionError, match="node 'y'"):
            compiled.run(feed_of(*sizes))


@pytest.mark.parametrize("past", [0, 2])
def test_unidirectional_attention_with_more_or_fewer_keys_than_queries(past, rng):
    cache = {"_bias": None, "_mask": None, "_added": None, "pk": "f 1 2 2 4", "pv": "f 1 2 2 4"} if past else {}
    text = f"{'y, z, w = ' if past else ''}ms.MultiHeadAttention<num_heads=2, unidirectional=1>"
    use = call(text, q="f 1 1 8!", k="f 1 4 8!", v="f 1 4 8!", **cache)
    model, feed = use.model(), use.feed(use.open_sizes, rng)
    assert_matches(model, feed, shapes=fixed(feed))
    compiled = tw.compile(model)
    for queries, keys in [(1, 4), (2, 4), (3, 5), (4, 2), (3, 3)]:
        assert_matches(model, use.feed(use.open_sizes | {"q_1": queries, "k_1": keys, "v_1": keys}, rng), compiled)


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_resize_of_opset_10(mode, rng):
    model = call(f'Resize<mode="{mode}">', 10, x="f 4 4", scales="f 2!").model()
    compiled = tw.compile(model)
    for scales in ([1, 0.6], [0.6, 1.5], [0.3, 0.75], [2, 0.5], [1.1, 1.1]):
        assert_matches(model, {"x": random_array(rng, (5, 7)), "scales": np.float32(scales)}, compiled)


def test_nearest_resize_of_opset_10_rounds_up_when_it_shrinks():
    model = call("Resize", 10, x="f 4!", scales=[0.6]).model()
    assert tw.compile(model)(np.float32([1, 2, 3, 4])).tolist() == [1, 3]
