"""Writes a model as files for a C program: an object, its header, the weights and an example."""

import os
import re
import shlex
import shutil
import subprocess
import tempfile
import warnings
from collections.abc import Iterable, Sequence
from importlib import resources
from pathlib import Path
from string import Template
from typing import Any

import numpy as np

from tilewright.backends.interface import ModelCode
from tilewright.codegen.draft import Draft
from tilewright.codegen.llvm.functions import emit_function
from tilewright.codegen.llvm.library import ERROR_SIZE, greatest_rank, library_object
from tilewright.errors import TilewrightWarning
from tilewright.runtime.program import Port
from tilewright.target import Target
from tilewright.target.host import architecture_of, system_of, why_cannot_run

# How C tests for a feature, and with which header. No processor has these and lacks the rest of its level.
_TESTS = {
    **{
        feature: ("", f'__builtin_cpu_supports("{feature}")')
        for feature in ("sse4.2", "avx2", "fma", "avx512f", "avx512bw", "avx512vl", "avx512vnni", "avx512bf16")
    },
    "avxvnni": (
        "cpuid.h",
        "__extension__({ unsigned a, b, c, d; __get_cpuid_count(7, 1, &a, &b, &c, &d) && a & 16; })",
    ),
    "dotprod": ("sys/auxv.h", "(getauxval(AT_HWCAP) >> 20 & 1)"),
    "i8mm": ("sys/auxv.h", "(getauxval(AT_HWCAP2) >> 13 & 1)"),
    "bf16": ("sys/auxv.h", "(getauxval(AT_HWCAP2) >> 14 & 1)"),
}


def c_library_files(model: ModelCode, name: str, marker: str) -> dict[str, Any]:
    """The contents of each file, by name. The shared library is None if there is no linker for the target."""
    target, ports, count = model.target, model.ports, model.input_count
    kernels = tuple(emit_function(kernel, target) for kernel in model.kernels)
    draft = Draft(target, kernels, emit_function(model.entry, target), ports[:count], ports[count:], model.steps)
    code = library_object(draft, model.states, model.weights, name, model.threads)
    library = f"lib{name}.{'dylib' if system_of(target.triple) == 'darwin' else 'so'}"
    return {
        f"{name}.o": code,
        f"{name}.weights": model.weights.data,
        **_c_sources(model, draft, name, marker),
        library: _shared_library(code, library, target),
    }


def _c_sources(model: ModelCode, draft: Draft, name: str, marker: str) -> dict[str, bytes]:
    def listed(items: Iterable[Any]) -> str:
        return ", ".join(map(str, items)) or "0"

    def codes(ports: Sequence[Port]) -> str:
        return listed(f'"{np.dtype(port.dtype).str}"' for port in ports)

    target = draft.target
    tests = [_TESTS[feature] for feature in draft.features if feature in _TESTS]
    tests = [test for test in tests if test[0] != "sys/auxv.h" or system_of(target.triple) != "darwin"]
    tied = {place for state in model.states for place in (("Input", state.input), ("Output", state.output))}
    values = {
        "marker": marker,
        "name": name,
        "NAME": name.upper(),
        "target": _comment(f"{target.triple}, {target}"),
        "compiler": _compiler_name(target),
        "ports": "\n".join(
            f" * {side} {at}: {_comment(f'{port.name!r}, {port.describe()}')}" + " (state)" * ((side, at) in tied)
            for side, ports in (("Input", draft.inputs), ("Output", draft.outputs))
            for at, port in enumerate(ports)
        ),
        "input_count": len(draft.inputs),
        "output_count": len(draft.outputs),
        "rank": greatest_rank(draft),
        "error_size": ERROR_SIZE,
        "threads": model.threads,
        "supported": " &&\n           ".join(test for _, test in tests) or "1",
        "includes": "\n".join(f"#include <{header}>" for header in ("stdint.h", *{h: None for h, _ in tests if h})),
        "input_codes": codes(draft.inputs),
        "output_codes": codes(draft.outputs),
        "example_shapes": ", ".join(f"{{{listed(shape)}}}" for shape in model.example_shapes) or "{0}",
    }
    templates = resources.files(__package__) / "templates"
    values["streams"] = Template((templates / "streams.h").read_text()).substitute(values) if model.states else ""
    return {
        written: Template((templates / template).read_text()).substitute(values).encode()
        for written, template in ((f"{name}.h", "model.h"), ("main.c", "main.c"))
    }


def _comment(text: str) -> str:
    """Text from a model, less whatever could end a C comment or its line."""
    return re.sub(r"[^ -~]|[\\?]|(?<=\*)/|(?<=/)\*", "_", text)


def _compiler_name(target: Target) -> str:
    native = why_cannot_run(target.triple, ()) is None
    return "cc" if native or system_of(target.triple) == "darwin" else f"{architecture_of(target.triple)}-linux-gnu-gcc"


def _shared_library(code: bytes, library: str, target: Target) -> bytes | None:
    """The object code linked as a shared library, or None if there is no linker for the target."""
    native, darwin = why_cannot_run(target.triple, ()) is None, system_of(target.triple) == "darwin"
    linker = (native and shlex.split(os.environ.get("CC", ""))) or [_compiler_name(target)]
    if (darwin and not native) or not shutil.which(linker[0]):
        return None
    # The pool's threads never end, so on Linux the library is marked as never to be unloaded.
    flags = f"-Wl,-install_name,@rpath/{library}" if darwin else f"-Wl,-soname,{library},-z,nodelete"
    with tempfile.TemporaryDirectory() as scratch:
        source, result = Path(scratch, "model.o"), Path(scratch, library)
        source.write_bytes(code)
        command = [*linker, "-shared", flags, str(source), "-lm", "-pthread", "-o", str(result)]
        linking = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
        if result.exists() and not linking.returncode:
            return result.read_bytes()
    warnings.warn(f"{linker[0]} could not link {library}: {linking.stderr.strip()[-300:]}", TilewrightWarning, 1)
    return None
