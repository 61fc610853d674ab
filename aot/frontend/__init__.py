"""ONNX to the graph IR. Protobuf and opsets go no further than this package."""

from aot.frontend import operators  # noqa: F401  (they register themselves)
from aot.frontend.catalog import supported_operators
from aot.frontend.files import external_files, load_model
from aot.frontend.importer import import_model

__all__ = ["external_files", "import_model", "load_model", "supported_operators"]
