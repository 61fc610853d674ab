"""`fft`, `suppress`, `region_pool` and `custom`."""

import math

from aot import ops
from aot.ir.types import I32, type_label
from aot.lowering.builder import Builder, kernel
from aot.lowering.program import Call
from aot.ops.special import MOST_SAMPLES, roots_of_unity


def _radices(size: int) -> list[int]:
    radices = []
    for radix in (4, *range(2, math.isqrt(size) + 1)):
        while size % radix == 0:
            radices.append(radix)
            size //= radix
    return radices if size == 1 and radices else [*radices, size]


@kernel(ops.Fft)
def _fft(builder: Builder, node: ops.Fft) -> None:
    (x,) = node.inputs
    size = x.shape[-2]
    radices, roots = _radices(size), builder.constant(roots_of_unity(size).astype(x.dtype))
    operands = {"x": builder.dense(x), "roots": roots, "work": builder.temporary(x.dtype, (size, 2))}
    # Stages write the two buffers in turn, and the last one writes the result.
    buffers = ["in", *("work" if left % 2 else "out" for left in reversed(range(len(radices))))]
    stages = [(radix, math.prod(radices[:k]), buffers[k], buffers[k + 1]) for k, radix in enumerate(radices)]
    params = {"rows": x.size // (2 * size), "size": size, "stages": stages}
    step = Call("fft.c.j2", {**operands, "y": builder.result(node.output)}, params, temporaries=("work",))
    step.label, step.macs = f"fft{size}_{type_label(x.dtype)}", x.size * sum(2 * r if r % 2 else 2 for r in radices)
    builder.add(step)


@kernel(ops.Suppress)
def _suppress(builder: Builder, node: ops.Suppress) -> None:
    operands = dict(zip(("boxes", "scores", "most", "overlap", "least"), map(builder.dense, node.inputs), strict=True))
    operands |= {"left": builder.temporary(I32, operands["scores"].shape[2:])}
    operands |= dict(zip(("y", "count"), map(builder.result, node.outputs), strict=True))
    builder.add(Call("suppress.c.j2", operands, {"room": node.room}, ("y", "count"), ("left",), label="suppress"))


@kernel(ops.RegionPool)
def _region_pool(builder: Builder, node: ops.RegionPool) -> None:
    operands = dict(zip(("x", "images", "rows", "columns"), map(builder.dense, node.inputs), strict=True))
    operands["y"], params = builder.result(node.output), {"kind": node.kind, "most_samples": MOST_SAMPLES}
    builder.add(Call("region_pool.c.j2", operands, params, fails=True, label=f"region_{node.kind}"))


@kernel(ops.Custom)
def _custom(builder: Builder, node: ops.Custom) -> None:
    inputs = {f"x{k}": builder.dense(value) for k, value in enumerate(node.inputs)}
    outputs = {f"y{k}": builder.result(value) for k, value in enumerate(node.outputs)}
    params = {"function": node.function, "inputs": inputs, "outputs": outputs}
    builder.add(Call("custom.c.j2", inputs | outputs, params, tuple(outputs), fails=True, label="custom"))
