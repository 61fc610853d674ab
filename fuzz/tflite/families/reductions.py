"""Pools, reductions and operators that normalise rows."""

import math
from dataclasses import replace

from flatbuffers import flexbuffers

from fuzz.tflite.builder import FLOAT, INT8, INT16, LITERT, UINT8, step
from fuzz.tflite.families.layers import window
from fuzz.tflite.writer import Tensor

EVERY = (FLOAT, INT8, INT16)
BYTES = (INT8, UINT8)


@step(EVERY, (FLOAT, *BYTES), weight=3)
def pool(b):
    x, name = b.take(4), b.choice(("MAX_POOL_2D", "AVERAGE_POOL_2D", *["L2_POOL_2D"] * b.is_float))
    (height, width), space, options = window(b, x, dilates=False)
    options |= {"filter_height": height, "filter_width": width}
    return b.add(name, [x], b.like(x, (x.shape[0], *space, x.shape[3])), options)


def _reduced(b, name, x, make):
    rank, keeps = len(x.shape), b.chance()
    axes = [int(axis) for axis in b.random.choice(rank, b.between(1, min(rank, 2)), replace=False)]
    shape = [1 if axis in axes else size for axis, size in enumerate(x.shape) if keeps or axis not in axes]
    count = math.prod(x.shape[axis] for axis in axes)
    listed = b.constant([axis - rank * b.chance(0.3) for axis in axes])
    return b.add(name, [x, listed], make(shape, count), {"keep_dims": keeps})


@step(EVERY, (FLOAT,), weight=3)
def mean_or_sum(b):
    x, name = b.take(), b.choice(("MEAN", "MEAN", "SUM"))

    def output(shape, count):
        return b.like(x, shape) if b.chance(0.3) else b.tensor(shape, b.reach(x) * (count if name == "SUM" else 1))

    return _reduced(b, name, x, output)


@step((FLOAT, INT8), (FLOAT, *BYTES))
def reduce_extreme(b):
    x = b.take()
    names = ("REDUCE_MAX", "REDUCE_MIN", *["REDUCE_PROD"] * (b.is_float and b.interpreter == LITERT))
    y = _reduced(b, b.choice(names), x, lambda shape, _: b.like(x, shape))
    b.pool = [other for other in b.pool if other is not y or b.operators[-1].name != "REDUCE_PROD"]
    return y


@step(litert=(FLOAT,), weight=0.5)
def reduce_flags(b):
    x = b.given(Tensor("bool", b.shape()))
    return _reduced(b, b.choice(("REDUCE_ANY", "REDUCE_ALL")), x, lambda shape, _: b.like(x, shape))


@step((FLOAT, INT8), (FLOAT, *BYTES))
def arg_extreme(b):
    x = b.take(exact=True)
    axis = b.between(0, len(x.shape) - 1)
    y = Tensor("int32", x.shape[:axis] + x.shape[axis + 1 :])
    return b.add(b.choice(("ARG_MAX", "ARG_MIN")), [x, b.constant([axis])], y, {"output_type": 2})


@step((FLOAT, INT8), (FLOAT,))
def cumsum(b):
    x = b.take()
    axis, options = b.constant(b.between(0, len(x.shape) - 1)), {"exclusive": b.chance(), "reverse": b.chance()}
    return b.add("CUMSUM", [x, axis], b.tensor(x.shape, 4 * b.reach(x)), options)


@step(litert=(FLOAT, *BYTES))
def top_k(b):
    x = b.take(exact=True)
    shape = (*x.shape[:-1], b.between(1, x.shape[-1]))
    return b.add("TOPK_V2", [x, b.constant(shape[-1])], [b.like(x, shape), Tensor("int32", shape)], moves=True)


@step(EVERY, (FLOAT, *BYTES), weight=3)
def softmax(b):
    x = b.take()
    grid = {FLOAT: (None, 0), INT8: (1 / 256, -128), UINT8: (1 / 256, 0), INT16: (2**-15, 0)}[b.type]
    widens = b.type == INT8 and b.interpreter != LITERT and b.chance(0.2)
    y = Tensor(INT16, x.shape, 2**-16, -32768) if widens else Tensor(b.type, x.shape, *grid)
    return b.add("SOFTMAX", [x], y, {"beta": b.choice((1.0, 1.0, 0.5, 3.0))})


@step((FLOAT, INT8), (FLOAT,))
def log_softmax(b):
    x = b.take()
    return b.add("LOG_SOFTMAX", [x], b.like(x) if b.is_float else Tensor(INT8, x.shape, 1 / 16, 127))


@step((FLOAT, INT8), (FLOAT, *BYTES))
def l2_normalization(b):
    x = b.take(exact=True)
    y = b.like(x) if b.is_float else replace(b.like(x), scale=1 / 128, zero_point=128 * (b.type == UINT8))
    return b.add("L2_NORMALIZATION", [x], y, {"fused_activation_function": 0})


@step(litert=(FLOAT,), weight=0.5)
def local_response(b):
    """LiteRT's reference kernel, unlike its usual one, leaves out a window's last channel. So these have them all."""
    x = b.take(4)
    options = {"radius": x.shape[3], "bias": 1.0, "alpha": 0.3, "beta": b.choice((0.5, 0.75))}
    return b.add("LOCAL_RESPONSE_NORMALIZATION", [x], b.like(x), options)


@step(litert=(FLOAT,))
def detection(b):
    """LiteRT leaves what follows the last detection as it finds it, so these boxes fill the outputs."""
    count, classes, most, is_regular = 40, b.between(1, 4), b.between(1, 4), b.chance()
    options = {
        "max_detections": most,
        "max_classes_per_detection": 1 if is_regular else b.between(1, classes),
        "detections_per_class": b.between(1, 5),
        "use_regular_nms": is_regular,
        "nms_score_threshold": 0.0,
        "nms_iou_threshold": b.choice((0.2, 0.5)),
        "num_classes": classes,
    } | {"y_scale": 10.0, "x_scale": 8.0, "h_scale": 5.0, "w_scale": 4.0}
    anchors = b.constant(b.random.uniform((0, 0, 0.1, 0.1), (1, 1, 0.4, 0.4), (count, 4)), FLOAT)
    shape = (1, count, classes + b.chance())
    scores = b.constant(b.random.permutation(math.prod(shape)).reshape(shape) / math.prod(shape), FLOAT)
    capacity = most * options["max_classes_per_detection"]
    outputs = [Tensor(FLOAT, shape) for shape in ((1, capacity, 4), (1, capacity), (1, capacity), (1,))]
    inputs = [b.given(Tensor(FLOAT, (1, count, 4))), scores, anchors]
    return b.add("TFLite_Detection_PostProcess", inputs, outputs, bytes(flexbuffers.Dumps(options)), last=True)


@step(litert=(FLOAT,), weight=0.5)
def suppression(b):
    most, has_scores = b.between(1, 12), b.chance()
    scores = b.constant(b.random.permutation(10) / 10, FLOAT)
    numbers = [b.constant(number, FLOAT) for number in (0.1, 0.25, 0)[: 2 + has_scores]]
    outputs = [Tensor("int32", (most,)), *[Tensor(FLOAT, (most,))] * has_scores, Tensor("int32", ())]
    # LiteRT chooses a box without area again and again, so equal corners are moved apart.
    corners = b.given(Tensor(FLOAT, (10, 4)))
    boxes = b.add("ADD", [corners, b.constant((0, 0, 0.37, 0.37), FLOAT)], Tensor(FLOAT, (10, 4)))
    inputs = [boxes, scores, b.constant(most), *numbers]
    return b.add(f"NON_MAX_SUPPRESSION_V{4 + has_scores}", inputs, outputs, last=True)


@step(litert=(FLOAT,))
def spectrum(b):
    x, lengths = b.take(3), [b.choice((1, 1, 4)), b.choice((2, 8, 16))]
    shape = (x.shape[0], lengths[0], lengths[1] // 2 + 1)
    y = b.add("RFFT2D", [x, b.constant(lengths)], Tensor("complex64", shape))
    rows = b.add("RESHAPE", [y, b.constant((shape[0], -1))], b.like(y, (shape[0], shape[1] * shape[2])))
    return b.add(b.choice(("REAL", "IMAG", "COMPLEX_ABS")), [rows], b.tensor(rows.shape))
