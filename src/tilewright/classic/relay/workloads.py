"""`relay.testing`: classifiers with seeded random weights, from the input "data" to probabilities."""

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tilewright.classic.errors import ClassicValueError, UnsupportedError
from tilewright.classic.relay.models import IRModule, Params, with_params
from tilewright.frontends.zoo import Network

Workload = tuple[IRModule, Params]
_RESNETS = {18: (2, 2, 2, 2), 34: (3, 4, 6, 3), 50: (3, 4, 6, 3), 101: (3, 4, 23, 3), 152: (3, 8, 36, 3)}
_VGGS = {11: (1, 1, 2, 2, 2), 13: (2, 2, 2, 2, 2), 16: (2, 2, 3, 3, 3), 19: (2, 2, 4, 4, 4)}
# The squeezed width of each fire module, with 0 for a pool.
_SQUEEZENETS = {"1.0": (0, 16, 16, 32, 0, 32, 48, 48, 64, 0, 64), "1.1": (0, 16, 16, 0, 32, 32, 0, 48, 48, 64, 64)}
_SMALL_IMAGE = 32


def _one_of(table: Mapping[Any, Any], key: Any, what: str) -> Any:
    if key not in table:
        raise ClassicValueError(f"{what} is one of {', '.join(map(repr, table))}, not {key!r}")
    return table[key]


def _workload(
    scores: Callable[[Network, str], str],
    batch: int,
    image: Sequence[int],
    classes: int,
    dtype: str,
    layout: str = "NCHW",
) -> Workload:
    if dtype != "float32" or layout not in ("NCHW", "NHWC"):
        raise UnsupportedError(f"a test workload in {dtype} and {layout}", "use float32, and NCHW or NHWC")
    net = Network()
    x = net.input("data", [batch, *image])
    if layout == "NHWC":
        x = net.op("Transpose", x, perm=[0, 3, 1, 2])
        net.channels[x] = image[-1]
    return with_params(net.finish(net.op("Softmax", scores(net, x)), [batch, classes]))


def _layer(net: Network, x: str, *args: Any, **kwargs: Any) -> str:
    return net.op("Relu", net.conv(x, *args, **kwargs))


def _joined(net: Network, *branches: str) -> str:
    result = net.op("Concat", *branches, axis=1)
    net.channels[result] = sum(net.channels[branch] for branch in branches)
    return result


def _halved(net: Network, x: str, side: int = 3) -> str:
    return net.op("MaxPool", x, kernel_shape=[side] * 2, strides=[2, 2])


def _perceptron(net: Network, x: str, widths: Sequence[int]) -> str:
    x = net.dense(net.op("Flatten", x), *widths[:2])
    for inputs, outputs in itertools.pairwise(widths[1:]):
        x = net.dense(net.op("Relu", x), inputs, outputs)
    return x


def mlp(batch_size: int, num_classes: int = 10, image_shape: Any = (1, 28, 28), dtype: str = "float32") -> Workload:
    widths = math.prod(image_shape), 128, 64, num_classes
    return _workload(lambda net, x: _perceptron(net, x, widths), batch_size, image_shape, num_classes, dtype)


def resnet(
    batch_size: int = 1,
    num_classes: int = 1000,
    num_layers: int = 18,
    image_shape: Any = (3, 224, 224),
    layout: str = "NCHW",
    dtype: str = "float32",
) -> Workload:
    """Small images get a lighter first layer, and may have 6n + 2 layers in three levels."""
    is_small = image_shape[1] <= _SMALL_IMAGE

    def scores(net: Network, x: str) -> str:
        if is_small and num_layers not in _RESNETS and num_layers % 6 == 2:
            return net.scores(net.residual_levels(_layer(net, x, 16, 3), [num_layers // 6] * 3, False, 16), num_classes)
        depths = _one_of(_RESNETS, num_layers, "num_layers")
        x = _layer(net, x, 64, 3) if is_small else net.resnet_stem(x)
        return net.scores(net.residual_levels(x, depths, bottlenecks=num_layers >= 50), num_classes)

    return _workload(scores, batch_size, image_shape, num_classes, dtype, layout)


def mobilenet(
    batch_size: int = 1,
    num_classes: int = 1000,
    image_shape: Any = (3, 224, 224),
    dtype: str = "float32",
    layout: str = "NCHW",
) -> Workload:
    def scores(net: Network, x: str) -> str:
        x = _layer(net, x, 32, 3, 2)
        for filters in (64, 128, 128, 256, 256, *[512] * 6, 1024, 1024):
            channels = net.channels[x]
            x = _layer(net, _layer(net, x, channels, 3, 2 if 64 < filters != channels else 1, channels), filters)
        return net.scores(x, num_classes)

    return _workload(scores, batch_size, image_shape, num_classes, dtype, layout)


def vgg(
    batch_size: int,
    num_classes: int = 1000,
    image_shape: Any = (3, 224, 224),
    dtype: str = "float32",
    num_layers: int = 11,
    batch_norm: bool = False,
) -> Workload:
    """A VGG network. The normalisation is always there, folded into the weights."""
    del batch_norm  # Folded, it gives the same layers.

    def scores(net: Network, x: str) -> str:
        for depth, filters in zip(_one_of(_VGGS, num_layers, "num_layers"), (64, 128, 256, 512, 512), strict=True):
            for _ in range(depth):
                x = _layer(net, x, filters, 3)
            x = _halved(net, x, 2)
        return _perceptron(net, x, (512 * (image_shape[1] // 32) * (image_shape[2] // 32), 4096, 4096, num_classes))

    return _workload(scores, batch_size, image_shape, num_classes, dtype)


def squeezenet(
    batch_size: int = 1,
    num_classes: int = 1000,
    version: str = "1.0",
    image_shape: Any = (3, 224, 224),
    dtype: str = "float32",
) -> Workload:
    def scores(net: Network, x: str) -> str:
        x = _layer(net, x, *((96, 7) if version == "1.0" else (64, 3)), stride=2)
        for width in _one_of(_SQUEEZENETS, version, "version"):
            x = _layer(net, x, width) if width else _halved(net, x)
            x = _joined(net, _layer(net, x, 4 * width), _layer(net, x, 4 * width, 3)) if width else x
        return net.op("Flatten", net.op("GlobalAveragePool", _layer(net, x, num_classes)))

    return _workload(scores, batch_size, image_shape, num_classes, dtype)


def inception_v3(
    batch_size: int = 1, num_classes: int = 1000, image_shape: Any = (3, 299, 299), dtype: str = "float32"
) -> Workload:
    def scores(net: Network, x: str) -> str:
        def chain(y: str, *layers: tuple[int, Any]) -> str:
            for filters, kernel in layers:
                y = _layer(net, y, filters, kernel)
            return y

        def shrunk(y: str, filters: int, stride: int = 2) -> str:
            return _layer(net, y, filters, 3, stride, padded=False)

        def pooled(y: str, filters: int) -> str:
            return _layer(
                net, net.op("AveragePool", y, kernel_shape=[3, 3], pads=[1] * 4, count_include_pad=1), filters
            )

        x = _halved(net, chain(shrunk(shrunk(x, 32), 32, 1), (64, 3)))
        x = _halved(net, shrunk(chain(x, (80, 1)), 192, 1))
        for filters in (32, 64, 64):
            wide, deep = chain(x, (48, 1), (64, 5)), chain(x, (64, 1), (96, 3), (96, 3))
            x = _joined(net, chain(x, (64, 1)), wide, deep, pooled(x, filters))
        x = _joined(net, shrunk(x, 384), shrunk(chain(x, (64, 1), (96, 3)), 96), _halved(net, x))
        row, column = (1, 7), (7, 1)
        for n in (128, 160, 160, 192):
            wide = chain(x, (n, 1), (n, row), (192, column))
            deep = chain(x, (n, 1), (n, column), (n, row), (n, column), (192, row))
            x = _joined(net, chain(x, (192, 1)), wide, deep, pooled(x, 192))
        deep = chain(x, (192, 1), (192, row), (192, column))
        x = _joined(net, shrunk(chain(x, (192, 1)), 320), shrunk(deep, 192), _halved(net, x))
        for _ in range(2):
            stems = chain(x, (384, 1)), chain(x, (448, 1), (384, 3))
            forks = [chain(stem, (384, kernel)) for stem in stems for kernel in ((1, 3), (3, 1))]
            x = _joined(net, chain(x, (320, 1)), *forks, pooled(x, 192))
        return net.scores(x, num_classes)

    return _workload(scores, batch_size, image_shape, num_classes, dtype)
