"""The code that every program links against: the thread pool, the allocator and an export's C interface.

It is written in C. Users need no compiler, since `generate.py` turns the C into LLVM IR that suits every target,
and that is kept beside it.
"""

from importlib import resources

from tilewright.target import Target
from tilewright.target.host import system_of

RUNTIME = ("pool", "context")
EXPORT = (*RUNTIME, "library")


def support_modules(names: tuple[str, ...], target: Target) -> list[str]:
    """The LLVM IR of the C files of these `names`, and of what they need to know about the target."""
    texts = [resources.files(__package__).joinpath(f"{name}.ll").read_text() for name in names]
    return [f'target triple = "{target.triple}"\n{text}' for text in (*texts, _platform(target))]


def _platform(target: Target) -> str:
    """Defines what system.h declares under the heading "The platform"."""
    linux = system_of(target.triple) == "linux"
    constants = {
        "huge_page_advice": 14 if linux else 0,  # MADV_HUGEPAGE, or MADV_NORMAL.
        "monotonic_clock": 1 if linux else 6,
        "coarse_clock": 6 if linux else 5,  # CLOCK_MONOTONIC_COARSE, or CLOCK_MONOTONIC_RAW_APPROX.
        "thread_clock": 3 if linux else 16,
        "once_initialiser": 0 if linux else 0x30B1BCBA,  # What PTHREAD_ONCE_INIT starts with.
    }
    pause = "llvm.x86.sse2.pause()" if target.instructions.architecture == "x86_64" else "llvm.aarch64.hint(i32 1)"
    lines = [f"@tw_{name} = constant i32 {value}" for name, value in constants.items()]
    return "\n".join([*lines, f"define void @tw_pause() nounwind {{\n  call void @{pause}\n  ret void\n}}"])
