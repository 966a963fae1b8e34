"""Error messages that quote values which only a run can tell."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from tilewright.ir import dtypes
from tilewright.ir.expr import Const, Expr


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

    def with_values(self, change: Callable[[Expr], Expr]) -> Message:
        return Message(tuple(change(part) if isinstance(part, Expr) else part for part in self.parts))

    def __str__(self) -> str:
        return "".join(map(str, self.parts))


def _parts(value: Any) -> Iterator[str | Expr]:
    if isinstance(value, Message):
        yield from value.parts
    elif isinstance(value, list | tuple):
        yield from Message.of(f"[{', '.join(['{}'] * len(value))}]", *value).parts
    elif isinstance(value, Expr) and dtypes.is_integer(value.dtype) and not isinstance(value, Const):
        yield value
    else:
        yield str(value)
