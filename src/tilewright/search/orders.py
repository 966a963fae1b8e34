"""Orders: candidates that a worker schedules, lowers and compiles, so that the tuner's own process only chooses."""

from __future__ import annotations

import functools
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from tilewright.analysis.fingerprint import digest
from tilewright.backends import backend_of
from tilewright.backends.build import KernelDraft, compile_draft
from tilewright.backends.prepare import pack_weights
from tilewright.codegen.draft import Draft
from tilewright.errors import ScheduleError, TilewrightError
from tilewright.runtime.program import Program
from tilewright.search.alarm import Overdue, processor_limit
from tilewright.search.task import Candidate, Point, Refused, Task
from tilewright.target import Target
from tilewright.tensor import shipping


@dataclass(frozen=True)
class Order:
    """`formula` is what `pack_variant` made. With `weights`, by position among its inputs, only they are wanted."""

    formula: bytes
    variant: str
    wanted: Mapping[str, str]
    patience: float
    tried: Collection[str] = ()  # Identities that are not worth building again.
    weights: Mapping[int, np.ndarray] | None = None


@dataclass(frozen=True, eq=False)
class Scheduled(Point):
    """A candidate whose schedule stayed in a worker."""

    recorded_steps: list[Any] = field(default_factory=list)

    @property
    def steps(self) -> list[Any]:
        return self.recorded_steps

    @cached_property
    def identity(self) -> str:
        return digest(self.variant, self.steps)


@dataclass(frozen=True)
class Delivery:
    """What came of an order. It has a `cause` if that failed, and no program if the schedule had been tried."""

    point: Point
    program: Program | None = None
    weight_bytes: int = 0
    weights: np.ndarray | None = None
    cause: str = ""
    detail: str = ""


def pack_variant(task: Task, variant: str) -> bytes | None:
    """None if only this process can schedule it."""
    if type(task) is not Task:
        return None
    return shipping.pack((task.formula(variant), task.sizes, task.target, task.threads))


@functools.lru_cache(maxsize=64)
def _task_of(packed: bytes, variant: str) -> Task:
    formula, sizes, target, threads = shipping.unpack(packed)
    task = Task("", [variant], lambda _: formula, target, threads)
    task.expect(sizes)
    return task


def write_draft(candidate: Candidate, target: Target, patience: float) -> KernelDraft:
    """Whatever goes wrong is a `Refused`: even a fault of the compiler's own should cost only this trial."""
    try:
        with processor_limit(patience):
            return KernelDraft(candidate.formula, candidate.schedule, target, candidate.formula.symbols)
    except Overdue as error:
        raise Refused(candidate, str(error), "timeout") from None
    except Exception as error:
        cause = "illegal schedule" if isinstance(error, ScheduleError) else "compile error"
        raise Refused(candidate, str(error) if isinstance(error, TilewrightError) else repr(error), cause) from None


def compiled(draft: Draft) -> Program:
    return backend_of(draft.target).precompile(compile_draft(draft), draft.target)


def fill(order: Order) -> Delivery:
    task, point = _task_of(order.formula, order.variant), None
    try:
        candidate = task.try_to_propose(order.variant, order.wanted, order.patience)
        point = Scheduled(order.variant, candidate.choices, candidate.offered, candidate.steps)
        if point.identity in order.tried:
            return Delivery(point)
        kernel = write_draft(candidate, task.target, order.patience)
    except Refused as refusal:
        return Delivery(point or refusal.point, cause=refusal.cause, detail=str(refusal))
    if order.weights is None:
        return Delivery(point, compiled(kernel.draft), kernel.weight_bytes)
    weights = {candidate.formula.inputs[at]: array for at, array in order.weights.items()}
    return Delivery(point, weights=pack_weights(kernel, weights))
