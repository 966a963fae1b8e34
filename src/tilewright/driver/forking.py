"""Shares pure computations among forked copies of this process.

A fork inherits the plan, whose formulas are closures and cannot be pickled. It imports nothing and never returns into
the user's code, so a script needs no `__main__` guard. Workers only save time: whatever one fails to deliver, for any
reason, is computed again in this process, where an error has its usual type and traceback.
"""

import gc
import os
import re
import signal
import sys
import warnings
from collections.abc import Callable, Generator, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe, wait
from typing import NoReturn, TypeVar

from tilewright.errors import UsageError
from tilewright.target import resolve_threads

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")
_MAX_WORKERS = 8  # With more, the slowest kernel decides the time, and each costs memory.


def worker_count(worthwhile: int) -> int:
    """How many workers to fork, if there is enough to do for `worthwhile` of them. Zero is for none."""
    text = os.environ.get("TILEWRIGHT_COMPILE_WORKERS") or str(min(resolve_threads(None), _MAX_WORKERS))
    if not re.fullmatch(r"[0-9]{1,4}", text):
        raise UsageError(f"TILEWRIGHT_COMPILE_WORKERS must be a whole number, or 0 for no workers; not {text!r}")
    count = min(int(text), worthwhile)
    # Another thread might hold a lock that the copy needs, and macOS's own libraries do not survive a fork.
    return count if count > 1 and sys.platform == "linux" and len(sys._current_frames()) == 1 else 0


def attempt_in_workers(
    function: Callable[[_Item], _Result], items: Sequence[_Item], workers: int
) -> Generator[tuple[_Item, _Result], None, None]:
    """Each item with its result, as they come. The caller computes those left out, and must close the iterator."""
    processes: dict[Connection, int] = {}
    waiting, running = list(reversed(range(len(items)))), dict[Connection, int]()

    def hand_out(connection: Connection) -> None:
        if waiting:
            with suppress(OSError):
                connection.send(at := waiting.pop())
                running[connection] = at

    try:
        with suppress(OSError):  # There may be no memory or processes to spare.
            for _ in range(workers):
                hand_out(_fork(lambda at: function(items[at]), processes))
        while running:
            for connection in wait(list(running)):
                assert isinstance(connection, Connection)
                at = running.pop(connection)
                try:
                    result = connection.recv()
                except (EOFError, OSError):
                    continue
                hand_out(connection)
                yield items[at], result
    finally:
        for connection, process in processes.items():
            # A worker lives until its connection is closed, unless it has failed.
            with suppress(ChildProcessError, ProcessLookupError):  # The program may collect its children itself.
                if not os.waitpid(process, os.WNOHANG)[0]:
                    os.kill(process, signal.SIGKILL)
                    os.waitpid(process, 0)
            connection.close()


def _fork(job: Callable[[int], object], processes: dict[Connection, int]) -> Connection:
    """Starts a worker, and adds it to `processes`. Its signals stay blocked: Ctrl-C and the like are the parent's."""
    ours, theirs = Pipe()
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    try:
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # Of idle native threads.
            process = os.fork()
        if not process:
            _serve(job, theirs, [ours, *processes])
        processes[ours] = process
    finally:
        theirs.close()
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    return ours


def _serve(job: Callable[[int], object], connection: Connection, parents_ends: Sequence[Connection]) -> NoReturn:
    """Answers until the parent has gone, or anything fails."""
    try:
        gc.freeze()  # The parent's garbage is the parent's to finalise.
        for end in parents_ends:
            end.close()
        while True:
            connection.send(job(connection.recv()))
    finally:
        os._exit(0)
