"""The `.tw` file: a header, a JSON manifest, then binary sections. docs/formats.md describes it."""

import contextlib
import functools
import io
import json
import os
import struct
import zlib
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any, BinaryIO

from tilewright.errors import FileError, UsageError
from tilewright.runtime.arrays import aligned_bytes
from tilewright.runtime.build import Build, KernelInfo, preference
from tilewright.runtime.executables import executable_for
from tilewright.runtime.program import Program

MAGIC = b"TILEWRT\0"
VERSION = 3
_HEADER = struct.Struct("<8sIIQ")  # Magic, version, CRC-32 of everything after the header, bytes of manifest.
_KERNEL_FIELDS = ("name", "tunable", "origin", "variant", "miss")
_CHUNK = 1 << 22
_PICKLE = "pickled model"  # Its name in messages.

Entry = dict[str, Any]  # One build, as the manifest describes it.


def write_package(file: BinaryIO, builds: Sequence[Build]) -> None:
    sections: list[memoryview] = []
    entries = [_describe(build, sections) for build in builds]
    manifest = json.dumps({"builds": entries, "sections": [len(section) for section in sections]}).encode()
    checksum = functools.reduce(lambda value, part: zlib.crc32(part, value), sections, zlib.crc32(manifest))
    file.writelines([_HEADER.pack(MAGIC, VERSION, checksum, len(manifest)), manifest, *sections])


def _describe(build: Build, sections: list[memoryview]) -> Entry:
    """The build's entry. Adds its binary parts to `sections`, less those that another build has put there."""

    def section(data: Any) -> int:
        with contextlib.suppress(ValueError):
            return sections.index(memoryview(data))
        sections.append(memoryview(data))
        return len(sections) - 1

    executable, kernels = build
    program = executable.program
    return {
        "abi": executable.abi_version,
        **program.to_json(),
        "language": kernels[0].language if kernels else None,
        "kernels": [{field: getattr(kernel, field) for field in _KERNEL_FIELDS} for kernel in kernels],
        "sources": section(zlib.compress(json.dumps(list(map(_sources_of, kernels))).encode(), 1)),
        "support": section(program.support),
        "objects": list(map(section, program.objects)),
        "weights": section(executable.weights),
    }


def _sources_of(kernel: KernelInfo) -> dict[str, str]:
    sources = {}
    for form in (kernel.language, "loops", "schedule"):
        with contextlib.suppress(UsageError):  # A file of version 1 kept only the code.
            sources[form] = kernel.source(form)
    return sources


def read_package(path: str | os.PathLike[str], threads: int) -> tuple[Build, Callable[[], list[Build]] | None]:
    """The best build, whether or not it can run here. If there are others, also a function that reads them all."""
    if not isinstance(path, str | os.PathLike):
        raise UsageError(f"a compiled model is loaded from a path, not from a {type(path).__name__}")
    with _opened(path) as package:
        best = max(package.entries, key=lambda entry: preference(entry["triple"], tuple(entry["features"])))
        (build,) = package.read([best], threads)
    whole_path = os.path.abspath(path)

    def every_build() -> list[Build]:
        with _opened(whole_path) as again:
            if again.checksum != package.checksum:
                raise FileError(f"{whole_path!r} has changed since it was loaded, so its other builds are lost")
            return again.read(again.entries, threads)

    return build, every_build if len(package.entries) > 1 else None


def to_bytes(builds: Sequence[Build]) -> bytes:
    file = io.BytesIO()
    write_package(file, builds)
    return file.getvalue()


def from_bytes(data: bytes, threads: int) -> list[Build]:
    """The builds that `to_bytes` was given."""
    with _explaining(_PICKLE):
        package = _Package(io.BytesIO(data), _PICKLE)
        return package.read(package.entries, threads)


class _Package:
    """An open file. Whatever is malformed raises one of the built-in errors that `_explaining` translates."""

    def __init__(self, file: BinaryIO, name: str) -> None:
        header = file.read(_HEADER.size)
        if not header.startswith(MAGIC):
            raise FileError(f"{name!r} is not a compiled model; make one with `tilewright compile`")
        _, version, self.checksum, manifest_size = _HEADER.unpack(header)
        if version > VERSION:
            raise FileError(
                f"{name!r} has format version {version}, and this release reads up to {VERSION}; upgrade Tilewright"
            )
        remaining = file.seek(0, os.SEEK_END) - file.seek(_HEADER.size)
        self._file, self._name, self._manifest = file, name, file.read(min(manifest_size, remaining))
        manifest = json.loads(self._manifest)
        self._sizes: list[int] = manifest["sections"]
        if version < 1 or min(self._sizes) < 0 or manifest_size + sum(self._sizes) != remaining:
            raise ValueError
        last = len(self._sizes) - 1
        self.entries: list[Entry] = (
            [manifest | {"sources": 0, "support": 1, "objects": range(2, last), "weights": last}]
            if version == 1
            else manifest["builds"]
        )

    def read(self, entries: Sequence[Entry], threads: int) -> list[Build]:
        code = {at for entry in entries for at in (entry["sources"], entry["support"], *entry["objects"])}
        sections = self._sections(code, {entry["weights"] for entry in entries})
        return [_build(entry, sections, threads, self._name) for entry in entries]

    def _sections(self, code: Collection[int], weights: Collection[int]) -> dict[int, Any]:
        """Every section is checked; only those asked for are kept."""
        checksum, kept = zlib.crc32(self._manifest), dict[int, Any]()
        for at, size in enumerate(self._sizes):
            if at in weights:
                kept[at] = aligned_bytes(size)
                self._file.readinto(kept[at].data)  # type: ignore[attr-defined]
            elif at in code:
                kept[at] = self._file.read(size)
            skipped = (self._file.read(min(_CHUNK, size - done)) for done in range(0, size, _CHUNK))
            for part in [kept[at]] if at in kept else skipped:
                checksum = zlib.crc32(part, checksum)
        if checksum != self.checksum:
            raise ValueError
        return kept


@contextlib.contextmanager
def _explaining(name: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise FileError(f"cannot read {name!r}: {error.strerror}") from None
    except (
        ValueError,
        TypeError,
        LookupError,
        AttributeError,
        OverflowError,
        RecursionError,
        struct.error,
        zlib.error,
    ):
        raise FileError(f"{name!r} is damaged or cut off; copy it again, or compile the model again") from None


@contextlib.contextmanager
def _opened(path: str | os.PathLike[str]) -> Iterator[_Package]:
    with _explaining(os.fspath(path)), open(path, "rb") as file:
        yield _Package(file, os.fspath(path))


def _build(entry: Entry, sections: Mapping[int, Any], threads: int, name: str) -> Build:
    objects = tuple(bytes(sections[at]) for at in entry["objects"])
    program = Program.from_json(entry, bytes(sections[entry["support"]]), objects)
    executable = executable_for(program, threads, sections[entry["weights"]], int(entry["abi"]))
    sources = _Sources(sections[entry["sources"]], name)
    language = entry.get("language") or executable.language
    kernels = [
        KernelInfo(**kernel, language=language, _sources=functools.partial(sources.of_kernel, at))
        for at, kernel in enumerate(entry["kernels"])
    ]
    return Build(executable, kernels)


class _Sources:
    """The kernels' texts, which stay compressed until one is asked for."""

    def __init__(self, packed: bytes, name: str) -> None:
        self._packed, self._name = packed, name
        self._unpacked: list[str | dict[str, str]] = []

    def of_kernel(self, position: int, form: str) -> str:
        with _explaining(self._name):
            self._unpacked = self._unpacked or json.loads(zlib.decompress(self._packed))
            kept = self._unpacked[position]
        forms = {"llvm": kept} if isinstance(kept, str) else kept  # Version 1 kept nothing else.
        if form not in forms:
            raise UsageError(
                f"a .tw file or a pickle keeps its kernels as {', '.join(map(repr, forms))}, not as {form!r}"
            )
        return forms[form]
