"""The store of compiled code on disk. Nothing that goes wrong with it, damage included, stops a build."""

import contextlib
import functools
import hashlib
import os
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, BinaryIO

import llvmlite
import numpy as np

from tilewright.errors import FileError, UsageError
from tilewright.runtime.files import replacing
from tilewright.runtime.home import cache_folder
from tilewright.runtime.started import IMPORTED_AT

DEFAULT_MEGABYTES = 4096
_SOURCE = Path(__file__).parent.parent
_ENTRY = re.compile(r"[0-9a-f]{64}\.(o|tw)")
_DIGEST_BYTES = 32
_written_since_trim = float("inf")


def size_limit() -> int:
    """The most bytes that the cache may hold; zero turns it off."""
    text = os.environ.get("TILEWRIGHT_CACHE_MB") or str(DEFAULT_MEGABYTES)
    if not re.fullmatch(r"[0-9]{1,12}", text):
        raise UsageError(f"TILEWRIGHT_CACHE_MB must be a whole number of megabytes, or 0 for no cache; not {text!r}")
    return int(text) << 20


@functools.cache
def _source_files() -> list[Path]:
    return sorted(path for path in _SOURCE.rglob("*") if "__pycache__" not in path.parts and path.is_file())


@functools.cache
def source_digest() -> bytes:
    """Identifies the compiler. Its version number would not change with an edit."""
    digest = hashlib.sha256(llvmlite.__version__.encode())  # Each release has its own LLVM.
    for path in _source_files():
        digest.update(os.fsencode(path.relative_to(_SOURCE)) + hashlib.sha256(path.read_bytes()).digest())
    return digest.digest()


def source_is_unchanged() -> bool:
    """Whether the files on disk are surely still the compiler that this process is running."""
    try:
        return all(path.stat().st_ctime < IMPORTED_AT for path in _source_files())
    except OSError:
        return False


_unchanged_at_first_use = functools.cache(source_is_unchanged)


def entry_path(suffix: str, *key: Any) -> Path | None:
    """Where the result of compiling `key` belongs, if there is a cache. The parts of `key` need stable reprs."""
    if not size_limit() or not _source_files():
        return None
    try:
        digest = hashlib.sha256(source_digest() + repr((np.__version__, sys.version, key)).encode()).hexdigest()
    except OSError:
        return None
    return cache_folder() / f"{digest}{suffix}" if _unchanged_at_first_use() else None


def remembered(make: Callable[[], bytes], *key: Any) -> bytes:
    """The object code that `make` gave for this key, now or on an earlier day."""
    path = entry_path(".o", *key)
    if path is None:
        return make()
    with contextlib.suppress(OSError):
        data = path.read_bytes()
        if data[:_DIGEST_BYTES] == _seal(path, data[_DIGEST_BYTES:]):
            mark_used(path)
            return data[_DIGEST_BYTES:]
    code = make()
    store(path, lambda file: file.write(_seal(path, code) + code))
    return code


def _seal(path: Path, code: bytes) -> bytes:
    return hashlib.sha256(path.name.encode() + code).digest()


def mark_used(path: Path) -> None:
    with contextlib.suppress(OSError):
        os.utime(path)


def store(path: Path, write: Callable[[BinaryIO], Any]) -> None:
    global _written_since_trim
    with contextlib.suppress(OSError, FileError):
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)  # What lies here gets run.
        with replacing(path, durable=False) as file:
            write(file)
            _written_since_trim += file.tell()
        if _written_since_trim > size_limit() / 64:
            _written_since_trim = 0
            _trim(path.parent)


def _trim(folder: Path) -> None:
    """Deletes the entries that were used longest ago, until the rest fit."""
    entries = [(entry.stat(), entry.path) for entry in os.scandir(folder) if _ENTRY.fullmatch(entry.name)]
    excess = sum(status.st_size for status, _ in entries) - size_limit()
    for status, path in sorted(entries, key=lambda entry: entry[0].st_mtime_ns):
        if excess <= 0:
            break
        os.unlink(path)
        excess -= status.st_size
