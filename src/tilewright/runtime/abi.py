"""The contract between generated code and the runtime.

A program's entry is `int32 tw_main(Context*, void** pointers, int64* sizes)`. `pointers` holds the
weights, each input, then each output; `sizes` holds every dimension of the inputs, then those of the
outputs. The program allocates the outputs and fills in their entries; since version 3, an entry may offer
it a block to use again. A kernel's arrays all count as inputs, since its caller supplies them.
"""

import ctypes
import zlib

VERSION = 3  # Of this contract. Programs of one version share one thread pool.
ENTRY = "tw_main"
OUT_OF_MEMORY, INTERRUPTED = -1, -2  # A program's own error numbers are positive.
NO_MEMORY_MESSAGE = "there is not enough memory"
ALIGNMENT = 64
SPINS = 20_000  # Before an idle thread sleeps. About half a millisecond: longer than the gap between two requests.
MAX_QUOTED = 15  # Values in one error message.
VALUE_MARK = "\x1f"  # Where one stands in the message's text.
TAKES_SPARES = 3  # The first version whose programs reuse the memory of outputs.
HAS_SESSIONS = 3  # The first whose GPU programs call a session themselves.
HOST_FUNCTIONS = ("tw_create_pool", "tw_clear", "tw_free")  # Of the support code, for the runtime to call.
SUPPORT_FUNCTIONS = (
    "tw_parallel",
    "tw_allocate",
    "tw_release",
    "tw_acquire",
    "tw_acquire_output",
    "tw_copy",
    "tw_append",
    "tw_extend",
    "tw_step",
    "tw_note",
)


def error_number(message: str) -> int:
    """Taken from the text, so that kernels which are compiled apart agree."""
    return zlib.crc32(message.encode(errors="replace")) % (2**31 - 1) + 1


class Context(ctypes.Structure):
    """The state of one run. Concurrent runs each have their own. `codegen/support/abi.h` has the same in C."""

    _fields_ = (
        ("error", ctypes.c_int32),
        ("threads", ctypes.c_int64),
        ("pool", ctypes.c_void_p),
        ("blocks", ctypes.c_void_p),  # The allocator's list.
        ("step", ctypes.c_int64),  # The kernel call under way, counted from one; zero outside any.
        ("profile", ctypes.c_void_p),  # Null, or the nanoseconds of each step and then the sizes that they saw.
        ("clock", ctypes.c_int64),
        # Since version 2: null, or an `int32 (void)` to call between steps now and then. Nonzero stops the run.
        ("poll", ctypes.c_void_p),
        ("poll_at", ctypes.c_int64),  # When to call it next; zero at the start of a run.
        ("gpu", ctypes.c_void_p),  # Only for a GPU's program: its session. Before version 3, an `int32 (int64*)`.
        # Since version 3.
        ("run_number", ctypes.c_int64),  # How many runs of the model began before this one.
        ("culprit", ctypes.c_int64),  # Which of the step's `suspects` failed, counted from one; zero if unknown.
        ("quoted", ctypes.c_int64 * MAX_QUOTED),  # The values that the error's message quotes.
    )
