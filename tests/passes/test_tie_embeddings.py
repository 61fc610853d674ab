import numpy as np
import pytest

import aot
from aot.compiler import compile_model
from aot.options import Options
from aot.reference import RunError
from aot.report.facts import report_of
from tests.models import check, parse, random, run_compiled

FEATURES = 24


def language_model(tokens, dtype=np.float32, count=4):
    """The scale of the last normalisation would fold into the weights of an untied model."""
    table = random(tokens, FEATURES).astype(dtype)
    text = f"""g (int64[1,{count}] ids) => (y) {{
        table32 = Cast<to=1>(table) e = Gather(table32, ids) h = Tanh(e) n = Mul(h, scale)
        t = Transpose(table32) p = MatMul(n, t) y = Add(p, bias) }}"""
    return parse(text, table=table, scale=random(FEATURES), bias=random(tokens)), table


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("options", [{"target": "cortex-m4"}, {"target": "x86-64-v3", "weights_blob": True}])
def test_the_table_is_stored_once(dtype, options):
    model, table = language_model(1001, dtype)
    facts = report_of(compile_model(model, Options(**options)))
    assert facts["weight_bytes"] < 1.15 * table.nbytes
    assert facts["scratch_bytes"] < 2048


@pytest.mark.parametrize(("tokens", "dtype"), [(256, np.float16), (203, np.float32)])
def test_it_looks_up_and_scores_the_right_tokens(tokens, dtype):
    ids = np.int64([[0, tokens - 1, -tokens + 70, -2]])
    check(language_model(tokens, dtype)[0], {"ids": ids}, run_compiled, target="native")


def test_a_token_out_of_range_fails_the_run():
    run = aot.compile(language_model(203, count=1)[0]).load()
    for index in (203, -204, 2**32):
        with pytest.raises(RunError, match="index"):
            run({"ids": np.int64([[index]])})
