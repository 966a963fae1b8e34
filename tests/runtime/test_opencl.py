"""The OpenCL driver's side: devices and their limits, tuning, errors, and a search for races."""

import os
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support.formulas import matmul
from support.kernels import assert_close, call, random_array
from support.models import parse
from support.paths import ROOT

import tilewright as tw
from tilewright import te
from tilewright.errors import CompileError, ExecutionError, UsageError
from tilewright.runtime.opencl.device import open_device
from tilewright.target import opencl, parse_target

needs_oclgrind = pytest.mark.skipif(not shutil.which("oclgrind"), reason="needs oclgrind")
SMALL = ("--max-wgsize", "128", "--local-mem-size", "8192")


def python(*arguments, under=(), **variables):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "TILEWRIGHT_OPENCL": ""} | variables
    command = [*under, sys.executable, *arguments]
    return subprocess.run(command, env=environment, cwd=ROOT, capture_output=True, text=True, timeout=900)


@pytest.mark.opencl
def test_tuning_measures(rng):
    tensors = matmul(64, 48, 80)
    result, kernel = tw.tune(tensors, trials=4, target="opencl"), tw.build(tensors, target="opencl")
    assert (result.trials, result.failures, kernel.tuned) == (4, {}, True)
    assert result.before > 0
    a, b = (random_array(rng, tensor.shape) for tensor in tensors[:2])
    assert_close(call(kernel, [a, b], (tensors[2].shape, "f"))[0], a @ b)


@pytest.mark.opencl
def test_nothing_leaks_even_when_a_run_fails():
    text = """(float[n] x, int64[2] i, int64[1] size) => (y, z) {
        t = CumSum(x, axis) y = Gather(t, i) z = Expand(axis, size)
    }"""
    model, x = tw.compile(parse(text, axis=0), target="opencl"), np.float32([1, 2, 3])
    assert model(x, [2, 0], [1])[0].tolist() == [6, 1]
    resident = sum(map(bool, open_device()._queue.buffers))
    with pytest.raises(ExecutionError, match="in node 'y': an index is out of range"):
        model(x, [0, 3], [1])
    with pytest.raises(ExecutionError, match="not enough memory on "):
        model(x, [0, 1], [1 << 36])
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda at: model(x * at, [2, 2], [1])[0][0], range(8))) == list(range(0, 48, 6))
    assert sum(map(bool, open_device()._queue.buffers)) <= resident


@pytest.mark.opencl
def test_choosing_a_device_and_its_lack_of_float64(monkeypatch):
    devices = [opencl._devices()[0] | {"is_gpu": False}]
    devices.append(devices[0] | {"name": "Iris Xe", "is_gpu": True, "has_float64": False})
    monkeypatch.setattr(opencl, "_devices", lambda: devices)
    A = te.placeholder((4,), "float64")
    with pytest.raises(CompileError, match="'B' computes in float64, which Iris Xe lacks"):
        tw.build([A, te.compute((4,), lambda i: A[i] * 2, "B")], target="opencl")
    monkeypatch.setenv("TILEWRIGHT_OPENCL", devices[0]["name"][:7].upper())
    assert parse_target("opencl").machine == devices[0]["name"]
    monkeypatch.setenv("TILEWRIGHT_OPENCL", "Radeon")
    with pytest.raises(UsageError, match=r"in no device's name; the devices are .*'Iris Xe'"):
        parse_target("opencl")


@pytest.mark.opencl
def test_with_no_driver_there_is_source_and_advice(tmp_path):
    script = """if True:
        import numpy as np, tilewright as tw
        from support.formulas import matmul
        kernel = tw.build(matmul(8, 8, 8), target="opencl")
        print(kernel.source())
        kernel(*np.zeros((3, 8, 8), "f"))
    """
    done = python("-c", script, OCL_ICD_VENDORS=str(tmp_path))
    assert "__kernel" in done.stdout
    assert re.search("needs an OpenCL device, but .* intel-opencl-icd.* pocl-opencl-icd", done.stderr)


@needs_oclgrind
def test_random_schedules_have_no_races_and_keep_within_a_small_devices_limits(tmp_path):
    oclgrind = ["oclgrind", "--data-races", "--uniform-writes", *SMALL, "--log", str(tmp_path / "log")]
    tests = ["tests/codegen/gpu/test_random.py", "tests/codegen/gpu/test_schedules.py"]
    tests.append("tests/codegen/gpu/test_attention.py::test_masks_and_ragged_tiles")
    done = python("-m", "pytest", "-q", "-p", "no:cacheprovider", "-m", "opencl", *tests, under=oclgrind)
    assert re.search(r"^\d+ passed, \d+ deselected", done.stdout, re.MULTILINE), done.stdout[-3000:]
    assert not (tmp_path / "log").read_text()[:3000]


@needs_oclgrind
def test_oclgrind_finds_a_barrier_that_is_missing():
    script = """if True:
        import numpy as np, tilewright as tw
        from support.gpu_schedules import tiled_matmul
        from tilewright.codegen.opencl import OPENCL_C
        object.__setattr__(OPENCL_C, "barrier", "")
        tw.build(*tiled_matmul(32, 32, 32, False), target="opencl")(*np.ones((3, 32, 32), "f"))
    """
    assert "data race at local memory" in python("-c", script, under=["oclgrind", "--data-races"]).stderr
