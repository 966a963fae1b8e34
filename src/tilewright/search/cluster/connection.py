"""Joining a Ray cluster, or starting one that talks to nothing but this machine."""

import importlib.util
import ipaddress
import logging
import os
import site
import socket
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from tilewright.errors import ExecutionError, UsageError
from tilewright.target.host import available_cores

LOCAL = "local"
_CONNECTING_SECONDS = 10
_STORE_BYTES = 1 << 30  # Enough for one task's arrays; more spills to disk.


@contextmanager
def _environment(**variables: str) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in variables}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                del os.environ[name]
            else:
                os.environ[name] = value


@contextmanager
def _single_machine() -> Iterator[None]:
    """Does for a Ray that is imported already what the environment does for a new one, which reads it only once."""
    if "ray" not in sys.modules:
        yield
        return
    constants: Any = sys.modules.get("ray._private.ray_constants")
    if not hasattr(constants, "ENABLE_RAY_CLUSTER"):
        raise ExecutionError(
            'ray="local" cannot keep this release of Ray on loopback once it is imported; tune before importing it'
        )
    before, constants.ENABLE_RAY_CLUSTER = constants.ENABLE_RAY_CLUSTER, False
    try:
        yield
    finally:
        constants.ENABLE_RAY_CLUSTER = before


@contextmanager
def on_loopback(home: str) -> Iterator[None]:
    """A context for importing Ray and starting its nodes on loopback. `home` is an empty folder that outlasts them."""
    # Even with usage reporting off, a head node without this file asks cloud metadata servers where it is.
    Path(home, "ray_bootstrap_config.yaml").write_text("{}")
    with (
        _single_machine(),
        _environment(
            HOME=home,
            PYTHONUSERBASE=site.getuserbase(),
            RAY_USAGE_STATS_ENABLED="0",
            RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",  # On any system, this keeps every address on loopback.
        ),
    ):
        yield


def _check_loopback(hosts: Iterable[str]) -> None:
    for host in hosts:
        try:
            is_loopback = ipaddress.ip_address(host).is_loopback
        except ValueError:
            is_loopback = host == "localhost"
        if not is_loopback:
            raise UsageError(
                f'ray="local" stays on loopback, but this program is connected to a Ray cluster with a node at {host}; '
                'pass ray="auto" to use that cluster, or call ray.shutdown() first'
            )


def _check_address(address: str) -> None:
    """Ray would go on trying a wrong one for many minutes."""
    if address in (LOCAL, "auto"):
        return
    try:
        parts = urlsplit(address if "://" in address else f"//{address}")
        if not parts.hostname or not parts.port:
            raise ValueError
        socket.create_connection((parts.hostname, parts.port), _CONNECTING_SECONDS).close()
    except (TypeError, ValueError):
        raise UsageError(f'a Ray address is "local", "auto" or HOST:PORT, not {address!r}') from None
    except OSError as error:
        raise ExecutionError(f"no Ray cluster answers at {address!r}: {error.strerror or error}") from None


@contextmanager
def connected(address: str) -> Iterator[None]:
    """A connection that the program already has is used, and left open; for "local", only if it is on loopback."""
    if importlib.util.find_spec("ray") is None:
        raise ExecutionError("tuning on a cluster needs Ray; install Tilewright's 'ray' extra")
    _check_address(address)
    with ExitStack() as cleanup:
        cleanup.enter_context(redirect_stdout(sys.stderr))  # Ray prints news of lost nodes.
        if address == LOCAL:
            setting = on_loopback(cleanup.enter_context(tempfile.TemporaryDirectory()))
            options = {"num_cpus": available_cores(), "object_store_memory": _STORE_BYTES, "include_dashboard": False}
        else:
            setting, options = _environment(RAY_USAGE_STATS_ENABLED="0"), {}
        with setting:
            import ray

            if not ray.is_initialized():
                cleanup.callback(ray.shutdown)
                try:
                    ray.init(address, logging_level=logging.ERROR, log_to_driver=False, **options)
                except Exception as error:  # Ray raises many kinds.
                    raise ExecutionError(f"cannot connect to Ray at {address!r}: {last_line(error)}") from None
            elif address == LOCAL:
                _check_loopback(node["NodeManagerAddress"] for node in ray.nodes())
        yield


def last_line(error: BaseException) -> str:
    """Ray's errors carry a traceback in their text."""
    return (str(error).strip().splitlines() or [type(error).__name__])[-1].strip()[:600]
