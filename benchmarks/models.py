"""Whole models, untuned and tuned, against the faster of ONNX Runtime and OpenVINO."""

import tempfile
from pathlib import Path

import numpy as np
import onnx
from common import cached, faster_peer, milliseconds, parser, print_header, print_row

import tilewright as tw
from tilewright.frontends import zoo
from tilewright.tools.bench import PEERS, compare

NAMES = ("resnet18", "resnet50", "mobilenetv2", "bottleneck", "minilm", "bert", "maskrcnn")
TOKENS = 128


def load(name, batch):
    """The model and its input."""
    random = np.random.default_rng(0)
    if name == "maskrcnn":
        import detector

        image = detector.make_image()
        return onnx.load(cached(name, lambda path: detector.export(detector.make_detector(), image, path))), {
            "image": image.numpy()
        }
    if name == "minilm":
        from huggingface_hub import hf_hub_download

        source = onnx.load(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))
    else:
        source = zoo.zoo_model(name)
    if name in ("minilm", "bert"):
        feed = {
            info.name: np.full((batch, TOKENS), info.name == "attention_mask", np.int64) for info in source.graph.input
        }
        return source, feed | {"input_ids": random.integers(1000, 30000, (batch, TOKENS))}
    shape = [dim.dim_value for dim in source.graph.input[0].type.tensor_type.shape.dim[1:]]
    return source, {"input": random.standard_normal((batch, *shape), np.float32)}


def main():
    arguments = parser(__doc__)
    arguments.add_argument("names", nargs="*", default=NAMES)
    arguments.add_argument(
        "--seconds", type=float, default=60, help="of tuning, for each model and thread count; 0 for none"
    )
    arguments.add_argument("--batch", type=int, default=1)
    arguments.add_argument("--direct", action="store_true", help="without fast algorithms")
    options = arguments.parse_args()
    print_header(
        "Model",
        "Threads",
        "Ours, ms",
        "ONNX Runtime",
        "OpenVINO",
        "Speed, untuned",
        "Speed, tuned",
        "Error",
        "CPU ms: ours, ORT",
        "MiB: ours, ORT",
    )
    for name in options.names:
        source, feed = load(name, options.batch)
        for threads in options.threads:
            settings = {
                "shapes": {key: array.shape for key, array in feed.items()},
                "threads": threads,
                "fast_algorithms": not options.direct,
            }
            models = {"untuned": tw.compile(source, records=False, **settings)}
            if options.seconds:
                with tempfile.TemporaryDirectory() as folder:
                    records = Path(folder, "records.jsonl")
                    tw.tune(source, seconds=options.seconds, inputs=feed, records=records, **settings)
                    models = {"tuned": tw.compile(source, records=records, **settings)} | models
            scores = compare(models, source, feed, PEERS, threads, options.rounds)
            ours, peer, ort = scores[next(iter(models))], faster_peer(scores), scores["onnxruntime"]
            print_row(
                name,
                threads,
                *map(milliseconds, (ours, ort, scores["openvino"])),
                f"{peer.ratio / scores['untuned'].ratio:.2f}×",
                f"{peer.ratio:.2f}×" if options.seconds else "",
                f"{ort.error:.0e}",
                f"{ours.cpu_seconds * 1e3:.0f}, {ort.cpu_seconds * 1e3:.0f}",
                f"{ours.peak_bytes >> 20}, {ort.peak_bytes >> 20}",
            )


if __name__ == "__main__":
    main()
