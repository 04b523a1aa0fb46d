"""LSTM layers, one upon another, in elementary operators in the body of one Loop."""

import numpy as np
import onnx
from onnx import numpy_helper


def stacked_lstm(layers: int, units: int, steps: int) -> onnx.ModelProto:
    """Maps `x`, of shape [batch, steps, units], to the last layer's states `y`, of that shape."""
    stack = range(layers)
    states = [f"{kind}{n}" for n in stack for kind in "hc"]
    cells = [_cell(n, f"next_h{n - 1}" if n else "item") for n in stack]
    text = f"""
        <ir_version: 10, opset_import: ["" : 20]>
        stacked_lstm (float[batch, {steps}, {units}] x) => (float[batch, {steps}, {units}] y)
        <int64 steps = {{{steps}}}, int64[1] units = {{{units}}}> {{
            batch = Shape <end = 1> (x)
            shape = Concat <axis = 0> (batch, units)
            zeros = ConstantOfShape (shape)
            {", ".join(f"last_{it}" for it in states)}, all = Loop (
                steps, , {", ".join("zeros" for _ in states)}
            ) <body = step (
                int64 step, bool going, {", ".join(f"float[] {it}" for it in states)}
            ) => (bool going_on, {", ".join(f"float[] next_{it}" for it in states)}, float[] top) {{
                item = Gather <axis = 1> (x, step)
                {"".join(cells)}
                going_on = Identity (going)
                top = Identity (next_h{layers - 1})
            }}>
            y = Transpose <perm = [1, 0, 2]> (all)
        }}"""
    model = onnx.parser.parse_model(text)
    generator = np.random.default_rng(0)
    matrix = (units, 4 * units)
    for n in stack:
        for name, shape in {"w": matrix, "u": matrix, "b": matrix[1:]}.items():
            weights = generator.standard_normal(shape, np.float32) / np.float32(units**0.5)
            model.graph.initializer.append(numpy_helper.from_array(weights, f"{name}{n}"))
    return model


def _cell(n: int, below: str) -> str:
    return f"""
        from_below{n} = MatMul ({below}, w{n})
        from_before{n} = MatMul (h{n}, u{n})
        sum{n} = Add (from_below{n}, from_before{n})
        gates{n} = Add (sum{n}, b{n})
        i{n}, f{n}, g{n}, o{n} = Split <axis = 1, num_outputs = 4> (gates{n})
        input{n} = Sigmoid (i{n})
        forget{n} = Sigmoid (f{n})
        candidate{n} = Tanh (g{n})
        output{n} = Sigmoid (o{n})
        kept{n} = Mul (forget{n}, c{n})
        added{n} = Mul (input{n}, candidate{n})
        next_c{n} = Add (kept{n}, added{n})
        squashed{n} = Tanh (next_c{n})
        next_h{n} = Mul (output{n}, squashed{n})"""
