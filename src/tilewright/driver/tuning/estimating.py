"""Tuning when nothing can be timed: schedules are ranked by estimate, and recorded as such."""

import math
from collections.abc import Callable, Sequence

from tilewright.backends import backend_of
from tilewright.codegen.cuda.host import emit_for_gpu
from tilewright.driver.tuning.budget import Budget
from tilewright.driver.tuning.result import TuneResult
from tilewright.errors import CompileError, ScheduleError
from tilewright.runtime.cuda.nvrtc import Usage, compile_cuda, why_no_nvrtc
from tilewright.search.lookup import record_of
from tilewright.search.records import BEST, RecordStore
from tilewright.search.task import Candidate, Task
from tilewright.target.gpus import REGISTERS, WARP

_PLAUSIBLE = 1.5  # Variants estimated at more than this times the best are left out.
_SPILLING = 2.0  # What any spill is taken to cost; more of them cost more.
_BUSY_WARPS = 12  # With fewer on a processor, it waits for memory.


def estimate_only(tasks: Sequence[Task], store: RecordStore, reason: str, budget: Budget) -> TuneResult:
    """A CPU's default is already the best by estimate. For a GPU, NVRTC can say more than the estimate knows."""
    note = f"nothing was timed, because the code cannot run here ({reason}); schedules were ranked by estimate"
    on_gpu = any(task.target.gpu for task in tasks)
    if on_gpu:
        note = f"nothing was timed, because {reason}; schedules were ranked by estimate"
    if not on_gpu or why_no_nvrtc():
        store.add(*(record_of(task, task.default, BEST, None, measured=False) for task in tasks))
        return TuneResult(0, {}, None, None, (note,))
    compiled = 0
    for at, task in enumerate(tasks):
        budget.report(f"ranking the schedules of {task.name}", compiled)
        left = len(tasks) - at
        trials = (budget.trials - compiled) / left if budget.trials else math.inf
        deadline = budget.elapsed + (budget.seconds - budget.elapsed) / left if budget.seconds else math.inf
        best, count = _best_compiled(task, lambda done, n=trials, end=deadline: done < n and budget.elapsed < end)  # type: ignore[misc]
        store.add(record_of(task, best, BEST, None, measured=False))
        compiled += count
    return TuneResult(0, {}, None, None, (f"{note}, and {compiled} of them by NVRTC's report of registers and spills",))


def _best_compiled(task: Task, may_go_on: Callable[[int], bool]) -> tuple[Candidate, int]:
    """Compiles the most promising candidate, then looks at its neighbours, until none could win. Counts them too."""
    waiting = {candidate.identity: candidate for candidate in task.plausible(_PLAUSIBLE)}
    scores: dict[str, float] = {}
    best, least = task.default, math.inf
    while waiting and may_go_on(len(scores)):
        candidate = waiting.pop(min(waiting, key=lambda identity: waiting[identity].cycles))
        if candidate.cycles >= least:  # The report can only make an estimate worse.
            break
        score = scores[candidate.identity] = candidate.cycles * _slowdown(task, candidate)
        if score < least:
            best, least = candidate, score
        if score > candidate.cycles and (best is candidate or least == math.inf):
            for knob, options in candidate.offered.items():
                for option in (option for option in options if may_go_on(len(scores))):
                    other = task.propose(candidate.variant, candidate.choices | {knob: option})
                    waiting.update({} if other.identity in scores else {other.identity: other})
    return best, len(scores)


def _slowdown(task: Task, candidate: Candidate) -> float:
    assert task.target.gpu is not None
    try:
        module = emit_for_gpu(
            backend_of(task.target).lower(candidate.formula, candidate.schedule, task.target).function, task.target
        ).module
        usage = compile_cuda(module.text, task.target.gpu.arch).usage
    except (ScheduleError, CompileError):
        return math.inf
    return max((slowdown_of(usage[kernel.name], math.prod(kernel.block)) for kernel in module.kernels), default=1.0)


def slowdown_of(usage: Usage, threads: int) -> float:
    """At least one: how much worse than its estimate a kernel that uses these resources is likely to be."""
    warps = -(-threads // WARP)
    resident = max(1, REGISTERS // (max(usage.registers, 1) * warps * WARP)) * warps
    spilling = _SPILLING + usage.spilled_bytes / 256 if usage.spilled_bytes else 1.0
    return spilling * max(1.0, _BUSY_WARPS / resident) ** 0.25
