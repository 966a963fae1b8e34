"""The share of its own measured peak that each instruction set reaches: untuned, with direct algorithms only."""

import functools

from common import parser, print_header, print_row, ratios_in_turns
from models import load

import tilewright as tw
from tilewright.target import parse_target
from tilewright.tools.profile import measure_peak

TARGETS = {"AVX-512": "llvm -mcpu=x86-64-v4", "AVX2": "llvm -mcpu=x86-64-v3"}


def main():
    arguments = parser(__doc__)
    arguments.add_argument("names", nargs="*", default=["resnet50", "mobilenetv2", "minilm"])
    arguments.set_defaults(threads=[1])
    options = arguments.parse_args()
    print_header("Model", "Threads", *(f"{name}, GFLOP/s (share of peak)" for name in TARGETS))
    for threads in options.threads:
        peaks = [max(measure_peak(parse_target(target), threads) for _ in range(5)) for target in TARGETS.values()]
        print_row("peak", threads, *(f"{peak / 1e9:.0f}" for peak in peaks))
        for name in options.names:
            source, feed = load(name, 1)
            shapes = {key: array.shape for key, array in feed.items()}
            settings = {"shapes": shapes, "threads": threads, "fast_algorithms": False, "records": False}
            operations = sum(task.operations * task.count for task in tw.tasks(source, **settings))
            runs = {t: functools.partial(tw.compile(source, target=t, **settings).run, feed) for t in TARGETS.values()}
            seconds, ratios = ratios_in_turns(runs, options.rounds)
            rates = [operations / seconds / ratio for ratio in ratios.values()]
            print_row(name, threads, *(f"{r / 1e9:.0f} ({r / peak:.0%})" for r, peak in zip(rates, peaks, strict=True)))


if __name__ == "__main__":
    main()
