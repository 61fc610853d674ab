"""Normalisation and linear Resize stay in integers: within one step, and nearly always on the very step."""

import numpy as np
import pytest

from aot import reference
from aot.passes.quantization import float_nodes
from tests.models import random
from tests.passes.quantization.layer import Layer, optimized

TYPES = [np.int8, np.uint8, np.int16]


def check(layer, dtype):
    graph = optimized(layer.model(dtype))
    assert float_nodes(graph) == []
    (got,) = reference.run(graph, list(layer.inputs.values()))
    steps = np.clip(layer.real() / layer.scale + layer.zero_point, np.iinfo(dtype).min, np.iinfo(dtype).max)
    assert np.abs(got - steps).max() < 0.55
    is_tie = np.abs(steps % 1 - 0.5) < 1e-3
    assert np.mean((got != np.rint(steps)) & ~is_tie) < 0.01


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("count", [2, 48, 5000])
@pytest.mark.parametrize("call", ["LayerNormalization(x, gamma, beta)", "RMSNormalization(x, gamma)"])
def test_normalization(call, count, dtype):
    layer = Layer(f"real = {call}", gamma=random(count) + 1, beta=random(count, seed=1))
    layer.input("x", (max(10_000 // count, 6), count), dtype)
    x = layer.inputs["x_integers"]
    x[0], x[1] = x[0, 0], np.iinfo(dtype).min
    x[2:4] //= 50
    if count < 100:  # an outlier would make the steps of all other rows too coarse to tell anything
        x[1, 0] = np.iinfo(dtype).max
    check(layer, dtype)


@pytest.mark.parametrize("deviation", ["m = ReduceMean(x, last) d = Sub(x, m)", "d = Identity(x)"])
def test_normalization_that_is_spelled_out(deviation):
    rest = "p = Pow(d, two) v = ReduceMean(p, last) e = Add(v, epsilon) s = Sqrt(e) n = Div(d, s) real = Mul(n, gamma)"
    numbers = {"last": np.int64([-1]), "two": np.float32(2), "epsilon": np.float32(1e-5), "gamma": random(48)}
    check(Layer(f"{deviation} {rest}", **numbers).input("x", (30, 48)), np.int8)


@pytest.mark.parametrize("call", ["InstanceNormalization", "GroupNormalization<num_groups=2>"])
def test_normalization_of_images(call):
    layer = Layer(f"n = {call}(x, gamma, beta) real = Relu(n)", gamma=random(6), beta=random(6, seed=1))
    check(layer.input("x", (2, 6, 9, 11)), np.int8)


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize(
    ("attributes", "sizes"),
    [
        ('mode="linear"', (18, 22)),
        ('mode="linear"', (13, 7)),
        ('mode="linear", coordinate_transformation_mode="align_corners"', (18, 22)),
        ('mode="cubic"', (20, 33)),
    ],
)
def test_resize(attributes, sizes, dtype):
    layer = Layer(f'real = Resize<{attributes}>(x, "", "", sizes)', sizes=np.int64([1, 8, *sizes]))
    check(layer.input("x", (1, 8, 9, 11), dtype), dtype)


@pytest.mark.parametrize(("scale", "zero_point"), [(0.25, -128), (49 / 1024, 5)])
def test_an_exact_resize_rounds_ties_to_even(scale, zero_point):
    layer = Layer('real = Resize<mode="linear">(x, "", "", sizes)', sizes=np.int64([1, 4, 18, 22]))
    layer.input("x", (1, 4, 9, 11), scale=scale, zero_point=zero_point)
    graph = optimized(layer.model(scale=scale, zero_point=zero_point))
    assert float_nodes(graph) == []
    (got,) = reference.run(graph, list(layer.inputs.values()))
    np.testing.assert_array_equal(got, np.rint(layer.real() / scale) + zero_point)
