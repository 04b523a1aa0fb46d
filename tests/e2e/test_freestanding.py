"""--freestanding: C99 that needs no system, and gives the right answers on a Cortex-M."""

import os
import re
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
from lookup_model import LOOKUP
from networks import CASES, DIGITS, RAGGED, Network, every_schedule, native_isas, winograd
from onnx import helper
from support import dnnc, make_model, run

HERE = Path(__file__).parent
MODEL = DIGITS / "model.onnx"
STRICT = "-std=c99 -pedantic -ffreestanding -Wall -Wextra -Werror"
ON_CORTEX_M = {
    "CC": f"{HERE}/cortex_m/cc",
    "DNNC_EMULATOR": f"{HERE}/cortex_m/emulate",
}


def verify_on_cortex_m(case, *flags):
    dnnc("verify", case, "--freestanding", *flags, env=os.environ | ON_CORTEX_M, timeout=300)


@pytest.mark.full
def test_every_schedule_on_a_cortex_m(tmp_path):
    sizes = {"batch": 2, "height": 7, "width": 9}
    bounds = [word for name, size in sizes.items() for word in ("--dim", f"{name}=1..{size}")]
    verify_on_cortex_m(every_schedule(sizes, RAGGED[1]).write(tmp_path), *bounds)


@pytest.mark.full
@pytest.mark.parametrize("name", ["while_append_torchscript", "cnn_qdq_torchscript"])
def test_exports_on_a_cortex_m(name):
    verify_on_cortex_m(CASES / "exports" / name)


def test_a_vector_instruction_set():
    for isa in native_isas():
        dnnc("verify", DIGITS, "--freestanding", "--isa", isa)


@pytest.mark.parametrize(
    ("isa", "processor"), [("portable", "riscv32"), ("neon", "aarch64"), ("avx512", "x86_64")]
)
def test_the_library_needs_no_system(isa, processor, tmp_path):
    dnnc(MODEL, "--freestanding", "--isa", isa, "-o", tmp_path)
    compiler = f"CC=clang --target={processor}-none-elf -nostdlibinc"
    run("make", "library", compiler, f"CFLAGS={STRICT}", cwd=tmp_path)
    symbols = run("nm", tmp_path / "libmodel.a").stdout
    # What starts with two underscores is the compiler's own.
    needed = set(re.findall(r" U (?!model_|__)(\w+)", symbols))
    assert {"memset"} <= needed <= {"memcpy", "memmove", "memset", "expf"}
    assert " R model_weights\n" in symbols


def test_the_api_without_a_heap(tmp_path):
    onnx.save(LOOKUP, tmp_path / "lookup.onnx")
    shutil.copy(DIGITS / "sample.npy", tmp_path)
    dnnc(MODEL, "--freestanding", "--name", "digits", "-o", "digits", cwd=tmp_path)
    dnnc("lookup.onnx", "--freestanding", "--dim", "n=1..4", "-o", "lookup", cwd=tmp_path)
    flags = "-fsanitize=address,undefined -fno-sanitize-recover=all -DLOOKUP_POOL_BYTES=1000"
    for name in ("digits", "lookup"):
        run("make", "library", f"CFLAGS={STRICT} {flags}", cwd=tmp_path / name)
    sources = [HERE / "programs/no_heap.c", "digits/libdigits.a", "lookup/liblookup.a"]
    run("cc", *flags.split(), "-Idigits", "-Ilookup", *sources, "-lm", cwd=tmp_path)
    run("./a.out", cwd=tmp_path)


def test_the_makefile_serves_this_machine_too(tmp_path):
    dnnc(MODEL, "--freestanding", "-o", tmp_path)
    run("make", "all", "shared", "CFLAGS=-Wall -Wextra -Werror", cwd=tmp_path)
    assert "output 0: [1, 10]" in run("./model_example", cwd=tmp_path).stdout
    assert " T model_run\n" in run("nm", "-D", tmp_path / "libmodel.so").stdout


def test_every_mathematical_function_is_declared(tmp_path):
    unary = "Abs Sqrt Exp Elu Log Softplus Sin Cos Tan Asin Acos Atan Sinh Cosh Tanh Asinh Acosh"
    calls = [(name, 1, {}) for name in f"{unary} Atanh Erf Floor Ceil Round".split()]
    calls += [("Pow", 2, {}), ("Mod", 2, {"fmod": 1})]
    inputs = {"single": np.zeros(3, np.float32), "double": np.zeros(3, np.float64)}
    nodes = [
        helper.make_node(name, [x] * count, [f"{name}_{x}"], **attributes)
        for name, count, attributes in calls
        for x in inputs
    ]
    onnx.save(make_model(nodes, inputs, [node.output[0] for node in nodes]), tmp_path / "m.onnx")
    dnnc("m.onnx", "--freestanding", "-o", ".", cwd=tmp_path)
    run("cc", *STRICT.split(), "-fsyntax-only", "m.c", cwd=tmp_path)


def test_messages_use_only_the_conversions_that_it_has(tmp_path):
    dnnc(MODEL, "--freestanding", "-o", tmp_path)
    sources = [path for path in tmp_path.glob("*.c") if not re.search("bench|example", path.name)]
    strings = [text for path in sources for text in re.findall(r'".*?"', path.read_text())]
    conversions = {it for text in strings for it in re.findall(r"%[^a-z]*[hlzjt]*[a-z]", text)}
    assert conversions == {"%s", "%d", "%lld"}


def test_weights_do_not_grow_on_a_microcontroller(tmp_path):
    net = Network(RAGGED[0])
    winograd(net)
    dnnc(net.write(tmp_path) / "model.onnx", "--freestanding", "-o", tmp_path / "out")
    stored = 8 * (tmp_path / "out/model_data.c").read_text().count("0x")
    assert 1 <= stored / sum(weight.nbytes for weight in net.weights.values()) < 1.1


def test_a_wide_tensor_stays_out_of_a_microcontrollers_workspace(tmp_path):
    net = Network()
    x = net.input(1, 3, 48, 48)
    for outputs, inputs, stride in (16, 3, 1), (32, 16, 2), (32, 32, 2):
        x = net.conv(x, inputs, 1, 3, 3, group=inputs, strides=[stride] * 2, pads=[1] * 4)
        x = net.node("Relu", net.conv(x, outputs, inputs, 1, 1))
    net.outputs.append(x)
    case = net.write(tmp_path)
    dnnc("verify", case, "--freestanding")
    dnnc(case / "model.onnx", "--freestanding", "-o", tmp_path / "out")
    context_bytes = re.search(r"\(size_t\)(\d+)", (tmp_path / "out/model.h").read_text())[1]
    assert int(context_bytes) < 16 * 48 * 48 * 4 / 2


@pytest.mark.parametrize(
    ("flags", "status", "words"),
    [
        ("", 1, "nothing bounds 'n'; add --dim n=N"),
        ("--dim n=2 -t opencl", 2, "only to the cpu target"),
        ("--dim n=2 --weights file", 2, "has no files"),
    ],
)
def test_what_cannot_work_is_refused(flags, status, words, tmp_path):
    onnx.save(LOOKUP, tmp_path / "m.onnx")
    command = ["m.onnx", "--freestanding", *flags.split(), "-o", "out"]
    assert words in dnnc(*command, status=status, cwd=tmp_path).stderr
    assert not (tmp_path / "out").exists()
