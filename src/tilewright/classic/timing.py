"""`time_evaluator` and its result."""

import functools
import math
import statistics
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tilewright.driver.ignored import warn_ignored
from tilewright.runtime.arrays import as_array
from tilewright.runtime.kernel import Kernel
from tilewright.runtime.runner import Runner


class BenchmarkResult:
    """The times of a function. `results` holds the seconds for one run, once for each repeat."""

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


def benchmark(runner: Runner, number: int, repeat: int, min_repeat_ms: float | None) -> BenchmarkResult:
    runner()
    results: list[float] = []
    runs, least = max(number, 1), (min_repeat_ms or 0) / 1000
    while len(results) < max(repeat, 1):
        seconds = max(runner.sample(runs), 1e-9)
        if seconds * runs >= least:
            results.append(seconds)
        else:
            runs = math.ceil(1.1 * least / seconds)
    return BenchmarkResult(results)


def timer(function: Callable[..., Any], number: int, repeat: int, min_repeat_ms: float | None) -> Any:
    return lambda *arguments: benchmark(Runner(functools.partial(function, *arguments)), number, repeat, min_repeat_ms)


def runner_of(function: Callable[..., Any], values: Sequence[Any], written: Sequence[int]) -> Runner:
    """The runner that times a function. A kernel's is its back end's, which leaves out any copies to a device."""
    if not isinstance(function, Kernel):
        return Runner(functools.partial(function, *values))
    function(*values)  # It checks the arrays.
    executable = function._executable
    return executable.runner(list(map(as_array, values, executable.program.inputs)), written)
