"""Unrolling is priced by the whole model."""

from aot.compiler import compile_model
from aot.options import Options
from tests.models import parse, random


def products_written_out(nodes, **options):
    model = parse(f"g (float[96] x, float[96] z, float[512,64] big) => (y, other) {{ {nodes} }}", w=random(64, 64))
    source = compile_model(model, Options(target="cortex-m4", **options)).sources.source
    kernel = source[source.index("void aot_mul_f32") :]
    return kernel[: kernel.index("\n}")].count("y[")


def test_a_loop_is_unrolled_only_where_it_matters_to_the_model():
    assert products_written_out("y = Mul(x, z) other = Neg(x)") > 1
    assert products_written_out("y = Mul(x, z) other = MatMul(big, w)") == 1
    assert products_written_out("y = Mul(x, z) other = Neg(x)", optimize="flash") == 1
