"""How much of a build its records covered, and why not the rest."""

from collections import Counter
from collections.abc import Iterable

from tilewright.errors import CompileError

_NAMES_SHOWN = 4


class Coverage:
    """How much of a model has been tuned.

    `counts` are the tunable kernels by origin, and `misses` the names of those with no record, by reason.
    """

    def __init__(self, kernels: Iterable[tuple[str, str, str | None]]) -> None:
        """Each tunable kernel comes as its name, its origin, and the reason if it has no record."""
        self.counts = Counter[str]()
        self.misses: dict[str, list[str]] = {}
        for name, origin, miss in kernels:
            self.counts[origin] += 1
            if miss:
                self.misses.setdefault(miss, []).append(name)

    def explain(self) -> list[str]:
        """A line for each reason."""
        return [
            f"{', '.join(names[:_NAMES_SHOWN])}"
            + (f" and {len(names) - _NAMES_SHOWN} more" if len(names) > _NAMES_SHOWN else "")
            + f": {reason}"
            for reason, names in self.misses.items()
        ]

    def require(self) -> None:
        if self.misses:
            raise CompileError(
                f"{self.counts['default']} of {self.counts.total()} tunable kernels have no record "
                f"({'; '.join(self.explain())}); tune with the options of this build"
            )
