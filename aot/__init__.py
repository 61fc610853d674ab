"""Compiles ONNX neural networks to standalone C."""
