"""Looking after stores of records: summing them up, merging and pruning."""

import json
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from tilewright.search.records import BEST, VERSION, Record, RecordStore, lines_of, locked, parse_record


@dataclass(frozen=True)
class KernelSummary:
    """How one kernel stands on one machine. `first` is the time at which its tuning started."""

    task: str
    cpu: str
    instructions: str
    threads: int
    trials: int
    failures: dict[str, int]
    first: float | None
    best: float | None
    variant: str | None
    estimated: bool


def _in_force(records: list[Record]) -> dict[tuple, Record]:
    """The record that a build would use, under each key."""
    winners = sorted((record for record in records if record.outcome == BEST), key=lambda record: record.measured)
    return {record.key: record for record in winners}


def summarise(store: RecordStore) -> list[KernelSummary]:
    by_key: dict[tuple, list[Record]] = {}
    for record in store:
        by_key.setdefault(record.key, []).append(record)
    rows = []
    for key, records in by_key.items():
        last, winner = records[-1], _in_force(records).get(key)
        rows.append(
            KernelSummary(
                last.task,
                last.cpu,
                last.instructions,
                last.threads,
                trials=len({record.identity for record in records if record.measured}),
                failures=dict(Counter(r.outcome for r in records if r.outcome not in (BEST, "slower"))),
                first=next((record.seconds for record in records if record.seconds), None),
                best=winner.seconds if winner else None,
                variant=winner.variant if winner else None,
                estimated=bool(winner and not winner.measured),
            )
        )
    return rows


def merge(store: RecordStore, other: RecordStore) -> int:
    """Adds the records that `store` lacks, and returns how many. Where both have a winner, the faster stays one."""
    added: list[Record] = []
    kept: list[Record] = []
    for family in other.families:
        own, theirs = store.of_family(family), other.of_family(family)
        known = set(map(Record.to_line, own))
        new = [record for record in theirs if record.to_line() not in known]
        added += new
        ours, rivals, merged = _in_force(own), _in_force(theirs), _in_force(own + new)
        for key in ours.keys() & rivals.keys():
            a, b = ours[key], rivals[key]
            # Of two winners, one that the other's store has already seen and moved on from is out of date.
            faster = a if b in own else b if a in theirs else min(a, b, key=lambda r: (not r.measured, r.seconds or 0))
            kept += [faster] if faster != merged[key] else []
    store.add(*added, *kept)
    return len(added)


def prune(path: Path) -> tuple[int, int]:
    """Keeps only what a build can use, with comments and later releases' lines. Returns the lines before and after."""
    with locked(path) as file:
        lines = [line for line in lines_of(file.read()) if line.strip()]
        records = list(map(parse_record, lines))
        winners = set(map(id, _in_force(list(filter(None, records))).values()))
        kept = [
            line
            for line, record in zip(lines, records, strict=True)
            if id(record) in winners or (record is None and (line.startswith(b"#") or _is_later(line)))
        ]
        # In place, since other writers wait on this very file. Lines only move up, so none is overwritten too soon.
        file.seek(0)
        file.writelines(line + b"\n" for line in kept)
        file.truncate()
    return len(lines), len(kept)


def _is_later(line: bytes) -> bool:
    try:
        return json.loads(line)["version"] > VERSION
    except (ValueError, TypeError, KeyError, RecursionError):
        return False
