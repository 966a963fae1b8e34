"""The runtime's C code, and the IR that is made from it."""

import ctypes
import re
import shutil
import subprocess
import sys

import pytest
from support.commands import program
from support.paths import SUPPORT

from tilewright.codegen.llvm.library import ERROR_SIZE
from tilewright.codegen.support import generate
from tilewright.runtime import abi
from tilewright.runtime.gpu.device import Driver
from tilewright.runtime.gpu.session import KernelEntry, Session
from tilewright.runtime.opencl.device import Queue
from tilewright.target.host import MAX_THREADS

SOURCES = generate.SOURCES
needs_clang = pytest.mark.skipif(not shutil.which("clang"), reason="needs clang")


@pytest.mark.parametrize("source", SOURCES, ids=lambda path: path.name)
def test_the_ir_was_made_from_the_c_as_it_stands(source):
    assert source.with_suffix(".ll").read_text().startswith(generate.heading(source))


@needs_clang
@pytest.mark.parametrize("source", SOURCES, ids=lambda path: path.name)
def test_the_ir_is_what_clang_makes(source):
    kept, made = source.with_suffix(".ll").read_text(), generate.translate(source)
    if len({re.search(r"clang version [\d.]+", text)[0] for text in (kept, made)}) > 1:
        pytest.skip("another version of clang made it")
    assert kept == made


@needs_clang
def test_c_and_python_agree_on_the_contract():
    facts = {f"offsetof(Context, {name})": getattr(abi.Context, name).offset for name, _ in abi.Context._fields_}
    facts |= {
        "sizeof(Context)": ctypes.sizeof(abi.Context),
        "OUT_OF_MEMORY": abi.OUT_OF_MEMORY,
        "VALUE_MARK": ord(abi.VALUE_MARK),
        "MAX_THREADS": MAX_THREADS,
        "ERROR_SIZE": ERROR_SIZE,
    }
    checks = "".join(f'_Static_assert({left} == {right}, "{left}");\n' for left, right in facts.items())
    command = ["clang", "-ffreestanding", "-fsyntax-only", f"-I{generate.FOLDER}", "-xc", "-"]
    result = subprocess.run(command, input=f'#include "library.c"\n{checks}', capture_output=True, text=True)
    assert not result.returncode, result.stderr


@needs_clang
@pytest.mark.skipif(sys.platform != "linux", reason="has the numbers of Linux's clocks")
@pytest.mark.parametrize("flags", [[], ["-DABSENT_WORKERS"]], ids=["with workers", "with workers that never run"])
def test_the_pool_runs_each_iteration_once(flags, tmp_path):
    source, binary = SUPPORT / "pool_stress.c", tmp_path / "stress"
    program("clang", "-O1", "-ffreestanding", *flags, f"-I{generate.FOLDER}", source, "-pthread", "-o", binary)
    program(binary)


@needs_clang
@pytest.mark.parametrize(
    ("source", "structures"),
    [("session.c", {"Session": Session, "Kernel": KernelEntry, "Driver": Driver}), ("driver.c", {"Queue": Queue})],
)
def test_c_and_python_agree_on_the_gpus_structures(source, structures):
    facts = {
        f"offsetof({name}, {field})": getattr(kind, field).offset
        for name, kind in structures.items()
        for field, _ in kind._fields_
    }
    facts |= {f"sizeof({name})": ctypes.sizeof(kind) for name, kind in structures.items()}
    checks = "".join(f'_Static_assert({left} == {right}, "{left}");\n' for left, right in facts.items())
    text = f'#include "{next(path for path in SOURCES if path.name == source)}"\n{checks}'
    result = subprocess.run(
        ["clang", "-ffreestanding", "-fsyntax-only", "-xc", "-"], input=text, capture_output=True, text=True
    )
    assert not result.returncode, result.stderr
