"""Tuning records of the first release still apply."""

import json

import numpy as np
import pytest
from support import released
from support.kernels import assert_close, random_array, run
from support.models import assert_matches, random_feed
from support.paths import SAMPLES

import tilewright as tw
from tilewright.target import parse_target, runs_here

RECORDS = SAMPLES / "tuned1.jsonl"
OPTIONS = released.OPTIONS | {"records": RECORDS, "require_tuned": True}
pytestmark = pytest.mark.skipif(not runs_here(parse_target(OPTIONS["target"])), reason="they are for AVX2")


def softmax_of_product(a, b):
    scores = np.exp(a.astype(float) @ b)
    return scores / scores.sum(1, keepdims=True)


@pytest.mark.parametrize(
    ("source", "reference"),
    [(released.formula(), softmax_of_product), (released.byte_formula(), lambda a, b: np.int32(a) @ np.int32(b))],
    ids=["floats", "bytes"],
)
def test_a_formula(source, reference, rng):
    a, b = (random_array(rng, tensor.shape, tensor.dtype) for tensor in source[:2])
    assert_close(run(source, [a, b], **OPTIONS), reference(a, b), 1e-4)


def test_byte_products_keep_their_instruction():
    assert ".tensorize(" in tw.build(released.byte_formula(), **OPTIONS).source("schedule")
    assert "vpmaddwd" in tw.build(released.byte_formula(), **OPTIONS).source("asm")


def test_a_template():
    assert "factor=4" in tw.build(released.template, **OPTIONS).source("schedule")


def test_a_model(rng):
    source = released.network()
    model = assert_matches(source, random_feed(source, rng), tolerance=1e-4, **OPTIONS)
    records = map(json.loads, RECORDS.read_text().splitlines())
    winners = {record["task"]: record["variant"] for record in records if record["outcome"] == "best"}
    assert {kernel.origin for kernel in model.kernels if kernel.tunable} == {"tuned"}
    assert all(kernel.variant == winners[kernel.name] for kernel in model.kernels if kernel.tunable)


def test_a_winner_that_mixed_samples_gives_way_to_the_next_best(rng):
    source = released.linear_layer()
    (kernel,) = assert_matches(source, random_feed(source, rng), **OPTIONS).kernels
    assert (kernel.origin, kernel.variant) == ("tuned", "direct")
