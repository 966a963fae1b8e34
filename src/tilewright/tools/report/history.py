"""The course of tuning, read back from its records."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from tilewright.search.records import BEST, Record
from tilewright.search.task import Task

_LONGEST_PAUSE = 120  # Seconds. A longer gap lies between two runs, and is not counted.


@dataclass(frozen=True)
class Moment:
    """A trial. `best` is the time of all the tasks so far, and `tried` what it would be with this trial's schedule."""

    elapsed: float
    best: float
    tried: float


def course(trials: Mapping[Task, Sequence[Record]]) -> list[Moment]:
    """A task counts at its first measured time until then. Undated records are taken to be a second apart."""
    timed = {task: [r for r in records if r.seconds and 0 < r.seconds < math.inf] for task, records in trials.items()}
    best = {task: records[0].seconds or 0.0 for task, records in timed.items() if records}
    events = [
        (task, record)
        for task, records in timed.items()
        for record in records
        # The schedule that tuning began with is recorded again when it wins in the whole model, on another scale.
        if record is records[0] or record.identity != records[0].identity
    ]
    events.sort(key=lambda event: event[1].time or 0)
    moments: list[Moment] = []
    elapsed, previous = 0.0, None
    for task, record in events:
        gap = record.time - previous if record.time and previous else math.inf
        elapsed, previous = elapsed + (gap if gap < _LONGEST_PAUSE else bool(moments)), record.time
        seconds = record.seconds or 0.0
        if record.outcome == BEST:
            best[task] = min(best[task], seconds)
        total = sum(own * other.count for other, own in best.items())
        moments.append(Moment(elapsed, total, total + (seconds - best[task]) * task.count))
    return moments
