"""The time and memory that compiling and loading take, and the cost of a large store of records."""

import argparse
import contextlib
import functools
import itertools
import os
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from pathlib import Path

import numpy as np
import onnx
from common import cached, export_torch, print_header, print_row

import tilewright as tw
from tilewright.driver.selection import select
from tilewright.runtime.arrays import relative_error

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
FIRST_ANSWER = {
    "Tilewright": "import tilewright; run = tilewright.compile(path, threads=2)",
    "OpenVINO": "from tilewright.tools.peers import RUNTIMES; run = lambda x: RUNTIMES['openvino'](path, 2)({0: x})",
}
COMPILE = "import sys, tilewright; tilewright.compile(sys.argv[1])"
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


def cold(script, model):
    """Starts a fresh process with an empty cache. Gives its seconds, and the peak memory of it and its workers."""
    with tempfile.TemporaryDirectory() as home:
        start, peak = time.monotonic(), 0
        process = subprocess.Popen([sys.executable, "-c", script, model], env=os.environ | {"TILEWRIGHT_HOME": home})
        while process.poll() is None:
            peak = max(peak, memory_of(process.pid))
            time.sleep(0.02)
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, script)
        return time.monotonic() - start, peak


def memory_of(process):
    """The resident bytes of a process at their highest, or those of it and its children now, shared pages twice."""

    def field(pid, name):
        return int(Path(f"/proc/{pid}/status").read_text().partition(name)[2].split()[0]) * 1024

    with contextlib.suppress(OSError, IndexError):  # It has just ended.
        children = Path(f"/proc/{process}/task/{process}/children").read_text().split()
        return max(field(process, "VmHWM:"), sum(field(pid, "VmRSS:") for pid in (process, *children)))
    return 0


def first_answer(_):
    model, times = cached("resnet50-timm", write_resnet50), {name: [] for name in FIRST_ANSWER}
    for _, (name, start) in itertools.product(range(3), FIRST_ANSWER.items()):
        script = f"import sys, numpy; path = sys.argv[1]; {start}; run(numpy.ones((1, 3, 224, 224), 'float32'))"
        times[name].append(cold(script, model)[0])
    ours, theirs = map(statistics.median, times.values())
    print_row("ResNet-50, from its file to a first answer: ours, OpenVINO", f"{ours:.1f} s, {theirs:.1f} s")


def mask_rcnn(_):
    def write(path):
        import detector

        detector.export(detector.make_detector(), detector.make_image(), path, any_size=True)

    print_row("Mask R-CNN for any image size, cold compile", f"{cold(COMPILE, cached('maskrcnn', write))[0]:.1f} s")


def write_language_model(path, vocabulary=49152, width=576, hidden=1536, layers=60):
    """A table of embeddings and a stack of products, on 128 tokens: 538 MB of weights."""
    rng = np.random.default_rng(0)
    shapes = [(vocabulary, width), *[(width, hidden), (hidden, width)] * layers]
    nodes = " ".join(f"p{at} = MatMul(x{at}, w{at}) x{at + 1} = Tanh(p{at})" for at in range(1, len(shapes)))
    graph = f"stack (int64[1, 128] ids) => (x{len(shapes)}) {{ x1 = Gather(w0, ids) {nodes} }}"
    model = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": 18]> {graph}')
    for at, shape in enumerate(shapes):
        weight = rng.standard_normal(shape, np.float32) / np.float32(shape[0] ** 0.5)
        model.graph.initializer.append(onnx.numpy_helper.from_array(weight, f"w{at}"))
    onnx.save(model, path)


def large_model(_):
    model = cached("stack", write_language_model)
    size, peak = model.stat().st_size, cold(COMPILE, model)[1]
    print_row(f"Peak memory of compiling {size / 1e6:.0f} MB of weights", f"{peak / 1e6:.0f} MB")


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
    parts = {part.__name__: part for part in (first_answer, mask_rcnn, large_model, resnet50, large_store)}
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("parts", nargs="*", default=list(parts), help=", ".join(parts))
    chosen = [parts[name] for name in arguments.parse_args().parts]
    print_header("Measure", "Result")
    for part in chosen:
        with tempfile.TemporaryDirectory() as temporary:
            part(Path(temporary))
