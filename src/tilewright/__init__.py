"""Tilewright: an auto-tuning tensor compiler."""

import importlib
from typing import TYPE_CHECKING, Any

from tilewright.errors import TilewrightError

if TYPE_CHECKING:
    from tilewright import te
    from tilewright.driver.api import build, compile, tasks, tune
    from tilewright.runtime.package import load

__all__ = ["TilewrightError", "build", "compile", "load", "tasks", "te", "tune"]


def __getattr__(name: str) -> Any:
    """Imports on first use, so that running a saved model never loads the compiler."""
    if name == "te":
        return importlib.import_module("tilewright.te")
    if name == "__version__":
        return importlib.import_module("importlib.metadata").version("tilewright")
    if name not in __all__:
        raise AttributeError(f"module 'tilewright' has no attribute {name!r}")
    return getattr(
        importlib.import_module("tilewright.runtime.package" if name == "load" else "tilewright.driver.api"), name
    )


def __dir__() -> list[str]:
    return __all__
