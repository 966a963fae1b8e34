"""Gives old tests `tvm` itself, the `target` and `dev` fixtures, and the rows of `tvm.testing.parameters`."""

from typing import Any

import pytest

from tilewright.classic import install, testing
from tilewright.classic.targets import Device, device

install()


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "exclude_targets(*kinds): skip the test on these targets")
    config.addinivalue_line("markers", "known_failing_targets(*kinds): expect the test to fail on these targets")


@pytest.fixture(params=[name for name, _ in testing.enabled_targets()])
def target(request: pytest.FixtureRequest) -> str:
    if any(request.param in mark.args for mark in request.node.iter_markers("exclude_targets")):
        pytest.skip(f"{request.param} is excluded")
    if any(request.param in mark.args for mark in request.node.iter_markers("known_failing_targets")):
        request.applymarker(pytest.mark.xfail(reason=f"known to fail on {request.param}"))
    return request.param


@pytest.fixture
def dev(target: str) -> Device:
    return device(target)


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    tables: dict[int, tuple[Any, Any, dict[str, int]]] = {}
    for name in metafunc.fixturenames:
        defined = getattr(metafunc.cls, name, None) or getattr(metafunc.module, name, None)
        if id(defined) in testing.COLUMNS:
            _, column, rows, ids = testing.COLUMNS[id(defined)]
            tables.setdefault(id(rows), (rows, ids, {}))[2][name] = column
    for rows, ids, columns in tables.values():
        metafunc.parametrize(
            list(columns), [[row[at] for at in columns.values()] for row in rows], ids=ids, indirect=True
        )
