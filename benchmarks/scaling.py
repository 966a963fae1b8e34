"""The time and memory that compiling takes as a graph grows. Each size is compiled in a fresh process."""

import argparse
import multiprocessing
import os
import resource
import time

import numpy as np
from common import print_header, print_row
from onnx import TensorProto, helper, numpy_helper

import tilewright as tw

WIDTH = 32
KINDS = ("blocks", "chain", "fan")


def make_graph(kind, count, batch="batch"):
    """Residual blocks with a normalisation; one chain of elementwise nodes; or many branches that all stay live."""
    random, nodes, weights = np.random.default_rng(0), [], []

    def op(name, *inputs):
        nodes.append(helper.make_node(name, inputs, [f"v{len(nodes)}"]))
        return nodes[-1].output[0]

    def weight(*shape):
        weights.append(numpy_helper.from_array(random.standard_normal(shape, np.float32) / 8, f"w{len(weights)}"))
        return weights[-1].name

    x = "x"
    while len(nodes) < count:
        if kind == "blocks":
            inner = op("Relu", op("Add", op("MatMul", x, weight(WIDTH, WIDTH)), weight(WIDTH)))
            x = op("LayerNormalization", op("Add", x, inner), weight(WIDTH))
        elif kind == "chain":
            x = op("Tanh", op("Add", x, weight(WIDTH)))
        else:
            for branch in [op("MatMul", "x", weight(WIDTH, WIDTH)) for _ in range(count // 2)]:
                x = op("Add", x, branch)
    ports = [[helper.make_tensor_value_info(name, TensorProto.FLOAT, [batch, WIDTH])] for name in ("x", x)]
    return helper.make_model(
        helper.make_graph(nodes, kind, *ports, weights), opset_imports=[helper.make_opsetid("", 18)]
    )


def measure(kind, count, batch):
    """The seconds, and the MiB by which the peak grew, after a small graph has paid for the imports."""
    os.environ["TILEWRIGHT_CACHE_MB"] = "0"
    tw.compile(make_graph(kind, 10, batch), records=False)
    model = make_graph(kind, count, batch)
    before, start = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.process_time()
    tw.compile(model, records=False)(np.ones((4, WIDTH), np.float32))
    return time.process_time() - start, (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1024


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="*", default=KINDS)
    parser.add_argument("--nodes", type=int, nargs="+", default=[1000, 10000])
    options = parser.parse_args()
    print_header("Graph", "Batch", "Nodes", "CPU seconds", "MiB", "ms a node", "KiB a node")
    for kind in options.kinds:
        for batch in (4, "batch"):
            for count in options.nodes:
                with multiprocessing.get_context("spawn").Pool(1) as pool:
                    seconds, memory = pool.apply(measure, (kind, count, batch))
                each = f"{seconds / count * 1e3:.2f}", f"{memory / count * 1024:.0f}"
                print_row(kind, "open" if batch == "batch" else batch, count, f"{seconds:.1f}", f"{memory:.0f}", *each)


if __name__ == "__main__":
    main()
