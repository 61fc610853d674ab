"""Operators that move elements, and resizing."""

import math

import numpy as np

from fuzz.tflite.builder import FLOAT, INT8, INT16, LITERT, UINT8, step
from fuzz.tflite.writer import Tensor

EVERY = (FLOAT, INT8, INT16)
LITERT_TYPES = (FLOAT, INT8, UINT8)


def _moved(b, name, x, others, shape, options=None):
    return b.add(name, [x, *others], b.like(x, shape), options, moves=True)


def _axis(b, rank):
    """An axis, and how the file says it."""
    axis = b.between(0, rank - 1)
    return axis, axis - rank * b.chance(0.3)


def _indices(b, shape, size):
    tensor = Tensor("int32", tuple(shape))
    return b.given(tensor, (0, size - 1)) if b.chance() else b.constant(b.random.integers(0, size, shape))


@step(EVERY, LITERT_TYPES, weight=2)
def reshape(b):
    x = b.take()
    size, last = math.prod(x.shape), b.choice(x.shape)
    shape = b.choice(((size,), (size // last, last), (1, size // last, 1, last), x.shape[::-1]))
    return _moved(b, "RESHAPE", x, [b.constant((-1, *shape[1:]))], shape)


@step(EVERY, LITERT_TYPES)
def expand_and_squeeze(b):
    x = b.take(b.between(1, 3))
    axis, said = _axis(b, len(x.shape) + 1)
    y = _moved(b, "EXPAND_DIMS", x, [b.constant([said])], (*x.shape[:axis], 1, *x.shape[axis:]))
    return _moved(b, "SQUEEZE", y, [], x.shape, {"squeeze_dims": (said,)}) if b.chance() else y


@step(EVERY, LITERT_TYPES)
def transpose(b):
    x = b.take()
    order = b.random.permutation(len(x.shape))
    return _moved(b, "TRANSPOSE", x, [b.constant(order)], [x.shape[axis] for axis in order])


@step(EVERY, LITERT_TYPES)
def reverse(b):
    x = b.take()
    return _moved(b, "REVERSE_V2", x, [b.constant([_axis(b, len(x.shape))[1]])], x.shape)


@step(EVERY, LITERT_TYPES, weight=2)
def concatenate(b):
    x = b.take()
    axis, said = _axis(b, len(x.shape))
    others = [b.partner(x, alike=b.type != UINT8, broadcasts=False) for _ in range(b.between(1, 2))]
    shape = [size * (len(others) + 1 if k == axis else 1) for k, size in enumerate(x.shape)]
    return _moved(b, "CONCATENATION", x, others, shape, {"axis": said})


@step(EVERY, LITERT_TYPES)
def pack(b):
    x = b.take(b.between(1, 3))
    axis, said = _axis(b, len(x.shape) + 1)
    shape, other = (*x.shape[:axis], 2, *x.shape[axis:]), b.partner(x, alike=True, broadcasts=False)
    return _moved(b, "PACK", x, [other], shape, {"axis": said, "values_count": 2})


@step(EVERY, LITERT_TYPES, weight=2)
def split(b):
    x = b.take(b.between(2, 4))
    axis, said = _axis(b, len(x.shape))
    size = x.shape[axis]

    def parts(*sizes):
        return [b.like(x, (*x.shape[:axis], *each, *x.shape[axis + 1 :])) for each in sizes]

    if size <= 4 and b.chance():
        return b.add("UNPACK", [x], parts(*[()] * size), {"num": size, "axis": said}, moves=True)
    if size > 1 and b.chance():
        first = b.between(1, size - 1)
        inputs = [x, b.constant([first, size - first]), b.constant(said)]
        return b.add("SPLIT_V", inputs, parts([first], [size - first]), {"num_splits": 2}, moves=True)
    count = 2 - size % 2
    return b.add("SPLIT", [b.constant(said), x], parts(*[[size // count]] * count), {"num_splits": count}, moves=True)


@step(EVERY, LITERT_TYPES, weight=2)
def pad(b):
    x, name = b.take(), b.choice(("PAD", "PAD", "PADV2", *["MIRROR_PAD"] * (b.type != INT16)))
    mode = b.choice((0, 1))
    most = [min(size - 1 + mode, 2) if name == "MIRROR_PAD" else 2 for size in x.shape]
    amounts = [[b.between(0, limit) * b.chance(0.6) for _ in range(2)] for limit in most]
    others = [b.constant(amounts), *([b.filled(b.like(x, (1,)))] if name == "PADV2" else [])]
    shape = [size + sum(pair) for size, pair in zip(x.shape, amounts, strict=True)]
    return _moved(b, name, x, others, shape, {"mode": mode} if name == "MIRROR_PAD" else None)


@step(EVERY, LITERT_TYPES)
def plain_slice(b):
    x = b.take()
    starts = [b.between(0, size - 1) for size in x.shape]
    shape = [b.between(1, size - start) for size, start in zip(x.shape, starts, strict=True)]
    sizes = [-1 if start + n == size else n for start, n, size in zip(starts, shape, x.shape, strict=True)]
    return _moved(b, "SLICE", x, [b.constant(starts), b.constant(sizes)], shape)


@step(EVERY, LITERT_TYPES, weight=2)
def strided_slice(b):
    x, rows, shape = b.take(), [], []
    masks = dict.fromkeys(("begin_mask", "end_mask", "shrink_axis_mask"), 0)
    for axis, size in enumerate(x.shape):
        start, stride = b.between(-size, size - 1), b.choice((1, 1, 2, -1, -2))
        stop = b.choice([end for end in range(-size - 2, size + 2) if range(size)[start:end:stride]])
        if axis and b.chance(0.2):
            masks["shrink_axis_mask"] |= 1 << axis
            rows.append((start, start + 1, 1))
            continue
        from_start, to_end = b.chance(0.2), b.chance(0.2)
        masks["begin_mask"] |= from_start << axis
        masks["end_mask"] |= to_end << axis
        rows.append((start, stop, stride))
        shape.append(len(range(size)[None if from_start else start : None if to_end else stop : stride]))
    return _moved(b, "STRIDED_SLICE", x, list(map(b.constant, zip(*rows, strict=True))), shape, masks)


@step(litert=LITERT_TYPES, weight=0.5)
def slice_with_ellipsis(b):
    x = b.take(3)
    operands = [b.constant(row) for row in ((0, 0, 0), (0, 0, 1), (1, 1, 1))]
    return _moved(b, "STRIDED_SLICE", x, operands, (*x.shape[:2], 1, 1), {"ellipsis_mask": 1, "new_axis_mask": 2})


@step((FLOAT, INT8), LITERT_TYPES)
def gather(b):
    x = b.take(b.between(1, 3))
    axis, said = _axis(b, len(x.shape))
    batch = b.between(0, axis) * b.chance(0.3)
    indices = _indices(b, (*x.shape[:batch], b.between(1, 4)), x.shape[axis])
    shape = (*x.shape[:axis], indices.shape[-1], *x.shape[axis + 1 :])
    return _moved(b, "GATHER", x, [indices], shape, {"axis": said, "batch_dims": batch})


@step((FLOAT, INT8), LITERT_TYPES)
def gather_nd(b):
    x = b.take(b.between(2, 4))
    return _moved(b, "GATHER_ND", x, [_indices(b, (3, 2), min(x.shape[:2]))], (3, *x.shape[2:]))


@step((FLOAT, INT8), (FLOAT,), weight=0.5)
def embedding_lookup(b):
    table = b.filled(b.tensor((6, 5), type_name=INT8))
    table.zero_point *= not b.is_float
    y = b.tensor((3, 5)) if b.is_float else b.like(table, (3, 5))
    return b.add("EMBEDDING_LOOKUP", [_indices(b, (3,), 6), table], y)


@step(EVERY, (FLOAT, INT8))
def update_slice(b):
    x = b.take()
    update = b.given(b.like(x, [b.choice((size, b.between(1, size))) for size in x.shape]))
    return _moved(b, "DYNAMIC_UPDATE_SLICE", x, [update, _indices(b, (len(x.shape),), 6)], x.shape)


@step(litert=(FLOAT,), weight=0.5)
def scatter_nd(b):
    x = b.take(2)
    inputs = [_indices(b, (x.shape[0], 1), 4), x, b.constant((4, x.shape[1]))]
    return b.add("SCATTER_ND", inputs, b.like(x, (4, x.shape[1])))


@step(litert=(FLOAT,), weight=0.5)
def one_hot(b):
    indices, axis = b.given(Tensor("int32", (2, 3)), (-1, 5)), b.between(0, 2)
    inputs = [indices, b.constant(5), b.constant(2, FLOAT), b.constant(-1, FLOAT)]
    return b.add("ONE_HOT", inputs, b.tensor(np.insert(indices.shape, axis, 5).tolist()), {"axis": axis}, moves=True)


@step((FLOAT, INT8), LITERT_TYPES)
def depth_and_space(b):
    batch, height, width, depth = b.shape(4)
    x, options = b.given(b.tensor((batch, height, width, 4 * depth))), {"block_size": 2}
    y = _moved(b, "DEPTH_TO_SPACE", x, [], (batch, 2 * height, 2 * width, depth), options)
    return [y, _moved(b, "SPACE_TO_DEPTH", b.given(b.like(y)), [], x.shape, options)]


@step((FLOAT, INT8), LITERT_TYPES)
def batch_and_space(b):
    x, pads = b.take(b.between(3, 4)), int(b.interpreter == LITERT)  # Micro never sets its padding
    blocks = [b.choice([n for n in (1, 2, 3, 4) if pads or size % n == 0]) for size in x.shape[1:-1]]
    amounts = [(pads, -(size + pads) % block) for size, block in zip(x.shape[1:], blocks, strict=False)]
    space = [(size + sum(pair)) // block for size, pair, block in zip(x.shape[1:], amounts, blocks, strict=False)]
    operands = [b.constant(blocks), b.constant(amounts)]
    y = _moved(b, "SPACE_TO_BATCH_ND", x, operands, (x.shape[0] * math.prod(blocks), *space, x.shape[-1]))
    return [y, _moved(b, "BATCH_TO_SPACE_ND", b.given(b.like(y)), operands, x.shape)]


@step(EVERY, LITERT_TYPES)
def repeat(b):
    x = b.take(b.between(1, 3))
    if b.interpreter == LITERT and b.chance():
        counts = [b.between(1, 3) for _ in x.shape]
        return _moved(b, "TILE", x, [b.constant(counts)], np.multiply(x.shape, counts).tolist())
    shape = (2, *(3 if size == 1 else size for size in x.shape))
    return _moved(b, "BROADCAST_TO", x, [b.constant(shape)], shape)


@step((FLOAT, INT8), (FLOAT,))
def from_shapes(b):
    x = b.take()
    sizes = b.add("SHAPE", [x], Tensor("int32", (len(x.shape),)), {"out_type": 2})
    results = [
        b.add("BROADCAST_ARGS", [sizes, b.constant([1])], b.like(sizes)),
        b.add("ZEROS_LIKE", [x], b.like(x), last=True),
        b.add("FILL", [b.constant(x.shape), b.given(b.like(x, ()))], b.like(x), moves=True),
    ]
    if b.interpreter == LITERT:
        rank = b.add("RANK", [x], Tensor("int32", ()))
        results.append(b.add("RANGE", [rank, b.constant(0), b.constant(-1)], b.like(sizes)))
    return results


@step(EVERY, (FLOAT, INT8), weight=3)
def resize(b):
    x = b.take(4)
    name = b.choice(("RESIZE_NEAREST_NEIGHBOR", *["RESIZE_BILINEAR"] * (b.type != INT16)))
    space = [b.choice((2 * size, 2 * size, 4 * size, 3 * size, b.between(1, 12))) for size in x.shape[1:3]]
    options = {"align_corners": False} | b.choice(({}, {"align_corners": True}, {"half_pixel_centers": True}))
    return b.add(name, [x, b.constant(space)], b.like(x, (x.shape[0], *space, x.shape[3])), options)
