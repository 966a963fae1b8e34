"""Descriptions of CPUs. Everything that the compiler knows about one is in these tables."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

KIB = 1024
MIB = 1024 * KIB


@dataclass(frozen=True)
class InstructionSet:
    """A level of vector support. Generated code uses exactly `features`, whatever CPU it is tuned for."""

    name: str
    architecture: str
    features: tuple[str, ...]
    vector_bytes: int
    registers: int
    fused_multiply_add: bool


_V2 = ("sse2", "sse3", "ssse3", "sse4.1", "sse4.2", "popcnt")
_V3 = (*_V2, "avx", "avx2", "fma", "bmi", "bmi2", "f16c")
_V4 = (*_V3, "avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl")

BASELINE = InstructionSet("sse2", "x86_64", ("sse2",), 16, 16, False)
SSE4 = InstructionSet("sse4", "x86_64", _V2, 16, 16, False)
AVX2 = InstructionSet("avx2", "x86_64", _V3, 32, 16, True)
AVX512 = InstructionSet("avx512", "x86_64", _V4, 64, 32, True)
NEON = InstructionSet("neon", "aarch64", ("neon",), 16, 32, True)

INSTRUCTION_SETS = (AVX512, AVX2, SSE4, BASELINE, NEON)  # Best first.
GENERIC_CPUS = {"x86_64": ("x86-64", BASELINE), "aarch64": ("generic", NEON)}  # By architecture.

CPUS: dict[str, InstructionSet] = {
    name: instructions
    for instructions, names in {
        BASELINE: "x86-64 core2",
        SSE4: "x86-64-v2 nehalem westmere sandybridge ivybridge",
        AVX2: "x86-64-v3 core-avx2 haswell broadwell skylake alderlake raptorlake meteorlake arrowlake "
        "lunarlake sierraforest znver1 znver2 znver3",
        AVX512: "x86-64-v4 skylake-avx512 cascadelake cooperlake cannonlake icelake-client icelake-server "
        "tigerlake rocketlake sapphirerapids emeraldrapids graniterapids znver4 znver5",
        NEON: "cortex-a53 cortex-a55 cortex-a57 cortex-a72 cortex-a76 cortex-a78 neoverse-n1 neoverse-n2 "
        "neoverse-v1 neoverse-v2 apple-m1 apple-m2 apple-m3 apple-m4",
    }.items()
    for name in names.split()
}

# The features beyond each instruction set that intrinsics need, and the CPUs that have them.
EXTENSIONS: dict[InstructionSet, dict[str, str]] = {
    AVX512: {
        "avx512vnni": "cascadelake cooperlake icelake-client icelake-server tigerlake rocketlake sapphirerapids "
        "emeraldrapids graniterapids znver4 znver5",
        "avx512bf16": "cooperlake sapphirerapids emeraldrapids graniterapids znver4 znver5",
    },
    AVX2: {"avxvnni": "alderlake raptorlake meteorlake arrowlake lunarlake sierraforest"},
    NEON: {
        "dotprod": "cortex-a55 cortex-a76 cortex-a78 neoverse-n1 neoverse-n2 neoverse-v1 neoverse-v2 "
        "apple-m1 apple-m2 apple-m3 apple-m4",
        **dict.fromkeys(("bf16", "i8mm"), "neoverse-n2 neoverse-v1 neoverse-v2 apple-m2 apple-m3 apple-m4"),
    },
}

# Where the usual rates are far out. A core of a large Xeon reaches the shared cache and memory over a slow mesh.
_XEONS = "skylake-avx512 cascadelake cooperlake icelake-server sapphirerapids emeraldrapids graniterapids"
RATES: dict[str, dict[str, Any]] = {
    cpu: {"l3_bytes_per_cycle": 8.0, "memory_bytes_per_cycle": 4.0} for cpu in _XEONS.split()
}


class Scopes(NamedTuple):
    """Where an intermediate tensor is kept."""

    root: str  # If it is computed whole.
    private: str  # If it is computed inside its reader, by each thread for itself.
    shared: str | None  # If threads compute it together, as they can in some memories.


@dataclass(frozen=True)
class Target:
    """A machine to generate code for. Cache sizes are in bytes; the first two levels are per core.

    Each other kind of target is a subclass. If a device does its arithmetic, these fields describe the host.
    """

    kind: ClassVar[str] = "llvm"  # The first word of its target string, which names its back end.
    scopes: ClassVar[Scopes] = Scopes("heap", "heap", None)
    parallel_kinds: ClassVar[tuple[str, ...]] = ("parallel",)  # The kinds of loop that spread over its threads.

    triple: str
    cpu: str
    instructions: InstructionSet
    l1_cache: int = 32 * KIB
    l2_cache: int = 512 * KIB
    l3_cache: int = 8 * MIB
    cache_line: int = 64
    # Rough rates for the analytic cost, per core and cycle.
    vector_units: int = 2
    l3_bytes_per_cycle: float = 20.0
    memory_bytes_per_cycle: float = 8.0
    extensions: tuple[str, ...] = ()  # Those that the CPU has. Only code that uses one needs it.

    @property
    def features(self) -> tuple[str, ...]:
        """All the CPU features that its code may use."""
        return (*self.instructions.features, *self.extensions)

    @property
    def kernel_features(self) -> tuple[str, ...]:
        """The features of whatever does the arithmetic, which decide the intrinsics that it can use."""
        return self.features

    @property
    def machine(self) -> str:
        """The name of whatever does the arithmetic."""
        return self.cpu

    @property
    def level(self) -> str:
        """The name of that machine's instruction set. Targets that agree on it can use each other's records."""
        return self.instructions.name

    def lanes(self, itemsize: int) -> int:
        """Elements in a vector. Narrow types get the lanes of float32, since they mix with it."""
        return self.instructions.vector_bytes // max(itemsize, 4)

    def why_no_device(self) -> str | None:
        """Why this machine lacks the device to time the code on, or None if it has one or the CPU is enough."""
        return None

    def __str__(self) -> str:
        return f"{self.machine} ({self.level})"


class TargetKind(NamedTuple):
    """A kind of target string: its first word, its options, and the target that their values describe."""

    name: str
    options: tuple[str, ...]
    describe: Callable[[Mapping[str, str]], Target]
