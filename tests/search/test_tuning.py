"""Tuning: budgets, records, and each way in which a trial can fail. Speed itself is for the benchmarks."""

import contextlib
import os
import signal
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import onnx
import pytest
from support.formulas import dense, matmul
from support.kernels import assert_close, random_array, run
from support.models import assert_matches, parse, random_feed, small_classifier
from support.tuning import records_in

import tilewright as tw
from tilewright import te
from tilewright.codegen.draft import Source
from tilewright.driver.options import Options
from tilewright.driver.tune import tune_within
from tilewright.driver.tuning.budget import Budget
from tilewright.errors import UsageError
from tilewright.search import engine, orders
from tilewright.search.pool import LocalPool
from tilewright.search.records import RecordStore
from tilewright.search.roofline import Roofline, bytes_touched, least_operations
from tilewright.target import host_target


def test_tuning_a_formula_and_then_building_it_needs_no_flag(rng):
    assert not tw.build(matmul(60, 70, 80)).tuned
    result = tw.tune(matmul(60, 70, 80), trials=4)
    assert (result.trials, result.failures) == (4, {})
    assert result.improved + result.unconfirmed + result.kept_default == ("C",)

    X, Y, k = te.placeholder((60, 80), name="X"), te.placeholder((80, 70), name="Y"), te.reduce_axis((0, 80))
    renamed = [X, Y, te.compute((60, 70), lambda p, q: te.sum(X[p, k] * Y[k, q], axis=k), "Z")]
    assert tw.build(renamed).tuned
    assert not tw.build(renamed, records=False).tuned
    a, b = random_array(rng, X.shape), random_array(rng, Y.shape)
    assert_close(run(renamed, [a, b]), a @ b)


def test_a_tuned_model_is_right_at_any_thread_count(rng, tmp_path):
    source, path = small_classifier(rng), tmp_path / "records.jsonl"
    result = tw.tune(source, trials=14, threads=2, records=path)
    assert (result.trials, result.failures) == (14, {})
    named = result.improved + result.unconfirmed + result.kept_default
    assert sorted(named) == sorted(task.name for task in tw.tasks(source))
    for threads in (2, 1, 3, 8):
        model = assert_matches(source, random_feed(source, rng), threads=threads, records=path)
        assert {kernel.origin for kernel in model.kernels} == {"tuned" if threads == 2 else "borrowed"}


def test_a_symbolic_batch_is_tuned_at_the_size_seen_and_is_right_at_all(rng, private_home):
    source = dense(rng)
    tw.tune(source, trials=4, inputs=random_feed(source, rng, n=37))
    assert {tuple(record["sizes"]) for record in records_in(private_home / "records.jsonl")} == {(37,)}
    model = tw.compile(source)
    assert [kernel.origin for kernel in model.kernels] == ["tuned"]
    for batch in (0, 1, 5, 37, 200):
        assert_matches(source, random_feed(source, rng, n=batch), model)
    assert [kernel.origin for kernel in tw.compile(dense(rng, "Relu")).kernels] == ["borrowed"]
    assert [kernel.origin for kernel in tw.compile(dense(rng, batch=3)).kernels] == ["default"]


def test_resuming_repeats_only_the_measurement_of_the_incumbent(tmp_path):
    path = tmp_path / "records.jsonl"
    for _ in range(2):
        tw.tune(matmul(90, 200, 64), trials=5, records=path)
    assert len({record["identity"] for record in records_in(path)}) == 9


def test_only_chooses_tasks(rng):
    source = small_classifier(rng)
    tw.tune(source, trials=1, only="gemm*")
    assert [kernel.name for kernel in tw.compile(source).kernels if kernel.tuned] == ["gemm_add_3"]
    with pytest.raises(UsageError, match="no task matches 'nothing'; the tasks are: conv"):
        tw.tune(source, only="nothing")


def test_a_model_with_nothing_to_tune_says_so():
    result = tw.tune(parse("(float[4] x) => (y) { y = Relu(x) }"))
    assert result.trials == 0
    assert "nothing to tune: the model has no convolution" in result.notes[0]


def test_another_machine_gets_estimates_and_nothing_runs(rng):
    other = "aarch64" if host_target().instructions.architecture == "x86_64" else "x86_64"
    source, target = dense(rng), f"llvm -mtriple={other}-linux-gnu"
    result = tw.tune(source, target=target)
    assert (result.trials, result.before) == (0, None)
    assert "nothing was timed" in result.notes[0]
    assert [(k.origin, k.tuned) for k in tw.compile(source, target=target).kernels] == [("estimated", False)]


_SABOTAGE = {
    "crash": "store volatile i32 0, ptr null\n ret i32 0",
    "timeout": "br label %spin\nspin:\n store volatile i32 0, ptr %context\n br label %spin",
    "wrong answer": "ret i32 0",
    "compile error": "this is not LLVM",
}


@pytest.mark.parametrize("cause", _SABOTAGE)
def test_a_bad_candidate_costs_only_its_own_trial(cause, monkeypatch, tmp_path, rng):
    drafted = []

    class Sabotaged(orders.KernelDraft):
        def __init__(self, *arguments):
            super().__init__(*arguments)
            drafted.append(self)
            if len(drafted) == 2:
                text = f"define i32 @kernel(ptr %context, ptr, ptr, ptr) {{\n {_SABOTAGE[cause]}\n}}"
                self.draft = replace(self.draft, kernels=(Source(text, {}),))

    monkeypatch.setattr(orders, "KernelDraft", Sabotaged)
    monkeypatch.setattr(engine, "pack_variant", lambda *_: None)  # So that this process writes them.
    tensors, path = matmul(200, 200, 200), tmp_path / "records.jsonl"
    result = tune_within(Budget(trials=5, timeout=2), RecordStore(path), tensors, Options.parse(threads=1))
    assert (result.trials, result.failures) == (5, {cause: 1})
    assert f"({cause})" in result.notes[0]
    assert [record["outcome"] for record in records_in(path)].count(cause) == 1
    a, b = random_array(rng, (2, 200, 200))
    assert_close(run(tensors, [a, b], records=path, threads=1), a @ b)

    code = result.examples[cause].replay
    assert f"replay={code!r}" in result.notes[0]
    del drafted[1:]
    written = records_in(path)  # One more than the trials, if the last race went back to the default.
    again = tune_within(Budget(replay=code, timeout=2), RecordStore(path), tensors, Options.parse(threads=1))
    assert (again.trials, again.failures) == (1, {cause: 1})
    assert records_in(path) == written

    (failed,) = (record["identity"] for record in records_in(path) if record["outcome"] == cause)
    tw.tune(tensors, trials=3, records=path, threads=1, strategy="neighbours")
    assert cause in ("crash", "timeout") or failed not in [r["identity"] for r in records_in(path)[len(written) :]]


def test_an_unguarded_script_runs_once_and_its_workers_die_with_it(tmp_path):
    (tmp_path / "script.py").write_text(
        "import tilewright as tw\nfrom tilewright import te\nprint('started', flush=True)\n"
        "A, k = te.placeholder((300, 300)), te.reduce_axis((0, 300))\n"
        "tw.tune([A, te.compute(A.shape, lambda i, j: te.sum(A[i, k] * A[k, j], k))], seconds=300, records='r.jsonl')\n"
    )
    with subprocess.Popen([sys.executable, "script.py"], cwd=tmp_path, stdout=subprocess.PIPE, text=True) as process:
        while process.poll() is None and not (
            (tmp_path / "r.jsonl").exists() and (tmp_path / "r.jsonl").stat().st_size
        ):
            time.sleep(0.05)
        workers = [
            Path("/proc", pid, "stat")
            for pid in Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
        ]
        os.kill(process.pid, signal.SIGKILL)
        assert process.stdout.read() == "started\n"

    def is_alive(stat):
        try:
            return stat.read_text().rpartition(")")[2].split()[0] != "Z"
        except OSError:
            return False

    assert workers
    for _ in range(600):
        time.sleep(0.05 * any(map(is_alive, workers)))
    assert not any(map(is_alive, workers))
    assert records_in(tmp_path / "r.jsonl")[0]["outcome"] == "best"


def test_the_command_to_replay_a_trial_runs(rng, tmp_path):
    onnx.save(dense(rng), model := tmp_path / "a=1 b.onnx")
    tune = [sys.executable, "-m", "tilewright", "tune", model, "--output", tmp_path / "records.jsonl", "--replay"]
    worked = subprocess.run([*tune, "gemm_add_tanh_0=direct&stage0.unroll=2"], capture_output=True, text=True)
    assert (worked.returncode, worked.stderr.splitlines()[-1]) == (0, "note: the trial worked this time")
    assert subprocess.run([*tune, "other=direct"], capture_output=True).returncode == 2


def test_a_kernel_at_its_roofline_stops_early(monkeypatch):
    monkeypatch.setattr(Roofline, "least_seconds", lambda self, task, probe_again: 1.0)
    result = tw.tune(matmul(300, 300, 300), seconds=600)
    assert result.trials < 60
    assert result.notes == ("stopped early: within 5% of the roofline",)


def test_the_roofline_counts_only_what_must_be_done():
    (product,) = tw.tasks(matmul(10, 20, 30))
    assert (least_operations(product), bytes_touched(product)) == (12_000, 4 * (300 + 600 + 200))
    table, words = te.placeholder((1000, 8)), te.placeholder((5,), "int32")
    (gather,) = tw.tasks([table, words, te.compute((5, 8), lambda i, j: table[words[i], j])])
    assert bytes_touched(gather) == 4 * (5 + 40)
    with contextlib.closing(LocalPool()) as pool:
        (large,) = tw.tasks(matmul(1, 2000, 2000))
        assert Roofline(pool, large.target, large.threads).least_seconds(large) > 1e-6
