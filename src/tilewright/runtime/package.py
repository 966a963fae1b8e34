"""The `.tw` file: a header, a JSON manifest, then binary sections. docs/formats.md describes it."""

import functools
import json
import os
import struct
import zlib
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any, BinaryIO

import numpy as np

from tilewright.errors import ExecutionError, FileError, UsageError
from tilewright.runtime import abi
from tilewright.runtime.arrays import aligned_bytes
from tilewright.runtime.executable import Executable
from tilewright.runtime.files import replacing
from tilewright.runtime.model import KernelInfo, Model
from tilewright.runtime.program import Port, Program, Step
from tilewright.target.host import resolve_threads, why_cannot_run

MAGIC = b"TILEWRT\0"
VERSION = 1
_HEADER = struct.Struct("<8sIIQ")  # Magic, version, CRC-32 of everything after the header, bytes of manifest.


def _checksum(parts: Sequence[Any]) -> int:
    return functools.reduce(lambda value, part: zlib.crc32(part, value), parts, 0)


def write_package(path: str | os.PathLike[str], executable: Executable, kernels: Sequence[KernelInfo]) -> None:
    program = executable.program
    sources = zlib.compress(json.dumps([kernel.source() for kernel in kernels]).encode(), 1)
    sections = [sources, program.support, *program.objects, executable.weights.data]
    manifest = {
        "abi": abi.VERSION,
        "triple": program.triple,
        "features": program.features,
        "inputs": [asdict(port) for port in program.inputs],
        "outputs": [asdict(port) for port in program.outputs],
        "kernels": [{"name": k.name, "tunable": k.tunable, "origin": k.origin, "variant": k.variant} for k in kernels],
        "steps": [asdict(step) for step in program.steps],
        "messages": program.messages,
        "sections": [len(section) for section in sections],
    }
    parts: list[Any] = [json.dumps(manifest).encode(), *sections]
    with replacing(path) as file:
        file.writelines([_HEADER.pack(MAGIC, VERSION, _checksum(parts), len(parts[0])), *parts])


def load(path: str | os.PathLike[str], *, threads: int | None = None) -> Model:
    """Opens a `.tw` file. It holds machine code that will be run, so load only files that you trust."""
    name, threads = os.fspath(path), resolve_threads(threads)
    try:
        with open(path, "rb") as file:
            manifest, sections, weights = _read(file, name)
        inputs, outputs = (
            tuple(Port(p["name"], p["dtype"], tuple(p["shape"])) for p in manifest[side])
            for side in ("inputs", "outputs")
        )
        messages = {int(number): text for number, text in manifest["messages"].items()}
        steps = tuple(Step(**step) for step in manifest["steps"])
        program = Program(
            manifest["triple"],
            tuple(manifest["features"]),
            sections[1],
            tuple(sections[2:]),
            inputs,
            outputs,
            messages,
            steps,
        )
        kernels = [
            KernelInfo(**kernel, _sources=functools.partial(_source, sections[0], at))
            for at, kernel in enumerate(manifest["kernels"])
        ]
    except OSError as error:
        raise FileError(f"cannot read {name!r}: {error.strerror}") from None
    except (ValueError, TypeError, LookupError, AttributeError, struct.error):
        raise FileError(f"{name!r} is damaged or cut off; copy it again, or compile the model again") from None
    if reason := why_cannot_run(program.triple, program.features):
        raise ExecutionError(f"{name!r} cannot run here: {reason}; compile the model again for this machine")
    executable = Executable(program, threads, weights)
    executable.code  # noqa: B018  (linked now, so that the first run is not slow and cannot fail on it)
    return Model(executable, kernels)


def _read(file: BinaryIO, name: str) -> tuple[dict[str, Any], list[bytes], np.ndarray]:
    header = file.read(_HEADER.size)
    if not header.startswith(MAGIC):
        raise FileError(f"{name!r} is not a compiled model; make one with `tilewright compile`")
    _, version, checksum, manifest_size = _HEADER.unpack(header)
    if version > VERSION:
        raise FileError(
            f"{name!r} has format version {version}, and this release reads up to {VERSION}; upgrade Tilewright"
        )
    remaining = os.fstat(file.fileno()).st_size - _HEADER.size
    text = file.read(min(manifest_size, remaining))
    manifest = json.loads(text)
    *sizes, weight_size = manifest["sections"]
    if version < 1 or min(*sizes, weight_size) < 0 or manifest_size + sum(sizes) + weight_size != remaining:
        raise ValueError
    sections, weights = [file.read(size) for size in sizes], aligned_bytes(weight_size)
    file.readinto(weights.data)  # type: ignore[attr-defined]
    if _checksum([text, *sections, weights.data]) != checksum:
        raise ValueError
    return manifest, sections, weights


def _source(packed: bytes, position: int, form: str) -> str:
    if form != "llvm":
        raise UsageError(f'a .tw file keeps only the "llvm" source of its kernels, not {form!r}')
    return json.loads(zlib.decompress(packed))[position]
