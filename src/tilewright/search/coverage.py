"""How much of a build its records covered, and why not the rest."""

from collections import Counter
from collections.abc import Mapping

from tilewright.errors import CompileError
from tilewright.search.lookup import Origin, why_missed
from tilewright.search.records import Store
from tilewright.search.task import Task

_NAMES_SHOWN = 4


class Coverage:
    """`counts` are the tunable kernels by origin, and `misses` the names of those with no record, by reason."""

    def __init__(self, origins: Mapping[Task, Origin], store: Store) -> None:
        self.counts = Counter(origin for task, origin in origins.items() if task.tunable)
        self.misses: dict[str, list[str]] = {}
        for task, origin in origins.items():
            if task.tunable and origin == "default":
                self.misses.setdefault(why_missed(task, store), []).append(task.name)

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
