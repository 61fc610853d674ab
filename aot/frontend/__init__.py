"""From a model's file to the graph IR. File formats go no further than this package."""

from aot.frontend.onnx import external_files, import_model, load_model, supported_operators

__all__ = ["external_files", "import_model", "load_model", "supported_operators"]
