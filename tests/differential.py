"""Compiles random graphs at random levels and layouts, and compares them with the references.

python tests/differential.py --minutes 60 [--seed FIRST]     goes through the seeds until the time is up
python tests/differential.py --seed N                        shows and checks one graph
"""

import argparse
import faulthandler
import itertools
import sys
import time
import traceback

import onnx
from support.random_graphs import RandomGraph, agree, agreed_outputs

import tilewright as tw
from tilewright.graph.layouts import LAYOUT_NAMES


def check(seed):
    graph = RandomGraph(seed)
    trials = [(feed, expected) for feed in graph.feeds() if (expected := agreed_outputs(graph.model, feed))]
    for options in ({}, {"opt_level": graph.between(0, 3), "layout": graph.pick(LAYOUT_NAMES)}) if trials else ():
        model = tw.compile(graph.model, records=False, threads=graph.between(1, 2), **options)
        for feed, expected in trials:
            for port, result, wanted in zip(model.outputs, model.run(feed), expected, strict=True):
                shapes = {name: array.shape for name, array in feed.items()}
                assert agree(result, wanted), f"{port.name} differs with {options} and the inputs {shapes}"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--minutes", type=float)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    faulthandler.enable()
    if arguments.minutes is None:
        model = RandomGraph(arguments.seed).model
        for tensor in model.graph.initializer:
            array = onnx.numpy_helper.to_array(tensor)
            print(tensor.name, "=", array.tolist() if array.size <= 8 else f"{array.dtype}{list(array.shape)}")
        print(*map(onnx.helper.printable_value_info, model.graph.input), sep="\n")
        print(*map(onnx.printer.to_text, model.graph.node), sep="")
        return check(arguments.seed)
    deadline, failures = time.monotonic() + 60 * arguments.minutes, 0
    for seed in itertools.takewhile(lambda _: time.monotonic() < deadline, itertools.count(arguments.seed)):
        print(f"seed {seed}", end="\r", file=sys.stderr)  # So that a crash leaves it on the screen.
        try:
            check(seed)
        except Exception as error:
            place, failures = traceback.extract_tb(error.__traceback__)[-1], failures + 1
            print(
                f"seed {seed}: {type(error).__name__} in {place.name}: {' '.join(str(error).split())[:300]}", flush=True
            )
    print(f"seeds {arguments.seed} to {seed}: {failures} failed")
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main())
