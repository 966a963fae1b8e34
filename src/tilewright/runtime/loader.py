"""Links object code into this process. All programs share one copy of the thread pool."""

import ctypes
import itertools
import os
import threading
from collections.abc import Iterable, Mapping
from typing import Any

from tilewright.errors import ExecutionError
from tilewright.runtime import abi
from tilewright.runtime.program import Program
from tilewright.target.host import why_cannot_run

_SPINS = 20_000  # About half a millisecond: longer than the gap between two kernels or two requests.
_lock = threading.Lock()
_serials = itertools.count()
_jit: Any = None
_support: "Support | None" = None


def _link(objects: Iterable[bytes], imports: Mapping[str, int], exports: Iterable[str]) -> Any:
    """The code stays loaded for as long as the returned tracker lives."""
    global _jit
    import llvmlite.binding as llvm

    if _jit is None:
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        _jit = llvm.create_lljit_compiler(use_jit_link=True)
    library = llvm.JITLibraryBuilder().add_current_process()
    for code in objects:
        library.add_object_img(code)
    for name, address in imports.items():
        library.import_symbol(name, address)
    for name in exports:
        library.export_symbol(name)
    try:
        return library.link(_jit, f"tilewright{next(_serials)}")
    except RuntimeError as error:
        raise ExecutionError(f"the compiled code could not be loaded: {error}") from None


class Support:
    """The thread pool and the allocator."""

    def __init__(self, code: bytes) -> None:
        self._library = _link([code], {}, (*abi.SUPPORT_FUNCTIONS, "tw_create_pool", "tw_clear", "tw_free"))
        self._library.detach()  # Workers run this code until the process ends, so it is never unloaded.
        self.addresses = {name: self._library[name] for name in abi.SUPPORT_FUNCTIONS}
        self.clear = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(self._library["tw_clear"])
        self.free = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(self._library["tw_free"])
        self._start_pool()
        os.register_at_fork(after_in_child=self._start_pool)  # A child has none of the workers.

    def _start_pool(self) -> None:
        create = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_int64)(self._library["tw_create_pool"])
        self.pool: int = create(0 if os.environ.get("TILEWRIGHT_SPIN") == "0" else _SPINS)


class LoadedCode:
    def __init__(self, program: Program) -> None:
        global _support
        if reason := why_cannot_run(program.triple, program.features):
            raise ExecutionError(f"this code cannot run here: {reason}; compile it again for this machine")
        with _lock:
            self.support = _support = _support or Support(program.support)
            self._library = _link(program.objects, self.support.addresses, [abi.ENTRY])
        signature = ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_void_p)
        self.entry = signature(self._library[abi.ENTRY])
