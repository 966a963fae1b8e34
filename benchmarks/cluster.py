"""What a trial costs the driver of a Ray cluster, and so how many nodes one driver could feed.

Four nodes of one CPU each run on loopback. The trials between two counts give the cost of a further one, apart from
what each task costs once. Processor time is counted, since the nodes share this machine's cores.
"""

import argparse
import tempfile
import time

from common import print_header, print_row

import tilewright as tw
from tilewright.driver.options import Options
from tilewright.driver.tuning.budget import Budget
from tilewright.driver.tuning.measuring import tune_kernels
from tilewright.search.cluster import open_cluster
from tilewright.search.cluster.connection import on_loopback
from tilewright.search.records import RecordStore

NODES = 4


def nodes_seconds():
    """The processor time of the processes that build and time candidates."""
    import psutil

    processes = psutil.Process().children(recursive=True)
    return sum(sum(each.cpu_times()[:2]) for each in processes if "Stopwatch" in each.cmdline())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", default="zoo:mobilenetv2")
    parser.add_argument("--tasks", type=int, default=4)
    parser.add_argument("--trials", type=int, nargs=2, default=[40, 240])
    options, target = parser.parse_args(), Options.parse(threads=1).target
    with tempfile.TemporaryDirectory() as folder:
        with on_loopback(folder):
            from ray.cluster_utils import Cluster

            small = {"object_store_memory": 200 << 20, "include_dashboard": False}
            cluster = Cluster(initialize_head=True, head_node_args={"num_cpus": 0, **small})
            for _ in range(NODES):
                cluster.add_node(num_cpus=1, **small)
        marks = {}

        def note(*_):
            note.count += 1
            if note.count in options.trials:
                marks[note.count] = time.process_time(), nodes_seconds()

        note.count = 0
        with open_cluster(cluster.address, target, 1) as pool:
            tasks = {task: {} for task in tw.tasks(options.model, threads=1)[1 : 1 + options.tasks]}
            tune_kernels(
                tasks, RecordStore(f"{folder}/records"), Budget(trials=options.trials[1], pool=pool, on_trial=note)
            )
        cluster.shutdown()
    driver, node = ((b - a) / (options.trials[1] - options.trials[0]) for a, b in zip(*marks.values(), strict=True))
    print_header("Model", "The driver's ms a trial", "A node's", "Nodes for one driver")
    print_row(options.model, f"{driver * 1e3:.1f}", f"{node * 1e3:.0f}", int(node / driver))


if __name__ == "__main__":
    main()
