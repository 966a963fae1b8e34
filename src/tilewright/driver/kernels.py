"""Builds the kernel of each task: schedules, lowers, emits and compiles it, in worker processes if there are many."""

from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any

from tilewright.backends import backend_of
from tilewright.backends.bands import Band
from tilewright.codegen.draft import Source
from tilewright.driver.forking import attempt_in_workers, worker_count
from tilewright.driver.selection import Selection, best_origin
from tilewright.errors import CompileError, ScheduleError
from tilewright.lower import Lowered
from tilewright.schedule import Schedule
from tilewright.search.lookup import Origin
from tilewright.search.task import Candidate, Task
from tilewright.tensor import Tensor

_EFFORT_PER_WORKER = 12  # For less, forking costs more than it saves.


@dataclass(frozen=True)
class TaskKernel:
    """A version of a task's kernel, as plain data. Its function takes `arguments`, `constants`, `symbols`."""

    function: str
    origin: Origin
    variant: str
    steps: list[Any]
    arguments: tuple[int, ...]  # Positions among the formula's arguments.
    constants: tuple[tuple[int, int], ...]  # A stage's position in the schedule, and a tensor's in the stage.
    symbols: tuple[int, ...]  # Positions among the symbols of the task's definition.
    source: Source
    forms: dict[str, str]  # What people may read, beside the source.
    bands: tuple[Band, ...]  # Of the task's rows, that it is called for.
    code: bytes | None = None  # The object file, if it has been compiled.

    def constant_tensors(self, task: Task) -> list[Tensor]:
        """What it reads in place of the task's weights. Its schedule made some, so that is replayed."""
        if not self.constants:
            return []
        stages = Schedule(task.formula(self.variant).outputs).replay(self.steps).stages
        return [stages[stage].tensors[at] for stage, at in self.constants]


def lower_task(task: Task, candidate: Candidate, name: str) -> Lowered:
    return backend_of(task.target).lower(candidate.formula, candidate.schedule, task.target, name)


def distinct_versions(task: Task, selection: Selection, position: int) -> dict[str, tuple[Candidate, tuple[Band, ...]]]:
    """A task's different schedules, each with the bands that use it, by the name of its function. Its own is first."""
    alike: dict[str, list[Task]] = {}
    for version in _selected(task, selection):
        alike.setdefault(selection[version][0].identity, []).append(version)
    return {
        f"kernel{position}" + f"_{at}" * bool(at): (selection[group[0]][0], tuple(version.band for version in group))
        for at, group in enumerate(alike.values())
    }


def _selected(task: Task, selection: Selection) -> list[Task]:
    """The versions that have a schedule. The task's own serves for any others."""
    return [version for version in task.versions if version in selection]


def _write(task: Task, name: str, candidate: Candidate, bands: tuple[Band, ...], origin: Origin) -> TaskKernel:
    formula, schedule = candidate.formula, candidate.schedule
    try:
        lowered = lower_task(task, candidate, name)
        source = backend_of(task.target).emit(lowered.function, task.target)
    except (ScheduleError, CompileError) as error:
        raise CompileError(f"the kernel {task.name!r} cannot be built: {error}") from None
    arguments = {tensor: at for at, tensor in enumerate(formula.arguments)}
    symbols = {symbol: at for at, symbol in enumerate(task.formula().symbols)}
    return TaskKernel(
        lowered.function.name,
        origin,
        candidate.variant,
        schedule.steps,
        tuple(arguments[tensor] for tensor in lowered.arguments),
        tuple((schedule.stages.index(schedule[t]), schedule[t].tensors.index(t)) for t in lowered.constants),
        tuple(symbols[symbol] for symbol in lowered.function.sizes),
        source,
        {"loops": repr(lowered.outline), "schedule": schedule.to_python()},
        bands,
    )


def _effort(task: Task) -> int:
    """Roughly how long it takes to build, where an elementwise kernel takes one."""
    return (2 + 2 * len(task.variants)) * len(task.versions) if task.tunable else 1


def build_kernels(
    tasks: Sequence[Task], selection: Selection, built: dict[Task, tuple[str, list[TaskKernel]]], compiled: bool
) -> Generator[tuple[Task, list[TaskKernel]], None, None]:
    """Each task with its kernel's versions, in any order. Only workers compile, if that is asked for.

    `built` keeps each task's last kernels, under the identities of their candidates.
    """
    positions = {task: at for at, task in enumerate(tasks)}

    def identity(task: Task) -> str:
        return " ".join(selection[version][0].identity for version in _selected(task, selection))

    def origin(task: Task) -> Origin:
        return best_origin(selection[version][1] for version in _selected(task, selection))

    def write(task: Task) -> tuple[str, list[TaskKernel]]:
        versions = distinct_versions(task, selection, positions[task])
        return identity(task), [_write(task, name, *version, origin(task)) for name, version in versions.items()]

    def write_and_compile(task: Task) -> tuple[str, list[TaskKernel]]:
        (key, kernels), backend = write(task), backend_of(task.target)
        return key, [replace(kernel, code=backend.compile(kernel.source, task.target)) for kernel in kernels]

    missing = dict.fromkeys(task for task in tasks if task not in built or built[task][0] != identity(task))
    for task in (task for task in tasks if task not in missing):
        yield task, [replace(kernel, origin=origin(task)) for kernel in built[task][1]]
    workers = worker_count(min(len(missing), sum(map(_effort, missing)) // _EFFORT_PER_WORKER))
    longest_first = sorted(missing, key=_effort, reverse=True)
    with closing(attempt_in_workers(write_and_compile if compiled else write, longest_first, workers)) as results:
        for task, built[task] in results:
            del missing[task]
            yield task, built[task][1]
    for task in missing:
        built[task] = write(task)
        yield task, built[task][1]
