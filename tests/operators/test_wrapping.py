"""Integer arithmetic on positions and sizes wraps as it does on data, and never as a signed
overflow in C. NumPy gives the expected values."""

import numpy as np
import pytest
from guarded import QUICK_POCL
from onnx import TensorProto, helper
from support import dnnc, make_model, write_case

LCG = 6364136223846793005
LENGTHS = (70_001, 37, 1)  # the fourth power of the first wraps
CHECKED = "-O0 -fsanitize=undefined -fno-sanitize-recover=all"


class Formulas:
    def __init__(self):
        self.nodes, self.weights = [], {}

    def __call__(self, operator, *operands, dtype=np.int64, **attributes):
        names = [
            x if isinstance(x, str) else f"w{len(self.nodes)}_{i}" for i, x in enumerate(operands)
        ]
        pairs = zip(names, operands, strict=True)
        self.weights |= {name: np.array(x, dtype) for name, x in pairs if name is not x}
        self.nodes.append(helper.make_node(operator, names, [f"v{len(self.nodes)}"], **attributes))
        return self.nodes[-1].output[0]


def hashes(f):
    n = f("Squeeze", f("Shape", "x"))
    i = f("Range", 0, n, 1)
    h = f("Mul", i, LCG)
    narrow = f("Mul", f("Cast", i, to=TensorProto.INT32), 1103515245, dtype=np.int32)
    start = f("Mod", f("Mul", f("Mul", n, n), f("Mul", n, n)), n)
    return [
        *(h, f("Mod", h, 5), f("Less", h, 0), f("Max", h, 0)),
        f("Mod", f("Pow", i, 4), 1000),
        f("Pow", f("Mul", i, 2**62), 3),
        f("Pow", 31, i),
        f("Pow", "x", f("Add", "x", 50)),
        f("Less", f("Add", i, 2**63 - 10), 0),
        f("Mod", f("Mul", f("Add", "x", i), LCG), 5),
        f("Mod", f("Add", f("BitwiseXor", i, 2**63 - 1), i), 7),
        f("Mod", f("Mul", n, LCG), 5),
        f("Mod", f("Cast", narrow, to=TensorProto.INT64), 5),
        f("Gather", "x", f("Mod", h, n)),
        f("Slice", "x", f("Unsqueeze", start, [0]), [2**63 - 1]),
        f("Mod", f("Mul", f("Range", 0, 2**62, 2**58), 5), 3),
    ]


def expected(x):
    n, i = np.array([len(x)]), np.arange(len(x))
    h = i * LCG
    return [
        *(h, h % 5, h < 0, np.maximum(h, 0)),
        i**4 % 1000,
        (i * 2**62) ** 3,
        31**i,
        x ** (x + 50),
        i + (2**63 - 10) < 0,
        (x + i) * LCG % 5,
        ((i ^ (2**63 - 1)) + i) % 7,
        (n * LCG % 5)[0],
        (i.astype(np.int32) * np.int32(1103515245)).astype(np.int64) % 5,
        x[h % n],
        x[(n**4 % n)[0] :],
        np.arange(16) * 2**58 * 5 % 3,
    ]


@pytest.mark.parametrize(
    ("flags", "is_open"),
    [
        ([], True),
        ([], False),
        (["-O0"], True),
        (["--freestanding"], False),
        (["-t", "opencl"], True),
    ],
    ids=str,
)
def test_hashes_of_positions_wrap(tmp_path, monkeypatch, flags, is_open):
    # A GPU's indices have 32 bits, as a microcontroller's do.
    for name, value in (QUICK_POCL | {"CFLAGS": CHECKED, "DNNC_SCHEDULES": "gpu"}).items():
        monkeypatch.setenv(name, value)
    inputs = [np.arange(n) * 3 - 50 for n in LENGTHS[: 3 if is_open else 1]]
    f = Formulas()
    outputs = hashes(f)
    shapes = {"x": ["n"]} if is_open else None
    model = make_model(f.nodes, {"x": inputs[0]}, outputs, f.weights, shapes=shapes)
    dnnc("verify", write_case(tmp_path, model, *(({"x": x}, expected(x)) for x in inputs)), *flags)
