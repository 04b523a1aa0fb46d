"""An x86-64 processor from before AVX, emulated."""

import os
import platform

import pytest
from narrow_networks import write_integer_case, write_widened_case
from networks import CASES, DIGITS
from support import DNNC, dnnc, run

pytestmark = [
    pytest.mark.full,
    pytest.mark.skipif(platform.machine() != "x86_64", reason="needs x86-64"),
]

NEHALEM = "qemu-x86_64 -cpu Nehalem"
WITH_ONLY_SSE2 = "qemu-x86_64 -cpu qemu64,-sse3"


def emulated(emulator, compiler="gcc", level="-O0"):
    flags = f"{level} -Wall -Wextra -Werror"
    return os.environ | {"DNNC_EMULATOR": emulator, "CC": compiler, "CFLAGS": flags}


def test_it_is_the_default_without_avx2(tmp_path):
    command = [*NEHALEM.split(), DNNC, DIGITS / "model.onnx", "--no-validate", "-o", tmp_path]
    assert "for sse2" in run(*command).stdout
    assert not list(tmp_path.glob("*avx*"))


def test_a_bundle_for_avx2_is_refused():
    result = dnnc("verify", DIGITS, "--isa", "avx2", env=emulated(NEHALEM), status=1)
    assert "this processor lacks AVX2" in result.stderr


def test_float16_transformer():
    case = CASES / "exports" / "vit_fp16_dynamo"
    dnnc("verify", case, "--isa", "sse2", env=emulated(NEHALEM, level="-O1"))


@pytest.mark.parametrize(
    ("write_case", "compiler"), [(write_integer_case, "gcc"), (write_widened_case, "clang")]
)
def test_narrow_products(write_case, compiler, tmp_path):
    dnnc("verify", write_case(tmp_path), "--isa", "sse2", env=emulated(WITH_ONLY_SSE2, compiler))


def test_every_schedule(symbolic_case):
    dnnc("verify", symbolic_case, "--isa", "sse2", env=emulated(NEHALEM, "clang"))
