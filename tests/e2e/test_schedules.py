"""Every schedule, at sizes that fit no tile, against ONNX Runtime on every machine."""

import os
import platform

import pytest
from networks import CASES, RAGGED, Network, native_isas, winograd
from support import dnnc, run

BUILDS = [*(f"--isa {isa}" for isa in [*native_isas(), "portable"]), "-O0", "-t opencl"]
on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="needs x86-64")


@pytest.mark.parametrize("build", BUILDS)
def test_matches_onnx_runtime(ragged_case, build):
    dnnc("verify", ragged_case, *build.split())


@pytest.mark.parametrize("isa", ["avx2", "avx512", "neon"])
def test_winograd_is_chosen_for_the_network_meant_to_test_it(isa, tmp_path):
    net = Network(RAGGED[0])
    winograd(net)
    command = [net.write(tmp_path) / "model.onnx", "-o", tmp_path / "out", "--dump", "algorithms"]
    command += ["--isa", isa]
    assert dnnc(*command).stdout != dnnc(*command, "--no-winograd").stdout


@pytest.mark.full
@on_x86
@pytest.mark.parametrize(
    ("compiler", "case"),
    [
        ("aarch64-linux-gnu-gcc", "symbolic_case"),
        ("clang --target=aarch64-linux-gnu", "static_case"),
    ],
)
def test_neon_under_emulation(compiler, case, request):
    tools = {"CC": compiler, "DNNC_EMULATOR": "qemu-aarch64 -L /usr/aarch64-linux-gnu"}
    environment = os.environ | tools | {"CFLAGS": "-Wall -Wextra -Werror"}
    dnnc("verify", request.getfixturevalue(case), "--isa", "neon", env=environment)


@on_x86
@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_avx512_compiles_on_any_x86(compiler, symbolic_case, tmp_path):
    dnnc(symbolic_case / "model.onnx", "--isa", "avx512", "-o", tmp_path)
    run(compiler, "-Wall", "-Wextra", "-Werror", "-c", "model.c", cwd=tmp_path)


def test_bits_do_not_depend_on_the_threads(ragged_case, tmp_path):
    results = []
    for threads in (1, 2, 3, 8):
        data = ["--data", ragged_case / "test_data_set_0"]
        dnnc("run", ragged_case / "model.onnx", *data, "--threads", threads, "--save", tmp_path)
        results.append({path.name: path.read_bytes() for path in tmp_path.iterdir()})
    assert results[0]
    assert all(result == results[0] for result in results)


def verify_sanitized(case, sanitizers):
    flags = {"CFLAGS": f"-O0 -fsanitize={sanitizers} -fno-sanitize-recover=all"}
    assert dnnc("verify", case, "--threads", 3, env=os.environ | flags).stderr == ""


@pytest.mark.parametrize("sanitizers", ["address,undefined", "thread"])
def test_kernels_are_clean_under_sanitizers(symbolic_case, sanitizers):
    verify_sanitized(symbolic_case, sanitizers)


@pytest.mark.parametrize("name", ["while_append_torchscript", "detector_nms_dynamo"])
def test_control_flow_is_clean_under_sanitizers(name):
    verify_sanitized(CASES / "exports" / name, "address,undefined")
