"""The one warning for options that are accepted, so that programs keep running, but have no effect.

An argument whose meaning is met whatever its value is instead dropped with `del`, beside a comment that says why.
"""

import itertools
import reprlib
import sys
import traceback
import warnings
from types import FrameType
from typing import Any

from tilewright.errors import TilewrightWarning

_PLAIN = bool | int | float | str
_warned: set[tuple[str, str, int]] = set()  # Python's own memory of warnings is wiped whenever a library sets a filter.


def unless(value: Any, *usual: Any) -> Any:
    """`value`, or None if it is one of the `usual` ones, which need no warning."""
    return None if isinstance(value, _PLAIN | tuple) and value in usual else value


def warn_ignored(owner: str, why: str, /, **options: Any) -> None:
    """Warns of each of `options` that is not None, once for each line of the user's program that gives it."""
    for name, value in options.items():
        if value is not None:
            shown = f"{name}={reprlib.repr(value)}" if isinstance(value, _PLAIN | list | tuple) else name
            warn_once(f"{owner} ignores {shown}: {why}")


def _is_inside(frame: FrameType) -> bool:
    """Some public functions are called through one of contextlib's decorators."""
    return frame.f_globals.get("__name__", "").partition(".")[0] in ("tilewright", "contextlib")


def warn_once(message: str) -> None:
    """The warning points at the nearest caller outside Tilewright."""
    frames = [frame for frame, _ in traceback.walk_stack(sys._getframe())]
    own = list(itertools.takewhile(_is_inside, frames))
    caller = frames[min(len(own), len(frames) - 1)]
    if (place := (message, caller.f_code.co_filename, caller.f_lineno)) not in _warned:
        warnings.warn(message, TilewrightWarning, stacklevel=len(own) + 1)
        _warned.add(place)
