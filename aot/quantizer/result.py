"""What the quantiser hands on."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from aot.ir import Array, Graph, Model, Node
from aot.quantizer.names import part_names
from aot.quantizer.noise import port_grid
from aot.quantizer.scheme import Part
from aot.samples import Sample


@dataclass(frozen=True)
class LayerNoise:
    """What one of the model's nodes loses."""

    name: str
    weight_bits: int | None
    activation_bits: int | None
    """The fewest among the tensors that it makes."""
    from_weights: float
    from_activations: float
    """Shares of the squared noise."""


@dataclass(frozen=True)
class Quantization:
    original: Model
    """As it was imported, with float ports."""
    model: Model
    """In integers, but not yet fused again."""
    samples: int
    noise: Mapping[str, float]
    """On the calibration samples, by output."""
    layers: tuple[LayerNoise, ...]
    widened: tuple[str, ...]
    """What got more bits than --quantize gives."""
    floats: tuple[str, ...]
    """The nodes that stay in float."""

    @property
    def worst_noise(self) -> float:
        return max(self.noise.values(), default=0)

    def rounded(self, sample: Sample) -> Sample:
        """A sample of the original, as the quantised model takes it."""
        grids = map(port_grid, self.model.inputs, self.original.inputs)
        pairs = zip(sample.inputs.items(), grids, strict=True)
        inputs = {name: grid.integers(x) if grid else x for (name, x), grid in pairs}
        return replace(sample, inputs=inputs, unrounded=sample.inputs)


def layer_noises(marked: Graph, bits: Mapping[Part, int], powers: Mapping[Part, Array]) -> tuple[LayerNoise, ...]:
    total = sum(float(power.sum()) for power in powers.values()) or np.inf
    grouped: dict[str, list[Part]] = defaultdict(list)
    for part, name in part_names(marked).items():
        if part in powers:
            grouped[name].append(part)

    def row(name: str, parts: list[Part]) -> LayerNoise:
        weights = [part for part in parts if isinstance(part, Node)]
        activations = [part for part in parts if not isinstance(part, Node)]
        return LayerNoise(
            name,
            weight_bits=min((bits[part] for part in weights), default=None),
            activation_bits=min((bits[part] for part in activations), default=None),
            from_weights=sum(float(powers[part].sum()) for part in weights) / total,
            from_activations=sum(float(powers[part].sum()) for part in activations) / total,
        )

    return tuple(row(name, parts) for name, parts in grouped.items())
