"""The register-tile skeleton that convolution, matmul and pooling share.

A tile is a few neighbouring pixels by a few vectors of output channels, summed in registers. An instruction set
takes part through `arithmetic`, which says how many lanes it has and how it multiplies.
"""
