"""A small valid use of each operator, whose sizes tests can open and vary."""

from dataclasses import dataclass

import numpy as np
from onnx import ModelProto, numpy_helper, parser

_TYPES = {"f": "float", "l": "int64", "i": "int32", "u": "uint8", "s": "int8", "b": "bool"}


@dataclass(frozen=True)
class Use:
    """`body` is in ONNX's text syntax, with "ms." for com.microsoft, and computes `y` and perhaps `z`.

    An operand is a constant, or an input such as "f 2 3!": a type's letter and sizes, of which "!" marks the fixed.
    """

    body: str
    operands: dict
    opset: int

    @property
    def inputs(self):
        return {name: text.split() for name, text in self.operands.items() if isinstance(text, str)}

    @property
    def open_sizes(self):
        return {
            f"{name}_{dim}": int(size)
            for name, (_, *sizes) in self.inputs.items()
            for dim, size in enumerate(sizes)
            if not size.endswith("!")
        }

    def shapes(self, sizes):
        """Those of the inputs, with the open dimensions from `sizes` or else by name."""
        return {
            name: [
                int(n[:-1]) if n.endswith("!") else sizes.get(f"{name}_{dim}", f"{name}_{dim}")
                for dim, n in enumerate(shape)
            ]
            for name, (_, *shape) in self.inputs.items()
        }

    def model(self) -> ModelProto:
        shapes = {name: f"[{', '.join(map(str, shape))}]" if shape else "" for name, shape in self.shapes({}).items()}
        inputs = ", ".join(f"{_TYPES[kind]}{shapes[name]} {name}" for name, (kind, *_) in self.inputs.items())
        body = self.body.replace("ms.", "com.microsoft.").replace(";", "\n")
        opsets = f'["": {self.opset}, "com.microsoft": 1]'
        model = parser.parse_model(f"<ir_version: 10, opset_import: {opsets}> use ({inputs}) => () {{ {body} }}")
        for name in (name for node in model.graph.node for name in node.output if name in ("y", "z")):
            model.graph.output.add(name=name)
        for name, value in self.operands.items():
            if not isinstance(value, str):
                array = np.asarray(value)
                array = array.astype("float32") if array.dtype == float else array
                model.graph.initializer.append(numpy_helper.from_array(array, name))
        return model

    def feed(self, sizes, rng):
        """Wide integers are 0 or 1, so that most are valid indices."""
        draw = {
            "f": lambda shape: rng.uniform(-1, 2, shape).astype("float32"),
            "l": lambda shape: rng.integers(0, 2, shape, "int64"),
            "i": lambda shape: rng.integers(0, 2, shape, "int32"),
            "u": lambda shape: rng.integers(0, 100, shape, "uint8"),
            "s": lambda shape: rng.integers(-50, 50, shape, "int8"),
            "b": lambda shape: rng.integers(0, 2, shape, "bool"),
        }
        return {name: np.asarray(draw[self.inputs[name][0]](shape)) for name, shape in self.shapes(sizes).items()}


def use(body, opset=21, **operands):
    return Use(body, operands, opset)


def call(text, opset=21, **operands):
    """One node, which takes the operands in order. A name that starts with "_" is an input left out."""
    names = ", ".join('""' if name.startswith("_") else name for name in operands)
    given = {name: value for name, value in operands.items() if not name.startswith("_")}
    return Use(f"{text if text.startswith('y,') else 'y = ' + text}({names})", given, opset)


def _weights(*shape, dtype="float32"):
    return (np.random.default_rng(0).uniform(-1, 1, shape) * (1 if dtype == "float32" else 50)).astype(dtype)


def _quantized(name, operand, zero=np.uint8(3)):  # noqa: B008
    return {name: operand, f"{name}_scale": 0.125, f"{name}_zero": zero}


_RESULT = {"scale": 0.5, "zero": np.uint8(9)}
_IMAGE, _END = "f 2 3 5 6", 2**63 - 1
_SIGNED = np.int8(1)

TABLE = {
    # Elementwise
    "add": call("Add", a="f 2 3", b="f 2 3"),
    "add-fixed": call("Add", a="f 2 3", b=_weights(3)),
    "where": call("Where", c="b 3", a="f 2 3", b="f 2 1"),
    "sum": call("Sum", a="f 3", b="f 3", c="f 3"),
    "pow": call("Pow", a="f 3", b=[2.0]),
    "mod": call("Mod<fmod=1>", a="f 3", b="f 3"),
    "shift": call('BitShift<direction="LEFT">', a="u 3", b="u 3"),
    "clip": call("Clip", x="f 3", low=0.0, high="f 1"),
    "sliced-table": use(
        "n = Shape(x); t = Slice(table, start, n); y = Add(x, t)", x="f 3", table=_weights(3), start=[0]
    ),
    # Windows
    "classifier": use(
        "c = Conv(x, w); r = Relu(c); p = GlobalAveragePool(r); f = Flatten(p); y = Gemm(f, g, b)",
        x="f 1! 3! 7 7",
        w=_weights(4, 3, 7, 7),
        g=_weights(4, 2),
        b=_weights(2),
    ),
    "conv": call(
        "Conv<kernel_shape=[3], strides=[2], dilations=[2], pads=[1, 0], group=2>", x="f 2 4 6", w="f 6 2 3", b="f 6"
    ),
    "conv-same": call('Conv<auto_pad="SAME_LOWER", strides=[2]>', x="f 2 3 5", w=_weights(2, 3, 3)),
    "conv-winograd": call("Conv", x="f 1 16 4 4", w=_weights(16, 16, 3, 3)),
    "conv-transpose": call(
        "ConvTranspose<strides=[2], pads=[2, 2], kernel_shape=[3]>", x="f 2 3 4", w="f 3 2 3", b="f 2"
    ),
    "conv-transpose-same": call('ConvTranspose<strides=[3], auto_pad="SAME_UPPER">', x="f 2 3 4", w=_weights(3, 2, 2)),
    "conv-transpose-shaped": call("ConvTranspose<strides=[2], output_shape=[8]>", x="f 2 3 4", w=_weights(3, 2, 3)),
    "deform-conv": call("DeformConv", x="f 1 2 4 4", w=_weights(2, 2, 3, 3), offsets="f 1 18 2 2"),
    "max-pool": call("y, z = MaxPool<kernel_shape=[4], strides=[2]>", x="f 2 3 5"),
    "max-pool-ceil": call("MaxPool<kernel_shape=[5], strides=[2], pads=[1, 0], ceil_mode=1>", x="f 2 3 6"),
    "average-pool": call(
        "AveragePool<kernel_shape=[3], strides=[2], pads=[1, 1], ceil_mode=1, count_include_pad=1>", x="f 2 3 4"
    ),
    "lp-pool": call("LpPool<kernel_shape=[4]>", x="f 2 3 5"),
    "global-max-pool": call("GlobalMaxPool", x="f 2 3 4"),
    "max-unpool": call("MaxUnpool<kernel_shape=[2], strides=[3]>", x="f 1 1 2", at=np.array([[[1, 3]]])),
    "col2im": call("Col2Im", x="f 2 8 6", image=[3, 4], block=[2, 2]),
    "col2im-open": use("s = Shape(like); y = Col2Im(x, s, block)", x="f 1! 9! 2", like="f 3 4", block=[3, 3]),
    # Products
    "matmul": call("MatMul", a="f 2 3 4", b="f 2 4 5"),
    "gemm": call("Gemm<transB=1>", a="f 2 3", b="f 4 3", c="f 4"),
    "einsum": call('Einsum<equation="ij,jk->ik">', a="f 2 3", b="f 3 4"),
    "einsum-diagonal": call('Einsum<equation="ii->i">', a="f 3 3"),
    "det": call("Det", x="f 2 3 3"),
    # Normalisations and reductions
    "batch-norm": call("BatchNormalization", x="f 2 3 4", g="f 3", b="f 3", m="f 3", v=[1.0, 2.0, 3.0]),
    "layer-norm": call("y, z = LayerNormalization", x="f 2 3", g="f 3", b="f 3"),
    "instance-norm": call("InstanceNormalization", x="f 2 3 4", g="f 3", b="f 3"),
    "group-norm": call("GroupNormalization<num_groups=2>", x="f 2 4 3", g="f 4", b="f 4"),
    "lp-norm": call("LpNormalization", x="f 2 3"),
    "lrn": call("LRN<size=3>", x="f 2 3 4"),
    "rms-norm": call("SimplifiedLayerNormalization", x="f 2 3", g="f 3"),
    "reduce-mean": call("ReduceMean", x="f 2 3", axes=[1]),
    "reduce-max": call("ReduceMax", x="f 2 3"),
    "reduce-any-axis": call("ReduceLogSumExp<keepdims=0>", x="f 2 3", axes="l 1!"),
    "arg-max": call("ArgMax<axis=1>", x="f 2 3"),
    "softmax": call("Softmax", x="f 2 3"),
    "log-softmax": call("LogSoftmax", 11, x="f 2 3 4"),
    "log-of-sum": use("e = Exp(x); s = ReduceSum(e, axes); y = Log(s)", x="f 2 3", axes=[1]),
    "hardmax": call("Hardmax", x="f 2 3"),
    "cumsum": call("CumSum<reverse=1>", x="f 2 3", axis=1),
    # Shapes
    "constant-of-shape": use("s = Shape(x); t = Sub(s, two); y = ConstantOfShape(t); z = Size(x)", x="f 3", two=[2]),
    "range": use("n = Size(a); m = Size(b); y = Range(two, n, m)", a="f 7", b="f 2", two=2),
    "eye": call("EyeLike<k=1>", x="f 2 3"),
    "trilu": call("Trilu", x="f 2 3"),
    "reshape": call("Reshape", x="f 2 6", shape=[-1, 4]),
    "reshape-copying": call("Reshape", x="f 2 3 4", shape=[0, -1]),
    "reshape-like": use("s = Shape(like); y = Reshape<allowzero=1>(x, s)", x="f 2 6", like="f 3 4"),
    "reshape-computed": use(
        "n = Shape(like); s = Concat<axis=0>(n, rest); y = Reshape(x, s)", x="f 2 6", like="f 3", rest=[-1]
    ),
    "flatten": call("Flatten", x="f 2 3 4"),
    "squeeze": call("Squeeze", x="f 2 1", axes=[1]),
    "squeeze-all": call("Squeeze", x="f 2 1 3"),
    "unsqueeze": call("Unsqueeze", x="f 2 3", axes=[1]),
    "transpose": call("Transpose", x="f 2 3"),
    "expand": use("s = Shape(like); y = Expand(x, s)", x="f 1 3", like="f 2 3"),
    "tile": use("s = Shape(like); y = Tile(x, s)", x="f 2 3", like="f 2 2"),
    "concat": call("Concat<axis=1>", a="f 2 3", b="f 2 4"),
    "concat-empty-vector": call("Concat<axis=1>", a="f 0", b="f 2 4"),
    "slice": call("Slice", x="f 5 6", starts=[2, -3], ends=[-1, _END], axes=[0, 1], steps=[2, 1]),
    "slice-backward": call("Slice", x="f 5 6", starts=[-1, 3], ends=[-_END, -5], axes=[0, 1], steps=[-1, -2]),
    "split": call("y, z = Split", x="f 5", parts=[2, 3]),
    "split-evenly": call("y, a, b, z = Split<num_outputs=4>", x="f 6"),
    "pad-cropping": call("Pad", x="f 4 5", pads=[-2, 1, -1, -3]),
    **{
        f"pad-{mode}": call(f'Pad<mode="{mode}">', x="f 3 4", pads=[0, 2, 0, -1])
        for mode in ("edge", "reflect", "wrap")
    },
    "depth-to-space": call("DepthToSpace<blocksize=2>", x="f 1 8 2 3"),
    "space-to-depth": call("SpaceToDepth<blocksize=2>", x="f 1 3 2 4"),
    # Indexing
    "gather": call("Gather", x="f 3 4", at="l 2"),
    "gather-constant": call("Gather", x="f 3 4", at=-3),
    "gather-elements": call("GatherElements", x="f 3 4", at="l 2 4"),
    "gather-nd": call("GatherND<batch_dims=1>", x="f 2 3 4", at="l 2 1!"),
    "scatter-elements": call('ScatterElements<reduction="add">', x="f 3 4", at="l 2 4", new="f 2 4"),
    "scatter-nd": call('ScatterND<reduction="add">', x="f 3 4", at="l 2 1!", new="f 2 4"),
    "tensor-scatter": call("TensorScatter", 24, x="f 2 5 3", new="f 2 4 3", at="l 2"),
    "tensor-scatter-circular": call('TensorScatter<mode="circular">', 24, x="f 2 5 3", new="f 2 4 3", at="l 2"),
    "one-hot": call("OneHot", at="l 3", depth=4, values="f 2"),
    "non-zero": call("NonZero", x="b 2 3"),
    "compress": call("Compress<axis=0>", x="f 4 2", keep="b 4"),
    "top-k": call("y, z = TopK", x="f 2 4", k=[3]),
    "suppression": call("NonMaxSuppression", boxes="f 2 5 4", scores="f 2 3 5", most=[2], overlap=[0.5]),
    "reverse-sequence": call("ReverseSequence", x="f 3 2", lengths="l 2"),
    "unique": call("y, z = Unique<axis=0>", x="l 4 2"),
    # Images and signals
    "resize-scales": call("Resize", x="f 4 5", _roi=None, scales=[0.6, 2.0]),
    "resize-sizes": call('Resize<mode="linear">', x="f 4 5", _roi=None, _scales=None, sizes=[3, 5]),
    "resize-antialias": call('Resize<mode="cubic", antialias=1>', x="f 4", _roi=None, _scales=None, sizes=[3]),
    "resize-for-nn": call(
        'Resize<coordinate_transformation_mode="tf_half_pixel_for_nn", nearest_mode="ceil">',
        11,
        x="f 4",
        roi=np.zeros(0),
        scales=np.zeros(0),
        sizes=[3],
    ),
    "resize-like": use('s = Shape(like); y = Resize(x, "", "", s)', x="f 4", like="f 3"),
    "resize-opset-10": call("Resize", 10, x="f 4 5", scales=[0.6, 1.5]),
    "roi-align": call("RoiAlign", x=_IMAGE, boxes="f 7 4", images="l 7"),
    "grid-sample": call('GridSample<padding_mode="reflection">', x=_IMAGE, grid="f 2 3 4 2"),
    "dft": call("DFT<onesided=1>", x="f 2 4 1"),
    "dft-inverse": call("DFT<inverse=1>", x="f 2 4 2", length=3),
    "stft": call("STFT", x="f 2 9 1", step=2, window="f 4"),
    "mel": use(
        "n = Size(x); y = MelWeightMatrix(two, n, rate, low, high)", x="f 8", two=2, rate=8000, low=0.0, high=4000.0
    ),
    # Recurrence, control flow and sequences
    "rnn": call("y, z = RNN<hidden_size=4>", x="f 3 2 5", w="f 1 4 5", r="f 1 4 4", b="f 1 8"),
    "gru": call(
        'y, z = GRU<direction="reverse">', x="f 3 2 5", w=_weights(1, 6, 5), r=_weights(1, 6, 2), _b=None, n="i 2"
    ),
    "lstm": call(
        "y, z = LSTM",
        x="f 3 2 5",
        w=_weights(1, 16, 5),
        r=_weights(1, 16, 4),
        _b=None,
        _n=None,
        h="f 1 2 4",
        c="f 1 2 4",
    ),
    "if": use(
        "n = Size(x); c = Less(n, three); y = If(c) <then_branch = a () => (p) { p = Add(x, w) },"
        " else_branch = b () => (q) { q = Concat<axis=0>(x, x) }>",
        x="f 2",
        w="f 2",
        three=3,
    ),
    "loop": use(
        'n = Size(times); y, z = Loop(n, "", x) <body = b (i, c, s) => (c, t, u) { t = Add(s, w); u = Neg(w) }>',
        times="f 2",
        x="f 3",
        w="f 3",
    ),
    "scan": call(
        "y, z = Scan<num_scan_inputs=2, body = g (s, p, q) => (t, u) { t = Add(s, p); u = Neg(q) }>",
        x="f 3",
        a="f 2 3",
        b="f 2",
    ),
    "sequence-split": use(
        "s = SplitToSequence(x, two); y = SequenceAt(s, one); z = SequenceLength(s)", x="f 5 3", two=2, one=1
    ),
    "sequence-parts": use("s = SplitToSequence(x, parts); y = ConcatFromSequence<axis=1>(s)", x="f 4 3", parts=[2, 2]),
    "sequence-edit": use(
        "s = SplitToSequence(x); t = SequenceErase(s, one); u = SequenceInsert(t, row);"
        "y = ConcatFromSequence<axis=0>(u)",
        x="f 3 2",
        row="f 1 2",
        one=1,
    ),
    "sequence-stack": use(
        "s = SequenceConstruct(a, b); y = ConcatFromSequence<axis=0, new_axis=1>(s)", a="f 3", b="f 3"
    ),
    # Operators that ONNX defines by others
    "standard-attention": call("Attention<is_causal=1>", 23, q="f 1 4 3 2", k="f 1 2 5 2", v="f 1 2 5 2"),
    "standard-rotary": call("RotaryEmbedding", 23, x="f 2 1 3 4", cos="f 5 2", sin="f 5 2", at="l 2 3"),
    "standard-rms-norm": call("RMSNormalization", 23, x="f 2 3", g="f 3"),
    "centre-crop": call("CenterCropPad", x="f 5 2", shape=[3, 4]),
    "mean-variance": call("MeanVarianceNormalization<axes=[1]>", x="f 2 3"),
    "likelihood": call("NegativeLogLikelihoodLoss", x="f 3 4", targets="l 3"),
    # Quantised
    "quantize": call("QuantizeLinear", x="f 2 3", scale=[0.5, 0.25, 0.125]),
    "dequantize": call("DequantizeLinear", x="u 2 3", scale="f 3", zero="u 3"),
    "dequantize-blocks": call("DequantizeLinear<block_size=2>", x="s 3 4", scale="f 3 2"),
    "dynamic-quantize": call("y, z = DynamicQuantizeLinear", x="f 2 3"),
    "matmul-integer": call("MatMulInteger", a="u 2 3", b="s 3 4", p=np.uint8(3), q=_SIGNED),
    "conv-integer": call("ConvInteger", x="u 2 3 5", w=_weights(2, 3, 4, dtype="int8"), p=np.uint8(3), q=_SIGNED),
    "qlinear-matmul": call("QLinearMatMul", **_quantized("a", "u 2 3"), **_quantized("b", "u 3 4"), **_RESULT),
    "qlinear-conv": call(
        "QLinearConv",
        **_quantized("x", "u 2 3 5"),
        **_quantized("w", _weights(2, 3, 4, dtype="int8"), _SIGNED),
        **_RESULT,
    ),
    "qdq-conv": use(
        "a = DequantizeLinear(x, s); b = DequantizeLinear(w, s); c = Conv(a, b); y = MaxPool<kernel_shape=[2]>(c)",
        x="u 2 3 5",
        w=_weights(2, 3, 4, dtype="int8"),
        s=0.125,
    ),
    "qlinear-add": call("ms.QLinearAdd", **_quantized("a", "u 2 3"), **_quantized("b", "u 3"), **_RESULT),
    "qlinear-pool": call("ms.QLinearAveragePool<kernel_shape=[4]>", **_quantized("x", "u 2 3 5"), **_RESULT),
    "qlinear-mean": call("ms.QLinearReduceMean<axes=[1]>", **_quantized("x", "u 2 3"), **_RESULT),
    "qlinear-softmax": call("ms.QLinearSoftmax<axis=1, opset=11>", **_quantized("x", "u 2 3 4"), **_RESULT),
    "qlinear-concat": call(
        "ms.QLinearConcat<axis=0>", **_RESULT, **_quantized("a", "u 2 3"), **_quantized("b", "u 4 3")
    ),
    "qlinear-where": call("ms.QLinearWhere", c="b 3", **_quantized("a", "u 3"), **_quantized("b", "u 3"), **_RESULT),
    "qgemm": call("ms.QGemm", **_quantized("a", "u 2 3"), **_quantized("b", "s 3 4", _SIGNED), c="i 4"),
    "matmul-to-float": call("ms.MatMulIntegerToFloat", a="u 2 3", b="s 3 4", p=0.5, q="f 4"),
    "dynamic-matmul": call("ms.DynamicQuantizeMatMul", a="f 2 3", b="s 3 4", scale=0.5),
    "dynamic-lstm": call(
        "ms.DynamicQuantizeLSTM<hidden_size=2>",
        x="f 3 2 5",
        w=_weights(1, 5, 8, dtype="int8"),
        r=_weights(1, 2, 8, dtype="int8"),
        _b=None,
        _n=None,
        _h=None,
        _c=None,
        _p=None,
        ws=[0.01],
        wz=np.int8([0]),
        rs=[0.01],
        rz=np.int8([0]),
    ),
    "matmul-n-bits": call("ms.MatMulNBits<K=16, N=3, bits=4, block_size=16>", a="f 2 16", b="u 3 1 8", scales="f 3"),
    "gather-blocks": call(
        "ms.GatherBlockQuantized<bits=8, block_size=16>", codes="u 3 32", ids=np.int64([2, 0]), scales="f 3 2"
    ),
    # ONNX Runtime's fused operators
    "bias-gelu": call("ms.BiasGelu", x="f 2 3", b="f 3"),
    "bias-split-gelu": call("ms.BiasSplitGelu", x="f 2 3 4", b="f 4"),
    "bias-add": call("ms.BiasAdd", x="f 2 3", b="f 3", skip="f 2 3"),
    "skip-layer-norm": call("ms.SkipLayerNormalization", x="f 2 3 4", skip="f 2 3 4", g="f 4"),
    "embed": call(
        "y, z = ms.EmbedLayerNormalization",
        ids="i 2 3",
        _kinds=None,
        words="f 5 4",
        places="f 3 4",
        _table=None,
        g="f 4",
        b="f 4",
        mask="i 2 3",
    ),
    "ms-group-norm": call("ms.GroupNorm<groups=2, activation=1>", x="f 1 2 3 4", g="f 4", b="f 4"),
    "fused-matmul": call("ms.FusedMatMul<transA=1>", a="f 3 2", b="f 3 4"),
    "fused-gemm": call('ms.FusedGemm<activation="Relu">', a="f 2 3", b="f 3 4"),
    "fused-conv": call('ms.FusedConv<activation="Relu">', x="f 2 3 5", w=_weights(2, 3, 4)),
    "attention": call("ms.Attention<num_heads=2>", x="f 2 3 5", w=_weights(5, 12), b=_weights(12), mask="i 2"),
    "multi-head": call("ms.MultiHeadAttention<num_heads=2, unidirectional=1>", q="f 2 3 4", k="f 2 5 4", v="f 2 5 4"),
    "rotary": call("ms.RotaryEmbedding", x="f 2 3 8", at="l 2 3", cos="f 5 2", sin="f 5 2"),
    "group-query": call(
        "y, z = ms.GroupQueryAttention<num_heads=2, kv_num_heads=1>",
        q="f 1 2 16!",
        k="f 1 2 8!",
        v="f 1 2 8!",
        pk="f 1 1! 3 8!",
        pv="f 1 1! 3 8!",
        last=np.int32([4]),
        total=np.int32(5),
    ),
}

_KEEPS_SHAPE = "its result has the shape of its one input, whatever that is"
_NO_SIZES = "it looks at no size"
# Converters that the table leaves out, each by one of its operators.
EXEMPT = {
    **dict.fromkeys(["Gelu", "Cast", "BitCast", "Identity", "Dropout", "QuickGelu"], _KEEPS_SHAPE),
    **dict.fromkeys(["Constant", "SequenceEmpty", "Optional", "OptionalHasElement", "OptionalGetElement"], _NO_SIZES),
    **dict.fromkeys(["RandomNormal", "RandomUniform", "Bernoulli", "Multinomial"], "no two of its runs are alike"),
    "QEmbedLayerNormalization": "it dequantises its tables for the converter of EmbedLayerNormalization",
}
