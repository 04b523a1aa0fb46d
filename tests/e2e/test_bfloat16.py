"""--bf16, against sums of operands that the model itself has rounded to bfloat16."""

import os
import platform
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest
from networks import DIGITS, Network
from support import dnnc, model_source, normal, reference, run, write_case

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="needs x86-64")

FLAGS = ("--bf16", "--isa", "avx512", "--no-winograd")
TIGHT = ("--rtol", "1e-5", "--atol", "2e-5")  # Float32 operands would miss this by far.
PRODUCTS = 7


def rounded(array):
    return array.astype(ml_dtypes.bfloat16).astype(np.float32)


def products(prepare):
    """Each reads an input, so that rounding the inputs and weights rounds all the operands."""
    net = Network({"n": 13}, {"n": 1})

    def product(operator, data, weights, **attributes):
        scaled = normal(*weights) * np.float32(0.1)
        net.output(operator, net.input(*data), net.constant(prepare(scaled)), **attributes)

    product("MatMul", ("n", 64), (64, 70))
    product("Gemm", (5, 33), (19, 33), transB=1)  # The last pair is half empty.
    product("Gemm", (48, 3), (48, 16), transA=1)  # The pairs do not lie side by side.
    product("MatMul", (2, 13001), (13001, 16))  # The sums are carried in chunks.
    product("Conv", (1, 3, 9, 9), (32, 3, 5, 5), pads=[2, 2, 2, 2], strides=[2, 2])
    product("Conv", (1, 34, 6, 5), (64, 17, 3, 3), pads=[1, 0, 1, 1], group=2)
    product("Conv", (2, 32, 3, 3), (32, 32, 1, 1))
    return net


@pytest.fixture(scope="module")
def case(tmp_path_factory):
    net, exact = products(lambda weights: weights), products(rounded).model()
    data_sets = [
        (inputs, reference(exact, {name: rounded(x) for name, x in inputs.items()}))
        for inputs in map(net.data, net.sizes)
    ]
    return write_case(tmp_path_factory.mktemp("bfloat16"), net.model(), *data_sets)


@pytest.fixture(scope="module")
def emulated(tmp_path_factory):
    """A C compiler that first swaps the bundle's header, and drops its check of the processor."""
    compiler = tmp_path_factory.mktemp("emulated") / "cc"
    compiler.write_text(
        '#!/bin/sh\nfor source; do :; done\ncase $source in */model.c) cd "${source%/*}" &&\n'
        f"cp '{Path(__file__).with_name('emulated_avx512.h')}' model_avx512.h &&\n"
        "sed -i 's/PROCESSOR_AVX512 | PROCESSOR_AVX512_BF16/PROCESSOR_ANY/' model.c\n"
        'esac\nexec cc "$@"\n'
    )
    compiler.chmod(0o755)
    return os.environ | {"CC": str(compiler), "CFLAGS": "-O0 -Wno-psabi"}


def test_sums_are_those_of_the_rounded_operands(case, emulated):
    dnnc("verify", case, *FLAGS, *TIGHT, env=emulated)


def test_a_trained_network_keeps_its_promise(emulated, tmp_path):
    dnnc(DIGITS / "model.onnx", *FLAGS, "-o", tmp_path)
    assert "v_dot_bfloat16(" in model_source(tmp_path)
    dnnc("verify", DIGITS, *FLAGS, env=emulated)


def test_the_instruction_compiles_anywhere_and_runs_where_it_can(case, tmp_path):
    plan = dnnc(case / "model.onnx", *FLAGS, "-o", tmp_path, "--dump", "tile").stdout
    assert plan.count(" contract ") == PRODUCTS
    assert all("by bfloat16 dots" in line for line in plan.splitlines() if " contract " in line)
    assert "PROCESSOR_AVX512_BF16" in model_source(tmp_path)
    for compiler in ("gcc", "clang"):
        run(compiler, "-O1", "-Wall", "-Wextra", "-Werror", "-c", "model.c", cwd=tmp_path)
        assert "vdpbf16ps" in run("objdump", "-d", tmp_path / "model.o").stdout
    has_it = "avx512_bf16" in Path("/proc/cpuinfo").read_text().split()
    result = dnnc("verify", case, *FLAGS, *TIGHT, status=0 if has_it else 1)
    assert has_it or "this processor lacks" in result.stderr


@pytest.mark.parametrize(
    "flags",
    ["--isa avx512", "--bf16 --isa avx2", "--bf16 -t opencl", "--bf16 --isa avx512 -O0"],
)
def test_nothing_is_rounded_unless_it_is_asked_for_and_faster(case, flags, tmp_path):
    graph = dnnc(case / "model.onnx", *flags.split(), "-o", tmp_path, "--dump", "pack").stdout
    assert " contract " in graph
    assert "bfloat16" not in graph


def test_winograd_exact_sums_and_narrow_weights_stay_as_they_are(tmp_path):
    net = Network()
    net.output("Conv", net.input(1, 64, 56, 56), net.weight(64, 64, 3, 3), pads=[1, 1, 1, 1])
    counts = net.node("MatMul", net.input(64, 512), net.constant(np.ones((512, 64), np.float32)))
    net.output("Floor", counts)
    codes = net.constant(np.arange(64 * 64).astype(np.int8).reshape(64, 64))
    weights = net.node("DequantizeLinear", codes, net.constant(np.float32(0.1)))
    net.output("MatMul", net.input(64, 64), weights)
    onnx.save(net.model(), tmp_path / "model.onnx")
    flags = ["--bf16", "--isa", "avx512", "-o", tmp_path / "bundle", "--dump", "pack"]
    graph = dnnc(tmp_path / "model.onnx", *flags).stdout
    assert graph.count(" contract ") == 3
    assert "bfloat16" not in graph
