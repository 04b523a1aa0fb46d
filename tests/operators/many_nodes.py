"""One model of many nodes, whose every result is checked, since each model costs a compilation."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from support import check, dnnc, make_model, saved


class Model:
    def __init__(self, opset: int, domains: dict[str, int] | None = None) -> None:
        self.opset = opset
        self.domains = domains
        self.nodes: list[onnx.NodeProto] = []
        self.inputs: dict[str, np.ndarray] = {}
        self.shapes: dict[str, list[int | str]] = {}
        self.weights: dict[str, np.ndarray] = {}
        self.outputs: list[str] = []

    def input(self, value: np.ndarray, shape: list[int | str] | None = None) -> str:
        name = f"input_{len(self.inputs)}"
        self.inputs[name] = value
        self.shapes[name] = shape or list(value.shape)
        return name

    def weight(self, value: np.ndarray) -> str:
        name = f"weight_{len(self.weights)}"
        self.weights[name] = value
        return name

    def output(
        self, operator: str, *operands: str | np.ndarray, count: int = 1, **attributes: Any
    ) -> str:
        """Adds a node with `count` results, and names the first. Arrays become weights."""
        names = [x if isinstance(x, str) else self.weight(x) for x in operands]
        results = [f"{operator}_{len(self.outputs) + i}" for i in range(count)]
        self.nodes.append(onnx.helper.make_node(operator, names, results, **attributes))
        self.outputs += results
        return results[0]

    def proto(self) -> onnx.ModelProto:
        return make_model(
            self.nodes,
            self.inputs,
            self.outputs,
            self.weights,
            self.opset,
            self.shapes,
            self.domains,
        )

    def check(
        self, folder: Path, expected: list[np.ndarray] | None = None, flags: Sequence[object] = ()
    ) -> None:
        """Compares with `expected`, or else with ONNX Runtime."""
        check(
            folder, self.proto(), (self.inputs, expected) if expected else self.inputs, flags=flags
        )

    def flops(self, folder: Path) -> float:
        """The arithmetic of the compiled kernels, as `dnnc inspect` counts it."""
        report = json.loads(dnnc("inspect", "--json", saved(folder, self.proto())).stdout)
        return float(report["kernel_sets"][0]["flops"])
