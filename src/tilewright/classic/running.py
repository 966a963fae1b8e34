"""Runs a script, a module or a line of code as `python` would, with the adapters installed."""

import os
import runpy
import sys
import traceback
from collections.abc import Sequence
from types import ModuleType

from tilewright.classic.importing import install
from tilewright.errors import FileError, UsageError

PYTEST_PLUGIN = "tilewright.classic.pytest_plugin"


def run_as_main(arguments: Sequence[str]) -> None:
    """Runs a script as Python would. `arguments` are `SCRIPT ARGS`, `-m MODULE ARGS` or `-c CODE ARGS`."""
    first, *rest = arguments or [""]
    if not (rest if first in ("-m", "-c") else first and not first.startswith("-")):
        raise UsageError("give a script, as in `tilewright classic old.py ARGS`, or -m MODULE, or -c CODE")
    if first not in ("-m", "-c") and not os.path.exists(first):
        raise FileError(f"cannot read {first!r}: there is no such file")
    install()
    sys.argv = [first, *rest] if first not in ("-m", "-c") else [rest[0] if first == "-m" else first, *rest[1:]]
    sys.path.insert(0, os.getcwd() if first in ("-m", "-c") else os.path.dirname(os.path.realpath(first)))
    # By the environment, so that it reaches pytest's own worker processes too.
    os.environ["PYTEST_PLUGINS"] = ",".join(filter(None, [os.environ.get("PYTEST_PLUGINS"), PYTEST_PLUGIN]))
    try:
        if first == "-m":
            runpy.run_module(rest[0], run_name="__main__", alter_sys=True)
        elif first == "-c":
            main = sys.modules["__main__"] = ModuleType("__main__")
            exec(compile(rest[0], "<string>", "exec"), vars(main))
        else:
            runpy.run_path(first, run_name="__main__")
    except Exception as error:
        frames = error.__traceback__
        while frames and frames.tb_frame.f_globals.get("__name__") in (__name__, "runpy"):
            frames = frames.tb_next
        traceback.print_exception(type(error), error, frames)
        sys.exit(1)
