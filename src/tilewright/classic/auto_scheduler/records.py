"""The auto-scheduler's logs."""

from __future__ import annotations

import itertools
import json
import os
import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

from tilewright.classic import logs
from tilewright.classic.archives import PathLike
from tilewright.classic.logs import MeasureResult
from tilewright.classic.targets import Target
from tilewright.driver.ignored import warn_ignored
from tilewright.errors import TilewrightError, TilewrightWarning
from tilewright.search.records import BEST, Record


@dataclass(frozen=True)
class MeasureInput:
    """What a trial measured. `state` is Tilewright's record of the trial, or None if TVM made it."""

    task: Any
    state: Record | None


Pair = tuple[MeasureInput, MeasureResult]


class _Cost(float):
    value = property(float)


def with_cost_values(result: MeasureResult) -> MeasureResult:
    """Scripts read `cost.value` here, though not in AutoTVM."""
    return result._replace(costs=[_Cost(cost) for cost in result.costs])


def _line(inp: MeasureInput, result: MeasureResult) -> str:
    task: list[Any] = [inp.task.workload_key, str(inp.task.target), [], "", 0, []]
    return logs.line_of({"i": [task, [[], inp.state.steps if inp.state else []]], "r": result, "v": "v0.6"}, inp.state)


def save_records(filename: PathLike, inputs: Sequence[MeasureInput], results: Sequence[MeasureResult]) -> None:
    logs.append(filename, map(_line, inputs, results))


def load_records(filename: PathLike) -> Iterator[Pair]:
    """The trials in a log. A missing file is an empty log."""
    for fields in logs.read(filename) if os.path.exists(filename) else ():
        try:
            key, target = fields["i"][0][:2]
            task, result = SimpleNamespace(workload_key=key, target=Target(target)), MeasureResult(*fields["r"])
            pair = MeasureInput(task, logs.record_in(fields)), with_cost_values(result)
        except (LookupError, TypeError, ValueError, TilewrightError):
            continue
        yield pair


def records_in(filename: PathLike, n_lines: int | None = None) -> list[Record]:
    pairs = list(itertools.islice(load_records(filename), n_lines))
    if foreign := sum(inp.state is None for inp, _ in pairs):
        warnings.warn(logs.cannot_replay(foreign), TilewrightWarning, stacklevel=3)
    return logs.fastest_last(inp.state for inp, _ in pairs if inp.state)


def _is_of(logged: str, wanted: str | None) -> bool:
    """Older logs have a formula's fingerprint without the shapes, which it includes anyway."""
    return wanted in (None, logged) or bool(wanted and logged.count(",") == 0 and wanted.startswith(f"{logged[:-1]},"))


def load_best_record(
    filename: PathLike, workload_key: str | None = None, target: Any = None, include_compatible: bool = False
) -> Pair | tuple[None, None]:
    warn_ignored(
        "loading a record",
        "a record serves only the shapes that it was made for",
        include_compatible=include_compatible or None,
    )
    winners = [
        (inp, result)
        for inp, result in load_records(filename)
        if inp.state and inp.state.outcome == BEST
        if _is_of(inp.task.workload_key, workload_key) and (not target or Target(target).kind == inp.task.target.kind)
    ]
    return min(winners, key=lambda pair: pair[1].mean, default=(None, None))


class RecordToFile:
    def __init__(self, filename: PathLike) -> None:
        self.filename = filename

    def callback(self, policy: Any, inputs: Sequence[MeasureInput], results: Sequence[MeasureResult]) -> None:
        del policy  # Every callback is given it.
        save_records(self.filename, inputs, results)


class RecordReader:
    def __init__(self, filename: PathLike) -> None:
        self.filename = filename

    def __iter__(self) -> Iterator[Pair]:
        return load_records(self.filename)

    def read_lines(self, max_lines: int | None = None, skip_lines: int = 0) -> tuple[list[Any], list[Any]]:
        pairs = list(self)[skip_lines:][:max_lines]
        return [inp for inp, _ in pairs], [result for _, result in pairs]


class ApplyHistoryBest(logs.History):
    """A context in which builds use the best of some trials.

    `records` is a path, a pair of input and result, any number of either, or None.
    """

    def __init__(self, records: Any, n_lines: int | None = None, include_compatible: bool = False) -> None:
        warn_ignored(
            "ApplyHistoryBest",
            "a record serves only the shapes that it was made for",
            include_compatible=include_compatible or None,
        )
        super().__init__()
        self.add(itertools.islice(_lines(records), n_lines))


def _lines(records: Any) -> Iterable[dict[str, Any]]:
    if isinstance(records, str | os.PathLike):
        if os.path.exists(records):
            return logs.read(records)
        warnings.warn(f"there are no records at {os.fspath(records)!r}; using default schedules", TilewrightWarning, 3)
        return ()
    if isinstance(records, tuple) and records and isinstance(records[0], MeasureInput):
        return [json.loads(_line(*records))]
    return [line for item in records or () for line in _lines(item)]
