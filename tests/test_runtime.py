"""The `.tw` file, and compiled code under load."""

import os
import struct
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from support.models import random_feed, small_classifier

import tilewright as tw
from tilewright.errors import ExecutionError, FileError
from tilewright.frontends import zoo
from tilewright.target import host

SAMPLES = Path(__file__).parent / "samples"
on_x86_linux = pytest.mark.skipif(host.why_cannot_run("x86_64-linux-gnu", ()) is not None, reason="x86-64 code")


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    rng, path = np.random.default_rng(0), tmp_path_factory.mktemp("saved") / "model.tw"
    source = zoo.bottleneck(32, 20)
    model, feed = tw.compile(source, threads=2, records=False), random_feed(source, rng)
    model.save(path)
    return path, feed["input"], model(feed["input"])


@pytest.mark.parametrize("threads", [1, 3, 8])
def test_a_saved_model_gives_the_same_bits_on_any_number_of_threads(saved, threads):
    path, x, expected = saved
    model = tw.load(path, threads=threads)
    np.testing.assert_array_equal(model(x), expected)
    assert "define" in model.kernels[0].source()


def test_loading_needs_neither_onnx_nor_the_compiler(saved):
    script = "import sys, tilewright; tilewright.load(sys.argv[1]); print(*sys.modules)"
    modules = subprocess.run(
        [sys.executable, "-c", script, saved[0]], capture_output=True, text=True, check=True
    ).stdout.split()
    assert "tilewright.runtime.package" in modules
    assert not {"onnx", "tilewright.tensor", "tilewright.search", "torch"} & set(modules)


@pytest.mark.seeds(30)
def test_any_damage_is_noticed(saved, seed, tmp_path):
    rng, data = np.random.default_rng(seed), bytearray(saved[0].read_bytes())
    at = int(rng.integers([24, 600, len(data)][seed % 3]))
    if seed % 2:
        data[at] ^= 1 << rng.integers(8)
    (tmp_path / "bad.tw").write_bytes(data if seed % 2 else data[:at])
    with pytest.raises(FileError, match=r"damaged|not a compiled model|format version"):
        tw.load(tmp_path / "bad.tw")


def test_a_newer_file_asks_for_an_upgrade(saved, tmp_path):
    data = saved[0].read_bytes()
    (tmp_path / "new.tw").write_bytes(data[:8] + struct.pack("<I", 99) + data[12:])
    with pytest.raises(FileError, match=r"version 99.*upgrade"):
        tw.load(tmp_path / "new.tw")


@on_x86_linux
def test_a_cpu_that_lacks_the_instructions_is_refused(tmp_path, monkeypatch, rng):
    tw.compile(small_classifier(rng), target="llvm -mcpu=skylake-avx512").save(tmp_path / "wide.tw")
    features = frozenset(name for name in host.host_features() if not name.startswith("avx512"))
    monkeypatch.setattr(host, "host_features", lambda: features)
    with pytest.raises(ExecutionError, match=r"this CPU lacks .*avx512f"):
        tw.load(tmp_path / "wide.tw")


def test_a_failed_save_leaves_the_old_file(saved, tmp_path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    (tmp_path / "model.tw").write_bytes(b"old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(FileError, match="No space left"):
        tw.load(saved[0]).save(tmp_path / "model.tw")
    assert [(path.name, path.read_bytes()) for path in tmp_path.iterdir()] == [("model.tw", b"old")]


@on_x86_linux
def test_a_file_of_format_version_1_still_runs():
    """It holds relu(x @ w) for x of shape (n, 3) and w = arange(6).reshape(3, 2), built for plain x86-64."""
    script = "import sys, tilewright; print(tilewright.load(sys.argv[1])([[1.0, 2.0, 3.0], [0.0, -1.0, 0.0]]).tolist())"
    alone = subprocess.run(
        [sys.executable, "-c", script, SAMPLES / "version1.tw"], capture_output=True, text=True, check=True
    )
    assert alone.stdout.strip() == "[[16.0, 22.0], [0.0, 0.0]]"


def test_many_callers_at_once_and_results_are_never_reused(saved):
    path, x, expected = saved
    models = [tw.load(path, threads=2), tw.load(path, threads=4)]
    with ThreadPoolExecutor(8) as callers:
        results = list(callers.map(lambda turn: models[turn % 2](x if turn % 3 else 0 * x), range(120)))
    for turn, result in enumerate(results):
        np.testing.assert_array_equal(result, expected if turn % 3 else results[0])


def test_use_after_fork(saved):
    script = """if True:
        import os, sys, numpy, tilewright
        model = tilewright.load(sys.argv[1], threads=2)
        x = numpy.ones(model.inputs[0].shape, "float32")
        first = model(x)
        if not os.fork():
            os._exit(7 * numpy.array_equal(model(x), first))
        sys.exit(os.waitstatus_to_exitcode(os.wait()[1]))
    """
    assert subprocess.run([sys.executable, "-c", script, saved[0]], timeout=120, check=False).returncode == 7
