"""A program that is ready to be called, from any number of threads."""

import ctypes
import weakref
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from tilewright.errors import ExecutionError
from tilewright.runtime import abi
from tilewright.runtime.arrays import adopt, check_arrays, dense
from tilewright.runtime.loader import LoadedCode, Support
from tilewright.runtime.program import Program


def _clear_all(support: Support, contexts: list[abi.Context]) -> None:
    for context in contexts:
        support.clear(ctypes.addressof(context))


class Executable:
    def __init__(self, program: Program, threads: int, weights: np.ndarray | None = None) -> None:
        self.program = program
        self.threads = threads
        self.weights = np.empty(0, np.uint8) if weights is None else weights
        self._idle: list[abi.Context] = []

    @cached_property
    def code(self) -> LoadedCode:
        """Loaded on first use, so that a program for another machine can still be saved and read."""
        code = LoadedCode(self.program)
        weakref.finalize(self, _clear_all, code.support, self._idle)
        return code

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
        program, code = self.program, self.code
        check_arrays(program.inputs, inputs)
        arrays = [self.weights, *map(dense, inputs)]
        dimensions = [size for array in inputs for size in array.shape]
        pointers = (ctypes.c_void_p * (len(arrays) + len(program.outputs)))(*[array.ctypes.data for array in arrays])
        sizes = (ctypes.c_int64 * (len(dimensions) + sum(len(port.shape) for port in program.outputs)))(*dimensions)
        try:
            context = self._idle.pop()
        except IndexError:
            context = abi.Context()
        context.error, context.step, context.threads, context.pool = 0, 0, self.threads, code.support.pool
        context.profile = None if profile is None else profile.ctypes.data

        status = abi.OUT_OF_MEMORY
        try:
            status = code.entry(ctypes.addressof(context), pointers, sizes)
        finally:
            step = context.step
            if status:
                code.support.clear(ctypes.addressof(context))
                for address in pointers[len(arrays) :]:
                    code.support.free(address)
            self._idle.append(context)
        if status:
            cause = "there is not enough memory" if status == abi.OUT_OF_MEMORY else program.messages[status]
            raise ExecutionError(f"in {program.steps[step - 1].nodes}: {cause}" if step else cause)

        outputs, cursor = [], len(dimensions)
        for port, address in zip(program.outputs, pointers[len(arrays) :], strict=True):
            outputs.append(
                adopt(address or 0, port.dtype, tuple(sizes[cursor : cursor + len(port.shape)]), code.support.free)
            )
            cursor += len(port.shape)
        return outputs
