"""What this machine is, and how much of it this process may use."""

import ctypes
import functools
import math
import os
import platform
import re
from pathlib import Path
from typing import Any

from tilewright.errors import ExecutionError, UsageError
from tilewright.target.description import EXTENSIONS, INSTRUCTION_SETS, KIB, MIB, NEON, RATES, Target
from tilewright.target.llvm_lock import uses_llvm

MAX_THREADS = 256
_MOST_CACHE = 32 * MIB  # A larger one is shared with many more cores than a model will use.
_CPU_DIRECTORY = Path("/sys/devices/system/cpu")
# LLVM's name for an extension, and those of Linux and of macOS.
_ARM_EXTENSIONS = {
    "dotprod": ("asimddp", "hw.optional.arm.FEAT_DotProd"),
    "bf16": ("bf16", "hw.optional.arm.FEAT_BF16"),
    "i8mm": ("i8mm", "hw.optional.arm.FEAT_I8MM"),
}


def _read(path: Path) -> str:
    try:
        return path.read_text().strip()
    except OSError:
        return ""


def architecture_of(triple: str) -> str:
    name = triple.partition("-")[0].lower()
    return {"arm64": "aarch64", "amd64": "x86_64"}.get(name, name)


def system_of(triple: str) -> str:
    return "darwin" if "apple" in triple else "linux" if "linux" in triple else triple.partition("-")[2]


def _sysctl(name: str) -> int:
    """A number that macOS's kernel reports; zero if it knows no such name."""
    value = ctypes.c_int64(0)
    size = ctypes.c_size_t(ctypes.sizeof(value))
    ctypes.CDLL(None).sysctlbyname(name.encode(), ctypes.byref(value), ctypes.byref(size), None, ctypes.c_size_t(0))
    return value.value


def arm_features(system: str, cpuinfo: Path = Path("/proc/cpuinfo")) -> frozenset[str]:
    """The features that the kernel reports for every core. A CPU's name may be unknown, or promise too much."""
    if system == "Darwin":
        found = [feature for feature, (_, name) in _ARM_EXTENSIONS.items() if _sysctl(name)]
    else:
        cores = [line.split() for line in re.findall(r"^Features\s*:(.*)", _read(cpuinfo), re.MULTILINE)] or [[]]
        found = [feature for feature, (name, _) in _ARM_EXTENSIONS.items() if all(name in core for core in cores)]
    return frozenset([*NEON.features, *found])


@functools.cache
@uses_llvm
def host_features() -> frozenset[str]:
    import llvmlite.binding as llvm

    if architecture_of(platform.machine()) == "aarch64":
        return arm_features(platform.system())
    return frozenset(name for name, present in llvm.get_host_cpu_features().items() if present)


def _cache_sizes() -> dict[str, Any]:
    sizes = {}
    for cache in (_CPU_DIRECTORY / "cpu0/cache").glob("index*"):
        level, size = _read(cache / "level"), _read(cache / "size").removesuffix("K")
        if _read(cache / "type") != "Instruction" and level in ("1", "2", "3") and size.isdigit() and int(size):
            sizes[f"l{level}_cache"] = min(int(size) * KIB, _MOST_CACHE)
    return sizes


@functools.cache
@uses_llvm
def host_target() -> Target:
    import llvmlite.binding as llvm

    triple = llvm.get_process_triple()
    for instructions in INSTRUCTION_SETS:
        if instructions.architecture == architecture_of(triple) and host_features() >= set(instructions.features):
            extensions = tuple(name for name in EXTENSIONS.get(instructions, ()) if name in host_features())
            cpu = llvm.get_host_cpu_name()
            return Target(triple, cpu, instructions, extensions=extensions, **_cache_sizes(), **RATES.get(cpu, {}))
    raise ExecutionError(f"this machine ({triple}) is not supported; Tilewright runs on x86-64 and 64-bit Arm")


def why_cannot_run(triple: str, features: tuple[str, ...]) -> str | None:
    """Why this machine cannot run code for `triple` that uses `features`, or None if it can."""
    here = host_target().triple
    if (architecture_of(triple), system_of(triple)) != (architecture_of(here), system_of(here)):
        return f"the code is built for {triple} and this machine is {here}"
    missing = [feature for feature in features if feature not in host_features()]
    return f"this CPU lacks {', '.join(missing)}" if missing else None


def runs_here(target: Target) -> bool:
    return why_cannot_run(target.triple, target.features) is None


def why_cannot_time(target: Target) -> str | None:
    """Why the speed of code for `target` cannot be measured here, or None if it can."""
    return target.why_no_device() or why_cannot_run(target.triple, target.features)


def cpu_quota(root: Path = Path("/sys/fs/cgroup"), membership: Path = Path("/proc/self/cgroup")) -> float:
    """The tightest CPU quota, in cores, on this process's control group or a parent; infinite if none."""
    groups = [Path(line.split(":", 2)[-1].lstrip("/")) for line in _read(membership).splitlines()]
    quota = math.inf
    for group in {parent for own in groups for parent in (own, *own.parents)} | {Path()}:
        version1 = [_read(root / "cpu" / group / f"cpu.cfs_{name}_us") for name in ("quota", "period")]
        for fields in (_read(root / group / "cpu.max").split(), version1):
            if len(fields) == 2 and all(field.isdigit() and int(field) for field in fields):
                quota = min(quota, int(fields[0]) / int(fields[1]))
    return quota


def available_cores() -> int:
    """Physical cores in the affinity mask, within the container's quota. Hyperthreads add no FMA units."""
    cpus = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else range(os.cpu_count() or 1)
    cores = {_read(_CPU_DIRECTORY / f"cpu{cpu}/topology/thread_siblings_list") or str(cpu) for cpu in cpus}
    return max(1, int(min(len(cores), cpu_quota(), MAX_THREADS)))


def resolve_threads(threads: int | None) -> int:
    if threads is None:
        return available_cores()
    if isinstance(threads, bool) or not isinstance(threads, int) or not 1 <= threads <= MAX_THREADS:
        raise UsageError(f"threads must be a whole number from 1 to {MAX_THREADS}, not {threads!r}")
    return threads
