"""`tvm.testing`. pytest is imported only by what needs it."""

import inspect
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from tilewright.classic.targets import Device, device, enabled

_TARGETS = ("llvm", "cuda")
COLUMNS: dict[int, tuple[Any, int, Sequence[Sequence[Any]], Any]] = {}  # By the id of each fixture of `parameters`.


def assert_allclose(actual: Any, desired: Any, rtol: float = 1e-7, atol: float = 1e-7) -> None:
    actual, desired = np.asarray(actual), np.asarray(desired)
    if actual.shape != desired.shape:
        raise AssertionError(f"the shapes differ: {actual.shape} and {desired.shape}")
    np.testing.assert_allclose(actual, desired, rtol=rtol, atol=atol)


def check_numerical_grads(
    function: Callable[..., Any],
    input_values: Any,
    grad_values: Any,
    function_value: float | None = None,
    delta: float = 1e-3,
    atol: float = 1e-2,
    rtol: float = 0.1,
) -> None:
    """Raises unless each gradient is near the finite differences of the scalar `function`, in the L2 norm.

    Inputs and gradients are lists, matched by position, or dicts of keyword arguments. Each element
    is compared with the nearest of the two one-sided differences and the central one, so that a kink does no harm.
    """
    by_name = isinstance(input_values, Mapping)
    inputs = dict(input_values) if by_name else dict(enumerate(input_values))
    claims = grad_values if isinstance(grad_values, Mapping) else dict(enumerate(grad_values))

    def value_at(point: Mapping[Any, Any]) -> float:
        return float(function(**point) if by_name else function(*point.values()))

    def slope(key: Any, position: tuple[int, ...], step: float) -> float:
        moved = np.array(inputs[key])
        moved[position] += step
        taken = float(moved[position]) - float(np.asarray(inputs[key])[position])  # After rounding.
        return (value_at(inputs | {key: moved}) - base) / (taken or step)

    base = value_at(inputs) if function_value is None else float(function_value)
    for key, claim in claims.items():
        claimed = np.asarray(claim)
        if claimed.shape != np.shape(inputs[key]):
            raise AssertionError(f"input {key!r} has the shape {np.shape(inputs[key])}, its gradient {claimed.shape}")
        if not np.isfinite(claimed).all():
            raise AssertionError(f"the gradient of input {key!r} is not finite: {claimed}")
        found = np.zeros(claimed.shape)
        for position in np.ndindex(claimed.shape):
            ahead, behind = slope(key, position, delta), slope(key, position, -delta)
            estimates = np.array([ahead, behind, (ahead + behind) / 2])
            found[position] = estimates[np.argmin(np.nan_to_num(abs(estimates - claimed[position]), nan=np.inf))]
        distance, allowed = np.linalg.norm(found - claimed), atol * claimed.size**0.5 + rtol * np.linalg.norm(found)
        if not distance <= allowed < np.inf:
            raise AssertionError(
                f"the gradient of input {key!r} is {distance:.4g} from the numerical one, and {allowed:.4g} is allowed"
                f"\ngiven:\n{claimed}\nnumerical:\n{found}"
            )


def enabled_targets() -> list[tuple[str, Device]]:
    return [(target, device(target)) for target in _TARGETS if enabled(target)]


def main() -> None:
    """Runs the tests of the file that calls it."""
    import pytest

    caller = inspect.stack()[1].filename
    sys.exit(pytest.main(["-p", "tilewright.classic.pytest_plugin", caller, *sys.argv[1:]]))


class _Requirement:
    """A decorator that skips a test, with or without parentheses."""

    def __init__(self, what: str, is_met: Callable[[], bool]) -> None:
        self._what, self._is_met = what, is_met

    def marks(self, **level: Any) -> list[Any]:
        del level  # Asking for less support can only skip fewer tests, and pytest shows each skip.
        import pytest

        return [pytest.mark.skipif(not self._is_met(), reason=f"needs {self._what}")]

    def __call__(self, func: Any = None, **level: Any) -> Any:
        return self if func is None else self.marks(**level)[0](func)


requires_llvm = uses_gpu = slow = skip_if_32bit = _Requirement("LLVM", lambda: True)
requires_cuda = requires_gpu = _Requirement("a CUDA device", lambda: enabled("cuda"))
requires_opencl = _Requirement("an OpenCL device", lambda: enabled("opencl"))


def requires_any(name: str) -> _Requirement:
    """A mark that skips. Every other `requires_` mark is for a device or library that Tilewright does not use."""
    return _Requirement(name.removeprefix("requires_"), lambda: False)


def requires_package(*packages: str) -> _Requirement:
    import importlib.util

    return _Requirement(", ".join(packages), lambda: all(map(importlib.util.find_spec, packages)))


def parameter(*values: Any, ids: Any = None, by_dict: Mapping[str, Any] | None = None) -> Any:
    import pytest

    params, ids = (list(by_dict.values()), list(by_dict)) if by_dict else (values, ids)
    return pytest.fixture(params=params, ids=ids, scope="session")(lambda request: request.param)


def parameters(*value_sets: Sequence[Any], ids: Any = None) -> list[Any]:
    """A fixture for each column. The plugin makes a test of each row."""
    fixtures = [fixture(lambda request: request.param) for _ in value_sets[0]]
    COLUMNS.update({id(made): (made, at, value_sets, ids) for at, made in enumerate(fixtures)})
    return fixtures


def fixture(func: Any = None, *, cache_return_value: bool = False) -> Any:
    del cache_return_value  # Calling the function again gives the same value.
    import pytest

    return pytest.fixture if func is None else pytest.fixture(func)


def parametrize_targets(*targets: Any) -> Any:
    import pytest

    if len(targets) == 1 and callable(targets[0]):
        return targets[0]  # The plugin gives every enabled target anyway.
    marked = [
        pytest.param(target, marks=pytest.mark.skipif(not enabled(target), reason=f"needs {target}"))
        for target in targets or _TARGETS
    ]
    return pytest.mark.parametrize("target", marked)


def exclude_targets(*targets: str) -> Any:
    import pytest

    return pytest.mark.exclude_targets(*targets)


def known_failing_targets(*targets: str) -> Any:
    import pytest

    return pytest.mark.known_failing_targets(*targets)
