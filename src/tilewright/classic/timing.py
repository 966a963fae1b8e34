"""`time_evaluator` and its result."""

import math
import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tilewright.driver.ignored import warn_ignored
from tilewright.runtime.arrays import as_array
from tilewright.runtime.kernel import Kernel
from tilewright.search.gpu_timing import GpuRunner


class BenchmarkResult:
    """`results` holds the seconds for one run, once for each repeat."""

    def __init__(self, results: Sequence[float]) -> None:
        self.results = tuple(results)
        self.mean, self.median = statistics.fmean(results), statistics.median(results)
        self.min, self.max, self.std = min(results), max(results), statistics.pstdev(results)

    def __repr__(self) -> str:
        figures = (f"{name} {1e3 * getattr(self, name):.4f}" for name in ("mean", "median", "min", "max", "std"))
        return f"Time of one run in ms: {', '.join(figures)}"


def ignore_pacing(options: Mapping[str, Any]) -> None:
    given = {name: value or None for name, value in options.items()}
    warn_ignored("timing", "it takes only number, repeat and min_repeat_ms", **given)


def timer(function: Callable[..., Any], number: int, repeat: int, min_repeat_ms: float | None) -> Any:
    def measure(*arguments: Any) -> BenchmarkResult:
        function(*arguments)
        results: list[float] = []
        runs, least = max(number, 1), (min_repeat_ms or 0) / 1000
        while len(results) < max(repeat, 1):
            start = time.perf_counter()
            for _ in range(runs):
                function(*arguments)
            seconds = time.perf_counter() - start
            if seconds >= least:
                results.append(seconds / runs)
            else:
                runs = math.ceil(1.1 * runs * least / max(seconds, 1e-7))
        return BenchmarkResult(results)

    return measure


def time_on_gpu(
    kernel: Kernel, values: Sequence[Any], number: int, repeat: int, min_repeat_ms: float
) -> BenchmarkResult:
    """By the GPU's own clock, without the copies that each call makes."""
    kernel(*values)
    program = kernel._executable.program
    runner = GpuRunner(program, list(map(as_array, values, program.inputs)), None, 0)
    if min_repeat_ms:
        number = max(number, math.ceil(min_repeat_ms / 1000 / max(runner.sample(number), 1e-7)))
    return BenchmarkResult([runner.sample(number) for _ in range(max(repeat, 1))])
