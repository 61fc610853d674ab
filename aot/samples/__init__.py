"""The user's samples, read from files a few at a time and checked against a model's inputs."""

from aot.samples.arrays import Sample, checked_inputs
from aot.samples.labels import read_labels
from aot.samples.sources import Source, read_samples

__all__ = ["Sample", "Source", "checked_inputs", "read_labels", "read_samples"]
