"""The contract between generated code and the runtime.

A program's entry is `int32 tw_main(Context*, void** pointers, int64* sizes)`. `pointers` holds the
weights, each input, then each output; `sizes` holds every dimension of the inputs, then those of the
outputs. The program allocates the outputs and fills in their entries. A kernel's arrays all count
as inputs, since its caller supplies them.
"""

import ctypes

VERSION = 1  # Of this contract. Programs of one version share one thread pool.
ENTRY = "tw_main"
OUT_OF_MEMORY = -1
ALIGNMENT = 64
SUPPORT_FUNCTIONS = (
    "tw_parallel",
    "tw_allocate",
    "tw_release",
    "tw_acquire",
    "tw_acquire_output",
    "tw_copy",
    "tw_append",
    "tw_step",
    "tw_note",
)


class Context(ctypes.Structure):
    """The state of one run. Concurrent runs each have their own."""

    _fields_ = (
        ("error", ctypes.c_int32),
        ("threads", ctypes.c_int64),
        ("pool", ctypes.c_void_p),
        ("blocks", ctypes.c_void_p),  # The allocator's list.
        ("step", ctypes.c_int64),  # The kernel call under way, counted from one; zero outside any.
        ("profile", ctypes.c_void_p),  # Null, or the nanoseconds of each step and then the sizes that they saw.
        ("clock", ctypes.c_int64),
    )
