import sys

import numpy as np
import pytest
from support.zen4 import ZEN4, pretend_to_have_zen4

from tilewright.cli import main
from tilewright.runtime.cuda import why_no_gpu
from tilewright.target import parse_target, runs_here
from tilewright.target.opencl import why_no_opencl


@pytest.fixture(autouse=True, scope="session")
def shared_home(tmp_path_factory):
    """For the fixtures that outlive a test."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TILEWRIGHT_HOME", str(tmp_path_factory.mktemp("home")))
        yield


@pytest.fixture(autouse=True)
def private_home(tmp_path, monkeypatch):
    """No test sees, or adds to, the user's own records and cache."""
    monkeypatch.setenv("TILEWRIGHT_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.fixture(autouse=True)
def gpu_or_emulation(request, monkeypatch):
    """Tests marked `gpu` run under emulation, unless --gpu asks for the real thing; then its absence is a failure."""
    monkeypatch.delenv("TILEWRIGHT_CUDA", raising=False)
    marker = request.node.get_closest_marker("gpu")
    if marker and (marker.kwargs.get("emulated") or not request.config.getoption("gpu")):
        monkeypatch.setenv("TILEWRIGHT_CUDA", "emulate")
        if reason := why_no_gpu():
            pytest.skip(reason)
    elif marker and (reason := why_no_gpu()):
        pytest.fail(f"--gpu needs a GPU, but {reason}")
    if request.node.get_closest_marker("opencl") and (reason := why_no_opencl()):
        pytest.skip(reason)


@pytest.fixture(params=[pytest.param("cuda", marks=pytest.mark.gpu), pytest.param("opencl", marks=pytest.mark.opencl)])
def gpu_target(request):
    return request.param


@pytest.fixture
def can_run(monkeypatch):
    """Says whether a target's code runs here, with stand-ins for AVX-512 if it takes those."""

    def runs(name):
        target = parse_target(name)
        if not runs_here(target) and "avx512f" in target.features:
            pretend_to_have_zen4(monkeypatch)
        return runs_here(target)

    return runs


@pytest.fixture
def zen4(can_run):
    """A target with AVX-512, VNNI and bfloat16."""
    if not can_run(ZEN4):
        pytest.skip("this CPU lacks AVX2")
    return ZEN4


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def cli(monkeypatch, capsys, tmp_path):
    """Runs `tilewright` in an empty folder, checks its exit status and returns what it printed."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0):
        monkeypatch.setattr(sys, "argv", ["tilewright", *map(str, arguments)])
        with pytest.raises(SystemExit) as stopped:
            main()
        printed = capsys.readouterr()
        assert stopped.value.code == status, printed.err
        return printed

    return run


def pytest_addoption(parser):
    parser.addoption("--seeds", type=int, default=1, help="Run this many times the usual number of random cases.")
    parser.addoption("--long", action="store_true", help="Also run the tests on large and downloaded models.")
    parser.addoption("--gpu", action="store_true", help="Run the tests marked gpu on a real GPU, not under emulation.")


def pytest_runtest_setup(item):
    if item.get_closest_marker("long") and not item.config.getoption("long"):
        pytest.skip("needs --long")


def pytest_generate_tests(metafunc):
    if marker := metafunc.definition.get_closest_marker("seeds"):
        metafunc.parametrize("seed", range(marker.args[0] * metafunc.config.getoption("seeds")))
