"""ONNX Runtime's own operators, against ONNX Runtime."""

import attention_tables
import layer_tables
import numpy as np
import onnx
import pytest
import quantized_tables
from attention_tables import MORE, PADDED_PROMPT, PROMPT, RAGGED, STEP, TURNS, GroupedTable
from node_table import DOMAIN, QUICK, SCHEMAS, Table, codes
from support import dnnc, normal, saved, write_case

TABLES = attention_tables.TABLES + layer_tables.TABLES + quantized_tables.TABLES

# What dnnc leaves out: attributes with a value that is refused, inputs and outputs with None.
NO_SHARING = {"past_present_share_buffer": 1, "do_rotary": 1}
REFUSED = {
    "Attention": NO_SHARING | {"past_sequence_length": None},
    "QAttention": NO_SHARING,
    "MultiHeadAttention": dict.fromkeys(["past_sequence_length", "cache_indirection"]),
    "RotaryEmbedding": {"scale": 2.0},
    "MRotaryEmbedding": {"scale": 2.0},
    "LinearAttention": {"state_window": 2},
    "CausalConvWithState": {
        **dict.fromkeys(["ndim", "state_window", "state_length", "state_update_capacity"], 2),
        **dict.fromkeys(["input_channels", "input_channel_offset", "state_channels_last"], 1),
        "state_update": None,
    },
    "GatedDeltaNet": {
        "state_update_capacity": 2,
        **dict.fromkeys(["cu_seqlens", "capture_count", "state_update_active", "state_update"]),
    },
    "GatedAdd": {"gate_weight": None},
    "MatMulNBits": {"weight_prepacked": 1},
    "MoE": {"use_sparse_mixer": 1},
    "QMoE": {
        "use_sparse_mixer": 1,
        "weights_prepacked": 1,
        "quant_type": "fp4",
        **{f"fc{n}_{kind}_scale": None for n in "12" for kind in ("global", "act", "act_block")},
    },
}


@pytest.mark.parametrize("table", TABLES)
def test_table(tmp_path, table):
    table().check(tmp_path)


def test_group_query_attention_with_a_kept_cache(tmp_path):
    """A kept cache grows, even where the model would evict from it."""

    def table(*sizes, **more):
        t = GroupedTable(*sizes)
        outputs = ["y", "present_key", "present_value"]
        t.attend(outputs, do_rotary=1, local_window_size=3, **TURNS, **more)
        return t

    plain = table(PROMPT, PADDED_PROMPT, STEP, MORE, RAGGED)
    model = table(PROMPT, sliding_window_cache=1).model()
    data_sets = [(data, plain.expected(data)) for data in plain.data_sets]
    case = write_case(tmp_path, model, *data_sets)
    result = dnnc("verify", case, "--kv-cache", status=1, env=QUICK)
    assert result.stdout.count(": ok") == 3 * (len(data_sets) - 1)
    assert "all rows of a cache" in result.stderr


def test_a_kept_cache_needs_no_size_that_the_model_implies(tmp_path):
    """onnxruntime-genai's builder leaves the features of a cache open."""
    t = GroupedTable(PROMPT)
    t.attend(["y", "present_key", "present_value"])
    t.shapes |= dict.fromkeys(["past_key", "past_value"], ("batch", 2, "past", "features"))
    graph = dnnc(saved(tmp_path, t.model()), "-o", tmp_path / "c", "--kv-cache", "--dump", "import")
    assert "float32[batch, 2, past, 16]" in graph.stdout
    assert "features" not in graph.stdout


def test_experts_are_packed_once_and_stay_narrow(tmp_path):
    t = Table({"tokens": 1})
    layers = {f"fc{n}_experts_weights": codes(8, 128, 64, seed=n) for n in (1, 2)}
    layers |= {f"fc{n}_scales": normal(8, 128, seed=n) for n in (1, 2)}
    t.add("QMoE", input=t.input("tokens", 128), router_probs=t.input("tokens", 8), **layers, k=2)
    dnnc(saved(tmp_path, t.model()), "-o", tmp_path / "c", "--weights", "file")
    assert (tmp_path / "c" / "model.weights").stat().st_size < 0.6 * 2 * 8 * 128 * 128
    assert "KERNEL pack" not in (tmp_path / "c" / "model.c").read_text()


@pytest.fixture(scope="module")
def examples():
    """The nodes of all the tables, each with its table, by operator."""
    found = {}
    for table in (make() for make in TABLES):
        for node in table.nodes:
            found.setdefault(node.op_type, []).append((table, node))
    return found


def test_each_part_of_each_schema_is_compared_or_refused(examples):
    names = [line.split()[0] for line in dnnc("operators").stdout.splitlines()]
    accepted = {name.removeprefix(f"{DOMAIN}.") for name in names if name.startswith(DOMAIN)}
    accepted -= {"MurmurHash3", "Tokenizer"}  # tests/strings has them
    assert accepted | {"SimplifiedLayerNormalization"} == set(examples)
    untested = []
    for operator, nodes in examples.items():
        schema = SCHEMAS[operator]
        seen = set(REFUSED.get(operator, ()))
        for _, node in nodes:
            seen |= {attribute.name for attribute in node.attribute}
            for formals, given in (schema.inputs, node.input), (schema.outputs, node.output):
                seen |= {it.name for it, name in zip(formals, given, strict=False) if name}
        parts = {*schema.attributes, *(it.name for it in schema.inputs + schema.outputs)}
        untested += [f"{operator}.{part}" for part in sorted(parts - seen)]
    assert not untested


def with_part(table, example, part, value):
    """A model of the one node, with one more attribute, input or output."""
    node = onnx.NodeProto.FromString(example.SerializeToString())
    schema = SCHEMAS[node.op_type]
    if value is not None:
        others = [attribute for attribute in node.attribute if attribute.name != part]
        node.ClearField("attribute")
        node.attribute.extend([*others, onnx.helper.make_attribute(part, value)])
    for formals, given in (schema.inputs, node.input), (schema.outputs, node.output):
        for position, formal in enumerate(formals):
            if formal.name == part:
                given.extend([""] * (position + 1 - len(given)))
                given[position] = part
    model = table.model([node])
    if part in node.input:
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.int32([1]), part))
    return model


@pytest.mark.parametrize("operator", REFUSED)
def test_the_rest_is_refused_by_name(tmp_path, examples, operator):
    for part, value in REFUSED[operator].items():
        model = saved(tmp_path, with_part(*examples[operator][0], part, value))
        message = dnnc(model, "-o", tmp_path / "bundle", status=1).stderr
        assert f"'{part}'" in message or "no output 2" in message
