"""Quantises a float model from samples of its inputs. docs/quantizer.md has the recipe.

`structure` puts a `FakeQuantize` wherever a tensor will be stored in integers, and those that share a `Grid` (a type, a
scale and a zero point) are one `Site`. `fitting` chooses the grids and rounds the weights, which together are a
`Scheme`. `sensitivity` finds the squared noise, or power, that each causes, for `refining` and `widening` to act on.
`writing` turns the scheme into `quantize` and `dequantize`.
"""

from aot.quantizer.calibration import Calibration
from aot.quantizer.pipeline import quantize
from aot.quantizer.result import Quantization

__all__ = ["Calibration", "Quantization", "quantize"]
