"""Reads model files as users bring them, and says what is wrong with those that cannot be read."""

import codecs
import re
import warnings
from itertools import accumulate
from pathlib import Path

import onnx
from google.protobuf import json_format, text_format
from google.protobuf.message import DecodeError
from onnx import ModelProto, TensorProto

from aot.errors import CompileError
from aot.frontend.common import limits
from aot.frontend.common.files import read_file
from aot.frontend.onnx.external import LFS_POINTER, external_tensors, location, read_external
from aot.frontend.onnx.tensors import stored_bytes

_FROM_PYTORCH = "export it with torch.onnx.export"
_OTHER_FORMATS = {
    re.escape(LFS_POINTER): "a Git LFS pointer, not the model; fetch the model with `git lfs pull`",
    rb"....TFL3": "a TensorFlow Lite model, which cannot be read from a pipe; save it as a file",
    rb"....ORTM": "in onnxruntime's .ort format; use the .onnx file that it was made from",
    rb"PK\x03\x04": f"a zip archive, such as a PyTorch checkpoint; unpack it, or {_FROM_PYTORCH}",
    rb"\x80[\x02-\x05]": f"a Python pickle, such as a PyTorch checkpoint; {_FROM_PYTORCH}",
    rb'....\0\0\0\0\{"': f"a safetensors file, which has weights but no graph; load the model and {_FROM_PYTORCH}",
    rb"\x89HDF": "an HDF5 file, such as a Keras model; convert it with tf2onnx",
    rb"\x93NUMPY": "a numpy array, not a model; give the .onnx file",
    rb"\x1f\x8b": "compressed with gzip; unpack it first",
    rb"\s*<(?i:!doctype|html)": "a web page; download the raw file instead",
}
_TEXT_FORMATS = {r"\{": "json", r"\w+\s*[:{]": "textproto", r"<|\w+\s*\(": "onnxtxt"}
"""By how the text starts, after any comments."""
_PARSE_ERRORS = (text_format.ParseError, json_format.ParseError, onnx.parser.ParseError, DecodeError)


def read_model(source: Path | str | ModelProto) -> ModelProto:
    """The model. Its external data stays where it is."""
    if not isinstance(source, ModelProto):
        return _parse(Path(source))
    for tensor in external_tensors(source):
        raise CompileError(f"the tensor {tensor.name!r} is in external data; pass the model's path instead")
    return source


def load_model(source: Path | str | ModelProto) -> ModelProto:
    """The model, with its external data read in."""
    model = read_model(source)
    for tensor in external_tensors(model):
        tensor.raw_data = read_external(tensor, Path(str(source)), stored_bytes(tensor)).tobytes()
        tensor.data_location = TensorProto.DEFAULT
        del tensor.external_data[:]
    return model


def external_files(path: Path) -> list[Path]:
    """The files besides itself that a model is read from."""
    return sorted({location(tensor, path) for tensor in external_tensors(_parse(path))})


def _parse(path: Path) -> ModelProto:
    """The content decides the format, as a file may have any name."""
    content = read_file(path)
    if not content.strip():
        raise CompileError(f"{path} is empty; export or download it again")
    try:
        model: ModelProto = ModelProto.FromString(content)
    except DecodeError as error:
        _check_depth(error, path)
        model = ModelProto()
    if not model.HasField("graph"):
        for magic, problem in _OTHER_FORMATS.items():
            if re.match(magic, content, re.DOTALL):
                raise CompileError(f"{path} is {problem}")
        model = _parse_text(content, path)
    if not model.HasField("graph"):
        raise CompileError(
            f"{path} is not an ONNX model or a TFLite one, or is cut off or damaged; export or download it again"
        )
    if not model.opset_import:
        raise CompileError(f"{path} names no opset, so it is cut off or very old; export or download it again")
    return model


def _parse_text(content: bytes, path: Path) -> ModelProto:
    """An empty model, if the content is none of ONNX's text formats."""
    wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))  # as PowerShell redirects
    try:
        text = content.decode("utf-16" if wide else "utf-8-sig")
    except UnicodeDecodeError:
        return ModelProto()
    for start, form in _TEXT_FORMATS.items():
        if re.match(rf"(?:\s|#.*)*+(?:{start})", text):
            limits.check(_bracket_depth(text), limits.BRACKETS, f"{path}: the nesting of brackets")
            try:
                with warnings.catch_warnings(action="ignore"):
                    return onnx.load_model_from_string(text.encode(), form)
            except (*_PARSE_ERRORS, ValueError, RuntimeError, IndexError, OverflowError) as error:
                _check_depth(error, path)
                raise CompileError(f"{path} is not an ONNX model in the {form} format: {_line(error):.300}") from None
    return ModelProto()


def _check_depth(error: Exception, path: Path) -> None:
    if re.search("MaxDepth|Message too deep", str(error)):
        problem = "its subgraphs nest past protobuf's limit of about 30"
        raise limits.LimitError(f"{path}: {problem}; move the inner ones into functions")


def _line(error: Exception) -> str:
    reason = error.args[0] if error.args else error
    return " ".join((reason.decode(errors="replace") if isinstance(reason, bytes) else str(reason)).split())


def _bracket_depth(text: str) -> int:
    """The parsers recurse, and one of them without a limit of its own."""
    tokens = re.findall(r'"(?:[^"\\]|\\.)*+"?|#.*|([({])|([)}])', text)
    return max(accumulate(len(opening) - len(closing) for opening, closing in tokens), default=0)
