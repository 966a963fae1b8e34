"""`tvm.target`, and devices."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from tilewright.classic.errors import ClassicValueError, UnsupportedError
from tilewright.driver.ignored import warn_ignored
from tilewright.errors import UsageError
from tilewright.runtime.cuda import why_no_gpu
from tilewright.target.cuda import find_gpu
from tilewright.target.opencl import why_no_opencl

_CPU_KINDS = ("llvm", "c", "stackvm")
_GPU_KINDS = ("cuda", "opencl")
_OTHER_KINDS = ("rocm", "vulkan", "metal", "nvptx", "webgpu", "hexagon")
_CUDA_LIMITS = {"max_num_threads": 1024, "thread_warp_size": 32}
_CODE_OPTIONS = ("mcpu", "mtriple", "mattr", "arch")  # The others, such as -libs, never changed a result.


class TargetKind(str):
    @property
    def name(self) -> str:
        return str(self)


def _read(text: str) -> dict[str, Any]:
    kind, *words = shlex.split(text) or [""]
    if kind.startswith("nvidia/"):
        return {"kind": "cuda", "model": kind.partition("/")[2]}
    options: dict[str, Any] = {"kind": kind}
    for word in words:
        key, equals, value = word.lstrip("-").partition("=")
        if not word.startswith("-") or not key:
            raise ClassicValueError(f"target {text!r}: cannot read {word!r}; options look like -mcpu=skylake")
        options["mtriple" if key == "target" else key] = int(value) if value.isdecimal() else value if equals else 1
    return options


class Target:
    """A classic target. Within a `with` block, it is the target of whatever is given none."""

    _built: ClassVar[list[Target]] = []

    def __init__(self, target: Any, host: Any = None) -> None:
        self.attrs: dict[str, Any] = dict(target) if isinstance(target, Mapping) else _read(str(target))
        host = self.attrs.pop("host", None) or host or getattr(target, "host", None)
        self.host: Target | None = None if host is None else Target(host)
        self.kind = TargetKind(self.attrs.pop("kind", ""))
        if self.kind not in (*_CPU_KINDS, *_GPU_KINDS, *_OTHER_KINDS):
            raise ClassicValueError(f'{target!r} is not a target; try "llvm" or "cuda"')
        for name in {"keys", "mattr", "libs"}.intersection(self.attrs):
            self.attrs[name] = self.attrs[name].split(",") if isinstance(self.attrs[name], str) else self.attrs[name]
        usual = ["cpu"] if self.kind in _CPU_KINDS else [self.kind.name, "gpu"]
        keys = self.attrs.pop("keys", None) or [*filter(None, [self.device_name]), *usual]
        self.keys: list[str] = list(dict.fromkeys(keys))
        if self.kind == "cuda":
            self.attrs = _CUDA_LIMITS | self.attrs

    model = property(lambda self: str(self.attrs.get("model", "unknown")))
    mcpu = property(lambda self: self.attrs.get("mcpu", ""))
    mattr = property(lambda self: list(self.attrs.get("mattr", ())))
    libs = property(lambda self: list(self.attrs.get("libs", ())))
    arch = property(lambda self: self.attrs.get("arch", ""))
    device_name = property(lambda self: self.attrs.get("device", ""))
    max_num_threads = property(lambda self: self.attrs.get("max_num_threads", 256 if "gpu" in self.keys else 1))
    thread_warp_size = property(lambda self: self.attrs.get("thread_warp_size", 1))

    def _spelled(self, options: Mapping[str, Any]) -> list[str]:
        return [f"-{key}={','.join(value) if isinstance(value, list) else value}" for key, value in options.items()]

    def __str__(self) -> str:
        return " ".join([self.kind, *self._spelled({"keys": self.keys, **dict(sorted(self.attrs.items()))})])

    __repr__ = __str__

    @property
    def native(self) -> str:
        """The target string, as Tilewright's own functions take it."""
        if self.kind in _OTHER_KINDS:
            raise UnsupportedError(f"the target {self.kind.name!r}", 'build for "llvm", "cuda" or "opencl"')
        if self.kind == "opencl":
            return "opencl"
        options = {key: value for key, value in self.attrs.items() if key in _CODE_OPTIONS}
        if re.fullmatch(r"sm_([2-6]\d|7[0-2])", options.get("arch", "")):
            del options["arch"]  # CUDA has dropped those GPUs; the source is the same for a newer one.
        return " ".join(["cuda" if self.kind == "cuda" else "llvm", *self._spelled(options)])

    def __enter__(self) -> Target:
        self._built.append(self)
        return self

    def __exit__(self, *_: object) -> None:
        self._built.pop()

    @classmethod
    def current(cls, allow_none: bool = True) -> Target | None:
        if not cls._built and not allow_none:
            raise UsageError('there is no current target; put the call inside `with tvm.target.Target("llvm"):`')
        return cls._built[-1] if cls._built else None


def target_or_current(target: Any, host: Any = None) -> Target:
    if isinstance(target, Mapping) and "kind" not in target:  # From device types to targets.
        if len(target) != 1:
            raise UnsupportedError("building for several devices at once", "give one target")
        (target,) = target.values()
    found = target if isinstance(target, Target) else Target(target) if target else Target.current() or Target("llvm")
    host = Target(host) if host else found.host
    if host and any(host.attrs[key] != found.attrs.get(key) for key in _CODE_OPTIONS if key in host.attrs):
        warn_ignored(
            "compiling", "a CPU's code is all for `target`, and a GPU's host is this machine", target_host=host.native
        )
    return found


def _with_options(text: str, options: Any) -> Target:
    return Target(" ".join([text, *([options] if isinstance(options, str) else options or [])]))


def cuda_target(model: str = "unknown", arch: str | None = None, options: Any = None) -> Target:
    return _with_options(f"cuda -model={model}" + f" -arch={arch}" * bool(arch), options)


def _variant(kind: str, device_name: str) -> Any:
    return lambda model="unknown", options=None: _with_options(f"{kind} -device={device_name} -model={model}", options)


intel_graphics, mali = _variant("opencl", "intel_graphics"), _variant("opencl", "mali")


def thread_count() -> int | None:
    text = os.environ.get("TVM_NUM_THREADS", "")
    return int(text) if text.isdecimal() and int(text) else None


_DEVICE_TYPES = {"cpu": 1, "cuda": 2, "opencl": 4, "vulkan": 7, "metal": 8, "rocm": 10, "webgpu": 15, "hexagon": 16}
_DEVICE_ALIASES = dict.fromkeys(_CPU_KINDS, "cpu") | {"gpu": "cuda", "nvptx": "cuda", "cl": "opencl"}


@dataclass(frozen=True, repr=False)
class Device:
    """A device, which is only a label: arrays stay in main memory, and a GPU's code copies them to the GPU and back."""

    name: str
    device_id: int = 0

    def __post_init__(self) -> None:
        if self.name in _GPU_KINDS and self.device_id and self.exist:
            variable = "CUDA_VISIBLE_DEVICES" if self.name == "cuda" else "TILEWRIGHT_OPENCL"
            warn_ignored(
                f"tvm.{self.name}", f"code runs on the first GPU; choose it with {variable}", dev_id=self.device_id
            )

    def __repr__(self) -> str:
        return f"{self.name}({self.device_id})"

    @property
    def device_type(self) -> int:
        return _DEVICE_TYPES[self.name]

    @property
    def exist(self) -> bool:
        why_not = {"cuda": why_no_gpu, "opencl": why_no_opencl}.get(self.name)
        return self.name == "cpu" or (why_not is not None and why_not() is None)

    @property
    def compute_version(self) -> str | None:
        if self.name != "cuda" or not self.exist:
            return None
        digits = find_gpu(None).arch.removeprefix("sm_").rstrip("af")
        return f"{digits[:-1]}.{digits[-1]}"

    def sync(self) -> None:
        """Does nothing, since every call returns only when its work is done."""


def device(dev_type: Any, dev_id: int = 0) -> Device:
    if isinstance(dev_type, Device):
        return dev_type
    word = next((name for name, number in _DEVICE_TYPES.items() if number == dev_type), None)
    word = word or (str(dev_type).split() or [""])[0]
    name = _DEVICE_ALIASES.get(word, word)
    if name not in _DEVICE_TYPES:
        raise ClassicValueError(f'{dev_type!r} is not a device; try "cpu" or "cuda"')
    return Device(name, dev_id)


def _device_maker(name: str) -> Any:
    return lambda dev_id=0: Device(name, dev_id)


cpu, cuda, opencl, rocm, vulkan, metal = map(_device_maker, ("cpu", "cuda", "opencl", "rocm", "vulkan", "metal"))


def enabled(target: str) -> bool:
    """Whether code for this kind of target can run here."""
    kind = (str(target).split() or [""])[0]
    return kind in ("llvm", "cpu", "gpu", "cl", *_GPU_KINDS) and device(kind).exist
