import numpy as np
import pytest

from aot import CompileError
from aot.frontend import import_model
from aot.options import Options
from tests.models import assert_same, random, run_reference, single


def einsum(equation, shapes, dtype=np.float32):
    inputs = {f"x{k}": random(*shape, dtype=dtype, seed=k) for k, shape in enumerate(shapes)}
    return single("Einsum", inputs, equation=equation), inputs


@pytest.mark.parametrize("dtype", [np.float32, np.int32])
@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("bhqd, bhkd -> bhqk", [(2, 3, 4, 5), (2, 3, 6, 5)]),
        ("ba", [(2, 3)]),
        ("aB", [(2, 3)]),
        ("ii", [(4, 4)]),
        ("iji->ji", [(3, 2, 3)]),
        ("i,j->ji", [(3,), (4,)]),
        ("ij,kl->", [(2, 3), (4, 5)]),
        (",i", [(), (3,)]),
        ("...ij,...jk", [(5, 1, 2, 3), (4, 3, 6)]),
        ("i...j,j->...i", [(2, 3, 4, 5), (5,)]),
        ("ij,ij->i", [(3, 1), (3, 4)]),
        ("ab,cd,bc->ad", [(2, 3), (4, 5), (3, 4)]),
        ("ab,ab,ab->b", [(2, 3)] * 3),
        ("ab,bc->ac", [(2, 0), (0, 3)]),
        ("ab,bc->ca", [(1, 1), (1, 1)]),
    ],
)
def test_against_numpy(equation, shapes, dtype):
    model, inputs = einsum(equation, shapes, dtype)
    assert_same(run_reference(model, inputs), [np.asarray(np.einsum(equation, *inputs.values()), dtype)])


def test_the_cheapest_pair_goes_first():
    graph = import_model(einsum("ab,bc,c->a", [(50, 60), (60, 70), (70,)])[0], Options()).graph
    assert [node.output.size for node in graph.nodes if node.op == "matmul"] == [60, 50]


@pytest.mark.parametrize("equation", ["ij", "ij,jk,kl", "i1,jk", "ijk,jk", "ij,jk->z", "ij,jk->ii", "ij,ij", "i..,jk"])
def test_bad_equations_are_refused(equation):
    with pytest.raises(CompileError, match="Einsum"):
        import_model(einsum(equation, [(2, 3), (3, 4)])[0], Options())
