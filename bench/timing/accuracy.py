"""Checks outputs as `dnnc verify` does."""

import hashlib
from collections.abc import Sequence

import numpy as np

from bench import BenchmarkError
from models.cases.folder import Array


def checked_error(outputs: Sequence[Array], expected: Sequence[Array], tolerance: float) -> float:
    """Returns the worst output's largest error over its largest expected magnitude. Fails if that
    is above the tolerance, or if a shape, an integer, a NaN or an infinity differs."""
    if len(outputs) != len(expected):
        raise BenchmarkError(f"wrong output: there are {len(outputs)}, not {len(expected)}")
    error = max(map(_error, outputs, expected), default=0.0)
    if error > tolerance:
        raise BenchmarkError(f"wrong output: the error is {error:.2g}, above {tolerance:g}")
    return error


def digest(outputs: Sequence[Array]) -> str:
    return hashlib.sha256(b"".join(output.tobytes() for output in outputs)).hexdigest()[:16]


def _error(actual: Array, expected: Array) -> float:
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        raise BenchmarkError(
            f"wrong output: it is {actual.dtype}{list(actual.shape)}, "
            f"but should be {expected.dtype}{list(expected.shape)}"
        )
    is_float = expected.dtype.kind == "f"
    close = np.isfinite(actual) & np.isfinite(expected) if is_float else np.zeros_like(actual, bool)
    if not np.array_equal(actual[~close], expected[~close], equal_nan=is_float):
        raise BenchmarkError("wrong output: an integer, a NaN or an infinity differs")
    wanted = expected[close].astype(np.float64)
    worst = float(np.abs(actual[close] - wanted).max(initial=0))
    largest = float(np.abs(wanted).max(initial=0))
    return worst and (worst / largest if largest else np.inf)
