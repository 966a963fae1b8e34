"""A model as compiled for one target. A `.tw` file holds one or more such builds."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from tilewright.runtime.executable import Executable
from tilewright.target.host import why_cannot_run


@dataclass(frozen=True)
class KernelInfo:
    """One kernel of a compiled model."""

    name: str
    tunable: bool
    origin: str  # Where its schedule came from: "tuned", "borrowed", "estimated" or "default".
    variant: str
    _sources: Callable[[str], str] = field(repr=False, compare=False)
    miss: str | None = None  # Why a tunable kernel found no record.
    language: str = "llvm"  # The form that its back end writes.

    @property
    def tuned(self) -> bool:
        """Whether a measured record, its own or a borrowed one, chose its schedule."""
        return self.origin in ("tuned", "borrowed")

    def source(self, form: str | None = None) -> str:
        """The kernel in its `language`, as "asm" or "ptx", as readable "loops", or as the Python of its "schedule"."""
        return self._sources(form or self.language)


class Build(NamedTuple):
    executable: Executable
    kernels: Sequence[KernelInfo]


def preference(triple: str, features: tuple[str, ...]) -> tuple[bool, int]:
    """A key that ranks builds: the widest that runs here is greatest or, if none does, the one that lacks least."""
    runs = why_cannot_run(triple, features) is None
    return runs, len(features) if runs else -len(features)
