"""Norms, activations, products and mixtures of experts, over their attributes and inputs."""

from functools import partial
from typing import Any

import ml_dtypes
import numpy as np
from node_table import Array, Table, codes, standard
from support import normal

OPEN = ({"batch": 2, "tokens": 3}, {"batch": 1, "tokens": 9})


def _silu(x: Array) -> Array:
    return np.asarray(x / (1 + np.exp(-x)))


def norms() -> Table:
    t = Table(*OPEN)
    x, skip = t.input("batch", "tokens", 20), t.input("batch", "tokens", 20)
    gamma, beta, bias = (normal(20, seed=seed) for seed in range(3))
    t.add("SimplifiedLayerNormalization", 2, X=x, scale=gamma, epsilon=0.1, stash_type=1)
    t.add("SimplifiedLayerNormalization", X=t.input("batch", 2, 5), scale=normal(2, 5), axis=1)
    t.add("SkipLayerNormalization", 4, input=x, skip=skip, gamma=gamma, beta=beta, bias=bias)
    t.add("SkipLayerNormalization", input=x, skip=t.input("tokens", 20), gamma=gamma, epsilon=0.3)
    rms = {"input": x, "skip": t.input(1, "tokens", 20), "gamma": gamma, "bias": bias}
    t.add("SkipSimplifiedLayerNormalization", 4, **rms, epsilon=0.2)
    t.add("GatedRMSNorm", X=x, scale=gamma, gate=skip)
    t.add("GatedRMSNorm", X=x, scale=normal(5), gate=skip, activation="sigmoid", epsilon=0.2)
    return t


def embeddings() -> Table:
    t = Table(*OPEN)

    def ids(limit: int, batch: int | str = "batch") -> str:
        def make(sizes: dict[str, int]) -> Array:
            return np.asarray(codes(sizes.get(str(batch), 1), sizes["tokens"]) % limit, np.int32)

        return t.input(batch, "tokens", make=make)

    shapes = {"word_embedding": (11, 16), "position_embedding": (9, 16), "gamma": (16,)}
    shapes |= {"beta": (16,), "segment_embedding": (2, 16)}
    real = {name: normal(*shape, seed=len(name)) for name, shape in shapes.items()}
    tokens = {"input_ids": ids(11), "segment_ids": ids(2), "mask": ids(3)}
    t.add("EmbedLayerNormalization", 2, **tokens, **real, mask_index_type=1)
    gpt2 = real | {"segment_embedding": None, "position_ids": ids(9, 1)}
    t.add("EmbedLayerNormalization", 3, input_ids=ids(11), **gpt2, epsilon=0.1)
    coded: dict[str, Any] = {}
    for seed, (name, shape) in enumerate(shapes.items()):
        coded[name if "segment" in name else f"{name}_quant"] = codes(*shape, seed=seed)
        coded[f"{name}_scale"] = np.float32(0.01 + seed / 200)
        coded[f"{name}_zero_point"] = np.uint8(120 + seed)
    t.add("QEmbedLayerNormalization", 2, **tokens, **coded, epsilon=0.1)
    plain = {name: value for name, value in coded.items() if "segment" not in name}
    t.add("QEmbedLayerNormalization", 2, input_ids=ids(11), **plain)
    return t


def activations() -> Table:
    t = Table(*OPEN)
    x, y, bias = t.input("batch", "tokens", 20), t.input("batch", "tokens", 20), normal(20)
    t.add("BiasGelu", A=x, B=bias)
    t.add("FastGelu", X=x, bias=bias)
    t.add("FastGelu", X=x)
    t.add("Gelu", X=x)
    t.add("QuickGelu", X=x, alpha=1.3)
    t.add("QuickGelu", X=x)
    t.add("GatedAdd", X=x, Y=y, gate=t.input("batch", "tokens", 1))
    return t


def halves() -> Table:
    """What a decoder in float16 is made of."""
    t = Table({"tokens": 3})

    def half(*shape: int) -> Array:
        return normal(*shape).astype(np.float16)

    x = t.input(1, "tokens", 32, make=lambda _: half(1, 3, 32))
    t.add("SkipSimplifiedLayerNormalization", 4, input=x, skip=x, gamma=half(32))
    t.add("GatedAdd", X=x, Y=x, gate=half(1, 3, 1))
    t.add("GatedRMSNorm", X=x, scale=half(8), gate=x)
    t.add("MatMulNBits", A=x, B=codes(6, 2, 8), scales=half(6, 2), K=32, N=6, block_size=16)
    lengths = {"seqlens_k": np.array([4], np.int32), "total_sequence_length": np.int32(5)}
    past = {"past_key": half(1, 2, 2, 16), "past_value": half(1, 2, 2, 16)}
    turns = {"cos_cache": half(5, 8) / 2, "sin_cache": half(5, 8) / 3, "do_rotary": 1}
    heads = {"query": x, "key": x, "value": x, "num_heads": 2, "kv_num_heads": 2}
    t.add("GroupQueryAttention", 3, **heads, **past, **lengths, **turns)
    layers = {f"fc{n}_experts_weights": codes(4, 32, 16, seed=n) for n in (1, 2)}
    layers |= {f"fc{n}_scales": half(4, 32) / 20 for n in (1, 2)}
    t.add("QMoE", input=x, router_probs=half(3, 4), **layers, k=2)
    return t


def diffusion() -> Table:
    """ONNX Runtime has these only on a GPU, so the oracles use the standard operators."""
    t = Table({"batch": 2, "height": 3}, {"batch": 1, "height": 6})
    image, tokens = t.input("batch", "height", 5, 12), t.input("batch", "height", 12)
    affine = {"gamma": normal(12), "beta": normal(12, seed=1), "groups": 3, "epsilon": 0.1}
    group_norm = partial(standard, "GroupNormalization", num_groups=3, epsilon=0.1)

    def last(x: Array, gamma: Array, beta: Array) -> Array:
        return np.moveaxis(group_norm(np.moveaxis(x, 3, 1), gamma, beta), 1, 3)

    def with_skip(x: Array, gamma: Array, beta: Array, skip: Array, bias: Any = 0) -> Any:
        total = x + (skip[:, None, None] if skip.ndim == 2 else skip) + bias
        return _silu(last(total, gamma, beta)), total

    def split_gelu(x: Array, bias: Array) -> Any:
        linear, gate = np.split(x + bias, 2, -1)
        return linear * standard("Gelu", gate)

    t.add("GroupNorm", X=image, **affine, activation=1, oracle=lambda *x: _silu(last(*x)))
    first = t.input("batch", 12, "height", 5)
    t.add("GroupNorm", X=first, **affine, activation=0, channels_last=0, oracle=group_norm)
    skipping = {"X": image, **affine, "activation": 1, "channels_last": 1, "oracle": with_skip}
    t.add("SkipGroupNorm", 2, **skipping, skip=t.input("batch", 12), bias=normal(12, seed=2))
    t.add("SkipGroupNorm", 2, **skipping, skip=t.input("batch", "height", 5, 12))
    t.add("BiasSplitGelu", X=tokens, bias=normal(12), oracle=split_gelu)
    skip = t.input("batch", "height", 12)
    t.add("BiasAdd", X=tokens, bias=normal(12), skip=skip, oracle=lambda x, b, s: x + b + s)
    t.add(
        "GemmFastGelu",
        X=tokens,
        W=normal(12, 7),
        bias=normal(7),
        oracle=lambda x, w, b: standard("Gelu", x @ w + b, approximate="tanh"),
    )

    def conv(window: dict[str, Any], x: Array, w: Array, *bias: Array) -> Array:
        y = standard("Conv", np.moveaxis(x, 3, 1), np.moveaxis(w, 3, 1), *bias, **window)
        return np.moveaxis(y, 1, 3)

    for window in WINDOWS:
        weights = {"W": normal(4, 2, 3, 12 // window.get("group", 1)), "B": normal(4)}
        t.add("NhwcConv", X=image, **weights, **window, oracle=partial(conv, window))
    return t


WINDOWS: list[dict[str, Any]] = [
    {"kernel_shape": [2, 3], "pads": [1, 0, 0, 2], "dilations": [2, 1], "group": 2},
    {"kernel_shape": [2, 3], "auto_pad": "SAME_LOWER", "strides": [2, 2]},
]


def products() -> Table:
    t = Table({"batch": 2, "height": 3}, {"batch": 1, "height": 6})
    image = t.input("batch", 4, "height", 5)
    for window in WINDOWS:
        weights = {"W": normal(6, 4 // window.get("group", 1), 2, 3), "B": normal(6)}
        t.add("FusedConv", X=image, **weights, **window, activation="Relu")
    pointwise = {"X": image, "W": normal(4, 4, 1, 1), "Z": t.input("batch", 4, "height", 5)}
    t.add("FusedConv", **pointwise)
    for name in "Tanh", "Sigmoid":
        t.add("FusedConv", **pointwise, activation=name)
    for name, values in ("LeakyRelu", [0.2]), ("Clip", [-0.5, 1.0]), ("HardSigmoid", [0.3, 0.4]):
        t.add("FusedConv", **pointwise, activation=name, activation_params=values)

    gemm = {"A": t.input("height", 7), "B": normal(7, 5)}
    for name in "Relu", "Sigmoid", "Softplus", "Softsign", "Tanh":
        t.add("FusedGemm", **gemm, activation=name)
    for name in "Elu", "LeakyRelu", "ThresholdedRelu":
        t.add("FusedGemm", **gemm, activation=name, activation_alpha=0.3)
    for name in "HardSigmoid", "ScaledTanh", "ParametricSoftplus":
        t.add("FusedGemm", **gemm, activation=name, activation_alpha=0.3, activation_beta=0.6)
    turned = {"A": t.input(7, "height"), "B": normal(5, 7), "transA": 1, "transB": 1, "alpha": 0.5}
    selu = {"activation": "Selu", "activation_alpha": 0.7, "activation_gamma": 1.2}
    t.add("FusedGemm", **turned, C=normal(5), beta=2.0, **selu)

    t.add("TransposeMatMul", **turned)
    t.add("FusedMatMul", **turned)
    t.add("FusedMatMul", A=normal(7), B=t.input("batch", 7, 2), transA=1)
    rows_first = t.input("height", "batch", 2, 7)
    t.add("FusedMatMul", A=rows_first, B=t.input("batch", 2, 7, 4), transBatchA=1)
    t.add("FusedMatMul", A=rows_first, B=rows_first, transBatchA=1, transBatchB=1, transB=1)
    t.add("FusedMatMul", A=rows_first, B=rows_first, transBatchA=1, transBatchB=1, transA=1)
    t.add("CDist", A=gemm["A"], B=normal(4, 7), metric="euclidean")
    t.add("CDist", A=gemm["A"], B=normal(4, 7), metric="sqeuclidean")
    return t


def synonyms() -> Table:
    t = Table()
    x = t.input(2, 3, 4, 4)
    t.add("ExpandDims", X=x, axis=np.int32(-2))
    t.add("GatherND", data=x, indices=np.array([[1, 2], [0, -1]], np.int32))
    t.add("Trilu", X=x, k=np.int64(1), upper=0)
    t.add("Range", start=t.input(make=lambda _: np.int32(2)), limit=np.int32(7))
    t.add(
        "Range",
        start=np.array([3], np.float32),
        limit=np.array([-1], np.float32),
        delta=np.array([-0.75], np.float32),
    )
    pads = np.array([0, 0, 1, 2, 0, 1, 0, 1])
    t.add("Pad", data=x, pads=pads, value=np.array([3], np.float32))
    t.add("Pad", data=x, pads=pads, mode="reflect")
    grid = t.input(2, 3, 2, 2)
    t.add("GridSample", X=x, Grid=grid)
    t.add("GridSample", X=x, Grid=grid, mode="bicubic", padding_mode="border", align_corners=1)
    return t


def images_and_matrices() -> Table:
    t = Table({"boxes": 4, "size": 1}, {"boxes": 0, "size": 5})
    boxes = t.input("boxes", 4, make=lambda sizes: normal(sizes["boxes"], 4) / 3 + 0.5)
    owners = t.input("boxes", make=lambda sizes: np.arange(sizes["boxes"], dtype=np.int32) % 2)
    crops = {"X": t.input(2, 3, 6, 7), "rois": boxes, "batch_indices": owners}
    t.add("CropAndResize", **crops, crop_size=np.array([3, 4], np.int32), extrapolation_value=9.0)
    t.add("CropAndResize", **crops, crop_size=np.array([1, 5], np.int32), mode="nearest")
    t.add("Inverse", X=t.input(2, "size", "size"))
    return t


def block_quantized() -> Table:
    t = Table({"rows": 1}, {"rows": 7})
    x = t.input("rows", 40)
    for bits in 2, 4, 8:
        layer = {"A": x, "K": 40, "N": 6, "block_size": 16, "bits": bits}
        layer |= {"B": codes(6, 3, 2 * bits), "scales": normal(6, 3)}
        t.add("MatMulNBits", **layer, zero_points=codes(6, -(-3 * bits // 8)), bias=normal(6))
        t.add("MatMulNBits", **layer, accuracy_level=1)
    layer |= {"B": codes(6, 3, 8), "bits": 4}
    t.add("MatMulNBits", **layer, zero_points=normal(6, 3) + 8)
    t.add("MatMulNBits", **layer, g_idx=np.arange(40, dtype=np.int32) % 3)
    t.add("MatMulNBits", **layer | {"B": codes(0, 3, 8)}, bias=normal(6))
    blocks = {"B": codes(100), "absmax": normal(13), "block_size": 16}
    t.add("MatMulBnb4", A=x, **blocks, K=40, N=5, quant_type=0, training_mode=0)
    t.add("MatMulBnb4", A=x, **blocks, K=40, N=5, quant_type=1, transB=1)
    odd = {"B": codes(23), "absmax": normal(3), "block_size": 16, "K": 9, "N": 5}
    t.add("MatMulBnb4", A=t.input("rows", 9), **odd, quant_type=1)

    ids = t.input(1, "rows", make=lambda sizes: np.array([4, 0, -2, 5, -6, 1, 2][: sizes["rows"]]))
    for bits in 2, 4, 8:
        table = {"data": codes(5, 6 * bits), "scales": normal(5, 3), "bits": bits, "block_size": 16}
        t.add("GatherBlockQuantized", indices=ids, **table)
        t.add("GatherBlockQuantized", indices=ids, **table, zero_points=codes(5, -(-3 * bits // 8)))
    across = {"indices": ids, "scales": normal(2, 5), "gather_axis": 1, "quantize_axis": 0}
    for kind in ml_dtypes.int4, ml_dtypes.uint4:
        data, zeros = (codes(n, 5).astype(kind) for n in (20, 2))
        t.add("GatherBlockQuantized", data=data, **across, block_size=16)
        t.add("GatherBlockQuantized", data=data, **across, block_size=16, zero_points=zeros)
    floats = normal(5, 12).astype(ml_dtypes.float8_e4m3fn)
    t.add("GatherBlockQuantized", data=floats, indices=ids, scales=normal(1, 1), block_size=0)
    return t


# ---- Mixtures of experts


def _dense_mixture(activate: Any, x: Array, scores: Array, *layers: Array) -> Array:
    """Runs every expert, and keeps each token's best. `layers` are weights and biases in turn."""

    def layer(n: int, rows: Array) -> Any:
        return rows @ layers[2 * n].swapaxes(1, 2) + layers[2 * n + 1][:, None]

    halves = [layer(0, x), layer(2, x)] if len(layers) > 4 else np.split(layer(0, x), 2, -1)
    return np.asarray(layer(1, activate(*halves))[scores.argmax(1), np.arange(len(x))])


def _routed() -> tuple[Table, dict[str, Any]]:
    """In the last data set, every token prefers the same experts, whose groups overflow."""

    def scores(sizes: dict[str, int]) -> Array:
        tied = np.round(normal(sizes["tokens"], 6) * 2) / 2
        return np.asarray(tied + np.array([0, 9, 0, 0, 8, 0], np.float32) * sizes["bias"])

    t = Table(*({"tokens": n, "bias": bias} for n, bias in [(1, 0), (13, 0), (70, 1)]))
    return t, {"input": t.input("tokens", 32), "router_probs": t.input("tokens", 6, make=scores)}


def experts() -> Table:
    t, routed = _routed()

    def layers(*shapes: tuple[int, int]) -> dict[str, Array]:
        weights = {
            f"fc{n}_experts_weights": normal(6, *s, seed=n) / 4 for n, s in enumerate(shapes, 1)
        }
        biases = {f"fc{n}_experts_bias": normal(6, s[0], seed=n) for n, s in enumerate(shapes, 1)}
        return weights | biases

    plain, fused = layers((24, 32), (32, 24)), layers((48, 32), (32, 24))
    t.add("MoE", **routed, **{name: x for name, x in plain.items() if "weights" in name})
    t.add("MoE", **routed, **plain, k=2, activation_type="gelu", normalize_routing_weights=1)
    t.add(
        "MoE", **routed | {"input": t.input(1, "tokens", 32)}, **plain, k=6, activation_type="silu"
    )
    clamped = {"activation_alpha": 1.7, "activation_beta": 1.0, "swiglu_limit": 0.8}
    t.add("MoE", **routed, **fused, k=3, activation_type="swiglu", swiglu_fusion=1, **clamped)

    # ONNX Runtime has these forms only on a GPU.
    best = {"input": routed["input"], "router_probs": t.input("tokens", 6)}
    best["normalize_routing_weights"] = 1
    mixtral = partial(_dense_mixture, lambda gate, x: _silu(gate) * x)
    t.add(
        "MoE",
        **best,
        **layers((24, 32), (32, 24), (24, 32)),
        activation_type="silu",
        oracle=mixtral,
    )
    late = partial(_dense_mixture, lambda gate, x: np.minimum(_silu(gate), 1) * x.clip(-1, 1))
    halves = {"activation_type": "swiglu", "swiglu_fusion": 2, "swiglu_limit": 1.0}
    t.add("MoE", **best, **fused, **halves, swiglu_limit_after_activation=1, oracle=late)
    return t


def quantized_experts() -> Table:
    t, routed = _routed()

    def layer(n: int, rows: int, bits: int, blocks: int = 0, zeros: bool = False) -> dict[str, Any]:
        each = (rows, blocks) if blocks else (rows,)
        packed = (6, *each[:-1], -(-each[-1] * bits // 8))
        return {
            f"fc{n}_experts_weights": codes(6, rows, 4 * bits, seed=n),
            f"fc{n}_scales": (1 + abs(normal(6, *each, seed=n))) / (4 << bits),
            f"fc{n}_experts_bias": normal(6, rows, seed=n),
            f"fc{n}_zero_points": codes(*packed, seed=n) if zeros else None,
        }

    gated = {"activation_type": "swiglu", "swiglu_fusion": 1, "k": 2}
    clamped = {"activation_alpha": 1.7, "activation_beta": 1.0, "swiglu_limit": 0.8}
    t.add("QMoE", **routed, **layer(1, 64, 4), **layer(2, 32, 4), **gated, **clamped)
    blocked = layer(1, 64, 4, 2, zeros=True) | layer(2, 32, 4, 2, zeros=True)
    blocked |= {"block_size": 16, "weights_prepacked": 0, "accuracy_level": 1, "quant_type": "int"}
    t.add("QMoE", **routed, **blocked, **gated, router_weights=t.input("tokens", 6))
    positive = t.input("tokens", 6, make=lambda sizes: abs(normal(sizes["tokens"], 6)))
    given = {"router_weights": positive, "normalize_routing_weights": 1, "k": 3}
    wide = layer(1, 32, 8, zeros=True) | layer(2, 32, 8, zeros=True)
    t.add("QMoE", **routed, **wide, **given, expert_weight_bits=8, activation_type="silu")
    narrow = layer(1, 64, 2, 2) | layer(2, 32, 2, 2) | {"block_size": 16}
    widths = {f"fc{n}_expert_weight_bits": 2 for n in (1, 2, 3)}
    t.add("QMoE", **routed, **narrow, **gated, **widths, expert_weight_bits=2)

    # ONNX Runtime has a third layer only on a GPU.
    def oracle(x: Array, scores: Array, *rest: Array) -> Array:
        layers = []
        for n in range(3):
            weights, scales, bias = rest[3 * n : 3 * n + 3]
            layers += [
                (weights - rest[9 + n].astype(np.float32)[..., None]) * scales[..., None],
                bias,
            ]
        late = lambda gate, x: np.minimum(_silu(gate), 1) * x.clip(-1, 1)  # noqa: E731
        return _dense_mixture(late, x, scores, *layers)

    apart = wide | layer(3, 32, 8, zeros=True) | {"activation_type": "swiglu", "swiglu_limit": 1.0}
    routed["router_probs"] = t.input("tokens", 6)
    t.add(
        "QMoE",
        **routed,
        **apart,
        expert_weight_bits=8,
        swiglu_limit_after_activation=1,
        oracle=oracle,
    )
    return t


TABLES = [
    norms,
    embeddings,
    activations,
    halves,
    diffusion,
    products,
    synonyms,
    images_and_matrices,
    block_quantized,
    experts,
    quantized_experts,
]
