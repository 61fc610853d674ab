"""From a model's file to the graph IR. File formats go no further than this package."""

from pathlib import Path

from onnx import ModelProto

from aot.frontend import onnx
from aot.frontend.onnx import load_model
from aot.frontend.tflite_files import is_tflite, read_flatbuffer
from aot.ir import Model
from aot.options import Options

__all__ = ["external_files", "import_model", "load_model", "supported_operators", "tflite_flatbuffer"]


def tflite_flatbuffer(source: Path | str | ModelProto) -> bytes | None:
    """None for a model in another format."""
    if isinstance(source, ModelProto) or not is_tflite(Path(source)):
        return None
    return read_flatbuffer(Path(source))


def import_model(source: Path | str | ModelProto, options: Options) -> Model:
    if flatbuffer := tflite_flatbuffer(source):
        from aot.frontend import tflite

        return tflite.import_model(flatbuffer, str(source), options)
    return onnx.import_model(source, options)


def external_files(path: Path) -> list[Path]:
    """The files besides itself that a model is read from."""
    return [] if is_tflite(path) else onnx.external_files(path)


def supported_operators() -> list[tuple[str, str, str]]:
    """Each one's domain, name and limits. TensorFlow Lite's have the domain `tflite`."""
    from aot.frontend import tflite

    return [*onnx.supported_operators(), *(("tflite", name, limits) for name, limits in tflite.supported_operators())]
