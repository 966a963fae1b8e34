"""Between tasks and records: writing a candidate down, and finding the one to build."""

from dataclasses import replace
from typing import Literal

from tilewright.errors import ScheduleError
from tilewright.lower.nests import resolve_nests
from tilewright.schedule import Schedule
from tilewright.search.records import Record, Store
from tilewright.search.task import Candidate, Task

Origin = Literal["tuned", "estimated", "borrowed", "default"]
BEST = "best"


def record_of(
    task: Task, candidate: Candidate, outcome: str, seconds: float | None, detail: str = "", measured: bool = True
) -> Record:
    return Record(
        task.family,
        task.key,
        task.target.instructions.name,
        task.target.cpu,
        task.threads,
        task.name,
        outcome,
        measured,
        seconds,
        candidate.variant,
        candidate.identity,
        list(task.expected_sizes.values()),
        candidate.choices,
        candidate.schedule.steps if outcome == BEST else [],
        detail,
    )


def related_records(task: Task, store: Store) -> list[Record]:
    instructions = task.target.instructions.name
    return [r for r in store.of_family(task.family) if r.instructions == instructions and r.variant in task.variants]


def is_exact(record: Record, task: Task) -> bool:
    return (record.formula, record.cpu, record.threads) == (task.key, task.target.cpu, task.threads)


def choose(task: Task, store: Store) -> tuple[Candidate, Origin]:
    """The latest winner under the exact key, else the nearest one's choices, else the default."""
    winners = [record for record in related_records(task, store) if record.outcome == BEST]
    winners = [record for record in winners if record.measured or is_exact(record, task)]
    if not winners:
        return task.default, "default"
    record = max(
        reversed(winners),
        key=lambda r: (r.measured, r.threads == task.threads, r.formula == task.key, r.cpu == task.target.cpu),
    )
    origin: Origin = "borrowed" if not is_exact(record, task) else "tuned" if record.measured else "estimated"
    if record.formula == task.key and record.threads == task.threads:
        formula = task.formula(record.variant)
        try:
            schedule = Schedule(formula.outputs).replay(record.steps)
            resolve_nests(schedule, formula.outputs, task.target)
            return Candidate(record.variant, formula, schedule, record.choices), origin
        except ScheduleError:
            origin = "borrowed"  # The steps no longer fit, but the choices behind them still mean something.
    return task.propose(record.variant, record.choices), origin


def with_knobs(task: Task, candidate: Candidate) -> Candidate:
    """A recorded candidate, with the options that the rules offer around it."""
    return replace(candidate, offered=candidate.offered or task.propose(candidate.variant, candidate.choices).offered)
