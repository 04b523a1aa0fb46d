"""Asks ONNX Runtime for a variation's outputs, and ONNX's reference evaluator to confirm them."""

import os
import pickle
import resource
import signal
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import onnx
import onnxruntime
from numpy.typing import NDArray
from onnx.reference import ReferenceEvaluator

from variations.vary import Case

Outputs = list[NDArray[Any]]


def _agree(first: NDArray[Any], second: NDArray[Any]) -> bool:
    if first.shape != second.shape or first.dtype != second.dtype:
        return False
    if first.dtype.kind != "f":
        return bool(np.array_equal(first, second))
    tolerance = 1e-3 if first.dtype == np.float16 else 1e-5
    largest = np.abs(first[np.isfinite(first)]).max(initial=0)
    return np.allclose(first, second, 0, tolerance * largest, equal_nan=True)


def _is_confirmed(case: Case, outputs: Outputs) -> bool:
    try:
        others = ReferenceEvaluator(case.model()).run(None, case.feeds())
        return all(_agree(a, np.asarray(b)) for a, b in zip(outputs, others, strict=True))
    except Exception:
        return False


def _is_undefined(case: Case, outputs: Outputs) -> bool:
    """Both oracles give whatever the processor does for a float that no integer is near."""
    if not case.node.op_type.startswith("Cast") or outputs[0].dtype.kind not in "iu":
        return False
    x = case.inputs[case.node.input[0]]
    return x.dtype.kind == "f" and not np.array_equal(np.trunc(x), outputs[0])


def _answer(case: Case, wants_disputed: bool) -> Outputs | None:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    try:
        model = case.model()
        onnx.checker.check_node(case.node, _context(case))
        onnx.shape_inference.infer_shapes(model, check_type=True, strict_mode=True)
        session = onnxruntime.InferenceSession(model.SerializeToString(), options)
        outputs = list(session.run(None, case.feeds()))
    except Exception:
        return None
    if _is_undefined(case, outputs) or _is_confirmed(case, outputs) == wants_disputed:
        return None
    return outputs


def _context(case: Case) -> Any:
    context = onnx.checker.C.CheckerContext()
    context.ir_version = 10
    context.opset_imports = {case.node.domain: case.opset}
    return context


def answered(cases: Iterable[Case], wants_disputed: bool) -> Iterator[tuple[Case, Outputs]]:
    """Nonsense can crash or hang an oracle. So a child asks them, and another takes over."""
    waiting = list(cases)
    while waiting:
        source, sink = os.pipe()
        if not (child := os.fork()):
            try:
                _serve(waiting, wants_disputed, sink)
            finally:
                os._exit(0)
        os.close(sink)
        with open(source, "rb") as answers:
            while waiting:
                case = waiting.pop(0)
                try:
                    outputs = pickle.load(answers)
                except (EOFError, pickle.UnpicklingError):
                    break
                if outputs is not None:
                    yield case, outputs
        os.waitpid(child, 0)


def _serve(cases: list[Case], wants_disputed: bool, sink: int) -> None:
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)  # the oracles complain of each bad case
    resource.setrlimit(resource.RLIMIT_DATA, (4 << 30, 4 << 30))
    with open(sink, "wb") as answers:
        for case in cases:
            signal.setitimer(signal.ITIMER_PROF, 2)
            pickle.dump(_answer(case, wants_disputed), answers)
            answers.flush()
