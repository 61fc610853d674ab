"""The operators of ai.onnx.ml that scale, select and encode features."""

import numpy as np

from aot import ops
from aot.frontend.common.layouts import cut_or_padded
from aot.frontend.common.lookup import find
from aot.frontend.common.selection import gather
from aot.frontend.common.values import Item, Labels, name_columns
from aot.frontend.onnx.operators.reductions import REDUCERS
from aot.frontend.onnx.registry import OnnxNode, operator
from aot.frontend.onnx.scores import ML, attribute_array, feature_rows
from aot.frontend.onnx.tensors import NO_STRINGS
from aot.ir import Array, Value, constant
from aot.ir.expr import call, where
from aot.ir.types import F32, F64, I32, I64, is_float


def _per_feature(values: Array, x: Value, what: str) -> Value:
    ops.require(values.size in (1, *x.shape[-1:]), f"{values.size} {what} do not fit the features of {x.type}")
    return constant(values.reshape(()) if values.size == 1 else values, x.dtype)


@operator("Scaler", domain=ML)
def _scaler(node: OnnxNode, x: Value) -> Value:
    x = ops.cast(x, F64 if x.dtype == F64 else F32)
    offset = _per_feature(np.array(node.get("offset") or [0]), x, "offsets")
    scale = _per_feature(np.array(node.get("scale") or [1]), x, "scales")
    return ops.compute(lambda element, by, factor: ((element - by) * factor).cast(F32), x, offset, scale)


@operator("Normalizer", domain=ML)
def _normalizer(node: OnnxNode, x: Value) -> Value:
    x, kind = ops.cast(x, F32), node.choice("norm", ("MAX", "L1", "L2"))
    norm = REDUCERS[f"Reduce{kind.title()}"](x, [x.rank - 1])
    return ops.compute(lambda element, by: where(call("eq", by, 0), element, element / by), x, norm)


@operator("Binarizer", domain=ML)
def _binarizer(node: OnnxNode, x: Value) -> Value:
    real = x.dtype if is_float(x.dtype) else F64
    return ops.compute(lambda element: (element.cast(real) > node["threshold"]).cast(x.dtype), x)


@operator("Imputer", domain=ML)
def _imputer(node: OnnxNode, x: Value) -> Value:
    kind = "float" if is_float(x.dtype) else "int64"
    imputed = _per_feature(np.array(node[f"imputed_value_{kind}s"]), x, "imputed values")
    gap = node[f"replaced_value_{kind}"]
    return ops.compute(
        lambda v, new: where(call("isnan", v) if np.isnan(gap) else call("eq", v, gap), new, v), x, imputed
    )


@operator("ArrayFeatureExtractor", domain=ML)
def _array_feature_extractor(node: OnnxNode, x: Value, indices: Value) -> Value:
    x, indices = ops.with_rank(x, max(x.rank, 2)), ops.reshape(indices, (indices.size,))
    return gather(node, x, indices, x.rank - 1)


@operator("FeatureVectorizer", domain=ML)
def _feature_vectorizer(node: OnnxNode, *inputs: Value) -> Value:
    widths = node["inputdimensions"]
    ops.require(min(widths, default=0) >= 0, f"inputdimensions is {widths}, and must not be negative")
    return ops.concat(
        [cut_or_padded(ops.cast(feature_rows(x), F32), 1, n) for x, n in zip(inputs, widths, strict=True)], 1
    )


def _refuse_strings(node: OnnxNode, attribute: str) -> None:
    if node.get(attribute):
        raise node.error(NO_STRINGS)


def _listed(node: OnnxNode, name: str) -> Array:
    if node.get(f"{name}_floats"):
        return attribute_array(node, f"{name}_floats")
    return np.ravel(node.get(f"{name}_tensor", np.array(node.get(f"{name}_int64s", []), I64)))


@operator("LabelEncoder", domain=ML, limits="keys must be numbers; values that are strings become class indices")
def _label_encoder(node: OnnxNode, x: Value) -> Item:
    _refuse_strings(node, "keys_strings")
    _refuse_strings(node, "classes_strings")
    keys, values = _listed(node, "keys"), _listed(node, "values")
    if names := node.get("values_strings"):
        ops.require(len(keys) == len(names), f"{len(keys)} keys do not fit {len(names)} values")
        return Labels(ops.cast(find(x, keys), I64), (*names, node.get("default_string", "_Unused")))
    ops.require(len(keys) == len(values), f"{len(keys)} keys do not fit {len(values)} values")
    default = node.get("default_tensor", node["default_float" if is_float(values.dtype) else "default_int64"])
    return ops.gather(constant(np.append(values, np.array(default).astype(values.dtype))), find(x, keys))


@operator("OneHotEncoder", domain=ML, limits="categories must be integers")
def _one_hot_encoder(node: OnnxNode, x: Value) -> Value:
    _refuse_strings(node, "cats_strings")
    categories = np.array(node["cats_int64s"], I64)
    found, positions = find(ops.cast(x, I64), categories), constant(np.arange(len(categories)), I32)
    if not node["zeros"]:  # an unknown category fails the run, as an index out of range
        found = ops.gather(positions, found)
    return ops.compute(
        lambda k, position: call("eq", k, position).cast(F32), ops.reshape(found, (*x.shape, 1)), positions
    )


@operator("ZipMap", domain=ML, limits="the output is the float tensor, with a column for each class")
def _zip_map(node: OnnxNode, x: Value) -> Value:
    if names := node.get("classlabels_strings"):
        name_columns(x, names)
    return x
