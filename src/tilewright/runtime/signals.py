"""Lets Python handle signals, Ctrl-C above all, while the main thread is inside compiled code."""

import ctypes
import functools
from collections.abc import Iterator

from tilewright.runtime import abi

_Poll = ctypes.CFUNCTYPE(ctypes.c_int32)


def _listen(raised: list[BaseException]) -> Iterator[int]:
    # Python runs pending handlers as soon as it enters any code. In a function that would be before its
    # `try`, and ctypes would swallow the exception; a generator resumes inside its `try`.
    try:
        while True:
            yield 0
    except GeneratorExit:  # Kept, it would tie this frame in a cycle.
        raise
    except BaseException as error:
        raised.append(error)


class Listener:
    """Lets signals stop a run.

    `address` is a C function that runs the pending handlers, and returns an error number if one raised.
    """

    def __init__(self) -> None:
        self._raised: list[BaseException] = []
        listening = _listen(self._raised)
        next(listening)
        self._function = _Poll(functools.partial(next, listening, abi.INTERRUPTED))
        self.address = ctypes.cast(self._function, ctypes.c_void_p).value

    def exception(self) -> BaseException:
        return self._raised.pop() if self._raised else KeyboardInterrupt()
