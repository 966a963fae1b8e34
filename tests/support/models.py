"""Small ONNX models for tests, and ONNX Runtime as their reference."""

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper, parser

import tilewright as tw
from support.kernels import assert_close, random_array
from tilewright.driver.assemble import assemble
from tilewright.driver.options import Options
from tilewright.driver.plan import plan_for


def parse(text, opset=18, **weights):
    """A model from ONNX's text syntax, less the graph's name, with `weights` as initializers."""
    model = parser.parse_model(f'<ir_version: 9, opset_import: ["": {opset}]> model {text}')
    model.graph.initializer.extend(numpy_helper.from_array(np.asarray(value), name) for name, value in weights.items())
    return model


def reference_session(model):
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def reference(model, feed):
    return reference_session(model).run(None, feed)


def random_feed(model, rng, **sizes):
    return {
        info.name: random_array(
            rng,
            [sizes[dim.dim_param] if dim.dim_param else dim.dim_value for dim in info.type.tensor_type.shape.dim],
            helper.tensor_dtype_to_np_dtype(info.type.tensor_type.elem_type).name,
        )
        for info in model.graph.input
    }


def assert_matches(model, feed, compiled=None, tolerance=3e-5, **options):
    compiled = compiled or tw.compile(model, **options)
    for result, expected in zip(compiled.run(feed), reference(model, feed), strict=True):
        assert result.dtype == expected.dtype
        assert_close(result, expected, tolerance)
    return compiled


def with_variant(source, variant, **options):
    plan = plan_for(source, Options.parse(threads=2, **options))
    assert any(variant in task.variants for task in plan.tasks)
    chosen = {task: task.default_of(variant) if variant in task.variants else task.default for task in plan.tasks}
    return assemble(plan, {task: (candidate, "default") for task, candidate in chosen.items()})


class Net:
    """Builds a convolutional network. `shapes` tracks the channels of each value."""

    def __init__(self, rng, shape):
        self.rng, self.graph = rng, onnx.GraphProto(name="net")
        self.graph.input.append(helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, shape))
        self.channels = {"x": shape[1]}

    def constant(self, array):
        self.graph.initializer.append(numpy_helper.from_array(np.asarray(array), f"w{len(self.graph.initializer)}"))
        return self.graph.initializer[-1].name

    def random(self, *shape, scale=1.0):
        return self.constant(random_array(self.rng, shape) * np.float32(scale))

    def op(self, kind, *inputs, channels=None, **attributes):
        name = f"{kind}{len(self.graph.node)}"
        self.graph.node.append(helper.make_node(kind, inputs, [name], name, **attributes))
        self.channels[name] = channels or self.channels.get(inputs[0])
        return name

    def conv(self, x, filters, kernel=3, group=1, dilation=1, **attributes):
        depth = self.channels[x] // group
        weights = self.random(filters, depth, kernel, kernel, scale=(depth * kernel * kernel) ** -0.5)
        attributes = {"pads": [kernel // 2 * dilation] * 4, "dilations": [dilation] * 2} | attributes
        return self.op("Conv", x, weights, self.random(filters), channels=filters, group=group, **attributes)

    def batch_norm(self, x):
        scale, bias, mean = (self.random(self.channels[x]) for _ in range(3))
        return self.op(
            "BatchNormalization",
            x,
            scale,
            bias,
            mean,
            self.constant(self.rng.uniform(0.5, 2, self.channels[x]).astype("f")),
        )

    def model(self, *outputs):
        self.graph.output.extend(helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None) for name in outputs)
        return helper.make_model(self.graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=9)


def small_classifier(rng, batch=1):
    net = Net(rng, [batch, 3, 16, 16])
    x = net.op("Relu", net.batch_norm(net.conv("x", 16, strides=[2, 2])))
    for _ in range(2):
        x = net.op("Relu", net.op("Add", net.batch_norm(net.conv(x, 16)), x))
    features = net.op("Flatten", net.op("GlobalAveragePool", x))
    return net.model(net.op("Gemm", features, net.random(10, 16), net.random(10), transB=1))


def branching_network(rng, symbolic):
    """Random layers, each fed by any earlier one of the same size."""
    net = Net(rng, ["n", 8, "h", "w"] if symbolic else [int(rng.integers(1, 3)), 8, 9, 14])
    pool = ["x"]

    def pick(items):
        return items[rng.integers(len(items))]

    def residual(x):
        return net.op("Add", net.conv(x, net.channels[x], pick([1, 3])), x)

    def through_a_view(x):
        flat = net.op("Reshape", x, net.constant([0, 0, -1]))
        return net.op("Reshape", net.op("Softmax", flat, axis=pick([1, 2])), net.op("Shape", x))

    layers = [
        lambda x: net.op("Relu", net.batch_norm(net.conv(x, pick([8, 12, 20])))),
        lambda x: net.conv(x, pick([8, 24]), dilation=2),
        lambda x: net.conv(x, net.channels[x] * pick([1, 2]), pick([3, 5]), group=net.channels[x]),
        lambda x: net.conv(x, 16, pick([1, 3]), group=pick([2, 4])),
        lambda x: net.conv(net.op("Relu", net.conv(net.op("Tanh", net.conv(x, 48, 1)), 48, group=48)), 8, 1),
        lambda x: net.op("Mul", net.op("Relu", net.conv(x, 12, 1)), net.random(1)),
        lambda x: net.op(pick(["MaxPool", "AveragePool"]), x, kernel_shape=[3, 3], pads=[1] * 4),
        lambda x: net.op("Concat", x, other := pick(pool), axis=1, channels=net.channels[x] + net.channels[other]),
        lambda x: net.op("Mul", x, net.op("Sigmoid", net.conv(net.op("GlobalAveragePool", x), net.channels[x], 1))),
        residual,
        through_a_view,
    ]
    for _ in range(5):
        pool.append(pick(layers)(pick(pool[-2:])))
    up = net.op(
        "ConvTranspose", pool[-1], net.random(net.channels[pool[-1]], 4, 3, 3), strides=[2, 2], pads=[1, 0, 0, 1]
    )
    return net.model(net.conv(pool[-2], 8, strides=[2, 2]), up)
