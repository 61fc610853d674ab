"""The integer arithmetic of TensorFlow Lite's kernels, and cheaper forms that give the same bits."""
