import numpy as np
import pytest

import aot
from tests.models import parse

MODEL = parse(
    """g (float[2,3] x) => (float[3,2] y, int32[1] n) {
      t = Transpose(x)
      doubled, n = acme.Twice(t, offset)
      y = Relu(doubled)
    }""",
    domains={"acme": 1},
    offset=np.float32([1]),
)
OUTPUTS = [("float32", (3, 2)), ("int32", (1,))]
SOURCE = """
#include <stdint.h>
int twice(const float *x, const float *offset, float *y, int32_t *n) {
    for (*n = 0; *n < 6; ++*n) y[*n] = 2 * x[*n] + *offset;
    return x[0] > 100 ? 77 : 0;
}
"""


def test_the_function_gets_dense_tensors_and_its_status_is_returned(tmp_path):
    (tmp_path / "twice.c").write_text(SOURCE)
    compiled = aot.compile(MODEL, custom_ops={"acme.Twice": aot.CustomOp("twice", OUTPUTS)})
    run = compiled.load(link=[tmp_path / "twice.c"], cflags="-Wall -Wextra -Werror -pedantic")
    x = np.float32([[1, -2, 3], [4, 5, -6]])
    outputs = run({"x": x})
    assert np.array_equal(outputs["y"], np.maximum(2 * x.T + 1, 0)) and outputs["n"] == 6
    with pytest.raises(aot.RunError) as error:
        run({"x": x + 200})
    assert error.value.status == 77


@pytest.mark.parametrize(
    ("function", "outputs", "message"),
    [
        ("twice(); evil", OUTPUTS, "not the name of a C function"),
        ("twice", OUTPUTS[:1], "it has 2 outputs, and --custom-op declares 1"),
        ("twice", [("real", (3, 2)), OUTPUTS[1]], "'real' is not an element type"),
        ("twice", [("float32", (-3, 2)), OUTPUTS[1]], "cannot have the shape"),
    ],
)
def test_bad_bindings_are_refused(function, outputs, message):
    with pytest.raises(aot.CompileError, match=message):
        aot.compile(MODEL, custom_ops={"Twice": aot.CustomOp(function, outputs)})
