"""int8 convolution and matmul for Cortex-M cores with DSP or Helium instructions.

C walks over the pixels and deals with padding and rings. For each few pixels, one routine in assembly goes through
all the output channels, reading weights, biases and multipliers from one stream.
"""
