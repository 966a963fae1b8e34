"""The indices of a GPU launch, to which loops are bound."""

from typing import Any

from tilewright.errors import ScheduleError
from tilewright.ir.expr import Var
from tilewright.ir.stmt import BOUND_KINDS, LoopKind


class ThreadVar(Var):
    """The value of a launch index, for `set_store_predicate`."""

    __slots__ = ()


class ThreadAxis:
    def __init__(self, tag: LoopKind, name: str = "") -> None:
        self.tag = tag
        self.name = name or tag
        self.var = ThreadVar(tag)

    def __repr__(self) -> str:
        return f"thread_axis({self.tag!r})"


def thread_axis(dom: Any = None, tag: str = "", name: str = "") -> ThreadAxis:
    """What `bind` takes: "blockIdx.x", "threadIdx.y" and the like, or "vthread".

    The tag may come first. A range before it has no effect: a launch is as large as its bound loops.
    """
    return ThreadAxis(parse_tag(dom if isinstance(dom, str) else tag), name)


def parse_tag(tag: Any) -> LoopKind:
    if isinstance(tag, ThreadAxis):
        return tag.tag
    for kind in BOUND_KINDS:
        if isinstance(tag, str) and kind in (tag, tag.partition(".")[0].replace("cthread", "vthread")):
            return kind
    raise ScheduleError(f"{tag!r} is not a thread axis; choose from {', '.join(BOUND_KINDS)}")
