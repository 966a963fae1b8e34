"""Tuning records: JSON Lines that tuners only ever append to. docs/formats.md describes the fields."""

from __future__ import annotations

import fcntl
import json
import math
import os
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any, BinaryIO, Literal, NamedTuple

from tilewright.errors import FileError, TilewrightWarning, UsageError
from tilewright.runtime.home import home
from tilewright.search.migration import renamed_choices

VERSION = 1
BEST = "best"
RecordsArgument = str | os.PathLike[str] | Literal[False] | None
_OPENING = b'{"version":1,"family":"'
# A winner supersedes those that agree in these.
_SLOT = ("formula", "instructions", "cpu", "threads", "measured", "sizes")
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
    form: str = ""
    extents: list[int] = field(default_factory=list)
    time: float | None = None

    @property
    def key(self) -> tuple[str, str, str, int]:
        return self.formula, self.instructions, self.cpu, self.threads

    def to_line(self) -> bytes:
        return json.dumps({"version": VERSION, **vars(self)}, separators=(",", ":")).encode()


_FIELD_TYPES = {
    item.name: _TYPES.get(str(item.type), dict if item.name == "choices" else list) for item in fields(Record)
}


def _fields_of(line: str | bytes) -> dict[str, Any]:
    """The fields of a line, or none unless it is a JSON object."""
    try:
        data = json.loads(line)
        return {**data.get("tilewright", data)}  # A classic script's log wraps each record.
    except (ValueError, TypeError, AttributeError, RecursionError):
        return {}


def parse_record(line: str | bytes) -> Record | None:
    """The record on a line, or None if that is torn, damaged or from a later release."""
    data = _fields_of(line)
    if data.get("version") != VERSION:
        return None
    try:
        record = Record(**{name: data[name] for name in _FIELD_TYPES if name in data})
    except TypeError:
        return None
    sound = (
        all(isinstance(value, _FIELD_TYPES[name]) for name, value in vars(record).items())
        and all(isinstance(value, str) for value in record.choices.values())
        and all(isinstance(value, int) for value in record.extents)
        and all(value is None or 0 <= value < 1e12 for value in (record.seconds, record.time))
    )
    return replace(record, choices=renamed_choices(record.variant, record.choices)) if sound else None


def _encoding_of(data: bytes) -> str:
    return json.detect_encoding(data) if any(data[:4]) else "utf-8"  # The zeros that a crash leaves are not UTF-32.


def lines_of(data: bytes) -> list[bytes]:
    """A file's lines as UTF-8, however an editor has saved them."""
    return data.decode(_encoding_of(data), errors="replace").encode().splitlines()


@contextmanager
def locked(path: Path) -> Iterator[BinaryIO]:
    """The file, open at its start for reading and writing, with every other writer kept waiting."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with open(os.open(path, os.O_RDWR | os.O_CREAT, 0o666), "rb+") as file:
            fcntl.flock(file, fcntl.LOCK_EX)  # Until the file is closed.
            yield file
    except OSError as error:
        raise FileError(
            f"cannot write the records {str(path)!r}: {error.strerror}; name another file, or set TILEWRIGHT_HOME"
        ) from None


class _Line(NamedTuple):
    """A line of a store, with what it is looked up by. Only a winner has a `slot`."""

    text: bytes
    form: Any
    slot: str | None


class RecordStore:
    """A store of tuning records.

    `records` is a path, None for the user's own store, or False to keep nothing on disk.

    Most of a large store is of no interest to one model, so lines become records only when asked for.
    """

    def __init__(self, records: RecordsArgument, must_exist: bool = False) -> None:
        if not isinstance(records, str | os.PathLike | None) and records is not False:
            raise UsageError(f"records must be a path, None for your own store, or False; not {records!r}")
        self.path = None if records is False else home() / "records.jsonl" if records is None else Path(records)
        self._lines: dict[str, list[_Line]] = {}  # By family, oldest first.
        self._torn: list[bytes] = []
        self._winners: dict[str, list[Record]] = {}
        self._size = 0
        try:
            self._read()
        except FileNotFoundError:
            if must_exist and records is not None:
                warnings.warn(
                    f"there are no records at {str(self.path)!r}; using default schedules", TilewrightWarning, 4
                )
        except OSError as error:
            if records is not None:
                raise FileError(f"cannot read the records {str(self.path)!r}: {error.strerror}") from None

    def _read(self) -> None:
        data = self.path.read_bytes() if self.path else b""
        self._lines, self._torn, self._winners, self._size = {}, [], {}, len(data)
        foreign = False
        for line in lines_of(data):
            if isinstance((found := _fields_of(line)).get("family"), str):
                self._index(line, found)
            elif not found and line.lstrip().startswith(b"{") and b'"family"' in line:
                self._torn.append(line)
            elif line.strip() and not line.startswith((b"#", _OPENING)) and not _OPENING.startswith(line):
                foreign = True
        if foreign and not len(self):
            raise FileError(f"{str(self.path)!r} does not hold Tilewright's tuning records; name another file")

    def _index(self, line: bytes, found: Mapping[str, Any]) -> None:
        slot = repr([found.get(name) for name in _SLOT]) if found.get("outcome") == BEST else None
        self._lines.setdefault(found["family"], []).append(_Line(line, found.get("form"), slot))

    def refresh(self) -> bool:
        """Reads what other tuners have added since. Returns whether there was anything."""
        try:
            if changed := self.path is not None and self.path.stat().st_size != self._size:
                self._read()
        except OSError:
            return False
        return changed

    def __len__(self) -> int:
        return sum(map(len, self._lines.values())) + len(self._torn)

    def __iter__(self) -> Iterator[Record]:
        return (record for family in self.families for record in self.of_family(family))

    def unreadable(self, family: str | None = None) -> int:
        """How many lines, of one family or of all, are damaged or from a later release."""
        groups = self._lines.values() if family is None else [self._lines.get(family, [])]
        torn = sum((family or "").encode() in line for line in self._torn)
        return torn + sum(parse_record(line.text) is None for lines in groups for line in lines)

    @property
    def families(self) -> list[str]:
        return list(self._lines)

    def of_family(self, family: str, most: float = math.inf) -> list[Record]:
        """The latest `most` records, oldest first."""
        lines = self._lines.get(family, [])
        latest = lines[len(lines) - int(min(most, len(lines))) :]
        return [record for line in latest if (record := parse_record(line.text))]

    def families_of_form(self, form: str) -> list[str]:
        """The families with a record of the same formula, at any shapes."""
        return [family for family, lines in self._lines.items() if lines[-1].form == form]

    def winners(self, family: str) -> list[Record]:
        """The latest `best` record under each key and sizes, measured and estimated apart. Oldest first."""
        if family not in self._winners:
            latest: dict[str, Record] = {}
            for line in reversed(self._lines.get(family, [])):
                if line.slot and line.slot not in latest and (record := parse_record(line.text)):
                    latest[line.slot] = record
            self._winners[family] = list(reversed(latest.values()))
        return self._winners[family]

    def add(self, *records: Record) -> None:
        """Appends records. With no records, only checks that the file can be written."""
        lines = [record.to_line() for record in records]
        for record, line in zip(records, lines, strict=True):
            self._index(line, vars(record))
            if record.outcome == BEST:
                self._winners.pop(record.family, None)
        if self.path is not None:
            self._size += append_lines(self.path, lines)


def append_lines(path: Path, lines: Iterable[bytes]) -> int:
    """Appends lines in the encoding that the file has. Returns the bytes written."""
    with locked(path) as file:
        head = file.read(8)
        mark = "".encode(_encoding_of(head))  # The byte-order mark, which added lines must not repeat.
        if mark and len(head) == len(mark):
            file.truncate(0)
        encoding = _encoding_of(head[len(mark) :])
        newline = "\n".encode(encoding)
        size = file.seek(0, os.SEEK_END)
        file.seek(max(0, size - len(newline)))
        torn = size and file.read() != newline  # By a crash or a full disk; it must not spoil the next line.
        text = b"".join(line.decode().encode(encoding) + newline for line in lines)
        return file.write((newline if torn else b"") + text)
