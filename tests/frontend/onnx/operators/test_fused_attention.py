"""onnxruntime's attention operators and its rotary embedding, against onnxruntime."""

import numpy as np
import pytest
from onnx import TensorProto

import aot
from aot.reference import RunError
from tests.models import (
    BOTH_WAYS,
    assert_same,
    check,
    primitives,
    random,
    run_compiled,
    run_onnxruntime,
    run_reference,
    single,
)

I32 = np.int32
RUNNERS = (run_reference, run_onnxruntime)


def given(inputs):
    return {name: array for name, array in inputs.items() if array is not None}


def model_of(op_type, inputs, outputs=1, fixed=(), **attributes):
    """The inputs that `fixed` names become initializers."""
    model = single(op_type, inputs, None, outputs, 1, "com.microsoft", **attributes)
    model.graph.initializer.extend(single("", {}, {name: inputs[name] for name in fixed}).graph.initializer)
    for name in fixed:
        model.graph.input.remove(next(value for value in model.graph.input if value.name == name))
    if outputs == 4:  # onnxruntime does not infer the type of the scores
        model.graph.output[3].type.tensor_type.elem_type = TensorProto.FLOAT
    return model, {name: array for name, array in given(inputs).items() if name not in fixed}


def agrees(op_type, inputs, outputs=1, fixed=(), run=run_reference, **attributes):
    return check(*model_of(op_type, inputs, outputs, fixed, **attributes), run)


def masks(keys):
    """For two sequences of three queries."""
    return {
        "none": None,
        "lengths": I32([keys - 1, 1]),
        "nothing but padding": I32([0, keys + 9]),
        "ends and starts": I32([keys, 2, 1, 0]),
        "lengths and offsets": I32([2, 1, 0, 3, 6, 0, keys, 2 * keys]),
        "flags": random(2, keys, dtype=bool).astype(I32) | (np.arange(keys) == 0),
        "flags for each query": random(2, 3, keys, dtype=bool).astype(I32) | (np.arange(keys) == 0),
    }


@pytest.mark.parametrize("mask", masks(3))
@pytest.mark.parametrize("past", [0, 2])
@pytest.mark.parametrize("unidirectional", [0, 1])
def test_attention_with_each_kind_of_mask(mask, past, unidirectional):
    inputs = {"x": random(2, 3, 5), "w": random(5, 24), "b": random(24), "mask": masks(3 + past)[mask]}
    inputs["past"] = random(2, 2, 2, past, 4) if past else None
    agrees("Attention", inputs, 2, num_heads=2, unidirectional=unidirectional, mask_filter_value=-3.0)


@BOTH_WAYS
@pytest.mark.parametrize("bias", [(2, 2), (1, 2), (2, 1)])
def test_attention_with_narrower_values_a_scale_and_a_bias(bias, run):
    inputs = {"x": random(2, 3, 5), "w": random(5, 22), "b": random(22), "mask": I32([2, 3]), "past": None}
    inputs["bias"] = random(*bias, 3, 3)
    agrees("Attention", inputs, fixed=["w", "b"], run=run, num_heads=2, qkv_hidden_sizes=[8, 8, 6], scale=0.3)


def test_a_mask_of_one_column_is_no_mask():
    agrees("Attention", {"x": random(2, 3, 5), "w": random(5, 12), "b": None, "mask": I32([[0], [1]])}, num_heads=2)


@BOTH_WAYS
@pytest.mark.parametrize("columns", [(), (24,)])
@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
def test_quantised_attention(columns, dtype, run):
    inputs = {"x": random(2, 3, 5, dtype=np.uint8), "w": random(5, 24, dtype=dtype), "b": random(24)}
    inputs |= {"x_scale": np.array(0.2, "f"), "w_scale": np.asarray(np.abs(random(*columns)) / 5), "mask": I32([4, 5])}
    inputs |= {"x_zero": np.array(4, np.uint8), "w_zero": np.asarray(random(*columns, dtype=dtype))}
    inputs["past"] = random(2, 2, 2, 2, 4)
    agrees("QAttention", inputs, 2, ["w", "b", "w_scale", "w_zero"], run, num_heads=2, unidirectional=1)


def heads(keys=4, **others):
    optional = dict.fromkeys(["bias", "mask", "attention_bias", "past_key", "past_value"])
    return {
        "q": random(2, 3, 8),
        "k": random(2, keys, 8, seed=1),
        "v": random(2, keys, 8, seed=2),
        **optional,
        **others,
    }


@pytest.mark.parametrize("mask", [name for name in masks(3) if name != "ends and starts"])
@pytest.mark.parametrize("past", [0, 2])
@pytest.mark.parametrize("unidirectional", [0, 1])
def test_multi_head_attention_with_each_kind_of_mask(mask, past, unidirectional):
    inputs = heads(3, bias=random(24), mask=masks(3 + past)[mask], attention_bias=random(1, 2, 3, 3 + past))
    if past:
        inputs |= {"past_key": random(2, 2, past, 4), "past_value": random(2, 2, past, 4, seed=1)}
    agrees("MultiHeadAttention", inputs, 4, num_heads=2, unidirectional=unidirectional, mask_filter_value=-3.0)


@BOTH_WAYS
@pytest.mark.parametrize(
    "inputs",
    [
        heads(v=random(2, 4, 6), bias=random(22)),
        heads(k=random(2, 2, 5, 4), v=random(2, 2, 5, 4, seed=1), bias=random(24), mask=I32([5, 2])),
    ],
)
@pytest.mark.parametrize("unidirectional", [0, 1])
def test_cross_attention(inputs, unidirectional, run):
    agrees("MultiHeadAttention", inputs, run=run, num_heads=2, scale=0.7, unidirectional=unidirectional)


@BOTH_WAYS
def test_a_past_that_is_a_buffer(run):
    inputs = heads(1, q=random(2, 1, 8), past_key=random(2, 2, 5, 4), past_value=random(2, 2, 5, 4, seed=1))
    agrees("MultiHeadAttention", {**inputs, "used": I32([2])}, 3, run=run, num_heads=2)


@BOTH_WAYS
@pytest.mark.parametrize("interleaved", [0, 1])
@pytest.mark.parametrize(
    ("shape", "ids", "angles", "attributes"),
    [
        ((2, 3, 16), [[4, 0, 2], [1, 1, 6]], 4, {}),
        ((2, 3, 16), [3], 4, {"num_heads": 2, "scale": 2.0}),
        ((2, 2, 3, 8), [[4, 0, 2], [1, 1, 6]], 4, {}),
        ((2, 2, 3, 8), [2], 2, {"num_heads": 2, "rotary_embedding_dim": 4}),
        ((1, 3, 16), [[4, 0, 2]], 4, {"num_heads": 2, "rotary_embedding_dim": 6}),
    ],
)
def test_rotary_embedding(shape, ids, angles, attributes, interleaved, run):
    inputs = {"x": random(*shape), "ids": np.int64(ids), "cos": random(7, angles), "sin": random(7, angles, seed=1)}
    agrees("RotaryEmbedding", inputs, fixed=["cos", "sin"], run=run, interleaved=interleaved, **attributes)


OPTIONAL = ["cos", "sin", "ids", "bias", "sink", "k_scale", "v_scale", "q_norm", "k_norm", "query_seqlens"]
STEPS = {
    "prompt": (3, None, [3, 3]),
    "padded prompt": (3, None, [3, 2]),
    "prompt into a buffer": (3, 6, [3, 1]),
    "token, growing": (1, 4, [5, 3]),
    "token into a buffer": (1, 6, [2, 4]),
    "chunk, growing": (2, 3, [5]),
    "chunk into a buffer": (2, 7, [5]),
}
"""The new tokens, the rows of the past, and each sequence's tokens afterwards."""
ROTARY = {"cos": random(12, 8), "sin": random(12, 8, seed=1)}


def decoder(length, rows, tokens, **others):
    """Four heads of 16 features, in two groups."""
    batch = len(tokens)
    inputs = {name: random(batch, length, n, seed=k) for k, (name, n) in enumerate({"q": 64, "k": 32, "v": 32}.items())}
    inputs |= {name: rows and random(batch, 2, rows, 16, seed=k) for k, name in enumerate(["past_key", "past_value"])}
    inputs |= {"last": I32(tokens) - 1, "total": np.array(max(tokens), I32)}
    return {**inputs, **dict.fromkeys(OPTIONAL), **others}


def grouped(inputs, outputs=3, **attributes):
    return model_of("GroupQueryAttention", inputs, outputs, ["total"], num_heads=4, kv_num_heads=2, **attributes)


@pytest.mark.parametrize("step", STEPS)
@pytest.mark.parametrize(
    ("others", "attributes"),
    [
        ({}, {}),
        ({}, {"causal": 0, "scale": 0.1}),
        ({}, {"local_window_size": 2, "softcap": 1.5, "smooth_softmax": 1}),
        ({"sink": random(4)}, {}),
        (ROTARY, {"do_rotary": 1}),
        (ROTARY, {"do_rotary": 1, "rotary_interleaved": 1}),
    ],
)
def test_grouped_queries(step, others, attributes):
    check(*grouped(decoder(*STEPS[step], **others), **attributes))


@BOTH_WAYS
@pytest.mark.parametrize("step", STEPS)
@pytest.mark.parametrize("qk_output", [1, 2])
def test_packed_groups_with_positions_a_bias_and_their_scores(step, qk_output, run):
    length, _, tokens = STEPS[step]
    batch = len(tokens)
    others = {"q": random(batch, length, 128), "k": None, "v": None, "ids": random(batch, length, dtype=np.int64)}
    others |= {"bias": random(batch, 4 if qk_output == 1 else 1, length, max(tokens)), **ROTARY}
    check(*grouped(decoder(*STEPS[step], **others), 4, do_rotary=1, softcap=2.0, qk_output=qk_output), run)


def test_keys_and_values_that_another_layer_wrote():
    inputs = decoder(2, 6, [5], k=random(1, 0, 32), v=random(1, 0, 32), **ROTARY)
    check(*grouped(inputs, do_rotary=1))


@pytest.mark.parametrize("step", ["prompt into a buffer", "token into a buffer", "chunk, growing"])
@pytest.mark.parametrize(("bits", "dtype"), [(8, np.int8), (4, np.uint8)])
@pytest.mark.parametrize(("kind", "scales"), [("PER_TENSOR", (1,)), ("PER_CHANNEL", (1, 2, 1, 16))])
def test_a_quantised_cache(step, bits, dtype, kind, scales):
    inputs = decoder(*STEPS[step], k_scale=np.abs(random(*scales)) / 9 + 0.1, v_scale=np.full(scales, 0.2, "f"))
    for name in ("past_key", "past_value"):
        inputs[name] = (inputs[name][..., : 2 * bits] * 30).astype(int).astype(dtype)
    check(*grouped(inputs, k_quant_type=kind, v_quant_type=kind, kv_cache_bit_width=bits), atol=1e-4)


def test_a_padded_chunk():
    """The results of the padding are unspecified."""
    model, inputs = grouped(decoder(3, 7, [5, 3], query_seqlens=I32([2, 3]), **ROTARY), do_rotary=1)
    got, wanted = ([y[0, :2], y[1], key, value] for y, key, value in (run(model, inputs) for run in RUNNERS))
    assert_same(got, wanted)


@pytest.mark.parametrize(("length", "tokens", "resident"), [(3, 3, 3), (1, 5, 5), (1, 6, 3), (2, 10, 4), (7, 14, 5)])
def test_a_cache_that_slides(length, tokens, resident):
    """Its rows past the resident ones are unspecified."""
    inputs = decoder(length, 5, [tokens], cos=random(16, 8), sin=random(16, 8, seed=1))
    attributes = {"num_heads": 4, "kv_num_heads": 2, "do_rotary": 1, "sliding_window_cache": 1, "local_window_size": 3}
    model, inputs = model_of("GroupQueryAttention", inputs, 3, **attributes)
    results = [run(model, inputs) for run in RUNNERS]
    assert_same(*([y, key[:, :, :resident], value[:, :, :resident]] for y, key, value in results))


def test_what_lies_past_the_tokens_in_a_buffer_does_not_matter():
    inputs = decoder(1, 6, [3])
    inputs["past_key"][:, :, 2:] = inputs["past_value"][:, :, 2:] = np.nan
    assert np.isfinite(check(*grouped(inputs))[0]).all()


@pytest.mark.parametrize("last", [-1, 6, 2**31 - 1])
def test_a_position_outside_the_cache_fails_the_run(last):
    model, inputs = grouped(decoder(1, 6, [3], last=I32([last])))
    with pytest.raises(RunError):
        run_reference(model, inputs)


@pytest.mark.slow
def test_a_buffer_as_state_decodes_as_the_whole_prompt_does():
    whole = decoder(4, None, [4], **ROTARY)
    (wanted, _, _) = run_compiled(*grouped(whole, do_rotary=1))
    model, _ = grouped(decoder(1, 4, [4], **ROTARY), do_rotary=1)
    decode = aot.compile(model, states={"y1": "past_key", "y2": "past_value"}).load()
    for k in range(4):
        token = {name: whole[name][:, k : k + 1] for name in "qkv"}
        assert_same([decode({**token, "last": I32([k]), **ROTARY})["y0"]], [wanted[:, k : k + 1]])


SELF = {"x": random(1, 3, 4), "w": random(4, 12), "b": random(12)}
GROUPS = {"num_heads": 4, "kv_num_heads": 2}


@pytest.mark.parametrize(
    ("op_type", "inputs", "attributes", "message"),
    [
        ("Attention", SELF, {"num_heads": 2, "do_rotary": 1}, "do_rotary is not supported"),
        ("Attention", SELF, {"num_heads": 2, "past_present_share_buffer": 1}, "past_present_share_buffer is not"),
        ("Attention", SELF, {"num_heads": 3}, "does not make 3 heads"),
        ("Attention", SELF, {}, "the attribute 'num_heads' is missing"),
        ("Attention", {**SELF, "m": np.ones((1, 1, 3, 3), I32)}, {"num_heads": 2}, r"the mask i32\[1,1,3,3\]"),
        ("MultiHeadAttention", {"q": random(1, 3, 2, 3, 4)}, {"num_heads": 2}, "packed"),
        ("MultiHeadAttention", heads(n=I32([1]), beams=I32([[[0]]])), {"num_heads": 2}, "cache_indirection is not"),
        ("GroupQueryAttention", decoder(1, 4, [5]), GROUPS, "total_sequence_length must be known.*--const total="),
        ("GroupQueryAttention", decoder(1, 4, [5], q_norm=random(16)), GROUPS, "q_norm_weight is not supported"),
        ("GroupQueryAttention", decoder(1, 4, [5]), {**GROUPS, "do_rotary": 1}, "needs cos_cache and sin_cache"),
        ("GroupQueryAttention", decoder(1, 4, [5]), {**GROUPS, "kv_num_heads": 3}, "4 heads do not make 3 groups"),
    ],
)
def test_what_is_not_taken_is_refused_by_name(op_type, inputs, attributes, message):
    with pytest.raises(aot.CompileError, match=f"{op_type} to 'y0': .*{message}"):
        primitives(model_of(op_type, inputs, **attributes)[0])
