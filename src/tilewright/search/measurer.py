"""What all the tuners of one run share: the pool, the store, the clock, and the tally of trials."""

from __future__ import annotations

import math
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from urllib.parse import parse_qsl, urlencode

from tilewright.errors import UsageError
from tilewright.search.lookup import record_of
from tilewright.search.pool import COMPILE_SECONDS, WorkerPool
from tilewright.search.records import BEST, Record, RecordStore
from tilewright.search.stopwatch import Pacing
from tilewright.search.task import Point, Task

SLOWER = "slower"
_DETAIL = 300  # Characters of a failure's message that are kept.


@dataclass(frozen=True)
class Failure:
    """One example of a cause. Passing `replay` to `tune`, with the same other arguments, runs that trial again."""

    task: str
    detail: str
    replay: str


def replay_code(task: Task, point: Point) -> str:
    return urlencode([(task.name, point.variant), *point.choices.items()], safe=":")


def parse_replay_code(code: str) -> tuple[str, str, dict[str, str]]:
    """The task's name, the variant and the choices."""
    pairs = parse_qsl(code, keep_blank_values=True) if isinstance(code, str) and "=" in code else []
    if not pairs:
        raise UsageError(f"cannot replay {code!r}; copy the code from a summary of failed trials")
    return *pairs[0], dict(pairs[1:])


@dataclass
class Measurer:
    pool: WorkerPool
    store: RecordStore
    pacing: Pacing
    timeout: float
    strategy: str = "auto"
    seed: int = 0
    cold_bytes: int = 0
    compile_timeout: float = COMPILE_SECONDS
    deadline: float = math.inf  # On the monotonic clock: no trial starts after it.
    reserve: Callable[[], float] = lambda: 0.0  # Seconds by which the deadline is brought forward.
    grace: float = math.inf  # Seconds after the deadline at which a trial that hangs is given up.
    on_trial: Callable[[Task, Point, Record], None] = lambda task, point, record: None
    trials: int = 0
    shortened: bool = False
    failures: Counter[str] = field(default_factory=Counter)
    examples: dict[str, Failure] = field(default_factory=dict)

    def out_of_time(self) -> bool:
        return time.monotonic() > self.deadline - self.reserve()

    def patience(self, wanted: float, least: float) -> float:
        """Seconds to wait for a trial: fewer than `wanted` if the budget is nearly spent, but never under `least`."""
        return min(wanted, max(least, self.deadline + self.grace - time.monotonic()))

    def note(self, task: Task, point: Point, outcome: str, seconds: float | None, detail: str = "") -> None:
        self.trials += 1
        if outcome not in (BEST, SLOWER):
            self.failures[outcome] += 1
            self.examples.setdefault(outcome, Failure(task.name, detail, replay_code(task, point)))
        record = record_of(task, point, outcome, seconds, detail[:_DETAIL])
        self.store.add(record)
        self.on_trial(task, point, record)
