"""Hardware descriptions. Everything that the compiler knows about a machine is in these tables."""

from dataclasses import dataclass

from tilewright.target.gpus import VECTOR_BYTES, Gpu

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
    },
    AVX2: {"avxvnni": "alderlake raptorlake meteorlake arrowlake lunarlake sierraforest"},
    NEON: {
        "dotprod": "cortex-a55 cortex-a76 cortex-a78 neoverse-n1 neoverse-n2 neoverse-v1 neoverse-v2 "
        "apple-m1 apple-m2 apple-m3 apple-m4",
    },
}


@dataclass(frozen=True)
class Target:
    """A machine to generate code for. Cache sizes are in bytes; the first two levels are per core.

    With a `gpu`, that does the arithmetic, and the CPU is its host.
    """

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
    gpu: Gpu | None = None
    extensions: tuple[str, ...] = ()  # Those that the CPU has. Only code that uses one needs it.

    @property
    def kind(self) -> str:
        """The first word of its target string, which names its back end."""
        return "cuda" if self.gpu else "llvm"

    @property
    def code_key(self) -> tuple[str, ...]:
        """Targets that agree on this can use each other's schedules."""
        return ("cuda", self.gpu.arch) if self.gpu else self.instructions.features

    @property
    def features(self) -> tuple[str, ...]:
        """All that its code may use."""
        return (*self.instructions.features, *self.extensions)

    @property
    def kernel_features(self) -> tuple[str, ...]:
        """Those of whatever does the arithmetic, which decide the intrinsics that it can use."""
        return (self.gpu.arch,) if self.gpu else self.features

    @property
    def machine(self) -> str:
        """The name of whatever does the arithmetic."""
        return self.gpu.name if self.gpu else self.cpu

    def lanes(self, itemsize: int) -> int:
        """Elements in a vector. Narrow types get the lanes of float32, since they mix with it."""
        return (VECTOR_BYTES if self.gpu else self.instructions.vector_bytes) // max(itemsize, 4)

    def __str__(self) -> str:
        return f"{self.machine} ({self.gpu.arch if self.gpu else self.instructions.name})"
