"""Draws streamed graphs, and holds their calls to the whole model."""
