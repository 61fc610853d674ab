from fuzz.builder import F32, F64, FLOATS, I32, I64, NUMBERS, need, step

_OF_FLOATS = ("Mean", "Mean", "Sum", "Max", "Min", "L1", "L2", "SumSquare", "LogSumExp")


@step(5)
def reduction(b):
    x = b.tensor((*FLOATS, I32, I64))
    kind = b.choice(_OF_FLOATS if x.dtype.kind == "f" else ("Sum", "Max", "Min"))
    return b.node(f"Reduce{kind}", x, b.axes(x), keepdims=b.integer(0, 1))


@step(1.5)
def extreme(b):
    axis = b.axis(x := b.tensor(NUMBERS))
    if b.chance(0.3):
        count = b.integer(1, x.shape[axis])
        return b.node("TopK", x, [count], outputs=2, axis=axis, largest=b.integer(0, 1))
    op_type = b.choice(("ArgMax", "ArgMin"))
    return b.node(op_type, x, axis=axis, keepdims=b.integer(0, 1), select_last_index=b.integer(0, 1))


@step(1)
def running_sum(b):
    axis = b.axis(x := b.tensor((F32, F64, I32, I64)))
    return b.node("CumSum", x, b.constant(axis, I64), exclusive=b.integer(0, 1), reverse=b.integer(0, 1))


@step(3)
def softmax(b):
    axis = b.axis(x := b.tensor(FLOATS))
    return b.node(b.choice(("Softmax", "Softmax", "Softmax", "LogSoftmax", "Hardmax")), x, axis=axis)


def batch_norm(b, x):
    scale, bias, mean = (b.constant(b.data(x.dtype, x.shape[1:2])) for _ in range(3))
    return b.node("BatchNormalization", x, scale, bias, mean, b.constant(b.random.uniform(0.5, 2, scale.size), x.dtype))


@step(5)
def normalization(b):
    x = b.tensor([F32], range(2, 6))
    axis, channels = b.integer(1, x.rank - 1), x.shape[1]
    match b.integer(0, 5):
        case 0 | 1:
            return b.node("LayerNormalization", x, *(b.weights(F32, x.shape[axis:]) for _ in range(2)), axis=axis)
        case 2:
            return batch_norm(b, x)
        case 3:
            return b.node("LpNormalization", x, axis=axis, p=b.integer(1, 2))
    need(x.size > x.shape[0] * channels)  # of a lone element, onnxruntime makes rounding errors alone
    parameters = [b.weights(F32, [channels]) for _ in range(2)]
    if b.chance(0.5):
        return b.node("InstanceNormalization", x, *parameters)
    groups = b.choice([k for k in range(1, channels + 1) if channels % k == 0])
    return b.node("GroupNormalization", x, *parameters, num_groups=groups, like=[x])


@step(1)
def rarer_sums(b):
    x = b.tensor([F32], range(2, 5))
    if x.rank == 4 and b.chance(0.5):
        return b.node("LRN", x, size=b.choice((1, 3, 5)), alpha=0.1)
    need(x.rank > 2 and max(x.shape) < 100)  # onnxruntime is off by 3e-3 at 260
    return b.node("DFT", b.node("Unsqueeze", x, [x.rank]), None, b.constant(b.integer(1, x.rank - 1), I64))


@step(0.7)
def products(b):
    x = b.node("Clip", b.tensor([F32], range(1, 4)), -1.2, 1.2)
    match b.integer(0, 2):
        case 0:
            return b.node("ReduceProd", x, b.axes(x), keepdims=b.integer(0, 1))
        case 1:
            return b.node("CumProd", x, b.constant(b.axis(x), I64), exclusive=b.integer(0, 1), reverse=b.integer(0, 1))
    size = b.integer(1, 4)
    return b.node("Det", b.fresh(F32, b.size(), size, size))


@step(1.5)
def short_time_fourier(b):
    x, length = b.node("Unsqueeze", b.tensor([F32], [2]), [2]), b.choice((2, 4, 6, 8, 15, 16))
    need(length <= x.shape[1])
    hop, window = b.constant(b.integer(1, 4), I64), b.weights(F32, [length])
    return b.node("STFT", x, hop, window, b.constant(length, I64), onesided=b.integer(0, 1))
