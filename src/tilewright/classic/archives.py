"""Exported libraries. Whatever its suffix, one is a tar file of `.tw` files and a manifest that describes them."""

import io
import json
import os
import tarfile
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from tilewright.classic.targets import thread_count
from tilewright.driver.ignored import warn_ignored
from tilewright.errors import FileError
from tilewright.runtime.files import replacing
from tilewright.runtime.model import Model, load
from tilewright.runtime.package import MAGIC

VERSION = 1
_MANIFEST = "tilewright.json"
Entry = tuple[dict[str, Any], Model]
PathLike = str | os.PathLike[str]


def _pack(path: PathLike, parts: Sequence[tuple[dict[str, Any], bytes]]) -> None:
    manifest = json.dumps({"version": VERSION, "entries": [facts for facts, _ in parts]}).encode()
    with replacing(path) as file, tarfile.open(fileobj=file, mode="w") as archive:
        for name, data in [(_MANIFEST, manifest), *((f"{at}.tw", data) for at, (_, data) in enumerate(parts))]:
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))


def _unpack(path: PathLike) -> list[tuple[dict[str, Any], bytes]]:
    name = os.fspath(path)
    try:
        with open(path, "rb") as file:
            if file.read(len(MAGIC)) == MAGIC:  # A model from `tilewright compile`.
                return [({"name": "default"}, MAGIC + file.read())]
        with tarfile.open(path) as archive:
            read: Any = archive.extractfile
            manifest = json.load(read(_MANIFEST))
            if manifest["version"] > VERSION:
                raise FileError(f"{name!r} is from a later release; upgrade Tilewright")
            return [(facts, read(f"{at}.tw").read()) for at, facts in enumerate(manifest["entries"])]
    except OSError as error:
        raise FileError(f"cannot read {name!r}: {error.strerror}") from None
    except (tarfile.TarError, LookupError, ValueError, TypeError, AttributeError):
        raise FileError(
            f"{name!r} is damaged, or was not exported by Tilewright; TVM's own libraries must be built again"
        ) from None


def write_archive(path: PathLike, entries: Sequence[Entry]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        scratch, parts = Path(folder, "part.tw"), []
        for facts, model in entries:
            model.save(scratch)
            parts.append((facts, scratch.read_bytes()))
    _pack(path, parts)


def read_archive(path: PathLike) -> list[Entry]:
    with tempfile.TemporaryDirectory() as folder:
        scratch, entries = Path(folder, Path(path).name), []
        for facts, data in _unpack(path):
            scratch.write_bytes(data)
            entries.append((facts, load(scratch, threads=thread_count())))
    return entries


def ignore_linking(fcompile: Any, options: Mapping[str, Any]) -> None:
    why = "a library is a file for load_module, and nothing is linked; for a C program, use `tilewright export`"
    warn_ignored("export_library", why, fcompile=None if fcompile is link else fcompile or None, **options)


def link(output: PathLike, objects: Any, options: Any = None, cc: Any = None) -> None:
    """`contrib.cc.create_shared`, for the files that `Module.save` wrote."""
    warn_ignored("create_shared", "the files are only packed together, for load_module", options=options or None, cc=cc)
    _pack(
        output,
        [part for path in ([objects] if isinstance(objects, str | os.PathLike) else objects) for part in _unpack(path)],
    )
