"""Traces one work-item through a kernel's OpenCL source, and counts what it does.

Indices and loop bounds are computed from the launch's real arguments. A counted loop is not run:
its first and last trips stand for all. Where data decide, both sides of a branch count, and one
trip of a loop.
"""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

from pycparser import c_ast, c_parser

from bench.host.environment import run
from bench.occupancy import values
from bench.occupancy.values import Data, Pointer, Type, Value, lanes_of

Node = Any
Scope = dict[str, Value]

MOST_STEPPED_TRIPS = 5000  # Of a loop that is not counted, and so is run trip by trip.
_QUALIFIERS = ("__kernel", "__global", "__local", "__private", "__constant", "__attribute__(x)")
_PREDEFINED = ("true=1", "false=0", "__OPENCL_VERSION__=120", "__OPENCL_C_VERSION__=120")
_C_TYPES = ("void", "char", "short", "int", "long", "float", "double")
_VECTOR_ACCESS = re.compile(r"v(load|store)a?(?:_half)?(\d*)(?:_rt.)?")


@lru_cache(maxsize=4)
def _parse(text: str) -> Node:
    return c_parser.CParser().parse(text)


class Program:
    """A source as a driver would compile it, with these macros defined."""

    def __init__(self, source: Path, macros: Sequence[str]) -> None:
        defined = [*(f"{word}=" for word in _QUALIFIERS), *_PREDEFINED, *macros]
        text = run(["cc", "-E", "-P", "-undef", "-xc", *(f"-D{it}" for it in defined), source])
        self.types = dict(values.BUILT_IN_TYPES)
        declared = "".join(f"typedef int {name};" for name in self.types if name not in _C_TYPES)
        self.functions: dict[str, Node] = {}
        for node in _parse(declared + re.sub("(?m)^ *#.*", "", text)).ext:
            if isinstance(node, c_ast.FuncDef):
                self.functions[node.decl.name] = node
            elif isinstance(node, c_ast.Typedef) and node.name not in self.types:
                self.types[node.name] = self.base_type(node.type)

    def base_type(self, node: Node) -> Type:
        while hasattr(node, "type"):
            node = node.type
        *words, last = getattr(node, "names", ["int"])
        if "unsigned" in (*words, last):
            return self.types["uint" if last == "unsigned" else f"u{last}"]
        return self.types[last]

    def convert(self, declared: Node, value: Value) -> Value:
        element = self.base_type(declared)
        if not isinstance(declared, c_ast.PtrDecl | c_ast.ArrayDecl):
            return element.convert(value)
        if isinstance(value, Pointer):
            return Pointer(value.buffer, value.offset, element)
        return Pointer(None, None, element)


@dataclass
class Trace:
    operations: float = 0  # On data; a multiply-add is two.
    trips: float = 0  # Of innermost loops.
    load_trips: float = 0  # Those that load from global memory, and so wait for it.
    is_decided_by_data: bool = False  # The length of some loop is.
    bytes: Counter[str] = field(default_factory=Counter)  # Read or written, by parameter.
    offsets: dict[str, list[int]] = field(default_factory=dict)  # Of the accesses that were seen.
    scattered: set[str] = field(default_factory=set)  # Parameters whose offsets data decide.


class _Leave(Exception):
    """A return, a break or a continue."""

    def __init__(self, statement: Node, value: Value = 0) -> None:
        self.statement, self.value = statement, value


class WorkItem:
    def __init__(self, program: Program, groups: int, size: int, group: int, item: int) -> None:
        self.program, self.trace = program, Trace()
        self.weight = 1.0  # How many times the statement being traced runs.
        self.loads = self.loops = 0  # Seen so far.
        self.doubts = 0  # Returns that data decide.
        self.position = {
            "get_global_id": group * size + item,
            "get_global_size": groups * size,
            "get_group_id": group,
            "get_num_groups": groups,
            "get_local_id": item,
            "get_local_size": size,
        }

    def run(self, kernel: str, arguments: Sequence[int]) -> Trace:
        function = self.program.functions[kernel]
        given: list[Value] = [
            Pointer(it.name, 0, Type("char")) if isinstance(it.type, c_ast.PtrDecl) else argument
            for it, argument in zip(function.decl.type.args.params, arguments, strict=True)
        ]
        self.call(function, given)
        return self.trace

    def call(self, function: Node, arguments: Sequence[Value]) -> Value:
        parameters = function.decl.type.args.params if arguments else []
        scope = {
            it.name: self.program.convert(it.type, value)
            for it, value in zip(parameters, arguments, strict=True)
        }
        result: Value = Data()
        doubts = self.doubts
        try:
            self.statement(function.body, scope)
        except _Leave as left:
            result = left.value if self.doubts == doubts else Data()
        self.doubts = doubts
        return self.program.convert(function.decl.type.type, result)

    # ---- Statements

    def statement(self, node: Node, scope: Scope) -> None:
        match node:
            case None | c_ast.EmptyStatement() | c_ast.Pragma() | c_ast.Switch():
                pass
            case c_ast.Compound(block_items=parts) | c_ast.DeclList(decls=parts):
                for part in parts or []:
                    self.statement(part, scope)
            case c_ast.Decl():
                value = self.value(node.init, scope) if node.init else Data()
                scope[node.name] = self.program.convert(node.type, value)
            case c_ast.If():
                self.branch(node, scope)
            case c_ast.For() | c_ast.While() | c_ast.DoWhile():
                self.loop(node, scope)
            case c_ast.Return():
                raise _Leave(node, self.value(node.expr, scope) if node.expr else 0)
            case c_ast.Break() | c_ast.Continue():
                raise _Leave(node)
            case _:
                self.value(node, scope)

    def branch(self, node: Node, scope: Scope) -> None:
        holds = self.value(node.cond, scope)
        if isinstance(holds, int):
            self.statement(node.iftrue if holds else node.iffalse, scope)
            return
        before = dict(scope)
        for side in node.iftrue, node.iffalse:
            try:
                self.statement(side, scope)
            except _Leave:
                self.doubts += 1
        scope.update({n: Data() for n, v in before.items() if isinstance(v, int) and scope[n] != v})

    def trip(self, node: Node, scope: Scope, weight: float) -> bool:
        """Traces a loop's body once, for `weight` trips. Returns whether the loop goes on."""
        outer, loads, loops = self.weight, self.loads, self.loops
        self.weight *= weight
        try:
            self.statement(node.stmt, scope)
            return True
        except _Leave as left:
            if isinstance(left.statement, c_ast.Return):
                raise
            return isinstance(left.statement, c_ast.Continue)
        finally:
            if getattr(getattr(node.cond, "left", None), "name", None) != "lane":
                self.trace.trips += self.weight * (self.loops == loops)
                self.trace.load_trips += self.weight * (self.loads > loads)
                self.loads, self.loops = loads, self.loops + 1
            self.weight = outer

    def counter_values(self, node: Node, scope: Scope) -> range | None:
        """Those of `for (...; i < limit; i += step)`, if they are known."""
        test, change = node.cond, getattr(node, "next", None)
        if not isinstance(test, c_ast.BinaryOp) or test.op != "<" or change is None:
            return None
        counter: Node = getattr(change, "lvalue", None) or getattr(change, "expr", None)
        is_counted = isinstance(test.left, c_ast.ID) and isinstance(counter, c_ast.ID)
        if not is_counted or test.left.name != counter.name or change.op not in ("+=", "p++"):
            return None
        step = self.value(change.rvalue, scope) if change.op == "+=" else 1
        start, stop = scope[counter.name], self.value(test.right, scope)
        if isinstance(start, int) and isinstance(stop, int) and isinstance(step, int) and step > 0:
            return range(start, stop, step)
        return None

    def loop(self, node: Node, scope: Scope) -> None:
        self.statement(getattr(node, "init", None), scope)
        if (counted := self.counter_values(node, scope)) is not None:
            ends = sorted({*counted[:1], *counted[-1:]})
            for end in ends:
                scope[node.cond.left.name] = end
                if not self.trip(node, scope, len(counted) / len(ends)):
                    break
            return
        for done in range(MOST_STEPPED_TRIPS):
            is_forced = node.cond is None or (isinstance(node, c_ast.DoWhile) and not done)
            holds = 1 if is_forced else self.value(node.cond, scope)
            doubts = self.doubts
            if holds == 0 or not self.trip(node, scope, 1):
                return
            if not isinstance(holds, int) or self.doubts > doubts:
                self.trace.is_decided_by_data = True
                return
            self.statement(getattr(node, "next", None), scope)

    # ---- Expressions

    def access(self, place: Value, lanes: int = 1, is_load: bool = True) -> Value:
        if not isinstance(place, Pointer):
            return Data()
        if place.buffer:
            size = place.element.bytes * lanes
            self.trace.bytes[place.buffer] += self.weight * size  # type: ignore[assignment]
            self.loads += is_load
            if place.offset is None:
                self.trace.scattered.add(place.buffer)
            else:
                seen = self.trace.offsets.setdefault(place.buffer, [])
                seen += place.offset, place.offset + size
        return Data(place.element.lanes * lanes)

    def address(self, node: Node, scope: Scope) -> Value:
        if isinstance(node, c_ast.UnaryOp):
            return self.value(node.expr, scope)
        if isinstance(node, c_ast.ArrayRef):
            return self.binary("+", self.value(node.name, scope), self.value(node.subscript, scope))
        return Data()

    def operate(self, *operands: Value, count: int = 1) -> Data:
        self.trace.operations += self.weight * count * lanes_of(*operands)
        return Data(lanes_of(*operands))

    def binary(self, op: str, a: Value, b: Value) -> Value:
        if isinstance(a, int) and isinstance(b, int):
            return int(values.OPERATORS[op](a, b))
        if isinstance(a, Pointer) and op in ("+", "-"):
            return a.moved(-b if op == "-" and isinstance(b, int) else b)
        return self.operate(a, b)

    def assign(self, target: Node, value: Value, scope: Scope) -> Value:
        if isinstance(target, c_ast.ID):
            old = scope.get(target.name)
            scope[target.name] = old if isinstance(old, Data) and old.lanes > 1 else value
        else:
            self.access(self.address(target, scope), is_load=False)
        return value

    def unary(self, node: Node, scope: Scope) -> Value:
        if node.op == "&":
            return self.address(node.expr, scope)
        if node.op == "sizeof":
            return Data()
        x = self.value(node.expr, scope)
        if node.op == "*":
            return self.access(x)
        if node.op[-2:] in ("++", "--"):
            changed = self.assign(node.expr, self.binary(node.op[-1], x, 1), scope)
            return x if node.op[0] == "p" else changed
        return {"-": -x, "+": x, "~": ~x, "!": int(not x)}[node.op] if isinstance(x, int) else x

    def built_in(self, name: str, arguments: list[Value]) -> Value:
        if name in self.position:
            return self.position[name]
        if name in values.FUNCTIONS and all(isinstance(it, int) for it in arguments):
            return values.FUNCTIONS[name](*arguments)
        if found := _VECTOR_ACCESS.fullmatch(name):
            return self.access(arguments[-1], int(found[2] or 1), found[1] == "load")
        if name.startswith("atom"):
            return self.access(arguments[0])
        is_free = name.startswith(("as_", "barrier"))
        return self.operate(*arguments, count=0 if is_free else 2 if name in ("fma", "mad") else 1)

    def value(self, node: Node, scope: Scope) -> Value:
        match node:
            case c_ast.ID():
                return scope.get(node.name, Data())
            case c_ast.Constant():
                return values.integer_literal(node.value) if "int" in node.type else Data()
            case c_ast.BinaryOp(op="&&" | "||"):
                decided = int(node.op == "||")
                sides = []
                for side in node.left, node.right:
                    sides.append(self.value(side, scope))
                    if isinstance(sides[-1], int) and bool(sides[-1]) == decided:
                        return decided
                return Data() if any(isinstance(it, Data) for it in sides) else 1 - decided
            case c_ast.BinaryOp():
                left = self.value(node.left, scope)
                return self.binary(node.op, left, self.value(node.right, scope))
            case c_ast.Cast():
                return self.program.convert(node.to_type.type, self.value(node.expr, scope))
            case c_ast.ArrayRef():
                return self.access(self.address(node, scope))
            case c_ast.UnaryOp():
                return self.unary(node, scope)
            case c_ast.Assignment():
                value = self.value(node.rvalue, scope)
                if node.op != "=":
                    value = self.binary(node.op[:-1], self.value(node.lvalue, scope), value)
                return self.assign(node.lvalue, value, scope)
            case c_ast.TernaryOp():
                holds = self.value(node.cond, scope)
                if isinstance(holds, int):
                    return self.value(node.iftrue if holds else node.iffalse, scope)
                return self.operate(self.value(node.iftrue, scope), self.value(node.iffalse, scope))
            case c_ast.FuncCall():
                arguments = [self.value(it, scope) for it in node.args or []]
                if function := self.program.functions.get(node.name.name):
                    return self.call(function, arguments)
                return self.built_in(node.name.name, arguments)
            case c_ast.ExprList():
                return [self.value(it, scope) for it in node.exprs][-1]
        return Data()
