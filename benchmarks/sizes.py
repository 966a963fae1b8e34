"""Whole models at sizes that they were not compiled for, untuned, against the faster peer.

Every runtime gets the same file and is told no sizes. "Open over fixed" is our time over that of a build for that size.
"""

import functools
import os
import tempfile
import time
from pathlib import Path

import numpy as np
import onnx
from common import cached, export_torch, parser, print_header, print_row
from huggingface_hub import hf_hub_download
from layers import race
from models import load

import tilewright as tw
from tilewright.search.workers import Worker
from tilewright.tools.bench import PEERS
from tilewright.tools.peers import RuntimeRunner

RATE = 16_000
RANDOM = np.random.default_rng(0)


def with_open(source, dim, name):
    for info in source.graph.input:
        info.type.tensor_type.shape.dim[dim].dim_param = name
    for info in source.graph.output:
        info.type.tensor_type.ClearField("shape")
    del source.graph.value_info[:]
    return source


def batches(name):
    source = with_open(load(name, 1)[0], 0, "batch")
    return source, {f"batch {batch}": load(name, batch)[1] for batch in (1, 8, 64)}


def speech_encoder(name, repository, shape, **options):
    def export(path):
        import torch
        import transformers

        model = transformers.AutoModel.from_pretrained(repository, attn_implementation="eager")
        export_torch(model.encoder if name == "whisper" else model, torch.zeros(shape), path, **options)

    return onnx.load(cached(name, export))


def whisper():
    shape = (1, 80, 3000)
    return speech_encoder("whisper", "openai/whisper-tiny", shape), {"30 s": {"input": noise(*shape)}}


def wav2vec2():
    source = speech_encoder(
        "wav2vec2", "facebook/wav2vec2-base-960h", (1, RATE), dynamic_axes={"input": {1: "samples"}}
    )
    return source, {f"{seconds} s": {"input": noise(1, seconds * RATE)} for seconds in (1, 5, 20)}


def piper():
    source = onnx.load(hf_hub_download("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"))
    phonemes = {"input": RANDOM.integers(1, 120, (1, 100)), "input_lengths": np.array([100])}
    return source, {"100 phonemes": phonemes | {"scales": np.array([0, 1, 0], "f")}}


def kokoro():
    source = onnx.load(hf_hub_download("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx"))
    feed = {"input_ids": RANDOM.integers(1, 150, (1, 32)), "style": np.zeros((1, 256), "f"), "speed": np.ones(1, "f")}
    return source, {"32 tokens": feed}


def noise(*shape):
    return RANDOM.standard_normal(shape, np.float32)


MODELS = {name: functools.partial(batches, name) for name in ("resnet50", "minilm")}
MODELS |= {make.__name__: make for make in (whisper, wav2vec2, piper, kokoro)}


def compile_to(path, source, **options):
    """The seconds that it took."""
    start = time.perf_counter()
    model = tw.compile(source, records=False, **options)
    seconds = time.perf_counter() - start
    model.save(path)
    return seconds


def main():
    arguments = parser(__doc__)
    arguments.set_defaults(threads=[2], rounds=4)
    arguments.add_argument("names", nargs="*", default=list(MODELS))
    arguments.add_argument("--fixed", action="store_true", help="also build for each size")
    options = arguments.parse_args()
    os.environ["TILEWRIGHT_CACHE_MB"] = "0"
    workers = {name: Worker(RuntimeRunner) for name in ("tilewright", *PEERS, *["fixed"] * options.fixed)}
    last = ["Open over fixed", "Compiling: open, fixed, s"] if options.fixed else ["Compiling, s"]
    print_header("Model", "Input", "Threads", "Ours, ms", "ONNX Runtime", "OpenVINO", "Speed", *last)
    for name, threads in ((name, threads) for name in options.names for threads in options.threads):
        source, feeds = MODELS[name]()
        with tempfile.TemporaryDirectory() as folder:
            paths = {runtime: Path(folder, "model.onnx" if runtime in PEERS else runtime) for runtime in workers}
            onnx.save(source, paths[PEERS[0]])
            compiling = compile_to(paths["tilewright"], source, threads=threads)
            for label, feed in feeds.items():
                shapes = {key: array.shape for key, array in feed.items()}
                fixed = options.fixed and compile_to(paths["fixed"], source, threads=threads, shapes=shapes)
                times, _ = race(workers, paths, feed, threads, options.rounds)
                cells = [f"{times[each] * 1e3:.1f}" if each in times else "fails" for each in ("tilewright", *PEERS)]
                cells.append(f"{min(times[each] for each in PEERS if each in times) / times['tilewright']:.2f}×")
                cells += [f"{times['tilewright'] / times['fixed']:.2f}"] if fixed else []
                print_row(name, label, threads, *cells, f"{compiling:.1f}" + (f", {fixed:.1f}" if fixed else ""))
    for worker in workers.values():
        worker.stop()


if __name__ == "__main__":
    main()
