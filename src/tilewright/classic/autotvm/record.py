"""AutoTVM's logs: reading, writing, and applying the best of them."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from tilewright.classic import logs
from tilewright.classic.archives import PathLike
from tilewright.classic.autotvm.space import ConfigEntity, ConfigSpace
from tilewright.classic.autotvm.tasks import DispatchContext, Task, Workload, serialize_args
from tilewright.classic.logs import MeasureResult
from tilewright.classic.measuring import ignore_search_settings
from tilewright.classic.names import VERSION
from tilewright.classic.targets import Target, target_or_current
from tilewright.driver.ignored import unless, warn_ignored, warn_once
from tilewright.errors import TilewrightError
from tilewright.runtime.files import replacing
from tilewright.search.migration import TEMPLATE
from tilewright.search.records import BEST, Record


class MeasureInput(NamedTuple):
    target: Target
    task: Task
    config: ConfigEntity


Pair = tuple[MeasureInput, MeasureResult]


def own_record(inp: MeasureInput) -> Record | None:
    """Tilewright's record of the trial, unless TVM made it."""
    return getattr(inp.config, "record", None)


def _fields(inp: MeasureInput, result: MeasureResult) -> dict[str, Any]:
    return {
        "input": [str(inp.target), inp.task.name, inp.task.args, inp.task.kwargs],
        "config": inp.config.to_json_dict(),
        "result": result._replace(costs=[logs.FAILED_COST]) if result.error_no else result,
        "version": 0.2,
        "tvm_version": VERSION,
    }


def check_protocol(protocol: str) -> None:
    warn_ignored("an AutoTVM log", "its lines are always JSON", protocol=unless(protocol, "json"))


def encode(inp: MeasureInput, result: MeasureResult, protocol: str = "json") -> str:
    check_protocol(protocol)
    return logs.line_of(_fields(inp, result), own_record(inp))


def measure_str_key(inp: MeasureInput, include_config: bool = True) -> str:
    return f"{inp.target}{inp.task.workload}{inp.config if include_config else ''}"


def _pair(fields: dict[str, Any]) -> Pair | None:
    try:
        target, name, args = fields["input"][:3]
        task, config = Task(name, args, target), ConfigEntity.from_json_dict(fields["config"])
        costs, *rest = fields["result"]
        result = MeasureResult(tuple(map(float, costs)), *rest)
    except (LookupError, TypeError, ValueError, TilewrightError):
        return None
    config.record, config.cost = logs.record_in(fields), result.mean  # type: ignore[attr-defined]
    is_blank = not fields["config"]["entity"] and logs.KEY not in fields  # TVM wrote such lines, and skipped them.
    return None if is_blank else (MeasureInput(task.target, task, config), result)


def decode(row: str, protocol: str = "json") -> Pair | None:
    check_protocol(protocol)
    return _pair(json.loads(row))


def load_from_file(filepath: PathLike) -> Iterator[Pair]:
    return filter(None, map(_pair, logs.read(filepath)))


def _rank(pair: Pair) -> float | None:
    """Lower is better; None is of no use. Of a model's trials, only the winners hold their schedules."""
    record, result = own_record(pair[0]), pair[1]
    if record and not record.measured:
        return logs.FAILED_COST
    return (
        None if result.error_no or (record and record.variant != TEMPLATE and record.outcome != BEST) else result.mean
    )


def _best(pairs: Iterable[Pair]) -> dict[tuple[str, str, Workload], Pair]:
    """The best trials, by ("model", its name, workload), and by ("key", each of the target's keys, workload)."""
    best: dict[tuple[str, str, Workload], Pair] = {}
    for pair in sorted((pair for pair in pairs if _rank(pair) is not None), key=lambda pair: _rank(pair) or 0):
        for place in _places(pair[0].target, pair[0].task.workload):
            best.setdefault(place, pair)
    return best


def _places(target: Target, workload: Workload) -> list[tuple[str, str, Workload]]:
    models = [("model", target.model, workload)] if target.model != "unknown" else []
    return models + [("key", key, workload) for key in target.keys]


def pick_best(in_file: PathLike, out_file: Any) -> None:
    is_path = isinstance(out_file, str | os.PathLike)
    earlier = load_from_file(out_file) if is_path and os.path.isfile(out_file) else ()
    lines = dict.fromkeys(f"{encode(*pair)}\n" for pair in _best([*load_from_file(in_file), *earlier]).values())
    if is_path:
        with replacing(out_file) as file:
            file.write("".join(lines).encode())
    else:
        out_file.writelines(lines)


class ApplyHistoryBest(DispatchContext):
    """A context in which templates use the best of some trials.

    `records` is a path, a pair of input and result, any number of either, or None.
    """

    def __init__(self, records: Any) -> None:
        self._history = logs.History()
        self._best: dict[tuple[str, str, Workload], Pair] = {}
        self.load(records)

    def load(self, records: Any) -> None:
        lines = list(_lines(records))
        self._history.add(lines)
        self._best = _best([*self._best.values(), *filter(None, map(_pair, lines))])

    def _query_inside(self, target: Any, workload: Workload | None) -> ConfigSpace | None:
        places = _places(target_or_current(target), serialize_args(workload))
        return next((self._best[place][0].config for place in places if place in self._best), None)

    def __enter__(self) -> ApplyHistoryBest:
        self._history.__enter__()
        return super().__enter__()

    def __exit__(self, *_: object) -> None:
        super().__exit__()
        self._history.__exit__()


def _lines(records: Any) -> Iterator[dict[str, Any]]:
    if isinstance(records, str | os.PathLike):
        yield from logs.read(records)
    elif isinstance(records, tuple | list) and records and isinstance(records[0], MeasureInput):
        yield json.loads(encode(*records))
    elif hasattr(records, "readline"):
        yield from (json.loads(line) for line in records if line.strip() and not line.startswith("#"))
    else:
        for item in records or ():
            yield from _lines(item)


class GraphTuner:
    """`DPTuner` and `PBQPTuner`. A change of layout is part of a kernel's loads and stores, and costs no step
    of its own, so the best schedules of the graph are the best of each kernel."""

    def __init__(
        self, graph: Any, input_shapes: Any, records: Any, target_ops: Any, target: Any, **settings: Any
    ) -> None:
        del graph, input_shapes, target_ops, target  # The records say which kernels there are.
        ignore_search_settings(type(self).__name__, (), settings)
        self._pairs = list(filter(None, map(_pair, _lines(records))))

    def benchmark_layout_transform(self, *args: Any, **kwargs: Any) -> None:
        del args, kwargs  # The warning is about the whole call.
        warn_once(
            "benchmark_layout_transform has no effect: a change of layout is part of a kernel, and is timed with it"
        )

    def run(self, **settings: Any) -> None:
        ignore_search_settings(f"{type(self).__name__}.run", (), settings)
        self._pairs = list({id(pair): pair for pair in _best(self._pairs).values()}.values())

    def get_optimal_records(self) -> list[Pair]:
        return self._pairs

    def write_opt_sch2record_file(self, record_file: PathLike = "graph_opt_schedule.log") -> None:
        logs.append(record_file, (encode(*pair) for pair in self._pairs))
