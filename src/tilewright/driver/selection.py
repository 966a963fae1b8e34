"""Chooses the schedule of each task from the tuning records."""

import logging
from collections.abc import Mapping, Sequence

from tilewright.driver.collector import seldom_collecting
from tilewright.runtime.model import Model
from tilewright.search.coverage import Coverage
from tilewright.search.lookup import Origin, choose, why_missed
from tilewright.search.records import RecordsArgument, RecordStore
from tilewright.search.task import Candidate, Task

Selection = Mapping[Task, tuple[Candidate, Origin]]


@seldom_collecting()
def select(wanted: Sequence[Task], records: RecordsArgument, require_tuned: bool = False) -> tuple[Selection, Coverage]:
    store = RecordStore(records, must_exist=True)
    selection = {task: choose(task, store) for task in wanted}
    coverage = Coverage(
        (task.name, origin, why_missed(task, store) if origin == "default" else None)
        for task, (_, origin) in selection.items()
        if task.tunable
    )
    if require_tuned:
        coverage.require()
    return selection, coverage


def coverage_of(model: Model) -> Coverage:
    """From the kernels alone, since a model from the cache has no tasks."""
    return Coverage((kernel.name, kernel.origin, kernel.miss) for kernel in model.kernels if kernel.tunable)


def log_coverage(coverage: Coverage) -> None:
    counts = ", ".join(f"{count} {origin}" for origin, count in coverage.counts.items())
    for line in (f"schedules of the tunable kernels: {counts or 'none'}", *coverage.explain()):
        logging.getLogger("tilewright").info("%s", line)
