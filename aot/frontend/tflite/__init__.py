"""TensorFlow Lite to the graph IR. Flatbuffers go no further than this package."""

from aot.frontend.tflite import operators  # noqa: F401  (they register themselves)
from aot.frontend.tflite.files import is_tflite, read_flatbuffer
from aot.frontend.tflite.importer import import_model
from aot.frontend.tflite.registry import supported_operators

__all__ = ["import_model", "is_tflite", "read_flatbuffer", "supported_operators"]
