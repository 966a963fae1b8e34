"""A time limit on Python code, since a template or a huge unrolled loop can keep this process busy for ever."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


class Overdue(BaseException):
    """The end of a time limit. It is not an `Exception`, so that the code that it interrupts does not catch it."""


@contextmanager
def processor_limit(seconds: float) -> Iterator[None]:
    """Counts processor time, whose signal other programs seldom use. Only the main thread can be interrupted."""
    if (
        threading.current_thread() is not threading.main_thread()
        or signal.getsignal(signal.SIGVTALRM) != signal.SIG_DFL
    ):
        yield
        return

    def interrupt(*_: object) -> None:
        raise Overdue(f"its code was still being written after {seconds:.3g} s")

    signal.signal(signal.SIGVTALRM, interrupt)
    signal.setitimer(signal.ITIMER_VIRTUAL, seconds, 0.1)  # Again and again, in case it lands in a finaliser.
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, signal.SIG_DFL)
