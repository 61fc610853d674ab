"""TensorFlow Lite to the graph IR. Flatbuffers go no further than this package."""

from aot.frontend.tflite import operators  # noqa: F401  (they register themselves)
from aot.frontend.tflite.importer import import_model
from aot.frontend.tflite.patching import with_outputs
from aot.frontend.tflite.reader import read_subgraphs
from aot.frontend.tflite.records import OperatorRecord, Subgraph, TensorRecord
from aot.frontend.tflite.registry import supported_operators

__all__ = [
    "OperatorRecord",
    "Subgraph",
    "TensorRecord",
    "import_model",
    "read_subgraphs",
    "supported_operators",
    "with_outputs",
]
