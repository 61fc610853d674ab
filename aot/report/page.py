"""The report as one HTML page that needs nothing else, and its picture of the scratch buffer."""

import math
from dataclasses import dataclass

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from aot.report.facts import Facts
from aot.report.summary import headlines
from aot.report.tables import kernels_table, noise_table, passes_table, share_of_noise, steps_table
from aot.resources import TEMPLATES
from aot.rounding import ceil_div

_ENVIRONMENT = Environment(
    loader=FileSystemLoader(TEMPLATES / "report"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_WIDTH, _HEIGHT = 880, 300
_COLOURS = ("#4e79a7", "#59a14f", "#edc948", "#b07aa1", "#76b7b2", "#f28e2b", "#9c755f")


@dataclass(frozen=True)
class _Box:
    x: float
    y: float
    width: float
    height: float
    colour: str
    label: str


def picture(facts: Facts, memory: int = 0) -> str:
    """An SVG of one memory, with steps from left to right and offsets from the bottom up."""
    size, steps = facts["memories"][memory]["bytes"], max(len(facts["steps"]), 1)
    per_step, per_byte = _WIDTH / steps, _HEIGHT / size
    buffers = sorted((b for b in facts["buffers"] if b["memory"] == memory), key=lambda buffer: buffer["first_step"])
    boxes = [
        _Box(
            x=buffer["first_step"] * per_step,
            y=(size - buffer["offset"] - buffer["bytes"]) * per_byte,
            width=(buffer["last_step"] + 1 - buffer["first_step"]) * per_step,
            height=max(buffer["bytes"] * per_byte, 1),
            colour=_COLOURS[number % len(_COLOURS)],
            label=f"{buffer['name'] or 'unnamed'}: {buffer['bytes']:,} bytes at {buffer['offset']:,}, "
            f"steps {buffer['first_step']} to {buffer['last_step']}",
        )
        for number, buffer in enumerate(buffers)
    ]
    return _ENVIRONMENT.get_template("memory.svg.jinja").render(
        facts=facts,
        name=facts["memories"][memory]["name"],
        width=_WIDTH,
        height=_HEIGHT,
        boxes=boxes,
        per_step=per_step,
        step_ticks=range(0, steps, ceil_div(steps, 20)),
        byte_ticks=[(_HEIGHT * (1 - quarter / 4), size * quarter // 4) for quarter in range(5)],
    )


def noise_picture(layers: list[Facts]) -> str:
    """An SVG with a bar for each layer: the share of its weights, and that of its result on top."""
    top = max(math.ceil(max(map(share_of_noise, layers)) * 25), 1) / 25
    per_layer, per_share = _WIDTH / len(layers), _HEIGHT / top
    legend = {"weights": _COLOURS[5], "result": _COLOURS[0]}
    boxes = []
    for number, layer in enumerate(layers):
        y = float(_HEIGHT)
        for (cause, colour), share in zip(
            legend.items(), (layer["from_weights"], layer["from_activations"]), strict=True
        ):
            y -= share * per_share
            label = f"{layer['name']}: {share:.1%} from its {cause}"
            boxes.append(_Box((number + 0.1) * per_layer, y, 0.8 * per_layer, share * per_share, colour, label))
    return _ENVIRONMENT.get_template("noise.svg.jinja").render(
        width=_WIDTH,
        height=_HEIGHT,
        boxes=boxes,
        legend=legend,
        per_layer=per_layer,
        layer_ticks=range(0, len(layers), ceil_div(len(layers), 20)),
        share_ticks=[(_HEIGHT * (1 - quarter / 4), top * quarter / 4) for quarter in range(5)],
    )


def page(facts: Facts) -> str:
    noise = noise_table(facts)
    return _ENVIRONMENT.get_template("page.html.jinja").render(
        facts=facts,
        headlines=headlines(facts),
        pictures=[picture(facts, memory) for memory in range(len(facts["memories"]))],
        steps=steps_table(facts),
        noise=noise,
        noise_picture=noise_picture(facts["quantization"]["layers"]) if noise.rows else "",
        kernels=kernels_table(facts),
        passes=passes_table(facts),
    )
