"""A compiled model."""

from __future__ import annotations

import copy
import functools
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn, Self

import numpy as np

from tilewright.errors import ExecutionError, FileError, InputError, UsageError
from tilewright.runtime.arrays import ordered_inputs
from tilewright.runtime.build import Build, KernelInfo, preference
from tilewright.runtime.executable import Executable
from tilewright.runtime.files import replacing
from tilewright.runtime.package import from_bytes, read_package, to_bytes, write_package
from tilewright.runtime.program import Port
from tilewright.runtime.stream import Stream, run_once
from tilewright.target.host import resolve_threads, why_cannot_run

_COMPILED = ("_executable", "_every_build", "kernels")


class Model:
    """Made by `tilewright.compile` or `tilewright.load`. Any number of threads may run it at once.

    Copies share its code and weights, which never change. A pickle holds what a `.tw` file does.
    """

    def __init__(self, executable: Executable, kernels: Sequence[KernelInfo]) -> None:
        self._executable = executable
        self._every_build: Callable[[], Sequence[Build]] | None = None
        self.kernels = list(kernels)

    @property
    def inputs(self) -> tuple[Port, ...]:
        return self._executable.program.inputs

    @property
    def outputs(self) -> tuple[Port, ...]:
        return self._executable.program.outputs

    @property
    def features(self) -> tuple[str, ...]:
        """The processor features that its code uses. Of several builds, they tell which was chosen."""
        return self._executable.program.features

    def run(self, inputs: Mapping[str, Any]) -> list[np.ndarray]:
        """The outputs, in order, for the inputs by name. Each call returns new arrays."""
        if self._executable.program.states:
            return run_once(self._executable, inputs)
        return self._executable.run(ordered_inputs(self._executable.program.inputs, inputs, self._executable.accept))

    def __call__(self, *inputs: Any, **named: Any) -> Any:
        """Takes the inputs in order or by name; gives the one output, or a tuple of several."""
        program = self._executable.program
        if not named and type(self).run is Model.run and len(inputs) == len(program.inputs) and not program.states:
            outputs = self._executable.run(list(map(self._executable.accept, inputs, program.inputs)))
            return outputs[0] if len(outputs) == 1 else tuple(outputs)
        names = [port.name for port in self.inputs]
        if len(inputs) > len(names) or (named and not named.keys().isdisjoint(names[: len(inputs)])):
            raise InputError(
                f"the model takes {len(names)} inputs ({', '.join(names)}), but got {len(inputs) + len(named)}"
            )
        outputs = self.run(dict(zip(names, inputs, strict=False), **named))
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def stream(self, initial: Mapping[str, Any] | None = None) -> Stream:
        """A new sequence of runs, which holds the model's state between them. `initial` has states to start from."""
        if not self._executable.program.states:
            raise UsageError('this model has no state; compile it with state={"input": "output"} or state="auto"')
        return Stream(self._executable, initial)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a `.tw` file. It is complete or absent, whatever happens meanwhile."""
        builds = builds_of(self)
        with replacing(path) as file:
            write_package(file, builds)

    def _attributes(self) -> dict[str, Any]:
        """What a copy needs beside the compiled code: the attributes that a subclass or the user has added."""
        return {name: value for name, value in vars(self).items() if name not in _COMPILED}

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), kernels=list(self.kernels))
        return twin

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        twin = memo[id(self)] = copy.copy(self)
        vars(twin).update(copy.deepcopy(self._attributes(), memo))
        return twin

    def __getstate__(self) -> dict[str, Any]:
        try:
            package, lost = to_bytes(builds_of(self)), None
        except FileError as error:  # The file that holds its other builds is gone, which stops only saving.
            package, lost = to_bytes([Build(self._executable, self.kernels)]), error
        return {"package": package, "lost": lost, "threads": self._executable.threads, "rest": self._attributes()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(vars(_best_of(from_bytes(state["package"], state["threads"]))), **state["rest"])
        if state["lost"]:
            self._every_build = functools.partial(_raise, state["lost"])


def _raise(error: Exception) -> NoReturn:
    raise error


def executable_of(model: Model) -> Executable:
    return model._executable


def builds_of(model: Model) -> Sequence[Build]:
    """The builds that saving it writes: one for each of its targets."""
    return model._every_build() if model._every_build else [Build(model._executable, model.kernels)]


def bundle(model: Model, every_build: Callable[[], Sequence[Build]] | None) -> Model:
    """A model built for several targets: it runs as `model`, and saves them all."""
    bundled = copy.copy(model)
    bundled._every_build = every_build
    return bundled


def _best_of(builds: Sequence[Build]) -> Model:
    ranks = [preference(build.executable.program.triple, build.executable.program.features) for build in builds]
    return bundle(Model(*builds[ranks.index(max(ranks))]), (lambda: builds) if len(builds) > 1 else None)


def read_model(path: str | os.PathLike[str], threads: int) -> Model:
    """The model in a `.tw` file, whether or not it can run here. Its other builds stay on disk until it is saved."""
    best, every_build = read_package(path, threads)
    return bundle(Model(*best), every_build)


def load(path: str | os.PathLike[str], *, threads: int | None = None) -> Model:
    """Opens a `.tw` file, and takes the best of its builds that this machine can run.

    The file holds machine code that will be run, so load only files that you trust.
    """
    model = read_model(path, resolve_threads(threads))
    program = executable_of(model).program
    if reason := why_cannot_run(program.triple, program.features):
        raise ExecutionError(f"{os.fspath(path)!r} cannot run here: {reason}; compile the model again for this machine")
    executable_of(model).code  # noqa: B018  (linked now, so that the first run is not slow and cannot fail on it)
    return model
