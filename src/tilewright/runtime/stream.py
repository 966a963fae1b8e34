"""One sequence of runs of a model with state."""

from __future__ import annotations

import threading
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tilewright.errors import InputError
from tilewright.runtime.arrays import addresses_of, adopt, as_array, check_arrays, dense, numpy_dtype, ordered_inputs
from tilewright.runtime.executable import Executable
from tilewright.runtime.program import Port, State, capacity_for

Shape = tuple[int, ...]


def _room(state: State, shape: Shape) -> Shape:
    """The shape in which a state is stored."""
    return tuple(capacity_for(size) if dim == state.axis else size for dim, size in enumerate(shape))


def _used(shape: Shape) -> tuple[Any, ...]:
    return (*map(slice, shape), ...)


class Stream:
    """Made by `Model.stream`. It holds the state between runs. Streams are independent, and each runs one at a time."""

    def __init__(self, executable: Executable, initial: Mapping[str, Any] | None = None) -> None:
        self._executable, self._states, program = executable, executable.program.states, executable.program
        self._fed = [at for at in range(len(program.inputs)) if all(at != state.input for state in self._states)]
        self._given = [at for at in range(len(program.outputs)) if all(at != state.output for state in self._states)]
        self.inputs = tuple(program.inputs[at] for at in self._fed)
        self.outputs = tuple(program.outputs[at] for at in self._given)
        self._lock = threading.Lock()
        self.reset(initial)

    def reset(self, initial: Mapping[str, Any] | None = None) -> None:
        """Starts again. A state that is not among the `initial` arrays starts empty if it grows, and else as zeros."""
        named = {self._port(state).name: state for state in self._states}
        held: dict[int, tuple[np.ndarray, Shape]] = {}
        for name, value in (initial or {}).items():
            if name not in named:
                raise InputError(f"{name!r} is not a state; the states are {', '.join(map(repr, named))}")
            state = named[name]
            check_arrays([self._port(state)], [array := as_array(value, self._port(state))])
            held[state.input] = self._zeros(state, array.shape)
            held[state.input][0][_used(array.shape)] = array
        with self._lock:
            self._held = held  # By input: the memory, and the shape of what is in it.

    def _port(self, state: State) -> Port:
        return self._executable.program.inputs[state.input]

    def _zeros(self, state: State, shape: Shape) -> tuple[np.ndarray, Shape]:
        return np.zeros(_room(state, shape), numpy_dtype(self._port(state).dtype)), shape

    @property
    def state(self) -> dict[str, np.ndarray]:
        """A copy of each state that has begun, by the name of its input."""
        ports = self._executable.program.inputs
        with self._lock:
            return {ports[at].name: memory[_used(shape)].copy() for at, (memory, shape) in self._held.items()}

    def run(self, inputs: Mapping[str, Any]) -> list[np.ndarray]:
        """The `outputs`, for the `inputs` by name. If it fails, the state stays as it was."""
        arrays = ordered_inputs(self.inputs, inputs)
        check_arrays(self.inputs, arrays)
        with self._lock:
            held = {at: (dense(array), array.shape) for at, array in zip(self._fed, arrays, strict=True)} | self._held
            for state in (state for state in self._states if state.input not in held):
                shape = [size if isinstance(size, int) else held[size[0]][1][size[1]] for size in state.start]
                held[state.input] = self._zeros(state, tuple(shape))
            results = self._call([held[at] for at in range(len(held))])
            self._held = {state.input: results[state.output] for state in self._states}
        return [results[at][0] for at in self._given]

    def _call(self, inputs: Sequence[tuple[np.ndarray, Shape]]) -> list[tuple[np.ndarray, Shape]]:
        executable, (arrays, shapes) = self._executable, zip(*inputs, strict=True)
        caches = {state.output: state for state in self._states if state.axis is not None}
        if not caches:
            return [(result, result.shape) for result in executable.run(arrays)]
        results = []
        for at, (address, shape) in enumerate(executable.call(addresses_of(executable.weights, *arrays), shapes, None)):
            if at in caches and not address:  # It has grown where it was.
                results.append((arrays[caches[at].input], shape))
            else:
                dtype, room = (
                    numpy_dtype(executable.program.outputs[at].dtype),
                    _room(caches[at], shape) if at in caches else shape,
                )
                results.append((adopt(address, dtype, room, executable.code.support.free), shape))
        return results


def run_once(executable: Executable, inputs: Mapping[str, Any]) -> list[np.ndarray]:
    """All the outputs of a model with state, for all its inputs."""
    program = executable.program
    arrays = ordered_inputs(program.inputs, inputs)
    check_arrays(program.inputs, arrays)
    stream = Stream(executable, {program.inputs[state.input].name: arrays[state.input] for state in program.states})
    others, after = iter(stream.run({port.name: inputs[port.name] for port in stream.inputs})), stream.state
    tied = {state.output: program.inputs[state.input].name for state in program.states}
    return [after[tied[at]] if at in tied else next(others) for at in range(len(program.outputs))]
