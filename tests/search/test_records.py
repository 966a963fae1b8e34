"""Stores of records. The sample was made by tuning the matmul below for plain x86-64 on one thread."""

import json
import logging
import resource
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from support.formulas import dense, matmul
from support.kernels import assert_close, call, random_array
from support.paths import SAMPLES
from support.tuning import records_in

import tilewright as tw
from tilewright.driver.tuning.budget import Budget
from tilewright.driver.tuning.measuring import tune_kernels
from tilewright.errors import CompileError, FileError, TilewrightWarning
from tilewright.search import maintenance, records
from tilewright.search.lookup import choose, record_of
from tilewright.search.records import RecordStore, parse_record
from tilewright.target import host_target


@pytest.fixture
def path(tmp_path):
    return Path(shutil.copy(SAMPLES / "version1.jsonl", tmp_path))


def build(path):
    return tw.build(matmul(48, 40, 32), target="llvm -mcpu=x86-64", threads=1, records=path)


def test_version_1_still_applies(path, rng):
    kernel, a, b = build(path), random_array(rng, (48, 32)), random_array(rng, (32, 40))
    namespace, best = {}, [record for record in records_in(path) if record["outcome"] == "best"][-1]
    exec(kernel.source("schedule"), namespace)
    assert namespace["schedule"](matmul(48, 40, 32)[-1]).steps == best["steps"]
    assert kernel.tuned
    if host_target().instructions.architecture == "x86_64":
        assert_close(call(kernel, [a, b], ((48, 40), "float32"))[0], a @ b)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le"])
@pytest.mark.parametrize("mark", ["", "\ufeff"])
def test_windows_files_and_torn_lines(path, mark, encoding):
    text = path.read_text()
    path.write_bytes((mark + "\n# kept\n" + text + text[:90]).replace("\n", "\r\n").encode(encoding))
    assert build(path).tuned
    record = replace(parse_record(text.splitlines()[0]), family="other")
    RecordStore(path).add(record)
    assert RecordStore(path).of_family("other") == [record]
    assert path.read_bytes().decode(encoding).endswith(f"\n{record.to_line().decode()}\n")

    path.write_bytes(mark.encode(encoding))
    RecordStore(path).add(record)
    assert list(RecordStore(path)) == [record]


def test_zeros_that_a_crash_left_at_the_start(path):
    count = len(list(RecordStore(path)))
    path.write_bytes(bytes(512) + b"\n" + path.read_bytes())
    RecordStore(path).add(next(iter(RecordStore(path))))
    assert len(list(RecordStore(path))) == count + 1


def test_records_that_another_program_has_rewritten(path):
    winner = winner_in(path)
    rewritten = [{"note": {"family": "another"}, **dict(sorted(record.items()))} for record in records_in(path)]
    path.write_text("".join(f" {json.dumps(record)}\n" for record in rewritten))
    assert RecordStore(path).winners(winner.family) == [winner]


@pytest.mark.seeds(20)
def test_no_damage_breaks_a_build(path, seed):
    rng, records = np.random.default_rng(seed), records_in(path)
    junk = [None, -1, "x", [[]], {"loop": 99}, 1e300, ["split"], [["unroll", {"stage": 2}, {"loop": -1}]]]
    for record in records:
        holder = record if seed % 2 or not record["steps"] else record["steps"][rng.integers(len(record["steps"]))]
        holder[str(rng.choice(list(record))) if holder is record else rng.integers(len(holder))] = junk[
            rng.integers(len(junk))
        ]
    path.write_text("".join(json.dumps(record) + "\n" for record in [*records, records[0] | {"family": "kept"}]))
    assert "define" in build(path).source()


def test_other_files_are_neither_read_nor_appended_to(path):
    path.write_text('{"input": ["llvm", "conv2d"], "version": 0.2}\n')
    with pytest.raises(FileError, match="does not hold Tilewright's tuning records"):
        tw.tune(matmul(4, 4, 4), records=path)
    with pytest.warns(TilewrightWarning, match="there are no records at"):
        build(path.with_name("absent"))


def test_an_unusable_home_stops_no_build(path, monkeypatch):
    monkeypatch.setenv("TILEWRIGHT_HOME", str(path / "below a file"))
    assert not build(None).tuned
    with pytest.raises(FileError, match="cannot write the records"):
        tw.tune(matmul(4, 4, 4))


def command(*arguments):
    return subprocess.run([sys.executable, "-m", "tilewright", *map(str, arguments)], capture_output=True, text=True)


def winner_in(path):
    return RecordStore(path).winners(records_in(path)[0]["family"])[-1]


@pytest.mark.parametrize("indent", [None, 2])
def test_records_turned_into_one_json_array_are_refused(path, indent):
    path.write_text(json.dumps(records_in(path), indent=indent))
    with pytest.raises(FileError, match="does not hold Tilewright's tuning records"):
        build(path)


def test_unreadable_records_are_reported(path):
    count = len(records_in(path))
    path.write_text(path.read_text().replace('"version":1', '"version":99'))
    assert f"{count} of {count} lines are damaged, or from a later release" in command("records", "show", path).stderr
    with pytest.raises(CompileError, match="its records are damaged, or from a later release"):
        tw.build(matmul(48, 40, 32), target="llvm -mcpu=x86-64", threads=1, records=path, require_tuned=True)


def test_a_full_disk_loses_no_earlier_record(path):
    before, record = list(RecordStore(path)), winner_in(path)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (path.stat().st_size + 50, limits[1]))
    try:
        with pytest.raises(FileError, match="cannot write the records"):
            RecordStore(path).add(record)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    RecordStore(path).add(record)
    assert list(RecordStore(path)) == [*before, record]


def test_writers_at_once_lose_nothing_even_while_it_is_pruned(path):
    script = (
        "import sys, dataclasses\nfrom tilewright.search.records import RecordStore\nstore = RecordStore(sys.argv[1])\n"
        "best = store.winners(store.families[0])[0]\n"
        "for n in range(200): store.add(dataclasses.replace(best, cpu=sys.argv[2], threads=n))"
    )
    writers = [subprocess.Popen([sys.executable, "-c", script, path, name]) for name in "ab"]
    while any(writer.poll() is None for writer in writers):
        maintenance.prune(path)
    assert {(r.cpu, r.threads) for r in RecordStore(path)} >= {(name, n) for name in "ab" for n in range(200)}


def test_a_slower_winner_from_another_tuner_does_not_have_the_last_word(tmp_path):
    path, (task,) = tmp_path / "records.jsonl", tw.tasks(matmul(200, 200, 200), threads=1)
    plain = task.restore("direct", {}, [])

    def interfere(*_):
        RecordStore(path).add(record_of(task, plain, "best", 1.0))

    tune_kernels({task: {}}, RecordStore(path), Budget(trials=2, on_trial=interfere))
    assert choose(task, RecordStore(path))[0].schedule.steps


def test_a_build_parses_only_the_records_that_can_matter(path, monkeypatch):
    lines = path.read_text().splitlines()
    others = [line.replace('"family":"', f'"family":"{n}') for n in range(300) for line in lines]
    path.write_text("\n".join(others + lines * 300))
    parsed = []
    monkeypatch.setattr(records, "parse_record", lambda line: parsed.append(line) or parse_record(line))
    assert build(path).tuned
    assert len(parsed) == 1


def test_merging_keeps_the_faster_winner_and_adds_nothing_twice(path, tmp_path):
    ours, rival = winner_in(path), tmp_path / "rival.jsonl"
    slower, faster = (replace(ours, seconds=ours.seconds * factor, identity=str(factor)) for factor in (2, 0.5))
    for theirs, expected in ((slower, ours), (faster, faster)):
        RecordStore(rival).add(theirs)
        assert json.loads(command("records", "merge", rival, "--output", path, "--json").stdout)["added"] == 1
        assert maintenance.merge(RecordStore(path), RecordStore(rival)) == 0
        assert winner_in(path) == expected


def test_pruning_keeps_winners_comments_and_later_versions(path):
    before, later = build(path).source("schedule"), '{"version":9,"family":"x"}'
    path.write_text(f"# mine\n{later}\n{path.read_text()}" + '{"version":1,"fam')
    (shown,) = json.loads(command("records", "show", path, "--json").stdout)
    assert (shown["task"], shown["threads"]) == ("C", 1)
    assert "kept 3 of" in command("records", "prune", path).stdout
    assert path.read_text().splitlines()[:2] == ["# mine", later]
    assert build(path).source("schedule") == before
    assert "1 kernels" in command("records", "show", path).stdout


def test_a_build_says_why_it_missed(rng, caplog):
    def reason(source, **options):
        with pytest.raises(CompileError, match="1 of 1 tunable kernels have no record") as caught:
            tw.compile(source, require_tuned=True, **options)
        return str(caught.value)

    assert "there are no records" in reason(dense(rng))
    tw.tune(dense(rng), trials=1)
    with caplog.at_level(logging.INFO, "tilewright"):
        assert tw.compile(dense(rng), require_tuned=True).kernels[0].tuned
    assert "1 tuned" in caplog.text
    assert "only at other shapes" in reason(dense(rng, batch=5))
    assert f"tuned only for {host_target().instructions.name}" in reason(dense(rng), target="llvm -mcpu=x86-64")
