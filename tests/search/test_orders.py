"""Candidates that are built in a worker, and the order in which a search turns to them."""

import numpy as np
import pytest
from support.models import Net, parse, small_classifier

import tilewright as tw
from tilewright.frontends import zoo
from tilewright.search import engine, orders
from tilewright.search.records import RecordStore
from tilewright.search.stopwatch import Pacing, Stopwatch
from tilewright.search.workers import Worker


def test_a_worker_makes_the_very_schedule_that_this_process_would(rng):
    lookup = parse("(float[n,8] x, int64[m,3] i) => (y) { g = Gather(x, i) y = ReduceSum(g, axes) }", axes=[1])
    models = [small_classifier(rng), zoo.bert(layers=1, width=64, heads=4, vocabulary=50), lookup]
    worker = Worker(Stopwatch)
    for task in (task for model in models for task in tw.tasks(model)):
        for variant in task.variants[:3]:
            wanted = {knob: rng.choice(options) for knob, options in task.default_of(variant).offered.items()}
            own = task.propose(variant, wanted)
            order = orders.Order(orders.pack_variant(task, variant), variant, wanted, 60, {own.identity})
            delivery = worker.call("compile", order, timeout=60)
            assert (delivery.point.steps, delivery.point.offered, delivery.program) == (own.steps, own.offered, None)
    worker.stop()


@pytest.mark.parametrize("is_far", [False, True])
def test_no_estimate_bars_a_variant(is_far, rng, monkeypatch):
    monkeypatch.setattr(engine, "_PLAUSIBLE", 1.0)
    net = Net(rng, [1, 32, 16, 16])
    (task,) = tw.tasks(net.model(net.conv("x", 32)))
    search, seen = engine.Search(task, RecordStore(False), "auto"), []
    search.is_far_from_roofline = is_far
    while set(seen) != set(task.variants):
        found = search.propose(lambda: False, 60)
        point = task.propose(found.variant, found.wanted) if isinstance(found, orders.Order) else found
        search.report(point, 1.0 + len(seen), not seen)
        seen.append(point.variant)
    assert len(seen) <= len(task.variants) + 1 if is_far else 24 < len(seen) < 32


def test_a_slow_incumbent_is_not_run_against_a_challenger_that_is_far_ahead(monkeypatch):
    runs = []

    class Named:
        def __init__(self, identity, seconds):
            self.identity, self.seconds = identity, seconds

        def sample(self, number):
            runs.append(self.identity)
            return self.seconds

    monkeypatch.setattr(Stopwatch, "_runner", lambda _, compiled: compiled)
    slow, pacing = Named("slow", 4.0), Pacing(0.01, 1.0, incumbent_seconds=4.0)
    assert (Stopwatch().race(Named("fast", 0.1), slow, pacing).ratio, runs) == (0.025, ["fast"])
    assert np.isclose(Stopwatch().race(Named("close", 3.8), slow, pacing).ratio, 0.95)
    assert "slow" in runs
