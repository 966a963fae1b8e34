"""What the benchmarks share: where models are kept, and how results are compared and printed."""

import argparse
import math
import os
import platform
import statistics
import time
import timeit
from pathlib import Path

from platformdirs import user_cache_dir

from tilewright.target import host_target
from tilewright.tools.bench import PEERS, Score

MODELS = Path(os.environ.get("TILEWRIGHT_BENCHMARK_MODELS") or Path(user_cache_dir("tilewright"), "benchmark-models"))


def parser(description):
    result = argparse.ArgumentParser(description=description)
    result.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    result.add_argument("--rounds", type=int, default=9)
    return result


def cached(name, write):
    """The path of a model's ONNX file, made by `write(path)` the first time."""
    path = MODELS / f"{name}.onnx"
    if not path.exists():
        MODELS.mkdir(parents=True, exist_ok=True)
        write(path.with_suffix(".partial"))
        path.with_suffix(".partial").replace(path)
    return path


def export_torch(module, example, path, **options):
    import warnings

    import torch

    torch.backends.mha.set_fastpath_enabled(False)  # It has no ONNX form.
    with torch.no_grad(), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            module.eval(), (example,), path, input_names=["input"], opset_version=17, dynamo=False, **options
        )


def ratios_in_turns(functions, rounds, pause=0.1):
    """The median seconds of the first function, and each one's median time over its time in the same round."""

    def turn(function):
        time.sleep(pause)  # For another library's threads to stop spinning.
        once = min(timeit.repeat(function, number=1, repeat=2))
        return statistics.median(timeit.repeat(function, number=1, repeat=max(3, min(200, int(0.05 / once)))))

    times = [list(map(turn, functions.values())) for _ in range(rounds)]
    ratios = {name: statistics.median(row[at] / row[0] for row in times) for at, name in enumerate(functions)}
    return statistics.median(row[0] for row in times), ratios


def faster_peer(scores):
    """Its ratio is its time over the first model's."""
    return min((scores[name] for name in PEERS if isinstance(scores.get(name), Score)), key=lambda score: score.ratio)


def milliseconds(score):
    return f"{score.seconds * 1e3:.1f}" if isinstance(score, Score) else "fails"


def geometric_mean(values):
    return math.prod(values) ** (1 / len(values))


def print_header(*columns):
    print(f"{host_target()}, Python {platform.python_version()}\n")
    print_row(*columns)
    print_row(*["---"] * len(columns))


def print_row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
