"""Quantises a float model from samples of its inputs. docs/quantizer.md has the recipe."""

from aot.quantizer.calibration import Calibration
from aot.quantizer.pipeline import quantize
from aot.quantizer.result import Quantization

__all__ = ["Calibration", "Quantization", "quantize"]
