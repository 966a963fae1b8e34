"""Who compiles and times candidates: worker processes on this machine, or a cluster."""

import contextlib
import threading
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from multiprocessing.connection import wait
from typing import Any, Protocol

import numpy as np

from tilewright.codegen.draft import Draft
from tilewright.search.orders import Order
from tilewright.search.stopwatch import Stopwatch
from tilewright.search.workers import Worker, WorkerFailure
from tilewright.target.host import available_cores

COMPILE_SECONDS = 60
_BEFORE_MORE_WORKERS = 6  # Trials. A shorter search would be over before more workers had paid for their start.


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

    width: int  # How many candidates a batch should hold.
    batches: int  # How many of those at once keep everyone busy.
    turn: threading.Condition  # With several, each has a thread, which holds this but for while it waits in the pool.

    def compile(self, drafts: Iterable[Draft | Order], timeout: float) -> list[Any]:
        """Gives a program for each draft and a delivery for each order, which are written as they are asked for."""

    def measure(self, setup: TimingSetup, jobs: Sequence[Job]) -> list[Any]:
        """Runs timing jobs, which are independent. Each has its cores to itself."""

    def close(self) -> None: ...


class LocalPool:
    """A worker pool on this machine.

    The first worker also does all the timing, for which the others are idle.
    """

    def __init__(self, parallel: int | None = None, server: type = Stopwatch) -> None:
        self._workers = [Worker(server) for _ in range(max(1, min(parallel or 8, available_cores())))]
        self._setup: TimingSetup | None = None
        self._compiled = 0
        self.width, self.batches, self.turn = max(8, 2 * len(self._workers)), 1, threading.Condition()
        self._workers[0].start()  # It loads while the first candidates are being written.

    def compile(self, drafts: Iterable[Draft | Order], timeout: float) -> list[Any]:
        results: dict[int, Any] = {}
        busy: dict[Any, tuple[int, float]] = {}  # Each one's position and deadline, earliest first.

        def collect() -> None:
            earliest = next(iter(busy))
            worker: Any = next(iter(wait(list(busy), max(0.0, busy[earliest][1] - time.monotonic()))), earliest)
            at, _ = busy.pop(worker)
            try:
                results[at] = worker.receive(timeout, has_waited=True)
            except WorkerFailure as failure:
                results[at], self._setup = failure, None

        active = self._workers if self._compiled >= _BEFORE_MORE_WORKERS else self._workers[:1]
        for worker in active:
            worker.start()
        for at, draft in enumerate(drafts):
            if len(busy) == len(active):
                collect()
            worker, self._compiled = next(worker for worker in active if worker not in busy), self._compiled + 1
            try:
                worker.send("compile", draft)
                busy[worker] = at, time.monotonic() + timeout
            except WorkerFailure as failure:
                results[at], self._setup = failure, None
        while busy:
            collect()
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
