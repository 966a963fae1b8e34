"""Links object code into this process. All programs share one copy of the thread pool."""

import ctypes
import os
import weakref
from collections.abc import Collection, Iterable, Mapping
from typing import Any

import llvmlite.binding as llvm

from tilewright.errors import ExecutionError
from tilewright.runtime import abi
from tilewright.runtime.program import Program
from tilewright.target.host import why_cannot_run
from tilewright.target.llvm_lock import uses_llvm

_supports: dict[int, "Support"] = {}  # By version of the ABI.


def _link(objects: Iterable[bytes | str], imports: Mapping[str, int], exports: Iterable[str]) -> Any:
    """Links objects or IR into this process. The code stays loaded for as long as the returned tracker lives."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    builder = llvm.JITLibraryBuilder().add_current_process()
    for code in objects:
        (builder.add_ir if isinstance(code, str) else builder.add_object_img)(code)
    for name, address in imports.items():
        builder.import_symbol(name, address)
    for name in exports:
        builder.export_symbol(name)
    # A JIT never forgets a library, even an unloaded one, so each has its own. The tracker keeps it alive.
    try:
        return builder.link(llvm.create_lljit_compiler(use_jit_link=True), "tilewright")
    except RuntimeError as error:
        raise ExecutionError(f"the compiled code could not be loaded: {error}") from None


@uses_llvm
def load_ir(text: str, exports: Collection[str]) -> dict[str, int]:
    """Compiles some of the runtime's own IR, which suits any target. Gives its functions, which are never unloaded."""
    library = _link([f'target triple = "{llvm.get_process_triple()}"\n{text}'], {}, exports)
    library.detach()
    return {name: library[name] for name in exports}


class Support:
    """The thread pool and the allocator."""

    def __init__(self, code: bytes) -> None:
        functions = [name for name in abi.SUPPORT_FUNCTIONS if name.encode() in code]  # Earlier versions have fewer.
        self._library = _link([code], {}, (*functions, *abi.HOST_FUNCTIONS))
        self._library.detach()  # Workers run this code until the process ends, so it is never unloaded.
        self.addresses = {name: self._library[name] for name in functions}
        self.clear = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(self._library["tw_clear"])
        self.free = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(self._library["tw_free"])
        self._start_pool()
        os.register_at_fork(after_in_child=self._start_pool)  # A child has none of the workers.

    def _start_pool(self) -> None:
        create = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_int64)(self._library["tw_create_pool"])
        self.pool: int | None = create(0 if os.environ.get("TILEWRIGHT_SPIN") == "0" else abi.SPINS)


class LoadedCode:
    """A program's entry function, which can be called for as long as this lives."""

    @uses_llvm
    def __init__(self, program: Program, abi_version: int = abi.VERSION) -> None:
        if reason := why_cannot_run(program.triple, program.features):
            raise ExecutionError(f"this code cannot run here: {reason}; compile it again for this machine")
        if abi_version not in _supports:
            _supports[abi_version] = Support(program.support)
        self.support = _supports[abi_version]
        library = _link(program.objects, self.support.addresses, [abi.ENTRY])
        weakref.finalize(self, uses_llvm([library].clear)).atexit = False  # Unloading is a use of LLVM too.
        signature = ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_void_p)
        self.entry = signature(library[abi.ENTRY])
