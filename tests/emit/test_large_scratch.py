import subprocess

import pytest

import aot
from tests.models import parse

MAIN = """
#include "model.h"
float x[18000], y[1];
int main(int count, char **words) { (void)words; return count > 1 ? model_run(x, x, y) : model_scratch() == 0; }
"""


@pytest.mark.parametrize(
    "cc", ["gcc", *(pytest.param(cc, marks=pytest.mark.slow) for cc in ["clang", "aarch64-linux-gnu-gcc"])]
)
def test_scratch_of_several_gibibytes_links_beside_other_data(cc, tmp_path):
    nodes = """p = MatMul(a, b) s = Softmax<axis=0>(p) t = Softmax(p) u = MatMul(s, t) v = MatMul(u, p)
        w = MatMul(t, v) z = MatMul(w, s) y = ReduceMax(z)"""
    compiled = aot.compile(parse(f"g (float[18000,1] a, float[1,18000] b) => (y) {{ {nodes} }}"))
    assert compiled.report()["scratch_bytes"] > 4 << 30
    compiled.write(tmp_path / "model.c")
    (tmp_path / "main.c").write_text(MAIN)
    subprocess.run([cc, "-std=c99", "-Wall", "-Werror", "model.c", "main.c", "-lm"], cwd=tmp_path, check=True)
