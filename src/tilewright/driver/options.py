"""The options that decide what is built. One object carries them from every door to the plan."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tilewright.errors import UsageError
from tilewright.graph.layouts import LayoutRequest, check_request
from tilewright.graph.state import StateRequest
from tilewright.target import Target, parse_target, resolve_threads

Shapes = Mapping[str, Sequence[Any]] | None
PRECISIONS = ("float32", "bfloat16", "float16")


@dataclass(frozen=True)
class Options:
    """The options that decide a plan, which docs/api.md explains. Records add only what tuning chose for them."""

    target: Target
    threads: int
    shapes: Shapes = None
    opt_level: int = 3
    layout: LayoutRequest = "auto"
    fast_algorithms: bool = True
    precision: str = "float32"
    tolerance: float | None = None
    state: StateRequest = None
    last_position_of: str = ""  # An output of which only the end of axis 1 is wanted. For `LanguageModel` alone.

    @property
    def keywords(self) -> dict[str, Any]:
        """As `compile`, `tasks` and `tune` all take them."""
        return {name: value for name, value in vars(self).items() if name not in ("state", "last_position_of")}

    @staticmethod
    def parse(target: str | Target | None = None, threads: int | None = None, *rest: Any, **named: Any) -> Options:
        """From values as users give them, where None stands for this machine."""
        return Options(parse_target(target), resolve_threads(threads), *rest, **named)

    def check_for_model(self) -> None:
        """A formula warns of such values instead, since it ignores them."""
        if self.opt_level not in range(4):
            raise UsageError(f"opt_level must be 0, 1, 2 or 3, not {self.opt_level!r}")
        if not isinstance(self.shapes, Mapping | None):
            raise UsageError('shapes must map input names to shapes, as in {"x": (1, 3, 224, 224)}')
        check_request(self.layout)
        if self.tolerance is not None and not (isinstance(self.tolerance, int | float) and 0 < self.tolerance < 1):
            raise UsageError(f"tolerance is a relative error between 0 and 1, such as 0.01; not {self.tolerance!r}")
        if self.tolerance is not None and self.precision != "float32":
            raise UsageError("tolerance chooses each layer's precision, so it cannot be given with precision")
        if self.precision not in PRECISIONS:
            raise UsageError(f"precision must be one of {', '.join(PRECISIONS)}, not {self.precision!r}")
