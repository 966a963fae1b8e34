"""Compiles random graphs at random levels and layouts, and holds each build to three rules.

- It gives what the references give.
- At sizes that may be too small, it refuses or answers as a build for just those sizes does.
- NaN, infinity or a huge number in one sample leaves the bits of the other samples alone.

python tests/differential.py --minutes 60 [--seed FIRST]     goes through the seeds until the time is up
python tests/differential.py --seed N                        shows and checks one graph
"""

import argparse
import collections
import faulthandler
import itertools
import sys
import time
import traceback

import numpy as np
import onnx
from support.random_graphs import LargeGraph, RandomGraph, WideGraph
from support.referee import agree, agreed_outputs, changed, independent_samples, poisoned

import tilewright as tw
from tilewright.errors import ExecutionError, InputError, ModelError
from tilewright.graph.layouts import LAYOUT_NAMES

_FAMILIES = {3: LargeGraph, 7: WideGraph}  # By the seed's last digit.
_REFUSALS = (ModelError, InputError, ExecutionError)
tally = collections.Counter()  # What has been tried, to show that the rules have something to bite on.


def graph_of(seed):
    return _FAMILIES.get(seed % 10, RandomGraph)(seed)


def shapes_of(feed):
    return {name: array.shape for name, array in feed.items()}


def check(seed):
    graph = graph_of(seed)
    answers = ((feed, agreed_outputs(graph.model, feed, graph.max_elements)) for feed in graph.feeds())
    trials = [(feed, expected) for feed, expected in answers if expected]
    if not trials:
        return
    builds = []
    for options in ({}, {"opt_level": graph.between(0, 3), "layout": graph.pick(LAYOUT_NAMES)}):
        model = tw.compile(graph.model, records=False, threads=graph.between(1, 2), **options)
        builds.append((model, options))
        for algorithm in ("strassen", "winograd"):
            tally[f"builds with {algorithm}"] += any(algorithm in kernel.variant for kernel in model.kernels)
        for feed, expected in trials:
            for port, result, wanted in zip(model.outputs, model.run(feed), expected, strict=True):
                assert agree(result, wanted), f"{port.name} differs with {options} and the inputs {shapes_of(feed)}"
    check_samples_stay_apart(graph, builds, trials[0][0], seed)
    check_small_sizes(graph, builds)


def check_samples_stay_apart(graph, builds, feed, seed):
    name = next(iter(feed))
    for axis, sample, masks in independent_samples(graph.model, feed, name, seed):
        tally["axes poisoned"] += 1
        for (model, options), poison in itertools.product(builds, (np.nan, np.inf, 1e8)):
            clean, results = model.run(feed), model.run(poisoned(feed, name, axis, sample, poison))
            for port, result, before, others in zip(model.outputs, results, clean, masks, strict=True):
                assert not (count := np.count_nonzero(changed(result, before) & others)), (
                    f"{poison} at {sample} on axis {axis} of {name}{list(feed[name].shape)} changes {count} elements "
                    f"of other samples in {port.name}, with {options}"
                )


def verdict(run, *arguments):
    """The outputs, or the error that refuses them."""
    try:
        return run(*arguments)
    except _REFUSALS as error:
        return error


def check_small_sizes(graph, builds):
    def run_fixed(feed):
        return tw.compile(graph.model, shapes=shapes_of(feed), records=False, threads=1).run(feed)

    answered = 0
    for feed in graph.small_feeds(6):
        verdicts = [(verdict(model.run, feed), options) for model, options in builds]
        # A refusal comes before any code is generated, so those are cheap; only a few answers are worth a build.
        if answered and not isinstance(verdicts[0][0], Exception) and not refused_on_import(graph.model, feed):
            continue
        fixed = verdict(run_fixed, feed)
        refused = isinstance(fixed, Exception)
        answered += not refused
        tally["small sizes refused" if refused else "small sizes answered"] += 1
        for symbolic, options in verdicts:
            case = f"with {options} and the inputs {shapes_of(feed)}"
            if refused:
                assert isinstance(symbolic, Exception), f"only fixed sizes are refused ({fixed}), {case}"
            else:
                assert not isinstance(symbolic, Exception), f"only symbolic sizes are refused ({symbolic}), {case}"
                assert all(map(agree, symbolic, fixed)), f"fixed and symbolic sizes give other values {case}"


def refused_on_import(model, feed):
    return isinstance(verdict(lambda: tw.tasks(model, shapes=shapes_of(feed), opt_level=0, layout="NCHW")), Exception)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--minutes", type=float)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    faulthandler.enable()
    if arguments.minutes is None:
        model = graph_of(arguments.seed).model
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
    print(", ".join(f"{count} {what}" for what, count in sorted(tally.items())))
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main())
