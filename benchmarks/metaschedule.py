"""TVM's MetaSchedule after 256 trials, against Tilewright after a twentieth of the time that those took.

TVM needs an environment of its own:

    pip install apache-tvm==0.27.* apache-tvm-ffi==0.1.14.post1 xgboost psutil cloudpickle
"""

import json
import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import metaschedule_side as side
import numpy as np
from common import parser, print_header, print_row

import tilewright as tw
from tilewright import te
from tilewright.runtime.arrays import aligned_bytes


def aligned(array):
    """As TVM's own arrays are."""
    copy = aligned_bytes(array.nbytes).view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def compare(name, threads, options):
    reading, writing = os.pipe()
    command = [options.python, side.__file__, name, str(threads), str(options.trials), str(writing)]
    environment = os.environ | {"TVM_NUM_THREADS": str(threads), "PYTHONPATH": ""}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.DEVNULL, "pass_fds": [writing], "text": True}
    with subprocess.Popen(command, env=environment, **pipes) as tvm, open(reading) as replies:
        os.close(writing)
        their_seconds, norm = json.loads(replies.readline())
        tensors, start = side.FORMULAS[name](te), time.monotonic()
        with tempfile.TemporaryDirectory() as folder:
            settings = {"threads": threads, "records": Path(folder, "records.jsonl")}
            trials = tw.tune(tensors, seconds=0.95 * their_seconds / 20, **settings).trials
            our_seconds, kernel = time.monotonic() - start, tw.build(tensors, **settings)
        arrays = list(map(aligned, side.arrays_for(tensors)))
        pairs = []
        for _ in range(options.rounds):
            ours = side.turn(lambda: kernel(*arrays))
            print(file=tvm.stdin, flush=True)
            pairs.append((ours, float(replies.readline())))
    assert np.isclose(np.linalg.norm(arrays[-1]), norm, rtol=1e-4), "the two disagree"
    times = (f"{statistics.median(column) * 1e3:.3f}" for column in zip(*pairs, strict=True))
    speed = statistics.median(theirs / ours for ours, theirs in pairs)
    print_row(name, threads, f"{our_seconds:.1f} ({trials})", f"{their_seconds:.0f}", *times, f"{speed:.2f}×")


def main():
    arguments = parser(__doc__)
    arguments.add_argument("python", help="of the environment that has TVM")
    arguments.add_argument("names", nargs="*", default=list(side.FORMULAS))
    arguments.add_argument("--trials", type=int, default=256)
    arguments.set_defaults(threads=[2])
    options = arguments.parse_args()
    print_header("Kernel", "Threads", "Our tuning, s (trials)", "Its tuning, s", "Ours, ms", "MetaSchedule", "Speed")
    for name in options.names:
        for threads in options.threads:
            compare(name, threads, options)


if __name__ == "__main__":
    main()
