"""Every schedule, at sizes that fit no tile, against ONNX Runtime on every machine."""

import os
import platform
import shutil

import pytest
from networks import CASES, RAGGED, Network, native_isas, winograd
from support import dnnc, run

BUILDS = [*(f"--isa {isa}" for isa in [*native_isas(), "portable"]), "-O0", "-t opencl"]
on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="needs x86-64")


@pytest.mark.parametrize("build", BUILDS)
def test_matches_onnx_runtime(ragged_case, build):
    dnnc("verify", ragged_case, *build.split())


def test_winograd_is_chosen_for_the_network_meant_to_test_it(tmp_path):
    net = Network(RAGGED[0])
    winograd(net)
    command = [net.write(tmp_path) / "model.onnx", "-o", tmp_path / "out", "--dump", "algorithms"]
    command += ["--isa", "avx2"]
    assert dnnc(*command).stdout != dnnc(*command, "--no-winograd").stdout


@on_x86
@pytest.mark.skipif(
    not (shutil.which("aarch64-linux-gnu-gcc") and shutil.which("qemu-aarch64")),
    reason="needs a cross compiler and QEMU",
)
def test_neon_under_emulation(symbolic_case, tmp_path):
    # A compiler whose programs are scripts that start the emulator.
    compiler = tmp_path / "cc"
    compiler.write_text(
        """#!/bin/sh -e
        aarch64-linux-gnu-gcc -static -Wall -Wextra -Werror "$@"
        case " $* " in *" -c "*) exit ;; esac
        for program; do :; done
        mv "$program" "$program.arm"
        printf '#!/bin/sh\\nexec qemu-aarch64 "$0.arm" "$@"\\n' >"$program"
        chmod +x "$program"
        """
    )
    compiler.chmod(0o755)
    dnnc("verify", symbolic_case, "--isa", "neon", env=os.environ | {"CC": str(compiler)})


@on_x86
@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_avx512_compiles_on_any_x86(compiler, tmp_path):
    dnnc(CASES / "exports/vit_dynamo/model.onnx", "--isa", "avx512", "-o", tmp_path)
    run("make", "model.o", f"CC={compiler}", "CFLAGS=-O1 -Wall -Wextra -Werror", cwd=tmp_path)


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
