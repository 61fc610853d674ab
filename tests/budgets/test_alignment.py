"""Inputs and outputs need only the alignment of their elements, and Helium faults on less than that of its own."""

import pytest

from aot.compiler import compile_model
from aot.harness.arguments import Arguments
from aot.harness.build import Build, Workspace
from aot.harness.cycles import tally
from aot.options import Options
from tests.budgets.networks import INT8, inputs_for, network


@pytest.mark.slow
@pytest.mark.parametrize("name", INT8)
def test_helium_kernels_take_int8_tensors_at_odd_addresses(name):
    compilation = compile_model(network(name), Options(target="cortex-m55", quantized_io=True))
    workspace = Workspace(compilation, Build())
    arguments = Arguments(compilation, misalign=True)
    assert arguments.places["input", 0].start % 2
    arguments.put_inputs(inputs_for(compilation))
    arguments.image.tofile(workspace.folder / "image.bin")
    binding = arguments.binding(STEPS=len(compilation.plan.calls))
    *_, call = tally(workspace, workspace.compile("model.o", "-c"), binding, compilation.target.timings, flash=None)
    assert call.cycles
