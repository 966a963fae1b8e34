"""A stand-in for `cuda.bindings.driver` that runs kernels on the CPU. It is for checking answers, never for timing.

It has the same functions, arguments and results, and is stricter than a GPU where it can be: memory starts
as poison and ends at a forbidden page, array bounds and vector alignment are checked, a copy to the host
arrives only when its stream is waited for, and threads that part ways at a barrier are an error. Its GPU
is an `sm_80`.
"""

import ctypes
import enum
import functools
import hashlib
import itertools
import math
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Sequence
from importlib import resources
from pathlib import Path
from typing import Any

from tilewright.errors import CompileError
from tilewright.runtime.cuda.functions import DRIVER_NAMES
from tilewright.runtime.gpu.device import FUNCTIONS
from tilewright.target.cuda import DEFAULT_ARCH, GPUS
from tilewright.target.gpus import MAX_GRID, STATIC_SHARED_BYTES

_FLAGS = ("-std=c++17", "-shared", "-fPIC", "-O1", "-w", "-U_FORTIFY_SOURCE", "-fno-strict-aliasing", "-fwrapv")
_CHECKS = ("-fsanitize=bounds,alignment", "-fsanitize-undefined-trap-on-error")
_LARGEST_ALLOCATION = 16 << 30
_lock = threading.RLock()
_GPU = GPUS[DEFAULT_ARCH]
_ASM = re.compile(r'asm volatile\("([\w.]+) ?(.*);"\s*:(.*)\s*:(.*?)(?: : "memory")?\);')
_DYNAMIC_SHARED = re.compile(r"extern __shared__ .*char (\w+)\[\];")


class Result(enum.IntEnum):
    CUDA_SUCCESS = 0
    CUDA_ERROR_INVALID_VALUE = 1
    CUDA_ERROR_OUT_OF_MEMORY = 2
    CUDA_ERROR_INVALID_DEVICE = 101
    CUDA_ERROR_INVALID_CONTEXT = 201
    CUDA_ERROR_INVALID_HANDLE = 400
    CUDA_ERROR_ILLEGAL_ADDRESS = 700
    CUDA_ERROR_ILLEGAL_INSTRUCTION = 715
    CUDA_ERROR_LAUNCH_FAILED = 719
    CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED = 900


_OUTCOMES = {  # In the order of `Outcome` in emulated_threads.cpp.
    Result.CUDA_SUCCESS: "no error",
    Result.CUDA_ERROR_ILLEGAL_ADDRESS: "a kernel went outside its global memory",
    Result.CUDA_ERROR_ILLEGAL_INSTRUCTION: "a kernel went outside a shared or local array, or misaligned a vector",
    Result.CUDA_ERROR_LAUNCH_FAILED: "the threads of a block did not all reach the same barrier or shuffle",
    Result.CUDA_ERROR_OUT_OF_MEMORY: "there is no memory for the threads' stacks",
}


def _compiler() -> list[str]:
    return shlex.split(os.environ.get("CXX", "")) or [shutil.which("c++") or "g++"]


def why_cannot_emulate() -> str | None:
    if sys.platform != "linux":
        return "emulation needs Linux"
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return "CUDA_VISIBLE_DEVICES hides even the emulated one"
    return None if shutil.which(_compiler()[0]) else "emulation finds no C++ compiler (install g++, or set CXX)"


@functools.cache
def _folder() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="tilewright-emulator-")


def _library(text: str, flags: Sequence[str]) -> str:
    path = Path(_folder().name, hashlib.sha256(text.encode()).hexdigest()[:32] + ".so")
    if not path.exists():
        partial = path.with_suffix(f".{threading.get_ident()}")
        command = [*_compiler(), *_FLAGS, "-x", "c++", "-", "-x", "none", *flags, "-o", str(partial)]
        result = subprocess.run(command, input=text, capture_output=True, text=True, errors="replace", check=False)
        if result.returncode:
            raise CompileError(f"{command[0]} could not compile the CUDA source for emulation: {result.stderr[:1000]}")
        partial.replace(path)
    return str(path)


def _resource(name: str) -> str:
    return resources.files(__package__).joinpath(name).read_text()


@functools.cache
def _threads_library() -> ctypes.CDLL:
    library = ctypes.CDLL(_library(_resource("emulated_threads.cpp"), ["-O2"]))
    library.tw_map.argtypes, library.tw_map.restype = [ctypes.c_size_t], ctypes.c_void_p
    library.tw_unmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t]
    return library


def _as_call(statement: re.Match[str]) -> str:
    """An asm statement as a call of the function in `emulated_ptx.h` that is named for its instruction."""
    operands = re.findall(
        r'"[+=]?\w"\((.*?)\)(?=, "|\s*$)', ", ".join(filter(None, map(str.strip, statement.group(3, 4))))
    )
    named = [operands[int(word[1:])] if word[0] == "%" else word for word in re.findall(r"%?\d+", statement[2])]
    return f"{statement[1].replace('.', '_')}({', '.join(['__LINE__', *named])});"


class _Refusal(Exception):
    def __init__(self, result: Result = Result.CUDA_ERROR_INVALID_VALUE) -> None:
        self.result = result


def _driver_call(needs_context: bool = True) -> Callable[[Callable[..., Any]], Callable[..., tuple]]:
    """Gives a method the driver's manners: it returns a status, then its result, and a fault is never forgotten."""

    def decorate(method: Callable[..., Any]) -> Callable[..., tuple]:
        def call(self: "EmulatedDriver", *arguments: Any) -> tuple:
            with _lock:
                if needs_context and (self._fault or not self._depths.get(threading.get_ident())):
                    return (self._fault or Result.CUDA_ERROR_INVALID_CONTEXT,)
                try:
                    result = method(self, *arguments)
                except _Refusal as refusal:
                    return (refusal.result,)
            return (Result.CUDA_SUCCESS,) if result is None else (Result.CUDA_SUCCESS, result)

        return call

    return decorate


class EmulatedDriver:
    CUresult = Result
    cuuint64_t = int

    class CUdevice_attribute(enum.IntEnum):
        CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR = 75
        CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR = 76

    class CUmemPool_attribute(enum.IntEnum):
        CU_MEMPOOL_ATTR_RELEASE_THRESHOLD = 4

    class CUfunction_attribute(enum.IntEnum):
        CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES = 8

    class CUstreamCaptureMode(enum.IntEnum):
        CU_STREAM_CAPTURE_MODE_RELAXED = 2

    def __init__(self) -> None:
        self.raised: list[BaseException] = []  # Within a call from native code, which cannot pass it on.
        self.allocations: dict[int, int] = {}  # The bytes at each address.
        self._runtime = _threads_library()
        self._fault = Result.CUDA_SUCCESS
        self._depths: dict[int, int] = {}  # Of each thread's stack of contexts.
        self._objects: dict[int, Any] = {}  # Modules, functions, events and graphs, by handle.
        self._handles = itertools.count(16)
        self._streams: dict[int, list | None] = {0: None, 1: None, 2: None}  # With what each has captured.
        self._shared_limits: dict[int, int] = {}  # By function.
        self._arriving: dict[int, list[tuple[int, bytes]]] = {}  # By stream.

    def compile(self, text: str) -> bytes:
        """Compiles CUDA text for the host, in NVRTC's place. The image is the path of a library."""
        kernels = re.findall(r"__global__ void (?:__launch_bounds__\(\d+\) )?(\w+)\(", text)
        text = _DYNAMIC_SHARED.sub(r"char* const \1 = tw_dynamic_shared;", _ASM.sub(_as_call, text))
        headers = [_resource(f"emulated_{part}.h") for part in ("device", "ptx")]
        parts = [*headers, "#line 1", text, *(f"TW_LAUNCHER({name})" for name in kernels)]
        return os.fsencode(_library("\n".join(parts), [*_CHECKS, self._runtime._name]))

    def _handle(self, item: Any) -> int:
        handle = next(self._handles)
        self._objects[handle] = item
        return handle

    def _require_memory(self, address: int, count: int) -> None:
        blocks = self.allocations.copy()  # The collector may free one at any moment.
        if not any(start <= address and address + count <= start + size for start, size in blocks.items()):
            raise _Refusal

    def _capture_of(self, stream: int) -> list | None:
        if stream not in self._streams:
            raise _Refusal(Result.CUDA_ERROR_INVALID_HANDLE)
        return self._streams[stream]

    def _require_uncaptured(self, stream: int) -> None:
        if self._capture_of(stream) is not None:
            raise _Refusal(Result.CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED)

    def _queue(self, stream: int, work: Callable[[], object]) -> None:
        captured = self._capture_of(stream)
        work() if captured is None else captured.append(work)

    @_driver_call(needs_context=False)
    def cuGetProcAddress(self, name: bytes, version: int, flags: int) -> int:
        (entry,) = (entry for entry, own in DRIVER_NAMES.items() if own == name.decode())

        def function(*given: Any) -> int:
            try:
                status, *results = getattr(self, name.decode())(*given[entry == "allocate" :])
            except BaseException as error:
                self.raised.append(error)
                return Result.CUDA_ERROR_LAUNCH_FAILED
            if results:
                given[0][0] = results[0]
            return status

        return ctypes.cast(self._objects[self._handle(FUNCTIONS[entry](function))], ctypes.c_void_p).value or 0

    def cuGetErrorString(self, error: Result) -> tuple[Result, bytes]:
        return Result.CUDA_SUCCESS, _OUTCOMES.get(error, "").encode()

    @_driver_call(needs_context=False)
    def cuInit(self, flags: int) -> None:
        if flags:
            raise _Refusal

    @_driver_call(needs_context=False)
    def cuDeviceGet(self, ordinal: int) -> int:
        if ordinal:
            raise _Refusal(Result.CUDA_ERROR_INVALID_DEVICE)
        return 0

    @_driver_call(needs_context=False)
    def cuDeviceGetAttribute(self, attribute: int, device: int) -> int:
        return 8 if attribute == self.CUdevice_attribute.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR else 0

    @_driver_call(needs_context=False)
    def cuDevicePrimaryCtxRetain(self, device: int) -> int:
        return self._handle("context")

    @_driver_call(needs_context=False)
    def cuCtxPushCurrent(self, context: int) -> None:
        self._depths[threading.get_ident()] = self._depths.get(threading.get_ident(), 0) + 1

    @_driver_call(needs_context=False)
    def cuCtxPopCurrent(self) -> None:
        self._depths[threading.get_ident()] -= 1

    @_driver_call()
    def cuDeviceGetDefaultMemPool(self, device: int) -> int:
        return self._handle({})

    @_driver_call()
    def cuMemPoolSetAttribute(self, pool: int, attribute: int, value: int) -> None:
        self._objects[pool][attribute] = value

    @_driver_call()
    def cuModuleLoadData(self, image: bytes) -> int:
        return self._handle(ctypes.CDLL(os.fsdecode(image)))

    @_driver_call()
    def cuModuleUnload(self, module: int) -> None:
        del self._objects[module]

    @_driver_call()
    def cuModuleGetFunction(self, module: int, name: bytes) -> int:
        return self._handle(self._objects[module][f"tw_launch_{name.decode()}"])

    @_driver_call()
    def cuFuncSetAttribute(self, function: int, attribute: int, value: int) -> None:
        if value > _GPU.shared_bytes:
            raise _Refusal
        self._shared_limits[function] = value

    @_driver_call()
    def cuMemAllocAsync(self, count: int, stream: int) -> int:
        self._require_uncaptured(stream)
        if not (address := count <= _LARGEST_ALLOCATION and self._runtime.tw_map(count)):
            raise _Refusal(Result.CUDA_ERROR_OUT_OF_MEMORY)
        self.allocations[address] = count
        return address

    @_driver_call()
    def cuMemFreeAsync(self, address: int, stream: int) -> None:
        self._require_uncaptured(stream)
        if address not in self.allocations:
            raise _Refusal
        self._runtime.tw_unmap(address, self.allocations.pop(address))

    @_driver_call()
    def cuMemcpyHtoDAsync(self, to: int, source: int, count: int, stream: int) -> None:
        self._require_memory(to, count)
        self._require_uncaptured(stream)
        ctypes.memmove(to, source, count)

    @_driver_call()
    def cuMemcpyDtoHAsync(self, to: int, source: int, count: int, stream: int) -> None:
        self._require_memory(source, count)
        self._require_uncaptured(stream)
        self._arriving.setdefault(stream, []).append((to, bytes((ctypes.c_char * count).from_address(source))))

    @_driver_call()
    def cuMemcpyDtoDAsync(self, to: int, source: int, count: int, stream: int) -> None:
        self._require_memory(to, count)
        self._require_memory(source, count)
        self._queue(stream, lambda: ctypes.memmove(to, source, count))

    @_driver_call()
    def cuMemsetD8Async(self, address: int, byte: int, count: int, stream: int) -> None:
        self._require_memory(address, count)
        self._queue(stream, lambda: ctypes.memset(address, byte, count))

    @_driver_call()
    def cuLaunchKernel(self, function: int, *arguments: int) -> None:
        """Runs a kernel. As on a GPU, a fault is reported by the calls that follow."""
        sizes, (stream, parameters, _) = arguments[:7], arguments[7:]
        within = all(0 < size <= most for size, most in zip(sizes, (*MAX_GRID, *_GPU.max_block), strict=False))
        most_shared = self._shared_limits.get(function, STATIC_SHARED_BYTES)
        if not within or math.prod(sizes[3:6]) > _GPU.max_threads or sizes[6] > most_shared:
            raise _Refusal
        launcher = self._objects[function]
        count = launcher(None, None)
        places = (ctypes.c_void_p * count).from_address(parameters) if count else ()
        words = [ctypes.c_int64(ctypes.c_int64.from_address(place).value) for place in places]

        def run() -> None:
            copies = (ctypes.c_void_p * count)(*map(ctypes.addressof, words))
            self._fault = self._fault or list(_OUTCOMES)[launcher((ctypes.c_uint * 7)(*sizes), copies)]

        self._queue(stream, run)

    @_driver_call()
    def cuStreamCreate(self, flags: int) -> int:
        self._streams[stream := next(self._handles)] = None
        return stream

    @_driver_call()
    def cuStreamDestroy(self, stream: int) -> None:
        del self._streams[stream]

    @_driver_call()
    def cuStreamSynchronize(self, stream: int) -> None:
        self._require_uncaptured(stream)
        for address, data in self._arriving.pop(stream, ()):
            ctypes.memmove(address, data, len(data))

    @_driver_call()
    def cuCtxSynchronize(self) -> None:
        for stream in list(self._arriving):
            self.cuStreamSynchronize(stream)

    @_driver_call()
    def cuStreamWaitEvent(self, stream: int, event: int, flags: int) -> None:
        self._capture_of(stream)

    @_driver_call()
    def cuStreamIsCapturing(self, stream: int) -> int:
        return int(self._capture_of(stream) is not None)

    @_driver_call()
    def cuStreamBeginCapture(self, stream: int, mode: int) -> None:
        self._require_uncaptured(stream)
        self._streams[stream] = []

    @_driver_call()
    def cuStreamEndCapture(self, stream: int) -> int:
        graph, self._streams[stream] = self._handle(self._capture_of(stream)), None
        return graph

    @_driver_call()
    def cuGraphInstantiate(self, graph: int, flags: int) -> int:
        return self._handle(self._objects[graph])

    @_driver_call()
    def cuGraphLaunch(self, graph: int, stream: int) -> None:
        self._require_uncaptured(stream)
        for work in self._objects[graph]:
            work()

    @_driver_call()
    def cuEventCreate(self, flags: int) -> int:
        return self._handle(None)

    @_driver_call()
    def cuEventRecord(self, event: int, stream: int) -> None:
        self._capture_of(stream)
        self._objects[event] = time.perf_counter()

    @_driver_call()
    def cuEventSynchronize(self, event: int) -> None:
        """Has nothing to wait for, since work is done as it is queued."""

    @_driver_call()
    def cuEventElapsedTime(self, start: int, end: int) -> float:
        return 1e3 * (self._objects[end] - self._objects[start])

    cuEventDestroy = cuGraphDestroy = cuGraphExecDestroy = cuModuleUnload
