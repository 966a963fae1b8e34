"""Error messages that quote values which only a run can tell."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from tilewright.ir import dtypes, scalar
from tilewright.ir.expr import Const, Expr, Fail

_culprit = ContextVar("culprit", default=0)


@dataclass(frozen=True, eq=False)
class Message:
    """Pieces of text, and integer expressions whose values the failed run fills in."""

    parts: tuple[str | Expr, ...]

    @staticmethod
    def of(text: str, *values: Any) -> Message:
        """`text` with a value in place of each "{}": a size, a shape, another message or plain text."""
        first, *others = text.split("{}") if values else [text]
        rest = (part for value, after in zip(values, others, strict=True) for part in (*_parts(value), after))
        return Message((first, *rest))

    @property
    def values(self) -> tuple[Expr, ...]:
        return tuple(part for part in self.parts if isinstance(part, Expr))

    def with_values(self, values: Iterable[Expr | str]) -> Message:
        """The same text around other `values`."""
        given = iter(values)
        return Message(tuple(next(given) if isinstance(part, Expr) else part for part in self.parts))

    def __str__(self) -> str:
        return "".join(map(str, self.parts))


def failure(dtype: str, text: str, *values: Any) -> Expr:
    """An expression that fails the run, for data that is out of range. `text` and `values` are as in `Message.of`."""
    return Fail(Message.of(text, *values), dtype, _culprit.get())


@contextmanager
def blaming(culprit: int) -> Iterator[None]:
    """A context in which each `failure` is put down to this `culprit`."""
    token = _culprit.set(culprit)
    try:
        yield
    finally:
        _culprit.reset(token)


def _parts(value: Any) -> Iterator[str | Expr]:
    if isinstance(value, Message):
        yield from value.parts
    elif isinstance(value, list | tuple):
        yield from Message.of(f"[{', '.join(['{}'] * len(value))}]", *value).parts
    elif isinstance(value, Expr) and dtypes.is_integer(value.dtype) and not isinstance(value, Const):
        yield scalar.cast(value, dtypes.INDEX)
    else:
        yield str(value)
