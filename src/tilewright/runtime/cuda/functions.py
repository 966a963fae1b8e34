"""The driver's functions that native code calls, for each entry of `runtime.gpu.device.FUNCTIONS`."""

DRIVER_NAMES = {
    "allocate": "cuMemAllocAsync",
    "release": "cuMemFreeAsync",
    "upload": "cuMemcpyHtoDAsync",
    "download": "cuMemcpyDtoHAsync",
    "copy": "cuMemcpyDtoDAsync",
    "fill": "cuMemsetD8Async",
    "wait": "cuStreamSynchronize",
    "launch": "cuLaunchKernel",
}
