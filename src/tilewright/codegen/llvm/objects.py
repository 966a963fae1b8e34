"""Runs LLVM: text in, object code or assembly out."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

from tilewright.codegen.support import RUNTIME, support_modules
from tilewright.errors import CompileError
from tilewright.runtime import abi, cache
from tilewright.target import Target
from tilewright.target.description import BASELINE, NEON
from tilewright.target.llvm_lock import uses_llvm


@functools.cache
def _machine(triple: str, architecture: str, features: tuple[str, ...], level: int = 2) -> Any:
    import llvmlite.binding as llvm

    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    # A generic CPU with listed features, so that the instructions used are exactly those declared.
    return llvm.Target.from_triple(triple).create_target_machine(
        cpu="x86-64" if architecture == "x86_64" else "generic",
        features=",".join(f"+{feature}" for feature in features),
        opt=level,
        reloc="pic",
        codemodel="small",
    )


def _optimised(text: str, target: Target, optimise: bool, context: Any = None) -> tuple[Any, Any]:
    import llvmlite.binding as llvm

    machine = _machine(target.triple, target.instructions.architecture, target.instructions.features)
    try:
        module = llvm.parse_assembly(text, context or llvm.create_context())
        module.data_layout = str(machine.target_data)
        module.verify()
    except RuntimeError as error:
        raise CompileError(f"internal error: LLVM rejected the generated code: {str(error)[:500]}") from None
    if optimise:
        # Level 2 takes up to three times as long, and makes scheduled loops no faster.
        options = llvm.create_pipeline_tuning_options(speed_level=1)
        # The schedule has already decided all of these.
        options.loop_vectorization = options.slp_vectorization = False
        options.loop_unrolling = options.loop_interleaving = False
        passes = llvm.create_pass_builder(machine, options)
        passes.getModulePassManager().run(module, passes)
    return machine, module


@functools.lru_cache(maxsize=512)  # Tuning builds a model several times, with most kernels unchanged.
def compile_object(text: str, target: Target, optimise: bool = True) -> bytes:
    @uses_llvm
    def compile_anew() -> bytes:
        machine, module = _optimised(text, target, optimise)
        if not optimise:  # Only LLVM's quick code generator takes linear time over a function of 10,000 calls.
            machine = _machine(target.triple, target.instructions.architecture, target.instructions.features, 0)
        return machine.emit_object(module)

    return cache.remembered(compile_anew, text, target, optimise)


@uses_llvm
def compile_together(modules: Sequence[tuple[str, bool]], target: Target, exported: Mapping[str, str]) -> bytes:
    """One object file that shows only the `exported` symbols, under the names that they are mapped to.

    Each module comes with whether to optimise it.
    """
    import llvmlite.binding as llvm

    context = llvm.create_context()
    machine, whole = _optimised(f'target triple = "{target.triple}"', target, False, context)
    for text, optimise in modules:
        _, module = _optimised(text, target, optimise, context)
        for function in module.functions:
            if not optimise and not function.is_declaration:  # These get the quick code generator, as above.
                function.add_function_attribute("noinline")
                function.add_function_attribute("optnone")
        whole.link_in(module)
    for symbol in (*whole.functions, *whole.global_variables):
        if symbol.name in exported:
            symbol.name = exported[symbol.name]
        elif not symbol.is_declaration and symbol.linkage == llvm.Linkage.external:
            symbol.linkage = llvm.Linkage.internal
    return machine.emit_object(whole)


@uses_llvm
def compile_assembly(text: str, target: Target) -> str:
    machine, module = _optimised(text, target, True)
    return machine.emit_assembly(module)


@functools.cache
def support_object(target: Target) -> bytes:
    """The thread pool and the allocator, which every program links against."""
    generic = Target(target.triple, target.cpu, BASELINE if target.instructions.architecture == "x86_64" else NEON)
    modules = [(text, True) for text in support_modules(RUNTIME, target)]
    exported = {name: name for name in (*abi.SUPPORT_FUNCTIONS, *abi.HOST_FUNCTIONS)}
    return cache.remembered(lambda: compile_together(modules, generic, exported), "support", generic)
