"""The small helpers of `tvm.contrib`."""

import os
import shutil
import tempfile
import urllib.request
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tilewright.classic import targets
from tilewright.classic.modules import load_module
from tilewright.driver.ignored import warn_ignored, warn_once
from tilewright.errors import FileError
from tilewright.runtime.files import replacing


class TempDirectory:
    """Removed with its last reference, unless the path was given."""

    def __init__(self, custom_path: str | None = None, keep_for_debug: bool | None = None) -> None:
        self.temp_dir = os.fspath(custom_path) if custom_path else tempfile.mkdtemp()
        self.path = Path(self.temp_dir)
        self.path.mkdir(exist_ok=True)
        if not custom_path and not keep_for_debug:
            weakref.finalize(self, shutil.rmtree, self.temp_dir, ignore_errors=True)

    def relpath(self, name: str) -> str:
        return str(self.path / name)

    def __truediv__(self, name: str) -> Path:
        return self.path / name

    def listdir(self) -> list[str]:
        return os.listdir(self.temp_dir)

    def remove(self) -> None:
        shutil.rmtree(self.temp_dir, ignore_errors=True)


class LocalSession:
    """What `rpc.connect` gave, for this machine."""

    cpu, cuda, cl, device = map(staticmethod, (targets.cpu, targets.cuda, targets.opencl, targets.device))
    gpu, context = cuda, device

    def __init__(self) -> None:
        self._folder = TempDirectory()

    def upload(self, data: str, target: str | None = None) -> None:
        shutil.copy(data, self._folder / Path(target or data).name)

    def load_module(self, path: str) -> Any:
        return load_module(self._folder / path)


def connect(*address: Any, **options: Any) -> LocalSession:
    """`rpc.connect` and `request_remote`."""
    del address, options  # Never opened.
    warn_once("there is no RPC: the session is this machine; for another, export_library and load the file there")
    return LocalSession()


class Tracker:
    """What `rpc.connect_tracker` gives, and a tracker or server that a script starts. Nothing listens or connects."""

    host, port = "127.0.0.1", 0
    request = staticmethod(connect)

    def __init__(self, *address: Any, **options: Any) -> None:
        del address, options  # Never opened.

    def terminate(self) -> None:
        """There is nothing to stop."""

    close = terminate


def download(url: str, path: str, overwrite: bool = False, **options: Any) -> None:
    warn_ignored(
        "download", "it fetches a missing file once, and prints nothing", **{k: v or None for k, v in options.items()}
    )
    if overwrite or not os.path.isfile(path):
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        try:
            response = urllib.request.urlopen(url, timeout=60)
        except (OSError, ValueError) as error:
            raise FileError(f"cannot download {url}: {error}; put the file at {path!r} yourself") from None
        with response, replacing(path) as file:
            shutil.copyfileobj(response, file)


def download_testdata(url: str, relpath: str, module: Any = None, overwrite: bool = False) -> str:
    """The path of a test file in TVM's own cache, so that what that once fetched is still there."""
    root = os.environ.get("TEST_DATA_ROOT_PATH") or Path.home() / ".tvm_test_data"
    path = str(Path(root, *([module] if isinstance(module, str) else module or ()), relpath))
    download(url, path, overwrite)
    return path


def memoize(key: str, save_at_exit: bool = False) -> Callable[[Any], Any]:
    """A decorator that leaves a function as it is. The original kept test data on disk between runs."""
    del key, save_at_exit  # Calling the function gives what was saved.
    return lambda function: function


def parse_compute_version(compute_version: str) -> tuple[int, int]:
    major, _, minor = compute_version.partition(".")
    return int(major), int(minor or 0)


def have_tensorcore(compute_version: str | None = None, target: Any = None) -> bool:
    if compute_version is None and (arch := getattr(target, "arch", "")):
        return int(arch.removeprefix("sm_").rstrip("af")) >= 70
    return compute_version is not None and parse_compute_version(compute_version) >= (7, 0)


def to_pytorch_func(tvm_func: Any) -> Any:
    """Built functions take any DLPack array as it is."""
    return tvm_func


def libinfo() -> dict[str, str]:
    return {"USE_LLVM": "ON", "USE_CUDA": "ON", "USE_OPENCL": "ON"}
