"""Conditions that an operator puts on sizes: checked now if they are known, otherwise when the model runs."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from tilewright.errors import FormulaError
from tilewright.ir import arith, scalar
from tilewright.ir.expr import Const, Expr, Size
from tilewright.ir.message import Message
from tilewright.ir.message import failure as failure
from tilewright.ir.prove import prove

_deferred: ContextVar[dict[Expr, Message] | None] = ContextVar("deferred", default=None)


@contextmanager
def deferred_requirements() -> Iterator[dict[Expr, Message]]:
    """Collects the conditions that only a run can decide, each with its message."""
    found: dict[Expr, Message] = {}
    token = _deferred.set(found)
    try:
        yield found
    finally:
        _deferred.reset(token)


def require(condition: Expr | bool, text: str, *values: Any) -> None:
    """Refuses sizes for which `condition` is false. The error is `text`, with the actual `values` at its "{}"s."""
    test, message = scalar.convert(condition), Message.of(text, *values)
    if isinstance(test, Const) and not test.value:
        raise FormulaError(str(message))
    found = _deferred.get()
    if found is not None and not prove(test):
        found.setdefault(test, message)


def require_same(a: Size, b: Size, what: str) -> None:
    if not arith.same(a, b):
        require(arith.index(a).equal(b), "{} must be equal, but are {} and {}", what, a, b)


def axis_of(axis: int, rank: int) -> int:
    """An axis counted from the front, given one that may count from the back."""
    require(-rank <= axis < rank, f"the axis {axis} does not exist in a tensor of {rank} dimensions")
    return axis % rank
