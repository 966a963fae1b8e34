"""Runs LLVM: text in, object code or assembly out."""

import functools
from importlib import resources
from string import Template
from typing import Any

from tilewright.errors import CompileError
from tilewright.runtime import abi
from tilewright.target import Target
from tilewright.target.description import BASELINE, NEON
from tilewright.target.host import system_of


@functools.cache
def _machine(triple: str, architecture: str, features: tuple[str, ...]) -> Any:
    import llvmlite.binding as llvm

    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    # A generic CPU with listed features, so that the instructions used are exactly those declared.
    return llvm.Target.from_triple(triple).create_target_machine(
        cpu="x86-64" if architecture == "x86_64" else "generic",
        features=",".join(f"+{feature}" for feature in features),
        opt=2,
        reloc="pic",
        codemodel="small",
    )


def _optimised(text: str, target: Target, optimise: bool) -> tuple[Any, Any]:
    import llvmlite.binding as llvm

    machine = _machine(target.triple, target.instructions.architecture, target.instructions.features)
    try:
        module = llvm.parse_assembly(text, llvm.create_context())
        module.data_layout = str(machine.target_data)
        module.verify()
    except RuntimeError as error:
        raise CompileError(f"internal error: LLVM rejected the generated code: {str(error)[:500]}") from None
    if optimise:
        options = llvm.create_pipeline_tuning_options(speed_level=2)
        # The schedule has already decided all of these.
        options.loop_vectorization = options.slp_vectorization = False
        options.loop_unrolling = options.loop_interleaving = False
        passes = llvm.create_pass_builder(machine, options)
        passes.getModulePassManager().run(module, passes)
    return machine, module


@functools.lru_cache(maxsize=512)  # Tuning builds a model several times, with most kernels unchanged.
def compile_object(text: str, target: Target, optimise: bool = True) -> bytes:
    machine, module = _optimised(text, target, optimise)
    return machine.emit_object(module)


def compile_assembly(text: str, target: Target) -> str:
    machine, module = _optimised(text, target, True)
    return machine.emit_assembly(module)


@functools.cache
def support_object(target: Target) -> bytes:
    """The thread pool and the allocator, which every program links against."""
    x86, linux = target.instructions.architecture == "x86_64", system_of(target.triple) == "linux"
    fields = {name: getattr(abi.Context, name).offset for name, *_ in abi.Context._fields_}
    parts = [resources.files(__package__).joinpath(name).read_text() for name in ("pool.ll", "context.ll")]
    text = Template("\n".join(parts)).substitute(
        fields,
        out_of_memory=abi.OUT_OF_MEMORY,
        relax="call void @llvm.x86.sse2.pause()" if x86 else "call void @llvm.aarch64.hint(i32 1)",
        huge_page_advice=14 if linux else 0,  # MADV_HUGEPAGE, or MADV_NORMAL.
        monotonic_clock=1 if linux else 6,
    )
    generic = Target(target.triple, target.cpu, BASELINE if x86 else NEON)
    return compile_object(f'target triple = "{target.triple}"\n{text}', generic)
