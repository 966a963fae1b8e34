"""A built model, and the graph executor and virtual machine that run it."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from tilewright.classic.archives import PathLike, ignore_linking, write_archive
from tilewright.classic.arrays import NDArray, empty
from tilewright.classic.errors import ClassicRuntimeError, ClassicValueError
from tilewright.classic.targets import Device
from tilewright.classic.timing import BenchmarkResult, ignore_pacing, timer
from tilewright.driver.ignored import unless, warn_ignored
from tilewright.runtime.model import Model
from tilewright.runtime.program import Port

_PACING = ("limit_zero_time_iterations", "cooldown_interval_ms", "repeats_to_cooldown")

HOST_LANGUAGE = "llvm"  # Code in any other is an imported module.


def _check_function(name: str) -> None:
    warn_ignored("a model", "it has one function", func_name=unless(name, "main", "run", "invoke", "invoke_stateful"))


class Library:
    """What `relay.build` and `relay.vm.compile` return. Bound weights are inside it, so it has no parameters."""

    def __init__(self, model: Model, name: str = "default") -> None:
        self.model, self._name = model, name
        self.lib = self.mod = self.module = self
        self.params: dict[str, NDArray] = {}

    def get_graph_json(self) -> str:
        """A description of the graph, for people: executors need only the library."""
        inputs = [{"op": "null", "name": port.name} for port in self.model.inputs]
        return json.dumps({"nodes": inputs + [{"op": "tvm_op", "name": kernel.name} for kernel in self.model.kernels]})

    graph_json = property(get_graph_json)

    def get_lib(self) -> Library:
        return self

    def get_params(self) -> dict[str, NDArray]:
        return self.params

    def get_source(self, fmt: str = "") -> str:
        return "\n".join(
            kernel.source("llvm" if fmt == "ll" else fmt) if fmt else kernel.source() for kernel in self.model.kernels
        )

    @property
    def imported_modules(self) -> list[Library]:
        return [self] if any(kernel.language != HOST_LANGUAGE for kernel in self.model.kernels) else []

    def __iter__(self) -> Iterator[Any]:
        return iter((self.graph_json, self, self.params))

    def __getitem__(self, key: str | int) -> Any:
        if isinstance(key, int):
            return list(self)[key]
        if key != self._name:
            raise AttributeError(f"the library has no function {key!r}, only {self._name!r}")
        return lambda *devices: _Executor(self.model, devices[0] if devices else None)

    def export_library(self, file_name: PathLike, fcompile: Any = None, **linker_options: Any) -> None:
        ignore_linking(fcompile, linker_options)
        write_archive(file_name, [({"name": self._name}, self.model)])

    def save(self) -> tuple[bytearray, Library]:
        """A virtual machine's bytecode, of which there is none, and its library."""
        return bytearray(), self

    @staticmethod
    def load_exec(bytecode: Any, lib: Library) -> Library:
        del bytecode  # `save` gave none.
        return lib


class _Executor:
    def __init__(self, model: Model, device: Any) -> None:
        self.model, self.module = model, self
        self._device: Device | None = device[0] if isinstance(device, list | tuple) else device
        self._inputs: dict[str, NDArray] = {}
        self._outputs: list[np.ndarray] | None = None
        self._destinations: dict[int, NDArray] = {}

    def __getitem__(self, name: str) -> Callable[..., Any]:
        return getattr(self, name)

    def _port(self, key: str | int) -> Port:
        for at, port in enumerate(self.model.inputs):
            if key in (at, port.name):
                return port
        names = ", ".join(repr(port.name) for port in self.model.inputs[:8])
        raise ClassicRuntimeError(f"the model has no input {key!r}; its inputs are {names}")

    def set_input(self, key: str | int | None = None, value: Any = None, **params: Any) -> None:
        if key is not None:
            port, given = self._port(key), np.asarray(value)
            fixed = zip(port.shape, given.shape, strict=False)
            if given.ndim != len(port.shape) or any(isinstance(size, int) and size != n for size, n in fixed):
                raise ClassicValueError(f"{port.name!r} must be {port.describe()}, but its shape is {given.shape}")
            self._inputs[port.name] = empty(given.shape, port.dtype, self._device).copyfrom(given)
        for port in self.model.inputs:  # Scripts pass every parameter, the ones that were bound too.
            if port.name in params:
                self.set_input(port.name, params[port.name])

    def set_input_zero_copy(self, key: str | int | None = None, value: Any = None, **params: Any) -> None:
        """Each run reads the array as it is then."""
        for name, array in [*([] if key is None else [(key, value)]), *params.items()]:
            self.set_input(name, array)
            self._inputs[self._port(name).name] = array

    def set_output_zero_copy(self, key: str | int, value: NDArray) -> None:
        """Each run leaves the output in the array."""
        names = [port.name for port in self.model.outputs]
        if key not in (*names, *range(len(names))):
            raise ClassicRuntimeError(f"the model has no output {key!r}; it has {len(names)}, numbered from 0")
        self._destinations[names.index(key) if isinstance(key, str) else key] = value

    def get_input(self, index: str | int, out: NDArray | None = None) -> NDArray:
        """An input's array, which is zeros until it is set."""
        port = self._port(index)
        if port.name not in self._inputs:
            if not all(isinstance(size, int) for size in port.shape):
                raise ClassicRuntimeError(f"the input {port.name!r}, {port.describe()}, has not been set")
            self._inputs[port.name] = empty(port.shape, port.dtype, self._device)
        return self._inputs[port.name] if out is None else out.copyfrom(self._inputs[port.name])

    def get_input_index(self, name: str) -> int:
        return next((at for at, port in enumerate(self.model.inputs) if port.name == name), -1)

    def get_input_info(self) -> tuple[dict[str, Any], dict[str, str]]:
        return {port.name: port.shape for port in self.model.inputs}, {p.name: p.dtype for p in self.model.inputs}

    def get_num_inputs(self) -> int:
        return len(self.model.inputs)

    def get_num_outputs(self) -> int:
        return len(self.model.outputs)

    def load_params(self, params_bytes: bytes) -> None:
        from tilewright.classic.relay.models import load_param_dict

        self.set_input(None, None, **load_param_dict(params_bytes))

    def run(self, **inputs: Any) -> None:
        if inputs:
            self.set_input(**inputs)
        feed = {
            port.name: (self._inputs.get(port.name) or self.get_input(port.name)).data for port in self.model.inputs
        }
        self._outputs = self.model.run(feed)
        for at, destination in self._destinations.items():
            self._outputs[at] = destination.copyfrom(self._outputs[at]).data

    def get_output(self, index: int, out: NDArray | None = None) -> NDArray:
        if self._outputs is None:
            raise ClassicRuntimeError("there are no outputs yet; call run() first")
        return NDArray(self._outputs[index], self._device) if out is None else out.copyfrom(self._outputs[index])

    def time_evaluator(
        self,
        func_name: str,
        dev: Any = None,
        number: int = 10,
        repeat: int = 1,
        min_repeat_ms: float = 0,
        **pacing: Any,
    ) -> Callable[..., BenchmarkResult]:
        del dev  # A model runs where it was built for.
        _check_function(func_name)
        ignore_pacing(pacing)
        return timer(lambda *name: self.run(), number, repeat, min_repeat_ms)

    def benchmark(
        self,
        device: Any,
        func_name: str = "run",
        repeat: int = 5,
        number: int = 5,
        min_repeat_ms: float | None = None,
        **inputs: Any,
    ) -> BenchmarkResult:
        del device  # A model runs where it was built for.
        _check_function(func_name)
        ignore_pacing({name: inputs[name] for name in _PACING if name in inputs})
        self.set_input(**inputs)
        return timer(self.run, number, repeat, min_repeat_ms)()


class GraphModule(_Executor):
    def __init__(self, module: _Executor) -> None:
        super().__init__(module.model, module._device)


def create_graph_executor(graph_json_str: str, libmod: Library, device: Any = None, *, ctx: Any = None) -> GraphModule:
    del graph_json_str  # The library holds its graph.
    return GraphModule(_Executor(libmod.model, device or ctx))


class VirtualMachine:
    def __init__(self, exe: Library, device: Any = None, memory_cfg: Any = None, *, ctx: Any = None) -> None:
        warn_ignored("VirtualMachine", "memory is always pooled", memory_cfg=unless(memory_cfg, "pooled"))
        self.module = _Executor(exe.model, device or ctx)

    def set_input(self, func_name: str, *args: Any, **kwargs: Any) -> None:
        _check_function(func_name)
        for at, value in enumerate(args):
            self.module.set_input(at, value)
        for name, value in kwargs.items():
            self.module.set_input(name, value)

    def invoke(self, func_name: str, *args: Any, **kwargs: Any) -> Any:
        self.set_input(func_name, *args, **kwargs)
        self.module.run()
        outputs = self.get_outputs()
        return outputs[0] if len(outputs) == 1 else outputs

    invoke_stateful = invoke

    def run(self, *args: Any, **kwargs: Any) -> Any:
        return self.invoke("main", *args, **kwargs)

    def get_outputs(self) -> list[NDArray]:
        return [self.module.get_output(at) for at in range(self.module.get_num_outputs())]

    def benchmark(self, device: Any, *args: Any, func_name: str = "main", **options: Any) -> BenchmarkResult:
        self.set_input(func_name, *args)
        return self.module.benchmark(device, **options)
