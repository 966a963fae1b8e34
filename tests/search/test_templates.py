"""Templates, and the strategies that search them. Times here are made up, so that every test is exact."""

import functools
import math
import statistics

import numpy as np
import pytest
from support.formulas import matmul
from support.kernels import assert_close, call, random_array
from support.tuning import records_in

import tilewright as tw
from tilewright import te
from tilewright.driver.tuning.budget import Budget
from tilewright.driver.tuning.measuring import tune_kernels
from tilewright.errors import ScheduleError, UsageError
from tilewright.search.engine import Search
from tilewright.search.lookup import record_of
from tilewright.search.records import RecordStore
from tilewright.search.strategies import STRATEGIES


def tiled(knobs, size=24):
    A, B, C = matmul(size, size, size)
    s = te.create_schedule(C.op)
    i_outer, i_inner = knobs.split("i", s[C], C.op.axis[0], filter=lambda inner: inner <= 4)
    j_outer, j_inner = knobs.split("j", s[C], C.op.axis[1], exact=False)
    knobs.require(i_inner.size * j_inner.size <= 16)
    s[C].reorder(i_outer, j_outer, *C.op.reduce_axis, i_inner, j_inner)
    if j_inner.size >= 8 and knobs.choose("vectorize", [False, True]):
        s[C].vectorize(j_inner)
    return s, [A, B, C]


def landscape(knobs, size=1):
    """Seven knobs of five options each, with no effect but on `made_up_time`."""
    A = te.placeholder((size,))
    for name in "abcdefg":
        knobs.choose(name, [1, 2, 4, 8, 16])
    B = te.compute(A.shape, lambda i: A[i])
    return te.create_schedule(B.op), [A, B]


def made_up_time(choices):
    return 1 + sum((math.log2(int(value)) - at % 3 - 2) ** 2 for at, value in enumerate(choices.values()))


def search(template, strategy, trials, store=None, seed=0, time=made_up_time):
    """The candidates tried, as the tuner would with `time` for its stopwatch."""
    (task,), store = tw.tasks(template), RecordStore(False) if store is None else store
    engine, tried, best = Search(task, store, strategy, seed), [], math.inf
    while len(tried) < trials and (candidate := engine.propose(lambda: False, 10)):
        seconds = time(candidate.choices)
        engine.report(candidate, seconds, seconds < best)
        store.add(record_of(task, candidate, "best" if seconds < best else "slower", seconds))
        tried.append(candidate.choices)
        best = min(best, seconds)
    return tried


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_every_strategy_starts_from_the_default_and_ends_with_the_whole_space(strategy):
    pairs = [(i, j) for i in (1, 2, 3, 4) for j in (1, 2, 3, 4, 6, 8, 12, 16, 24) if i * j <= 16]
    expected = [(i, j, vectorize) for i, j in pairs for vectorize in (("False", "True") if j >= 8 else ("",))]
    tried = search(tiled, strategy, 100, time=lambda choices: 1 / int(choices["j"]))
    assert tried[0] == {"i": "1", "j": "1"}
    assert sorted((int(c["i"]), int(c["j"]), c.get("vectorize", "")) for c in tried) == expected


def test_the_strategies_that_learn_beat_chance():
    def typical_best(strategy):
        return statistics.mean(min(map(made_up_time, search(landscape, strategy, 70, seed=seed))) for seed in range(3))

    chance = typical_best("random")
    assert typical_best("learned") < 0.6 * chance
    assert typical_best("evolutionary") < 0.8 * chance


def test_a_resumed_search_keeps_what_it_learned_and_another_shape_starts_from_it():
    store = RecordStore(False)
    first = search(landscape, "learned", 60, store)
    winner, *resumed = search(landscape, "learned", 12, store)
    assert winner == min(first, key=made_up_time)
    assert not any(choices in first for choices in resumed)
    assert statistics.median(map(made_up_time, resumed)) < 0.4 * statistics.median(map(made_up_time, first[:10]))
    larger = search(functools.partial(landscape, size=7), "grid", 2, store)
    assert larger[1] == min(first + resumed, key=made_up_time)


def test_a_template_is_tuned_and_then_built(rng):
    assert not tw.build(tiled).tuned
    result = tw.tune(tiled, trials=6)
    assert (result.trials, result.failures) == (6, {})
    kernel, (a, b) = tw.build(tiled, require_tuned=True), random_array(rng, (2, 24, 24))
    assert_close(call(kernel, [a, b], ((24, 24), "float32"))[0], a @ b)
    assert not tw.build(matmul(24, 24, 24)).tuned


def test_the_gather_situation():
    def gather(knobs):
        data, index = te.placeholder((1, 1, 5, 5), name="data"), te.placeholder((5,), dtype="int", name="index")
        out = te.compute((1, 1, 5, 5), lambda n, c, h, w: data[n, c, index[c], w])
        s = te.create_schedule(out.op)
        knobs.reorder("order", s[out], *out.op.axis[2:])
        return s, [data, index, out]

    result = tw.tune(gather, seconds=600)
    assert (result.trials, result.failures) == (2, {})
    data, index = np.arange(25, dtype="float32").reshape(1, 1, 5, 5), np.array([3, 0, 1, 2, 4], "int32")
    (out,) = call(tw.build(gather), [data, index], ((1, 1, 5, 5), "float32"))
    np.testing.assert_array_equal(out, data[:, :, [3] * 5])


def test_whatever_a_template_does_costs_only_that_trial(tmp_path):
    def unruly(knobs):
        A, k = te.placeholder((64, 64)), te.reduce_axis((0, 64))
        how = knobs.choose("how", ["illegal", "fine", "raises", "spins", "cheats"])
        B = te.compute((64,), lambda i: A[i, 0] if how == "cheats" else te.sum(A[i, k], k))
        s = te.create_schedule(B.op)
        if how == "illegal":
            s[B].parallel(k)
        while how == "spins":
            pass
        return s, [A, B] if how != "raises" else [A, B][2]

    (task,) = tw.tasks(unruly)
    result = tune_kernels({task: {}}, RecordStore(tmp_path / "r"), Budget(trials=9, strategy="grid", timeout=1))
    assert result.failures.items() >= {"illegal schedule": 2, "timeout": 1}.items()
    assert "rfactor" in result.examples["illegal schedule"].detail
    assert [record["choices"] for record in records_in(tmp_path / "r") if record["outcome"] == "best"] == [
        {"how": "fine"}
    ]
    assert tw.tune(unruly, replay="unruly=template&how=cheats").failures == {"wrong answer": 1}
    assert "IndexError" in tw.tune(unruly, replay="unruly=template&how=raises").notes[0]


@pytest.mark.parametrize(
    ("template", "error", "message"),
    [
        (lambda knobs: None, UsageError, "must return a schedule and its list of tensors"),
        (lambda knobs: [knobs.choose("x", [1, 2]) for _ in "ab"], UsageError, "a name of its own"),
        (lambda knobs: knobs.choose("x", []), ScheduleError, "'x' has no options"),
        (lambda knobs: knobs.require(knobs.choose("x", [1, 2]) > 2), ScheduleError, "no schedule in 2 tries"),
        (lambda knobs: 1 / 0, ScheduleError, "ZeroDivisionError.*tests/search/test_templates.py"),
    ],
)
def test_a_template_that_cannot_work_says_why(template, error, message):
    with pytest.raises(error, match=message):
        tw.tune(template, trials=2)
