import numpy as np
import pytest

from aot import ops
from tests.lowering.programs import Case, slow


@pytest.mark.parametrize("target", ["generic", *slow("cortex-m4", "cortex-m55")])
def test_fft_of_real_and_complex_samples(target):
    case = Case()
    shapes = [(2, n, 1) for n in (2, 4, 6, 8, 14, 24, 64, 400, 512)] + [(2, n, 2) for n in (1, 3, 4, 12, 32, 45, 64)]
    outputs = [ops.fft(case.input(np.float32, shape)) for shape in shapes]
    case.check([*outputs, ops.fft(case.input(np.float64, (48, 1)))], target)
