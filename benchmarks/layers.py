"""Untuned speed on seeded random layers, against the faster of ONNX Runtime and OpenVINO.

Each runtime has a process of its own, and gets the same file: where a size is open, none is told its value.
"""

import statistics
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import onnx
from common import geometric_mean, parser, print_header, print_row
from random_layers import KINDS, draw, kind_of

import tilewright as tw
from tilewright.runtime.arrays import relative_error
from tilewright.search.workers import Worker, WorkerFailure
from tilewright.tools.bench import PEERS
from tilewright.tools.peers import RuntimeRunner

TURN_SECONDS, PAUSE_SECONDS = 0.02, 0.03
MOST_ERROR = 1e-4


def race(workers, paths, feed, threads, rounds):
    """The lower quartile of each runtime's seconds, and its outputs. A peer that cannot run the model is left out."""
    outputs = {}
    for name, worker in workers.items():
        try:
            runtime = name if name in PEERS else "tilewright"
            outputs[name] = worker.call("open", runtime, str(paths[name]), threads, feed, timeout=None)
        except WorkerFailure:
            if name not in PEERS:
                raise
    times = defaultdict(list)
    for _ in range(rounds):
        for name in outputs:
            time.sleep(PAUSE_SECONDS * (threads > 1))  # For the last one's threads to stop spinning.
            times[name].append(statistics.median(workers[name].call("turn", TURN_SECONDS, timeout=None)[0]))
    return {name: sorted(turns)[rounds // 4] for name, turns in times.items()}, outputs


def race_layer(workers, layer, threads, rounds):
    with tempfile.TemporaryDirectory() as folder:
        onnx.save(layer.model, theirs := Path(folder, "layer.onnx"))
        tw.compile(theirs, threads=threads, records=False).save(ours := Path(folder, "layer.tw"))
        times, outputs = race(workers, {"tilewright": ours} | dict.fromkeys(PEERS, theirs), layer.feed, threads, rounds)
    if not (error := relative_error(outputs["tilewright"], outputs["onnxruntime"])) < MOST_ERROR:
        raise AssertionError(f"the {layer.kind} layer ({layer.description}) is {error:.1e} from ONNX Runtime's")
    return times


def summarise(speeds):
    print()
    print_row("Kind", "Threads", "Layers", "Geometric mean", "Worst", "Tenth percentile", "Median", "Under 0.8×")
    print_row(*["---"] * 8)
    for (threads, kind), ratios in sorted(speeds.items(), key=lambda item: (item[0][0], item[0][1] == "all")):
        ratios = sorted(ratios)
        figures = geometric_mean(ratios), ratios[0], ratios[len(ratios) // 10], statistics.median(ratios)
        print_row(kind, threads, len(ratios), *(f"{x:.2f}×" for x in figures), sum(x < 0.8 for x in ratios))


def main():
    arguments = parser(__doc__)
    arguments.set_defaults(rounds=5)
    arguments.add_argument("--first", type=int, default=0, help="the first seed")
    arguments.add_argument("--count", type=int, default=300, help="how many seeds")
    arguments.add_argument("--kinds", nargs="+", choices=KINDS, default=list(KINDS))
    options = arguments.parse_args()
    workers = {name: Worker(RuntimeRunner) for name in ("tilewright", *PEERS)}
    speeds = defaultdict(list)
    print_header("Seed", "Kind", "Layer", "Open", "Threads", "Ours, ms", "ONNX Runtime", "OpenVINO", "Speed")
    for seed in range(options.first, options.first + options.count):
        if kind_of(seed) not in options.kinds:
            continue
        # Each layer runs at one of the thread counts. There is an odd number of turns of kinds, so each kind meets all.
        layer, threads = draw(seed), options.threads[seed % len(options.threads)]
        times = race_layer(workers, layer, threads, options.rounds)
        speed = min(seconds for name, seconds in times.items() if name in PEERS) / times["tilewright"]
        speeds[threads, layer.kind].append(speed), speeds[threads, "all"].append(speed)
        cells = [f"{times[name] * 1e3:.3f}" if name in times else "fails" for name in workers]
        print_row(seed, layer.kind, layer.description, "open" * layer.is_open, threads, *cells, f"{speed:.2f}×")
    summarise(speeds)
    for worker in workers.values():
        worker.stop()


if __name__ == "__main__":
    main()
