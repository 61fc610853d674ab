"""Chooses the numbers: grids, weights and biases."""
