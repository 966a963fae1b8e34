"""Tilewright: an auto-tuning tensor compiler."""

import importlib
from typing import TYPE_CHECKING, Any

from tilewright.errors import TilewrightError
from tilewright.runtime import started  # noqa: F401  (it notes the time)

if TYPE_CHECKING:
    from tilewright import te
    from tilewright.driver.build import build
    from tilewright.driver.compile import compile
    from tilewright.driver.tune import tasks, tune
    from tilewright.frontends.custom import onnx_operator
    from tilewright.integrations.language import LanguageModel
    from tilewright.integrations.pytorch.operators import torch_operator as torch_operator
    from tilewright.integrations.session import InferenceSession
    from tilewright.runtime.model import load
    from tilewright.search.templates import Knobs

__all__ = [
    "InferenceSession",
    "Knobs",
    "LanguageModel",
    "TilewrightError",
    "build",
    "compile",
    "load",
    "onnx_operator",
    "tasks",
    "te",
    "tune",
]
_HOMES = {
    "build": "driver.build",
    "compile": "driver.compile",
    "tasks": "driver.tune",
    "tune": "driver.tune",
    "Knobs": "search.templates",
    "load": "runtime.model",
    "onnx_operator": "frontends.custom",
    "InferenceSession": "integrations.session",
    "LanguageModel": "integrations.language",
    "torch_operator": "integrations.pytorch.operators",  # Not in __all__, since it needs PyTorch.
}


def __getattr__(name: str) -> Any:
    """Imports on first use, so that running a saved model never loads the compiler."""
    if name in ("backend", "te"):
        return importlib.import_module(f"tilewright.{name}")
    if name == "__version__":
        return importlib.import_module("importlib.metadata").version("tilewright")
    if name not in _HOMES:
        raise AttributeError(f"module 'tilewright' has no attribute {name!r}")
    return getattr(importlib.import_module(f"tilewright.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
