"""What the programs of all GPUs share: kernels and weights that stay on a device, and a run's one native call."""

import ctypes
import threading
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from tilewright.runtime.executable import Executable
from tilewright.runtime.gpu.device import Device
from tilewright.runtime.gpu.session import Session, kernel_table
from tilewright.runtime.program import DeviceCode


class DeviceExecutable(Executable, ABC):
    """A subclass says how arrays reach its device."""

    in_main_memory = False

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        assert self.program.device is not None
        self.device_code: DeviceCode = self.program.device
        self._kernels: dict[Device, ctypes.Array] = {}
        self._weights: dict[Device, tuple[np.ndarray, Any]] = {}
        self._loading = threading.Lock()

    @abstractmethod
    def place_weights(self, device: Any) -> Any:
        """A copy of them on the device that any stream may use at once. It has an `address`."""

    def session(self, device: Device, stream: int) -> Session:
        with self._loading:
            if device not in self._kernels:
                modules = [module for module in self.device_code.modules if module.kernels]
                kernels = [kernel for module in modules for kernel in module.kernels]
                self._kernels[device] = kernel_table(kernels, device.load(modules, self))
            if self._weights.get(device, (None,))[0] is not self.weights:
                self._weights[device] = self.weights, self.place_weights(device)
        session = Session(device, self.program, self._kernels[device], stream)
        session.weights = self._weights[device][1]
        return session

    def queue(
        self, session: Session, arrays: Sequence[Any], profile: np.ndarray | None = None
    ) -> list[tuple[int, tuple[int, ...]]]:
        """Queues a run on arrays that each have an `address`, or are the host's. The session holds the outputs."""
        session.times_launches = profile is not None
        addresses = [a.ctypes.data if isinstance(a, np.ndarray) else a.address for a in (session.weights, *arrays)]
        try:
            return self.call(addresses, [a.shape for a in arrays], profile, session.handle_for(self.abi_version))
        except BaseException:
            session.raise_failure()
            raise
