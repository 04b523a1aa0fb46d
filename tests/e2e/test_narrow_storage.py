"""What quantisers and converters write must keep its width, and reach the integer kernels."""

import re

import ml_dtypes
import numpy as np
import onnx
import pytest
from narrow_networks import codes, write_integer_case, write_widened_case
from networks import Network
from onnx import TensorProto, helper
from support import check, dnnc, make_model, normal, reference

CONTRIB = {"opset": 21, "domains": {"com.microsoft": 1}}
SIDE = 256


def contrib(net, operator, *inputs, **attributes):
    net.output(operator, *inputs, domain="com.microsoft", **attributes)


def scales(net, *shape):
    return net.constant(np.abs(normal(*shape)) / 64)


def block_product(net):
    weights = net.constant(codes(np.uint8, SIDE, 2, 64))
    sizes = {"K": SIDE, "N": SIDE, "bits": 4, "block_size": 128}
    contrib(net, "MatMulNBits", net.input(1, SIDE), weights, scales(net, 2 * SIDE), **sizes)


def block_table(net):
    table = net.constant((codes(np.int8, SIDE, SIDE - 1) >> 4).astype(ml_dtypes.int4))
    rows = net.node("ArgMax", net.input(9, SIDE), axis=1, keepdims=0)
    contrib(net, "GatherBlockQuantized", table, rows, scales(net, SIDE, 2), block_size=128)


def int16_product(net):
    weights = net.constant(codes(np.int16, SIDE, SIDE))
    weights = net.node("DequantizeLinear", weights, scales(net, SIDE), axis=1)
    net.output("MatMul", net.input(1, SIDE), weights)


def product_with_two_scales_in_either_order(net):
    weights = net.node("Cast", net.constant(codes(np.int8, SIDE, SIDE)), to=TensorProto.FLOAT)
    weights = net.node("Mul", net.node("Mul", scales(net, SIDE), weights), scales(net, 1, SIDE))
    net.output("MatMul", net.input(1, SIDE), weights)


def table_with_several_readers(net):
    table = net.constant(codes(np.int8, SIDE, SIDE))
    table = net.node("DequantizeLinear", table, scales(net, SIDE), axis=0)
    net.output("Gather", table, net.node("ArgMax", net.input(9, SIDE), axis=1, keepdims=0))
    declare = helper.make_tensor_value_info
    again = declare("again", TensorProto.BOOL, [])
    body = helper.make_graph(
        [helper.make_node("Gather", [table, "trip"], ["row"])],
        "body",
        [declare("trip", TensorProto.INT64, []), again],
        [again, declare("row", TensorProto.FLOAT, [SIDE])],
    )
    net.output("Loop", net.constant(np.int64(3)), net.constant(np.bool_(True)), body=body)


@pytest.mark.parametrize(
    ("build", "bits"),
    [
        (block_product, 4),
        (block_table, 4),
        (int16_product, 16),
        (product_with_two_scales_in_either_order, 8),
        (table_with_several_readers, 8),
    ],
)
def test_weights_are_widened_neither_on_disk_nor_in_memory(build, bits, tmp_path):
    build(net := Network())
    case = net.write(tmp_path / "case", **CONTRIB)
    flags = ["--weights", "file", "--name", "m", "-o", tmp_path / "out", "--dump", "pack"]
    graph = dnnc(case / "model.onnx", *flags).stdout
    assert (tmp_path / "out" / "m.weights").stat().st_size < 1.25 * SIDE * SIDE * bits / 8
    assert f"float32[{SIDE}, {SIDE}]" not in graph
    dnnc("verify", case)


def products_in(model, folder):
    graph = dnnc(model, "--isa", "avx2", "-o", folder, "--dump", "pack").stdout
    return re.findall(r"= contract \+ over \[.*?\] of (.*)", graph)


def test_every_integer_product_reads_narrow_operands(tmp_path):
    """Those with padding and a zero point that comes with the data are among them."""
    products = products_in(write_integer_case(tmp_path) / "model.onnx", tmp_path / "out")
    assert len(products) > 8
    assert all(product.startswith("int32(") for product in products)


def test_weight_types_leave_quantised_weights_alone_at_every_level(tmp_path):
    dnnc("verify", write_widened_case(tmp_path), "--weight-type", "int4")


def test_a_table_of_16_bits_can_be_narrowed_further(tmp_path):
    net = Network()
    rows = net.node("ArgMax", net.input(9, SIDE), axis=1, keepdims=0)
    net.output("Gather", net.constant(normal(SIDE, SIDE).astype(np.float16)), rows)
    flags = ["--weight-type", "int8", "--weights", "file", "--name", "m"]
    dnnc("verify", net.write(tmp_path), *flags)
    dnnc(tmp_path / "model.onnx", *flags, "-o", tmp_path / "out")
    assert (tmp_path / "out" / "m.weights").stat().st_size < 1.1 * SIDE * SIDE


@pytest.mark.parametrize("columns", [(), (40,)])
def test_dynamically_quantised_lstm(columns, tmp_path):
    """Unsigned weights, since ONNX Runtime would saturate on signed ones."""
    net = Network()
    weights = [net.constant(codes(np.uint8, 2, depth, 40)) for depth in (7, 10)]
    parameters = []
    for seed in range(2):
        parameters.append(net.constant(np.abs(normal(2, *columns, seed=seed)) / 300))
        parameters.append(net.constant(np.full((2, *columns), 120 + seed, np.uint8)))
    inputs = [net.input(4, 1, 7), *weights, net.weight(2, 80), "", "", "", "", *parameters]
    contrib(net, "DynamicQuantizeLSTM", *inputs, hidden_size=10, direction="bidirectional")
    dnnc("verify", net.write(tmp_path, **CONTRIB))
    products = products_in(tmp_path / "model.onnx", tmp_path / "out")
    assert [product[:6] for product in products] == ["int32("] * 4


def test_nodes_may_be_out_of_order_as_the_float16_converter_leaves_them(tmp_path):
    net = Network()
    x = net.node("Cast", net.input(2, 8), to=TensorProto.FLOAT16)
    y = net.node("MatMul", x, net.constant(normal(8, 8).astype(np.float16)))
    net.output("Cast", net.node("Add", y, x), to=TensorProto.FLOAT)
    inputs = net.data({})
    expected = reference(net.model(), inputs)
    net.nodes.reverse()
    check(tmp_path, net.model(), (inputs, expected))


def test_nodes_on_a_cycle_are_refused(tmp_path):
    nodes = [helper.make_node("Add", ["x", "b"], ["a"]), helper.make_node("Relu", ["a"], ["b"])]
    onnx.save(make_model(nodes, {"x": normal(2)}, ["b"]), tmp_path / "model.onnx")
    message = dnnc(tmp_path / "model.onnx", "-o", tmp_path / "out", status=1).stderr
    assert "'b' is used before anything defines it" in message
