"""Quantised models, tuned, against the faster of ONNX Runtime and OpenVINO; and how near each comes to fp32."""

import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from common import cached, faster_peer, milliseconds, parser, print_header, print_row
from families import family_file
from footprint import write_resnet50
from huggingface_hub import hf_hub_download
from models import load
from onnxruntime import quantization

import tilewright as tw
from tilewright.runtime.arrays import relative_error
from tilewright.tools.bench import PEERS, compare

SAMPLES = 16


def images(seeds):
    return [{"input": np.random.default_rng(seed).standard_normal((1, 3, 224, 224), np.float32)} for seed in seeds]


def quantized(name, exact, seven_bits=False):
    """With uint8 activations and int8 weights, which is the form that ONNX Runtime is fastest with on x86."""

    class Calibration(quantization.CalibrationDataReader):
        feeds = iter(images(range(100, 108)))

        def get_next(self):
            return next(self.feeds, None)

    def write(path):
        unsigned = quantization.QuantType.QUInt8
        quantization.quantize_static(
            exact, path, Calibration(), per_channel=True, activation_type=unsigned, reduce_range=seven_bits
        )

    return onnx.load(cached(f"{name}-int{8 - seven_bits}", write)), onnx.load(exact), images(range(SAMPLES))


def resnet50():
    return quantized("resnet50", cached("resnet50-timm", write_resnet50))


def resnet50_seven_bits():
    """As ONNX Runtime advises for a CPU without VNNI, where its sums of full bytes can saturate."""
    return quantized("resnet50", cached("resnet50-timm", write_resnet50), seven_bits=True)


def mobilenetv2():
    return quantized("mobilenetv2", family_file("mobilenet_v2"))


def minilm():
    exact, feed = load("minilm", 1)
    words = np.random.default_rng(0).integers(1000, 30000, (SAMPLES, *feed["input_ids"].shape))
    source = onnx.load(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx"))
    return source, exact, [feed | {"input_ids": row} for row in words]


def errors(runs, exact, feeds):
    session = onnxruntime.InferenceSession(exact.SerializeToString())
    wanted = np.array([session.run(None, feed)[0] for feed in feeds])
    return [relative_error([np.array([run(feed)[0] for feed in feeds])], [wanted]) for run in runs]


def main():
    models = {model.__name__: model for model in (resnet50, resnet50_seven_bits, mobilenetv2, minilm)}
    arguments = parser(__doc__)
    arguments.add_argument("names", nargs="*", default=list(models))
    arguments.add_argument("--seconds", type=float, default=60, help="of tuning; 0 for none")
    options = arguments.parse_args()
    print_header("Model", "Threads", "Ours, ms", "ONNX Runtime", "OpenVINO", "Speed", "Error to fp32: ours, ORT")
    for name in options.names:
        source, exact, feeds = models[name]()
        for threads in options.threads:
            with tempfile.TemporaryDirectory() as folder:
                shapes = {key: array.shape for key, array in feeds[0].items()}
                settings = {"shapes": shapes, "threads": threads, "records": options.seconds > 0 and Path(folder, "r")}
                if options.seconds:
                    tw.tune(source, seconds=options.seconds, inputs=feeds[0], **settings)
                model = tw.compile(source, **settings)
            scores = compare({"ours": model}, source, feeds[0], PEERS, threads, options.rounds)
            theirs = onnxruntime.InferenceSession(source.SerializeToString())
            both = errors([model.run, lambda feed, theirs=theirs: theirs.run(None, feed)], exact, feeds)
            speed = f"{faster_peer(scores).ratio:.2f}×"
            print_row(name, threads, *map(milliseconds, scores.values()), speed, "{:.4f}, {:.4f}".format(*both))


if __name__ == "__main__":
    main()
