"""`tvm.driver.tvmc`, as Python. Its logs and packages are those of the `tilewright` command."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from tilewright.classic import logs
from tilewright.classic.archives import PathLike
from tilewright.classic.contrib import TempDirectory
from tilewright.classic.errors import UnsupportedError
from tilewright.classic.passes import PassContext
from tilewright.classic.relay.building import build
from tilewright.classic.relay.models import ConvertLayout, IRModule, from_onnx, from_pytorch, source_and_options
from tilewright.classic.targets import target_or_current, thread_count
from tilewright.classic.timing import BenchmarkResult, timer
from tilewright.driver.ignored import unless, warn_ignored
from tilewright.driver.tune import tune_within
from tilewright.driver.tuning.budget import Budget
from tilewright.driver.tuning.progress import progress_display
from tilewright.errors import InputError, UsageError
from tilewright.frontends.onnx.reading import read_model
from tilewright.runtime.arrays import filled_input
from tilewright.runtime.files import replacing
from tilewright.runtime.model import load as load_package
from tilewright.search.maintenance import merge
from tilewright.search.records import RecordStore

_STRATEGIES = {"ga": "evolutionary", "gridsearch": "grid", "random": "random"}
_FORMATS = {"pth": "pytorch", "pt": "pytorch", "zip": "pytorch"}
_RESULT_CHANGING = ("mixed_precision", "tir_passes", "instruments")
_PACING = ("number", "repeat", "timeout", "min_repeat_ms", "parallel", "early_stopping")
_USUAL = {"port": 9090, "output_format": "so", "mod_name": "default", "end_to_end": True}


class TVMCModel:
    """A loaded model. Its default log and package last as long as it does."""

    def __init__(self, mod: IRModule, params: Mapping[str, Any] | None = None) -> None:
        self.mod, self.params, self.folder = mod, params or {}, TempDirectory()

    def default_tuning_records_path(self) -> str:
        return self.folder.relpath("tuning_records")

    def default_package_path(self) -> str:
        return self.folder.relpath("model_package.tar")

    def summary(self, file: Any = None) -> None:
        print(self.mod, file=file)

    def laid_out(self, desired_layout: Any) -> IRModule:
        names = [desired_layout] if isinstance(desired_layout, str) else desired_layout
        ops = ["nn.conv2d", *(f"operator {at + 1}" for at in range(1, len(names or ())))]
        return (
            ConvertLayout({op: name.split(":") for op, name in zip(ops, names, strict=True)})(self.mod)
            if names
            else self.mod
        )


class TVMCPackage:
    def __init__(self, package_path: PathLike, owner: Any = None) -> None:
        self.package_path, self._owner = os.fspath(package_path), owner  # The file may be in the owner's folder.


@dataclass(repr=False)
class TVMCResult:
    outputs: dict[str, np.ndarray]
    times: BenchmarkResult

    def get_output(self, name: str) -> np.ndarray:
        return self.outputs[name]

    def format_times(self) -> str:
        return str(self.times)

    def save(self, output_path: PathLike) -> None:
        with replacing(os.fspath(output_path).removesuffix(".npz") + ".npz") as file:
            np.savez(file, **self.outputs)  # type: ignore[arg-type]

    def __repr__(self) -> str:
        return f"{self.times}\nOutputs: {', '.join(self.outputs)}"


def _check_others(command: str, options: Mapping[str, Any]) -> None:
    """Refuses the options that would change results, and warns of the rest."""
    for name in (*_RESULT_CHANGING, "rpc_key", "hostname"):
        if options.get(name):
            raise UnsupportedError(f"tvmc's {name}=", "leave it out: models are compiled and run as they are, here")
    unusual = {name: unless(value, _USUAL.get(name)) or None for name, value in options.items()}
    warn_ignored(f"tvmc.{command}", "it has no counterpart here", **unusual)


def load(path: PathLike, model_format: str | None = None, shape_dict: Any = None, **options: Any) -> TVMCModel:
    suffix = Path(path).suffix[1:].lower()
    kind = model_format or _FORMATS.get(suffix, suffix)
    if kind == "onnx":
        return TVMCModel(*from_onnx(read_model(path), shape_dict, **options))
    if kind != "pytorch":
        raise UnsupportedError(f"the format {kind!r} of {os.fspath(path)!r}", "export the model to ONNX")
    if not shape_dict:
        raise UsageError("a TorchScript file declares no shapes; give them with shape_dict=")
    import torch

    return TVMCModel(*from_pytorch(torch.jit.load(path).eval(), list(shape_dict.items()), **options))


def tune(
    tvmc_model: TVMCModel,
    target: Any,
    tuning_records: PathLike | None = None,
    prior_records: PathLike | None = None,
    enable_autoscheduler: bool = False,
    *,
    trials: int | None = None,
    tuner: str = "xgb",
    desired_layout: Any = None,
    **options: Any,
) -> str:
    """Tunes a model. With no `trials`, it takes a minute."""
    del enable_autoscheduler  # Its rules are always searched.
    pacing = {name: value for name in _PACING if (value := options.pop(name, None))}
    target = target_or_current(target, options.pop("target_host", None))
    _check_others("tune", options)
    if tuner not in _STRATEGIES and not tuner.startswith("xgb"):
        warn_ignored("tvmc.tune", f"the tuners are xgb, {', '.join(_STRATEGIES)}", tuner=tuner)
    path = os.fspath(tuning_records or tvmc_model.default_tuning_records_path())
    store = RecordStore(path)
    if prior_records:
        merge(store, RecordStore(prior_records, must_exist=True))
    source, settled = source_and_options(tvmc_model.laid_out(desired_layout), tvmc_model.params, target)
    with progress_display(even_in_logs=True) as watcher:
        budget = Budget(trials=trials, watcher=watcher, strategy=_STRATEGIES.get(tuner, "auto"), **pacing)
        result = tune_within(budget, store, source, settled, usual_layouts=True)
    print(*(f"note: {note}" for note in result.notes), result, sep="\n")
    return path


def compile(
    tvmc_model: TVMCModel,
    target: Any,
    opt_level: int = 3,
    *,
    tuning_records: PathLike | None = None,
    package_path: PathLike | None = None,
    desired_layout: Any = None,
    **options: Any,
) -> TVMCPackage:
    target = target_or_current(target, options.pop("target_host", None))
    context = PassContext(opt_level, disabled_pass=options.pop("disabled_pass", None))
    _check_others("compile", options)
    history, records = logs.History(), tuning_records or tvmc_model.default_tuning_records_path()
    history.add(logs.read(records) if tuning_records or os.path.exists(records) else ())
    with history, context:
        library = build(tvmc_model.laid_out(desired_layout), target, params=tvmc_model.params)
    library.model.save(path := package_path or tvmc_model.default_package_path())
    return TVMCPackage(path, tvmc_model)


def run(
    tvmc_package: TVMCPackage,
    device: str,
    *,
    inputs: Mapping[str, Any] | None = None,
    fill_mode: str = "random",
    repeat: int = 10,
    number: int = 10,
    benchmark: bool = False,
    **options: Any,
) -> TVMCResult:
    """Runs a package. `times` are of one run, unless `benchmark` asks for more."""
    warn_ignored("tvmc.run", "a package runs where it was compiled for", device=unless(device, "cpu", "cuda", "cl"))
    _check_others("run", options)
    model, feed = load_package(tvmc_package.package_path, threads=thread_count()), dict(inputs or {})
    for port in model.inputs:
        if port.name not in feed and not all(isinstance(size, int) for size in port.shape):
            raise InputError(f"the input {port.name!r} is {port.describe()}, whose size is open; supply it in inputs=")
        given = feed[port.name] if port.name in feed else filled_input(port, port.shape, fill_mode)  # type: ignore[arg-type]
        feed[port.name] = np.asarray(given, port.dtype)
    outputs = {f"output_{at}": array for at, array in enumerate(model.run(feed))}
    return TVMCResult(outputs, timer(model.run, *((number, repeat) if benchmark else (1, 1)), 0)(feed))
