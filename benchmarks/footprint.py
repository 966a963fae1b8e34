"""Compile time, load time and peak memory of ResNet-50 with its real weights; and the cost of a large store."""

import functools
import itertools
import os
import subprocess
import sys
import tempfile
import time
import timeit
from pathlib import Path

import numpy as np
from common import cached, export_torch, print_header, print_row

import tilewright as tw
from tilewright.driver.selection import select
from tilewright.tools.bench import relative_error

RECORDS = 200_000
PEAK = """
import atexit
atexit.register(lambda: print(open("/proc/self/status").read().partition("VmHWM:")[2].split()[0]))
"""
OURS = "from tilewright.cli import main; main()"
THEIRS = """
import sys, numpy, onnxruntime
numpy.savez("ort.npz", *onnxruntime.InferenceSession(sys.argv[1]).run(None, dict(numpy.load("in.npz"))))
"""
IMPORT = "import time; start = time.perf_counter(); import tilewright; print(time.perf_counter() - start)"
LOAD = """
import time, tilewright
start = time.perf_counter()
tilewright.load("fast.tw")
print(time.perf_counter() - start)
"""


def write_resnet50(path):
    import timm
    import torch

    export_torch(timm.create_model("resnet50.a1_in1k", pretrained=True), torch.randn(1, 3, 224, 224), path)


def resnet50(folder):
    def last_number(script, *arguments):
        command = [sys.executable, "-c", script, *arguments]
        return float(subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True).stdout.split()[-1])

    model = cached("resnet50-timm", write_resnet50)
    np.savez(folder / "in.npz", input=np.random.default_rng(0).standard_normal((1, 3, 224, 224), np.float32))
    os.environ["TILEWRIGHT_HOME"] = str(folder / "home")  # So that the cache starts empty.
    for turn in ("cold", "again"):
        start = time.monotonic()
        last_number(PEAK + OURS, "compile", model, "--output", "fast.tw")
        print_row(f"`tilewright compile`, {turn}", f"{time.monotonic() - start:.1f} s")
    print_row("`import tilewright`", f"{last_number(IMPORT):.3f} s")
    print_row("`tw.load`, imports included", f"{last_number(LOAD):.2f} s")
    last_number(PEAK + OURS, "compile", model, "--output", "direct.tw", "--no-fast-algorithms")
    print_row("Peak memory of ONNX Runtime", f"{last_number(PEAK + THEIRS, model) / 1024:.0f} MiB")
    for name in ("direct", "fast"):
        peak = last_number(PEAK + OURS, "run", f"{name}.tw", "--inputs", "in.npz", "--outputs", "out.npz")
        error = relative_error(*(list(np.load(folder / file).values()) for file in ("out.npz", "ort.npz")))
        print_row(
            f"Peak memory of `tilewright run`, and error; {name} algorithms", f"{peak / 1024:.0f} MiB, {error:.0e}"
        )


def large_store(folder):
    """Half the records are of the model's own tasks, and half of other kernels."""
    small, large = folder / "small.jsonl", folder / "large.jsonl"
    tw.tune("zoo:resnet18", trials=40, records=small)
    lines = itertools.islice(itertools.cycle(small.read_text().splitlines(keepends=True)), RECORDS // 2)
    with large.open("w") as file:
        for at, line in enumerate(lines):
            file.writelines([line.replace('"family":"', f'"family":"{at}'), line])
    tasks = tw.tasks("zoo:resnet18")
    seconds = [
        min(timeit.repeat(functools.partial(select, tasks, path), number=1, repeat=3)) for path in (small, large)
    ]
    print_row(f"What {RECORDS:,} records add to a build of ResNet-18", f"{seconds[1] - seconds[0]:.2f} s")


if __name__ == "__main__":
    print_header("Measure", "Result")
    with tempfile.TemporaryDirectory() as temporary:
        resnet50(Path(temporary))
        large_store(Path(temporary))
