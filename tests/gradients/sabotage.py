"""Shows that the checks catch a wrong rule, by building copies of dnnc that each have one."""

import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path

from random_graphs.sabotage import Fault, broken_dnnc

from gradients.differences import Case, Checker
from gradients.suite import suite_cases
from gradients.written import large_layers, long_loops

# Each has the cases that should notice it.
FAULTS: dict[str, tuple[Fault, Callable[[], Iterable[Case]]]] = {
    "erf's derivative is off by one part in 200": (
        Fault("compiler/gradient/formulas.c", "like(x, M_2_SQRTPI)", "like(x, 1.005 * M_2_SQRTPI)"),
        lambda: suite_cases("erf"),
    ),
    "a running sum's gradient runs forwards": (
        Fault(
            "compiler/gradient/primitives.c",
            "element(gradient), true))",
            "element(gradient), false))",
        ),
        lambda: suite_cases("cumsum_*", "cumprod_*"),
    ),
    "a backward loop takes its trips in the forward order": (
        Fault("compiler/gradient/loop.c", "trip = sub(plus(it->trips, -1), step);", "trip = step;"),
        long_loops,
    ),
    "a variance's gradient is halved": (
        Fault("compiler/onnx/ops/nn/normalize.c", "divide(add(g, g), cast", "divide(g, cast"),
        lambda: suite_cases("layer_normalization_2d_axis0"),
    ),
    "Winograd's last tile misses a column of the data": (
        Fault(
            "compiler/passes/algorithms/winograd_filters.c",
            "along.form.outputs - 1 : 0",
            "along.form.outputs - 2 : 0",
        ),
        lambda: large_layers()[:1],
    ),
}


def is_caught(title: str) -> bool:
    """By a gradient that is wrong, in cases that the real dnnc passes."""
    fault, make_cases = FAULTS[title]
    cases = list(make_cases())
    with tempfile.TemporaryDirectory() as folder:
        complaints = Checker(dnnc=broken_dnnc(fault, Path(folder))).complaints(cases)
    is_wrong = any("has the slope" in complaint for complaint in complaints.values())
    return is_wrong and not Checker().complaints(cases)
