"""Makes a Winograd convolution a call: its weights, its temporaries and its threads."""

from dataclasses import dataclass, replace

import numpy as np

from aot.ir import Array
from aot.ir.types import F32, type_label
from aot.lowering.program import Call, Template
from aot.lowering.sliding.nest import tiled
from aot.lowering.sliding.tiling import choose_tiling
from aot.lowering.statements import For, Index, Nest, divides_evenly, parallelized
from aot.lowering.tensors import scratch_tensor
from aot.lowering.winograd.bands import BandTransforms
from aot.lowering.winograd.plan import WinogradPlan
from aot.rounding import round_up
from aot.targets import Target

_ROWS_AT_ONCE = 32
"""Input channels whose weights are transformed together, as that takes float64."""


@dataclass(frozen=True, kw_only=True)
class _WinogradKernel(Template):
    file = "winograd.c.j2"
    plan: WinogradPlan
    transforms: BandTransforms
    starts: dict[str, Index]
    """Where a thread's part of each temporary begins."""
    band_workers: list[For]
    row_workers: list[For]
    bands: For
    frequencies: For
    products: list[Nest]


def _transformed(plan: WinogradPlan) -> tuple[Array, Array]:
    """The weights and the bias for each pair of frequencies."""
    layer, scheme = plan.layer, plan.scheme
    weights, bias = layer.constant("w"), layer.constant("bias")
    assert weights is not None and bias is not None
    taps = weights.reshape(3, 3, layer.depth, layer.channels)
    whole = layer.sums != F32
    matrix = scheme.filter(whole=whole)
    spectra = np.empty((scheme.size, scheme.size, layer.depth, layer.channels), layer.x.dtype)
    for row in range(0, layer.depth, _ROWS_AT_ONCE):
        rows = slice(row, row + _ROWS_AT_ONCE)
        spectra[:, :, rows] = np.einsum("ai,bj,ijcn->abcn", matrix, matrix, taps[:, :, rows], optimize=True)
    biases = np.zeros((scheme.size, scheme.size, layer.channels), layer.sums)
    biases[1, 1] = bias.reshape(-1) * (scheme.scale**2 if whole else 1)
    return spectra, biases


def winograd_call(plan: WinogradPlan, target: Target, threads: int) -> Call:
    layer, scheme = plan.layer, plan.scheme
    products = plan.products(*_transformed(plan))
    # The template writes the loop over `a`, as the transforms along a row share it.
    frequency, within = For("a", scheme.size), For("f", scheme.size)
    packed, nests = tiled(products, choose_tiling(products, target), [frequency, within], target, source="spectrum")

    # Threads share out the bands if there are enough, and else the rows of frequencies in each.
    bands = layer.y.shape[0] * plan.bands
    by_band = divides_evenly(bands, threads)
    image = Index.of(f"band / {plan.bands}") if layer.y.shape[0] > 1 else Index()
    transforms = BandTransforms(plan, target, image)
    workers = parallelized([For("worker", threads)], threads)
    temporaries, starts = {}, {}
    for name, tensor in transforms.buffers.items():
        copies = threads if by_band or name in ("spectrum", "sums") else 1
        size = round_up(tensor.layout.size, 32) + 32  # so that threads share no cache line
        temporaries[f"all_{name}"] = scratch_tensor(tensor.dtype, [copies, size], target)
        starts[name] = workers[0].index * size if copies > 1 else Index()
    template = _WinogradKernel(
        plan=plan,
        transforms=transforms,
        starts=starts,
        band_workers=workers if by_band else [],
        row_workers=[] if by_band else workers,
        bands=_share("band", bands, threads if by_band else 1),
        frequencies=_share("a", scheme.size, 1 if by_band else threads),
        products=[replace(nest, loops=[loop for loop in nest.loops if loop is not frequency]) for nest in nests],
    )
    operands = {name: tensor for name, tensor in layer.operands.items() if name not in ("w", "bias")}
    operands |= {name: tensor for name, tensor in packed.operands.items() if name in ("w", "bias")}
    label = f"winograd{scheme.outputs}x{scheme.outputs}_{type_label(layer.x.dtype)}"
    return Call(template, operands | temporaries, temporaries=tuple(temporaries), label=label)


def _share(variable: str, total: int, threads: int) -> For:
    if threads == 1:
        return For(variable, total)
    return For(variable, f"(worker + 1) * {total} / {threads}", f"worker * {total} / {threads}")
