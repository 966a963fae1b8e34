"""A program that is ready to be called, from any number of threads."""

import ctypes
import functools
import itertools
import operator
import threading
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import numpy as np

from tilewright.errors import ExecutionError, InputError
from tilewright.runtime import abi
from tilewright.runtime.arrays import addresses_of, as_array, check_arrays, dense
from tilewright.runtime.loader import LoadedCode, Support
from tilewright.runtime.program import ABSENT_DIMENSION, Program
from tilewright.runtime.runner import Runner
from tilewright.runtime.signals import Listener
from tilewright.runtime.spares import Spares

_FORM = operator.attrgetter("shape", "dtype", "flags.num")
_array_type = functools.cache(operator.mul)  # ctypes forgets unused types, and each leaves cyclic garbage.


class _Workspace:
    """What one run uses. It keeps its memory for the next run, until it is dropped."""

    def __init__(self, program: Program, support: Support) -> None:
        self.context, self.listener, self._clear = abi.Context(), Listener(), support.clear
        self.address = ctypes.addressof(self.context)
        ports = (*program.inputs, *program.outputs)
        self.pointers = _array_type(ctypes.c_void_p, 1 + len(ports))()
        self.sizes = _array_type(ctypes.c_int64, sum(len(port.shape) for port in ports))()
        self.input_shapes: Sequence[Sequence[int]] | None = None  # That `sizes` holds.
        ends = itertools.accumulate((len(port.shape) for port in ports), initial=0)
        self.output_spans = [slice(*pair) for pair in itertools.pairwise(ends)][len(program.inputs) :]
        self.setting: tuple = ()  # That `context` holds.
        self.no_outputs = [None] * len(program.outputs)

    def clear(self) -> None:
        self._clear(self.address)

    __del__ = clear


class Executable:
    """A program that runs on the CPU. A back end with a device of its own has a subclass."""

    language = "llvm"  # Of its kernels, in a file that does not say.
    in_main_memory = True  # Whether `call` takes the addresses of ordinary arrays.
    accept = staticmethod(as_array)  # A user's value as something that `run` takes.

    def __init__(
        self, program: Program, threads: int, weights: np.ndarray | None = None, abi_version: int = abi.VERSION
    ) -> None:
        self.program = program
        self.threads = threads
        self.weights = np.empty(0, np.uint8) if weights is None else weights
        self.abi_version = abi_version
        self._code: LoadedCode | None = None
        self._idle: list[_Workspace] = []
        self._run_numbers = itertools.count()
        self._accepted: tuple[list | None, list] = None, []  # The last inputs' forms, once checked, and their shapes.

    @property
    def code(self) -> LoadedCode:
        """Loaded on first use, so that a program for another machine can still be saved and read."""
        code = self._code = self._code or LoadedCode(self.program, self.abi_version)
        return code

    @functools.cached_property
    def _spares(self) -> Spares:
        return Spares(self.program.outputs, self.code.support.free, self.abi_version >= abi.TAKES_SPARES)

    def profile(self, inputs: Sequence[np.ndarray]) -> list[tuple[float, list[int]]]:
        """For each step of one run, the seconds that it took and the largest value of each of its sizes."""
        steps = self.program.steps
        table = np.zeros(1 + len(steps) + sum(step.symbols for step in steps), np.int64)
        self.run(inputs, table)
        sizes = iter(table[1 + len(steps) :].tolist())
        return [
            (time * 1e-9, [next(sizes) for _ in range(step.symbols)])
            for step, time in zip(steps, table[1:].tolist(), strict=False)
        ]

    def run(self, inputs: Sequence[np.ndarray], profile: np.ndarray | None = None) -> list[np.ndarray]:
        forms, (accepted, shapes) = list(map(_FORM, inputs)), self._accepted
        if forms != accepted:
            check_arrays(self.program.inputs, inputs)
            inputs, shapes = list(map(dense, inputs)), [array.shape for array in inputs]
            self._accepted = list(map(_FORM, inputs)), shapes
        return self._spares.adopt(self.call(addresses_of(self.weights, *inputs), shapes, profile))

    def adopted(self, results: Sequence[tuple[int, tuple[int, ...]]]) -> list[np.ndarray]:
        """What `call` gave, as arrays that own their memory."""
        return self._spares.adopt(results)

    def run_in_place(self, arrays: Sequence[Any], written: Collection[int], stream: Any = None) -> None:
        """Runs a kernel, whose outputs are the `written` ones among its arrays."""
        if stream is not None:
            raise InputError('stream= is for a kernel that is built with target="cuda"')
        usable = list(arrays)
        for at in written:
            # The code assumes that nothing else overlaps an output.
            shared = any(other != at and np.may_share_memory(arrays[at], array) for other, array in enumerate(arrays))
            usable[at] = dense(arrays[at].copy() if shared else arrays[at])
        self.run(usable)
        for at in written:
            if usable[at] is not arrays[at]:
                arrays[at][...] = usable[at]

    def runner(
        self, arrays: Sequence[np.ndarray], written: Collection[int] = (), weights: Iterator[np.ndarray] | None = None
    ) -> Runner:
        """A kernel's runner. Each run takes the next `weights`, which is how a caller keeps them out of the caches."""

        def run() -> None:
            self.weights = self.weights if weights is None else next(weights)
            self.run_in_place(arrays, written)

        return Runner(run)

    def warn_about_times(self) -> None:
        """Warns whoever is about to report its speed, if that would mislead."""

    def call(
        self, arrays: Sequence[int], shapes: Sequence[Sequence[int]], profile: np.ndarray | None, gpu: int | None = None
    ) -> list[tuple[int, tuple[int, ...]]]:
        """Takes the addresses of the weights and inputs; gives the address and shape of each output."""
        code = self._code or self.code
        try:
            workspace = self._idle.pop()
        except IndexError:
            workspace = _Workspace(self.program, code.support)
        context, pointers, sizes = workspace.context, workspace.pointers, workspace.sizes
        pointers[:] = [*arrays, *workspace.no_outputs]
        if spares := self._spares.blocks:
            for at in list(spares):
                pointers[len(arrays) + at] = spares.pop(at, None)
        if shapes != workspace.input_shapes:
            dimensions: list[Any] = list(itertools.chain.from_iterable(shapes))
            sizes[: len(dimensions)], workspace.input_shapes = dimensions, shapes
        context.poll_at, context.run_number = 0, next(self._run_numbers)
        table, thread = None if profile is None else profile.ctypes.data, threading.get_ident()
        if (setting := (self.threads, code.support.pool, gpu, table, thread)) != workspace.setting:
            context.threads, context.pool, context.gpu, context.profile, _ = workspace.setting = setting
            context.poll = workspace.listener.address if thread == threading.main_thread().ident else None

        status = abi.INTERRUPTED
        try:
            status = code.entry(workspace.address, pointers, sizes)
        finally:
            if status:
                workspace.clear()
                for address in () if gpu else pointers[len(arrays) :]:
                    code.support.free(address)
        if status == abi.INTERRUPTED:
            raise workspace.listener.exception()
        if status:
            raise ExecutionError(self.program.explain(status, context))

        outputs = []
        for at, span in enumerate(workspace.output_spans, len(arrays)):
            shape = sizes[span]
            while ABSENT_DIMENSION in shape:
                shape.pop()
            outputs.append((pointers[at] or 0, tuple(shape)))
        self._idle.append(workspace)
        return outputs
