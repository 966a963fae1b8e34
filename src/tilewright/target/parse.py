"""Target strings such as "llvm -mcpu=skylake-avx512" and "cuda -arch=sm_90"."""

import difflib
import re
from collections.abc import Mapping
from dataclasses import replace

from tilewright.errors import UsageError
from tilewright.target.cuda import CUDA
from tilewright.target.description import (
    AVX2,
    AVX512,
    CPUS,
    EXTENSIONS,
    GENERIC_CPUS,
    NEON,
    RATES,
    SSE4,
    Target,
    TargetKind,
)
from tilewright.target.host import architecture_of, host_target, runs_here, system_of
from tilewright.target.opencl import OPENCL

_LABELS = ("model", "device", "keys")  # These name a machine and never changed the code.
_ATTRIBUTES = {"+avx512f": AVX512, "+avx2": AVX2, "+sse4.2": SSE4, "+neon": NEON}


def _describe_cpu(given: Mapping[str, str]) -> Target:
    host, options = host_target(), dict(given)
    if options.get("mcpu") == "native":
        del options["mcpu"]
    if not options:
        return host

    cpu = options.get("mcpu", "generic")
    if cpu != "generic" and cpu not in CPUS:
        close = difflib.get_close_matches(cpu, CPUS, n=3) or ["x86-64", "x86-64-v3", "x86-64-v4"]
        raise UsageError(f"unknown CPU {cpu!r}; try {', '.join(close)}")
    triple = options.get("mtriple", host.triple)
    if "mtriple" not in options and cpu in CPUS and CPUS[cpu].architecture != architecture_of(triple):
        triple = f"{CPUS[cpu].architecture}-{triple.partition('-')[2]}"
    architecture = architecture_of(triple)
    if architecture not in GENERIC_CPUS or system_of(triple) not in ("linux", "darwin"):
        raise UsageError(f"{triple!r} is not supported; use x86_64-linux-gnu, aarch64-linux-gnu or arm64-apple-darwin")
    cpu, instructions = (cpu, CPUS[cpu]) if cpu in CPUS else GENERIC_CPUS[architecture]

    for attribute in filter(None, options.get("mattr", "").split(",")):
        if attribute not in _ATTRIBUTES:
            raise UsageError(f"-mattr takes {', '.join(_ATTRIBUTES)}, not {attribute!r}")
        wanted = _ATTRIBUTES[attribute]
        if wanted.architecture != architecture or len(wanted.features) > len(instructions.features):
            instructions = wanted
    if instructions.architecture != architecture:
        raise UsageError(f"{instructions.name} does not exist on {architecture}")
    extensions = tuple(name for name, cpus in EXTENSIONS.get(instructions, {}).items() if cpu in cpus.split())
    target = Target(triple, cpu, instructions, extensions=extensions, **RATES.get(cpu, {}))
    return replace(host, cpu=cpu, instructions=instructions, extensions=extensions) if runs_here(target) else target


LLVM = TargetKind(Target.kind, ("mcpu", "mtriple", "mattr"), _describe_cpu)
KINDS = {kind.name: kind for kind in (LLVM, CUDA, OPENCL)}  # Registering a back end adds its own.


def parse_target(text: str | Target | None) -> Target:
    """The target that `text` describes. None and plain "llvm" mean this machine; "cuda" and "opencl" its GPU."""
    if isinstance(text, Target):
        return text
    name, *words = str("llvm" if text is None else text).split() or [""]
    if name in CPUS:
        name, words = "llvm", [f"-mcpu={name}", *words]
    if name not in KINDS:
        others = " or ".join(f'"{other}"' for other in KINDS if other != "llvm")
        raise UsageError(
            f'target {text!r} is not supported; use "llvm", with -mcpu= or -mtriple= for another CPU, or {others}'
        )
    try:
        return KINDS[name].describe(_read_options(words, KINDS[name].options))
    except UsageError as error:
        raise UsageError(f"target {text!r}: {error}") from None


def _read_options(words: list[str], known: tuple[str, ...]) -> dict[str, str]:
    options = {}
    for word in words:
        match = re.fullmatch(r"--?(\w+)=([\w.,+-]+)", word, re.ASCII)
        if not match or match[1] not in known + _LABELS:
            listed = ", ".join(f"-{option}=" for option in known)
            raise UsageError(f"cannot read {word!r}; {f'the options are {listed}' if known else 'it has no options'}")
        if match[1] in known:
            options[match[1]] = match[2]
    return options
