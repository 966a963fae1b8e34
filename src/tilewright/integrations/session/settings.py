"""ONNX Runtime's providers, session options and run options: what they ask for, and which of it has no effect here.

Options are read by attribute, so ONNX Runtime's own objects serve as well as any other.
"""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from tilewright.errors import UsageError
from tilewright.target.host import MAX_THREADS

CPU, CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
_PROVIDERS = {"cuda": CUDA}
_OPT_LEVELS = {0: 0, 1: 1, 2: 2}  # By `graph_optimization_level`. Those above give the default.


@dataclass
class SessionOptions:
    """The attributes of ONNX Runtime's class of this name, with their defaults. Enumerations are numbers."""

    intra_op_num_threads: int = 0
    inter_op_num_threads: int = 0
    graph_optimization_level: int = 99
    execution_mode: int = 0
    execution_order: int = 0
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    enable_profiling: bool = False
    profile_file_prefix: str = "onnxruntime_profile_"
    optimized_model_filepath: str = ""
    use_deterministic_compute: bool = False
    use_per_session_threads: bool = True
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""

    @classmethod
    def read(cls, given: Any) -> "SessionOptions":
        defaults = asdict(cls())
        return cls(**{name: type(usual)(getattr(given, name, usual)) for name, usual in defaults.items()})

    def for_compile(self) -> dict[str, int]:
        """The options of `compile` that these ask for."""
        asked = {"threads": min(self.intra_op_num_threads, MAX_THREADS)} if self.intra_op_num_threads > 0 else {}
        level = _OPT_LEVELS.get(self.graph_optimization_level)
        return asked if level is None else asked | {"opt_level": level}


_ONE_AT_A_TIME = "kernels run one after another, each on all the threads"
_PLANNED = "memory is planned when compiling"
_NO_LOG = "nothing is logged there; see the logger 'tilewright'"
# For each option, the values that describe what happens anyway, and why any other has no effect.
_SESSION_OPTIONS: dict[str, tuple[Sequence[Any], str]] = {
    "inter_op_num_threads": ((0, 1), _ONE_AT_A_TIME),
    "execution_mode": ((0,), _ONE_AT_A_TIME),
    "execution_order": ((0,), "the order of the kernels is fixed when compiling"),
    "enable_cpu_mem_arena": ((True,), _PLANNED),
    "enable_mem_pattern": ((True,), _PLANNED),
    "enable_mem_reuse": ((True,), _PLANNED),
    "enable_profiling": ((False,), "use `tilewright profile`"),
    "optimized_model_filepath": (("",), "use `tilewright compile`, which saves a .tw file"),
    "use_per_session_threads": ((True,), "all models share one pool of threads"),
    "log_severity_level": ((-1, 2, 3, 4), _NO_LOG),
}
_RUN_OPTIONS: dict[str, tuple[Sequence[Any], str]] = {
    "only_execute_path_to_fetches": ((False,), "a run computes every output"),
    "log_severity_level": ((-1, 2, 3, 4), _NO_LOG),
}
# ONNX Runtime cannot list the entries that have been set, so the common ones are asked for.
_SESSION_ENTRIES = (
    *("session.intra_op.allow_spinning", "session.inter_op.allow_spinning", "session.intra_op_thread_affinities"),
    *("session.set_denormal_as_zero", "session.disable_prepacking", "session.use_env_allocators"),
    *("session.disable_cpu_ep_fallback", "session.disable_quant_qdq", "session.dynamic_block_base"),
    *("session.load_model_format", "session.save_model_format", "optimization.enable_gelu_approximation"),
    *("optimization.disable_specified_optimizers", "mlas.enable_gemm_fastmath_arm64_bfloat16", "ep.context_enable"),
)
_RUN_ENTRIES = ("memory.enable_memory_arena_shrinkage", "disable_synchronize_execution_providers", "gpu_graph_id")


def unused_session_options(given: Any) -> Iterator[str]:
    """A message for each that has no effect."""
    yield from _unused(SessionOptions.read(given), "session option", _SESSION_OPTIONS)
    yield from _unused_entries(given, "get_session_config_entry", _SESSION_ENTRIES)
    if hasattr(given, "has_providers") and given.has_providers():
        yield "the providers in sess_options have no effect; name them with providers="


def unused_run_options(given: Any) -> Iterator[str]:
    yield from _unused(given, "run option", _RUN_OPTIONS)
    yield from _unused_entries(given, "get_run_config_entry", _RUN_ENTRIES)


def _unused(given: Any, kind: str, table: Mapping[str, tuple[Sequence[Any], str]]) -> Iterator[str]:
    for name, (harmless, reason) in table.items():
        if (value := getattr(given, name, harmless[0])) not in harmless:
            yield f"the {kind} {name}={value!r} has no effect: {reason}"


def _unused_entries(given: Any, getter: str, keys: Sequence[str]) -> Iterator[str]:
    for key in keys if hasattr(given, getter) else ():
        with contextlib.suppress(RuntimeError):  # It is not set.
            yield f"the entry {key}={getattr(given, getter)(key)!r} has no effect: it configures ONNX Runtime"


def requested_providers(providers: Any, provider_options: Any) -> dict[str, dict[str, Any]]:
    """Each provider's options, in the order of preference."""
    if providers is None:
        return {}
    if isinstance(providers, str) or not isinstance(providers, Sequence):
        raise UsageError(f"providers must be a list, as in [{CPU!r}]; not {providers!r}")
    if provider_options is not None:
        if not isinstance(provider_options, Sequence) or len(provider_options) != len(providers):
            raise UsageError(f"provider_options must be a list with a dict for each provider; not {provider_options!r}")
        providers = list(zip(providers, provider_options, strict=True))
    requested: dict[str, dict[str, Any]] = {}
    for provider in providers:
        match provider:
            case str():
                requested.setdefault(provider, {})
            case (str(name), Mapping() as options):
                requested.setdefault(name, dict(options))
            case _:
                raise UsageError(f"a provider is a name, or a pair of a name and a dict of options; not {provider!r}")
    return requested


def unused_providers(requested: Mapping[str, Mapping[str, Any]], used: str, why_not: str) -> Iterator[str]:
    """The warnings about providers that are not `used`. `why_not` is the reason for the CPU's or CUDA's."""
    for name, options in requested.items():
        if name == used:
            if unused := [key for key, value in options.items() if (key, str(value)) != ("device_id", "0")]:
                yield f"the options of {name} have no effect: {', '.join(map(str, unused))}"
        elif name != CPU or next(iter(requested)) == CPU:  # Further down the list, the CPU is only the fallback.
            reason = why_not if name in (CPU, CUDA) else f"Tilewright offers only {CPU} and {CUDA}"
            yield f"{name} is not used, since {reason}; the model runs with {used}"


def provider_of(name: str) -> str:
    """ONNX Runtime's name for a kind of target, or for a program's runtime. What it has no name for is the CPU's."""
    return _PROVIDERS.get(name, CPU)
