"""What `tvm.build` returns: functions to call, time, read and export."""

from __future__ import annotations

import numbers
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from tilewright.classic.archives import Entry, PathLike, ignore_linking, read_archive, write_archive
from tilewright.classic.arrays import NDArray
from tilewright.classic.errors import UnsupportedError
from tilewright.classic.packed import Pipeline
from tilewright.classic.relay.executors import HOST_LANGUAGE, Library
from tilewright.classic.timing import benchmark, ignore_pacing, runner_of
from tilewright.errors import InputError
from tilewright.runtime.files import replacing
from tilewright.runtime.kernel import Kernel, kernel_of, model_of
from tilewright.runtime.model import Model

_FORMS = {"ll": "llvm", "s": "asm", "cu": "cuda", "cl": "opencl"}


@dataclass(frozen=True)
class Function:
    """A built function. `written` are the positions of its outputs, and `sizes` those of its integer `te.var`s."""

    name: str
    kernel: Kernel | Pipeline
    written: Sequence[int]
    sizes: Sequence[int]
    language: str

    def __call__(self, *values: Any) -> None:
        self.kernel(*self.arrays_for(values))

    def arrays_for(self, values: Sequence[Any]) -> list[Any]:
        arrays = [value.data if isinstance(value, NDArray) else value for value in values]
        for at in self.sizes if len(values) > max(self.sizes, default=0) else ():
            if not isinstance(values[at], numbers.Integral) or values[at] < 0:
                raise InputError(
                    f"argument {at} of {self.name!r} is an integer te.var, which takes a whole number from 0, not "
                    f'{values[at]!r}; for one that may be negative, use te.placeholder((), "int32")'
                )
            arrays[at] = np.empty((values[at], 0), bool)  # No memory, and the kernel reads the size from its shape.
        return arrays

    def entry(self) -> Entry:
        if isinstance(self.kernel, Pipeline):
            raise UnsupportedError(f"exporting {self.name!r}, which calls Python through te.extern,", "build it anew")
        facts = {"name": self.name, "written": self.written, "sizes": self.sizes}
        return facts, model_of(self.kernel)


class Module:
    """A set of built functions. Calling it calls the first."""

    def __init__(self, functions: Sequence[Function], is_device_code: bool = False) -> None:
        self._functions = list(functions)
        self._is_device_code = is_device_code
        self.entry_func = functions[0]
        self.entry_name = functions[0].name
        self.type_key = self.entry_func.language if is_device_code else HOST_LANGUAGE

    def __repr__(self) -> str:
        return f"Module({self.type_key}, {', '.join(function.name for function in self._functions)})"

    def __call__(self, *values: Any) -> None:
        self.entry_func(*values)

    def get_function(self, name: str, query_imports: bool = False) -> Function:
        del query_imports  # Imported functions are among its own.
        for function in self._functions:
            if name in (function.name, "__tvm_main__"):
                return function
        raise AttributeError(f"{self} has no function {name!r}")

    __getitem__ = get_function

    @property
    def imported_modules(self) -> list[Module]:
        """The kernels, if they are not in the host's language. A function holds both, so this is another view of it."""
        return [] if self.entry_func.language == self.type_key else [Module(self._functions, True)]

    def import_module(self, module: Module) -> None:
        self._functions += module._functions

    def get_source(self, fmt: str = "") -> str:
        usual = "loops" if self.imported_modules else self.type_key
        form = _FORMS.get(fmt, fmt) or usual
        return "\n".join(function.kernel.source(form) for function in self._functions)

    def time_evaluator(
        self,
        func_name: str,
        dev: Any = None,
        number: int = 10,
        repeat: int = 1,
        min_repeat_ms: float = 0,
        **pacing: Any,
    ) -> Callable[..., Any]:
        del dev  # A function runs where it was built for.
        ignore_pacing(pacing)
        function = self[func_name]

        def measure(*values: Any) -> Any:
            runner = runner_of(function.kernel, function.arrays_for(values), function.written)
            return benchmark(runner, number, repeat, min_repeat_ms)

        return measure

    def export_library(self, file_name: PathLike, fcompile: Any = None, **linker_options: Any) -> None:
        ignore_linking(fcompile, linker_options)
        write_archive(file_name, [function.entry() for function in self._functions])

    def save(self, file_name: PathLike, fmt: str = "") -> None:
        form = fmt or Path(file_name).suffix[1:]
        if form in ("ll", "s", "asm", "cu"):
            with replacing(file_name) as file:
                file.write(self.get_source(form).encode())
        else:
            self.export_library(file_name)


def load_module(path: PathLike, fmt: str = "") -> Any:
    del fmt  # The file's content says what it is.
    entries = read_archive(path)
    if "written" not in entries[0][0]:
        return Library(entries[0][1], entries[0][0]["name"])
    return Module([_function(facts, model) for facts, model in entries])


def _function(facts: Mapping[str, Any], model: Model) -> Function:
    kernel = kernel_of(model, facts["written"])
    return Function(facts["name"], kernel, facts["written"], facts["sizes"], model.kernels[0].language)
