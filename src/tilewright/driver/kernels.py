"""Builds the kernel of each task: schedules, lowers, emits and compiles it, in worker processes if there are many."""

from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any

from tilewright.backends import backend_of
from tilewright.codegen.draft import Source
from tilewright.driver.forking import attempt_in_workers, worker_count
from tilewright.driver.selection import Selection
from tilewright.errors import CompileError, ScheduleError
from tilewright.lower import Lowered
from tilewright.schedule import Schedule
from tilewright.search.lookup import Origin
from tilewright.search.task import Candidate, Task
from tilewright.tensor import Tensor

_EFFORT_PER_WORKER = 12  # For less, forking costs more than it saves.


@dataclass(frozen=True)
class TaskKernel:
    """A task's kernel as plain data, for a worker to send. Its function takes `arguments`, `constants`, `symbols`."""

    function: str
    origin: Origin
    variant: str
    steps: list[Any]
    arguments: tuple[int, ...]  # Positions among the formula's arguments.
    constants: tuple[tuple[int, int], ...]  # A stage's position in the schedule, and a tensor's in the stage.
    symbols: tuple[int, ...]  # Positions among the symbols of the task's definition.
    source: Source
    forms: dict[str, str]  # What people may read, beside the source.
    code: bytes | None = None  # The object file, if it has been compiled.

    def constant_tensors(self, task: Task) -> list[Tensor]:
        """What it reads in place of the task's weights. Its schedule made some, so that is replayed."""
        if not self.constants:
            return []
        stages = Schedule(task.formula(self.variant).outputs).replay(self.steps).stages
        return [stages[stage].tensors[at] for stage, at in self.constants]


def lower_task(task: Task, candidate: Candidate, position: int) -> Lowered:
    return backend_of(task.target).lower(candidate.formula, candidate.schedule, task.target, f"kernel{position}")


def _write(task: Task, position: int, candidate: Candidate, origin: Origin) -> TaskKernel:
    formula, schedule = candidate.formula, candidate.schedule
    try:
        lowered = lower_task(task, candidate, position)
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
    )


def _effort(task: Task) -> int:
    """Roughly how long it takes to build, where an elementwise kernel takes one."""
    return 2 + 2 * len(task.variants) if task.tunable else 1


def build_kernels(
    tasks: Sequence[Task], selection: Selection, built: dict[Task, tuple[str, TaskKernel]], compiled: bool
) -> Generator[tuple[Task, TaskKernel], None, None]:
    """Each task with its kernel, in any order. Only workers compile, if that is asked for; the rest lack their `code`.

    `built` keeps each task's last kernel, under the identity of its candidate.
    """
    positions = {task: at for at, task in enumerate(tasks)}

    def write(task: Task) -> tuple[str, TaskKernel]:
        candidate, origin = selection[task]
        return candidate.identity, _write(task, positions[task], candidate, origin)

    def write_and_compile(task: Task) -> tuple[str, TaskKernel]:
        identity, kernel = write(task)
        return identity, replace(kernel, code=backend_of(task.target).compile(kernel.source, task.target))

    missing = dict.fromkeys(
        task for task in tasks if task not in built or built[task][0] != selection[task][0].identity
    )
    yield from ((task, replace(built[task][1], origin=selection[task][1])) for task in tasks if task not in missing)
    workers = worker_count(min(len(missing), sum(map(_effort, missing)) // _EFFORT_PER_WORKER))
    longest_first = sorted(missing, key=_effort, reverse=True)
    with closing(attempt_in_workers(write_and_compile if compiled else write, longest_first, workers)) as results:
        for task, built[task] in results:
            del missing[task]
            yield task, built[task][1]
    for task in missing:
        built[task] = write(task)
        yield task, built[task][1]
