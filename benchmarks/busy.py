"""Two threads against one, on a quiet machine and on one with twice as many busy processes as cores."""

import argparse
import contextlib
import multiprocessing
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import onnx
from common import print_header, print_row
from models import load

import tilewright as tw
from tilewright.target.host import available_cores
from tilewright.tools.peers import RuntimeRunner

TURN_SECONDS = 0.5
runner = RuntimeRunner()


def call(method, *arguments):
    return getattr(runner, method)(*arguments)


def start_worker():
    """In the session of the busy processes, or Linux would give it as large a share as all of them together."""
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


@contextlib.contextmanager
def busy_processes(count):
    processes = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(count)]
    try:
        yield
    finally:
        for process in processes:
            process.kill()
            process.wait()


def mean_seconds(workers, rounds):
    """Means, since a median would hide the runs that were stopped."""
    times = {key: [] for key in workers}
    for _ in range(rounds):
        for key, worker in workers.items():
            time.sleep(0.1)
            times[key] += worker.submit(call, "turn", TURN_SECONDS).result()[0]
    return {key: sum(taken) / len(taken) for key, taken in times.items()}


def main():
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("names", nargs="*", default=["mobilenetv2", "resnet18", "minilm"])
    arguments.add_argument("--rounds", type=int, default=6)
    options = arguments.parse_args()
    print_header("Model", "Busy processes", "One thread, ms", "Two threads", "Two over one", "ONNX Runtime's")
    for name in options.names:
        source, feed = load(name, 1)
        with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as cleanup:
            paths = {"tilewright": Path(folder, "model.tw"), "onnxruntime": Path(folder, "model.onnx")}
            shapes = {key: array.shape for key, array in feed.items()}
            tw.compile(source, shapes=shapes, threads=2, records=False).save(paths["tilewright"])
            onnx.save(source, paths["onnxruntime"])
            workers = {
                (runtime, threads): cleanup.enter_context(start_worker()) for runtime in paths for threads in (1, 2)
            }
            for (runtime, threads), worker in workers.items():
                worker.submit(call, "open", runtime, str(paths[runtime]), threads, feed).result()
            for count in (0, 2 * available_cores()):
                with busy_processes(count):
                    seconds = mean_seconds(workers, options.rounds)
                ours = (f"{seconds['tilewright', threads] * 1e3:.1f}" for threads in (1, 2))
                print_row(
                    name, count, *ours, *(f"{seconds[runtime, 2] / seconds[runtime, 1]:.2f}" for runtime in paths)
                )


if __name__ == "__main__":
    main()
