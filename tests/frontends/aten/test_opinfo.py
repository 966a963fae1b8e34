"""A seeded slice of PyTorch's OpInfo database, through `torch.compile`. `benchmarks/opinfo.py` runs all of it."""

import random

import pytest

pytest.importorskip("torch")
import opinfo

from tilewright.frontends.aten import elementwise

_SLICE = {"float32": 20, "gradient": 6, "int64": 8, "bfloat16": 4, "dynamic": 3}


def chosen(suite):
    names = [name for name in sorted(opinfo.OPERATORS) if opinfo.applies(name, suite)]
    return random.Random(suite).sample(names, _SLICE[suite])


@pytest.mark.parametrize("suite", _SLICE)
def test_a_slice_agrees_with_eager(suite):
    found = {name: opinfo.outcome_of(name, suite, count=2, opt_level=1) for name in chosen(suite)}
    assert not {name: result for name, result in found.items() if result[0] in ("wrong", "raises")}
    assert sum(outcome == "compiled" for outcome, _ in found.values()) >= len(found) / 2


def test_each_outcome_is_told_apart(monkeypatch):
    monkeypatch.setitem(elementwise.ARITHMETIC, "neg", abs)
    assert [opinfo.outcome_of(name, "float32", 1)[0] for name in ("abs", "neg", "igamma")] == [
        "compiled",
        "wrong",
        "fallback",
    ]


def test_a_gradient_may_need_an_input_that_its_operator_only_claims_to_change():
    assert opinfo.outcome_of("_native_batch_norm_legit", "gradient", opt_level=1) == ("compiled", "")
