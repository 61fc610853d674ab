"""Compiles damaged model files. Each must compile or be refused, with no other exception and no hang.

python -m fuzz.mutate --count 20000 --keep failures/ [MODEL.onnx ...]
"""

import argparse
import contextlib
import random
import resource
import tempfile
import traceback
import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx.parser
from google.protobuf.message import Message
from onnx import ModelProto, TensorProto, numpy_helper

import aot
from fuzz.generate import generate
from fuzz.patience import Hang, patience

PATIENCE = 20
"""Seconds of processor time for one file."""
MEMORY = 3 * 2**30

INTEGERS = [0, 1, -1, 2, -2, 3, 4, 7, 8, 16, 255, 10**4, 10**6, 2**31 - 1, -(2**31), 2**32, 2**63 - 1, -(2**63)]
FLOATS = [0.0, -0.0, 1.0, -1.0, 0.5, 3.0, 1e-40, 1e-8, 1e6, 3e38, np.inf, -np.inf, np.nan]
_OPERATORS = sorted({schema.name for schema in onnx.defs.get_all_schemas()})
_SEEDS = [
    """cnn (float[N,2,6,6] x) => (y) <float[2,2,3,3] w, float[2] b, int64[2] s = {0, -1}, float[3,18] d> {
        c = Conv<pads = [1, 1, 1, 1], strides = [1, 1], group = 1>(x, w, b)  n = BatchNormalization(c, b, b, b, b)
        r = Relu(n)  a = Add(r, x)  p = MaxPool<kernel_shape = [2, 2], strides = [2, 2], ceil_mode = 1>(a)
        f = Reshape(p, s)  g = Gemm<transB = 1, alpha = 1.0>(f, d)  y = Softmax<axis = 1>(g) }""",
    """decoder (float[1,2,3,3] x) => (y) <float[2,2,2,2] w, float[4] s = {1, 1, 2, 1.5}, int64[2] p = {1, 2},
        int64[1] k = {-1}> { t = ConvTranspose<strides = [2, 2], dilations = [1, 1]>(x, w)
        r = Resize<mode = "linear">(t, "", s)  e = Pad<mode = "reflect">(r, p, "", k)
        y = AveragePool<kernel_shape = [3, 3], pads = [1, 0, 1, 0]>(e) }""",
    """quantized (float[1,2,4,4] x) => (y) <float s = {0.1}, int8 z = {3}, int8[2,2,3,3] w, float[2] v = {0.1, 0.2}> {
        q = QuantizeLinear(x, s, z)  d = DequantizeLinear(q, s, z)  k = DequantizeLinear<axis = 0>(w, v)
        c = Conv<pads = [1, 1, 1, 1]>(d, k)  u = QuantizeLinear(c, s, z)  y = DequantizeLinear(u, s, z) }""",
    """text (int64[3,1] ids) => (y, h) <float[5,2] e, float[1,8,2] w, float[2] g> {
        x = Gather(e, ids)  n = LayerNormalization<epsilon = 0.001>(x, g)  o, h = LSTM<hidden_size = 2>(n, w, w)
        t = Transpose<perm = [1, 2, 3, 0]>(o)  y = ArgMax<axis = -1>(t) }""",
    """flow (float[4] x, bool c) => (y) <int64 n = {3}> {
        a = If(c) <then_branch = t () => (p) { p = Tanh(x) }, else_branch = e () => (q) { q = Neg(x) }>
        v, y = Loop(n, c, a) <body = b (int64 i, bool go, float[4] u) => (more, w, row) {
            more = Identity(go)  row = Gather(u, i)  w = Mul(u, x) }> }""",
    """detector (float[1,5,4] b, float[1,1,5] s) => (y, z) <int64[1] m = {3}, int64 c = {2}, int64[1] o = {1}> {
        k = NonMaxSuppression(b, s, m)  i = Gather<axis = 1>(k, c)  g = Gather<axis = 1>(b, i)
        l = Slice(g, o, m, o)  y = ReduceMean(l, o)  z = NonZero(l) }""",
]


def seed_models() -> list[ModelProto]:
    """Small models of several kinds. A value that is only declared becomes an initializer."""
    models = [onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 21]> {text}') for text in _SEEDS]
    for model in models:
        for info in model.graph.value_info:
            shape = [dim.dim_value for dim in info.type.tensor_type.shape.dim]
            dtype = onnx.helper.tensor_dtype_to_np_dtype(info.type.tensor_type.elem_type)
            data = np.random.default_rng(0).uniform(0.1, 3, shape).astype(dtype)
            model.graph.initializer.append(numpy_helper.from_array(data, info.name))
    return models


def _fields(message: Message) -> Iterator[tuple[Message, Any]]:
    for field, value in message.ListFields():
        yield message, field
        if field.message_type:
            for inner in value if field.is_repeated else [value]:
                yield from _fields(inner)


def _another(old: Any, name: str, names: Sequence[str], draw: random.Random) -> Any:
    if isinstance(old, str):
        return draw.choice(_OPERATORS if name == "op_type" else names)
    if isinstance(old, bytes):
        return change_bytes(old, draw)
    if isinstance(old, float):
        return draw.choice(FLOATS)
    return draw.choice([old + 1, old - 1, draw.randrange(30), draw.choice(INTEGERS)])


def _change_tensor(tensor: TensorProto, draw: random.Random) -> None:
    """Another element, shape or type, with the stored data still fitting."""
    array = numpy_helper.to_array(tensor).copy()
    choice = draw.randrange(4)
    if choice == 0:
        array = np.resize(array, [draw.choice([0, 1, 1, 2, 3, *array.shape]) for _ in range(draw.randrange(5))])
    elif choice == 1:
        array = array.astype(draw.choice(["float16", "float32", "float64", "int8", "uint8", "int32", "int64", "bool"]))
    else:
        array.flat[draw.randrange(array.size)] = draw.choice(FLOATS if array.dtype.kind == "f" else INTEGERS)
    tensor.CopyFrom(numpy_helper.from_array(array, tensor.name))


def _change_field(model: ModelProto, draw: random.Random) -> None:
    fields = list(_fields(model))
    names = ["", *(value for owner, field in fields if isinstance(value := getattr(owner, field.name), str))]
    # A changed number often gets past the importer, and a changed name seldom does.
    odds = [1 if field.message_type or field.type == field.TYPE_STRING else 6 for _, field in fields]
    odds = [0.2 if field.name in ("type", "ir_version") else odd for odd, (_, field) in zip(odds, fields, strict=True)]
    ((owner, field),) = draw.choices(fields, odds)
    value = getattr(owner, field.name)
    if isinstance(owner, TensorProto) and draw.random() < 0.8:
        _change_tensor(owner, draw)
    elif field.is_repeated:
        position, choice = draw.randrange(len(value)), draw.randrange(4)
        if choice == 0:
            del value[position]
        elif choice == 1 or field.message_type:
            value.append(value[position])
        else:
            value[position] = _another(value[position], field.name, names, draw)
    elif field.message_type or draw.random() < 0.1:
        owner.ClearField(field.name)
    else:
        setattr(owner, field.name, _another(value, field.name, names, draw))


def change_bytes(content: bytes, draw: random.Random) -> bytes:
    at, other = draw.randrange(len(content) + 1), draw.randrange(len(content) + 1)
    head, tail, byte = content[:at], content[at:], bytes([draw.choice([0, 255, 128, 49, draw.randrange(256)])])
    return draw.choice([*[head + byte + tail[1:]] * 4, head, head + tail[1:], head + content[other:][:16] + tail])


def mutated(seeds: Sequence[ModelProto], number: int) -> bytes:
    """File `number` of an endless series. Half come from these models, and half from random graphs."""
    draw, model = random.Random(number), ModelProto()
    model.CopyFrom(generate(number).model if number % 2 else draw.choice(seeds))
    kind = draw.random()
    if kind < 0.25:
        form = "protobuf" if kind < 0.18 else draw.choice(["json", "textproto", "onnxtxt"])
        with warnings.catch_warnings(action="ignore"):
            return change_bytes(onnx.serialization.registry.get(form).serialize_proto(model), draw)
    for _ in range(draw.choice([1, 1, 2, 3])):
        # Some changes do not fit their field, or follow one that has already broken a tensor.
        with contextlib.suppress(Exception), warnings.catch_warnings(action="ignore"):
            _change_field(model, draw)
    return bytes(model.SerializeToString())


def outcome(path: Path, compile_file: Callable[[Path], object] = aot.compile) -> str:
    """The word compiled or refused, or else a traceback."""
    try:
        with patience(PATIENCE):
            compile_file(path)
    except aot.CompileError:
        return "refused"
    except (Exception, Hang):
        return traceback.format_exc(limit=-4)
    return "compiled"


def parser_of(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", nargs="*", type=Path, help="small models to damage, beside random graphs")
    parser.add_argument("--first", type=int, default=0, help="the number of the first file")
    parser.add_argument("--count", type=int, default=1000)
    parser.add_argument("--keep", type=Path, help="a folder for the files that fail")
    return parser


def campaign(
    arguments: argparse.Namespace,
    damaged: Callable[[int], bytes],
    suffix: str,
    compile_file: Callable[[Path], object] = aot.compile,
) -> int:
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY, MEMORY))
    tally = Counter[str]()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, f"model{suffix}")
        for number in range(arguments.first, arguments.first + arguments.count):
            path.write_bytes(damaged(number))
            result = outcome(path, compile_file)
            tally[result if result in ("compiled", "refused") else "failed"] += 1
            if result not in ("compiled", "refused"):
                print(f"file {number}: {result}", flush=True)
                if arguments.keep:
                    arguments.keep.mkdir(parents=True, exist_ok=True)
                    (arguments.keep / f"{number}{suffix}").write_bytes(path.read_bytes())
    print(", ".join(f"{tally[kind]} {kind}" for kind in ("compiled", "refused", "failed")))
    return int(tally["failed"] > 0)


def main() -> int:
    arguments = parser_of(__doc__).parse_args()
    seeds = [onnx.load(path) for path in arguments.models] or seed_models()
    return campaign(arguments, lambda number: mutated(seeds, number), ".onnx")


if __name__ == "__main__":
    raise SystemExit(main())
