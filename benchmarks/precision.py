"""`precision="bfloat16"` against OpenVINO's bfloat16, untuned: speed and error; and float16's memory."""

import tempfile
from pathlib import Path

import numpy as np
import onnx
import tuning
from common import geometric_mean, milliseconds, parser, print_header, print_row
from families import FAMILIES, load_family
from models import NAMES, load
from onnxruntime.transformers.float16 import convert_float_to_float16

import tilewright as tw
from tilewright.intrinsics import multiplies_faster
from tilewright.runtime.arrays import relative_error
from tilewright.target import host_target
from tilewright.tools.bench import compare
from tilewright.tools.peers import RUNTIMES


def compiled(source, feed, **options):
    return tw.compile(source, shapes={key: array.shape for key, array in feed.items()}, records=False, **options)


def speed(options):
    print_header("Model", "Threads", "bfloat16, ms", "float32", "OpenVINO", "Speed", "Over our float32")
    ratios = []
    for name in options.names:
        source, feed = load_family(name) if name in FAMILIES else load(name, 1)
        for threads in options.threads:
            models = {kind: compiled(source, feed, threads=threads, precision=kind) for kind in ("bfloat16", "float32")}
            scores = compare(models, source, feed, ["openvino"], threads, options.rounds, "bfloat16")
            ratios.append(scores["openvino"].ratio)
            gains = (f"{scores[other].ratio:.2f}×" for other in ("openvino", "float32"))
            print_row(name, threads, *map(milliseconds, scores.values()), *gains)
    print(f"\nGeometric mean {geometric_mean(ratios):.2f}×, lowest {min(ratios):.2f}×")


def error(options):
    print_header("Model", "Error against float32: ours", "OpenVINO's")
    for case in (tuning.resnet50, tuning.minilm):
        source, feeds, *_ = case()
        with tempfile.TemporaryDirectory() as folder:
            onnx.save(source, path := str(Path(folder, "model.onnx")))
            runs = [RUNTIMES["onnxruntime"](path, 2), RUNTIMES["openvino"](path, 2, "bfloat16")]
        runs.insert(1, compiled(source, feeds[0], precision="bfloat16").run)
        wanted, *others = (np.array([run(feed)[0].copy() for feed in feeds]) for run in runs)
        print_row(case.__name__, *(f"{relative_error([each], [wanted]):.1e}" for each in others))


def memory(options):
    source, feed = load("bert", 1)
    half = convert_float_to_float16(onnx.ModelProto.FromString(source.SerializeToString()), keep_io_types=True)
    models = {"float32": compiled(source, feed), "float16": compiled(half, feed)}
    print_header("BERT's weights", "Peak memory, MiB", "ms")
    for name, score in compare(models, source, feed, [], 2, options.rounds).items():
        print_row(name, score.peak_bytes >> 20, milliseconds(score))


def main():
    measures = {measure.__name__: measure for measure in (speed, error, memory)}
    arguments = parser(__doc__)
    arguments.add_argument("measure", choices=measures)
    arguments.add_argument("names", nargs="*", default=NAMES[:-1], help=f"for speed; also {', '.join(FAMILIES)}")
    options = arguments.parse_args()
    if options.measure != "memory" and not multiplies_faster("bfloat16", host_target()):
        arguments.error("this CPU has no fast bfloat16, so both sides would compute in float32")
    measures[options.measure](options)


if __name__ == "__main__":
    main()
