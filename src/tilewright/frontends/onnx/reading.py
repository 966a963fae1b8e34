"""Reading ONNX files and tensors, and saying what is wrong with one that cannot be read."""

import math
import os
from pathlib import Path

import numpy as np
import onnx
from google.protobuf.message import DecodeError

from tilewright.errors import FileError, ModelError
from tilewright.ir import dtypes

_IMPOSTORS = {
    b"version https://git-lfs": "a Git LFS pointer; fetch the real file with `git lfs pull`",
    b"<": "a web page; download the raw file instead",
    b"PK\x03\x04": "a zip archive, as PyTorch checkpoints are; pass the nn.Module to tw.compile, or export it to ONNX",
    b"TILEWRT": "a compiled model; use `tilewright run` or tw.load",
}


def read_model(source: str | os.PathLike[str]) -> onnx.ModelProto:
    path = Path(source)
    try:
        data = path.read_bytes()
    except (OSError, ValueError) as error:
        raise FileError(f"cannot read the model {str(path)!r}: {getattr(error, 'strerror', error)}") from None
    model = onnx.ModelProto()
    try:
        model.ParseFromString(data)
    except DecodeError:
        model.Clear()
    if not model.graph.output:
        start = data[:200].removeprefix(b"\xef\xbb\xbf").lstrip()
        known = next(
            (what for prefix, what in _IMPOSTORS.items() if start.startswith(prefix)),
            "damaged, cut off or of another format",
        )
        raise ModelError(f"{str(path)!r} is not an ONNX model: it is {known if data else 'empty'}")
    try:
        onnx.load_external_data_for_model(model, str(path.parent))
    except (onnx.checker.ValidationError, OSError, ValueError) as error:
        raise ModelError(
            f"cannot read the external data of {str(path)!r}, which must be in its folder: {error}"
        ) from None
    return model


def dtype_of(code: int) -> str:
    try:
        name = onnx.helper.tensor_dtype_to_np_dtype(code).name
    except KeyError:
        raise ModelError(f"{code} is not an ONNX element type") from None
    if name not in dtypes.STORABLE:
        raise ModelError(f"the element type {onnx.TensorProto.DataType.Name(code).lower()} is not supported")
    return name


def array_of(tensor: onnx.TensorProto) -> np.ndarray:
    dtype_of(tensor.data_type)
    if tensor.data_location == onnx.TensorProto.EXTERNAL:
        raise ModelError(
            f"the data of {tensor.name!r} is in another file; pass the model's path, or load it with its data"
        )
    try:
        return onnx.numpy_helper.to_array(tensor)
    except (ValueError, TypeError):
        raise ModelError(
            f"the tensor {tensor.name!r} does not hold the {math.prod(tensor.dims)} elements of its shape"
        ) from None
