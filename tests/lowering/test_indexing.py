import numpy as np
import pytest

from aot import RunError, ops
from aot.ir.types import F32, I8, I32, I64, U8
from tests.lowering.programs import Case


def test_gather_scatter_and_sort():
    case = Case()
    x, rows = case.input(F32, (5, 4, 3)), case.given(np.array([-5, 4, 0, 4], I64))
    tied = case.given(np.array([[2, np.nan, 1, 2, -np.inf, 1, np.nan, 0]] * 2, F32))
    outputs = [ops.gather(x, rows), ops.gather(x, case.given(np.array([[2], [0]], U8)), 2)]
    outputs.append(ops.gather(case.weights(I8, (256,)), case.input(I8, (300,))))
    outputs += [ops.scatter(x, rows, case.input(F32, (4, 4, 3)), combine) for combine in (None, "add", "max")]
    for count, descending in [(8, False), (8, True), (3, False), (1, True)]:
        outputs += ops.sort(tied, count, descending=descending)
    case.check([*outputs, *ops.sort(case.input(I8, (3, 100)), 40)])


@pytest.mark.parametrize("index", [np.int64(5), np.int64(-6), np.int64(2**32), np.uint8(255)], ids=str)
def test_an_index_out_of_range_fails_the_run(index):
    case = Case()
    with pytest.raises(RunError) as failure:
        case.run([ops.gather(case.input(I32, (5,)), case.given(np.array([0, index], index.dtype)))])
    assert failure.value.status == 1
