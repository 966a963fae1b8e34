"""Compares a compiled model with other runtimes: a process each, taking turns."""

import importlib.util
import statistics
import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx

from tilewright.errors import ExecutionError, UsageError
from tilewright.runtime.arrays import relative_error
from tilewright.runtime.model import Model
from tilewright.search.workers import Worker, WorkerFailure
from tilewright.tools.peers import RUNTIMES, RuntimeRunner

PEERS = tuple(name for name in RUNTIMES if name != "tilewright")
_TURN_SECONDS = 0.25
_PAUSE_SECONDS = 0.15  # For the last runtime's threads to stop spinning.


@dataclass(frozen=True)
class Score:
    """One runtime's results.

    `ratio` (of times, the median over rounds) and `error` compare this runtime with the first model.
    """

    seconds: float
    ratio: float
    error: float
    cpu_seconds: float
    peak_bytes: int


def check_peers(names: Sequence[str]) -> None:
    for name in names:
        if name not in PEERS:
            raise UsageError(f"cannot compare with {name!r}; choose from {', '.join(PEERS)}")
        if importlib.util.find_spec(name) is None:
            raise ExecutionError(f"{name} is not installed; install it, or Tilewright's 'peers' extra")


def _with_shapes_of(model: Model, source: onnx.ModelProto) -> onnx.ModelProto:
    """The peers are told every size that was fixed for Tilewright."""
    copy = onnx.ModelProto.FromString(source.SerializeToString())
    shapes = {port.name: port.shape for port in model.inputs}
    for info in copy.graph.input:
        if info.name in shapes:
            info.type.CopyFrom(onnx.helper.make_tensor_type_proto(info.type.tensor_type.elem_type, shapes[info.name]))
    for info in copy.graph.output:
        info.type.tensor_type.ClearField("shape")
    del copy.graph.value_info[:]
    return copy


def compare(
    models: Mapping[str, Model],
    source: onnx.ModelProto,
    feed: Mapping[str, np.ndarray],
    peers: Sequence[str],
    threads: int,
    rounds: int,
    precision: str = "float32",
) -> dict[str, Score | str]:
    """A score for each of `models` and `peers`, or the reason why a peer could not run the model."""
    workers = {name: Worker(RuntimeRunner) for name in (*models, *peers)}
    outputs, scores = {}, dict[str, Score | str]()
    try:
        with tempfile.TemporaryDirectory() as folder:
            paths = {name: Path(folder, f"{at}.tw") for at, name in enumerate(models)} | dict.fromkeys(
                peers, Path(folder, "model.onnx")
            )
            onnx.save(_with_shapes_of(next(iter(models.values())), source), Path(folder, "model.onnx"))
            for name, worker in workers.items():
                if name in models:
                    models[name].save(paths[name])
                runtime, path = name if name in peers else "tilewright", str(paths[name])
                try:
                    outputs[name] = worker.call("open", runtime, path, threads, dict(feed), precision, timeout=None)
                except WorkerFailure as failure:
                    if name in models:
                        raise
                    scores[name] = " ".join(str(failure).split())[:200]
        turns: dict[str, list[tuple[float, float]]] = {name: [] for name in outputs}
        for _ in range(rounds):
            for name, taken in turns.items():
                time.sleep(_PAUSE_SECONDS)
                times, cpu = workers[name].call("turn", _TURN_SECONDS, timeout=None)
                taken.append((statistics.median(times), cpu))
        first = next(iter(models))
        for name, taken in turns.items():
            ratio = statistics.median(own[0] / ours[0] for own, ours in zip(taken, turns[first], strict=True))
            seconds, cpu = map(statistics.median, zip(*taken, strict=True))
            scores[name] = Score(
                seconds,
                ratio,
                relative_error(outputs[first], outputs[name]),
                cpu,
                workers[name].call("peak_memory", timeout=None),
            )
    finally:
        for worker in workers.values():
            worker.stop()
    return {name: scores[name] for name in workers}
