"""What symbolic sizes cost: layers and MiniLM at every length, Mask R-CNN's mask head and its memory."""

import itertools
import statistics
import tempfile
import time
from pathlib import Path

import detector
import numpy as np
import onnx
from common import cached, parser, print_header, print_row
from models import load

import tilewright as tw
from tilewright.driver.compile import build_plan
from tilewright.driver.options import Options
from tilewright.driver.plan import plan_for
from tilewright.driver.profiling import profile_in_turns
from tilewright.tools.bench import compare


def tokens(model, batch, length):
    return {port.name: np.full((batch, length), port.name != "token_type_ids", np.int64) for port in model.inputs}


def time_ratio(first, second, feed, seconds=2.0):
    ratios, deadline = [], time.monotonic() + seconds
    while time.monotonic() < deadline or len(ratios) < 9:
        times = {}
        for model in (first, second)[:: 1 if len(ratios) % 2 else -1]:
            start = time.perf_counter()
            model.run(feed)
            times[model] = time.perf_counter() - start
        ratios.append(times[first] / times[second])
    return statistics.median(ratios)


def resident_mebibytes():
    return next(
        int(line.split()[1]) >> 10 for line in Path("/proc/self/status").read_text().splitlines() if "VmRSS" in line
    )


def minilm(threads, records):
    source, feed = load("minilm", 1)
    untuned = tw.compile(source, threads=threads, records=False)
    static = tw.compile(source, shapes=dict.fromkeys(feed, (1, 128)), threads=threads, records=False)
    print_row("MiniLM at 128 tokens, symbolic over static time", f"{time_ratio(untuned, static, feed):.2f}")
    tw.tune(source, seconds=40, inputs=feed, threads=threads, records=records)
    tuned = tw.compile(source, threads=threads, records=records)
    ratios = {length: time_ratio(tuned, untuned, tokens(tuned, 1, length)) for length in (1, 7, 32, 77, 128, 256, 512)}
    print_row("MiniLM, tuned over untuned time, by length", ", ".join(f"{n}: {r:.2f}" for n, r in ratios.items()))

    random, resident = np.random.default_rng(0), []
    for run in range(1, 1001):
        tuned.run(tokens(tuned, random.integers(1, 3), random.integers(1, 129)))
        resident += [resident_mebibytes()] if run in (100, 500, 1000) else []
    print_row("MiB resident after 100, 500 and 1,000 runs of random sizes", ", ".join(map(str, resident)))


def lengths(threads, _):
    """A linear layer, and a transformer's block, each compiled once and then for each length."""
    random = np.random.default_rng(0)
    attention = """
        q = MatMul(x, a) k = MatMul(x, b) v = MatMul(x, c) t = Transpose(k) s = MatMul(q, t) p = Softmax(s)
        o = MatMul(p, v) r = Add(o, x) u = MatMul(r, up) h = Relu(u) y = MatMul(h, down)
    """
    shapes = {"a": (256, 256), "b": (256, 256), "c": (256, 256), "up": (256, 1024), "down": (1024, 256)}
    for name, nodes in {"A linear layer": "y = MatMul(x, up)", "An attention block": attention}.items():
        source = onnx.parser.parse_model(
            f'<ir_version: 8, opset_import: ["": 18]> block (float[n,256] x) => (float[n,?] y) {{ {nodes} }}'
        )
        for key, shape in shapes.items():
            source.graph.initializer.append(onnx.numpy_helper.from_array(random.standard_normal(shape, "f") / 64, key))
        symbolic, ratios = tw.compile(source, threads=threads, records=False), []
        for length in (1, 3, 9, 33, 100, 300, 1000, 4096):
            static = tw.compile(source, shapes={"x": (length, 256)}, threads=threads, records=False)
            feed = {"x": random.standard_normal((length, 256), "f")}
            ratios.append(f"{length}: {time_ratio(symbolic, static, feed, 1.0):.2f}")
        print_row(f"{name}, open over fixed time, by length", ", ".join(ratios))


def mask_head(threads, records):
    source, feed = load("maskrcnn", 1)
    start = time.monotonic()
    plan = plan_for(source, Options.parse(threads=threads))
    untuned = build_plan(plan, False)
    print_row("Mask R-CNN, cold compile", f"{time.monotonic() - start:.0f} s")
    head = [task for task in plan.tasks if task.name.startswith("conv") and task.formula().symbols]
    tw.tune(
        source, seconds=120, inputs=feed, only="|".join(task.name for task in head), threads=threads, records=records
    )
    before, after = profile_in_turns(plan, [untuned, build_plan(plan, records)], [list(feed.values())], 10)
    for task in head:
        print_row(f"Mask head, `{task.name}`, tuned over untuned time", f"{after.tasks[task] / before.tasks[task]:.2f}")


def large_image(threads, _):
    image = detector.make_image(800, 1088)

    def write(path):
        detector.export(detector.make_detector(min_size=800, max_size=1333), image, path, any_size=True)

    source = onnx.load(cached("maskrcnn-large", write))
    start = time.monotonic()
    model = tw.compile(source, threads=threads, records=False)
    print_row("Mask R-CNN for any image size, cold compile", f"{time.monotonic() - start:.0f} s")
    ours, theirs = compare({"ours": model}, source, {"image": image.numpy()}, ["onnxruntime"], threads, 1).values()
    print_row(
        "The same at 800×1088, peak MiB: ours, ONNX Runtime", f"{ours.peak_bytes >> 20}, {theirs.peak_bytes >> 20}"
    )
    print_row("The same, untuned speed and error", f"{theirs.ratio:.2f}×, {theirs.error:.0e}")


def main():
    parts = {part.__name__: part for part in (lengths, minilm, mask_head, large_image)}
    arguments = parser(__doc__)
    arguments.add_argument("parts", nargs="*", default=list(parts))
    arguments.set_defaults(threads=[2])
    options = arguments.parse_args()
    print_header("Measure", "Result")
    for threads, part in itertools.product(options.threads, options.parts):
        with tempfile.TemporaryDirectory() as folder:
            parts[part](threads, Path(folder, "records.jsonl"))


if __name__ == "__main__":
    main()
