"""Each primitive's axis mapping, against what the numpy reference computes."""

from dataclasses import replace

import numpy as np
import pytest

from aot import ops
from aot.ir import constant, placeholder
from aot.ir.expr import arg
from aot.ir.graph import producers
from aot.ir.strided import Strided
from aot.ir.window import Window
from aot.passes.boxes import needs
from aot.reference import run_node


def real(*shape):
    return placeholder(np.float32, shape)


def indices(*shape):
    return placeholder(np.int64, shape)


def plus(y, extra):
    node = y.node
    return replace(node, inputs=(*node.inputs, extra), epilogue=arg(0, y.dtype) + arg(1, y.dtype)).output


WINDOWS = (Window(3, 2, 1, 1, 2), Window(2, 1, 3, 0, 1))
FOREST = [np.int32([1]), np.int32([0]), np.int32([0, 1]), np.int64([0, 1]), np.int32([[-1, -2], [0, -3]])]

# With each result, a letter for each of its axes: Whole, or else for each input One to one, Sliding or Broadcast.
CASES = {
    "map": (ops.compute(lambda a, b: a * b, real(4, 1, 3), real(1, 5, 3)), "OB BO OO"),
    "transpose": (ops.transpose(real(3, 4, 5), (2, 0, 1)), "O O O"),
    "slice": (ops.slice_axis(real(3, 9, 2), 1, 1, 8, 2), "O S O"),
    "flip": (ops.slice_axis(real(3, 4), 1, None, None, -1), "O W"),
    "broadcast": (ops.broadcast(real(3, 1), (2, 3, 4)), "B O B"),
    "merge": (ops.reshape(real(3, 4, 2, 5), (3, 8, 5)), "O S O"),
    "split": (ops.reshape(real(3, 8), (3, 1, 2, 4)), "O B S W"),
    "frames": (ops.view(real(8, 2), Strided((3, 4, 2), (4, 2, 1))), "S W O"),
    "diagonal": (ops.view(real(4, 4), Strided((4,), (5,))), "S"),
    "concat": (ops.concat([real(3, 2), real(3, 1), real(3, 4)], 1), "OOO SSS"),
    "pad": (ops.pad(real(3, 4, 2), [(2, 1), (0, 0), (0, 1)], real()), "SB OB SB"),
    "gather": (ops.gather(real(3, 4, 5), indices(2, 3), 1), "OB BO BO OB"),
    "scatter": (ops.scatter(real(4, 3), indices(3), real(3, 3), "add"), "W OBO"),
    "corner": (ops.corner(real(3, 4), {1: indices()}, real()), "OBB W"),
    "insert": (ops.insert(real(3, 4), real(3, 2), 1, indices(), indices()), "OOBB W"),
    "sort": (ops.sort(real(3, 5), 2)[0], "O W"),
    "reduce": (plus(ops.reduce(real(3, 4, 5), "max", [1]), real(1, 1, 5)), "OB W OO"),
    "cumulate": (ops.cumulate(real(3, 4), "add", 0), "W O"),
    "softmax": (ops.softmax(real(3, 4, 2), 1), "O W O"),
    "normalize": (ops.normalize(real(3, 4, 2), [0, 2], 0.1), "W O W"),
    "reduce_map": (
        ops.ReduceMap(
            (real(3, 4),),
            (1,),
            (ops.Statistic(arg(0, np.float32), "add"),),
            arg(0, np.float32) - arg(1, np.float32),
            False,
        ).output,
        "O W",
    ),
    "conv": (
        plus(ops.conv(real(2, 7, 6, 3), real(4, 3, 2, 3), real(4), WINDOWS), real(1, 4, 1, 4)),
        "OBBB SBBO SBBB BOOO",
    ),
    "depthwise": (ops.conv(real(2, 7, 6, 3), real(3, 3, 2, 1), real(3), WINDOWS, 3), "OBB SBB SBB OOO"),
    "grouped": (ops.conv(real(2, 7, 6, 4), real(4, 3, 2, 2), real(4), WINDOWS, 2), "OBB SBB SBB W"),
    "multiplier": (ops.conv(real(2, 7, 6, 2), real(4, 3, 2, 1), real(4), WINDOWS, 2), "OBB SBB SBB W"),
    "matmul": (plus(ops.matmul(real(2, 1, 4, 4), real(1, 3, 4, 4), real(4)), real(2, 1, 4, 1)), "OBBO BOBB OBBO BOOB"),
    "pool": (plus(ops.pool(real(2, 7, 6, 3), "add", WINDOWS), real(2, 4, 4, 1)), "OO SO SO OB"),
    "fft": (ops.fft(real(3, 4, 2)), "O W W"),
    "trees": (ops.trees(indices(5, 2), [*map(constant, FOREST), real(3, 2)], "add", 2), "OBBBBBB W"),
    "region_pool": (
        ops.region_pool(real(3, 4, 4, 2), indices(3), real(3, 2, 3), real(3, 4, 3), "mean"),
        "BOOO BBOB BBBO OBBB",
    ),
}
EACH = pytest.mark.parametrize("node", [y.node for y, _ in CASES.values()], ids=CASES)


def draw(random, x):
    if x.data is not None:
        return x.data
    return np.asarray(random.uniform(0, 3, x.shape), x.dtype)


def boxes(random, shape):
    for _ in range(25):
        yield tuple(range(*sorted(random.choice(size + 1, 2, replace=False))) for size in shape)


def cut(box):
    return (*(slice(part.start, max(part.stop, 0)) for part in box), ...)


def test_every_primitive_with_a_mapping_has_a_case():
    kinds = {kind for kind in vars(ops).values() if hasattr(kind, "op") and kind.follows is not ops.Primitive.follows}
    assert kinds == {type(y.node) for y, _ in CASES.values()}


@pytest.mark.parametrize(("y", "letters"), CASES.values(), ids=CASES)
def test_a_mapping_says_all_that_it_can(y, letters):
    def spelled(followed):
        if followed is None:
            return "W"
        alongs = map(followed.get, range(len(y.node.inputs)))
        return "".join("B" if along is None else "O" if along.is_one_to_one else "S" for along in alongs)

    assert " ".join(spelled(y.node.follows(axis)) for axis in range(y.rank)) == letters


@EACH
def test_what_is_not_needed_does_not_matter(node):
    random = np.random.default_rng(0)
    for box in boxes(random, node.outputs[0].shape):
        needed = needs(node, box)
        operands, others = ([draw(random, x) for x in node.inputs] for _ in range(2))
        for operand, other, part in zip(operands, others, needed.inputs, strict=True):
            other[cut(part)] = operand[cut(part)]
        for wanted, got in zip(run_node(node, operands), run_node(node, others), strict=True):
            np.testing.assert_array_equal(got[cut(needed.result)], wanted[cut(needed.result)])


@pytest.mark.parametrize("name", [name for name, (y, _) in CASES.items() if not y.made_by(ops.View)])
def test_the_needed_parts_alone_give_the_part_of_the_result(name):
    node = CASES[name][0].node
    random = np.random.default_rng(1)
    for box in boxes(random, node.outputs[0].shape):
        needed = needs(node, box)
        operands = [draw(random, x) for x in node.inputs]
        parts = [operand[cut(part)] for operand, part in zip(operands, needed.inputs, strict=True)]
        if not parts[0].size and not isinstance(node, ops.Concat):
            continue  # padding alone
        smaller = node.resized([placeholder(part.dtype, part.shape) for part in parts], needed.windows)
        for wanted, got in zip(run_node(node, operands), run_node(smaller, parts), strict=True):
            np.testing.assert_allclose(got, wanted[cut(needed.result)], rtol=1e-6, strict=True)


def test_random_views_need_what_they_select():
    random = np.random.default_rng(2)
    x = real(4, 1, 6, 3)
    elements = np.arange(x.size, dtype=np.float32).reshape(x.shape)
    checked = 0
    while checked < 300:
        shape = tuple(random.integers(1, 4, 3).tolist())
        strides = tuple(random.choice([-18, -3, -1, 0, 1, 2, 3, 4, 6, 9, 18, 36], 3).tolist())
        layout = Strided(shape, strides, int(random.integers(x.size)))
        if layout.span[0] < 0 or layout.span[1] > x.size:
            continue
        node = ops.View((x,), layout)
        needed = needs(node, next(boxes(random, shape)))
        assert np.isin(run_node(node, [elements])[0][cut(needed.result)], elements[cut(needed.inputs[0])]).all()
        checked += 1


def test_time_follows_through_frames_and_interleaved_phases():
    frames = ops.view(real(1, 1000), Strided((1, 5, 256), (1000, 160, 1)))
    assert frames.node.follows(1) == {0: ops.Along(1, Window(256, 160, after=-104))}
    interleaved = ops.reshape(real(1, 10, 4 * 3), (1, 40, 3))
    assert interleaved.node.follows(1) == {0: ops.Along(1, upsampling=4)}
    assert needs(interleaved.node, (range(1), range(7, 13), range(3))).inputs == [(range(1), range(1, 4), range(12))]


def test_an_axis_is_traced_until_its_positions_mix():
    x = real(3, 4)
    turned = ops.transpose(x, (1, 0))
    sums = ops.reduce(turned, "add", [0])
    centered = ops.scalar("sub", turned, sums)
    nodes = producers([centered])
    assert ops.trace_axis(nodes, x, 0) == {x: 0, turned: 1, sums: 1, centered: 1}
    assert ops.trace_axis(nodes, x, 1) == {x: 1, turned: 0}
