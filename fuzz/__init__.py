"""Differential testing of the compiler on random models. `python -m fuzz --help` says how to run it."""
