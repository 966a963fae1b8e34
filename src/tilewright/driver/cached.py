"""Whole compiled models in the cache, so that compiling one again costs only reading it."""

import contextlib
import functools
import hashlib
import json
import operator
import os
import re
import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from importlib import metadata
from pathlib import Path
from typing import Any

from tilewright.backends import backend_of
from tilewright.driver.options import Options
from tilewright.errors import FileError
from tilewright.frontends.custom import OPERATORS
from tilewright.runtime import cache
from tilewright.runtime.build import KernelInfo
from tilewright.runtime.home import home
from tilewright.runtime.model import Model, builds_of, executable_of, read_model
from tilewright.runtime.package import write_package
from tilewright.target import Target

_EXTERNAL_DATA = b"\x0a\x08location"  # How a serialised tensor begins to name the file that holds its data.


def cached_model(build: Callable[[], Model], source: Any, options: Options, records: Any, require_tuned: bool) -> Model:
    """What `build` gives. The other arguments must be all that it depends on."""
    target, threads = options.target, options.threads

    def find_entry() -> Path | None:
        if not cache.size_limit() or not cache.source_is_unchanged():
            return None
        try:
            settings = json.dumps([vars(options) | {"target": repr(target)}, require_tuned], default=operator.index)
            contents = _model_digest(source), _records_digest(records)
            return cache.entry_path(".tw", contents, metadata.version("onnx"), settings)
        except Exception:  # Whatever has no key is not cached; if it is a mistake, the build will explain it.
            return None

    path = find_entry()
    if path is not None:
        with contextlib.suppress(FileError):
            model = read_model(path, threads)
            cache.mark_used(path)
            model.kernels = [replace(k, _sources=functools.partial(_source, k, target)) for k in model.kernels]
            return model
    model = build()
    # The key is worked out again, in case the model or the records have changed meanwhile.
    if path is not None and executable_of(model).weights.size < cache.size_limit() // 2 and path == find_entry():
        cache.store(path, lambda file: write_package(file, builds_of(model)))
    return model


def _source(kernel: KernelInfo, target: Target, form: str) -> str:
    """A file keeps no translations, such as assembly, so they are made again."""
    backend = backend_of(target)
    return backend.translate(kernel.source(), form, target) if form in backend.translations else kernel.source(form)


def _model_digest(source: Any) -> list[str]:
    if isinstance(source, str) and source.startswith("zoo:"):
        if OPERATORS:
            raise ValueError("a user's operator may stand in for a standard one")
        return [source]  # The zoo is part of the compiler's source.
    if "onnx" in sys.modules and isinstance(source, sys.modules["onnx"].ModelProto):
        data, folder = source.SerializeToString(), None
    else:
        data, folder = _contents(Path(source)), Path(source).resolve().parent
    if any(name.encode() in data for _, name in OPERATORS):
        raise ValueError("the model's meaning is not all in its bytes")
    digests = [hashlib.sha256(data).hexdigest()]
    for name in dict.fromkeys(_external_files(data)):
        path = (Path(source).parent / name).resolve()
        if folder is None or not path.is_relative_to(folder):
            raise ValueError("the importer must judge this external data")
        digests.append(hashlib.sha256(_contents(path)).hexdigest())
    return digests


def _external_files(model: bytes) -> Iterator[str]:
    """Found without parsing, which would take longer than all the rest."""
    for found in re.finditer(_EXTERNAL_DATA + b"(?:\x12([\x01-\x7f]))?", model):
        if found[1] is None:
            raise ValueError("not a short file name")
        yield model[found.end() : found.end() + found[1][0]].decode()


def _contents(path: Path) -> bytes:
    if not path.is_file() or path.stat().st_size > cache.size_limit() // 4:
        raise ValueError("not a file that is worth keeping")
    return path.read_bytes()


def _records_digest(records: Any) -> str:
    if records is False or (records is None and not os.path.lexists(home() / "records.jsonl")):
        return ""
    return hashlib.sha256(_contents(home() / "records.jsonl" if records is None else Path(records))).hexdigest()
