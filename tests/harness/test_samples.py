from aot import reference
from aot.compiler import compile_model
from aot.harness.samples import samples_for
from aot.options import Options
from tests.models import parse, random

ONE = compile_model(parse("g (float[1, 3] x) => (y) { y = Neg(x) }"), Options())
A = random(3)


def test_seeded_samples_follow_the_seed_and_differ_from_each_other():
    first, again, other = ([s.inputs["x"].tobytes() for s in samples_for(ONE, [], seed, 3)] for seed in (1, 1, 2))
    assert first == again
    assert len({*first, *other}) == 6


def test_seeded_indices_stay_in_range():
    gather = compile_model(parse("g (int64[50] k) => (y) { y = Gather(table, k) }", table=A), Options())
    for sample in samples_for(gather, [], 0, 4):
        assert set(reference.run(gather.imported.graph, [sample.inputs["k"]])[0]) == set(A[:2])
