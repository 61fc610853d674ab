"""Random graphs of primitives, which reach forms that few model files import to."""
