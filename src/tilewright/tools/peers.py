"""What runs inside each process of a benchmark: one runtime, holding one model."""

import resource
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np

Runner = Callable[[dict[str, np.ndarray]], list[np.ndarray]]


def _tilewright(path: str, threads: int) -> Runner:
    from tilewright.runtime.model import load

    return load(path, threads=threads).run


def _onnxruntime(path: str, threads: int) -> Runner:
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.inter_op_num_threads, options.log_severity_level = threads, 1, 3
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    return lambda feed: session.run(None, feed)


def _openvino(path: str, threads: int, precision: str = "float32") -> Runner:
    # Its converter reports usage over the network on import, and is not needed to read ONNX.
    blocked: dict[str, Any] = {"openvino.tools.ovc": None, "openvino_telemetry": None}
    sys.modules.update(blocked)
    import openvino

    # Unasked, it would compute in bfloat16 wherever the CPU can.
    hint = {"float32": "f32", "float16": "f16", "bfloat16": "bf16"}[precision]
    settings = {"INFERENCE_NUM_THREADS": threads, "INFERENCE_PRECISION_HINT": hint, "PERFORMANCE_HINT": "LATENCY"}
    request = openvino.Core().compile_model(path, "CPU", settings).create_infer_request()
    return lambda feed: list(request.infer(feed, share_inputs=True, share_outputs=True).to_tuple())


RUNTIMES = {"tilewright": _tilewright, "onnxruntime": _onnxruntime, "openvino": _openvino}


class RuntimeRunner:
    def open(
        self, runtime: str, path: str, threads: int, feed: dict[str, np.ndarray], precision: str = "float32"
    ) -> list[np.ndarray]:
        """Only OpenVINO takes `precision`: a compiled model has its own, and ONNX Runtime has no such option."""
        self._run = _openvino(path, threads, precision) if runtime == "openvino" else RUNTIMES[runtime](path, threads)
        self._feed = feed
        return self._run(feed)

    def turn(self, seconds: float) -> tuple[list[float], float]:
        """The time of each run after one to warm up, and the CPU time that a run takes."""
        self._run(self._feed)
        times: list[float] = []
        cpu = time.process_time()
        while sum(times) < seconds:
            start = time.perf_counter()
            self._run(self._feed)
            times.append(time.perf_counter() - start)
        return times, (time.process_time() - cpu) / len(times)

    def peak_memory(self) -> int:
        try:
            with open("/proc/self/status") as status:  # getrusage would count the parent's peak as well.
                return next(int(line.split()[1]) * 1024 for line in status if line.startswith("VmHWM"))
        except OSError:
            return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
