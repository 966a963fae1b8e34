"""Whole compiled models in the cache, so that compiling one again costs only reading it."""

import contextlib
import functools
import hashlib
import json
import operator
import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from importlib import metadata
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from tilewright.backends import backend_of
from tilewright.driver.options import Options
from tilewright.errors import FileError
from tilewright.frontends.custom import OPERATORS
from tilewright.graph.progress import showing_progress
from tilewright.runtime import cache
from tilewright.runtime.build import KernelInfo
from tilewright.runtime.home import home
from tilewright.runtime.model import Model, builds_of, executable_of, read_model
from tilewright.runtime.package import write_package
from tilewright.target import Target

_EXTERNAL_DATA = b"\x0a\x08location"  # How a serialised tensor begins to name the file that holds its data.
_WRITER, _SLOW_TO_WRITE = "tilewright-cache", 64 << 20  # A thread's name, and the bytes of weights that call for one.
_PIECE, _OVERLAP = 1 << 20, 1 << 12  # Bytes read at a time, and searched again with the next piece.


@showing_progress()
def cached_model(
    build: Callable[[], Model], source: Any, options: Options, records: Any, require_tuned: bool, examples: Any
) -> Model:
    """The model that `build` gives, from the cache if it is there. It may depend on the other arguments alone."""
    target, threads = options.target, options.threads

    def find_entry() -> Path | None:
        if not cache.size_limit() or not cache.source_is_unchanged():
            return None
        try:
            given = [vars(options) | {"target": repr(target)}, require_tuned, _shapes_of(examples)]
            settings = json.dumps(given, default=operator.index)
            contents = _model_digest(source), _records_digest(records)
            return cache.entry_path(".tw", contents, metadata.version("onnx"), settings)
        except Exception:  # Whatever has no key is not cached; if it is a mistake, the build will explain it.
            return None

    for thread in threading.enumerate():
        if thread.name == _WRITER:
            thread.join()
    path = find_entry()
    if path is not None:
        with contextlib.suppress(FileError):
            model = read_model(path, threads)
            cache.mark_used(path)
            model.kernels = [replace(k, _sources=functools.partial(_source, k, target)) for k in model.kernels]
            return model
    model = build()
    builds = builds_of(model)

    def write(file: BinaryIO) -> None:
        write_package(file, builds)
        if find_entry() != path:
            raise FileError("the model or the records have changed meanwhile")  # So the entry is not kept.

    size = executable_of(model).weights.size
    if path is None or size >= cache.size_limit() // 2:
        return model
    if size < _SLOW_TO_WRITE:
        cache.store(path, write)
    else:
        # The model need not wait for the disk. The next compile does, and so does the end of the process.
        threading.Thread(target=cache.store, args=(path, write), name=_WRITER, daemon=False).start()
    return model


def _shapes_of(examples: Any) -> Any:
    if isinstance(examples, Mapping):
        return {name: np.shape(array) for name, array in examples.items()}
    return None if examples is None else list(map(np.shape, examples if isinstance(examples, tuple) else [examples]))


def _source(kernel: KernelInfo, target: Target, form: str) -> str:
    """A cached kernel's source. A file keeps no translations, such as assembly, so those are made again."""
    backend = backend_of(target)
    return backend.translate(kernel.source(), form, target) if form in backend.translations else kernel.source(form)


def _model_digest(source: Any) -> list[str]:
    if isinstance(source, str) and source.startswith("zoo:"):
        if any(not domain for domain, _ in OPERATORS):
            raise ValueError("a user's operator may stand in for a standard one")
        return [source]  # The zoo is part of the compiler's source.
    if "onnx" in sys.modules and isinstance(source, sys.modules["onnx"].ModelProto):
        pieces: Iterable[bytes] = [source.SerializeToString()]
        folder = None
    else:
        pieces, folder = _contents(Path(source)), Path(source).resolve().parent
    digest, tail, external = hashlib.sha256(), b"", dict[str, None]()
    for piece in pieces:
        digest.update(piece)
        window = tail + piece
        tail = window[-_OVERLAP:]
        if any(word.encode() in window for word in {domain or name for domain, name in OPERATORS}):
            raise ValueError("the model's meaning is not all in its bytes")
        external.update(dict.fromkeys(_external_files(window)))
    digests = [digest.hexdigest()]
    for name in external:
        path = (Path(source).parent / name).resolve()
        if folder is None or not path.is_relative_to(folder):
            raise ValueError("the importer must judge this external data")
        digests.append(_file_digest(path))
    return digests


def _external_files(model: bytes) -> Iterator[str]:
    """The names of external data in a piece of a model, found without parsing, which takes longer than all the rest."""
    at = -1
    while (at := model.find(_EXTERNAL_DATA, at + 1)) >= 0:
        field = model[at + len(_EXTERNAL_DATA) : at + _OVERLAP]
        if len(field) > 1 and (field[0] != 0x12 or not 0 < field[1] < 0x80):
            raise ValueError("not a short file name")
        if len(field) > 1 and len(field) >= 2 + field[1]:  # Otherwise the next piece has all of it.
            yield field[2 : 2 + field[1]].decode()


def _contents(path: Path) -> Iterator[bytes]:
    """A file in pieces, so that a large one never lies in memory beside the weights made from it."""
    if not path.is_file() or path.stat().st_size > cache.size_limit() // 4:
        raise ValueError("not a file that is worth keeping")
    with path.open("rb") as file:
        yield from iter(functools.partial(file.read, _PIECE), b"")


def _file_digest(path: Path) -> str:
    digest = hashlib.sha256()
    for piece in _contents(path):
        digest.update(piece)
    return digest.hexdigest()


def _records_digest(records: Any) -> str:
    if records is False or (records is None and not os.path.lexists(home() / "records.jsonl")):
        return ""
    return _file_digest(home() / "records.jsonl" if records is None else Path(records))
