"""Compiles CUDA text with NVRTC, which needs no GPU."""

import functools
import re
from dataclasses import dataclass
from typing import Any

from tilewright.errors import CompileError

_INSTALL = "pip install 'tilewright[cuda]'"


@dataclass(frozen=True)
class Usage:
    """What the compiler reports about one kernel."""

    registers: int
    spilled_bytes: int
    stack_bytes: int
    shared_bytes: int


@dataclass(frozen=True)
class Compiled:
    cubin: bytes
    ptx: str
    usage: dict[str, Usage]


@functools.cache
def why_no_nvrtc() -> str | None:
    try:
        from cuda.bindings import nvrtc

        nvrtc.nvrtcVersion()
    except (ImportError, RuntimeError):
        return f"NVRTC is not installed ({_INSTALL})"
    return None


def _call(function: str, *arguments: Any) -> Any:
    from cuda.bindings import nvrtc

    status, *results = getattr(nvrtc, function)(*arguments)
    if status != nvrtc.nvrtcResult.NVRTC_SUCCESS:
        raise CompileError(f"{function} failed with {status.name}")
    return results[0] if results else None


def _fetch(part: str, program: Any) -> bytes:
    data = bytearray(_call(f"nvrtcGet{part}Size", program))
    _call(f"nvrtcGet{part}", program, data)
    return bytes(data)


@functools.lru_cache(maxsize=256)
def compile_cuda(text: str, arch: str) -> Compiled:
    if reason := why_no_nvrtc():
        raise CompileError(f"the CUDA source cannot be compiled: {reason}")
    from cuda.bindings import nvrtc

    if int(arch.removeprefix("sm_")) not in _call("nvrtcGetSupportedArchs"):
        raise CompileError(f"this version of NVRTC cannot compile for {arch}; install one that can")
    program = _call("nvrtcCreateProgram", text.encode(), b"tilewright.cu", 0, [], [])
    options = [f"--gpu-architecture={arch}".encode(), b"--std=c++17", b"--ptxas-options=--verbose"]
    options += [b"--no-cache"] * (nvrtc.nvrtcVersion()[1:] >= (12, 9))  # A result from its cache has no report.
    try:
        try:
            _call("nvrtcCompileProgram", program, len(options), options)
        except CompileError as error:
            raise CompileError(f"{error}: {_fetch('ProgramLog', program).decode(errors='replace')[:1000]}") from None
        log, ptx = (_fetch(part, program).rstrip(b"\0").decode(errors="replace") for part in ("ProgramLog", "PTX"))
        return Compiled(_fetch("CUBIN", program), ptx, _parse_report(log))
    finally:
        _call("nvrtcDestroyProgram", program)


def _parse_report(log: str) -> dict[str, Usage]:
    def number(pattern: str, section: str) -> int:
        return sum(map(int, re.findall(rf"(\d+) {pattern}", section)))

    sections = re.split(r"Compiling entry function '(\w+)'", log)[1:]
    figures = ("registers", "bytes spill stores", "bytes stack frame", "bytes smem")
    return {
        name: Usage(*(number(figure, section) for figure in figures))
        for name, section in zip(sections[::2], sections[1::2], strict=True)
    }
