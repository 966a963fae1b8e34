"""The figures that tuning reports. Every time here is made up, so that the right verdict is known."""

import contextlib
import json

import numpy as np
import onnx
import pytest
from support.classic import auto_scheduler, autotvm
from support.formulas import matmul, template
from support.models import parse, small_classifier

import tilewright as tw
from tilewright.driver.options import Options
from tilewright.driver.plan import plan_for
from tilewright.driver.profiling import Profile
from tilewright.driver.tuning import measuring
from tilewright.driver.tuning.budget import Budget
from tilewright.search.comparison import Comparison
from tilewright.search.lookup import choose, record_of
from tilewright.search.pool import LocalPool
from tilewright.search.records import RecordStore
from tilewright.search.stopwatch import Timing
from tilewright.search.tuner import Tuner
from tilewright.tools.report import findings, render

WOBBLE = np.array([1.0, 1.04, 0.96, 1.02, 0.98, 1.0, 1.0, 1.02, 0.98])  # Its quartiles are 0.98 and 1.02.
# The tuned code's times in the last race, against a steady default of one millisecond.
LAST_RACES = {"faster": 0.8e-3 * WOBBLE, "no measurable gain": 0.995e-3 * WOBBLE, "slower": 1.25e-3 * WOBBLE}


@pytest.mark.parametrize("rounds", [3, 5, 9, 40])
def test_noise_seldom_passes_for_a_gain(rounds, rng):
    def share_called_faster(speedup):
        times = rng.lognormal(0, 0.05, (400, 2, rounds)) * rng.choice([1, 1.5], (400, 1, rounds))
        return np.mean([Comparison.of(list(a), list(b / speedup)).verdict == "faster" for a, b in times])

    assert share_called_faster(1) < 0.04
    assert share_called_faster(1.5) == (rounds >= 5)


def test_kernels_add_up_by_their_calls():
    total = Comparison.total([(3, Comparison.of([2.0] * 5, [1.0] * 5)), (1, Comparison.unchanged([3.0, 4.0, 5.0]))])
    assert (total, total.verdict) == (Comparison(10, 7, 0.5, 0.5, 3, 3), "faster")


@pytest.fixture
def lucky_search(monkeypatch):
    """Each challenger seems to take half the time, until a race that runs to its end gives `last` instead."""
    measure, last = LocalPool.measure, []

    def answer(pool, setup, job):
        if job.method != "race":
            return measure(pool, setup, [job])[0]
        if job.arguments[2].to_the_end:
            return Timing(1.0, 1.0, False, [(seconds, 1e-3) for seconds in last])
        return Timing(1e-3, 0.5, False)

    monkeypatch.setattr(LocalPool, "measure", lambda pool, setup, jobs: [answer(pool, setup, job) for job in jobs])
    return last


@pytest.mark.parametrize("source", [matmul(24, 32, 16), template], ids=["formula", "template"])
@pytest.mark.parametrize("verdict", LAST_RACES)
def test_a_kernel_is_reported_from_its_last_race_alone(source, verdict, lucky_search):
    lucky_search.extend(LAST_RACES[verdict])
    result, (task,) = tw.tune(source, trials=2), tw.tasks(source)
    after = LAST_RACES[verdict][0]
    assert (result.before, result.after, result.verdict) == (1e-3, after, verdict)
    assert (result.before_spread, result.after_spread) == (0, pytest.approx(0.02 * after))
    groups = {"faster": result.improved, "no measurable gain": result.unconfirmed, "slower": result.kept_default}
    assert groups == {name: (task.name,) * (name == verdict) for name in groups}
    assert (choose(task, RecordStore(None))[0].identity == task.default.identity) == (verdict == "slower")
    assert ("1.25x " * (verdict != "no measurable gain") + verdict) in str(result)


def test_a_default_that_is_kept_has_one_time(lucky_search):
    lucky_search.extend(LAST_RACES["faster"])
    result = tw.tune(matmul(24, 32, 16), trials=1)
    assert (result.after, result.verdict, result.kept_default) == (result.before, "no measurable gain", ("C",))


def test_a_race_that_was_too_short_claims_nothing(lucky_search):
    lucky_search.extend([0.5e-3] * 2)
    result = tw.tune(template, trials=2)
    assert (result.after, result.verdict) == (0.5e-3, "no measurable gain")
    assert "fewer than 5 rounds" in result.notes[-1]


def test_the_search_leaves_time_for_the_last_race(lucky_search, monkeypatch):
    lucky_search.extend(LAST_RACES["faster"])
    budget, run, left = Budget(seconds=1000), Tuner.run, []

    def slowly(tuner, *_):
        run(tuner, 1)
        tuner.seconds, tuner.speedup = 5.0, 1.0
        budget.started -= 400
        tuner.measurer.deadline -= 400
        left.append(round(budget.remaining, -2))

    monkeypatch.setattr(Tuner, "run", slowly)
    with contextlib.closing(LocalPool(1)) as budget.pool:
        measuring.tune_kernels({tw.tasks(template)[0]: {}}, RecordStore(False), budget)
    assert left == [600, 200]


@pytest.mark.parametrize("verdict", LAST_RACES)
def test_a_model_is_reported_from_a_race_of_what_was_chosen(verdict, lucky_search, monkeypatch, cli, rng):
    races = []

    def in_turns(plan, models, *_):
        """While winners are chosen, all but the first kernel seem twice as fast."""
        steady = Profile([1e-3] * 9, {task: [2e-4] * 9 for task in plan.tasks})
        if len(models) == 1:
            return [steady]
        races.append([kernel.origin for kernel in models[1].kernels])
        times = LAST_RACES[verdict] if len(races) > 1 else 0.5e-3 * WOBBLE
        parts = {task: list(times / 5) for task in plan.tasks[1:]} | {plan.tasks[0]: [2e-4] * 9}
        return [steady, Profile(list(times), parts)]

    def challenge_the_first_two(costs, *_):
        for tuner, trials in zip(costs, (2, 2, 1, 1), strict=True):
            tuner.run(trials)
        return []

    monkeypatch.setattr(measuring, "profile_in_turns", in_turns)
    monkeypatch.setattr(measuring, "schedule_tasks", challenge_the_first_two)
    onnx.save(small_classifier(rng), "net.onnx")
    printed = cli("tune", "net.onnx", "--trials", 6).out.splitlines()
    assert races == [["tuned"] * 4, ["default", *["tuned"] * 3]]
    assert (
        printed[:2]
        == {
            "faster": [
                "1.00 +/- 0.00 ms -> 0.80 +/- 0.02 ms (1.25x faster) after 6 trials, 0 failed",
                "kernels: 1 improved, 3 kept the default",
            ],
            "no measurable gain": [
                "1.00 +/- 0.00 ms -> 0.99 +/- 0.02 ms (no measurable gain) after 6 trials, 0 failed",
                "kernels: 0 improved, 1 changed with no measurable gain, 3 kept the default",
            ],
            "slower": [
                "1.00 +/- 0.00 ms -> 1.25 +/- 0.03 ms (1.25x slower) after 6 trials, 0 failed",
                "kernels: 0 improved, 4 kept the default",
            ],
        }[verdict]
    )
    defaults = [choose(task, RecordStore(None))[0].identity == task.default.identity for task in tw.tasks("net.onnx")]
    assert defaults == [True, verdict == "slower", True, True]


def test_json_has_the_verdict_of_a_model_left_as_it_was(cli, rng):
    onnx.save(small_classifier(rng), "net.onnx")
    result = json.loads(cli("tune", "net.onnx", "--trials", 1, "--json").out)
    assert (result["verdict"], result["improved"], len(result["kept_default"])) == ("no measurable gain", [], 4)
    report = json.loads(cli("report", "net.onnx", "--json").out)
    assert (report["verdict"], report["after"]) == ("no measurable gain", report["before"])


def test_classic_scripts_hear_the_verdict(lucky_search, capsys):
    lucky_search.extend(LAST_RACES["no measurable gain"])
    task = auto_scheduler.SearchTask(compute_dag=auto_scheduler.ComputeDAG(matmul(24, 32, 16)), target="llvm")
    task.tune(auto_scheduler.TuningOptions(num_measure_trials=2, runner=autotvm.LocalRunner()))
    assert capsys.readouterr().out.endswith("(no measurable gain)\n")


@pytest.mark.parametrize(
    ("verdict", "shown"),
    [("faster", "1.25×"), ("no measurable gain", "no measurable gain"), ("slower", "0.80×, a loss")],
)
def test_the_web_page_shows_the_verdict(verdict, shown, monkeypatch):
    def in_turns(plan, *_):
        return [Profile(times, dict.fromkeys(plan.tasks, times)) for times in ([1e-3] * 9, list(LAST_RACES[verdict]))]

    monkeypatch.setattr(findings, "profile_in_turns", in_turns)
    monkeypatch.setattr(findings, "_measure_roof", lambda *_: None)
    plan = plan_for(parse("(float[16,32] a, float[32,32] b) => (y) { y = MatMul(a, b) }"), Options.parse(threads=1))
    (task,) = plan.tasks
    RecordStore(None).add(record_of(task, task.restore("direct", {}, []), "best", 1.0))
    page = render("net", findings.examine(plan, None, None)).decode()
    assert f"<dt>Speed-up</dt><dd>{shown}</dd>" in page
    assert f"<dt>Kernels improved</dt><dd>{int(verdict == 'faster')}</dd>" in page
