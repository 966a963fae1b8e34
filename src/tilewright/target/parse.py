"""Target strings such as "llvm -mcpu=skylake-avx512" and "cuda -arch=sm_90"."""

import difflib
import re
from dataclasses import replace

from tilewright.errors import UsageError
from tilewright.target.description import AVX2, AVX512, BASELINE, CPUS, EXTENSIONS, NEON, SSE4, Target
from tilewright.target.gpus import find_gpu
from tilewright.target.host import architecture_of, host_target, runs_here, system_of

_OPTIONS = {"llvm": ("mcpu", "mtriple", "mattr"), "cuda": ("arch",)}
_LABELS = ("model", "device", "keys")  # These name a machine and never changed the code.
_ATTRIBUTES = {"+avx512f": AVX512, "+avx2": AVX2, "+sse4.2": SSE4, "+neon": NEON}
_GENERIC = {"x86_64": ("x86-64", BASELINE), "aarch64": ("generic", NEON)}


def parse_target(text: str | Target | None) -> Target:
    """The target that `text` describes. None and plain "llvm" mean this machine; "cuda" means its GPU."""
    if isinstance(text, Target):
        return text
    host = host_target()
    kind, options = _parse_options("llvm" if text is None else text)
    if kind == "cuda":
        # The host does little, so its code is plain enough to run beside any GPU.
        cpu, instructions = _GENERIC[architecture_of(host.triple)]
        return Target(host.triple, cpu, instructions, gpu=find_gpu(options.get("arch")))
    if options.get("mcpu") == "native":
        del options["mcpu"]
    if not options:
        return host

    cpu = options.get("mcpu", "generic")
    if cpu != "generic" and cpu not in CPUS:
        close = difflib.get_close_matches(cpu, CPUS, n=3) or ["x86-64", "x86-64-v3", "x86-64-v4"]
        raise UsageError(f"target {text!r}: unknown CPU {cpu!r}; try {', '.join(close)}")
    triple = options.get("mtriple", host.triple)
    if "mtriple" not in options and cpu in CPUS and CPUS[cpu].architecture != architecture_of(triple):
        triple = f"{CPUS[cpu].architecture}-{triple.partition('-')[2]}"
    architecture = architecture_of(triple)
    if architecture not in _GENERIC or system_of(triple) not in ("linux", "darwin"):
        raise UsageError(
            f"target {text!r}: {triple!r} is not supported; "
            "use x86_64-linux-gnu, aarch64-linux-gnu or arm64-apple-darwin"
        )
    cpu, instructions = (cpu, CPUS[cpu]) if cpu in CPUS else _GENERIC[architecture]

    for attribute in filter(None, options.get("mattr", "").split(",")):
        if attribute not in _ATTRIBUTES:
            raise UsageError(f"target {text!r}: -mattr takes {', '.join(_ATTRIBUTES)}, not {attribute!r}")
        wanted = _ATTRIBUTES[attribute]
        if wanted.architecture != architecture or len(wanted.features) > len(instructions.features):
            instructions = wanted
    if instructions.architecture != architecture:
        raise UsageError(f"target {text!r}: {instructions.name} does not exist on {architecture}")
    extensions = tuple(name for name, cpus in EXTENSIONS.get(instructions, {}).items() if cpu in cpus.split())
    target = Target(triple, cpu, instructions, extensions=extensions)
    return replace(host, cpu=cpu, instructions=instructions, extensions=extensions) if runs_here(target) else target


def _parse_options(text: str) -> tuple[str, dict[str, str]]:
    kind, *words = str(text).split() or [""]
    if kind in CPUS:
        kind, words = "llvm", [f"-mcpu={kind}", *words]
    if kind not in _OPTIONS:
        raise UsageError(
            f'target {text!r} is not supported; use "llvm", with -mcpu= or -mtriple= for another CPU, or "cuda"'
        )
    options = {}
    for word in words:
        match = re.fullmatch(r"--?(\w+)=([\w.,+-]+)", word, re.ASCII)
        if not match or match[1] not in _OPTIONS[kind] + _LABELS:
            known = ", ".join(f"-{option}=" for option in _OPTIONS[kind])
            raise UsageError(f"target {text!r}: cannot read {word!r}; the options are {known}")
        if match[1] in _OPTIONS[kind]:
            options[match[1]] = match[2]
    return kind, options
