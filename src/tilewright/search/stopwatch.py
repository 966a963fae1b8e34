"""What runs inside a tuning worker: building candidates, and timing them in turns."""

import math
import statistics
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from tilewright.codegen.draft import Draft
from tilewright.codegen.entry import aligned
from tilewright.runtime.arrays import aligned_bytes
from tilewright.runtime.executable import Executable
from tilewright.runtime.executables import executable_for
from tilewright.runtime.program import Program
from tilewright.runtime.runner import Runner
from tilewright.search import orders

_SHORTEST_SAMPLE = 3e-4  # Seconds. Below this the clock and the call itself would show.
_HOPELESS = 1.25  # A challenger this much slower in every round so far is dropped.
_FAR_BEHIND, _LOADING = 3, 0.1  # So is one whose first run takes this many times as long, and these seconds more.
_SLOW, _FAR_AHEAD = 0.5, 1.5  # Beside so many seconds, a ratio like this is not the work of loading or of noise.
_MAX_ROUNDS = 200
_CACHE_LINE = 64


@dataclass(frozen=True)
class CompiledCandidate:
    """A program to time. If its `weights` are None, any floats will do."""

    identity: str
    program: Program
    weight_bytes: int
    weights: np.ndarray | None


@dataclass(frozen=True)
class Pacing:
    """How a race is run. `number` runs make a sample, and there are `repeat` at least; both shrink to fit `limit`."""

    seconds: float
    limit: float
    number: int = 1
    repeat: int = 3
    min_sample: float = 0.0
    cooldown: float = 0.0  # Seconds of rest before the race.
    flush_bytes: int = 0  # Read before each sample, to push the kernel's data out of the caches.
    to_the_end: bool = False  # Even a challenger that is far behind runs every round.
    incumbent_seconds: float = 0.0  # If they are known.


@dataclass(frozen=True)
class Timing:
    seconds: float
    ratio: float  # To the incumbent, in the same moments.
    shortened: bool
    rounds: Sequence[tuple[float, float]] = ()  # The challenger's time and the incumbent's.


def _copy_aligned(array: np.ndarray) -> np.ndarray:
    copy = aligned_bytes(array.nbytes).view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def _without_rounds(first_run: float, is_incumbent: bool, pacing: Pacing) -> Timing | None:
    """One run decides if the incumbent is slow and the difference plain. Racing it would eat the budget."""
    known = first_run if is_incumbent else pacing.incumbent_seconds
    is_plain = is_incumbent or not 1 / _FAR_AHEAD < first_run / (known or first_run) < _FAR_AHEAD
    return Timing(first_run, first_run / known, True) if known > max(pacing.limit, _SLOW) and is_plain else None


class Stopwatch:
    def __init__(self) -> None:
        self._arrays: list[np.ndarray] = []
        self._threads = 1
        self._loaded: dict[str, Executable] = {}
        self._cold = self._filler = np.empty(0, np.uint8)
        self._cold_bytes = self._cursor = 0

    def compile(self, work: Draft | orders.Order) -> Program | orders.Delivery:
        return orders.fill(work) if isinstance(work, orders.Order) else orders.compiled(work)

    def set_up(self, arrays: Sequence[np.ndarray], threads: int, cold_bytes: int) -> None:
        """Takes a task's arrays. `cold_bytes` of other weights pass through the caches between two uses of its own."""
        self._arrays, self._threads, self._cold_bytes = list(map(_copy_aligned, arrays)), threads, cold_bytes
        self._loaded.clear()

    def _runner(self, compiled: CompiledCandidate) -> Runner:
        if compiled.identity not in self._loaded:
            self._loaded[compiled.identity] = executable_for(compiled.program, self._threads)
        executable = self._loaded[compiled.identity]
        if compiled.weights is None:
            size = aligned(compiled.weight_bytes)
            room = max(self._cold_bytes, size)
            if self._cold.size < room:
                self._cold = aligned_bytes(aligned(room))
                self._cold.view(np.float32)[:] = 0.01
            return executable.runner(self._arrays, weights=self._cold_weights(size, room))
        executable.weights = _copy_aligned(compiled.weights)
        return executable.runner(self._arrays)

    def _cold_weights(self, size: int, room: int) -> Iterator[np.ndarray]:
        """Blocks of made-up weights, each the one that has gone longest unread."""
        while True:
            start = self._cursor if self._cursor + size <= room else 0
            self._cursor = start + size
            yield self._cold[start : self._cursor]

    def _flush(self, size: int) -> float:
        """Fills the caches with `size` other bytes. Returns the seconds that it took."""
        if self._filler.size != size:
            self._filler = np.ones(size, np.uint8)
        start = time.perf_counter()
        self._filler[::_CACHE_LINE].sum()
        return time.perf_counter() - start

    def race(self, challenger: CompiledCandidate, incumbent: CompiledCandidate, pacing: Pacing) -> Timing:
        runners = [self._runner(challenger), self._runner(incumbent)]
        self._loaded = {k: v for k, v in self._loaded.items() if k in (challenger.identity, incumbent.identity)}
        if pacing.cooldown:
            time.sleep(pacing.cooldown)

        def sample(run: Runner) -> float:
            if pacing.flush_bytes:
                self._flush(pacing.flush_bytes)
            return run.sample(number)

        def is_hopeless() -> bool:
            return not pacing.to_the_end and len(pairs) >= 2 and all(a > _HOPELESS * b for a, b in pairs)

        cold = [runners[0].sample(1)]  # Loads the code and touches its memory.
        if not pacing.to_the_end and (timing := _without_rounds(cold[0], challenger is incumbent, pacing)):
            return timing
        cold.append(runners[1].sample(1))
        if cold[0] > _LOADING + _FAR_BEHIND * cold[1] and not pacing.to_the_end:
            return Timing(cold[0], cold[0] / runners[1].sample(1), False)
        once = max(run.sample(1) for run in runners)
        flushing = self._flush(pacing.flush_bytes) if pacing.flush_bytes else 0.0
        shortest = pacing.min_sample if flushing else max(_SHORTEST_SAMPLE, pacing.min_sample)  # A second run is warm.
        wanted = max(pacing.number, math.ceil(shortest / once))
        number = max(1, min(wanted, int(pacing.limit / (2 * once)) // pacing.repeat))
        round_seconds = 2 * (once * number + flushing)
        affordable = max(1, int(pacing.limit / round_seconds))
        rounds = min(max(pacing.repeat, int(pacing.seconds / round_seconds)), affordable, _MAX_ROUNDS)
        pairs: list[tuple[float, float]] = []
        while len(pairs) < rounds and not is_hopeless():
            order = 1 if len(pairs) % 2 else -1
            first, second = [sample(run) for run in runners[::order]][::order]
            pairs.append((first, second))
        shortened = number < pacing.number or rounds < pacing.repeat or (pacing.min_sample > 0 and number < wanted)
        seconds, ratio = statistics.median(a for a, _ in pairs), statistics.median(a / b for a, b in pairs)
        return Timing(seconds, ratio, shortened, pairs)

    def fastest(self, compiled: CompiledCandidate, seconds: float) -> float:
        """The shortest run in so many `seconds`."""
        run, deadline = self._runner(compiled), time.perf_counter() + seconds
        times = [run.sample(1) for _ in range(3)]
        while time.perf_counter() < deadline:
            times.append(run.sample(1))
        return min(times)

    def results(self, compiled: CompiledCandidate, written: Sequence[int]) -> list[np.ndarray]:
        """The outputs of one run. They are poisoned first, so that an element left unwritten shows."""
        for at in written:
            self._arrays[at].reshape(-1).view(np.uint8)[:] = 0xFF
        self._runner(compiled)()
        return [self._arrays[at] for at in written]
