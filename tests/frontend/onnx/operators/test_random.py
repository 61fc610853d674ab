import numpy as np
import pytest

from tests.models import assert_same, parse, run_compiled, run_reference, single

COUNT = 40_000
ERROR = 4 / COUNT**0.5  # four standard errors


def draw(op_type, inputs=None, run=run_reference, **attributes):
    return run(single(op_type, inputs or {}, opset=22, **attributes), inputs or {})[0]


def test_uniform_numbers_fill_their_range_without_correlation():
    x = draw("RandomUniform", shape=[200, 200], low=2.0, high=6.0, seed=1.0)
    np.testing.assert_allclose(np.histogram(x, 4, (2, 6))[0] / COUNT, 0.25, atol=ERROR / 2)
    for a, b in ((x[1:], x[:-1]), (x[:, 1:], x[:, :-1])):
        assert abs(np.corrcoef(a.ravel(), b.ravel())[0, 1]) < ERROR


def test_normal_numbers_have_the_right_moments():
    z = (draw("RandomNormalLike", {"x": np.zeros(COUNT, "d")}, mean=3.0, scale=2.0) - 3) / 2
    assert z.dtype == np.float64
    np.testing.assert_allclose([z.mean(), z.std(), (abs(z) < 1).mean()], [0, 1, 0.6827], atol=ERROR)


def test_bernoulli_follows_its_probabilities():
    p = np.tile(np.float32([0, 0.2, 1]), (COUNT, 1))
    shares = draw("Bernoulli", {"p": p}, dtype=9).mean(0)
    assert (shares[0], shares[2]) == (0, 1) and shares[1] == pytest.approx(0.2, abs=ERROR / 2)


def test_multinomial_follows_its_logits():
    logits = np.float32([[-np.inf, 5, 5 + np.log(3), -np.inf]])
    counts = np.bincount(draw("Multinomial", {"x": logits}, sample_size=COUNT).ravel(), minlength=4)
    assert (counts[0], counts[3]) == (0, 0) and counts[1] / COUNT == pytest.approx(0.25, abs=ERROR / 2)


def test_dropout_takes_its_mode_at_run_time():
    inputs = {"x": np.ones(COUNT, "f"), "ratio": np.array(0.75, "f"), "training": np.array(True)}
    model = single("Dropout", inputs, outputs=2)
    y, mask = run_compiled(model, inputs)
    assert np.array_equal(y, mask * 4) and mask.mean() == pytest.approx(0.25, abs=ERROR / 2)
    assert_same(run_reference(model, {**inputs, "training": np.array(False)}), [inputs["x"], np.ones(COUNT, bool)])


def test_only_nodes_with_the_same_seed_agree():
    nodes = [
        f"{name} = RandomNormal<shape=[50]{seed}>()"
        for name, seed in zip("abcde", [",seed=1.0", ",seed=1.0", ",seed=2.0", "", ""], strict=True)
    ]
    model = parse(f"g () => (float[50] a, float[50] b, float[50] c, float[50] d, float[50] e) {{ {' '.join(nodes)} }}")
    a, b, *others = results = run_compiled(model, {})
    assert np.array_equal(a, b) and len(np.unique([a, *others])) == 200
    assert_same(results, run_reference(model, {}))
