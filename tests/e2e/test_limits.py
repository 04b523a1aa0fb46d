"""Models up to the limits of docs/limits.md compile. Past them, a refusal fits in 1 GB."""

import resource

import numpy as np
import onnx
import pytest
from onnx import helper
from support import check, dnnc, make_model, normal

node = helper.make_node
untyped = helper.make_empty_tensor_value_info
INPUTS = {"x": normal(4), "flag": np.array(True), "trips": np.array(1)}


def capped(tmp_path, contents, status, megabytes=1000):
    def limit():
        resource.setrlimit(resource.RLIMIT_AS, (megabytes << 20,) * 2)
        resource.setrlimit(resource.RLIMIT_CPU, (60, 60))

    (tmp_path / "m.onnx").write_bytes(contents)
    result = dnnc(tmp_path / "m.onnx", "-o", tmp_path / "bundle", status=status, preexec_fn=limit)
    assert (tmp_path / "bundle").exists() == (status == 0)
    assert "bug in dnnc" not in result.stderr
    return result.stderr


def encoded(nodes, functions=(), **options):
    model = make_model(nodes, INPUTS, ["y"], domains={"local": 1}, **options)
    model.functions.extend(functions)
    return model.SerializeToString()


def field(number, payload):
    """Protobuf's own encoder refuses to nest deeply."""
    length, rest = bytearray(), len(payload)
    while rest > 127:
        length.append(rest & 127 | 128)
        rest >>= 7
    return bytes([number << 3 | 2, *length, rest]) + payload


def with_nodes(nodes):
    """A second graph field is merged into the first."""
    return encoded([]) + field(7, nodes)


def nested_ifs(depth):
    leaf = helper.make_graph([node("Neg", ["x"], ["y"])], "leaf", [], [untyped("y")])
    choice = node("If", ["flag"], ["y"], else_branch=leaf).SerializeToString()
    branch = onnx.AttributeProto(name="then_branch", type=onnx.AttributeProto.GRAPH)
    output = field(12, untyped("y").SerializeToString())
    nodes = field(1, node("Relu", ["x"], ["y"]).SerializeToString())
    for _ in range(depth):
        nodes = field(1, choice + field(5, branch.SerializeToString() + field(6, nodes + output)))
    return with_nodes(nodes)


def nested_loops(depth):
    """Each passes a value on unchanged, which shows only after its body has been lowered."""
    inner = node("Relu", ["a"], ["y"])
    for level in reversed(range(depth)):
        arguments = [untyped(name) for name in ("i", "again", "a", "b")]
        body = helper.make_graph([inner], "body", arguments, map(untyped, ("again", "y", "b")))
        inner = node("Loop", ["trips", "", *("ab" if level else "xx")], ["y", "z"], body=body)
    return encoded([inner])


def chain(operator, length, first, **attributes):
    names = [first, *(f"t{i}" for i in range(1, length)), "last"]
    return [node(operator, [names[i]], [names[i + 1]], **attributes) for i in range(length)]


def nested_functions(depth, calls, innermost="Sin"):
    def function(level):
        callee = f"F{level - 1}" if level else innermost
        body = chain(callee, calls, "a", domain="local" if callee[0] == "F" else "")
        opsets = [helper.make_opsetid("", 20), helper.make_opsetid("local", 1)]
        return helper.make_function("local", f"F{level}", ["a"], ["last"], body, opsets)

    call = node(f"F{depth - 1}", ["x"], ["y"], domain="local")
    return encoded([call], map(function, range(depth)))


def of_shape(*shape):
    return encoded([node("Relu", ["x"], ["y"])], shapes={"x": shape})


def filled(shape, *nodes):
    return encoded([node("ConstantOfShape", ["shape"], ["ones"]), *nodes], weights={"shape": shape})


PAST = {
    "ifs": (lambda: nested_ifs(65), "nested more than 64 deep"),
    "ifs-far": (lambda: nested_ifs(3000), "nested more than 64 deep"),
    "functions": (lambda: nested_functions(65, 1), "nested more than 64 deep"),
    "recursion": (lambda: nested_functions(3, 1, "F2"), "calls itself"),
    "loops": (lambda: nested_loops(28), "nested too deep"),
    "inlined-nodes": (lambda: nested_functions(40, 2), "more than 2097152 nodes"),
    "nodes": (lambda: with_nodes(field(1, b"") * 10**7), "more than 2097152 nodes"),
    "rank": (lambda: of_shape(*[1] * 13), "more than 12 axes"),
    "elements": (lambda: of_shape(2**20, 2**20 + 1), f"more than {2**40} elements"),
    "overflow": (lambda: of_shape(2**40, 2**40), f"more than {2**40} elements"),
    "empty": (lambda: of_shape(0, 2**62, 2**62), f"more than {2**40} elements"),
    "constant": (lambda: filled([2**62], node("Neg", ["ones"], ["y"])), "elements"),
    "operands": (lambda: encoded([node("Sum", ["x"] * 6000, ["y"])]), "more than 5000 deep"),
}

WITHIN = {
    "ifs": lambda: nested_ifs(64),
    "functions": lambda: nested_functions(64, 1),
    "loops": lambda: nested_loops(10),
    "rank": lambda: of_shape(*[2] * 12),
    "elements": lambda: of_shape(2**20, 2**20),
    "long-axis": lambda: of_shape(2**39 + 1),
    "constant-sum": lambda: filled([2**19, 2**20], node("ReduceSum", ["ones"], ["y"])),
}


@pytest.mark.parametrize("name", PAST)
def test_past_a_limit(name, tmp_path):
    make, cause = PAST[name]
    assert cause in capped(tmp_path, make(), status=1)


@pytest.mark.parametrize("name", WITHIN)
def test_within_the_limits(name, tmp_path):
    assert not capped(tmp_path, WITHIN[name](), status=0)


def test_running_out_of_memory_is_reported(tmp_path):
    assert "out of memory" in capped(tmp_path, nested_functions(19, 2), status=1, megabytes=400)


def test_a_long_chain_of_constants_does_not_overflow_the_stack(tmp_path):
    nodes = [*chain("Neg", 20000, "shape"), node("Reshape", ["x", "last"], ["y"])]
    model = make_model(nodes, INPUTS, ["y"], {"shape": [2, 2]})
    check(tmp_path, model, (INPUTS, [INPUTS["x"].reshape(2, 2)]))
