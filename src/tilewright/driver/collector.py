"""Keeps Python's cycle collector out of the compiler's way."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_OBJECTS_BETWEEN_COLLECTIONS = 1_000_000  # About 100 MB of them.


@contextmanager
def seldom_collecting() -> Iterator[None]:
    """Makes collections rare: compiling makes millions of small objects, which are slow to scan."""
    thresholds = gc.get_threshold()
    gc.set_threshold(thresholds[0] and max(thresholds[0], _OBJECTS_BETWEEN_COLLECTIONS), *thresholds[1:])
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)
