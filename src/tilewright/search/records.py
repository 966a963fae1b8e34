"""Tuning records: JSON Lines that are only ever appended to. docs/formats.md describes the fields."""

from __future__ import annotations

import fcntl
import json
import os
import re
import warnings
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any, Literal

from platformdirs import user_data_dir

from tilewright.errors import FileError, TilewrightWarning, UsageError

VERSION = 1
RecordsArgument = str | os.PathLike[str] | Literal[False] | None
_FAMILY = re.compile(r'"family": ?"(\w+)"')
_TYPES: dict[str, Any] = {"str": str, "int": int, "bool": bool, "float | None": int | float | None}


@dataclass(frozen=True)
class Record:
    family: str
    formula: str
    instructions: str
    cpu: str
    threads: int
    task: str  # For people; no part of the key.
    outcome: str  # "best", "slower", or the cause of a failure.
    measured: bool
    seconds: float | None
    variant: str
    identity: str
    sizes: list[int] = field(default_factory=list)
    choices: dict[str, str] = field(default_factory=dict)
    steps: list[Any] = field(default_factory=list)
    detail: str = ""


def parse_record(line: str) -> Record | None:
    """None for a line that is torn, damaged or from a later release."""
    try:
        data = json.loads(line)
        if data["version"] != VERSION:
            return None
        record = Record(**{item.name: data[item.name] for item in fields(Record) if item.name in data})
    except (ValueError, TypeError, KeyError, RecursionError):
        return None
    for item in fields(Record):
        kind = _TYPES.get(str(item.type), dict if item.name == "choices" else list)
        if not isinstance(getattr(record, item.name), kind):
            return None
    return record if all(isinstance(value, str) for value in record.choices.values()) else None


def home() -> Path:
    return Path(os.environ.get("TILEWRIGHT_HOME") or user_data_dir("tilewright", appauthor=False))


class Store:
    """`records` is a path, None for the user's own store, or False to keep nothing on disk."""

    def __init__(self, records: RecordsArgument, must_exist: bool = False) -> None:
        if not isinstance(records, str | os.PathLike | None) and records is not False:
            raise UsageError(f"records must be a path, None for your own store, or False; not {records!r}")
        self.path = None if records is False else home() / "records.jsonl" if records is None else Path(records)
        self._unparsed: dict[str, list[str]] = {}  # Most of a large store is of no interest to one model.
        self._parsed: dict[str, list[Record]] = {}
        if self.path is None:
            return
        try:
            self._index(self.path.read_bytes())
        except FileNotFoundError:
            if must_exist and records is not None:
                warnings.warn(
                    f"there are no records at {str(self.path)!r}; using default schedules", TilewrightWarning, 4
                )
        except OSError as error:
            if records is not None:
                raise FileError(f"cannot read the records {str(self.path)!r}: {error.strerror}") from None

    def _index(self, data: bytes) -> None:
        text = data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig", errors="replace")
        lines = [line for line in re.split(r"[\r\n]+", text) if line.strip() and not line.startswith("#")]
        for line in lines:
            if found := _FAMILY.search(line):
                self._unparsed.setdefault(found[1], []).append(line)
        opening = '{"version":1,"family":"'
        if not self._unparsed and not all(line.startswith(opening) or opening.startswith(line) for line in lines):
            raise FileError(f"{str(self.path)!r} does not hold Tilewright's tuning records; name another file")

    def of_family(self, family: str) -> list[Record]:
        """Oldest first."""
        if family not in self._parsed:
            self._parsed[family] = list(filter(None, map(parse_record, self._unparsed.pop(family, ()))))
        return self._parsed[family]

    def merge(self, other: Store) -> None:
        """Adds the records of `other` that this store lacks."""
        for family in [*other._unparsed, *other._parsed]:
            own = set(map(repr, self.of_family(family)))
            self.add(*(record for record in other.of_family(family) if repr(record) not in own))

    def add(self, *records: Record) -> None:
        """With no records, only checks that the file can be written."""
        for record in records:
            self.of_family(record.family).append(record)
        if self.path is None:
            return
        text = "".join(
            json.dumps({"version": VERSION, **asdict(record)}, separators=(",", ":")) + "\n" for record in records
        )
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with self.path.open("ab+") as file:
                fcntl.flock(file, fcntl.LOCK_EX)  # Until the file is closed.
                file.seek(0)
                encoding = {b"\xff\xfe": "utf-16-le", b"\xfe\xff": "utf-16-be"}.get(file.read(2), "utf-8")
                newline = "\n".encode(encoding)
                size = file.seek(0, os.SEEK_END)
                file.seek(max(0, size - len(newline)))
                torn = size and file.read() != newline  # By a crash or a full disk; it must not spoil the next line.
                file.write((newline if torn else b"") + text.encode(encoding))
        except OSError as error:
            raise FileError(
                f"cannot write the records {str(self.path)!r}: {error.strerror}; "
                "name another file, or set TILEWRIGHT_HOME"
            ) from None
