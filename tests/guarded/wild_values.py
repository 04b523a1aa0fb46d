"""Feeds the operators of ONNX's backend suite extreme values, under ASan and UBSan.

Run it as `PYTHONPATH=tests python -m guarded.wild_values`. Any status will do, but not a crash, a
stray access or a hang, and afterwards the case's own data must give the same bits as before.
"""

import argparse
import re
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
from backend_suite import suite_folder

from guarded import SANITIZERS, Array, FaultError, Program, Request, bits_of, requests_of

TRIES = 60
POOL_BYTES = 1 << 20


def extremes(dtype: np.dtype[np.generic]) -> list[float]:
    if dtype.kind == "f":
        return [np.nan, np.inf, -np.inf, 3e38, -3e38, 3e9, -3e9, 1e-40, 0, -1, 100]
    info = np.iinfo(str(dtype))
    numbers = [info.min, info.max, 2**31 - 1, -(2**31), 2**32, 2**62, -100, -2, -1, 0, 1, 2, 7, 100]
    return [number for number in numbers if info.min <= number <= info.max]


def wild_request(good: Request, numbers: np.random.Generator) -> Request:
    """One or two inputs are changed. Outputs get room to grow."""

    def changed(array: Array) -> Array:
        if array.dtype.kind not in "fiu":
            return array
        with np.errstate(over="ignore"):
            values = numbers.choice(np.array(extremes(array.dtype), array.dtype), array.shape)
        return np.where(numbers.random(array.shape) < numbers.choice([0.3, 1]), values, array)

    chosen = numbers.integers(len(good.inputs), size=numbers.integers(1, 3))
    inputs = [changed(array) if i in chosen else array for i, array in enumerate(good.inputs)]
    return Request(inputs, [np.empty(8 * array.size, array.dtype) for array in good.outputs])


def check(case: Path) -> None:
    good = requests_of(case)[0]
    numbers = np.random.default_rng(0)
    requests = [good, *(wild_request(good, numbers) for _ in range(TRIES)), good]
    with tempfile.TemporaryDirectory() as folder:
        program = Program(Path(folder), time_limit=120)
        try:
            program.build(case / "model.onnx", ["--isa", "neon", "--no-validate"], SANITIZERS)
        except FaultError as error:
            if str(error).startswith("dnnc: exit status 1"):  # the conformance test judges refusals
                return
            raise
        results = program.run(requests, threads=1, pool_bytes=POOL_BYTES)
    if bits_of(results[:1]) != bits_of(results[-1:]):
        raise FaultError("the context gives other results afterwards")


def cases(pattern: str, most: int) -> Iterator[Path]:
    """Small cases of one node, over tensors. A loop may rightly run for ever."""
    counts: dict[object, int] = {}
    for case in sorted(it for it in suite_folder().glob("node/*") if re.search(pattern, it.name)):
        graph = onnx.load(case / "model.onnx").graph
        ports = [port.type.tensor_type.elem_type for port in (*graph.input, *graph.output)]
        if len(graph.node) > 1 or not graph.input or graph.node[0].op_type == "Loop":
            continue
        if 0 in ports or onnx.TensorProto.STRING in ports or "Cast" in graph.node[0].op_type:
            continue
        if sum(path.stat().st_size for path in case.glob("*/*.pb")) < 50_000:
            kind = graph.node[0].op_type, len(graph.input)
            counts[kind] = counts.get(kind, 0) + 1
            if counts[kind] <= most:
                yield case


def main() -> int:
    parser = argparse.ArgumentParser(prog="guarded.wild_values", description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="that the cases' names must hold")
    parser.add_argument("--each", type=int, default=1, help="cases for each form of an operator")
    options = parser.parse_args()
    checked = failed = 0
    for case in cases(options.pattern, options.each):
        checked += 1
        try:
            check(case)
        except FaultError as error:
            print(f"FAILED {case.name}: {str(error)[:400]}", flush=True)
            failed += 1
    print(f"{checked} checked, {failed} failed")
    return 1 if failed or not checked else 0


if __name__ == "__main__":
    sys.exit(main())
