"""The steps that graphs are grown from, a family of operators to a file."""

from fuzz.tflite.families import control, elementwise, layers, movement, recurrent, reductions

__all__ = ["control", "elementwise", "layers", "movement", "recurrent", "reductions"]
