"""Changes the attributes, sizes, types, values and operator set of a case of one node.

Many changes make no sense. The oracles sort those out, so nothing here knows any operator.
"""

import contextlib
import copy
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from random import Random
from typing import Any

import numpy as np
import onnx
from backend_suite import suite_folder
from numpy.typing import NDArray
from onnx import helper, numpy_helper
from support import make_model

RUNTIME_OPSET = 28  # the newest that ONNX Runtime reads
TYPES = ["float32", "float64", "float16", "bool"]
TYPES += [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
SIZES = [0, 1, 1, 2, 3, 4, 5, 7, 8, 9, 17, 33]
FLOATS = [0.0, 0.25, 0.5, 1.0, 1.5, 2.0, 3.0, -0.75]
# Their results are not decided by their inputs.
RANDOM = ("Bernoulli", "Dropout", "RandomNormalLike", "RandomUniformLike")


@dataclass
class Case:
    node: onnx.NodeProto
    inputs: dict[str, NDArray[Any]]
    opset: int
    constants: frozenset[str] = frozenset()
    is_symbolic: bool = False

    def feeds(self) -> dict[str, NDArray[Any]]:
        return {name: value for name, value in self.inputs.items() if name not in self.constants}

    def model(self) -> onnx.ModelProto:
        # A short vector is often a shape, whose length must be known.
        shapes = {
            name: [f"{self.node.name}{size}" if size != 1 else 1 for size in value.shape]
            for name, value in self.inputs.items()
            if self.is_symbolic and value.ndim > 1 and value.dtype.kind == "f"
        }
        weights = {name: self.inputs[name] for name in sorted(self.constants)}
        outputs = [name for name in self.node.output if name]
        domains = {self.node.domain: self.opset}
        return make_model([self.node], self.feeds(), outputs, weights, 20, shapes, domains)


def read_suite() -> dict[str, list[Case]]:
    """The small cases over plain tensors, by operator."""
    found: dict[str, list[Case]] = {}
    for folder in sorted((suite_folder() / "node").iterdir()):
        model = onnx.load(folder / "model.onnx")
        graph, node = model.graph, model.graph.node[0]
        ports = [port.type.tensor_type.elem_type for port in (*graph.input, *graph.output)]
        if len(graph.node) > 1 or 0 in ports or node.op_type in RANDOM or not graph.input:
            continue
        is_plain = all(helper.tensor_dtype_to_np_dtype(port).name in TYPES for port in ports)
        if not is_plain or any(it.HasField("g") for it in node.attribute):
            continue
        inputs = {
            port.name: numpy_helper.to_array(
                onnx.load_tensor(folder / "test_data_set_0" / f"input_{position}.pb")
            )
            for position, port in enumerate(graph.input)
        }
        if sum(value.size for value in inputs.values()) < 5000:
            opset = next(it.version for it in model.opset_import if it.domain == node.domain)
            found.setdefault(node.op_type, []).append(Case(node, inputs, min(opset, RUNTIME_OPSET)))
    return found


class Varier:
    def __init__(self, cases: Sequence[Case], random: Random) -> None:
        self.cases = cases
        self.random = random
        self.numbers = np.random.default_rng(random.getrandbits(32))

    def variations(self, tries: int) -> Iterator[Case]:
        changes = [self._attribute, self._attribute, self._size, self._size, self._rank]
        changes += [self._values, self._type, self._opset, self._omit]
        for _ in range(tries):
            case = copy.deepcopy(self.random.choice(self.cases))
            for change in self.random.choices(changes, k=self.random.randint(1, 4)):
                change(case)
            if self.random.random() < 0.5:
                case.constants = frozenset(list(case.inputs)[self.random.random() < 0.8 :])
            case.is_symbolic = self.random.random() < 0.3
            yield case

    def _integer(self, old: int) -> int:
        return self.random.choice([old, old, old + 1, old - 1, self.random.randint(-3, 4)])

    def _attribute(self, case: Case) -> None:
        """Takes one from any case of the operator, or makes one up from its schema."""
        schema = onnx.defs.get_schema(case.node.op_type, domain=case.node.domain)
        if not schema.attributes:
            return
        name = self.random.choice(sorted(schema.attributes))
        seen = [it for other in self.cases for it in other.node.attribute if it.name == name]
        kind: Any = schema.attributes[name].type
        made_up = onnx.AttributeProto(name=name, type=kind.name)
        new = copy.deepcopy(self.random.choice(seen or [made_up]))
        if new.type == new.INT:
            new.i = (
                self._integer(new.i) if "axis" in name or new.i > 1 else self.random.randint(0, 1)
            )
        elif new.type == new.FLOAT:
            new.f = self.random.choice(FLOATS)
        elif new.type == new.INTS:
            lists = [it.ints for it in case.node.attribute if it.name == name] or [new.ints]
            new.ints[:] = [self._integer(old) for old in lists[0] or [1, 1]]
        elif not seen:
            return
        kept = [it for it in case.node.attribute if it.name != name]
        del case.node.attribute[:]
        case.node.attribute.extend(kept + [new] * (self.random.random() < 0.9))

    def _refilled(self, value: NDArray[Any], shape: Sequence[int]) -> NDArray[Any]:
        """Values like the old ones are likely to be in the operator's domain."""
        if tuple(shape) == value.shape:
            return value
        old = value.ravel() if value.size else np.ones(1, value.dtype)
        new = np.asarray(self.numbers.choice(old, tuple(shape)))
        if value.dtype.kind == "f" and self.random.random() < 0.7:
            new = np.asarray(new * self.numbers.uniform(0.5, 1, new.shape), value.dtype)
        return new

    def _size(self, case: Case) -> None:
        """Axes of one size mostly belong together."""
        axes = [(name, axis) for name, it in case.inputs.items() for axis in range(it.ndim)]
        if not axes:
            return
        chosen, place = self.random.choice(axes)
        old, new = case.inputs[chosen].shape[place], self.random.choice(SIZES)
        scope = self.random.choice(["one", "same place", "all"])
        for name, value in case.inputs.items():
            shape = [
                new if size == old and (scope == "all" or axis == place) else size
                for axis, size in enumerate(value.shape)
            ]
            if (scope != "one" or name == chosen) and np.prod(shape) < 20_000:
                case.inputs[name] = self._refilled(value, shape)

    def _rank(self, case: Case) -> None:
        rank = max(value.ndim for value in case.inputs.values())
        place = self.random.randint(0, rank)
        extra = self.random.choice([(), (1,), (2,), (3,)])
        for name, value in case.inputs.items():
            if value.ndim == rank and self.random.random() < 0.9:
                shape = (*value.shape[:place], *extra, *value.shape[place + (not extra) :])
                case.inputs[name] = self._refilled(value, shape)

    def _values(self, case: Case) -> None:
        name = self.random.choice(list(case.inputs))
        value = case.inputs[name]
        new: list[float]
        if value.dtype.kind == "f":
            new = [self.random.choice([old, old, -old, *FLOATS[:5]]) for old in value.flat]
        else:
            new = [
                self._integer(int(np.clip(old, -(2**62), 2**62))) for old in value.astype(int).flat
            ]
        case.inputs[name] = np.array(new).astype(value.dtype).reshape(value.shape)

    def _type(self, case: Case) -> None:
        old = self.random.choice(list(case.inputs.values())).dtype
        new = np.dtype(self.random.choice(TYPES))
        scale = 10 if old.kind == "f" and new.kind in "iu" else 1
        for name, value in case.inputs.items():
            if value.dtype == old:
                case.inputs[name] = np.asarray(np.nan_to_num(value * scale)).astype(new)

    def _opset(self, case: Case) -> None:
        opset = self.random.randint(min(7, case.opset), case.opset)
        with contextlib.suppress(onnx.defs.SchemaError):
            onnx.defs.get_schema(case.node.op_type, opset, case.node.domain)
            case.opset = opset

    def _omit(self, case: Case) -> None:
        if len(case.node.input) > 1:
            name = case.node.input[self.random.randrange(1, len(case.node.input))]
            case.node.input[:] = ["" if it == name else it for it in case.node.input]
            if len(case.inputs) > 1:
                case.inputs.pop(name, None)
