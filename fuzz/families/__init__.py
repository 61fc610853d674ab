"""Steps that add random nodes, one file per family of operators. Each keeps to what ONNX defines."""

from fuzz.families import control, elementwise, idioms, layers, movement, quantized, reductions  # noqa: F401
