"""What a convolution, matmul or pooling asks of a kernel, whichever kernel that is."""
