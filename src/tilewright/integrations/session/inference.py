"""`InferenceSession` itself."""

from __future__ import annotations

import contextlib
import functools
import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import numpy as np

from tilewright.driver.ignored import warn_once
from tilewright.errors import ExecutionError, InputError, ModelError, TilewrightError, UsageError
from tilewright.integrations.sequences import OpenModel, content, gathered, run_flat
from tilewright.integrations.session import settings
from tilewright.integrations.session.binding import IOBinding
from tilewright.integrations.session.settings import CPU, CUDA, SessionOptions, provider_of
from tilewright.integrations.session.signature import (
    MemoryInfo,
    ModelMetadata,
    NodeArg,
    compiled_arguments,
    metadata_of,
    onnx_arguments,
)
from tilewright.integrations.session.values import OrtValue, dtype_of, unwrapped
from tilewright.runtime.cuda import why_no_gpu
from tilewright.runtime.model import Model, executable_of, load
from tilewright.runtime.package import MAGIC
from tilewright.target import parse_target

Names = Sequence[str] | None
_ASYNC_RUNS = 4  # At once. They share one pool of threads, so more would only take memory.

_ARRAYS = frozenset([np.ndarray])


class InferenceSession:
    """Takes a `.tw` file, a serialised ONNX model, or whatever `compile` takes; `options` go to `compile`.

    Whatever it is asked for and does not do, it warns of once.
    """

    def __init__(
        self,
        path_or_bytes: Any,
        sess_options: Any = None,
        providers: Any = None,
        provider_options: Any = None,
        *,
        disabled_optimizers: Iterable[str] | None = None,
        enable_fallback: Any = True,
        read_config_from_model: Any = False,
        **options: Any,
    ) -> None:
        self._source, self._is_package = path_or_bytes, _is_package(path_or_bytes)
        self._sess_options = SessionOptions() if sess_options is None else sess_options
        self._falls_back, self._warned = int(enable_fallback) == 1, set[str]()
        if self._is_package and (fixed := ", ".join(options.keys() - {"threads"})):
            raise UsageError(f"a .tw file is already compiled, so it takes no {fixed}")
        self._warn(*settings.unused_session_options(sess_options))
        if names := ", ".join(sorted(disabled_optimizers or ())):
            self._warn(f"disabled_optimizers ({names}) has no effect: those are ONNX Runtime's; see opt_level=")
        if int(read_config_from_model) == 1:
            self._warn("read_config_from_model has no effect; give the options as sess_options")
        for name, value in SessionOptions.read(sess_options).for_compile().items():
            if self._is_package and name == "opt_level":
                self._warn("the session option graph_optimization_level has no effect: a .tw file is already compiled")
            elif options.get(name) in (None, value):
                options[name] = value
            else:
                self._warn(f"sess_options ask for {name}={value}, which has no effect beside {name}={options[name]!r}")
        self._options, self._provider = options, ""
        self.set_providers(providers, provider_options)

    def _warn(self, *messages: str) -> None:
        for message in messages:
            if message not in self._warned:
                self._warned.add(message)
                warn_once(message)

    # Choosing the device

    def set_providers(self, providers: Any = None, provider_options: Any = None) -> None:
        """Takes the first of `providers` that can run here, and compiles the model again if that is another."""
        requested = settings.requested_providers(providers, provider_options)
        why_not: str | None
        if self._is_package or self._options.get("target") is not None:
            why_not = "the .tw file is compiled for another device" if self._is_package else "target= says otherwise"
            if not self._provider:
                self._prepare(self._options)
        else:
            first = next((name for name in requested if name in (CPU, CUDA)), CPU)
            why_not = self._move_to_gpu() if first == CUDA else f"{CPU} comes first"
            if why_not and self._provider != CPU:
                self._prepare(self._options)
        self._warn(*settings.unused_providers(requested, self._provider, why_not or ""))

    def _move_to_gpu(self) -> str | None:
        """Compiles the model for the GPU. Returns why that failed, or None if it worked."""
        if reason := why_no_gpu():
            return reason
        try:
            if self._provider != CUDA:
                self._prepare(self._options | {"target": "cuda"})
        except TilewrightError as error:
            if not self._falls_back:
                raise
            return f"compiling for the GPU failed ({error})"
        return None

    def disable_fallback(self) -> None:
        """Makes it an error if a model cannot be compiled for the GPU, where it would have gone to the CPU."""
        self._falls_back = False

    def enable_fallback(self) -> None:
        self._falls_back = True

    def _prepare(self, options: Mapping[str, Any]) -> None:
        self._model: Model | OpenModel
        # A model whose ports are the session's own, and each output's position: most calls need nothing more.
        self._plain: tuple[Model, dict[str, Any]] | None = None
        if self._is_package:
            self._adopt(load(self._source, **options))
            return
        from tilewright.driver.compile import compile
        from tilewright.driver.sources import load_onnx

        if hasattr(self._source, "forward"):  # A PyTorch module.
            self._adopt(compile(self._source, **options))
            return
        source = _parsed(self._source)
        onnx_model = load_onnx(source)
        self._model = model = OpenModel(onnx_model, source, options)
        self._metadata, targets = metadata_of(onnx_model), options.get("target")
        self._provider = provider_of(parse_target(targets[0] if isinstance(targets, list | tuple) else targets).kind)
        self._inputs, self._outputs = onnx_arguments(model, onnx_model)
        shapes = options.get("shapes") or {}
        # A sequence whose shapes are given is as many tensors, as it is for `compile`.
        self._spread = [i.name for i in model.inputs if content(i.type).HasField("sequence_type") and i.name in shapes]
        if model.only_build and (self._spread or None in shapes.values()):
            self._inputs, tensors = compiled_arguments(model.only_build)
            self._outputs = tensors if self._spread else self._outputs
        if model.only_build and [p.name for p in model.only_build.outputs] == [info.name for info in model.outputs]:
            self._use_plainly(model.only_build)

    def _use_plainly(self, model: Model) -> None:
        self._plain = model, {port.name: at for at, port in enumerate(model.outputs)}

    def _adopt(self, model: Model) -> None:
        self._model, self._metadata, self._spread = model, ModelMetadata(), []
        self._provider = provider_of(executable_of(model).program.runtime)
        self._inputs, self._outputs = compiled_arguments(model)
        self._use_plainly(model)

    # Running

    def run(self, output_names: Names, input_feed: Mapping[str, Any], run_options: Any = None) -> list[Any]:
        """The outputs of those names, or with None all of them. A sequence is a list, and an empty optional None."""
        if self._plain and run_options is None and type(input_feed) is dict and not isinstance(output_names, str):
            model, places = self._plain
            wanted: Any = output_names and [places.get(name) for name in output_names]
            if _ARRAYS.issuperset(map(type, input_feed.values())) and None not in (wanted or ()):
                results = model.run(input_feed)
                return [results[at] for at in wanted] if wanted else results
        if isinstance(output_names, str):
            raise InputError(f"output_names must be a list or None; the model's outputs are {_listed(self._outputs)}")
        if not isinstance(input_feed, Mapping):
            raise InputError(f"the inputs must be a dict from names to arrays; they are {_listed(self._inputs)}")
        if run_options is not None:
            self._warn(*settings.unused_run_options(run_options))
        _stop_if_asked(run_options)
        outputs, usual = self._evaluate({name: unwrapped(value) for name, value in input_feed.items()}, output_names)
        _stop_if_asked(run_options)
        return [outputs[name] for name in output_names or usual]

    def _evaluate(self, feed: Mapping[str, Any], wanted: Names) -> tuple[dict[str, Any], list[str]]:
        """The outputs by name, with each sequence both as a list and as tensors; and the names to give by default."""
        model = self._model
        if isinstance(model, Model):
            sequences = [name for name in wanted or () if name not in {port.name for port in model.outputs}]
            self._check_names(sequences, [re.sub(r"\.(0|values)$", "", port.name) for port in model.outputs])
            tensors = run_flat(model, feed)
            return tensors | {name: gathered(name, tensors) for name in sequences}, [p.name for p in model.outputs]
        names = [info.name for info in model.outputs]
        if model.only_build:
            self._check_names(wanted, [*names, *(port.name for port in model.only_build.outputs)])
        tensors = model.run(feed)
        self._check_names(wanted, [*names, *tensors])
        fed_as_tensors = self._spread and feed.keys().isdisjoint(self._spread)
        return tensors | model.gather(tensors), list(tensors) if fed_as_tensors else names

    def _check_names(self, wanted: Names, known: Sequence[str]) -> None:
        for name in wanted or ():
            if name not in known:
                raise InputError(f"there is no output {name!r}; the model's outputs are {_listed(self._outputs)}")

    def run_with_ort_values(
        self, output_names: Names, input_dict_ort_values: Mapping[str, Any], run_options: Any = None
    ) -> list[OrtValue]:
        return list(map(OrtValue, self.run(output_names, input_dict_ort_values, run_options)))

    def run_with_ortvaluevector(
        self, run_options: Any, feed_names: Names, feeds: Any, fetch_names: Names, fetches: Any, fetch_devices: Any
    ) -> None:
        """Appends the outputs to `fetches`, which is a list or ONNX Runtime's `OrtValueVector`."""
        for result in self.run(fetch_names, dict(zip(feed_names or (), feeds, strict=True)), run_options):
            if isinstance(fetches, list):
                fetches.append(OrtValue(result))
            else:
                fetches.push_back(result.__dlpack__())

    def run_async(
        self,
        output_names: Names,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[Any], Any, str], Any],
        user_data: Any,
        run_options: Any = None,
    ) -> None:
        """Returns at once. Another thread calls `callback(outputs, user_data, error)`; `error` is "" if all is well."""

        feed = dict(input_feed)

        def run_and_report() -> None:
            try:
                outputs, error = self.run(output_names, feed, run_options), ""
            except Exception as failure:
                outputs, error = [], str(failure)
            callback(outputs, user_data, error)

        self._background.submit(run_and_report).add_done_callback(Future.result)  # That logs what `callback` raises.

    @functools.cached_property
    def _background(self) -> ThreadPoolExecutor:
        return ThreadPoolExecutor(_ASYNC_RUNS, "tilewright-run")

    def io_binding(self) -> IOBinding:
        return IOBinding(self._note_device)

    def run_with_iobinding(self, iobinding: IOBinding, run_options: Any = None) -> None:
        if not isinstance(iobinding, IOBinding):
            raise InputError(f"the binding must come from this session's io_binding(), not be {iobinding!r}")
        iobinding._run(functools.partial(self.run, run_options=run_options))

    def create_ortvalue_from_shape_and_type(
        self, shape: Sequence[int], element_type: Any, device_type: str = "cpu", device_id: int = 0, vendor_id: int = -1
    ) -> OrtValue:
        self._note_device(device_type)
        return OrtValue(np.zeros(shape, dtype_of(element_type)))

    def _note_device(self, device_type: str) -> None:
        if device_type.lower() != "cpu":
            self._warn(f"device_type={device_type!r} has no effect: a session's values are in main memory")

    # Describing

    def get_inputs(self) -> list[NodeArg]:
        return list(self._inputs)

    def get_outputs(self) -> list[NodeArg]:
        return list(self._outputs)

    def get_overridable_initializers(self) -> list[NodeArg]:
        """The weights that a run may replace: none, since they are compiled in."""
        return []

    def get_modelmeta(self) -> ModelMetadata:
        """The model's metadata, which is empty for a `.tw` file or a PyTorch module."""
        return self._metadata

    def get_providers(self) -> list[str]:
        return [self._provider]

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {self._provider: {}}

    def get_session_options(self) -> Any:
        return self._sess_options

    def get_input_memory_infos(self) -> list[MemoryInfo]:
        return [MemoryInfo() for _ in self._inputs]

    def get_output_memory_infos(self) -> list[MemoryInfo]:
        return [MemoryInfo() for _ in self._outputs]

    # ONNX Runtime's own machinery, of which there is none here

    def get_input_epdevices(self) -> list[None]:
        return [None for _ in self._inputs]

    def get_provider_graph_assignment_info(self) -> list[Any]:
        self._warn(f"no assignment of nodes is recorded: they all run with {self._provider}")
        return []

    def end_profiling(self) -> str:
        """The name of no file, as in ONNX Runtime when profiling is off."""
        return ""

    def get_profiling_start_time_ns(self) -> int:
        return 0

    def get_tuning_results(self) -> list[Any]:
        return []

    def set_tuning_results(self, results: Sequence[Any], *, error_on_invalid: bool = False) -> None:
        message = "ONNX Runtime's tuning results have no effect; tune with tw.tune, and choose records with records="
        if results and error_on_invalid:
            raise UsageError(message)
        if results:
            self._warn(message)

    def set_ep_dynamic_options(self, options: Mapping[str, str]) -> None:
        self._warn(*(f"the dynamic option {name} has no effect: it configures ONNX Runtime" for name in options))

    def release_captured_graph(self, graph_annotation_id: int = 0) -> None:
        """Does nothing, since no graph is ever captured."""

    def __getstate__(self) -> dict[str, Any]:
        """Its state, less what cannot be copied: ONNX Runtime's own options, and threads."""
        state = vars(self) | {"_sess_options": SessionOptions.read(self._sess_options)}
        return {name: value for name, value in state.items() if name != "_background"}


def _stop_if_asked(run_options: Any) -> None:
    if getattr(run_options, "terminate", False):
        raise ExecutionError("the run was stopped, since run_options.terminate is set")


def _listed(arguments: Sequence[NodeArg]) -> str:
    return ", ".join(repr(argument.name) for argument in arguments)


def _is_package(source: Any) -> bool:
    if isinstance(source, str | os.PathLike):
        with contextlib.suppress(OSError, ValueError), open(source, "rb") as file:
            return file.read(len(MAGIC)) == MAGIC
    return False


def _parsed(source: Any) -> Any:
    if not isinstance(source, bytes):
        return source
    import onnx
    from google.protobuf.message import DecodeError

    try:
        return onnx.ModelProto.FromString(source)
    except DecodeError:
        raise ModelError("the bytes are not an ONNX model: they are damaged, cut off or of another format") from None
