"""What ONNX Runtime's quantiser writes for layers with 8-bit operands.

Weights have 7 bits, which keeps ONNX Runtime's products from saturating on any processor.
"""

from typing import Any

import numpy as np
from node_table import Array, Table, codes, standard
from support import normal

OPEN = ({"batch": 1}, {"batch": 3})


def _coded_input(t: Table, *shape: int, dtype: Any = np.uint8) -> str:
    seed = len(t.shapes)
    return t.input(
        "batch", *shape, make=lambda s: codes(s["batch"], *shape, dtype=dtype, seed=seed)
    )


def _steps(name: str, scale: float, zero: int | None, dtype: Any = np.uint8) -> dict[str, Any]:
    return {
        f"{name}_scale": np.float32(scale),
        f"{name}_zero_point": None if zero is None else dtype(zero),
    }


def qlinear() -> Table:
    t = Table(*OPEN)
    x, y = _coded_input(t, 3, 5, 4), _coded_input(t, 1, 5, 1)
    signed = _coded_input(t, 3, 5, 4, dtype=np.int8)
    for name in "QLinearAdd", "QLinearMul":
        steps = _steps("A", 0.0213, 120) | _steps("B", 0.0171, 99) | _steps("C", 0.0437, 131)
        t.add(name, A=x, B=y, **steps)
        steps |= {f"{part}_zero_point": np.int8(-9) for part in "ABC"}
        t.add(name, A=signed, B=np.int8(-70), **steps)
    upper = _steps("X", 0.0213, 120) | _steps("Y", 0.00731, 60)
    t.add("QLinearLeakyRelu", X=x, **upper, alpha=0.2)
    t.add("QLinearSigmoid", X=x, **upper)
    t.add("QLinearSigmoid", X=signed, **_steps("X", 0.03, None), **_steps("Y", 0.0091, -9, np.int8))
    unit = {"X_scale": np.float32(0.0213), "x_zero_point": np.uint8(3), **_steps("y", 1 / 256, 0)}
    t.add("QLinearSoftmax", X=x, **unit, opset=13, axis=1)
    unit["y_scale"] = np.float32(0.0123)
    t.add("QLinearSoftmax", X=x, **unit, opset=11, axis=2)
    lower = _steps("x", 0.0213, 120) | _steps("y", 0.01317, 100)
    marks = t.input("batch", 1, 5, 4, make=lambda _: normal(5, 4) > 0)
    t.add("QLinearWhere", condition=marks, X=x, Y=y, **lower, **_steps("z", 0.0191, 110))
    parts = [x, np.float32(0.0213), np.uint8(120), x, np.float32(0.011), np.uint8(7)]
    t.add("QLinearConcat", **_steps("Y", 0.0171, 90), inputs=parts, axis=-2)

    window = {"kernel_shape": [2, 3], "strides": [2, 2]}
    for last in 0, 1:
        t.add("QLinearGlobalAveragePool", X=x, **lower, channels_last=last)
        padded = {"pads": [1, 1, 0, 1], "count_include_pad": last, "channels_last": last}
        t.add("QLinearAveragePool", X=x, **lower, **window, **padded)
    t.add("QLinearAveragePool", X=x, **lower, **window, ceil_mode=1)
    t.add("QLinearAveragePool", X=x, **lower, **window, auto_pad="SAME_UPPER")
    t.add("NhwcMaxPool", x=x, **window, ceil_mode=1, pads=[1, 0, 0, 1], dilations=[2, 1])
    t.add("NhwcMaxPool", x=signed, **window, auto_pad="SAME_UPPER")

    conv = {"x": x, **_steps("x", 0.0213, 120), **_steps("w", 0.0031, 0, np.int8), **window}
    conv |= _steps("y", 0.0213, 128) | {"B": np.int32(normal(6) * 999)}
    weights = codes(6, 2, 2, 3, dtype=np.int8) // 2
    padded = {"pads": [1, 1, 0, 1], "dilations": [2, 1]}
    t.add("QLinearConv", **conv, w=weights, **padded, group=2, channels_last=1)
    t.add("QLinearConv", **conv, w=weights[:, :1], group=3, auto_pad="SAME_LOWER")

    def mean(data: Array, *steps: Array) -> Array:  # ONNX Runtime has no kernel
        real = standard("DequantizeLinear", data, *steps[:2])
        return standard("QuantizeLinear", real.mean((1, 3)), *steps[2:])

    steps = _steps("data", 0.0213, 120) | _steps("reduced", 0.01317, 100)
    t.add("QLinearReduceMean", data=x, **steps, axes=[1, -1], keepdims=0, oracle=mean)
    return t


def conversions() -> Table:
    t = Table(*OPEN)
    x = t.input("batch", 3, 4)
    scales = np.array([0.01, 0.02, 0.3], np.float32)
    t.add("QuantizeLinear", x=x, y_scale=np.float32(0.0213))
    t.add(
        "QuantizeLinear",
        x=x,
        y_scale=scales / 300,
        y_zero_point=np.array([-9, 0, 700], np.int16),
        axis=1,
    )
    wide = _coded_input(t, 4, 3, dtype=np.uint16)
    t.add(
        "DequantizeLinear",
        x=wide,
        x_scale=scales,
        x_zero_point=np.array([9, 0, 700], np.uint16),
        axis=-1,
    )
    t.add("DequantizeLinear", x=np.array([70000, -3], np.int32), x_scale=np.float32(0.5))
    return t


def integer_products() -> Table:
    t = Table(*OPEN)
    rows, matrix = _coded_input(t, 12), codes(12, 5, dtype=np.int8) // 2
    columns = {"b_scale": abs(normal(5)) / 200, "b_zero_point": codes(5, dtype=np.int8) // 32}
    whole = _steps("b", 0.0031, 0, np.int8)
    a = {"A": rows, **_steps("a", 0.0213, 120)}
    bias = np.int32(normal(5) * 999)
    t.add("QGemm", **a, B=matrix.T, **columns, C=bias, transB=1, **_steps("y", 0.0371, 128))
    across = t.input(12, "batch", make=lambda sizes: codes(12, sizes["batch"]))
    t.add("QGemm", **a | {"A": across}, B=matrix, **whole, C=bias, transA=1, alpha=0.5)
    t.add("MatMulIntegerToFloat", **a, B=matrix, **columns, bias=normal(5))
    t.add("MatMulIntegerToFloat", A=rows, B=matrix, a_scale=np.float32(0.1), b_scale=np.float32(2))
    x = t.input("batch", 2, 12)
    t.add("DynamicQuantizeMatMul", A=x, B=matrix, **columns, bias=normal(5))
    t.add("DynamicQuantizeMatMul", A=x, B=codes(12, 5), b_scale=np.float32(0.01))
    t.add("MatMulInteger16", A=_coded_input(t, 12, dtype=np.int16), B=matrix.astype(np.int16))

    def lstm(directions: int, **more: Any) -> None:
        layer: dict[str, Any] = {"X": t.input(3, "batch", 6), "hidden_size": 4}
        for name, depth in ("W", 6), ("R", 4):
            layer[name] = codes(directions, depth, 16, dtype=np.int8) // 2
            layer[f"{name}_scale"] = np.full(directions, 0.01, np.float32)
            layer[f"{name}_zero_point"] = np.zeros(directions, np.int8)
        t.add("DynamicQuantizeLSTM", 3, **layer, **more)

    start = {name: t.input(2, "batch", 4) for name in ("initial_h", "initial_c")}
    lstm(2, direction="bidirectional", **start, B=normal(2, 32), P=normal(2, 12), clip=1.5)
    lengths = t.input("batch", make=lambda _: np.int32(2))
    custom = {"activations": ["HardSigmoid", "Tanh", "Tanh"]}
    custom_values = {"activation_alpha": [0.3], "activation_beta": [0.4]}
    lstm(1, sequence_lens=lengths, input_forget=1, **custom, **custom_values)
    return t


TABLES = [qlinear, conversions, integer_products]
