"""The time and memory that compiling takes as a graph grows deeper or wider. Each is compiled in a fresh process."""

import argparse
import multiprocessing
import os
import resource
import sys
import time
import timeit
from pathlib import Path

from common import print_header, print_row

import tilewright as tw

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.large_graphs import DEEP, KINDS, large_graph


def measure(kind, count, batch):
    """The seconds, the MiB by which the peak grew, and a run's seconds. A small graph has paid for the imports."""
    os.environ["TILEWRIGHT_CACHE_MB"] = "0"
    tw.compile(large_graph(kind, 10, batch)[0], records=False)
    model, feed = large_graph(kind, count, batch)
    before, start = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.process_time()
    compiled = tw.compile(model, records=False)
    compiled.run(feed)
    seconds, memory = time.process_time() - start, (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1024
    return seconds, memory, min(timeit.repeat(lambda: compiled.run(feed), number=1, repeat=10))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="*", default=KINDS, help=f"any of {', '.join(KINDS)}")
    parser.add_argument("--nodes", type=int, nargs="+", default=[1000, 10000], help="of the deep graphs")
    parser.add_argument("--widths", type=int, nargs="+", default=[250, 1000], help="inputs or outputs of the wide ones")
    options = parser.parse_args()
    print_header("Graph", "Batch", "Nodes or width", "CPU seconds", "MiB", "ms each", "KiB each", "ms to run")
    for kind in options.kinds:
        for batch in (4, "batch"):
            for count in options.nodes if kind in DEEP else options.widths:
                with multiprocessing.get_context("spawn").Pool(1) as pool:
                    seconds, memory, run = pool.apply(measure, (kind, count, batch))
                each = f"{seconds / count * 1e3:.2f}", f"{memory / count * 1024:.0f}"
                totals = f"{seconds:.1f}", f"{memory:.0f}"
                print_row(kind, "open" if batch == "batch" else batch, count, *totals, *each, f"{run * 1e3:.2f}")


if __name__ == "__main__":
    main()
