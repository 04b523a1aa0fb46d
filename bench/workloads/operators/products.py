"""Products, convolutions, attention and recurrent layers, in floats and quantised."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from bench.workloads.operators.graphs import (
    BATCH,
    HEIGHT,
    IMAGE,
    LENGTH,
    PHOTO,
    ROWS,
    TOKENS,
    WIDTH,
    Case,
    Input,
    Op,
    Size,
    codes,
    floats,
    integers,
    op,
    sizes,
    weight_codes,
    weights,
)

WORDS = Size("words", 64, 640)
MAP = (BATCH, 32, Size("map_height", 28, 70), Size("map_width", 28, 112))
SAME = [1] * 4
CODING = (0.05, np.uint8(128))  # A scale and a zero point.
WEIGHT_CODING = (0.002, np.int8(0))


def ms(operator: str, *operands: Any, **attributes: Any) -> Op:
    return op(f"com.microsoft.{operator}", *operands, **attributes)


def matrices() -> Iterator[Case]:
    x, w, bias = floats(WORDS, 384), weights(384, 384), weights(384)
    heads, keys = floats(12, WORDS, 64), floats(12, 64, 64, seed=1)
    yield Case(op("MatMul", x, w))
    yield Case(op("MatMul", floats(Size("tokens", 1, 10), 768), weights(768, 768)), "of one row")
    yield Case(op("MatMul", floats(LENGTH, 768), floats(768)), "by a vector")
    yield Case(op("MatMul", floats(LENGTH), floats(LENGTH, 768)), "of a vector")
    yield Case(op("MatMul", heads, keys), "of heads")
    yield Case(op("MatMul", floats(ROWS, 4, 4), floats(ROWS, 4, 4, seed=1)), "4x4")
    yield Case(op("MatMul", floats(64, LENGTH), floats(LENGTH, 64, seed=1)), "long")
    yield Case(op("MatMul", floats(WORDS, 384, dtype="float64"), w.astype("float64")), "float64")
    yield Case(op("Gemm", x, w, bias, transB=1))
    yield Case(op("Gemm", floats(384, WORDS), floats(384, 384, seed=1), transA=1), "transA")
    yield Case(op("Relu", op("Add", op("MatMul", x, w), bias)))
    yield Case(op("Einsum", heads, keys, equation="hqd,hkd->hqk"))
    yield Case(op("Einsum", x, floats(WORDS, 384, seed=1), equation="ij,ij->i"), "of rows")
    yield Case(ms("FusedGemm", x, w, bias, activation="Relu"))
    for name in ("FusedMatMul", "TransposeMatMul"):
        yield Case(ms(name, heads, keys, transB=1, alpha=0.5))
    yield Case(ms("CDist", x, floats(100, 384, seed=1), metric="sqeuclidean"))
    regular = op("Add", floats(Size("matrices", 100, 1000), 8, 8), 20 * np.eye(8, dtype="float32"))
    yield Case(op("Det", regular))
    yield Case(ms("Inverse", regular))


def convolutions() -> Iterator[Case]:
    x, w, bias = floats(*MAP), weights(32, 32, 3, 3), weights(32)
    yield Case(op("Conv", x, w, bias, pads=SAME), "3x3")
    yield Case(op("Conv", x, weights(128, 32, 1, 1)), "1x1")
    yield Case(op("Conv", x, w, pads=SAME, strides=[2, 2]), "stride 2")
    yield Case(op("Conv", x, w, pads=[2] * 4, dilations=[2, 2]), "dilated")
    yield Case(op("Conv", x, weights(32, 4, 3, 3), pads=SAME, group=8), "grouped")
    yield Case(op("Conv", floats(*IMAGE), weights(64, 1, 3, 3), pads=SAME, group=64), "depthwise")
    yield Case(op("Conv", floats(*PHOTO), weights(16, 3, 3, 3), pads=SAME, strides=[2, 2]), "stem")
    yield Case(op("Conv", floats(*PHOTO), weights(3, 1, 5, 5), pads=[2] * 4, group=3), "blur")
    yield Case(op("Conv", floats(BATCH, 64, LENGTH), weights(64, 64, 7), pads=[3, 3]), "1-D")
    volume = floats(BATCH, 8, 4, *MAP[2:])
    yield Case(op("Conv", volume, weights(16, 8, 3, 3, 3), pads=[1] * 6), "3-D")
    activated = op("Relu", op("Conv", x, w, pads=SAME))
    yield Case(op("MaxPool", activated, kernel_shape=[2, 2], strides=[2, 2]))
    yield Case(op("ConvTranspose", x, weights(32, 16, 4, 4), pads=SAME, strides=[2, 2]))
    offsets = floats(BATCH, 18, *MAP[2:], seed=1)
    yield Case(op("DeformConv", x, w, offsets, pads=SAME))
    yield Case(ms("FusedConv", x, w, bias, pads=SAME, activation="Relu"))
    sequence, taps = floats(BATCH, 512, LENGTH), weights(512, 1, 4)
    yield Case(ms("CausalConvWithState", sequence, taps, activation="silu", results=2))


def sequences() -> Iterator[Case]:
    steps = Size("steps", 20, 200)
    for name, gates in (("RNN", 1), ("GRU", 3), ("LSTM", 4)):
        matrix = weights(1, gates * 128, 128)
        yield Case(op(name, floats(steps, 1, 128), matrix, matrix, hidden_size=128))
        both = weights(2, gates * 100, 100)
        options: dict[str, Any] = {"hidden_size": 100, "direction": "bidirectional"}
        options |= {"linear_before_reset": 1} if name == "GRU" else {}
        batch = op(name, floats(steps, 16, 100), both, both, **options)
        yield Case(batch, title=f"{name} of a batch, both ways")
    words = Size("words", 64, 200)  # Attention's work grows with the square.
    q, k, v = (floats(1, words, 256, low=-1, high=1, seed=seed) for seed in range(3))
    yield Case(op("Attention", q, k, v, q_num_heads=4, kv_num_heads=4, is_causal=1), opset=23)
    yield Case(ms("MultiHeadAttention", q, k, v, num_heads=4))
    yield Case(ms("Attention", q, weights(256, 768), weights(768), num_heads=4))
    total = sizes(words, dtype="int32")
    last = Input([1], "int32", lambda _, large: total.values(large) - 1)
    heads: dict[str, Any] = {"num_heads": 4, "kv_num_heads": 4, "results": 3}
    yield Case(ms("GroupQueryAttention", q, k, v, None, None, last, total, **heads))
    heads = {"q_num_heads": 4, "kv_num_heads": 4, "results": 2}
    yield Case(ms("LinearAttention", q, k, v, update_rule="linear", **heads))
    x, positions = floats(BATCH, 12, LENGTH, 64), integers(BATCH, LENGTH, below=2560)
    waves = weights(2560, 32), weights(2560, 32, seed=2)
    yield Case(op("RotaryEmbedding", x, *waves, positions), opset=23)
    yield Case(ms("RotaryEmbedding", x, positions, *waves, interleaved=1))
    ids = integers(BATCH, LENGTH, below=1000, dtype="int32")
    tables = weights(1000, 256), weights(2560, 256, seed=2)
    yield Case(ms("EmbedLayerNormalization", ids, None, *tables, None, *weights(2, 256), results=2))
    experts = weights(4, 256, 256), None, weights(4, 256, 256, seed=2)
    yield Case(ms("MoE", floats(WORDS, 256), floats(WORDS, 4, seed=1), *experts, k=2))


def quantized_products() -> Iterator[Case]:
    x, w, zero = codes(WORDS, 384), weight_codes(384, 384), CODING[1]
    result = (1.0, zero)
    yield Case(op("MatMulInteger", x, w, zero))
    yield Case(op("QLinearMatMul", x, *CODING, w, *WEIGHT_CODING, *result), rounds=True)
    yield Case(ms("QGemm", x, *CODING, w, *WEIGHT_CODING, None, *result), rounds=True)
    yield Case(ms("MatMulIntegerToFloat", x, w, 0.05, 0.002, zero))
    yield Case(ms("DynamicQuantizeMatMul", floats(WORDS, 384), w, 0.002), tolerance=2e-2)
    shorts = integers(WORDS, 384, below=999, dtype="int16")
    yield Case(ms("MatMulInteger16", shorts, w[:, :64].astype("int16")))
    nibbles, scales = weight_codes(768, 24, 16, dtype="uint8"), weights(768 * 24)
    for remark, rows in (("", WORDS), ("of one row", Size("tokens", 1, 10))):
        product = ms("MatMulNBits", floats(rows, 768), nibbles, scales, K=768, N=768, block_size=32)
        yield Case(product, remark)
    layout = {"K": 768, "N": 768, "block_size": 32, "quant_type": 1}
    yield Case(ms("MatMulBnb4", floats(WORDS, 768), nibbles.ravel(), scales, **layout))
    x, w = codes(*MAP), weight_codes(32, 32, 3, 3)
    yield Case(op("ConvInteger", x, w.view("uint8"), zero, pads=SAME))
    for name in ("QLinearConv", "com.microsoft.QLinearConv"):
        yield Case(op(name, x, *CODING, w, *WEIGHT_CODING, *result, pads=SAME), rounds=True)


def quantized_maps() -> Iterator[Case]:
    x, y, image = codes(*TOKENS), codes(*TOKENS, seed=1), codes(*IMAGE)
    for prefix in ("", "com.microsoft."):
        yield Case(op(f"{prefix}QuantizeLinear", floats(*TOKENS), *CODING), rounds=True)
        yield Case(op(f"{prefix}DequantizeLinear", x, *CODING))
    yield Case(op("DequantizeLinear", image, weights(64), axis=1), "by channel")
    yield Case(op("DynamicQuantizeLinear", floats(*TOKENS), results=3), rounds=True)
    chance = (1 / 256, np.uint8(0))
    for graph in (
        ms("QLinearAdd", x, *CODING, y, *CODING, *CODING),
        ms("QLinearMul", x, *CODING, y, *CODING, *CODING),
        ms("QLinearLeakyRelu", x, *CODING, *CODING, alpha=0.1),
        ms("QLinearSigmoid", x, *CODING, *chance),
        ms("QLinearSoftmax", x, *CODING, *chance, opset=13),
        ms("QLinearConcat", 0.06, CODING[1], x, *CODING, y, *CODING, axis=2),
        ms("QLinearWhere", integers(*TOKENS, below=2, dtype="bool"), x, *CODING, y, *CODING * 2),
        ms("QLinearAveragePool", image, *CODING, *CODING, kernel_shape=[2, 2], strides=[2, 2]),
        ms(
            "QLinearGlobalAveragePool",
            codes(BATCH, HEIGHT, WIDTH, 64),
            *CODING * 2,
            channels_last=1,
        ),
    ):
        yield Case(graph, rounds=True)
    table = weight_codes(3000, 384, dtype="uint8"), integers(LENGTH, below=3000), weights(3000, 24)
    yield Case(ms("GatherBlockQuantized", *table, block_size=32))


def cases() -> Iterator[Case]:
    for group in (matrices, convolutions, sequences, quantized_products, quantized_maps):
        yield from group()
