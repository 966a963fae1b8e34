"""What the rules decide with: the machine, and the knobs that a tuner may turn."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from tilewright.analysis.work import typical
from tilewright.ir.dtypes import itemsize
from tilewright.ir.expr import Size, Var
from tilewright.target import Target
from tilewright.tensor import Tensor

_Option = TypeVar("_Option")


@dataclass(frozen=True)
class Setting:
    """Where a kernel will run, and the values that its symbolic sizes are expected to have."""

    target: Target
    threads: int
    sizes: Mapping[Var, int] = field(default_factory=dict)
    _typical: dict[Size, int] = field(default_factory=dict, repr=False)

    def typical(self, size: Size) -> int:
        if size not in self._typical:
            self._typical[size] = max(1, typical(size, self.sizes))
        return self._typical[size]

    def bytes_of(self, tensors: Iterable[Tensor]) -> int:
        return sum(self.typical(tensor.size) * itemsize(tensor.dtype) for tensor in tensors)


class Choices:
    """The knobs of one schedule: the values that are wanted, and what the rules offered, took and made of them.

    The space of schedules is never listed: it is whatever the rules ask here. Each knob's options come
    best first by the cost model, so asking with nothing `wanted` gives the default schedule. A wanted
    value that is not on offer is ignored, so any choices are legal.
    """

    def __init__(self, wanted: Mapping[str, str] | None = None) -> None:
        self.wanted = wanted or {}
        self.offered: dict[str, list[str]] = {}
        self.taken: dict[str, str] = {}
        self.features: Mapping[str, float] = {}  # Of the cost of what was taken, by the names in `cost.FEATURES`.

    def pick(self, knob: str, options: Sequence[_Option]) -> _Option:
        labelled = {_label(option): option for option in options}
        label = self.wanted.get(knob, "")
        label = label if label in labelled else next(iter(labelled))
        if len(labelled) > 1:
            self.offered[knob], self.taken[knob] = list(labelled), label
        return labelled[label]


def is_minor(knob: str) -> bool:
    """Whether turning a knob seldom gains much, so that a search should get to it late."""
    return knob.endswith((".unroll", ".prefetch", ".depth_parts", ".transpose", ".rule"))


def _label(option: Any) -> str:
    return "x".join(map(str, option)) if isinstance(option, tuple) else str(option)
