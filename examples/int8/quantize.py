"""From PyTorch's export to integer C for a Cortex-M4, checked from Python.

Usage: python quantize.py FOLDER, after ../digits/train.py has filled that folder.
"""

import sys
from pathlib import Path

import numpy as np

import aot

folder = Path(sys.argv[1])
model = folder / "digits.onnx"
# With integer inputs and outputs, the firmware needs no float at all.
options = {"quantize": "int8", "calibration": folder / "calibration.npy", "quantized_io": True}

# Is the C right, and what did quantising cost on images that calibration has not seen?
result = aot.verify(model, inputs=folder / "held_out.npz", labels=folder / "labels.npy", **options)
if not result.passed:
    sys.exit(f"the C is wrong: {result.fault}")
print(f"{result.accuracy.compiled:.1%} of the digits are right in int8, and {result.accuracy.float_model:.1%} in float")
print(f"the noise in the scores is {result.float_outputs[0].noise:.3f}")

# The caller rounds its inputs with the port's scale and zero point, which the header has too.
compiled = aot.compile(model, **options)
(port,) = compiled.inputs
image = np.load(folder / "held_out.npz")["image"][:1]
steps = (np.rint(image / port.scale) + port.zero_point).clip(-128, 127).astype(np.int8)
print(f"the first image shows a {compiled.load()({'image': steps})['scores'].argmax()}")

aot.compile(model, target="cortex-m4", **options).write(folder / "digits_int8.c", report=[folder / "digits_int8.html"])
