"""What a tuning run may spend and how it measures."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from tilewright.errors import UsageError
from tilewright.search.pool import COMPILE_SECONDS, WorkerPool
from tilewright.search.records import Record
from tilewright.search.strategies import check_strategy
from tilewright.search.task import Point, Task

DEFAULT_SECONDS = 60.0


@dataclass(frozen=True)
class Progress:
    fraction: float
    activity: str
    trials: int = 0
    speedup: float = 1.0


@dataclass
class Budget:
    """What tuning may spend.

    `seconds` and `trials` are totals. From `number` to `early_stopping` they are tvmc's flags of those names.
    """

    seconds: float | None = None
    trials: int | None = None
    number: int = 1
    repeat: int = 3
    timeout: float = 10.0
    min_repeat_ms: float = 0.0
    parallel: int | None = None
    early_stopping: int | None = None
    watcher: Callable[[Progress], None] = lambda progress: None
    strategy: str = "auto"
    seed: int = 0
    replay: str | None = None  # If given, only this trial is run, and nothing is recorded.
    spell_replay: Callable[[str], str] = "add replay={!r} to this call".format
    on_trial: Callable[[Task, Point, Record], None] = lambda task, point, record: None
    pool: WorkerPool | None = None  # Processes on this machine, unless one is given. The giver closes it.
    compile_timeout: float = COMPILE_SECONDS
    cooldown: float = 0.0  # Seconds of rest before each race.
    flush_bytes: int = 0  # Read before each sample, to push the kernel's data out of the caches.
    started: float = field(default_factory=time.monotonic)

    def __post_init__(self) -> None:
        for name, kind in (("seconds", int | float), ("trials", int)):
            value = getattr(self, name)
            if value is not None and not (isinstance(value, kind) and 0 < value < float("inf")):
                raise UsageError(f"{name} must be a positive number, not {value!r}")
        check_strategy(self.strategy)
        if self.seconds is None and self.trials is None:
            self.seconds = DEFAULT_SECONDS

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self.started

    @property
    def remaining(self) -> float:
        return self.seconds - self.elapsed if self.seconds else math.inf

    def share(self, fraction: float, most: float) -> float:
        return min(most, fraction * self.seconds) if self.seconds else most / 2

    def report(self, activity: str, trials: int = 0, speedup: float = 1.0) -> None:
        spent = max(self.elapsed / self.seconds if self.seconds else 0, trials / self.trials if self.trials else 0)
        self.watcher(Progress(min(spent, 1.0), activity, trials, speedup))
