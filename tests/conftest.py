import numpy as np
import pytest


@pytest.fixture(autouse=True)
def private_home(tmp_path, monkeypatch):
    """No test sees, or adds to, the user's own records."""
    monkeypatch.setenv("TILEWRIGHT_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def pytest_addoption(parser):
    parser.addoption("--seeds", type=int, default=1, help="Run this many times the usual number of random cases.")
    parser.addoption("--long", action="store_true", help="Also run the tests on large and downloaded models.")


def pytest_runtest_setup(item):
    if item.get_closest_marker("long") and not item.config.getoption("long"):
        pytest.skip("needs --long")


def pytest_generate_tests(metafunc):
    if marker := metafunc.definition.get_closest_marker("seeds"):
        metafunc.parametrize("seed", range(marker.args[0] * metafunc.config.getoption("seeds")))
