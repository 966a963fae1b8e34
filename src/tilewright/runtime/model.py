"""A compiled model."""

from __future__ import annotations

import copy
import functools
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NoReturn, Self

import numpy as np

from tilewright.errors import FileError, InputError
from tilewright.runtime.arrays import as_array
from tilewright.runtime.executable import Executable
from tilewright.runtime.files import replacing
from tilewright.runtime.program import Port
from tilewright.target.host import why_cannot_run

_COMPILED = ("_executable", "_every_build", "kernels")


@dataclass(frozen=True)
class KernelInfo:
    """`origin` says where its schedule came from: "tuned", "borrowed", "estimated" or "default"."""

    name: str
    tunable: bool
    origin: str
    variant: str
    _sources: Callable[[str], str] = field(repr=False, compare=False)
    miss: str | None = None  # Why a tunable kernel found no record.
    language: str = "llvm"  # Or "cuda".

    @property
    def tuned(self) -> bool:
        """Whether a measured record, its own or a borrowed one, chose its schedule."""
        return self.origin in ("tuned", "borrowed")

    def source(self, form: str | None = None) -> str:
        """The kernel in its `language`, as "asm" or "ptx", as readable "loops", or as the Python of its "schedule"."""
        return self._sources(form or self.language)


class Model:
    """Made by `tilewright.compile` or `tilewright.load`. Any number of threads may run it at once.

    Copies share its code and weights, which never change. A pickle holds what a `.tw` file does.
    """

    def __init__(self, executable: Executable, kernels: Sequence[KernelInfo]) -> None:
        self._executable = executable
        self._every_build: Callable[[], Sequence[Model]] | None = None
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
        return self._executable.run(ordered_inputs(self.inputs, inputs, self._executable.accept))

    def __call__(self, *inputs: Any, **named: Any) -> Any:
        """Takes the inputs in order or by name; gives the one output, or a tuple of several."""
        names = [port.name for port in self.inputs]
        if len(inputs) > len(names) or not named.keys().isdisjoint(names[: len(inputs)]):
            raise InputError(
                f"the model takes {len(names)} inputs ({', '.join(names)}), but got {len(inputs) + len(named)}"
            )
        outputs = self.run(dict(zip(names, inputs, strict=False)) | named)
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a `.tw` file. It is complete or absent, whatever happens meanwhile."""
        from tilewright.runtime.package import write_package

        builds = self._builds()
        with replacing(path) as file:
            write_package(file, builds)

    def _builds(self) -> Sequence[Model]:
        return self._every_build() if self._every_build else [self]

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
        from tilewright.runtime.package import to_bytes

        try:
            package, lost = to_bytes(self._builds()), None
        except FileError as error:  # The file that holds its other builds is gone, which stops only saving.
            package, lost = to_bytes([self]), error
        return {"package": package, "lost": lost, "threads": self._executable.threads, "rest": self._attributes()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        from tilewright.runtime.package import from_bytes

        vars(self).update(vars(from_bytes(state["package"], state["threads"])), **state["rest"])
        if state["lost"]:
            self._every_build = functools.partial(_raise, state["lost"])


def _raise(error: Exception) -> NoReturn:
    raise error


def executable_of(model: Model) -> Executable:
    return model._executable


def preference(triple: str, features: tuple[str, ...]) -> tuple[bool, int]:
    """Greatest for the widest build that runs here or, if none does, for the one that lacks the least."""
    runs = why_cannot_run(triple, features) is None
    return runs, len(features) if runs else -len(features)


def bundle(model: Model, every_build: Callable[[], Sequence[Model]]) -> Model:
    """A model built for several targets: it runs as `model`, and saves them all."""
    bundled = copy.copy(model)
    bundled._every_build = every_build
    return bundled


def ordered_inputs(
    ports: Sequence[Port], inputs: Mapping[str, Any], accept: Callable[[Any, Port], Any] = as_array
) -> list[np.ndarray]:
    if isinstance(inputs, Mapping) and len(inputs) == len(ports) and all(port.name in inputs for port in ports):
        return [accept(inputs[port.name], port) for port in ports]
    expected = ", ".join(f"{port.name!r}: {port.describe()}" for port in ports)
    if not isinstance(inputs, Mapping):
        raise InputError(f"the inputs must be a dict from names to arrays: {{{expected}}}")
    faults = [f"there is no input {name!r}" for name in inputs if all(name != port.name for port in ports)]
    faults += [f"{port.name!r} is missing" for port in ports if port.name not in inputs]
    raise InputError(f"{'; '.join(faults)}. The model's inputs are {expected or 'none'}")
