"""Tunes on a Ray cluster of four nodes on loopback, kills some, and prints what happened."""

import contextlib
import itertools
import json
import os
import sys
from pathlib import Path

import tilewright as tw
from tilewright import te
from tilewright.driver.options import Options
from tilewright.driver.tune import tune_within
from tilewright.driver.tuning.budget import Budget
from tilewright.search.cluster import open_cluster
from tilewright.search.cluster.connection import on_loopback
from tilewright.search.records import RecordStore
from tilewright.target import host_target, parse_target

OTHER_CPU = "import llvmlite.binding as llvm; llvm.get_host_cpu_name = lambda: 'another'"


def main(folder):
    with on_loopback(str(folder)):
        import ray
        from ray.cluster_utils import Cluster

        (folder / "sitecustomize.py").write_text(OTHER_CPU)
        disguise = {"PYTHONPATH": os.pathsep.join([str(folder), *filter(None, sys.path)])}
        small = {"object_store_memory": 100 << 20, "include_dashboard": False}
        cluster = Cluster(initialize_head=True, head_node_args={"num_cpus": 0, **small})
        first, second = (cluster.add_node(num_cpus=2, **small) for _ in range(2))
        other = cluster.add_node(num_cpus=1, env_vars=disguise, **small)
    names = {first.node_id: "first", second.node_id: "second", other.node_id: "other"}

    a, b, k = te.placeholder((96, 96)), te.placeholder((96, 96)), te.reduce_axis((0, 96))
    formula = [a, b, te.compute((96, 96), lambda i, j: te.sum(a[i, k] * b[k, j], k))]
    store, seen = RecordStore(folder / "records.jsonl"), {}

    def tune_and_kill(pool, victim, after):
        trials = itertools.count(1)

        def on_trial(*_):
            if next(trials) == after:
                (member,) = (member for member in pool.members if member.node == victim.node_id)
                cluster.remove_node(victim, allow_graceful=False)
                # A worker outlives its node for a moment, in which it could finish the few trials that are left.
                with contextlib.suppress(ray.exceptions.RayActorError):
                    while True:
                        ray.get(member.actor.ready.remote())

        return tune_within(Budget(trials=20, pool=pool, on_trial=on_trial), store, formula, Options.parse(threads=1))

    foreign = "x86_64" if host_target().instructions.architecture == "aarch64" else "aarch64"
    with open_cluster(cluster.address, host_target(), 1) as pool:
        try:
            with open_cluster(cluster.address, parse_target(f"llvm -mtriple={foreign}-linux-gnu"), 1):
                pass
        except tw.TilewrightError as error:
            seen["foreign"] = str(error)
        while pool.joining:
            pool.admit(1)
        seen["free_cpus"] = ray.available_resources().get("CPU", 0)
        result = tune_and_kill(pool, first, after=8)
        seen |= {method: sorted(names[node] for node in nodes) for method, nodes in pool.work.items()}
        seen |= {"trials": result.trials, "failures": result.failures, "summary": pool.summary()}
        seen["tuned"] = tw.build(formula, threads=1, records=store.path).tuned
        try:
            tune_and_kill(pool, second, after=1)
        except tw.TilewrightError as error:
            seen["all_lost"] = str(error)
    cluster.shutdown()
    print(json.dumps(seen))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
