"""Keeps a fork from happening while another thread is inside LLVM.

A child would inherit llvmlite's lock, and LLVM's state, from a thread that it does not have. That lock is private, and
llvmlite's callbacks run only once it is held, which is too late to hold a thread back. So every use of llvmlite,
down to freeing its objects, is made under a lock of our own, and a fork waits for that.
"""

import functools
import os
import threading
from collections.abc import Callable
from typing import ParamSpec, TypeVar

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")

_lock = threading.RLock()
os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


def uses_llvm(function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """Makes a function hold the lock until it has returned, and so until its local objects have been freed."""

    @functools.wraps(function)
    def locked(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Result:
        with _lock:
            return function(*args, **kwargs)

    return locked
