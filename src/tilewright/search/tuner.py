"""Tunes one task, a batch of trials at a time. A failure is a result, and costs only its own trial."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from tilewright.codegen.build import KernelDraft
from tilewright.errors import CompileError, ExecutionError, ScheduleError
from tilewright.ir import dtypes
from tilewright.search.lookup import BEST, choose, is_exact, record_of, related_records, with_knobs
from tilewright.search.neighbours import NeighbourSearch
from tilewright.search.records import Store
from tilewright.search.samples import Sample, other_sizes
from tilewright.search.stopwatch import Entrant, Pacing, Stopwatch, Timing
from tilewright.search.task import Candidate, Task
from tilewright.search.workers import Worker, WorkerFailure
from tilewright.target.host import available_cores
from tilewright.tensor import Tensor

_PASSING_CAUSES = ("crash", "timeout")  # May be the machine's fault, so a later run tries again.
_MARGIN = 0.99  # A challenger must beat this ratio twice.
_NO_WORSE = 1.015
_COMPILE_SECONDS = 120
_PATIENCE = 30  # A trial may take this many times as long as the incumbent does.


@dataclass
class Lab:
    """What all the tuners of one run share."""

    store: Store
    pacing: Pacing
    timeout: float
    cold_bytes: int = 0
    parallel: int | None = None
    trials: int = 0
    shortened: bool = False
    failures: Counter[str] = field(default_factory=Counter)
    examples: dict[str, str] = field(default_factory=dict)
    resident: Tuner | None = None  # Whose arrays the timing worker holds.

    def __post_init__(self) -> None:
        # This process writes code while the workers compile it. The first also does all the timing.
        self.workers = [Worker(Stopwatch) for _ in range(max(1, min(self.parallel or 8, available_cores() - 1)))]

    def close(self) -> None:
        for worker in self.workers:
            worker.stop()


@dataclass(frozen=True)
class _Built:
    candidate: Candidate
    kernel: KernelDraft
    entrant: Entrant


class Tuner:
    def __init__(self, task: Task, lab: Lab, inputs: Mapping[Tensor, np.ndarray] | None = None) -> None:
        self.task, self.lab = task, lab
        self.trials = self.trials_since_gain = 0
        self.exhausted = False
        self.speedup = 1.0  # Of the incumbent over where this run started.
        self.seconds = 0.0
        self.incumbent: _Built | None = None
        self._first: _Built | None = None
        self._inputs = inputs or {}
        self._sample: Sample | None = None
        self._search: NeighbourSearch | None = None

    def run(self, count: int, out_of_time: Callable[[], bool]) -> None:
        """Up to `count` trials. The very first measures the schedule that a build would use now."""
        batch: list[Candidate] = []
        if self._search is None:
            self._sample = Sample(self.task, self._inputs)
            sizes = list(self.task.expected_sizes.values())
            earlier = [
                r
                for r in related_records(self.task, self.lab.store)
                if is_exact(r, self.task) and r.measured and r.sizes == sizes
            ]
            start = with_knobs(self.task, choose(self.task, self.lab.store)[0])
            self._search = NeighbourSearch(
                self.task, start, (r.identity for r in earlier if r.outcome not in _PASSING_CAUSES)
            )
            batch.append(start)
        for built in self._build(batch, count, out_of_time):
            if self.incumbent is None or not out_of_time():
                self.judge(built)

    def _build(self, ready: list[Candidate], count: int, out_of_time: Callable[[], bool]) -> list[_Built]:
        """Returns when every worker is idle again, so that nothing compiles while a kernel is timed."""
        assert self._search is not None
        built: list[_Built] = []
        busy: dict[Worker, tuple[Candidate, KernelDraft]] = {}

        def collect(worker: Worker) -> None:
            candidate, kernel = busy.pop(worker)
            try:
                program = worker.receive(_COMPILE_SECONDS)
            except WorkerFailure as failure:
                self._fail(candidate, "compile error" if failure.cause == "error" else failure.cause, str(failure))
                return
            indexed = any(not dtypes.is_float(tensor.dtype) for tensor in kernel.lowered.constants)
            weights = kernel.pack_weights(self.task.weights) if indexed else None
            built.append(_Built(candidate, kernel, Entrant(candidate.identity, program, kernel.weight_bytes, weights)))

        for turn in range(count):
            if not ready and out_of_time():
                break
            candidate = ready.pop() if ready else self._search.propose()
            if candidate is None:
                self.exhausted = not turn
                break
            worker = self.lab.workers[turn % len(self.lab.workers)]
            try:
                kernel = KernelDraft(
                    candidate.formula, candidate.schedule, self.task.target, self.task.formula().symbols
                )
                if worker in busy:
                    collect(worker)
                self.lab.resident = self.lab.resident if worker.is_running else None
                worker.send("compile", kernel.draft)
                busy[worker] = candidate, kernel
            except (ScheduleError, CompileError, WorkerFailure) as error:
                causes = {ScheduleError: "illegal schedule", CompileError: "compile error", WorkerFailure: "crash"}
                self._fail(candidate, causes[type(error)], str(error))
        for worker in list(busy):
            collect(worker)
        return built

    def _ask(self, method: str, *arguments: object) -> Any:
        assert self._sample is not None
        lab, worker = self.lab, self.lab.workers[0]
        if lab.resident is not self or not worker.is_running:
            worker.call("set_up", self._sample.arrays, self.task.threads, lab.cold_bytes, timeout=None)
            lab.resident = self
        return worker.call(method, *arguments, timeout=self._deadline())

    def _deadline(self, growth: float = 1) -> float:
        # Nothing says how long the first schedule should take, so it gets the benefit of the doubt.
        usual = self.seconds * growth if self.incumbent else self.lab.timeout
        return self.lab.timeout + self.lab.pacing.limit + _PATIENCE * usual

    def race(self, built: _Built, against: _Built, effort: int = 1) -> Timing:
        pacing = replace(
            self.lab.pacing, seconds=self.lab.pacing.seconds * effort, repeat=self.lab.pacing.repeat + 4 * (effort > 1)
        )
        timing = self._ask("race", built.entrant, against.entrant, pacing)
        self.lab.shortened |= timing.shortened and effort == 1
        return timing

    def judge(self, built: _Built) -> None:
        assert self._search is not None
        assert self._sample is not None
        candidate, first = built.candidate, self.incumbent is None
        try:
            timing = self.race(built, self.incumbent or built)
            if self.incumbent and timing.ratio < _MARGIN:
                timing = self.race(built, self.incumbent, effort=4)
            wins = first or (timing.ratio < _MARGIN and self._holds_at_other_sizes(built))
            if wins:
                real = replace(built.entrant, weights=built.kernel.pack_weights(self.task.weights))
                if wrong := self._sample.mismatch(self._ask("results", real, self._sample.written)):
                    self._fail(candidate, "wrong answer", wrong)
                    return
        except WorkerFailure as failure:
            self._fail(candidate, "run-time error" if failure.cause == "error" else failure.cause, str(failure))
            return
        self._search.report(candidate, 1.0 if first else timing.ratio, wins)
        self._note(candidate, BEST if wins else "slower", timing.seconds)
        self._first = self._first or built
        if wins:
            self.speedup /= 1.0 if first else timing.ratio
            self.incumbent, self.seconds, self.trials_since_gain = built, timing.seconds, 0

    def _holds_at_other_sizes(self, built: _Built) -> bool:
        """A kernel serves every size, so a gain at one may not cost speed at the others."""
        assert self._first is not None
        lab, worker = self.lab, self.lab.workers[0]
        for arrays in other_sizes(self.task):
            lab.resident = None
            worker.call("set_up", arrays, self.task.threads, lab.cold_bytes, timeout=None)
            try:
                timing = worker.call("race", built.entrant, self._first.entrant, lab.pacing, timeout=self._deadline(16))
            except WorkerFailure as failure:
                if failure.cause == "error":
                    continue  # The made-up sizes do not fit together.
                raise
            if timing.ratio > _NO_WORSE:
                return False
        return True

    def confirm(self) -> tuple[float, float]:
        """Races the winner against the default once more, and goes back to that unless it wins. Returns both times."""
        default, winner = self.task.default, self.incumbent
        if winner is None:
            raise ExecutionError(f"no schedule of {self.task.name!r} worked: {'; '.join(self.lab.examples.values())}")
        rebuilt = [] if winner.candidate.identity == default.identity else self._build([default], 1, lambda: True)
        try:
            timing = self.race(winner, rebuilt[0], effort=4) if rebuilt else Timing(self.seconds, 1.0, False)
        except WorkerFailure:
            timing = Timing(self.seconds, 1 / self.speedup, False)
        before = timing.seconds / timing.ratio
        if timing.ratio > 1:
            self.lab.store.add(record_of(self.task, default, BEST, before))
        return before, min(before, timing.seconds)

    def _fail(self, candidate: Candidate, cause: str, detail: str) -> None:
        self.lab.failures[cause] += 1
        self.lab.examples.setdefault(cause, f"{self.task.name}: {detail}")
        self._note(candidate, cause, None, detail[:300])

    def _note(self, candidate: Candidate, outcome: str, seconds: float | None, detail: str = "") -> None:
        self.trials += 1
        self.trials_since_gain += 1
        self.lab.trials += 1
        self.lab.store.add(record_of(self.task, candidate, outcome, seconds, detail))
