"""The search strategies at equal trials, on a matmul template with over 10,000 points."""

import math
import statistics

import numpy as np
from common import geometric_mean, parser, print_header, print_row, ratios_in_turns

import tilewright as tw
from tilewright import te
from tilewright.driver.tuning.budget import Budget
from tilewright.driver.tuning.measuring import tune_kernels
from tilewright.search.lookup import choose
from tilewright.search.records import RecordStore
from tilewright.search.templates import TemplateTask
from tilewright.target import host_target

SIZE = 192


def matmul(knobs):
    A, B, k = te.placeholder((SIZE, SIZE), name="A"), te.placeholder((SIZE, SIZE), name="B"), te.reduce_axis((0, SIZE))
    C = te.compute((SIZE, SIZE), lambda i, j: te.sum(A[i, k] * B[k, j], axis=k), name="C")
    s = te.create_schedule(C.op)
    i_outer, i_inner = knobs.split("i", s[C], C.op.axis[0], filter=lambda size: size <= 24)
    j_outer, j_inner = knobs.split("j", s[C], C.op.axis[1])
    k_outer, k_inner = knobs.split("k", s[C], k)
    s[C].reorder(i_outer, j_outer, k_outer, k_inner, i_inner, j_inner)
    knobs.reorder("outer", s[C], i_outer, j_outer, k_outer)
    if knobs.choose("vectorize", [False, True]):
        s[C].vectorize(j_inner)
    if knobs.choose("unroll", [False, True]):
        s[C].unroll(i_inner)
    return s, [A, B, C]


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--trials", type=int, default=64)
    arguments.add_argument("--seeds", type=int, default=10)
    arguments.add_argument("--strategies", nargs="+", default=["random", "evolutionary", "learned"])
    options = arguments.parse_args()
    task = TemplateTask(matmul, host_target(), 1)
    print(f"{math.prod(map(len, task.default.offered.values()))} points, {options.trials} trials each")
    arrays = list(np.random.default_rng(0).standard_normal((3, SIZE, SIZE), np.float32))
    print_header("Seed", *(f"{name}, GFLOP/s" for name in options.strategies))
    table = []
    for seed in range(options.seeds):
        winners = {}
        for name in options.strategies:
            store = RecordStore(False)
            tune_kernels({task: {}}, store, Budget(trials=options.trials, strategy=name, seed=seed))
            best = choose(task, store)[0]
            kernel = tw.build(best.formula.arguments, best.schedule, threads=1)
            winners[name] = lambda kernel=kernel: kernel(*arrays)
        seconds, ratios = ratios_in_turns(winners, options.rounds, pause=0)
        table.append([2e-9 * SIZE**3 / seconds / ratio for ratio in ratios.values()])
        print_row(seed, *(f"{rate:.0f}" for rate in table[-1]))
    for name, average in (("median", statistics.median), ("geometric mean", geometric_mean)):
        print_row(name, *(f"{average(rates):.0f}" for rates in zip(*table, strict=True)))


if __name__ == "__main__":
    main()
