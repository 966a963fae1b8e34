"""The least time that a task could take on the machine that measures, by its arithmetic and by its data."""

import math
from functools import cached_property

import numpy as np

from tilewright.analysis.work import count_operations, typical
from tilewright.backends import backend_of
from tilewright.backends.build import KernelDraft
from tilewright.ir import dtypes
from tilewright.ir.expr import Buffer, Expr, Size, Var
from tilewright.ir.rewrite import loads
from tilewright.search.pool import COMPILE_SECONDS, Job, TimingSetup, WorkerPool
from tilewright.search.stopwatch import CompiledCandidate
from tilewright.search.task import Task
from tilewright.search.workers import WorkerFailure
from tilewright.target import Target
from tilewright.tensor import Compute, Formula, compute, placeholder
from tilewright.tensor import reductions as reduce

_PROBE_SECONDS = 0.03
_LARGEST_PROBE = 256 << 20


def arithmetic_probe(target: Target, threads: int) -> Task:
    """A matrix product that never leaves the first-level cache."""
    rows, columns, depth, repeats = 12, 4 * target.lanes(4), 64, 2000
    a, b = placeholder((threads, rows, depth)), placeholder((depth, columns))
    again, k = reduce.reduce_axis((0, repeats)), reduce.reduce_axis((0, depth))
    product = compute((threads, rows, columns), lambda t, i, j: reduce.sum(a[t, i, k] * b[k, j], [again, k]))
    return Task("peak", ["direct"], lambda _: Formula([a, b, product]), target, threads)


def _memory_probe(target: Target, threads: int) -> Task:
    """Reads an array once, in order."""
    width = 8 * target.lanes(4)
    data = placeholder((threads, Var("rows"), width))
    row = reduce.reduce_axis((0, data.shape[1]))
    total = compute((threads, width), lambda t, j: reduce.sum(data[t, row, j], row))
    return Task("bandwidth", ["direct"], lambda _: Formula([data, total]), target, threads)


def _is_ragged(op: Compute) -> bool:
    return op.reduction is not None and any(extent.reads for _, extent in op.reduction.ranges)


def least_operations(task: Task) -> int:
    """The operations of its leanest variant; zero if they depend on the data, or are not at float32's rate."""
    formula = task.formula()
    if any(isinstance(op, Compute) and _is_ragged(op) for op in formula.ops):
        return 0
    if any(dtypes.itemsize(tensor.dtype) < 4 for tensor in formula.inputs):
        return 0
    return min(count_operations(task.formula(variant), task.sizes) for variant in task.variants)


def bytes_touched(task: Task) -> int:
    """The least of its arguments' bytes that a task reads or writes. A gather may read one element over and over."""
    formula = task.formula()
    touched: dict[Buffer, int] = {tensor: typical(tensor.size, task.sizes) for tensor in formula.outputs}

    def places(index: Expr, size: Size) -> int:
        loops = [typical(var.size, task.sizes) for var in index.vars if var.extent is not None]
        return min(typical(size, task.sizes), math.prod(loops))

    for op in formula.ops:
        for read in loads(*op.body) if isinstance(op, Compute) and not _is_ragged(op) else ():
            if read.buffer in formula.inputs and not any(index.reads for index in read.args):
                reach = math.prod(map(places, read.args, read.buffer.shape))
                touched[read.buffer] = max(touched.get(read.buffer, 0), reach)
    return sum(count * dtypes.itemsize(tensor.dtype) for tensor, count in touched.items())


class Roofline:
    """A machine's peak rates of arithmetic and of reading. They are the best seen, since noise only lowers them."""

    def __init__(self, pool: WorkerPool, target: Target, threads: int) -> None:
        self._pool, self._target, self._threads = pool, target, threads
        self._rates: dict[int | None, float] = {}  # Of reading so many bytes; of arithmetic under None.
        self._work: dict[Task, tuple[int, int]] = {}

    def least_seconds(self, task: Task, probe_again: bool = False) -> float:
        """A lower bound on the task's time, which is next to zero if the machine's rates are not known."""
        if task not in self._work:
            self._work[task] = least_operations(task), bytes_touched(task)
        operations, moved = self._work[task]
        return max(operations / self.peak(probe_again), moved / self.bandwidth(moved, probe_again))

    def peak(self, probe_again: bool = False) -> float:
        if probe_again or None not in self._rates:
            probe, compiled = self._multiplier
            arrays = [np.zeros([typical(size, {}) for size in t.shape], np.float32) for t in probe.formula().arguments]
            self._rates[None] = max(self._rates.get(None, 0), probe.operations / self._fastest(compiled, arrays))
        return self._rates[None]

    def bandwidth(self, count: int, probe_again: bool = False) -> float:
        """Bytes a second, from whichever cache holds half as many as `count` or fewer."""
        size = min(_LARGEST_PROBE, 1 << max(count.bit_length() - 1, 0))
        if size <= self._target.l2_cache * self._threads:
            return math.inf  # The call itself would be most of the probe's time.
        if probe_again or size not in self._rates:
            width = 8 * self._target.lanes(4)
            data = np.zeros((self._threads, size // (4 * width * self._threads), width), np.float32)
            rate = data.nbytes / self._fastest(self._reader, [data, data[:, 0].copy()])
            self._rates[size] = max(self._rates.get(size, 0), rate)
        return self._rates[size]

    @cached_property
    def _multiplier(self) -> tuple[Task, CompiledCandidate | None]:
        probe = arithmetic_probe(self._target, self._threads)
        return probe, self._compile(probe)

    @cached_property
    def _reader(self) -> CompiledCandidate | None:
        return self._compile(_memory_probe(self._target, self._threads))

    def _compile(self, probe: Task) -> CompiledCandidate | None:
        knobs = backend_of(self._target).probes.get(probe.name)
        if knobs is None:
            return None
        candidate = probe.propose("direct", knobs)
        draft = KernelDraft(candidate.formula, candidate.schedule, self._target).draft
        (program,) = self._pool.compile([draft], COMPILE_SECONDS)
        return None if isinstance(program, WorkerFailure) else CompiledCandidate(probe.name, program, 0, None)

    def _fastest(self, probe: CompiledCandidate | None, arrays: list[np.ndarray]) -> float:
        """The probe's seconds. One that fails, or that the back end lacks, takes no time and so bounds nothing."""
        job = Job("fastest", (probe, _PROBE_SECONDS), COMPILE_SECONDS)
        (seconds,) = self._pool.measure(TimingSetup(arrays, self._threads, 0), [job]) if probe else [None]
        return seconds if isinstance(seconds, float) else 1e-30
