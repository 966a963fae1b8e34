"""`tvm.transform`."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar

from tilewright.classic.errors import UnsupportedError
from tilewright.classic.names import PASS_ADVICE
from tilewright.driver.ignored import warn_ignored

# Scripts turned these off to get round their faults. There are no such passes here.
_ABSENT_PASSES = ("AlterOpLayout", "AutoSchedulerLayoutRewrite", "FoldScaleAxis")
_MET_SETTINGS = ("relay.backend.use_auto_scheduler", "tir.add_lower_pass")


class PassContext:
    """A context of build settings.

    `opt_level` reaches models. The other settings chose among passes that gave the same results.
    """

    _built: ClassVar[list[PassContext]] = []

    def __init__(
        self,
        opt_level: int = 2,
        required_pass: Any = None,
        disabled_pass: Any = None,
        instruments: Any = None,
        config: Mapping[str, Any] | None = None,
    ) -> None:
        self.opt_level, self.config = opt_level, dict(config or {})
        self.required_pass, self.disabled_pass = list(required_pass or ()), list(disabled_pass or ())
        if instruments or self.config.get("tir.add_lower_pass"):
            raise UnsupportedError("pass instruments" if instruments else "tir.add_lower_pass", PASS_ADVICE)
        warn_ignored(
            "PassContext",
            "opt_level alone chooses the passes",
            required_pass=self.required_pass or None,
            disabled_pass=[name for name in self.disabled_pass if name not in _ABSENT_PASSES] or None,
            **{name: value for name, value in self.config.items() if name not in _MET_SETTINGS},
        )

    def __enter__(self) -> PassContext:
        self._built.append(self)
        return self

    def __exit__(self, *_: object) -> None:
        self._built.pop()

    @classmethod
    def current(cls) -> PassContext:
        return cls._built[-1] if cls._built else cls()

    @classmethod
    def level(cls) -> int:
        """Outside any context it is 3, for extracting tasks and building alike, so that the two agree."""
        return min(cls._built[-1].opt_level, 3) if cls._built else 3


class Sequential:
    def __init__(self, passes: Sequence[Callable[[Any], Any]] = (), opt_level: int = 0, name: str = "") -> None:
        del opt_level, name  # Labels: the context's level is the one that counts.
        self.passes = list(passes)

    def __call__(self, mod: Any) -> Any:
        for run in self.passes:
            mod = run(mod)
        return mod
