"""Times one small graph in dnnc and in ONNX Runtime, in this process.

Both read the same arrays, and write to arrays that exist already. They take turns, and each is
credited with its quickest call.
"""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np
import onnxruntime

from bench.runtimes.arrays import Array, aligned_array
from bench.runtimes.bundle_api import Bundle
from bench.timing.accuracy import checked_error
from bench.workloads.operators.graphs import Case

Call = Callable[[], object]


def _peer(model: bytes, inputs: Mapping[str, Array], threads: int) -> tuple[Call, list[Array]]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4
    # Or its idle threads would take the cores during dnnc's turn.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    expected = session.run(None, inputs)
    outputs = [aligned_array(it.shape, it.dtype.name) for it in expected]
    binding = session.io_binding()
    for name, array in inputs.items():
        binding.bind_cpu_input(name, array)
    for port, array in zip(session.get_outputs(), outputs, strict=True):
        binding.bind_output(port.name, "cpu", 0, array.dtype, array.shape, array.ctypes.data)

    def call() -> object:
        session.run_with_iobinding(binding)
        return outputs  # which keeps them alive

    return call, expected


def _check(case: Case, outputs: Sequence[Array], expected: Sequence[Array]) -> float:
    def forgiven(actual: Array, wanted: Array) -> Array:
        if (actual.shape, actual.dtype) != (wanted.shape, wanted.dtype):
            return actual
        if case.is_random:
            return wanted
        if case.rounds and wanted.dtype.kind in "iu":
            return np.where(np.abs(actual.astype(np.int32) - wanted) <= 1, wanted, actual)
        return actual

    if all(map(np.array_equal, outputs, expected)):
        return 0
    return checked_error(list(map(forgiven, outputs, expected)), expected, case.tolerance)


def _quickest(calls: Sequence[Call], seconds: float) -> list[float]:
    """A turn has several calls, unless one takes so long that a cold cache cannot matter."""
    turns = 4
    best = [math.inf] * len(calls)
    for turn in range(turns):
        if turn >= 2 and max(best) > 2 * seconds:
            break
        for position, call in enumerate(calls):
            now = time.perf_counter()
            deadline = now + seconds / turns
            while now < deadline:
                start = now
                call()
                now = time.perf_counter()
                best[position] = min(best[position], now - start)
    return best


def race_case(
    case: Case, library: Path, is_open: bool, is_large: bool, threads: int, seconds: float
) -> tuple[float, float, float]:
    """Returns dnnc's seconds, ONNX Runtime's, and dnnc's error."""
    inputs = {name: it.values(is_large) for name, it in case.inputs.items()}
    theirs, expected = _peer(case.model(is_open, is_large).SerializeToString(), inputs, threads)
    bundle = Bundle(library, {name: it.shape for name, it in inputs.items()}, threads)
    outputs = bundle.find_outputs(inputs)
    ours = bundle.prepare(inputs, outputs)
    ours()
    error = _check(case, outputs, expected)
    dnnc_seconds, peer_seconds = _quickest([ours, theirs], seconds)
    return dnnc_seconds, peer_seconds, error
