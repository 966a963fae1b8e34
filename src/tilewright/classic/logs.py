"""What the logs of AutoTVM and the auto-scheduler share.

A line keeps the old keys, and holds Tilewright's own record of the trial under "tilewright".
"""

from __future__ import annotations

import enum
import json
import math
import os
import statistics
import time
import warnings
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from tilewright.errors import FileError, TilewrightWarning
from tilewright.search.measurer import SLOWER
from tilewright.search.records import BEST, Record, append_lines, lines_of, parse_record

KEY = "tilewright"
FAILED_COST = 1e9


class MeasureErrorNo(enum.IntEnum):
    NO_ERROR = 0
    INSTANTIATION_ERROR = 1
    COMPILE_HOST = 2
    COMPILE_DEVICE = 3
    RUNTIME_DEVICE = 4
    WRONG_ANSWER = 5
    BUILD_TIMEOUT = 6
    RUN_TIMEOUT = 7
    UNKNOWN_ERROR = 8


_ERRORS = {BEST: 0, SLOWER: 0, "illegal schedule": 1, "compile error": 2, "run-time error": 4, "crash": 4}
_ERRORS |= {"wrong answer": 5, "timeout": 7}


class MeasureResult(NamedTuple):
    costs: Sequence[float]
    error_no: int
    all_cost: float
    timestamp: float

    @property
    def mean(self) -> float:
        return math.inf if self.error_no or not self.costs else statistics.fmean(self.costs)


def result_of(record: Record, elapsed: float) -> MeasureResult:
    """A record as a classic result. An estimate has no time, so it counts as a trial that could not run."""
    error = (
        _ERRORS.get(record.outcome, MeasureErrorNo.UNKNOWN_ERROR) if record.measured else MeasureErrorNo.RUNTIME_DEVICE
    )
    return MeasureResult((FAILED_COST if error else record.seconds or 0.0,), int(error), elapsed, time.time())


def line_of(fields: dict[str, Any], record: Record | None) -> str:
    return json.dumps(fields | ({KEY: json.loads(record.to_line())} if record else {}), default=str)


def record_in(fields: dict[str, Any]) -> Record | None:
    return parse_record(json.dumps(fields.get(KEY, fields)))


def read(path: str | os.PathLike[str]) -> Iterator[dict[str, Any]]:
    """Comments, and lines that a crash has torn, are passed over."""
    try:
        lines = lines_of(Path(path).read_bytes())
    except OSError as error:
        raise FileError(f"cannot read the log {os.fspath(path)!r}: {error.strerror}") from None
    for line in lines:
        try:
            fields = json.loads(line)
        except ValueError:
            continue
        if isinstance(fields, dict):
            yield fields


def append(path: str | os.PathLike[str], lines: Iterable[str]) -> None:
    append_lines(Path(path), (line.encode() for line in lines))


def fastest_last(records: Iterable[Record]) -> list[Record]:
    """A build takes the latest winner, whereas in a classic log, which may hold many runs, the fastest wins."""
    return sorted(records, key=lambda record: (record.outcome == BEST, -(record.seconds or math.inf)))


def cannot_replay(count: int) -> str:
    return (
        f"{count} of the log's records were made by TVM for its own schedules, and cannot be replayed; "
        "tune again to get records for Tilewright's"
    )


class History:
    """Logs that `relay.build` uses within a `with` block. `foreign` counts their lines that it cannot."""

    entered: list[History] = []  # noqa: RUF012

    def __init__(self) -> None:
        self.records: list[Record] = []
        self.foreign = 0

    def add(self, lines: Iterable[dict[str, Any]]) -> None:
        wrapped: list[Record] = []
        for fields in lines:
            if record := record_in(fields):
                (wrapped if KEY in fields else self.records).append(record)
            else:
                self.foreign += 1
        self.records += fastest_last(wrapped)

    def __enter__(self) -> Any:
        self.entered.append(self)
        return self

    def __exit__(self, *_: object) -> None:
        self.entered.pop()


def records_in_force() -> list[Record]:
    if foreign := sum(history.foreign for history in History.entered):
        warnings.warn(cannot_replay(foreign), TilewrightWarning, stacklevel=3)
    return [record for history in History.entered for record in history.records if record.outcome == BEST]
