"""Chooses the schedule of each task from the tuning records."""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence

from tilewright.driver.collector import seldom_collecting
from tilewright.runtime.model import Model
from tilewright.search.coverage import Coverage
from tilewright.search.lookup import Origin, choose, why_missed
from tilewright.search.records import RecordsArgument, RecordStore
from tilewright.search.task import Candidate, Task

Selection = Mapping[Task, tuple[Candidate, Origin]]


class _LazySelection(Selection):
    """A selection that works out a task's default schedule only when asked, which a worker process can then do."""

    def __init__(self, chosen: dict[Task, tuple[Candidate, Origin] | None]) -> None:
        self._chosen = chosen

    def __getitem__(self, task: Task) -> tuple[Candidate, Origin]:
        choice = self._chosen[task] = self._chosen[task] or (task.default, "default")
        return choice

    def __iter__(self) -> Iterator[Task]:
        return iter(self._chosen)

    def __contains__(self, task: object) -> bool:
        return task in self._chosen

    def __len__(self) -> int:
        return len(self._chosen)


def best_origin(origins: Iterable[Origin]) -> Origin:
    """A kernel counts as tuned if any of its versions is, since only those that some input reaches can be."""
    return min(origins, key=("tuned", "borrowed", "estimated", "default").index, default="default")


def _recorded(wanted: Sequence[Task], store: RecordStore) -> dict[Task, tuple[Candidate, Origin] | None]:
    return {
        version: choose(version, store) if len(store) and store.winners(task.family) else None
        for task in wanted
        for version in task.versions
    }


def select_from(wanted: Sequence[Task], store: RecordStore) -> Selection:
    return _LazySelection(_recorded(wanted, store))


@seldom_collecting()
def select(wanted: Sequence[Task], records: RecordsArgument, require_tuned: bool = False) -> tuple[Selection, Coverage]:
    """The schedule of each task with its origin, and how many of them the records covered."""
    store = RecordStore(records, must_exist=True)
    chosen = _recorded(wanted, store)
    origins = {
        task: best_origin(choice[1] for version in task.versions if (choice := chosen[version]))
        for task in wanted
        if task.tunable
    }
    coverage = Coverage(
        (task.name, origin, why_missed(task, store) if origin == "default" else None)
        for task, origin in origins.items()
    )
    if require_tuned:
        coverage.require()
    return _LazySelection(chosen), coverage


def coverage_of(model: Model) -> Coverage:
    """The coverage of a built model. It comes from the kernels alone, since a model from the cache has no tasks."""
    return Coverage((kernel.name, kernel.origin, kernel.miss) for kernel in model.kernels if kernel.tunable)


def log_coverage(coverage: Coverage) -> None:
    counts = ", ".join(f"{count} {origin}" for origin, count in coverage.counts.items())
    for line in (f"schedules of the tunable kernels: {counts or 'none'}", *coverage.explain()):
        logging.getLogger("tilewright").info("%s", line)
