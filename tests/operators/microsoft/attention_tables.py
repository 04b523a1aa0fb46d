"""The attention operators and rotary embeddings, over their attributes and optional inputs."""

from functools import partial
from typing import Any

import numpy as np
import onnx
import onnxruntime
from node_table import Array, Input, Sizes, Table, codes, standard
from support import normal

ANGLES = np.arange(64)[:, None] * 0.7 ** np.arange(8)
TURNS = {
    "cos_cache": np.cos(ANGLES).astype(np.float32),
    "sin_cache": np.sin(ANGLES).astype(np.float32),
}


def _integers(low: int, high: int, *labels: str | int, dtype: Any = np.int32) -> Any:
    def make(sizes: Sizes) -> Array:
        shape = [sizes.get(str(label), label) for label in labels]
        values: Array = np.random.default_rng(shape).integers(low, high, shape, dtype)
        return values

    return make


def _packed_attention(*packed: Array) -> Array:
    """Each operand is [batch, tokens, heads, parts, features], or has its heads side by side."""
    parts = [part for x in packed for part in (np.moveaxis(x, 3, 0) if x.ndim == 5 else [x])]
    query, key, value = (x.reshape(*x.shape[:2], 2, 8).swapaxes(1, 2) for x in parts)
    weights = standard("Softmax", query @ key.swapaxes(2, 3) / np.float32(8**0.5))
    return np.asarray((weights @ value).swapaxes(1, 2).reshape(*packed[0].shape[:2], 16))


def multi_head() -> Table:
    t = Table(
        *(
            {"batch": b, "queries": q, "keys": k, "past": p, "all": p + k, "bounds": n}
            for b, q, k, p, n in [
                (2, 3, 3, 4, 2),
                (1, 1, 5, 2, 5),
                (2, 2, 4, 0, 8),
                (1, 4, 2, 1, 1),
            ]
        )
    )
    parts = {"query": t.input("batch", "queries", 16), "key": t.input("batch", "keys", 16)}
    parts["value"] = t.input("batch", "keys", 16)
    past = {name: t.input("batch", 2, "past", 8) for name in ("past_key", "past_value")}

    def add(results: int = 1, /, **more: Any) -> onnx.NodeProto:
        return t.add("MultiHeadAttention", results, **{"num_heads": 2, **parts, **more})

    add(unidirectional=1)
    add(value=t.input("batch", "keys", 24), bias=normal(56), num_heads=4, scale=0.3)
    ends = t.input("bounds", make=_integers(1, 3, "bounds"))
    add(key_padding_mask=ends)
    each = ("batch", "queries", "keys")
    add(key_padding_mask=t.input(*each, make=_integers(-1, 3, *each)), mask_filter_value=-2.0)
    apart = {name: t.input("batch", 2, "keys", 8) for name in ("key", "value")}
    add(bias=normal(48), **apart)
    node = add(
        4,
        key_padding_mask=t.input("batch", "all", make=_integers(0, 2, "batch", "all")),
        mask_filter_value=-3.0,
        attention_bias=t.input(1, 2, "queries", "all"),
        unidirectional=1,
        **past,
    )
    t.types[node.output[3]] = onnx.TensorProto.FLOAT
    add(query=t.input("batch", "queries", 2, 3, 8), key=None, value=None, oracle=_packed_attention)
    add(key=t.input("batch", "keys", 2, 2, 8), value=None, oracle=_packed_attention)
    return t


def self_attention() -> Table:
    t = Table(
        {"batch": 2, "tokens": 4, "past": 0, "all": 4, "bounds": 4, "mask": [4, 3, 1, 0]},
        {"batch": 1, "tokens": 1, "past": 5, "all": 6, "bounds": 1, "mask": [1]},
        {"batch": 1, "tokens": 3, "past": 2, "all": 5, "bounds": 5, "mask": [2, 1, 3, 0, 3]},
    )
    layer = {"input": t.input("batch", "tokens", 16), "weights": normal(16, 48) / 4}
    layer |= {"bias": normal(48), "num_heads": 2}
    bounds = t.input("bounds", make=lambda sizes: np.int32(sizes["mask"]))
    marks = t.input("batch", "all", make=_integers(0, 2, "batch", "all"))
    past = t.input(2, "batch", 2, "past", 8)
    cached = {"past": past, "unidirectional": 1, "mask_index": marks, "mask_filter_value": -4.0}
    t.add("Attention", **layer, mask_index=bounds, rotary_embedding_dim=32)
    t.add("Attention", 2, **layer, **cached)
    t.add(
        "Attention",
        **layer,
        mask_index=np.zeros((1, 1), np.int32),
        attention_bias=t.input("batch", 1, "tokens", "tokens"),
        qkv_hidden_sizes=[12, 12, 24],
        scale=0.2,
    )

    # Weights of 7 bits keep ONNX Runtime's products from saturating.
    x = t.input("batch", "tokens", 16, make=lambda s: codes(s["batch"], s["tokens"], 16))
    coded = {"input": x, "input_scale": np.float32(0.02), "bias": normal(48), "num_heads": 2}
    signed = {"weight": codes(16, 48, dtype=np.int8) // 2, "weight_scale": np.float32(0.002)}
    t.add("QAttention", **coded, **signed, mask_index=bounds, scale=0.1)
    t.add(
        "QAttention",
        2,
        **coded,
        **cached,
        weight=codes(16, 48),
        weight_scale=np.abs(normal(48)) / 300,
        input_zero_point=np.uint8(120),
        weight_zero_point=codes(48) // 8 + 110,
    )
    return t


# ---- GroupQueryAttention


def run(tokens: int, past: int, counts: list[int], total: int = 0, **more: Any) -> Sizes:
    """`counts` are of each row's tokens, old and new."""
    sizes = {"batch": len(counts), "tokens": tokens, "past": past, "counts": counts}
    return sizes | {"total": total or max(counts), "fresh": tokens, **more}


PROMPT = run(7, 0, [7])
PADDED_PROMPT = run(5, 0, [5, 2])
STEP = run(1, 17, [18, 18])
MORE = run(3, 5, [8])
RAGGED = run(1, 9, [10, 4])
ROOMY = run(1, 12, [6, 5])
ROOMY_PROMPT = run(3, 6, [2, 3])


class GroupedTable(Table):
    """The nodes share their inputs."""

    def __init__(self, *sizes: Sizes, keys: str = "tokens") -> None:
        super().__init__(*sizes)
        self.common = {
            "query": self.input("batch", "tokens", 64),
            "key": self.input("batch", keys, 32),
            "value": self.input("batch", keys, 32),
            "past_key": self.input("batch", 2, "past", 16, name="past_key"),
            "past_value": self.input("batch", 2, "past", 16, name="past_value"),
            "seqlens_k": self.input("batch", make=lambda s: np.int32(s["counts"]) - 1),
            "total_sequence_length": self.input(make=lambda s: np.int32(s["total"])),
            "num_heads": 4,
            "kv_num_heads": 2,
        }

    def attend(self, results: Any = 3, /, **more: Any) -> onnx.NodeProto:
        return self.add("GroupQueryAttention", results, **self.common | more)

    def forget_outputs(self, node: onnx.NodeProto) -> None:
        """Compares only the first output. ONNX Runtime needs the others to be named."""
        self.unchecked |= set(node.output[1:])


def _positions(t: Table) -> str:
    return t.input("batch", "tokens", make=_integers(0, 30, "batch", "tokens", dtype=np.int64))


def group_query(*sizes: Sizes) -> Table:
    t = GroupedTable(*sizes or (PROMPT, PADDED_PROMPT, STEP, MORE, RAGGED, ROOMY, ROOMY_PROMPT))
    rotary = {"do_rotary": 1, **TURNS}
    t.attend(["y", "present_key", "present_value"], position_ids=_positions(t), **rotary)
    packed = {"query": t.input("batch", "tokens", 128), "key": None, "value": None}
    bias = t.input("batch", 1, "tokens", "total")
    for node in (
        t.attend(**packed, **rotary, rotary_interleaved=1, causal=0, smooth_softmax=1),
        t.attend(local_window_size=3, softcap=2.0, scale=0.4, attention_bias=bias, **TURNS),
        t.attend(head_sink=normal(4), local_window_size=2),
    ):
        t.forget_outputs(node)
    return t


def group_query_scores() -> Table:
    t = GroupedTable(PROMPT, MORE, ROOMY)
    bias = t.input(1, 4, "tokens", "total")
    t.attend(4, qk_output=1, attention_bias=bias, softcap=3.0, local_window_size=3)
    t.attend(4, qk_output=2)
    return t


def group_query_shared_cache() -> Table:
    """A layer without keys of its own reads those of another."""
    sizes = [run(1, 5, [5], fresh=0), run(3, 6, [3], fresh=0), run(2, 7, [5], fresh=0), MORE]
    t = GroupedTable(*sizes, keys="fresh")
    t.attend(do_rotary=1, local_window_size=4, **TURNS)
    return t


def group_query_evicting() -> Table:
    """Only the places of a full cache are defined, so it is compared through one that stays so."""
    t = GroupedTable(run(4, 4, [4]), run(9, 4, [9]), run(1, 4, [5, 12]), run(3, 4, [9]))
    t.attend(sliding_window_cache=1, local_window_size=4, do_rotary=1, **TURNS)
    bias = t.input(1, 1, "tokens", "total")
    t.forget_outputs(t.attend(sliding_window_cache=1, local_window_size=2, attention_bias=bias))
    return t


def group_query_evicting_in_bulk() -> Table:
    """With a window of 2 in 4 places, the cache is full again after every three tokens."""
    t = GroupedTable(run(7, 4, [7]), run(1, 4, [7, 10]), run(5, 4, [13]))
    t.attend(sliding_window_cache=1, local_window_size=2)
    return t


def group_query_chunks() -> Table:
    """The outputs for padding are not defined, so a padded chunk is checked by its cache."""
    t = GroupedTable(run(3, 8, [4, 7], 8, new=[2, 3]), run(1, 6, [4, 5], 6, new=[0, 1]))
    lengths = t.input("batch", make=lambda sizes: np.int32(sizes["new"]))
    t.unchecked.add(t.attend(query_seqlens=lengths, do_rotary=1, **TURNS).output[0])
    t.attend(query_seqlens=t.input("batch", make=lambda sizes: np.int32(sizes["tokens"])))
    return t


def group_query_int8() -> Table:
    t = GroupedTable(PROMPT, STEP, ROOMY)
    past = t.input(
        "batch", 2, "past", 16, make=lambda s: codes(s["batch"], 2, s["past"], 16, dtype=np.int8)
    )
    for kind, shape in ("PER_TENSOR", (1,)), ("PER_CHANNEL", (1, 2, 1, 16)):
        scales = {f"{x}_scale": 0.01 + abs(normal(*shape, seed=ord(x))) / 100 for x in "kv"}
        kinds = {"k_quant_type": kind, "v_quant_type": kind, "kv_cache_bit_width": 8}
        t.attend(past_key=past, past_value=past, **scales, **kinds)
    return t


def group_query_norms() -> Table:
    """ONNX Runtime has these only on a GPU, so it is given heads that are normalised already."""
    t = GroupedTable(MORE)

    def oracle(*operands: Array) -> tuple[Array, ...]:
        plain = GroupedTable(MORE)
        plain.attend()
        data = dict(zip(plain.data_sets[0], operands, strict=False))
        for name, scale, epsilon in zip(list(data), operands[-2:], (0.5, 0.25), strict=False):
            heads = data[name].reshape(1, 3, -1, 16)
            heads = heads * scale / np.sqrt((heads**2).mean(-1, keepdims=True) + epsilon)
            data[name] = heads.reshape(1, 3, -1)
        return tuple(plain.expected(data))

    scales = {"q_norm_weight": normal(16), "k_norm_weight": normal(16, seed=1)}
    t.attend(oracle=oracle, q_norm_epsilon=0.5, qk_norm_epsilon=0.25, **scales)
    t.attend(oracle=oracle, k_norm_epsilon=0.25, qk_norm_epsilon=0.5, **scales)
    return t


def sparse() -> Table:
    t = GroupedTable(run(50, 64, [50]), run(1, 64, [40, 40]))

    def oracle(*operands: Array) -> tuple[Array, ...]:
        """ONNX Runtime insists that the past and the present share their memory."""
        model = t.model()
        session = onnxruntime.InferenceSession(model.SerializeToString())
        given = dict(zip(t.nodes[0].input, operands, strict=True))
        values = {
            name: onnxruntime.OrtValue.ortvalue_from_numpy(x.copy()) for name, x in given.items()
        }
        binding = session.io_binding()
        for port in model.graph.input:
            binding.bind_ortvalue_input(port.name, values[port.name])
        binding.bind_output("y")
        for part in "key", "value":
            binding.bind_ortvalue_output(f"present_{part}", values[f"past_{part}"])
        session.run_with_iobinding(binding)
        y, *presents = binding.copy_outputs_to_cpu()
        counts = given[lengths][:, None, None, None]
        return y, *(np.where(np.arange(64)[:, None] < counts, x, np.float32(0)) for x in presents)

    lengths = str(t.common.pop("seqlens_k"))
    for sizes, data in zip(t.sizes, t.data_sets, strict=True):
        data[lengths] = np.array(sizes["counts"], np.int32)
    t.add(
        "SparseAttention",
        ["y", "present_key", "present_value"],
        oracle=oracle,
        **t.common,
        key_total_sequence_lengths=Input(lengths),
        block_row_indices=np.array([[0, 1, 3, 5, 8], [0, 1, 2, 4, 6]], np.int32),
        block_col_indices=np.array(
            [[0, 0, 1, 1, 2, 1, 2, 3], [0, 1, 0, 2, 0, 3, -1, -1]], np.int32
        ),
        sparse_block_size=16,
        scale=0.3,
        do_rotary=1,
        rotary_interleaved=1,
        **TURNS,
    )
    return t


def relative_positions() -> Table:
    """ONNX Runtime has this only on a GPU. The first distances of the buckets are those of T5."""
    t = Table({"tokens": 1}, {"tokens": 140})
    length = t.input(make=lambda sizes: np.int64(sizes["tokens"]))

    def oracle(firsts: list[int], table: Array, queries: Any, keys: Any) -> Array:
        back = np.arange(queries)[:, None] - np.arange(keys)
        both_ways = len(firsts) == 16
        buckets = np.searchsorted(firsts, abs(back) if both_ways else back.clip(0), "right") - 1
        return table.reshape(2, 32)[None, :, buckets + 16 * (back < 0) * both_ways]

    encoder = [*range(9), 12, 16, 23, 32, 46, 64, 91]
    decoder = [*range(17), 19, 21, 24, 27, 31, 35, 40, 46, 52, 59, 67, 77, 87, 99, 113]
    common = {"bias_table": normal(32, 2), "query_length": length, "key_length": length}
    for flag, firsts in enumerate([decoder, encoder]):
        settings = {"max_distance": 128, "is_bidirectional": flag}
        t.add("RelativePositionBias", oracle=partial(oracle, firsts), **common, **settings)
    return t


def rotary() -> Table:
    t = Table({"batch": 2, "tokens": 3}, {"batch": 1, "tokens": 1})
    joined, apart = t.input("batch", "tokens", 32), t.input("batch", 2, "tokens", 16)
    each = {"position_ids": _positions(t), **TURNS}
    partly = {"num_heads": 2, "rotary_embedding_dim": 8, "interleaved": 1}
    narrow = {name: table[:, :4] for name, table in TURNS.items()}
    t.add("RotaryEmbedding", input=joined, **each, is_packed_batching=1)
    t.add("RotaryEmbedding", input=apart, position_ids=np.array([11]), **TURNS)
    t.add("RotaryEmbedding", input=joined, **each | narrow, **partly)
    t.add("RotaryEmbedding", input=apart, **each | narrow, **partly | {"interleaved": 0})
    shape = (3, "batch", "tokens")
    each["position_ids"] = t.input(*shape, make=_integers(0, 40, *shape, dtype=np.int64))
    t.add(
        "MRotaryEmbedding",
        input=joined,
        **each,
        num_heads=2,
        mrope_section=[2, 5, 1],
        is_packed_batching=0,
    )
    t.add("MRotaryEmbedding", input=apart, **each, mrope_section=[5, 2, 1], mrope_layout=1)
    t.add("MRotaryEmbedding", input=joined, **each | narrow, **partly, mrope_section=[1, 0, 3])
    return t


# ---- Linear attention


def linear_attention() -> Table:
    t = Table({"batch": 2, "tokens": 5}, {"batch": 1, "tokens": 1})

    def x(width: int) -> str:
        return t.input("batch", "tokens", width, make=lambda s: normal(*s.values(), width) / 3)

    def add(queries: int, keys: int, values: int, **more: Any) -> None:
        parts = {"query": x(queries * 4), "key": x(keys * 4), "value": x(values * 6)}
        t.add("LinearAttention", 2, **parts, q_num_heads=queries, kv_num_heads=values, **more)

    add(2, 2, 2, update_rule="linear", chunk_size=16)
    add(4, 2, 2, update_rule="gated", decay=x(8), scale=0.7)
    add(2, 4, 4, update_rule="delta", beta=x(1))
    add(2, 2, 4, decay=x(4), beta=x(4), past_state=t.input("batch", 4, 4, 6))

    conv = {"weight": normal(6, 1, 3), "bias": normal(6)}
    first, last = t.input("batch", 6, "tokens"), t.input("batch", "tokens", 2, 3)
    t.add("CausalConvWithState", 2, input=first, weight=normal(6, 1, 4), ndim=1, state_window=0)
    past = t.input("batch", 6, 2)
    t.add("CausalConvWithState", 2, input=first, **conv, past_state=past, activation="silu")
    past = t.input("batch", 4, 2, 3)
    t.add(
        "CausalConvWithState", 2, input=last, **conv, past_state=past, channels_last=1, dilation=2
    )
    t.add("LinearAttentionGate", 2, a=x(4), b=x(4), dt_bias=normal(4), decay_scale=normal(4))
    return t


def delta_net() -> Table:
    t = Table({"batch": 2, "tokens": 5, "all": 10}, {"batch": 1, "tokens": 1, "all": 1})
    lead = ("batch", "tokens")
    state = t.input("batch", 4, 6, 8)
    parts = {"query": t.input(*lead, 2, 8), "key": t.input(*lead, 2, 8)}
    parts |= {"value": t.input(*lead, 4, 6), "initial_state": state}
    t.add("GatedDeltaNet", 2, **parts, update_rule="linear", scale=0.3, chunk_size=32)
    fused = {"beta_activation": "sigmoid", "qk_l2_norm": 1, "a_log": normal(4)}
    gates = {"decay": t.input(*lead, 4), "beta": t.input(*lead, 4), "dt_bias": normal(4, seed=1)}
    t.add("GatedDeltaNet", 2, **parts, **fused, **gates, gate_activation="softplus")
    gates = {"decay": t.input("all", 4, 8), "beta": t.input("all", 4), "dt_bias": normal(4, 8)}
    packed = {"query": t.input("all", 56), "initial_state": state}
    t.add(
        "GatedDeltaNet", 2, **packed, **fused, **gates, gate_activation="kda", gate_lower_bound=-2.0
    )
    return t


TABLES = [
    multi_head,
    self_attention,
    group_query,
    group_query_scores,
    group_query_shared_cache,
    group_query_evicting,
    group_query_evicting_in_bulk,
    group_query_chunks,
    group_query_int8,
    group_query_norms,
    sparse,
    relative_positions,
    rotary,
    linear_attention,
    delta_net,
]
