"""Elementary functions in kernels. tests/unit/test_vector_math.c has the sweeps of accuracy."""

from pathlib import Path

import numpy as np
import pytest
from many_nodes import Model
from support import dnnc, model_source, normal, saved

FUNCTIONS = {
    "Sin": np.sin,
    "Cos": np.cos,
    "Tan": np.tan,
    "Asin": np.arcsin,
    "Acos": np.arccos,
    "Atan": np.arctan,
    "Sinh": np.sinh,
    "Cosh": np.cosh,
    "Asinh": np.arcsinh,
    "Acosh": np.arccosh,
    "Atanh": np.arctanh,
    "Floor": np.floor,
    "Ceil": np.ceil,
    "Round": np.rint,
}


def all_functions() -> tuple[Model, list[np.ndarray]]:
    edges = np.array([0, 1e-30, 0.5, 1, 1.5, 2, 2.5, 3, 89, 90, 2**23 + 1, 1e30, np.inf, np.nan])
    edges = np.concatenate([edges, -edges]).astype(np.float32)
    x = np.concatenate([edges, normal(101), normal(50) * 20])
    model = Model(20)
    name = model.input(x, ["n"])
    for operator in FUNCTIONS:
        model.output(operator, name)
    model.output("Pow", name, model.input(edges[:, None]))
    with np.errstate(all="ignore"):
        wide = x.astype(np.float64)
        expected = [function(wide) for function in FUNCTIONS.values()] + [wide ** edges[:, None]]
        return model, [values.astype(np.float32) for values in expected]


@pytest.mark.parametrize("flags", ["-t cpu", "-t opencl"])
def test_each_element_is_right(tmp_path: Path, flags: str) -> None:
    model, expected = all_functions()
    model.check(tmp_path, expected, [*flags.split(), "--rtol", "2e-6", "--atol", "1e-37"])


def test_no_function_goes_lane_by_lane(tmp_path: Path) -> None:
    dnnc(saved(tmp_path, all_functions()[0].proto()), "--isa", "avx2", "-o", tmp_path / "bundle")
    source = model_source(tmp_path / "bundle")
    for operator in (*FUNCTIONS, "Pow"):
        assert f"v_{operator.lower().replace('round', 'rint')}(" in source
