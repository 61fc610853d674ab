"""Convolution and matmul for microcontrollers: int8 on all of them, and float on Helium.

C walks over the pixels and deals with padding and rings. For each few pixels, one routine goes through all the output
channels, reading weights, biases and multipliers from one stream. A `Unit` holds the routines of an instruction set.
"""
