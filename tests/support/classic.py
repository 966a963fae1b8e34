"""Importing this makes `import tvm` work, and gives helpers in the classic style."""

import importlib
import subprocess
import sys

import numpy as np

import tilewright.classic

tilewright.classic.install()
tvm = importlib.import_module("tvm")
te, topi, autotvm, auto_scheduler, relay = tvm.te, tvm.topi, tvm.autotvm, tvm.auto_scheduler, tvm.relay


def evaluate(inputs, output, arrays, schedule=None, target=None):
    function = tvm.build(schedule or te.create_schedule(output.op), [*inputs, output], target)
    result = tvm.nd.array(np.full(topi.utils.get_const_tuple(output.shape), 99, output.dtype))
    function(*map(tvm.nd.array, arrays), result)
    return result.numpy()


def run_classic(*arguments, cwd):
    command = [sys.executable, "-m", "tilewright", "classic", *map(str, arguments)]
    return subprocess.run(command, cwd=cwd, capture_output=True, text=True, timeout=1800)
