"""A script that prints, as JSON, what a GPU's driver says of its devices, or why it has none.

It runs in a process of its own, since a driver that has been started does not survive a fork, and a program that only
names a target may still want to fork.
"""

import json
import sys
from typing import Any

Devices = list[dict[str, Any]]


def cuda() -> Devices | str:
    """Only the first that `CUDA_VISIBLE_DEVICES` leaves visible."""
    try:
        from cuda.bindings import driver
    except ImportError:
        return "cuda-bindings is not installed (pip install 'tilewright[cuda]')"

    def ask(function: str, *arguments: object) -> Any:
        status, *results = getattr(driver, function)(*arguments)
        if status != driver.CUresult.CUDA_SUCCESS:
            raise LookupError(f"{function} gave {status.name}")
        return results[0] if results else None

    try:
        ask("cuInit", 0)
        device = ask("cuDeviceGet", 0)
        name = ask("cuDeviceGetName", 128, device).partition(b"\0")[0].decode()
        major, minor, processors = (
            ask("cuDeviceGetAttribute", getattr(driver.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{item}"), device)
            for item in ("COMPUTE_CAPABILITY_MAJOR", "COMPUTE_CAPABILITY_MINOR", "MULTIPROCESSOR_COUNT")
        )
    except LookupError as error:
        return f"the NVIDIA driver sees no GPU ({error})"
    except RuntimeError:
        return "no NVIDIA driver is installed"
    return [{"name": name, "arch": f"sm_{major}{minor}", "processors": processors}]


def opencl() -> Devices | str:
    try:
        import pyopencl as cl
    except ImportError:
        return "pyopencl is not installed (pip install 'tilewright[opencl]')"
    try:
        platforms = cl.get_platforms()
    except cl.Error:
        platforms = []
    found = [
        {
            "place": [platform_number, device_number],
            "name": device.name.strip(),
            "vendor": device.vendor,
            "is_gpu": bool(device.type & cl.device_type.GPU),
            "processors": device.max_compute_units,
            "megahertz": device.max_clock_frequency,
            "shared_bytes": device.local_mem_size,
            "max_threads": device.max_work_group_size,
            "max_block": device.max_work_item_sizes[:3],
            "has_float64": "cl_khr_fp64" in device.extensions.split(),
        }
        for platform_number, platform in enumerate(platforms)
        for device_number, device in enumerate(platform.get_devices())
    ]
    return found or (
        "no OpenCL driver has a device here; install your GPU's (on Debian or Ubuntu: intel-opencl-icd, "
        "mesa-opencl-icd or nvidia-opencl-icd), or pocl-opencl-icd to run on the CPU"
    )


if __name__ == "__main__":
    print(json.dumps({"cuda": cuda, "opencl": opencl}[sys.argv[1]]()))
