"""ONNX to the graph IR. Protobuf and opsets go no further than this package."""

from aot.frontend.onnx import operators  # noqa: F401  (they register themselves)
from aot.frontend.onnx.catalog import supported_operators
from aot.frontend.onnx.files import external_files, load_model
from aot.frontend.onnx.importer import import_model

__all__ = ["external_files", "import_model", "load_model", "supported_operators"]
