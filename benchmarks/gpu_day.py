"""The first ten minutes on a machine with an NVIDIA GPU: the tests, then the benchmarks, as a page for the docs.

It runs from a source tree, with nothing installed but the dependencies. Each step is a process with its share of the
time, so one that fails or hangs costs only its own row.
"""

import argparse
import importlib.util
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
TESTS = ("tests/runtime/test_cuda.py", "tests/runtime/test_opencl.py", "tests/codegen/gpu")
FOR_TESTS = 0.35  # Of the time.
STARTING_SECONDS = 20  # That a benchmark needs beside its tuning.


def step(seconds, *arguments):
    """What a Python command printed, and why it failed if it did."""
    path = os.pathsep.join(filter(None, [str(ROOT / "src"), os.environ.get("PYTHONPATH")]))
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, "start_new_session": True}
    with subprocess.Popen(
        [sys.executable, *arguments], cwd=ROOT, env=os.environ | {"PYTHONPATH": path}, **options
    ) as run:
        try:
            printed, errors = run.communicate(timeout=seconds)
        except subprocess.TimeoutExpired:
            os.killpg(run.pid, signal.SIGKILL)
            return run.communicate()[0], f"stopped after {seconds:.0f} s"
    return printed, "".join(
        errors.strip().splitlines()[-1:]
    ) or f"exit status {run.returncode}" if run.returncode else ""


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("page", type=Path, help="where to write the results, as they come")
    parser.add_argument("--minutes", type=float, default=9.5)
    options = parser.parse_args()
    seconds = 60 * options.minutes
    deadline = time.monotonic() + seconds
    with options.page.open("w", encoding="utf-8", buffering=1) as page:

        def write(text):
            for file in (page, sys.stdout):
                print(text, file=file, flush=True)

        workers = ["-n", str(min(8, os.cpu_count()))] if importlib.util.find_spec("xdist") else []
        flags = ["-q", "--gpu", "-m", "gpu or opencl", "--tb=line", "-p", "no:cacheprovider", *workers]
        printed, failure = step(FOR_TESTS * seconds, "-m", "pytest", *flags, *TESTS)
        write("\n".join(["## Tests", "", "```text", *printed.splitlines()[-40:], failure, "```", "", "## Speed", ""]))

        names, failure = step(deadline - time.monotonic(), "benchmarks/gpu.py", "--list")
        write(failure)
        cases = names.splitlines()
        for at, name in enumerate(cases):
            left = deadline - time.monotonic()
            share = left / (len(cases) - at)
            tuning = max(0, int(share - STARTING_SECONDS))
            command = "benchmarks/gpu.py", "--case", str(at), "--seconds", str(tuning)
            printed, failure = step(min(left, 3 * share), *command) if left > 1 else ("", "there was no time left")
            write(
                printed.rstrip() + f"\n| {name} | {failure} |" * bool(failure) if printed else f"| {name} | {failure} |"
            )


if __name__ == "__main__":
    main()
