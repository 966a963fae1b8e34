"""Who compiles and times candidates: worker processes on this machine, or a cluster."""

import contextlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from tilewright.codegen.draft import Draft
from tilewright.runtime.program import Program
from tilewright.search.stopwatch import Stopwatch
from tilewright.search.workers import Worker, WorkerFailure
from tilewright.target.host import available_cores

COMPILE_SECONDS = 60
_BEFORE_MORE_WORKERS = 12  # Trials. A shorter search would be over before more workers had paid for their start.


@dataclass(frozen=True, eq=False)
class TimingSetup:
    """The arguments of `Stopwatch.set_up`. A worker that already holds this very one need not be sent it again."""

    arrays: Sequence[np.ndarray]
    threads: int
    cold_bytes: int


@dataclass(frozen=True)
class Job:
    """A call of one of the stopwatch's methods."""

    method: str
    arguments: tuple[Any, ...]
    timeout: float


class WorkerPool(Protocol):
    """Results come in the order asked, with a `WorkerFailure` in the place of each that failed."""

    width: int  # How many candidates a batch should hold to keep everyone busy.

    def compile(self, drafts: Iterable[Draft], timeout: float) -> list[Program | WorkerFailure]:
        """Compiles drafts. `drafts` are written as they are asked for. Returns when nothing is compiling any more."""

    def measure(self, setup: TimingSetup, jobs: Sequence[Job]) -> list[Any]:
        """Runs timing jobs, which are independent. Each has its cores to itself."""

    def close(self) -> None: ...


class LocalPool:
    """A worker pool on this machine.

    This process writes code while the workers compile it. The first worker also does all the timing.
    """

    def __init__(self, parallel: int | None = None, server: type = Stopwatch) -> None:
        self._workers = [Worker(server) for _ in range(max(1, min(parallel or 4, available_cores())))]
        self._setup: TimingSetup | None = None
        self._compiled = 0
        self.width = max(8, 2 * len(self._workers))
        self._workers[0].start()  # It loads while the first candidates are being written.

    def compile(self, drafts: Iterable[Draft], timeout: float) -> list[Program | WorkerFailure]:
        results: dict[int, Any] = {}
        busy: dict[Worker, int] = {}

        def collect(worker: Worker) -> None:
            at = busy.pop(worker)
            try:
                results[at] = worker.receive(timeout)
            except WorkerFailure as failure:
                results[at], self._setup = failure, None

        active = self._workers if self._compiled >= _BEFORE_MORE_WORKERS else self._workers[:1]
        for worker in active:
            worker.start()
        for at, draft in enumerate(drafts):
            worker, self._compiled = active[at % len(active)], self._compiled + 1
            if worker in busy:
                collect(worker)
            try:
                worker.send("compile", draft)
                busy[worker] = at
            except WorkerFailure as failure:
                results[at], self._setup = failure, None
        for worker in list(busy):
            collect(worker)
        for worker in active:
            with contextlib.suppress(WorkerFailure):
                worker.wait_until_ready()
        return [results[at] for at in range(len(results))]

    def measure(self, setup: TimingSetup, jobs: Sequence[Job]) -> list[Any]:
        worker, results = self._workers[0], []
        for job in jobs:
            try:
                if self._setup is not setup:
                    worker.call("set_up", setup.arrays, setup.threads, setup.cold_bytes, timeout=None)
                    self._setup = setup
                results.append(worker.call(job.method, *job.arguments, timeout=job.timeout))
            except WorkerFailure as failure:
                results.append(failure)
                self._setup = self._setup if worker.is_running else None
        return results

    def close(self) -> None:
        for worker in self._workers:
            worker.stop()
