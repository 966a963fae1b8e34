"""Builders and runners as options of the one tuner, and the one way in which both tuning systems call it."""

import contextlib
import os
import time
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

from tilewright.classic.logs import MeasureResult, result_of
from tilewright.driver.ignored import unless, warn_ignored, warn_once
from tilewright.driver.tuning.budget import Budget
from tilewright.driver.tuning.estimating import estimate_only
from tilewright.driver.tuning.measuring import Given, tune_kernels
from tilewright.driver.tuning.result import describe_times
from tilewright.errors import ExecutionError, ScheduleError, TilewrightWarning
from tilewright.search.cluster import open_cluster
from tilewright.search.lookup import choose, record_of
from tilewright.search.pool import COMPILE_SECONDS
from tilewright.search.records import BEST, Record, RecordStore
from tilewright.search.task import Point, Task
from tilewright.target import host_target
from tilewright.target.host import why_cannot_time

_MOST_TO_FLUSH = 512 << 20
# What the old search algorithms' settings were by default, or in their tutorials.
_USUAL_SETTINGS: dict[str, tuple[Any, ...]] = {
    "adaptive_training": (False,),
    "feature_type": ("itervar", "knob", "curve"),
    "loss_type": ("reg", "rank", "rank-binary"),
    "min_seed_records": (0, 500),
    "plan_size": (64,),
    "pop_size": (50, 100),
    "strategy": ("gradient",),
    "verbose": (0, 1),
}


def ignore_search_settings(owner: str, unnamed: Sequence[Any], named: Mapping[str, Any]) -> None:
    unusual = {name: unless(value, *_USUAL_SETTINGS.get(name, ())) for name, value in named.items()}
    why = "there is one tuner, and the old search algorithms' settings do not apply to it"
    warn_ignored(owner, why, **{"further arguments": tuple(unnamed) or None, **unusual})


class LocalBuilder:
    def __init__(
        self, timeout: float = COMPILE_SECONDS, n_parallel: int | None = None, *args: Any, **build_options: Any
    ) -> None:
        given = dict(zip(("build_kwargs", "build_func", "do_fork", "runtime"), args, strict=False)) | build_options
        unusual = {name: unless(value, "default") or None for name, value in given.items()}
        warn_ignored("LocalBuilder", "candidates are always compiled by the tuner's own workers", **unusual)
        self.timeout, self.n_parallel = timeout, n_parallel


@dataclass
class LocalRunner:
    """The options for timing.

    `ref_input` lists the arrays to measure with. Counts shrink if they would not fit in the time.
    """

    timeout: float = 10
    number: int = 4
    repeat: int = 3
    min_repeat_ms: float = 0
    cooldown_interval: float = 0
    enable_cpu_cache_flush: bool = False
    module_loader: Any = None
    device: int = 0
    ref_input: Any = None

    def __post_init__(self) -> None:
        why = "candidates run in the tuner's own worker, on the first device"
        warn_ignored("LocalRunner", why, module_loader=self.module_loader, device=unless(self.device, 0))


class RPCRunner(LocalRunner):
    """Measures on the Ray cluster that TILEWRIGHT_RAY names, or else here. The tracker is never contacted."""

    def __init__(self, key: str, host: str = "", port: int = 0, priority: int = 1, *args: Any, **options: Any) -> None:
        del host, port, priority  # They are the tracker's, and so is n_parallel.
        given = dict(zip(self._POSITIONAL, args, strict=False)) | options
        super().__init__(**{name: value for name, value in given.items() if name != "n_parallel"})
        self.cluster = os.environ.get("TILEWRIGHT_RAY")
        if not self.cluster:
            warn_once(f"RPCRunner measures on this machine, not on {key!r}; to use a Ray cluster, set TILEWRIGHT_RAY")

    _POSITIONAL: ClassVar[tuple[str, ...]] = (
        "timeout",
        "n_parallel",
        "number",
        "repeat",
        "min_repeat_ms",
        "cooldown_interval",
    )


def budget_of(builder: Any, runner: Any, trials: int, early_stopping: float | None, strategy: str) -> Budget:
    """The budget that classic options describe. The builder and the runner may each be "local"."""
    runner = LocalRunner() if isinstance(runner, str) else runner
    flush = getattr(runner, "enable_cpu_cache_flush", False)
    host = host_target()
    return Budget(
        trials=int(trials),
        number=runner.number,
        repeat=runner.repeat,
        timeout=runner.timeout,
        min_repeat_ms=runner.min_repeat_ms,
        parallel=getattr(builder, "n_parallel", None),
        early_stopping=int(early_stopping) if early_stopping and 0 < early_stopping < trials else None,
        strategy=strategy,
        compile_timeout=getattr(builder, "timeout", COMPILE_SECONDS),
        cooldown=getattr(runner, "cooldown_interval", 0),
        flush_bytes=min(2 * (host.l2_cache + host.l3_cache), _MOST_TO_FLUSH) if flush else 0,
    )


def run_trials(
    tasks: Mapping[Task, Given],
    store: RecordStore,
    budget: Budget,
    report: Callable[[Task, Point, Record, MeasureResult], None],
    runner: Any,
) -> Sequence[str]:
    """Returns the tuner's notes, the last of which is what it gained.

    Failed trials never raise. Where the code cannot run, each task's best by estimate is reported.
    """
    last = time.monotonic()

    def on_trial(task: Task, point: Point, record: Record) -> None:
        nonlocal last
        report(task, point, record, result_of(record, time.monotonic() - last))
        last = time.monotonic()

    budget.on_trial = on_trial
    first, cluster = next(iter(tasks)), getattr(runner, "cluster", None)
    try:
        if not cluster and (reason := why_cannot_time(first.target)):
            note = estimate_only(list(tasks), store, reason, budget).notes[0]
            warnings.warn(note, TilewrightWarning, stacklevel=3)
            for task in tasks:
                best = choose(task, store)[0]
                on_trial(task, best, record_of(task, best, BEST, None, measured=False))
        else:
            with open_cluster(cluster, first.target, first.threads) if cluster else contextlib.nullcontext() as pool:
                result = tune_kernels(tasks, store, replace(budget, pool=pool))
            times = describe_times(result)
            # A note's later lines say how to replay a trial, which these interfaces cannot.
            return [note.splitlines()[0] for note in result.notes] + ([f"default -> tuned: {times}"] if times else [])
    except (ExecutionError, ScheduleError) as error:
        warnings.warn(str(error), TilewrightWarning, stacklevel=3)
    return ()
