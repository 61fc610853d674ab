"""Random TensorFlow Lite graphs, held to its own interpreters."""
