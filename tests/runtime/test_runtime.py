"""The `.tw` file."""

import os
import struct
from pathlib import Path

import numpy as np
import onnx
import pytest
from support.commands import python
from support.models import assert_matches, random_feed, small_classifier
from support.paths import SAMPLES

import tilewright as tw
from tilewright.errors import ExecutionError, FileError, UsageError
from tilewright.frontends import zoo
from tilewright.target import host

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
    assert ".vectorize(" in model.kernels[0].source("schedule")


def test_importing_loads_nothing_heavy():
    modules = python("import sys, tilewright; print(*sys.modules)").split()
    assert "tilewright" in modules
    assert not {"numpy", "llvmlite", "onnx", "tilewright.ir"} & set(modules)


@pytest.mark.parametrize("use", ["load(path).run(feed)", "InferenceSession(path).run(None, feed)"])
def test_loading_and_running_need_neither_onnx_nor_the_compiler(saved, use):
    script = f"""
        import sys, numpy, tilewright
        path, feed = sys.argv[1], dict(input=numpy.ones({saved[1].shape}, "float32"))
        tilewright.{use}
        print(*sys.modules)
    """
    modules = python(script, saved[0]).split()
    assert "tilewright.runtime.package" in modules
    assert not {"onnx", "tilewright.tensor", "tilewright.search", "sklearn", "torch"} & set(modules)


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


@pytest.fixture
def cpu_without(monkeypatch):
    real = host.host_features()
    return lambda prefix: monkeypatch.setattr(
        host, "host_features", lambda: frozenset(name for name in real if not name.startswith(prefix))
    )


@on_x86_linux
def test_a_cpu_that_lacks_the_instructions_is_refused(tmp_path, cpu_without, rng):
    tw.compile(small_classifier(rng), target=["x86-64-v4", "x86-64-v3"]).save(tmp_path / "wide.tw")
    cpu_without("avx")
    with pytest.raises(ExecutionError, match=r"this CPU lacks avx, avx2[;,]"):
        tw.load(tmp_path / "wide.tw")


@on_x86_linux
def test_loading_picks_the_best_build_that_the_cpu_can_run(cli, cpu_without, rng):
    source = small_classifier(rng)
    onnx.save(source, "net.onnx")
    targets = ("x86-64-v3", "x86-64-v4", "llvm -mtriple=aarch64-linux-gnu", "x86-64")
    cli("compile", "net.onnx", *(word for target in targets for word in ("--target", target)))
    tw.load("net.tw").save("again.tw")
    assert Path("again.tw").read_bytes() == Path("net.tw").read_bytes()
    for missing in ("none", "avx512", "avx"):
        cpu_without(missing)
        model = assert_matches(source, random_feed(source, rng), tw.load("net.tw"))
        assert "sse2" in model.features
        assert {"avx2", "avx512f"} & set(model.features) == {"avx2", "avx512f"} & host.host_features()

    cli("compile", "net.onnx")
    with pytest.raises(FileError, match="has changed since it was loaded"):
        model.save("again.tw")


def test_targets_that_loading_could_not_tell_apart_are_refused(rng):
    with pytest.raises(UsageError, match="run on the same machines"):
        tw.compile(small_classifier(rng), target=["haswell", "znver2"])


def test_a_failed_save_leaves_the_old_file(saved, tmp_path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    (tmp_path / "model.tw").write_bytes(b"old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(FileError, match="No space left"):
        tw.load(saved[0]).save(tmp_path / "model.tw")
    assert [(path.name, path.read_bytes()) for path in tmp_path.iterdir()] == [("model.tw", b"old")]


@on_x86_linux
@pytest.mark.parametrize("name", ["version1.tw", "version2.tw", "version3.tw"])
def test_files_of_every_format_version_still_run(name, saved, tmp_path):
    """They hold relu(x @ w) for x of shape (n, 3) and w = arange(6).reshape(3, 2); later ones have three builds."""
    script = """
        import sys, numpy, tilewright as tw
        old, copy, new = sys.argv[1:]
        tw.load(old).save(copy)
        model = tw.load(copy)
        print(model([[1.0, 2.0, 3.0], [0.0, -1.0, 0.0]]).tolist(), "define" in model.kernels[0].source())
        model = tw.load(new, threads=2)
        model(numpy.ones(model.inputs[0].shape, "float32"))
    """
    assert python(script, SAMPLES / name, tmp_path / "copy.tw", saved[0]) == "[[16.0, 22.0], [0.0, 0.0]] True"
