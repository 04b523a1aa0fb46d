"""Networks of quantised and 16-bit operands, at sizes that fit no tile."""

from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
from networks import Network
from numpy.typing import NDArray
from onnx import TensorProto
from onnx.reference import ReferenceEvaluator
from support import make_model, write_case

ROWS = ({"rows": 1}, {"rows": 29})  # more than two tiles
BYTES = (np.uint8, np.int8)


def codes(dtype: Any, *shape: int, seed: int = 0) -> NDArray[Any]:
    """Two thirds are the type's extremes, whose products would saturate a 16-bit sum."""
    generator = np.random.default_rng([seed, *shape])
    info = np.iinfo(dtype)
    plain = generator.integers(info.min, info.max + 1, shape)
    return np.choose(generator.integers(0, 3, shape), [plain, info.min, info.max]).astype(dtype)


def write_integer_case(folder: Path) -> Path:
    """Plain integer sums in each mix of signs. The reference evaluator's are exact."""
    net = Network()
    inputs: dict[str, NDArray[Any]] = {}

    def given(array: NDArray[Any]) -> str:
        inputs[name := f"x{len(inputs)}"] = array
        return name

    for data, weight in ((d, w) for d in BYTES for w in BYTES):
        zeros = [net.constant(data(101)), net.constant(codes(weight, 21, seed=1))]
        x = given(codes(data, 7, 37))
        net.output("MatMulInteger", x, net.constant(codes(weight, 37, 21)), *zeros)
        image = given(codes(data, 1, 6, 5, 7))
        shape, groups = [((9, 6, 3, 3), 1), ((10, 3, 3, 2), 2)][data == weight]
        filters = net.constant(codes(weight, *shape))
        zeros = [given(codes(data, seed=2)), net.constant(weight(3))]
        net.output("ConvInteger", image, filters, *zeros, pads=[1, 0, 1, 2], group=groups)
    net.output("MatMulInteger", given(codes(np.uint8, 1, 64)), net.constant(codes(np.int8, 64, 70)))
    both = [given(codes(np.int8, 2, 5, 18)), given(codes(np.uint8, 2, 18, 19))]
    net.output("MatMulInteger", *both, given(np.array(-3, np.int8)), given(np.array(9, np.uint8)))
    image, filters = given(codes(np.uint8, 1, 19, 6, 9)), net.constant(codes(np.int8, 19, 1, 3, 3))
    net.output("ConvInteger", image, filters, net.constant(np.uint8(7)), pads=[1] * 4, group=19)
    # With one column, the weights and the data change places.
    net.output("ConvInteger", image, net.constant(codes(np.int8, 1, 19, 2, 3)))
    model = make_model(net.nodes, inputs, net.outputs, net.weights)
    expected: Any = ReferenceEvaluator(model).run(None, inputs)
    return write_case(folder, model, (inputs, expected))


def _scales(*shape: int) -> NDArray[np.float32]:
    return np.random.default_rng(shape).uniform(0.01, 0.03, shape).astype(np.float32)


def _nibbles(dtype: Any, *shape: int) -> NDArray[Any]:
    values = np.random.default_rng(shape).integers(0, 16, shape)
    return np.asarray(values - 8 * (dtype == ml_dtypes.int4)).astype(dtype)


def write_widened_case(folder: Path) -> Path:
    """Float data times each kind of narrow weights, for one row and for many."""
    net = Network(*ROWS)

    def product(depth: int, weights: str) -> None:
        net.output("MatMul", net.input(1, "rows", depth), weights)  # as tokens, which are many

    def dequantized(*arrays: NDArray[Any], **attributes: int) -> str:
        return net.node("DequantizeLinear", *map(net.constant, arrays), **attributes)

    for half in (np.float16, ml_dtypes.bfloat16):
        weights = net.constant(_scales(40, 35).astype(half))
        product(40, net.node("Cast", weights, to=TensorProto.FLOAT))
    product(24, dequantized(codes(np.uint8, 24, 50), _scales(50), codes(np.uint8, 50), axis=1))
    product(48, dequantized(codes(np.int8, 48, 19), _scales(3, 19), axis=0, block_size=16))
    product(
        64, dequantized(_nibbles(ml_dtypes.int4, 64, 70), _scales(2, 70), axis=0, block_size=32)
    )
    ragged = (_nibbles(ml_dtypes.uint4, 41, 20), _scales(3, 20), _nibbles(ml_dtypes.uint4, 3, 20))
    product(41, dequantized(*ragged, axis=0, block_size=16))
    for depth, size in ((256, 128), (24, 8)):
        arrays = (_nibbles(ml_dtypes.uint4, depth, 90), _scales(depth // size, 90))
        product(depth, dequantized(*arrays, axis=0, block_size=size))
    for bits, depth in ((4, 96), (4, 70), (8, 64), (2, 64)):
        blocks = -(-depth // 32)
        packed = [codes(np.uint8, 33, blocks, 4 * bits), _scales(33 * blocks)]
        packed += [codes(np.uint8, 33 * -(-blocks * bits // 8))] * (bits == 4)
        sizes = {"K": depth, "N": 33, "bits": bits, "block_size": 32}
        x = net.input("rows", depth)
        net.output("MatMulNBits", x, *map(net.constant, packed), domain="com.microsoft", **sizes)
    return net.write(folder, opset=21, domains={"com.microsoft": 1})


def write_float_case(folder: Path) -> Path:
    """What --weight-type rounds: a table, a convolution, and products of whole and odd depths."""
    net = Network(*ROWS)
    x = net.input("rows", 96)
    row = net.node("ArgMax", x, axis=1, keepdims=0)
    x = net.node("Add", x, net.node("Gather", net.weight(96, 96), row))
    hidden = net.node("Relu", net.node("MatMul", x, net.weight(96, 203)))
    net.output("Gemm", hidden, net.weight(40, 203), transB=1)
    net.output("MatMul", x, net.weight(96, 1000))
    image = net.node("Conv", net.input(1, 32, 6, 7), net.weight(24, 32, 3, 3), pads=[1] * 4)
    net.output("Conv", net.node("Relu", image), net.weight(16, 24, 3, 3), pads=[1] * 4)
    return net.write(folder)
