"""Tuning: budgets, records, and each way in which a trial can fail. Speed itself is for the benchmarks."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from support.kernels import assert_close, call, random_array, run
from support.models import assert_matches, parse, random_feed, small_classifier
from test_formulas import matmul

import tilewright as tw
from tilewright import te
from tilewright.codegen.llvm.functions import Source
from tilewright.driver.api import tune_within
from tilewright.driver.budget import Budget
from tilewright.errors import FileError, InputError, TilewrightWarning, UsageError
from tilewright.search import tuner
from tilewright.search.records import Store, parse_record
from tilewright.target import host_target


def records_in(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def dense(rng, activation="Tanh", batch="n"):
    text = f"(float[{batch},784] x) => (y) {{ t = Gemm(x, w, b) y = {activation}(t) }}"
    return parse(text, w=random_array(rng, (784, 128)) / 28, b=random_array(rng, 128))


def test_tuning_a_formula_and_then_building_it_needs_no_flag(rng):
    assert not tw.build(matmul(60, 70, 80)).tuned
    result = tw.tune(matmul(60, 70, 80), trials=4)
    assert (result.trials, result.failures) == (4, {})
    assert 0 < result.after <= result.before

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
    assert result.after <= result.before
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

    class Sabotaged(tuner.KernelDraft):
        def __init__(self, *arguments):
            super().__init__(*arguments)
            drafted.append(self)
            if len(drafted) == 2:
                text = f"define i32 @kernel(ptr %context, ptr, ptr, ptr) {{\n {_SABOTAGE[cause]}\n}}"
                self.draft = replace(self.draft, kernels=(Source(text, {}),))

    monkeypatch.setattr(tuner, "KernelDraft", Sabotaged)
    tensors, path = matmul(200, 200, 200), tmp_path / "records.jsonl"
    result = tune_within(Budget(trials=5, timeout=2), Store(path), tensors, None, None, None, None, 1)
    assert (result.trials, result.failures) == (5, {cause: 1})
    assert f"({cause})" in result.notes[0]
    assert [record["outcome"] for record in records_in(path)].count(cause) == 1
    a, b = random_array(rng, (2, 200, 200))
    assert_close(run(tensors, [a, b], records=path, threads=1), a @ b)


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


class TestRecordFiles:
    """The sample was made by tuning this matmul for plain x86-64 on one thread."""

    @pytest.fixture
    def path(self, tmp_path):
        return Path(shutil.copy(Path(__file__).parent / "samples/version1.jsonl", tmp_path))

    def build(self, path):
        return tw.build(matmul(48, 40, 32), target="llvm -mcpu=x86-64", threads=1, records=path)

    def test_version_1_still_applies(self, path, rng):
        kernel, a, b = self.build(path), random_array(rng, (48, 32)), random_array(rng, (32, 40))
        namespace, best = {}, [record for record in records_in(path) if record["outcome"] == "best"][-1]
        exec(kernel.source("schedule"), namespace)
        assert namespace["schedule"](matmul(48, 40, 32)[-1]).steps == best["steps"]
        assert kernel.tuned
        if host_target().instructions.architecture == "x86_64":
            assert_close(call(kernel, [a, b], ((48, 40), "float32"))[0], a @ b)

    @pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
    def test_windows_files_and_torn_lines(self, path, encoding):
        text = path.read_text()
        path.write_bytes(("\n# kept\n" + text + text[:90]).replace("\n", "\r\n").encode(encoding))
        assert self.build(path).tuned
        record = replace(parse_record(text.splitlines()[0]), family="other")
        Store(path).add(record)
        assert Store(path).of_family("other") == [record]

    @pytest.mark.seeds(20)
    def test_no_damage_breaks_a_build(self, path, seed):
        rng, records = np.random.default_rng(seed), records_in(path)
        junk = [None, -1, "x", [[]], {"loop": 99}, 1e300, ["split"], [["unroll", {"stage": 2}, {"loop": -1}]]]
        for record in records:
            holder = record if seed % 2 or not record["steps"] else record["steps"][rng.integers(len(record["steps"]))]
            holder[str(rng.choice(list(record))) if holder is record else rng.integers(len(holder))] = junk[
                rng.integers(len(junk))
            ]
        path.write_text("".join(json.dumps(record) + "\n" for record in [*records, records[0] | {"family": "kept"}]))
        assert "define" in self.build(path).source()

    def test_other_files_are_neither_read_nor_appended_to(self, path):
        path.write_text('{"input": ["llvm", "conv2d"], "version": 0.2}\n')
        with pytest.raises(FileError, match="does not hold Tilewright's tuning records"):
            tw.tune(matmul(4, 4, 4), records=path)
        with pytest.warns(TilewrightWarning, match="there are no records at"):
            self.build(path.with_name("absent"))

    def test_an_unusable_home_stops_no_build(self, path, monkeypatch):
        monkeypatch.setenv("TILEWRIGHT_HOME", str(path / "below a file"))
        assert not self.build(None).tuned
        with pytest.raises(FileError, match="cannot write the records"):
            tw.tune(matmul(4, 4, 4))
