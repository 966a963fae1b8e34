"""The cache may save time, but must never change an answer."""

import os
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
from support.commands import python
from support.gpu import needs_nvrtc
from support.models import assert_matches, parse, random_feed, small_classifier

import tilewright as tw
from tilewright import te
from tilewright.codegen.llvm import objects
from tilewright.driver import compile as compiling
from tilewright.errors import UsageError
from tilewright.frontends.custom import OPERATORS
from tilewright.runtime import cache


@pytest.fixture
def builds(monkeypatch):
    """The plans that were really built."""
    seen, build_plan = [], compiling.build_plan
    monkeypatch.setattr(compiling, "build_plan", lambda plan, *rest: seen.append(plan) or build_plan(plan, *rest))
    return seen


def scaling(factor):
    return parse("(float[n, 300] x) => (y) { y = MatMul(x, w) }", w=np.full((300, 1), factor, "f"))


def factor_of(source, **options):
    return tw.compile(source, **options)(np.eye(1, 300, dtype="f")).item()


def test_a_second_compile_builds_nothing_and_gives_the_same_model(builds, rng, tmp_path):
    source = small_classifier(rng)
    onnx.save(source, tmp_path / "net.onnx")
    first, second = tw.compile(source), tw.compile(tmp_path / "net.onnx")
    assert len(builds) == 1
    assert_matches(source, random_feed(source, rng), second)
    assert (first.kernels, first.inputs, first.outputs) == (second.kernels, second.inputs, second.outputs)
    for form in ("llvm", "asm", "loops", "schedule"):
        assert first.kernels[0].source(form) == second.kernels[0].source(form)


@needs_nvrtc
@pytest.mark.gpu
def test_a_model_for_a_gpu_is_cached_too(builds):
    first, second = (tw.compile(scaling(3), target="cuda") for _ in range(2))
    assert len(builds) == 1
    assert second(np.eye(1, 300, dtype="f")).item() == 3
    for form in (None, "ptx", "loops"):
        assert first.kernels[0].source(form) == second.kernels[0].source(form)


def test_every_option_is_part_of_the_key(builds):
    variations = [
        {},
        {"shapes": {"x": (1, 300)}},
        {"shapes": {"x": ("rows", 300)}},
        {"threads": 200},
        {"target": "llvm -mtriple=arm64-apple-darwin -mcpu=apple-m3"},
        {"opt_level": 1},
        {"layout": "NCHW"},
        {"fast_algorithms": False},
    ]
    for options in variations * 2:
        tw.compile(scaling(1), **options)
    assert len(builds) == len(variations)


@pytest.mark.parametrize("external", [False, True])
def test_new_weights_under_the_old_name_and_date_are_noticed(builds, tmp_path, external):
    folder = tmp_path / "model"
    for factor in (2, 3, 2):
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        onnx.save(scaling(factor), folder / "net.onnx", save_as_external_data=external, location="net.data")
        assert (folder / "net.data").exists() == external
        for path in folder.iterdir():
            os.utime(path, (0, 0))
        assert factor_of(folder / "net.onnx") == factor
    assert len(builds) == 2


def test_an_operator_that_the_user_redefines_is_noticed(monkeypatch):
    assert factor_of(scaling(2)) == 2
    monkeypatch.setitem(OPERATORS, ("", "MatMul"), lambda x, w: te.compute((x.shape[0], 1), lambda i, j: 7 * x[i, j]))
    assert factor_of(scaling(2)) == 7


def test_new_records_are_noticed():
    assert not tw.compile(scaling(1)).kernels[0].tuned
    tw.tune(scaling(1), trials=2)
    assert tw.compile(scaling(1)).kernels[0].tuned
    assert not tw.compile(scaling(1), records=False).kernels[0].tuned


def test_an_edit_to_the_compiler_is_noticed_even_while_it_runs(tmp_path):
    shutil.copytree(Path(tw.__file__).parent, tmp_path / "copy/tilewright")
    onnx.save(parse("(float[2] x) => (y) { y = MatMul(x, w) }", w=np.float32([1, 2])), tmp_path / "net.onnx")
    script = """
        import sys, tilewright as tw, tilewright.backends.prepare as prepare, tilewright.driver.assemble
        if "edit" in sys.argv:
            with open(prepare.__file__, "a") as file:
                file.write("Preparation.into = lambda *_: None  # Leaves the weights zero.")
        print(tw.compile("net.onnx")([5.0, 1.0]).item())
    """
    options = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(tmp_path / "copy")}}
    assert [python(script, *edit, **options) for edit in ((), ("edit",), ())] == ["7.0", "7.0", "0.0"]


def test_kernels_are_shared_between_models_and_damage_is_mended(private_home, monkeypatch, rng):
    compiled, optimised = [], objects._optimised
    monkeypatch.setattr(objects, "_optimised", lambda *arguments: compiled.append(0) or optimised(*arguments))

    def uses_llvm(factor):
        objects.compile_object.cache_clear()
        compiled.clear()
        assert factor_of(scaling(factor)) == factor
        return bool(compiled)

    assert uses_llvm(2)
    assert not uses_llvm(3)
    for path in (private_home / "cache").iterdir():
        data = bytearray(path.read_bytes())
        data[rng.integers(len(data))] ^= 4
        path.write_bytes(data)
    assert uses_llvm(2)
    assert not uses_llvm(3)


def test_a_home_that_cannot_be_written_stops_nothing(private_home):
    private_home.write_text("a file")
    assert factor_of(scaling(2)) == 2


def test_the_size_limit(private_home, monkeypatch):
    monkeypatch.setenv("TILEWRIGHT_CACHE_MB", "0")
    tw.compile(scaling(1))
    assert not private_home.exists()

    monkeypatch.setenv("TILEWRIGHT_CACHE_MB", "1")
    (private_home / "cache").mkdir(parents=True)
    (private_home / "cache/notes.txt").write_text("mine")
    for age, key in enumerate("abacd"):
        cache.remembered(lambda: bytes(300_000), key)
        os.utime(cache.entry_path(".o", key), (age, age))
    assert [cache.entry_path(".o", key).exists() for key in "abcd"] == [True, False, True, True]
    assert (private_home / "cache/notes.txt").exists()

    monkeypatch.setenv("TILEWRIGHT_CACHE_MB", "lots")
    with pytest.raises(UsageError, match="TILEWRIGHT_CACHE_MB must be"):
        tw.compile(scaling(1))


def test_a_large_model_is_written_behind_and_found_by_the_next_compile(builds, tmp_path, monkeypatch):
    monkeypatch.setattr("tilewright.driver.cached._SLOW_TO_WRITE", 0)
    monkeypatch.setattr("tilewright.driver.cached._PIECE", 64)
    path, w = tmp_path / "net.onnx", np.arange(600, dtype="float32").reshape(300, 2)
    for factor in (1, 1, 2):
        model = parse("(float[300] x) => (y) { y = MatMul(x, w) }", w=w * factor)
        (tmp_path / "data").unlink(missing_ok=True)
        onnx.save(model, path, save_as_external_data=True, location="data")
        assert tw.compile(path)(np.ones(300, "float32")).tolist() == (w * factor).sum(0).tolist()
    tw.compile(path)
    assert len(builds) == 2
