"""A run that fails names the node, the input, the value and the bound."""

import numpy as np
import pytest
from support.kernels import random_array
from support.models import parse

import tilewright as tw
from tilewright.errors import ExecutionError

EMBEDDINGS = """(int64[1, n] ids, int64[1, n] kinds) => (y) {
    [word] w = Gather(words, ids)
    [kind] k = Gather(types, kinds)
    length = Shape<start=1>(ids)
    p = Slice(places, zero, length, zero)
    a = Add(w, k)
    [place] b = Add(a, p)
    y = Softmax(b)
}"""


@pytest.fixture(scope="module", params=[1, 2], ids=["one thread", "two threads"])
def embeddings(request):
    rng = np.random.default_rng(0)
    tables = {name: random_array(rng, (rows, 24)) for name, rows in (("words", 1000), ("types", 2), ("places", 512))}
    return tw.compile(parse(EMBEDDINGS, zero=np.int64([0]), **tables), threads=request.param)


@pytest.mark.parametrize(
    ("spoiled", "value", "shown"),
    [("ids", 1234, r"in node 'word': .*1234.*1000.*'ids'$"), ("kinds", -7, r"in node 'kind': .*-7.* 2\b.*'kinds'$")],
)
@pytest.mark.parametrize("place", [0, 37, 299])
def test_an_index_in_a_fused_kernel(embeddings, spoiled, value, shown, place):
    feed = {name: np.ones((1, 300), np.int64) for name in ("ids", "kinds")}
    feed[spoiled][0, place] = value
    with pytest.raises(ExecutionError, match=shown):
        embeddings.run(feed)


def test_a_text_that_is_too_long(embeddings):
    with pytest.raises(ExecutionError, match=r"in node 'place': .*600 and 512.*'ids' has the shape \[1, 600\]"):
        embeddings.run({name: np.ones((1, 600), np.int64) for name in ("ids", "kinds")})


def test_the_value_is_of_the_lane_that_failed():
    model = tw.compile(parse("(float[50] x, int64[64] at) => (y) { y = Gather(x, at) }"))
    for lane in range(0, 64, 7):
        with pytest.raises(ExecutionError, match=rf"\b{900 + lane}\b"):
            model(np.zeros(50, "f"), np.where(np.arange(64) == lane, 900 + lane, 3))
