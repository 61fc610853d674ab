"""From PyTorch's export to int8 to C for a Cortex-M4, checked from Python.

Usage: python quantize.py FOLDER, after ../digits/train.py has filled that folder.
"""

import os
import sys
from pathlib import Path

import numpy as np

import aot

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
from onnxruntime.quantization import CalibrationDataReader, quantize_static

folder = Path(sys.argv[1])
original, quantized = folder / "digits.onnx", folder / "digits_int8.onnx"


class Images(CalibrationDataReader):
    def __init__(self):
        self.images = iter(np.load(folder / "calibration.npy"))

    def get_next(self):
        image = next(self.images, None)
        return None if image is None else {"image": image[None]}


quantize_static(original, quantized, Images(), per_channel=True)

# Is the C right, and what did quantisation cost?
result = aot.verify(quantized, inputs=folder / "held_out.npz", float_model=original)
if not result.passed:
    sys.exit(f"the C is wrong: {result.fault}")
print(f"int8 and float choose the same digit for {result.float_outputs[0].top1:.1%} of the images")

# Without the leading Quantize and trailing Dequantize, the firmware needs no float at all.
compiled = aot.compile(quantized, quantized_io=True)
run, (port,) = compiled.load(), compiled.inputs
images = np.load(folder / "held_out.npz")["image"]
steps = (np.rint(images / port.scale) + port.zero_point).clip(-128, 127).astype(np.int8)
answers = [run({"image": image[None]})["scores"].argmax() for image in steps]
print(f"{np.sum(answers == np.load(folder / 'labels.npy'))} of {len(answers)} held-out digits are right in int8 C")

# Integer results are the same on every target, so that accuracy holds for this file too.
aot.compile(quantized, quantized_io=True, target="cortex-m4").write(folder / "digits_int8.c")
