"""TensorFlow Lite's own kernels, which share no code with aotc, run on the .tflite file itself."""

from aot.harness.tflite.interpreter import LITERT, MICRO, Interpreter, RefusalError
from aot.harness.tflite.runtime import TfliteRuntime

__all__ = ["LITERT", "MICRO", "Interpreter", "RefusalError", "TfliteRuntime"]
