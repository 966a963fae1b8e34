"""Shows how a long compile is going, as one line on a terminal. Anywhere else it shows nothing."""

import io
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar

QUIET_SECONDS = 2.0  # A compile that is over by then never shows anything.
_REDRAW_SECONDS = 0.1


class _Line:
    """Drawn only when there is news, since a thread to draw it would rule out forking workers."""

    def __init__(self) -> None:
        self._started = time.monotonic()
        self._due = self._started + QUIET_SECONDS
        self._width = 0

    def show(self, news: str) -> None:
        if (now := time.monotonic()) >= self._due:
            self._due = now + _REDRAW_SECONDS
            self.draw(f"Compiling, {now - self._started:.0f} s: {news}")

    def draw(self, text: str) -> None:
        if text or self._width:
            with suppress(OSError):  # A terminal that has gone away stops no compile.
                text = text[: (os.get_terminal_size(sys.stderr.fileno()).columns or 80) - 1]
                print(f"\r{text:{max(self._width, 1)}}", end="" if text else "\r", file=sys.stderr, flush=True)
            self._width = len(text)


_line: ContextVar[_Line | None] = ContextVar("line", default=None)


@contextmanager
def showing_progress() -> Iterator[None]:
    """Shows what is reported within the block, and wipes it afterwards. Nested blocks share the outermost line."""
    # While another display is live, as the tuner's bar is, a proxy stands in for the stream.
    if _line.get() or not isinstance(sys.stderr, io.TextIOWrapper) or sys.stderr.closed or not sys.stderr.isatty():
        yield
        return
    line = _Line()
    token = _line.set(line)
    try:
        yield
    finally:
        _line.reset(token)
        line.draw("")


def report(activity: str, done: int = 0, total: int = 0) -> None:
    if line := _line.get():
        line.show(f"{activity}, {done} of {total}" if total else activity)
