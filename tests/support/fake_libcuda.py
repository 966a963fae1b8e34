"""A libcuda.so.1 whose functions are the emulator's, so that the real cuda-bindings can be driven with no GPU.

The prototypes are those of cuda.h. `install` must run before anything else in the process looks for the driver.
"""

import ctypes
import os
import re
import subprocess
from ctypes import POINTER, c_char_p, c_float, c_int, c_size_t, c_ubyte, c_uint, c_uint64, c_void_p
from pathlib import Path
from typing import NamedTuple

from tilewright.runtime.cuda import nvrtc
from tilewright.runtime.cuda.emulator import EmulatedDriver, Result

NAME = b"Stand-in"
_SOURCE = """
void* (*tw_look_up)(const char*);
extern "C" int cuGetProcAddress_v2(const char* name, void** found, int, unsigned long long, int* status) {
  *found = tw_look_up(name);
  if (status) *status = *found ? 0 : 1;
  return 0;
}
"""
_HANDLE = _ADDRESS = c_uint64


class _Last(NamedTuple):
    kind: type  # Of a result that comes back through the last argument.


# Each function's result, which comes back through a leading pointer, and then its arguments.
_PROTOTYPES = {
    "cuInit": (None, c_uint),
    "cuDeviceGet": (c_int, c_int),
    "cuDeviceGetName": (None, _ADDRESS, c_int, c_int),
    "cuDeviceGetAttribute": (c_int, c_int, c_int),
    "cuDevicePrimaryCtxRetain": (_HANDLE, c_int),
    "cuDeviceGetDefaultMemPool": (_HANDLE, c_int),
    "cuMemPoolSetAttribute": (None, _HANDLE, c_int, POINTER(c_uint64)),
    "cuCtxPushCurrent": (None, _HANDLE),
    "cuCtxPopCurrent": (_HANDLE,),
    "cuCtxSynchronize": (None,),
    "cuStreamSynchronize": (None, _HANDLE),
    "cuModuleLoadData": (_HANDLE, _ADDRESS),
    "cuModuleGetFunction": (_HANDLE, _HANDLE, c_char_p),
    "cuModuleUnload": (None, _HANDLE),
    "cuMemAllocAsync": (_ADDRESS, c_size_t, _HANDLE),
    "cuMemFreeAsync": (None, _ADDRESS, _HANDLE),
    "cuMemcpyHtoDAsync": (None, _ADDRESS, _ADDRESS, c_size_t, _HANDLE),
    "cuMemcpyDtoHAsync": (None, _ADDRESS, _ADDRESS, c_size_t, _HANDLE),
    "cuMemcpyDtoDAsync": (None, _ADDRESS, _ADDRESS, c_size_t, _HANDLE),
    "cuMemsetD8Async": (None, _ADDRESS, c_ubyte, c_size_t, _HANDLE),
    "cuLaunchKernel": (None, _HANDLE, *[c_uint] * 7, _HANDLE, _ADDRESS, _ADDRESS),
    "cuEventCreate": (_HANDLE, c_uint),
    "cuEventRecord": (None, _HANDLE, _HANDLE),
    "cuEventElapsedTime": (c_float, _HANDLE, _HANDLE),
    "cuEventSynchronize": (None, _HANDLE),
    "cuEventDestroy": (None, _HANDLE),
    "cuFuncSetAttribute": (None, _HANDLE, c_int, c_int),
    "cuStreamCreate": (_HANDLE, c_uint),
    "cuStreamDestroy": (None, _HANDLE),
    "cuStreamWaitEvent": (None, _HANDLE, _HANDLE, c_uint),
    "cuStreamBeginCapture": (None, _HANDLE, c_int),
    "cuStreamEndCapture": (_Last(_HANDLE), _HANDLE),
    "cuStreamIsCapturing": (_Last(c_int), _HANDLE),
    "cuGraphInstantiateWithFlags": (_HANDLE, _HANDLE, c_uint64),
    "cuGraphLaunch": (None, _HANDLE, _HANDLE),
    "cuGraphDestroy": (None, _HANDLE),
    "cuGraphExecDestroy": (None, _HANDLE),
    "cuGetErrorString": (None, c_int, POINTER(c_char_p)),
}
_kept = []


def build(folder):
    """Makes any Python process with `folder` on its path use the stand-in."""
    command = ["c++", "-shared", "-fPIC", "-x", "c++", "-", "-Wl,-soname,libcuda.so.1", "-o", "libcuda.so.1"]
    subprocess.run(command, input=_SOURCE, text=True, cwd=folder, check=True)
    Path(folder, "sitecustomize.py").write_text(f"import support.fake_libcuda as fake\nfake.install({str(folder)!r})\n")


class _Driver(EmulatedDriver):
    """Adds what the emulator never needs. It knows a cubin by the text that NVRTC made it from."""

    def __init__(self, folder):
        super().__init__()
        self.folder = Path(folder)

    def remember(self, compile_cuda, text, arch):
        compiled = compile_cuda(text, arch)
        name = self.folder / f"{os.getpid()}_{abs(hash(text))}"
        name.with_suffix(".cu").write_text(text)
        name.with_suffix(".partial").write_bytes(compiled.cubin)
        name.with_suffix(".partial").replace(name.with_suffix(".cubin"))
        return compiled

    def cuModuleLoadData(self, image):
        def is_loaded(cubin):  # A piece at a time, so as never to read far past the end of a shorter one.
            return all(
                ctypes.string_at(image + at, len(cubin[at : at + 64])) == cubin[at : at + 64]
                for at in range(0, len(cubin), 64)
            )

        text = next(
            path.with_suffix(".cu").read_text() for path in self.folder.glob("*.cubin") if is_loaded(path.read_bytes())
        )
        faults = self.folder / "fault_next_new_module"
        if faults.exists() and not faults.read_text():
            faults.write_text(text)  # The first module is spared.
        elif faults.exists() and faults.read_text() != text:
            faults.unlink()
            text = re.sub(r"(= threadIdx\.x;)", r"\1 *(volatile int*)8 = 0;", text)
        return super().cuModuleLoadData(self.compile(text))

    cuGraphInstantiateWithFlags = EmulatedDriver.cuGraphInstantiate

    def cuDeviceGetName(self, name, length, device):
        ctypes.memmove(name, NAME + b"\0", min(length, len(NAME) + 1))
        return (Result.CUDA_SUCCESS,)

    def cuDeviceGetAttribute(self, attribute, device):
        return Result.CUDA_SUCCESS, {75: 8, 76: 6, 16: 10}[attribute]

    def cuGetErrorString(self, error, text):
        _kept.append(super().cuGetErrorString(Result(error))[1])
        text[0] = _kept[-1]
        return (Result.CUDA_SUCCESS,)


def _export(method, result, *arguments):
    is_last = isinstance(result, _Last)
    kinds = [*arguments, POINTER(result.kind)] if is_last else [*([POINTER(result)] if result else []), *arguments]

    def function(*given):
        try:
            status, *values = method(*(given[:-1] if is_last else given[result is not None :]))
        except Exception:  # ctypes would report it, but return anything.
            return Result.CUDA_ERROR_INVALID_VALUE
        if result and values:
            given[-is_last][0] = values[0]
        return status

    _kept.append(ctypes.CFUNCTYPE(c_int, *kinds)(function))
    return ctypes.cast(_kept[-1], ctypes.c_void_p).value


def install(folder):
    driver, compile_cuda = _Driver(folder), nvrtc.compile_cuda
    from tilewright.runtime.cuda import device

    nvrtc.compile_cuda = device.compile_cuda = lambda text, arch: driver.remember(compile_cuda, text, arch)
    from tilewright.runtime.cuda import timing

    timing.FLUSH_BYTES = 1 << 16
    addresses = {name.encode(): _export(getattr(driver, name), *kinds) for name, kinds in _PROTOTYPES.items()}
    _kept.append(ctypes.CFUNCTYPE(ctypes.c_void_p, c_char_p)(addresses.get))
    library = ctypes.CDLL(str(Path(folder, "libcuda.so.1")))
    addresses[b"cuGetProcAddress"] = ctypes.cast(library.cuGetProcAddress_v2, c_void_p).value
    ctypes.c_void_p.in_dll(library, "tw_look_up").value = ctypes.cast(_kept[-1], ctypes.c_void_p).value
