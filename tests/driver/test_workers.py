"""Building kernels in worker processes, and showing progress."""

import os
import pty
import subprocess
import sys
import textwrap

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="workers are forked only on Linux")

# Each script runs in a fresh process, since the test runner may have threads. None has a `__main__` guard.
PRELUDE = """
import contextlib, os, signal, threading, time, numpy as np, tilewright as tw
from onnx import numpy_helper, parser
from tilewright.driver import kernels
from tilewright.errors import CompileError

def chain(layers):
    rng = np.random.default_rng(0)
    weights = [np.float32(rng.integers(-1, 2, (3 + at, 4 + at))) for at in range(layers)]
    nodes = " ".join(f"x{at + 1} = MatMul(x{at}, w{at})" for at in range(layers))
    model = parser.parse_model(f'<opset_import: ["": 18]> m (float[2, 3] x0) => (x{layers}) {{ {nodes} }}')
    model.graph.initializer.extend(numpy_helper.from_array(w, f"w{at}") for at, w in enumerate(weights))
    x = np.float32(rng.integers(-3, 4, (2, 3)))
    compiled = tw.compile(model, opt_level=1)
    assert np.array_equal(compiled(x), np.linalg.multi_dot([x, *weights]))

def has_children():
    try:
        return bool(os.waitpid(-1, os.WNOHANG))
    except ChildProcessError:
        return False

def before_each_kernel(act):
    write = kernels._write
    kernels._write = lambda *arguments: act(os.getpid() != parent) or write(*arguments)

parent, forks, here = os.getpid(), [], []
os.register_at_fork(before=lambda: forks.append(1))
before_each_kernel(lambda in_worker: here.append(1))
"""


def run(script, workers="2", **options):
    env = os.environ | {"TILEWRIGHT_COMPILE_WORKERS": workers, "TILEWRIGHT_CACHE_MB": "0"}
    command = [sys.executable, "-W", "error", "-c", PRELUDE + textwrap.dedent(script)]
    done = subprocess.run(command, env=env, text=True, stdout=subprocess.PIPE, check=True, timeout=100, **options)
    return done.stdout.splitlines()


def test_workers_are_forked_only_where_they_are_safe_and_pay():
    script = """
        def count(layers):
            forks.clear(), here.clear()
            chain(layers)
            print(len(forks), len(here), has_children())

        count(6)
        count(2)
        os.environ["TILEWRIGHT_COMPILE_WORKERS"] = ""
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        count(6)
        os.environ["TILEWRIGHT_COMPILE_WORKERS"] = "2"
        threading.Thread(target=time.sleep, args=[100], daemon=True).start()
        count(6)
        os.environ["TILEWRIGHT_COMPILE_WORKERS"] = "many"
        try:
            chain(2)
        except tw.TilewrightError as error:
            print(error)
    """
    *counts, error = run(script)
    assert counts == ["2 0 False", "0 2 False", "0 6 False", "0 6 False"]
    assert error == "TILEWRIGHT_COMPILE_WORKERS must be a whole number, or 0 for no workers; not 'many'"


def test_crashes_errors_and_interrupts(tmp_path):
    script = """
        def fail(in_worker):
            raise CompileError("no such luck")

        def interrupt(in_worker):
            if in_worker:
                os.kill(os.getpid(), signal.SIGINT)
                with contextlib.suppress(FileExistsError):  # One Ctrl-C, from whichever worker is first.
                    os.mkdir("interrupted")
                    os.kill(parent, signal.SIGINT)
                time.sleep(100)

        before_each_kernel(lambda in_worker: in_worker and os.kill(os.getpid(), signal.SIGKILL))
        chain(6)
        print(len(forks), len(here), has_children())
        for act in (fail, interrupt):
            before_each_kernel(act)
            try:
                chain(6)
            except (CompileError, KeyboardInterrupt) as error:
                print(repr(error), has_children())
    """
    assert run(script, cwd=tmp_path) == ["2 6 False", "CompileError('no such luck') False", "KeyboardInterrupt() False"]


def test_progress_shows_only_on_a_terminal_and_only_when_slow(tmp_path):
    script = """
        from tilewright.graph import progress
        progress.QUIET_SECONDS, progress._REDRAW_SECONDS = 1000, 0
        chain(2)
        os.write(2, b"quick")
        progress.QUIET_SECONDS = 0
        chain(2)
    """
    ours, theirs = pty.openpty()
    run(script, stderr=theirs)
    shown = os.read(ours, 1 << 16).decode()
    os.close(ours), os.close(theirs)
    assert shown.startswith("quick\rCompiling, ")
    assert all(news in shown for news in ("importing nodes", "building kernels, 2 of 2", "preparing weights"))
    assert shown.endswith(" \r")
    assert "\n" not in shown
    with open(tmp_path / "log", "w") as log:
        run(script, stderr=log)
    assert (tmp_path / "log").read_text() == "quick"
