"""The options of the `torch.compile` back end, and what it does about work that it cannot compile."""

from __future__ import annotations

import inspect
import logging
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import torch

from tilewright.driver.compile import compile
from tilewright.driver.ignored import warn_ignored
from tilewright.errors import ModelError, UsageError
from tilewright.frontends.pytorch.failures import first_line

# Whether each of PyTorch's modes tunes. A graph is one native call in any case, so there is no overhead to reduce.
_MODES = {"default": False, "reduce-overhead": False, "max-autotune": True, "max-autotune-no-cudagraphs": True}
_SWITCHES = {"freeze": False, "fallback": True}


@dataclass
class Settings:
    """What one graph of Dynamo's is compiled with. `build` holds the keywords for `tilewright.compile`."""

    freeze: bool
    fallback: bool
    tune: bool
    build: dict[str, Any]
    _reported: set[str] = field(default_factory=set)

    @staticmethod
    def parse(options: Mapping[str, Any], mode: str | None) -> Settings:
        keywords = [p.name for p in inspect.signature(compile).parameters.values() if p.kind is p.KEYWORD_ONLY]
        known = [*_SWITCHES, "mode", *keywords]
        for name in options.keys() - set(known):
            raise UsageError(f"the tilewright backend has no option {name!r}; its options are {', '.join(known)}")
        build = {"threads": torch.get_num_threads(), **options}
        switches = {name: build.pop(name, default) for name, default in _SWITCHES.items()}
        for name, value in switches.items():
            if value not in (True, False):
                raise UsageError(f"the option {name!r} must be True or False, not {value!r}")
        mode = build.pop("mode", mode or "default")
        if mode not in _MODES:
            raise UsageError(f"the tilewright backend has no mode {mode!r}; its modes are {', '.join(_MODES)}")
        warn_ignored(
            "torch.compile", "Dynamo decides which sizes are open; use dynamic=", shapes=build.pop("shapes", None)
        )
        return Settings(**switches, tune=_MODES[mode], build=build)

    def leave_to_pytorch(self, reasons: Mapping[str, str]) -> None:
        """Says once which operators PyTorch runs, and why. Without `fallback` that is an error."""
        new = {name: reason for name, reason in reasons.items() if name not in self._reported}
        listed = "; ".join(f"{name} ({first_line(reason)})" for name, reason in new.items())
        if new and not self.fallback:
            raise ModelError(f'cannot compile {listed}. Without the option "fallback": False, PyTorch would run it')
        if new:
            self._reported.update(new)
            self.report(f"left to PyTorch: {listed}")

    @staticmethod
    def report(message: str) -> None:
        logging.getLogger("tilewright").warning("%s", message)
