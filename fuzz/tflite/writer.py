"""Writes .tflite files from plain Python objects."""

from dataclasses import dataclass, field

import flatbuffers
import numpy as np
import tflite


@dataclass(eq=False)
class Tensor:
    type: str
    shape: tuple
    scale: object = None
    """One number, or one for each position on `axis`."""
    zero_point: object = 0
    data: object = None
    """The array of a constant, as it is stored."""
    axis: int = 0
    name: str = ""
    is_variable: bool = False
    signature: tuple | None = None
    sparsity: dict | None = None
    """The fields of the schema's SparsityParameters."""


@dataclass(eq=False)
class Operator:
    name: str
    inputs: list
    outputs: list
    options: dict = field(default_factory=dict)
    """By the schema's names. A custom operator has bytes."""


@dataclass(eq=False)
class Subgraph:
    inputs: list
    outputs: list
    operators: list

    @property
    def tensors(self):
        used = [tensor for operator in self.operators for tensor in (*operator.inputs, *operator.outputs)]
        return list(dict.fromkeys(filter(None, [*self.inputs, *used, *self.outputs])))


_OPTION_TABLES = {
    "Pool2D": "MAX_POOL_2D AVERAGE_POOL_2D L2_POOL_2D",
    "Reducer": "MEAN SUM REDUCE_MAX REDUCE_MIN REDUCE_PROD REDUCE_ANY REDUCE_ALL",
    "L2Norm": "L2_NORMALIZATION",
    "SequenceRNN": "UNIDIRECTIONAL_SEQUENCE_RNN",
}
"""Those that are not named as their operator is."""
_TABLES = {name.lower(): name for name in vars(tflite.BuiltinOptions)}
_TABLES |= {name: f"{table}Options" for table, names in _OPTION_TABLES.items() for name in names.split()}


@dataclass
class Table:
    """For a field that holds a table. Its fields may be numbers, text, arrays, tables and lists of tables."""

    kind: str
    fields: dict


def _written(builder, value):
    if isinstance(value, Table):
        fields = {name: _written(builder, each) for name, each in value.fields.items() if each is not None}
        getattr(tflite, f"{value.kind}Start")(builder)
        for name, each in fields.items():
            getattr(tflite, f"{value.kind}Add{name.title().replace('_', '')}")(builder, each)
        return getattr(tflite, f"{value.kind}End")(builder)
    if isinstance(value, list):
        offsets = [_written(builder, each) for each in value]
        builder.StartVector(4, len(offsets), 4)
        for offset in reversed(offsets):
            builder.PrependUOffsetTRelative(offset)
        return builder.EndVector()
    if isinstance(value, tuple):
        return builder.CreateNumpyVector(np.array(value, np.int32))
    if isinstance(value, np.ndarray):
        builder.Prep(16, value.nbytes)  # interpreters read a constant where it lies
        return builder.CreateNumpyVector(value)
    return builder.CreateString(value) if isinstance(value, str) else value


def _tensor(tensor, position, buffers):
    quantization = None
    if tensor.scale is not None:
        scales = np.array(tensor.scale, np.float32, ndmin=1)
        zero_points = np.resize(np.array(tensor.zero_point, np.int64), scales.shape)
        fields = {"scale": scales, "zero_point": zero_points, "quantized_dimension": tensor.axis}
        quantization = Table("QuantizationParameters", fields)
    if tensor.data is not None:
        buffers.append(Table("Buffer", {"data": np.frombuffer(tensor.data.tobytes(), np.uint8)}))
    fields = {
        "name": tensor.name or f"t{position}",
        "type": getattr(tflite.TensorType, tensor.type.upper()),
        "shape": tuple(tensor.shape),
        "shape_signature": tensor.signature,
        "buffer": 0 if tensor.data is None else len(buffers) - 1,
        "quantization": quantization,
        "is_variable": tensor.is_variable,
        "sparsity": tensor.sparsity and Table("SparsityParameters", dict(tensor.sparsity)),
    }
    return Table("Tensor", fields)


def _operator(operator, places, codes):
    fields = {
        "opcode_index": codes.setdefault(operator.name, len(codes)),
        "inputs": tuple(places.get(tensor, -1) for tensor in operator.inputs),
        "outputs": tuple(places[tensor] for tensor in operator.outputs),
    }
    if isinstance(operator.options, bytes):
        fields["custom_options"] = np.frombuffer(operator.options, np.uint8)
    elif operator.options:
        if operator.name == "STABLEHLO_COMPOSITE":
            fields["builtin_options2_type"] = tflite.BuiltinOptions2.StableHLOCompositeOptions
            return Table(
                "Operator", fields | {"builtin_options2": Table("StableHLOCompositeOptions", operator.options)}
            )
        table = _TABLES.get(operator.name) or _TABLES[f"{operator.name.replace('_', '').lower()}options"]
        fields["builtin_options_type"] = getattr(tflite.BuiltinOptions, table)
        fields["builtin_options"] = Table(table, dict(operator.options))
    return Table("Operator", fields)


def _code(name):
    number = getattr(tflite.BuiltinOperator, name, tflite.BuiltinOperator.CUSTOM)
    custom = name if number == tflite.BuiltinOperator.CUSTOM else None
    fields = {"builtin_code": number, "deprecated_builtin_code": min(number, 127), "custom_code": custom}
    fields["version"] = 2 if name == "BROADCAST_TO" else 1
    return Table("OperatorCode", fields)


def model_table(subgraphs):
    buffers, codes, tables = [Table("Buffer", {})], {}, []
    for graph in subgraphs:
        places = {tensor: position for position, tensor in enumerate(graph.tensors)}
        fields = {
            "tensors": [_tensor(tensor, position, buffers) for tensor, position in places.items()],
            "inputs": tuple(places[tensor] for tensor in graph.inputs),
            "outputs": tuple(places[tensor] for tensor in graph.outputs),
            "operators": [_operator(operator, places, codes) for operator in graph.operators],
        }
        tables.append(Table("SubGraph", fields))
    fields = {"version": 3, "operator_codes": list(map(_code, codes)), "subgraphs": tables, "buffers": buffers}
    return Table("Model", fields)


def packed(table):
    builder = flatbuffers.Builder()
    builder.Finish(_written(builder, table), b"TFL3")
    return bytes(builder.Output())


def serialized(*subgraphs):
    """The first is the model."""
    return packed(model_table(subgraphs))


def as_c_array(flatbuffer, name="model_tflite"):
    """As `xxd -i` writes it."""
    rows = [", ".join(f"0x{byte:02x}" for byte in flatbuffer[at : at + 12]) for at in range(0, len(flatbuffer), 12)]
    body = ",\n  ".join(rows)
    return f"unsigned char {name}[] = {{\n  {body}\n}};\nunsigned int {name}_len = {len(flatbuffer)};\n"
