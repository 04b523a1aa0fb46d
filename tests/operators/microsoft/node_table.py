"""Many com.microsoft nodes in one model, written with the names of ONNX Runtime's schemas."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper
from onnxruntime.capi._pybind_state import get_all_operator_schema
from support import dnnc, make_model, normal, reference, write_case

Array = NDArray[Any]
Sizes = dict[str, Any]

DOMAIN = "com.microsoft"
SCHEMAS = {
    schema.name: schema
    for schema in get_all_operator_schema()
    if schema.domain == DOMAIN or schema.name == "SimplifiedLayerNormalization"
}

# Hundreds of kernels run once each, so the C compiler's optimiser would take all the time.
QUICK = {"CFLAGS": "-O0", **os.environ}


class Input(str):
    """The name of a model's input, as opposed to a string attribute."""


def codes(*shape: int, dtype: Any = np.uint8, seed: int = 0) -> Array:
    """Random values over the type's whole range."""
    limits = np.iinfo(dtype)
    random = np.random.default_rng([seed, *shape])
    values: Array = random.integers(limits.min, limits.max, shape, dtype, endpoint=True)
    return values


def standard(operator: str, *operands: Array, **attributes: Any) -> Array:
    """The result of one standard operator."""
    inputs = {f"x{n}": np.ascontiguousarray(x) for n, x in enumerate(operands)}
    node = helper.make_node(operator, list(inputs), ["y"], **attributes)
    return np.asarray(reference(make_model([node], inputs, ["y"], opset=21), inputs)[0])


class Table:
    """There is a data set for each of `sizes`, which give values to the labels in shapes."""

    def __init__(self, *sizes: Sizes) -> None:
        self.sizes = sizes or ({},)
        self.data_sets: list[dict[str, Array]] = [{} for _ in self.sizes]
        self.shapes: dict[str, Sequence[int | str]] = {}
        self.weights: dict[str, Array] = {}
        self.nodes: list[onnx.NodeProto] = []
        self.oracles: dict[str, Callable[..., Any]] = {}  # by the node's name
        self.unchecked: set[str] = set()  # outputs that are named, but not compared
        self.types: dict[str, int] = {}  # of the outputs whose type cannot be inferred

    def input(
        self, *shape: int | str, make: Callable[..., Any] | None = None, name: str = ""
    ) -> Input:
        """`make` takes a data set's sizes. By default the values are normally distributed."""
        name = Input(name or f"input_{len(self.shapes)}")
        self.shapes[name] = shape
        for sizes, data in zip(self.sizes, self.data_sets, strict=True):
            extents = [sizes[axis] if isinstance(axis, str) else axis for axis in shape]
            values = make(sizes) if make else normal(*extents, seed=len(self.shapes))
            data[name] = np.array(np.broadcast_to(values, extents), order="C")
        return name

    def add(
        self,
        operator: str,
        results: int | Sequence[str] = 1,
        /,
        **arguments: Any,
    ) -> onnx.NodeProto:
        """Arguments that the schema names as inputs are those, and the rest are attributes.

        Where ONNX Runtime has no kernel for the CPU, `oracle` computes the outputs from the inputs.
        """
        schema = SCHEMAS[operator]
        oracle = arguments.pop("oracle", None)
        operands: list[str] = []
        for formal in schema.inputs:
            given = arguments.pop(formal.name, None)
            operands += map(self._operand, given if isinstance(given, list) else [given])
        while not operands[-1]:
            operands.pop()
        name = f"{operator}_{len(self.nodes)}"
        if isinstance(results, int):
            results = [f"{name}_{formal.name}" for formal in schema.outputs[:results]]
        node = helper.make_node(operator, operands, results, name, None, schema.domain, **arguments)
        self.nodes.append(node)
        if oracle:
            self.oracles[name] = oracle
        return node

    def _operand(self, value: Any) -> str:
        if value is None or isinstance(value, Input):
            return value or ""
        name = f"weight_{len(self.weights)}"
        self.weights[name] = np.asarray(value)
        return name

    def _outputs(self, nodes: Sequence[onnx.NodeProto]) -> list[str]:
        return [
            name for node in nodes for name in node.output if name and name not in self.unchecked
        ]

    def model(self, nodes: Sequence[onnx.NodeProto] | None = None) -> onnx.ModelProto:
        nodes = self.nodes if nodes is None else nodes
        outputs = self._outputs(nodes)
        model = make_model(
            nodes, self.data_sets[0], outputs, self.weights, 21, self.shapes, {DOMAIN: 1}
        )
        for output in model.graph.output:
            if output.name in self.types:
                output.type.tensor_type.elem_type = self.types[output.name]
        return model

    def expected(self, data: dict[str, Array]) -> list[Array]:
        native = self.model([node for node in self.nodes if node.name not in self.oracles])
        names = [output.name for output in native.graph.output]
        values = dict(zip(names, reference(native, data) if names else [], strict=True))
        known = self.weights | data
        for node in self.nodes:
            if node.name in self.oracles:
                results = self.oracles[node.name](*(known[name] for name in node.input if name))
                results = results if isinstance(results, tuple) else (results,)
                values |= zip(node.output, results, strict=True)
        return [values[name] for name in self._outputs(self.nodes)]

    def check(self, folder: Path, *flags: object) -> None:
        data_sets = [(data, self.expected(data)) for data in self.data_sets]
        dnnc("verify", write_case(folder, self.model(), *data_sets), *flags, env=QUICK)
