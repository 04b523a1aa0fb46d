"""ONNX Runtime's own transformer operators, against ONNX Runtime."""

import numpy as np
import pytest
from onnx import helper
from support import check, dnnc, make_model, normal, write_case

MICROSOFT = {"com.microsoft": 1}
HEADS, KV_HEADS, FEATURES = 4, 2, 16
ANGLES = np.arange(40)[:, None] * 0.7 ** np.arange(8)
TABLES = {"cos": np.cos(ANGLES).astype(np.float32), "sin": np.sin(ANGLES).astype(np.float32)}


def fused(op, inputs, outputs, **attributes):
    return helper.make_node(op, inputs, outputs, domain="com.microsoft", **attributes)


def group_query_inputs(tokens, past, counts, total):
    batch = len(counts)
    return {
        "q": normal(batch, tokens, HEADS * FEATURES),
        "k": normal(batch, tokens, KV_HEADS * FEATURES, seed=1),
        "v": normal(batch, tokens, KV_HEADS * FEATURES, seed=2),
        "past_key": normal(batch, KV_HEADS, past, FEATURES, seed=3),
        "past_value": normal(batch, KV_HEADS, past, FEATURES, seed=4),
        "last": np.array(counts, np.int32) - 1,
        "total": np.array(total, np.int32),
        "positions": np.arange(tokens) + np.array(counts)[:, None] * 2,
        "bias": normal(batch, 1, tokens, total),
    }


def group_query_model(inputs):
    """Every variant shares the inputs. The first returns the cache."""
    heads = {"num_heads": HEADS, "kv_num_heads": KV_HEADS}
    rest = ["past_key", "past_value", "last", "total"]
    plain = ["q", "k", "v", *rest]
    variants = [
        ([*plain, "cos", "sin"], {"do_rotary": 1}),
        (["qkv", "", "", *rest, "cos", "sin"], {"do_rotary": 1, "rotary_interleaved": 1}),
        ([*plain, "cos", "sin", "positions"], {"do_rotary": 1}),
        (plain, {"local_window_size": 3, "softcap": 2.0, "scale": 0.4}),
        ([*plain, "", "", "", "bias", "sinks"], {}),
        (plain, {"smooth_softmax": 1}),
    ]
    nodes = [helper.make_node("Concat", ["q", "k", "v"], ["qkv"], axis=2)]
    for n, (names, attributes) in enumerate(variants):
        outputs = [f"y{n}", f"present_key{n or ''}", f"present_value{n or ''}"]
        nodes.append(fused("GroupQueryAttention", names, outputs, **heads, **attributes))
    shapes = {name: ["batch", "tokens", inputs[name].shape[2]] for name in "qkv"}
    shapes |= dict.fromkeys(rest[:2], ("batch", KV_HEADS, "past", FEATURES))
    shapes |= {"last": ["batch"], "positions": ["batch", "tokens"]}
    shapes["bias"] = ["batch", 1, "tokens", "keys"]
    outputs = [f"y{n}" for n in range(len(variants))] + ["present_key", "present_value"]
    weights = TABLES | {"sinks": normal(HEADS)}
    return make_model(nodes, inputs, outputs, weights, shapes=shapes, domains=MICROSOFT)


PROMPT = group_query_inputs(7, 0, [7], 7)
STEP = group_query_inputs(1, 17, [18, 18], 18)
MORE = group_query_inputs(3, 5, [8], 8)
RAGGED = group_query_inputs(1, 9, [10, 4], 10)
ROOMY = group_query_inputs(1, 12, [6, 5], 6)


def test_group_query_attention(tmp_path):
    check(tmp_path, group_query_model(PROMPT), PROMPT, STEP, MORE, RAGGED, ROOMY)


def test_group_query_attention_with_a_kept_cache(tmp_path):
    model = group_query_model(PROMPT)
    check(tmp_path / "even", model, PROMPT, STEP, MORE, flags=["--kv-cache"])
    ragged = write_case(tmp_path / "ragged", model, RAGGED)
    assert "all rows of a cache" in dnnc("verify", ragged, "--kv-cache", status=1).stderr


def test_multi_head_attention_and_rotary(tmp_path):
    inputs = {name: normal(2, 3, 32, seed=seed) for seed, name in enumerate("qkv")}
    inputs |= {"past_key": normal(2, 2, 4, 16), "past_value": normal(2, 2, 4, 16, seed=1)}
    inputs |= {"padding": np.array([[1] * 7, [0, 0, 1, 1, 1, 1, 1]], np.int32)}
    inputs |= {"lengths": np.array([3, 2], np.int32), "extra": normal(1, 2, 3, 7)}
    inputs |= {"positions": np.array([[4, 5, 6], [0, 9, 2]]), "first": np.array([11])}
    cached = ["q", "k", "v", "bias", "padding", "extra", "past_key", "past_value"]
    narrow = {"num_heads": 2, "rotary_embedding_dim": 8, "interleaved": 1}
    nodes = [
        fused("MultiHeadAttention", cached, ["a", "keys", "values"], num_heads=2, unidirectional=1),
        fused("MultiHeadAttention", ["q", "k", "v", "", "lengths"], ["b"], num_heads=4, scale=0.3),
        fused("MultiHeadAttention", ["q", "past_key", "past_value"], ["c"], num_heads=2),
        fused("RotaryEmbedding", ["q", "positions", "cos", "sin"], ["d"]),
        fused("RotaryEmbedding", ["past_key", "first", "cos", "sin"], ["e"]),
        fused("RotaryEmbedding", ["k", "positions", "few_cos", "few_sin"], ["f"], **narrow),
    ]
    weights = TABLES | {f"few_{name}": table[:, :4] for name, table in TABLES.items()}
    weights["bias"] = normal(96)
    outputs = [*"abcdef", "keys", "values"]
    check(tmp_path, make_model(nodes, inputs, outputs, weights, domains=MICROSOFT), inputs)


def test_the_optimised_bert_and_gpt2(tmp_path):
    def inputs(batch, tokens, past):
        random = np.random.default_rng(tokens)
        lengths = random.integers(1, tokens + 1, (batch, 1))
        return {
            "ids": random.integers(0, 11, (batch, tokens), np.int32),
            "segments": random.integers(0, 2, (batch, tokens), np.int32),
            "mask": (np.arange(tokens) < lengths).astype(np.int32),
            "places": random.integers(0, 9, (1, tokens), np.int32),
            "past": normal(2, batch, 2, past, 8),
            "extra": normal(1, 2, tokens, tokens),
        }

    tables = {"words": normal(11, 16), "positions": normal(9, 16), "kinds": normal(2, 16)}
    weights = tables | {"gamma": normal(16), "beta": normal(16, seed=1)}
    weights |= {"w": normal(16, 48) / 4, "b": normal(48)}
    bert = ["ids", "segments", *tables, "gamma", "beta", "mask"]
    gpt2 = ["ids", "", "words", "positions", "", "gamma", "beta", "", "places"]
    layer = ["x", "w", "b"]
    uneven = {"num_heads": 2, "qkv_hidden_sizes": [12, 12, 24], "scale": 0.2}
    nodes = [
        fused("EmbedLayerNormalization", bert, ["x", "lengths"]),
        fused("EmbedLayerNormalization", gpt2, ["a", "zeros", "sum"], epsilon=0.1),
        fused("Attention", [*layer, "lengths"], ["c"], num_heads=4),
        fused("Attention", [*layer, "mask", "", "extra"], ["d"], **uneven),
        fused("Attention", [*layer, "", "past"], ["e", "present"], num_heads=2, unidirectional=1),
    ]
    shapes = {name: ["batch", "tokens"] for name in ("ids", "segments", "mask")}
    shapes |= {"places": [1, "tokens"], "past": [2, "batch", 2, "earlier", 8]}
    shapes["extra"] = [1, 2, "tokens", "tokens"]
    outputs = ["x", "lengths", "zeros", "sum", "present", *"acde"]
    model = make_model(nodes, inputs(3, 7, 0), outputs, weights, shapes=shapes, domains=MICROSOFT)
    check(tmp_path, model, inputs(3, 7, 0), inputs(1, 2, 5))


def test_norms_activations_and_products(tmp_path):
    inputs = {"x": normal(2, 3, 20), "skip": normal(2, 3, 20, seed=1)}
    weights = {name: normal(20, seed=seed) for seed, name in enumerate(["gamma", "beta", "bias"])}
    with_skip = ["x", "skip", "gamma"]
    nodes = [
        helper.make_node("SimplifiedLayerNormalization", ["x", "gamma"], ["a"], epsilon=0.1),
        fused("SkipLayerNormalization", [*with_skip, "beta", "bias"], ["b", "", "", "c"]),
        fused("SkipSimplifiedLayerNormalization", [*with_skip, "bias"], ["d", "", "", "e"]),
        fused("BiasGelu", ["x", "bias"], ["f"]),
        fused("FastGelu", ["x", "bias"], ["g"]),
        fused("Gelu", ["x"], ["h"]),
        fused("QuickGelu", ["x"], ["i"], alpha=1.3),
        fused("FusedMatMul", ["x", "skip"], ["j"], transB=1, alpha=0.5),
    ]
    check(tmp_path, make_model(nodes, inputs, [*"abcdefghij"], weights, domains=MICROSOFT), inputs)


@pytest.mark.parametrize("bits", [4, 8])
def test_quantised_embeddings(tmp_path, bits):
    random = np.random.default_rng(0)
    inputs = {"ids": np.array([[4, 0, -2]])}
    weights = {
        "codes": random.integers(0, 256, (5, 48 * bits // 8), np.uint8),
        "scales": normal(5, 3),
        "zeros": random.integers(0, 256, (5, 3 if bits == 8 else 2), np.uint8),
    }
    names = ["codes", "ids", "scales"]
    nodes = [
        fused("GatherBlockQuantized", names, ["a"], bits=bits, block_size=16),
        fused("GatherBlockQuantized", [*names, "zeros"], ["b"], bits=bits, block_size=16),
    ]
    check(tmp_path, make_model(nodes, inputs, ["a", "b"], weights, domains=MICROSOFT), inputs)
