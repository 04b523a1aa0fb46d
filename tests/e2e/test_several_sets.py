"""One bundle for several instruction sets."""

import json
import os
import platform
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from narrow_networks import codes
from networks import CASES, DIGITS, Network, native_isas
from onnx import TensorProto
from support import dnnc, make_model, reference, run, write_case

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="needs x86-64")

HERE = Path(__file__).parent
X86 = ["avx512+vnni", "avx512", "avx2+vnni", "avx2", "sse2"]
QUICK = os.environ | {"CFLAGS": "-O0 -Wall -Wextra -Werror"}
ROWS = ({"rows": 1}, {"rows": 29})


def best_native_set(has_bytes):
    flags = Path("/proc/cpuinfo").read_text().split()
    best = ["sse2", *native_isas()][-1]
    vnni = {"avx2": "avx_vnni", "avx512": "avx512_vnni"}.get(best)
    return f"{best}+vnni" if has_bytes and vnni in flags else best


def chosen_set(model, *flags, **options):
    timing = ["--runs", 1, "--json", "--no-validate"]
    return json.loads(dnnc("bench", model, *timing, *flags, **options).stdout)["schedules"]


@pytest.fixture(scope="module")
def case(tmp_path_factory):
    """Every microkernel, with columns that end within a panel, and within a tile of several."""
    net = Network(*ROWS)
    x = net.input(1, "rows", 64)
    nibbles = net.constant((codes(np.uint8, 64, 83) % 16).astype(ml_dtypes.uint4))
    for size in (32, 64):
        scales = net.constant(np.full((64 // size, 83), 0.02, np.float32))
        weights = net.node("DequantizeLinear", nibbles, scales, axis=0, block_size=size)
        net.output("MatMul", x, weights)
    halves = net.constant(codes(np.int8, 64, 83).astype(np.float16))
    net.output("MatMul", x, net.node("Cast", halves, to=TensorProto.FLOAT))
    net.outputs.append(net.conv(net.input(1, 3, 5, 6), 21, 3, 3, 3))
    net.output("MatMul", net.input(15, 1100), net.weight(1100, 170))
    # The sizes of both operands decide which loop is exact, in each panel for itself.
    sizes = np.repeat([16, 8, 3, 16, 16, 16], 16)[:83]
    weights = {"fitting": (codes(np.int8, 64, 83) // sizes).astype(np.int8)}
    weights["large"] = codes(np.int8, 36, 83)
    for name, values in weights.items():
        net.weights[name] = values
        net.output(
            "MatMulInteger", f"{name}_data", name, net.constant(np.uint8(len(values) % 64 * 3))
        )
    data_sets = []
    for rows in ROWS:
        inputs = dict(net.data(rows))
        for name, values in weights.items():
            data = codes(np.uint8, rows["rows"], len(values))
            inputs[f"{name}_data"] = data >> (np.arange(len(data), dtype=np.uint8)[:, None] // 8)
        shapes = dict(net.shapes) | {f"{k}_data": ("rows", len(v)) for k, v in weights.items()}
        model = make_model(net.nodes, inputs, net.outputs, net.weights, 21, shapes)
        # ONNX Runtime's own sums of bytes saturate on some processors.
        exact = [
            (inputs[f"{name}_data"].astype(np.int32) - len(values) % 64 * 3)
            @ values.astype(np.int32)
            for name, values in weights.items()
        ]
        data_sets.append((inputs, reference(model, inputs)[:-2] + exact))
    return write_case(tmp_path_factory.mktemp("sets"), model, *data_sets)


@pytest.mark.parametrize("name", X86)
def test_every_set_is_right(name, case):
    flags = ["--isa", "x86", "--schedules", name, *["--no-validate"] * (name != "sse2")]
    dnnc("verify", case, *flags, env=QUICK | {"CC": str(HERE / "emulated_sets")})


def test_the_case_reaches_every_way_to_multiply_bytes(case, tmp_path):
    flags = ["--isa", "x86", "--no-validate", "--dump", "tile", "-o", tmp_path]
    plan = dnnc(case / "model.onnx", *flags).stdout
    for name in ("byte dots", "checked dots", "shuffled bytes", "split bytes"):
        assert f"by {name} in" in plan


def test_the_best_set_is_chosen_unless_one_is_forced(case):
    model, flags = case / "model.onnx", ["--isa", "x86"]
    dnnc("verify", case, *flags, "--no-validate", env=QUICK)
    assert chosen_set(model, *flags, env=QUICK) == best_native_set(has_bytes=True)
    assert chosen_set(model, *flags, "--schedules", "sse2", env=QUICK) == "sse2"


def test_a_float_model_has_no_sets_for_bytes(tmp_path):
    model = DIGITS / "model.onnx"
    summary = dnnc(model, "--isa", "x86", "-o", tmp_path).stdout.splitlines()
    assert [line.split()[-1] for line in summary if "became" in line] == ["avx512", "avx2", "sse2"]
    assert chosen_set(model, "--isa", "x86", env=QUICK) == best_native_set(has_bytes=False)
    flags = ["--isa", "x86", "--schedules", "neon", "--no-validate"]
    assert "no kernels for 'neon'" in dnnc("run", model, *flags, env=QUICK, status=1).stderr


@pytest.mark.parametrize("name", ["cnn_dynamo", "cnn_fp16_dynamo"])
def test_the_weights_are_stored_once(name, tmp_path):
    def weights_bytes(isa):
        report = dnnc("inspect", CASES / "exports" / name / "model.onnx", "--isa", isa, "--json")
        return json.loads(report.stdout)["weights_bytes"]

    assert weights_bytes("x86") <= max(map(weights_bytes, X86))


@pytest.mark.full
@pytest.mark.parametrize(("processor", "name"), [("Nehalem", "sse2"), ("Haswell", "avx2")])
def test_older_processors_choose_their_own(processor, name, case):
    env = QUICK | {"DNNC_EMULATOR": f"qemu-x86_64 -cpu {processor}"}
    model, flags = case / "model.onnx", ["--isa", "x86", "--no-validate"]
    dnnc("verify", case, *flags, env=env)
    assert chosen_set(model, *flags, env=env) == name
    forced = dnnc("verify", case, *flags, "--schedules", "avx512", env=env, status=1)
    assert "cannot run the avx512 kernels" in forced.stderr


@pytest.mark.full
@pytest.mark.parametrize(("processor", "name"), [("cortex-a53", "neon"), ("max", "neon+dotprod")])
def test_arm(processor, name, case):
    emulator = f"qemu-aarch64 -cpu {processor} -L /usr/aarch64-linux-gnu"
    env = QUICK | {"CC": "aarch64-linux-gnu-gcc", "DNNC_EMULATOR": emulator}
    dnnc("verify", case, "--isa", "arm", *["--no-validate"] * (name != "neon"), env=env)
    assert chosen_set(case / "model.onnx", "--isa", "arm", env=env) == name


def test_an_amalgamation_has_five_files_for_sets(tmp_path):
    dnnc(DIGITS / "model.onnx", "--isa", "avx2,sse2", "--amalgamate", "-o", tmp_path)
    sources = sorted(path.name for path in tmp_path.glob("*.c"))
    assert sources == ["model.c", "model_runtime.c", *(f"model_set{n}.c" for n in range(1, 6))]
    linking = ["-shared", "-fPIC", "-Wl,--no-undefined", "-lm", "-lpthread"]
    run("cc", "-std=c11", "-Wall", "-Wextra", "-Werror", *sources, *linking, cwd=tmp_path)


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        ("--isa avx2,neon", "cannot hold both avx2 and neon"),
        ("--isa x86,portable", "cannot hold both sse2 and portable"),
        ("--isa avx2,avx2", "names a set twice"),
        ("--isa avx2,", "one comma between"),
        ("--isa avx2,mmx", "unknown instruction set 'mmx'"),
        ("--isa x86 --freestanding", "--freestanding takes one instruction set"),
        ("--isa x86 --bf16", "--bf16 takes one instruction set"),
    ],
)
def test_what_one_bundle_cannot_hold_is_refused(flags, complaint, tmp_path):
    result = dnnc(DIGITS / "model.onnx", *flags.split(), "-o", tmp_path, status=2)
    assert complaint in result.stderr
