"""Tunes one task, a batch of trials at a time. A failure is a result, and costs only its own trial."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from tilewright.backends.build import KernelDraft, compile_draft
from tilewright.backends.prepare import pack_weights
from tilewright.codegen.draft import Draft
from tilewright.errors import CompileError, ExecutionError, ScheduleError
from tilewright.runtime.program import Program
from tilewright.search.comparison import USUAL_ROUNDS, Comparison
from tilewright.search.engine import Search
from tilewright.search.lookup import choose, record_of
from tilewright.search.measurer import SLOWER, Measurer
from tilewright.search.orders import Delivery, Order, write_draft
from tilewright.search.pool import COMPILE_SECONDS, Job, TimingSetup
from tilewright.search.records import BEST
from tilewright.search.samples import Sample, other_sizes
from tilewright.search.stopwatch import CompiledCandidate, Timing
from tilewright.search.task import Candidate, Point, Refused, Task
from tilewright.search.workers import WorkerFailure
from tilewright.tensor import Tensor

_MARGIN = 0.99  # A challenger must beat this ratio twice.
_NO_WORSE = 1.015
_PATIENCE = 30  # A trial may take this many times as long as the incumbent does.
_FINAL_EFFORT = 4
_SOONEST_HANG = 2.0  # Seconds that writing or compiling code may always take.


@dataclass(frozen=True)
class _Built:
    candidate: Point
    compiled: CompiledCandidate
    real_weights: Callable[[], np.ndarray]


class Tuner:
    """Tunes one task. `seconds` is the incumbent's time, from the first one measured and the ratios since.
    So all the times of a run can be compared, however the machine's speed drifts."""

    def __init__(self, task: Task, measurer: Measurer, inputs: Mapping[Tensor, np.ndarray] | None = None) -> None:
        self.task, self.measurer = task, measurer
        self.trials = self.trials_since_gain = 0
        self.exhausted = False
        self.speedup = 1.0  # Of the incumbent over where this run started.
        self.seconds = 0.0
        self.incumbent: _Built | None = None
        self._first: _Built | None = None
        self._inputs = inputs or {}
        self._impatient = False

    @cached_property
    def _search(self) -> Search:
        return Search(self.task, self.measurer.store, self.measurer.strategy, self.measurer.seed)

    @cached_property
    def _sample(self) -> Sample:
        return Sample(self.task, self._inputs)

    @cached_property
    def _setup(self) -> TimingSetup:
        return TimingSetup(self._sample.arrays, self.task.threads, self.measurer.cold_bytes)

    def run(self, count: int, is_far_from_roofline: bool = False) -> None:
        """Up to `count` trials. The very first measures the schedule that a build would use now."""
        self._setup  # noqa: B018  (inputs that cannot be made up are reported before any trial)
        self._search.is_far_from_roofline = is_far_from_roofline
        self._try_out(self._proposals(count))

    def _proposals(self, count: int) -> Iterator[Candidate | Order]:
        for _ in range(count):
            found = self._search.propose(
                self.measurer.out_of_time, self.measurer.patience(self.measurer.timeout, _SOONEST_HANG)
            )
            if found is None:
                self.exhausted = not self.measurer.out_of_time()
                return
            if isinstance(found, Refused):
                self._note(found.point, found.cause, None, str(found))
            else:
                yield found

    def replay(self, candidate: Candidate) -> None:
        """One trial, with no incumbent to hide behind: its answer is always checked."""
        self._impatient = True
        self._try_out([candidate])

    def _try_out(self, candidates: Iterable[Candidate | Order]) -> None:
        """Races a batch against the incumbent, then the ones that seem faster again, fastest first."""
        batch = self._build(candidates)
        while batch and self.incumbent is None:
            self._judge(batch.pop(0))
        if not batch or self.incumbent is None:
            return
        pace = self.seconds
        timings = self.measurer.pool.measure(self._setup, [self._race(built, self.incumbent) for built in batch])
        finished = []
        for built, timing in zip(batch, timings, strict=True):
            if isinstance(timing, WorkerFailure):
                self._note(built.candidate, _cause(timing, "run-time error"), None, str(timing))
            else:
                self.measurer.shortened |= timing.shortened
                finished.append((pace * timing.ratio, built))
        for seconds, built in sorted(finished, key=lambda entry: entry[0]):
            if seconds < _MARGIN * self.seconds:
                self._judge(built)
            else:
                self._note(built.candidate, SLOWER, seconds)

    def _build(self, candidates: Iterable[Candidate | Order]) -> list[_Built]:
        sent: list[tuple[Candidate, KernelDraft] | Order] = []
        # The schedule to start from is the one that a build would use, however long that takes to compile.
        patience = (
            self.measurer.patience(self.measurer.compile_timeout, _SOONEST_HANG)
            if self.trials or self._impatient
            else 10 * COMPILE_SECONDS
        )

        def work() -> Iterator[Draft | Order]:
            for candidate in candidates:
                if isinstance(candidate, Order):
                    sent.append(candidate)
                    yield candidate
                    continue
                try:
                    sent.append((candidate, kernel := write_draft(candidate, self.task.target, patience)))
                except Refused as refusal:
                    self._note(candidate, refusal.cause, None, str(refusal))
                else:
                    yield kernel.draft

        built = []
        results = self.measurer.pool.compile(work(), patience)
        for item, result in zip(sent, results, strict=True):
            if isinstance(result, WorkerFailure):
                point = Point(item.variant, dict(item.wanted), {}) if isinstance(item, Order) else item[0]
                self._note(point, _cause(result, "compile error"), None, str(result))
            elif not isinstance(item, Order):
                built.append(self._written_here(*item, result))
            elif self._search.admit((item.variant, dict(item.wanted)), result.point):
                built += self._delivered(item, result)
        return built

    def _written_here(self, candidate: Candidate, kernel: KernelDraft, program: Program) -> _Built:
        return self._built(candidate, program, kernel.weight_bytes, lambda: pack_weights(kernel, self.task.weights))

    def _delivered(self, order: Order, delivery: Delivery) -> list[_Built]:
        def pack() -> np.ndarray:
            inputs, known = self.task.formula(order.variant).inputs, self.task.weights
            if not delivery.weight_bytes:
                return np.empty(0, np.uint8)
            weights = {at: known[tensor] for at, tensor in enumerate(inputs) if tensor in known}
            again = replace(order, wanted=delivery.point.choices, patience=COMPILE_SECONDS, tried=(), weights=weights)
            (result,) = self.measurer.pool.compile([again], 10 * COMPILE_SECONDS)
            if isinstance(result, WorkerFailure) or result.cause:
                raise result if isinstance(result, WorkerFailure) else WorkerFailure(result.cause, result.detail)
            return result.weights

        try:
            if delivery.program:
                return [self._built(delivery.point, delivery.program, delivery.weight_bytes, pack)]
            self._note(delivery.point, delivery.cause, None, delivery.detail)
        except WorkerFailure as failure:
            self._note(delivery.point, _cause(failure, "compile error"), None, str(failure))
        return []

    def _built(self, point: Point, program: Program, weight_bytes: int, pack: Callable[[], np.ndarray]) -> _Built:
        weights = pack() if self._sample.weights_are_indices else None
        return _Built(point, CompiledCandidate(point.identity, program, weight_bytes, weights), pack)

    def _patience(self, growth: float = 1) -> float:
        measurer = self.measurer
        pacing_seconds = measurer.pacing.limit + measurer.pacing.cooldown
        if self.incumbent is None:  # Nothing says how long the first schedule should take.
            return measurer.timeout * (1 if self._impatient or self.trials else _PATIENCE) + pacing_seconds
        usual = pacing_seconds + _PATIENCE * self.seconds * growth
        return measurer.patience(measurer.timeout + usual, 0.5 + usual)

    def _race(self, built: _Built, against: _Built, effort: int = 1, growth: float = 1) -> Job:
        pacing = self.measurer.pacing
        if against is self.incumbent and growth == 1:
            pacing = replace(pacing, incumbent_seconds=self.seconds)
        if effort > 1:
            pacing = replace(pacing, seconds=pacing.seconds * effort, repeat=pacing.repeat + effort)
        return Job("race", (built.compiled, against.compiled, pacing), self._patience(growth))

    def _ask(self, job: Job, setup: TimingSetup | None = None) -> Any:
        (result,) = self.measurer.pool.measure(setup or self._setup, [job])
        if isinstance(result, WorkerFailure):
            raise result
        return result

    def _judge(self, built: _Built) -> None:
        """Measures a finalist with care. If it wins and its answer is right, it becomes the incumbent."""
        candidate, incumbent = built.candidate, self.incumbent
        try:
            timing: Timing = self._ask(self._race(built, incumbent or built, _FINAL_EFFORT if incumbent else 1))
            self.measurer.shortened |= timing.shortened and not incumbent
            seconds = self.seconds * timing.ratio if incumbent else timing.seconds
            if incumbent and not (timing.ratio < _MARGIN and self._holds_at_other_sizes(built)):
                self._note(candidate, SLOWER, max(seconds, self.seconds))
                return
            wrong = self._mismatch(built)
        except WorkerFailure as failure:
            self._note(candidate, _cause(failure, "run-time error"), None, str(failure))
            return
        if wrong:
            self._note(candidate, "wrong answer", None, wrong)
            return
        self._note(candidate, BEST, seconds)
        self.speedup *= self.seconds / seconds if incumbent else 1
        self.incumbent, self._first, self.seconds, self.trials_since_gain = built, self._first or built, seconds, 0

    def _mismatch(self, built: _Built) -> str | None:
        """How its answer differs from the reference, if it does."""
        real = replace(built.compiled, weights=built.real_weights())
        return self._sample.mismatch(self._ask(Job("results", (real, self._sample.written), self._patience())))

    def _holds_at_other_sizes(self, built: _Built) -> bool:
        """A kernel serves many sizes, so a gain at one may not cost speed at the others."""
        assert self._first is not None
        for arrays in other_sizes(self.task):
            try:
                timing = self._ask(self._race(built, self._first, growth=16), replace(self._setup, arrays=arrays))
            except WorkerFailure as failure:
                if failure.cause == "error":
                    continue  # The made-up sizes do not fit together.
                raise
            if timing.ratio > _NO_WORSE:
                return False
        return True

    def _prepared(self, rival: Candidate) -> _Built | None:
        """`rival`, built and checked outside the count of trials. None if it does not work."""
        for built in (self.incumbent, self._first):
            if built and built.candidate.identity == rival.identity:
                return built
        try:
            kernel = KernelDraft(rival.formula, rival.schedule, self.task.target, rival.formula.symbols)
            built = self._written_here(rival, kernel, compile_draft(kernel.draft))
            return None if self._mismatch(built) else built
        except (WorkerFailure, ScheduleError, CompileError):
            return None

    def _ratio_to(self, rival: _Built) -> float | None:
        """The incumbent's time over the rival's. None if the race fails."""
        assert self.incumbent is not None
        try:
            return self._ask(self._race(self.incumbent, rival, _FINAL_EFFORT, self.speedup)).ratio
        except WorkerFailure:
            return None

    def defend(self) -> None:
        """Races any winner that another tuner has recorded meanwhile, so that the faster has the last word."""
        winner = choose(self.task, self.measurer.store)[0]
        if self.incumbent and winner.identity != self.incumbent.candidate.identity:
            rival = self._prepared(winner)
            if rival is None or (self._ratio_to(rival) or 0) < 1:
                self.measurer.store.add(record_of(self.task, self.incumbent.candidate, BEST, self.seconds))

    @cached_property
    def _baseline(self) -> _Built:
        """The default or, if that does not work, the first schedule that did."""
        if self._first is None:
            examples = "; ".join(f"{cause}: {failure.detail}" for cause, failure in self.measurer.examples.items())
            raise ExecutionError(f"no schedule of {self.task.name!r} worked ({examples})")
        return self._prepared(self.task.default) or self._first

    @property
    def default_works(self) -> bool:
        return self._baseline.candidate.identity == self.task.default.identity

    @property
    def has_default(self) -> bool:
        return self.incumbent is self._baseline and self.default_works

    def _go_back(self, ratio: float) -> None:
        self.incumbent, self.seconds = self._baseline, self.seconds / ratio
        self.measurer.store.add(record_of(self.task, self._baseline.candidate, BEST, self.seconds))

    def settle(self) -> None:
        """Makes the last choice: the winner stays only if it beats the default once more."""
        if self.incumbent is not self._baseline and (ratio := self._ratio_to(self._baseline) or 0) > _MARGIN:
            self._go_back(ratio)

    def final_race(self, seconds: float, limit: float) -> Comparison | None:
        """Times the default and the winner afresh, for about `seconds` and at most `limit`. None if that fails.

        A winner that turns out measurably slower gives way to the default, and the loss is still what is returned.
        """
        baseline, winner = self._baseline, self.incumbent
        assert winner is not None
        repeat = max(self.measurer.pacing.repeat, USUAL_ROUNDS)
        pacing = replace(self.measurer.pacing, seconds=seconds, limit=limit, repeat=repeat, to_the_end=True)
        try:
            job = Job("race", (winner.compiled, baseline.compiled, pacing), limit + self._patience(self.speedup))
            after, before = zip(*self._ask(job).rounds, strict=True)
        except WorkerFailure:
            return None
        race = Comparison.unchanged(before + after) if winner is baseline else Comparison.of(before, after)
        if race.verdict == "slower":
            self._go_back(race.after / race.before)
        return race

    def _note(self, point: Point, outcome: str, seconds: float | None, detail: str = "") -> None:
        self.trials += 1
        self.trials_since_gain += 1
        self._search.report(point, seconds, outcome == BEST)
        self.measurer.note(self.task, point, outcome, seconds, detail)


def _cause(failure: WorkerFailure, error: str) -> str:
    return error if failure.cause == "error" else failure.cause
