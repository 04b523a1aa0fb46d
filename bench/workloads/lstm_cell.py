"""One LSTM cell in elementary operators: alone, in a Loop, and unrolled."""

from collections.abc import Mapping, Sequence

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx.helper import make_node

from models.cases.folder import Array

UNITS = 256
STEPS = 100

_STATE = (1, UNITS)
_SEQUENCE = (STEPS, *_STATE)
_SEQUENCE_INPUTS = {"steps": _SEQUENCE, "hidden": _STATE, "cell": _STATE}

Shapes = Mapping[str, Sequence[int]]


def make_inputs() -> dict[str, Array]:
    generator = np.random.default_rng(1)
    return {n: generator.standard_normal(s, np.float32) for n, s in _SEQUENCE_INPUTS.items()}


def single_step() -> onnx.ModelProto:
    inputs = dict.fromkeys(("x", "hidden", "cell"), _STATE)
    outputs = dict.fromkeys(("next_hidden", "next_cell"), _STATE)
    return _model(_cell("x", "hidden", "cell", "next_"), inputs, outputs, {})


def looped() -> onnx.ModelProto:
    nodes = [
        make_node("Gather", ["steps", "step"], ["x"]),
        *_cell("x", "last_hidden", "last_cell", "next_"),
        make_node("Identity", ["going"], ["still_going"]),
        make_node("Identity", ["next_hidden"], ["emitted"]),
    ]
    step = helper.make_tensor_value_info("step", onnx.TensorProto.INT64, [])
    going = helper.make_tensor_value_info("going", onnx.TensorProto.BOOL, [])
    still_going = helper.make_tensor_value_info("still_going", onnx.TensorProto.BOOL, [])
    inputs = _floats(dict.fromkeys(("last_hidden", "last_cell"), _STATE))
    outputs = _floats(dict.fromkeys(("next_hidden", "next_cell", "emitted"), _STATE))
    body = helper.make_graph(nodes, "step", [step, going, *inputs], [still_going, *outputs])
    results = ["final_hidden", "final_cell", "hiddens"]
    loop = make_node("Loop", ["count", "", "hidden", "cell"], results, body=body)
    return _model([loop], _SEQUENCE_INPUTS, {"hiddens": _SEQUENCE}, {"count": np.array(STEPS)})


def unrolled() -> onnx.ModelProto:
    nodes = []
    constants = {"first_axis": np.array([0])}
    last = ""
    for step in range(STEPS):
        this = f"step{step}_"
        constants[f"{this}index"] = np.array(step)
        nodes += [
            make_node("Gather", ["steps", f"{this}index"], [f"{this}x"]),
            *_cell(f"{this}x", f"{last}hidden", f"{last}cell", this),
            make_node("Unsqueeze", [f"{this}hidden", "first_axis"], [f"{this}emitted"]),
        ]
        last = this
    emitted = [f"step{step}_emitted" for step in range(STEPS)]
    nodes.append(make_node("Concat", emitted, ["hiddens"], axis=0))
    return _model(nodes, _SEQUENCE_INPUTS, {"hiddens": _SEQUENCE}, constants)


def _cell(x: str, hidden: str, cell: str, prefix: str) -> list[onnx.NodeProto]:
    """The new state is named `prefix`hidden and `prefix`cell."""
    nodes = []

    def apply(operator: str, name: str, *operands: str) -> str:
        nodes.append(make_node(operator, operands, [prefix + name]))
        return prefix + name

    from_input = apply("MatMul", "from_input", x, "input_weights")
    from_hidden = apply("MatMul", "from_hidden", hidden, "hidden_weights")
    gates = apply("Add", "gates", apply("Add", "sum", from_input, from_hidden), "bias")
    i, f, g, o = (prefix + gate for gate in "ifgo")
    nodes.append(make_node("Split", [gates], [i, f, g, o], axis=1, num_outputs=4))
    kept = apply("Mul", "kept", apply("Sigmoid", "forget_gate", f), cell)
    added = apply("Mul", "added", apply("Sigmoid", "input_gate", i), apply("Tanh", "candidate", g))
    squashed = apply("Tanh", "squashed", apply("Add", "cell", kept, added))
    apply("Mul", "hidden", apply("Sigmoid", "output_gate", o), squashed)
    return nodes


def _floats(shapes: Shapes) -> list[onnx.ValueInfoProto]:
    return [helper.make_tensor_value_info(n, onnx.TensorProto.FLOAT, s) for n, s in shapes.items()]


def _model(
    nodes: Sequence[onnx.NodeProto], inputs: Shapes, outputs: Shapes, constants: Mapping[str, Array]
) -> onnx.ModelProto:
    generator = np.random.default_rng(0)
    matrix = (UNITS, 4 * UNITS)
    shapes = {"input_weights": matrix, "hidden_weights": matrix, "bias": matrix[1:]}
    weights = {n: generator.standard_normal(s, np.float32) / UNITS**0.5 for n, s in shapes.items()}
    tensors = [numpy_helper.from_array(a, name) for name, a in {**weights, **constants}.items()]
    graph = helper.make_graph(nodes, "lstm", _floats(inputs), _floats(outputs), tensors)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=10)
