"""Reading ONNX files and tensors, and saying what is wrong with one that cannot be read."""

import math
import mmap
import os
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePath
from typing import Any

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
_MAX_FILE_BYTES = 2**31 - 1  # Protobuf's limit.
_MAX_SPARSE_ELEMENTS = 1 << 31
_MAPPED_BYTES = range(1 << 18, 1 << 27)  # A larger weight is not worth holding twice, even for a moment.
_DTYPES = {
    code: name
    for code in onnx.helper.get_all_tensor_dtypes()
    if (name := onnx.helper.tensor_dtype_to_np_dtype(code).name) in (*dtypes.STORABLE, *dtypes.NARROW)
}
_CODES = {name: code for code, name in _DTYPES.items()}


def read_model(source: str | os.PathLike[str], with_weights: bool = True) -> onnx.ModelProto:
    path = Path(source)
    try:
        if path.is_char_device() or path.stat().st_size > _MAX_FILE_BYTES:
            raise ModelError(
                f"{str(path)!r} is not an ONNX model: one is a file of under 2 GB, with larger weights as external data"
            )
        data = path.read_bytes()
    except (OSError, ValueError) as error:
        raise FileError(f"cannot read the model {str(path)!r}: {getattr(error, 'strerror', error)}") from None
    model = onnx.ModelProto()
    try:
        model.ParseFromString(data)
    except DecodeError:
        model.Clear()
    if not model.graph.output or not model.opset_import:
        known = _impostor(data) or "damaged, cut off or of another format"
        raise ModelError(f"{str(path)!r} is not an ONNX model: it is {known if data else 'empty'}")
    for tensor in _tensors([model.graph, *model.functions] if with_weights else []):
        if tensor.data_location == onnx.TensorProto.EXTERNAL:
            _load_external_data(tensor, path)
    return model


def _tensors(owners: Iterable[Any]) -> Iterator[onnx.TensorProto]:
    """The tensors of graphs and functions, at any depth."""
    for owner in owners:
        attributes = [attribute for node in owner.node for attribute in node.attribute]
        yield from getattr(owner, "initializer", ())
        yield from (attribute.t for attribute in attributes if attribute.HasField("t"))
        for sparse in getattr(owner, "sparse_initializer", ()):
            yield from (sparse.values, sparse.indices)
        yield from _tensors(attribute.g for attribute in attributes if attribute.HasField("g"))


def external_file(location: str, model: Path) -> Path:
    """The file that holds external data. A link may lead beside the model's own target, as in Hugging Face's cache."""
    file, written = (model.parent / location).resolve(), PurePath(location)
    inside = file.is_relative_to(model.parent.resolve()) or file.parent == model.resolve().parent
    if written.is_absolute() or ".." in written.parts or not inside:
        raise ValueError("it is outside the model's folder")
    if not file.is_file():
        raise ValueError("there is no such file; it must be copied along with the model")
    return file


def _load_external_data(tensor: onnx.TensorProto, model: Path) -> None:
    fields = {entry.key: entry.value for entry in tensor.external_data}
    location = str(fields.get("location", ""))
    try:
        with external_file(location, model).open("rb") as file:
            offset, size = int(fields.get("offset", 0)), os.fstat(file.fileno()).st_size
            length = int(fields.get("length", size - offset))
            if min(offset, length) < 0 or offset + length > size:
                known = _impostor(file.read(200)) or f"cut off: it has {size} bytes"
                raise ValueError(f"it is {known}")
            file.seek(offset)
            tensor.raw_data = file.read(length)
    except (OSError, ValueError, RuntimeError) as error:
        raise ModelError(
            f"cannot read {tensor.name!r} of {str(model)!r} from the external data {location!r}: "
            f"{getattr(error, 'strerror', error)}"
        ) from None
    tensor.data_location = onnx.TensorProto.DEFAULT
    del tensor.external_data[:]


def _impostor(data: bytes) -> str | None:
    start = data[:200].removeprefix(b"\xef\xbb\xbf").lstrip()
    return next((what for prefix, what in _IMPOSTORS.items() if start.startswith(prefix)), None)


def dtype_of(code: int) -> str:
    if code not in onnx.TensorProto.DataType.values():
        raise ModelError(f"{code} is not an ONNX element type")
    if code not in _DTYPES:
        raise ModelError(f"the element type {onnx.TensorProto.DataType.Name(code).lower()} is not supported")
    return _DTYPES[code]


def code_of(dtype: str) -> int:
    return _CODES[dtype]


def type_name(dtype: str) -> str:
    """A type's name, as ONNX's schemas spell it."""
    return onnx.TensorProto.DataType.Name(code_of(dtype)).lower()


def array_of(tensor: onnx.TensorProto) -> np.ndarray:
    try:
        dtype = dtype_of(tensor.data_type)
    except ModelError as error:
        raise ModelError(f"the tensor {tensor.name!r} cannot be used: {error}") from None
    if tensor.data_location == onnx.TensorProto.EXTERNAL:
        raise ModelError(
            f"the data of {tensor.name!r} is in another file; pass the model's path, or load it with its data"
        )
    try:
        # Packed types are unpacked into an array of the declared size, so an absurd one must not get that far.
        if min(tensor.dims, default=0) < 0 or (dtype in dtypes.NARROW and math.prod(tensor.dims) > _capacity(tensor)):
            raise ValueError
        array = onnx.numpy_helper.to_array(tensor)
    except (ValueError, TypeError):
        raise ModelError(f"the tensor {tensor.name!r} does not hold the data of its shape {tensor.dims}") from None
    array = array.view(np.uint8) != 0 if dtype == dtypes.BOOL else array
    return _in_own_mapping(array) if array.nbytes in _MAPPED_BYTES else array


def _in_own_mapping(array: np.ndarray) -> np.ndarray:
    """A copy in shared memory, which a forked worker never maps in, and which the system gets back when it is freed."""
    copy = np.ndarray(array.shape, array.dtype, mmap.mmap(-1, array.nbytes))
    copy[...] = array
    return copy


def _capacity(tensor: onnx.TensorProto) -> int:
    return 4 * (len(tensor.raw_data) + len(tensor.int32_data))


def dense_array_of(sparse: onnx.SparseTensorProto) -> np.ndarray:
    values, indices, size = array_of(sparse.values), array_of(sparse.indices), math.prod(sparse.dims)
    if size > _MAX_SPARSE_ELEMENTS:
        raise ModelError(f"the sparse tensor {sparse.values.name!r} has over {_MAX_SPARSE_ELEMENTS} elements")
    try:
        array = np.zeros(sparse.dims, values.dtype)
        array.reshape(-1)[indices if indices.ndim == 1 else np.ravel_multi_index(tuple(indices.T), array.shape)] = (
            values
        )
    except (IndexError, TypeError, ValueError):
        raise ModelError(f"the indices of the sparse tensor {sparse.values.name!r} do not fit its shape") from None
    return array
