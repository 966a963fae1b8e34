"""Layouts that tuning chooses. Every time here is made up, so that the right choice is known."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
from support.models import small_classifier

import tilewright as tw
from tilewright.driver.layout_records import layout_record
from tilewright.driver.options import Options
from tilewright.driver.plan import plan_for
from tilewright.driver.profiling import Profile
from tilewright.driver.tuning import layouts, measuring
from tilewright.ir.layout import Layout
from tilewright.search.records import RecordStore

BLOCKED = Layout((0, 1, 2, 3, (1, 16)))


def stored(model, records=None, **options):
    plan = plan_for(model, Options.parse(**options), records=records)
    return [plan.layouts.get(node.outputs[0]) for node in plan.graph.nodes]


def test_the_path_is_the_cheapest_of_all(rng):
    def cost(seconds, path):
        steps = zip(seconds, [path[0], *path], path, strict=False)
        return sum(times[new] if new == old else 1.1 * max(times[old], times[new]) for times, old, new in steps)

    for _ in range(20):
        seconds = rng.lognormal(0, 1, (5, 3))
        path, total = layouts.cheapest_path(seconds)
        least = min(cost(seconds, each) for each in itertools.product(range(3), repeat=5))
        assert (total, cost(seconds, path)) == pytest.approx((least, least))


@pytest.fixture
def blocked_kernels_take(monkeypatch):
    """A kernel takes a millisecond, or what this list says in each race in turn if it touches blocked channels."""
    factors = []

    def race(builds, *_):
        factor, profiles = factors.pop(0) if len(builds) > 1 else 1, []
        for plan, _ in builds:
            times = dict.fromkeys(plan.tasks, 0.0)
            for region, use in plan.uses.items():
                blocked = any(plan.layouts.get(value) == BLOCKED for value in (*region.inputs, *region.outputs))
                times[use.task] += 1e-3 * (factor if blocked else 1)
            profiles.append(Profile([sum(times.values())] * 9, {task: [time] * 9 for task, time in times.items()}))
        return profiles

    def in_turns(plan, models, feeds, seconds, rounds=1, others=()):
        return race([*others, *((plan, model) for model in models)])

    monkeypatch.setattr(layouts, "race_builds", race)
    monkeypatch.setattr(measuring, "profile_in_turns", in_turns)
    monkeypatch.setattr(measuring, "schedule_tasks", lambda *_: [])
    return factors


def test_faster_layouts_are_recorded_built_and_reported_against_the_usual_ones(blocked_kernels_take, rng):
    model, feed = small_classifier(rng), {"x": rng.standard_normal((1, 3, 16, 16), "float32")}
    usual = stored(model)
    blocked_kernels_take.extend([0.5, 0.5, 0.6])
    result = tw.tune(model, seconds=1000)
    assert (result.verdict, result.before) == ("faster", pytest.approx(1e-3 * len(usual)))
    assert "other layouts" in result.notes[-1]
    assert BLOCKED in stored(model)
    assert BLOCKED in stored(model, threads=7)
    assert stored(model, records=False) == usual
    assert BLOCKED not in stored(model, layout="NHWC") + stored(small_classifier(rng, batch=2))
    np.testing.assert_allclose(tw.compile(model).run(feed)[0], tw.compile(model, records=False).run(feed)[0], atol=1e-4)

    blocked_kernels_take.append(0.6)  # A second run holds the last race alone.
    assert tw.tune(model, seconds=1000).verdict == "faster"
    assert not blocked_kernels_take


@pytest.mark.parametrize("races", [[0.99], [0.5, 1.0], [0.5, 0.5, 1.5]], ids=["on paper", "own race", "last race"])
def test_layouts_that_lose_any_race_are_not_kept(races, blocked_kernels_take, rng):
    model = small_classifier(rng)
    blocked_kernels_take.extend(races)
    tw.tune(model, seconds=1000)
    assert not blocked_kernels_take
    assert stored(model) == stored(model, records=False)


@pytest.mark.parametrize("choices", [{"0": "NCHW3c"}, {"first": "NCHW"}, {"999": "NCHW16c"}])
def test_a_damaged_choice_changes_nothing(choices, rng):
    model, options = small_classifier(rng), Options.parse()
    RecordStore(None).add(replace(layout_record({}, plan_for(model, options).graph, options, 1.0), choices=choices))
    assert stored(model) == stored(model, records=False)
