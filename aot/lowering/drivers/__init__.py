"""Drivers walk a layer in tiles. Each offers the selector its ways to do that, with what they would cost."""
