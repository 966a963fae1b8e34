"""The `.tw` file: a header, a JSON manifest, then binary sections. docs/formats.md describes it."""

import contextlib
import functools
import io
import json
import os
import struct
import zlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import asdict
from typing import Any, BinaryIO

from tilewright.errors import ExecutionError, FileError, UsageError
from tilewright.runtime.arrays import aligned_bytes
from tilewright.runtime.cuda.executable import executable_for
from tilewright.runtime.model import KernelInfo, Model, bundle, executable_of, preference
from tilewright.runtime.program import DeviceCode, Port, Program, Step
from tilewright.target.host import resolve_threads, why_cannot_run

MAGIC = b"TILEWRT\0"
VERSION = 2
_HEADER = struct.Struct("<8sIIQ")  # Magic, version, CRC-32 of everything after the header, bytes of manifest.
_KERNEL_FIELDS = ("name", "tunable", "origin", "variant", "miss")
_KEPT_FORMS = ("llvm", "cuda", "loops", "schedule")
_CHUNK = 1 << 22
_PICKLE = "pickled model"  # Its name in messages.

Entry = dict[str, Any]  # One build, as the manifest describes it.


def write_package(file: BinaryIO, builds: Sequence[Model]) -> None:
    sections: list[memoryview] = []
    entries = [_describe(build, sections) for build in builds]
    manifest = json.dumps({"builds": entries, "sections": [len(section) for section in sections]}).encode()
    checksum = functools.reduce(lambda value, part: zlib.crc32(part, value), sections, zlib.crc32(manifest))
    file.writelines([_HEADER.pack(MAGIC, VERSION, checksum, len(manifest)), manifest, *sections])


def _describe(model: Model, sections: list[memoryview]) -> Entry:
    """Adds the model's binary parts to `sections`, less those that another build has put there."""

    def section(data: Any) -> int:
        with contextlib.suppress(ValueError):
            return sections.index(memoryview(data))
        sections.append(memoryview(data))
        return len(sections) - 1

    executable = executable_of(model)
    program, kernels = executable.program, model.kernels
    return {
        "abi": executable.abi_version,
        "triple": program.triple,
        "features": program.features,
        "inputs": [asdict(port) for port in program.inputs],
        "outputs": [asdict(port) for port in program.outputs],
        "kernels": [{field: getattr(kernel, field) for field in _KERNEL_FIELDS} for kernel in kernels],
        "steps": [asdict(step) for step in program.steps],
        "messages": program.messages,
        "device": program.device and program.device.to_json(),
        "sources": section(zlib.compress(json.dumps(list(map(_sources_of, kernels))).encode(), 1)),
        "support": section(program.support),
        "objects": list(map(section, program.objects)),
        "weights": section(executable.weights),
    }


def _sources_of(kernel: KernelInfo) -> dict[str, str]:
    sources = {}
    for form in _KEPT_FORMS:
        with contextlib.suppress(UsageError):  # No kernel has them all.
            sources[form] = kernel.source(form)
    return sources


def load(path: str | os.PathLike[str], *, threads: int | None = None) -> Model:
    """Opens a `.tw` file, and takes the best of its builds that this machine can run.

    The file holds machine code that will be run, so load only files that you trust.
    """
    model = read_package(path, resolve_threads(threads))
    program = executable_of(model).program
    if reason := why_cannot_run(program.triple, program.features):
        raise ExecutionError(f"{os.fspath(path)!r} cannot run here: {reason}; compile the model again for this machine")
    executable_of(model).code  # noqa: B018  (linked now, so that the first run is not slow and cannot fail on it)
    return model


def read_package(path: str | os.PathLike[str], threads: int) -> Model:
    """The best build, whether or not it can run here. The others stay on disk, unless the model is saved again."""
    if not isinstance(path, str | os.PathLike):
        raise UsageError(f"a compiled model is loaded from a path, not from a {type(path).__name__}")
    with _opened(path) as package:
        best = max(package.entries, key=lambda entry: preference(entry["triple"], tuple(entry["features"])))
        (model,) = package.read([best], threads)
    whole_path = os.path.abspath(path)

    def every_build() -> list[Model]:
        with _opened(whole_path) as again:
            if again.checksum != package.checksum:
                raise FileError(f"{whole_path!r} has changed since it was loaded, so its other builds are lost")
            return again.read(again.entries, threads)

    return model if len(package.entries) == 1 else bundle(model, every_build)


def to_bytes(builds: Sequence[Model]) -> bytes:
    file = io.BytesIO()
    write_package(file, builds)
    return file.getvalue()


def from_bytes(data: bytes, threads: int) -> Model:
    """The best of the builds that `to_bytes` was given. It saves them all."""
    with _explaining(_PICKLE):
        package = _Package(io.BytesIO(data), _PICKLE)
        builds = package.read(package.entries, threads)
    best = max(builds, key=lambda build: preference(executable_of(build).program.triple, build.features))
    return best if len(builds) == 1 else bundle(best, lambda: builds)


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

    def read(self, entries: Sequence[Entry], threads: int) -> list[Model]:
        code = {at for entry in entries for at in (entry["sources"], entry["support"], *entry["objects"])}
        sections = self._sections(code, {entry["weights"] for entry in entries})
        return [_model(entry, sections, threads, self._name) for entry in entries]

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


def _model(entry: Entry, sections: Mapping[int, Any], threads: int, name: str) -> Model:
    inputs, outputs = (
        tuple(Port(**port | {"shape": tuple(port["shape"])}) for port in entry[side]) for side in ("inputs", "outputs")
    )
    program = Program(
        entry["triple"],
        tuple(entry["features"]),
        bytes(sections[entry["support"]]),
        tuple(bytes(sections[at]) for at in entry["objects"]),
        inputs,
        outputs,
        {int(number): text for number, text in entry["messages"].items()},
        tuple(Step(**step) for step in entry["steps"]),
        DeviceCode.from_json(entry["device"]) if entry.get("device") else None,
    )
    sources = _Sources(sections[entry["sources"]], name)
    language = "cuda" if program.device else "llvm"
    kernels = [
        KernelInfo(**kernel, language=language, _sources=functools.partial(sources.of_kernel, at))
        for at, kernel in enumerate(entry["kernels"])
    ]
    return Model(executable_for(program, threads, sections[entry["weights"]], int(entry["abi"])), kernels)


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
